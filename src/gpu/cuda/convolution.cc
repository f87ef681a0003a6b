#include "gpu/cuda/convolution.h"

#include <algorithm>

#include "gpu/kernels/product.h"
#include "gpu/runtime/kernel_cache.h"

namespace millrace::gpu::cuda {
namespace {

// The L2 cache has 40 MB on an A100 and 50 MB on an H100.
constexpr int64_t kBandBytes = int64_t{32} << 20;
// With fewer rows in a band, cuBLAS would read the kernel more often than its tiles can make up for.
constexpr int64_t kLeastBandRows = 128;
constexpr int kThreads = 256;
// What cuDNN asks of a workspace, and more than any load needs.
constexpr int64_t kAlignment = 256;

// Elements move as words, or as four where the channels and the address allow.
constexpr std::string_view kKernels = R"(
struct alignas(16) Quad { unsigned words[4]; };

template <typename Unit>
__device__ __forceinline__ void Unfold(const Unit* input, Unit* rows, long long first_row, long long count) {
  constexpr unsigned kUnits = (kPixelBytes + sizeof(Unit) - 1) / sizeof(Unit);
  const unsigned i = blockIdx.x * kThreads + threadIdx.x;
  if (i >= count) return;
  unsigned tap = i / kUnits % kTaps;
  unsigned place = i / kUnits / kTaps + unsigned(first_row);
  long long pixel = 0, step = 1, at;
  bool is_inside = true;
#define AXIS(extent, places, size, stride, dilation, pad)                       \
  at = (long long)(place % places) * stride + (long long)(tap % size) * dilation - (pad); \
  is_inside &= at >= 0 && at < extent;                                          \
  pixel += at * step;                                                           \
  step *= extent;                                                               \
  place /= places;                                                              \
  tap /= size;
  AXES
  Unit unit = {};
  if (is_inside) unit = input[(pixel + place * step) * kUnits + i % kUnits];
  rows[i] = unit;
}

extern "C" __global__ void unfold_words(const unsigned* input, unsigned* rows, long long first, long long count) {
  Unfold(input, rows, first, count);
}

extern "C" __global__ void unfold_quads(const Quad* input, Quad* rows, long long first, long long count) {
  Unfold(input, rows, first, count);
}

extern "C" __global__ void transpose(const Element* kernel, Element* filter) {
  const unsigned i = blockIdx.x * kThreads + threadIdx.x;
  if (i < kDepth * kOutputs) filter[i] = kernel[i % kDepth * kOutputs + i / kDepth];
}
)";
enum Kernel { kUnfoldWords, kUnfoldQuads, kTranspose };

int64_t RowBytes(const ProductShape& shape) {
  return shape.depth * static_cast<int64_t>(ElementSize(shape.dtype));
}

int64_t PixelBytes(const ir::Instruction& convolution) {
  return convolution.operand_type(0).dims.back() * static_cast<int64_t>(ElementSize(convolution.type.dtype));
}

std::shared_ptr<Library> KernelsFor(Driver& driver, const ir::Instruction& convolution) {
  const ProductShape shape = AsProduct(convolution);
  const Dims& input = convolution.operand_type(0).dims;
  const ir::Window& window = convolution.attributes.window;
  std::string source = fmt::format(
      "using Element = {};\n"
      "constexpr unsigned kThreads = {}, kPixelBytes = {}, kTaps = {};\n"
      "constexpr unsigned long long kDepth = {}, kOutputs = {};\n#define AXES",
      shape.dtype == DType::kF32 ? "float" : "double", kThreads, PixelBytes(convolution),
      shape.depth / input.back(), shape.depth, shape.columns);
  for (size_t axis = window.size(); axis-- > 0;) {
    const ir::WindowDim& along = window[axis];
    source += fmt::format(" AXIS({}, {}, {}, {}, {}, {})", input[axis + 1], convolution.type.dims[axis + 1],
                          along.size, along.stride, along.window_dilation, along.pad_low);
  }
  const std::string names[] = {"unfold_words", "unfold_quads", "transpose"};
  return LoadKernels(driver, source.append(kKernels), names);
}

class Convolution final : public VendorCall {
 public:
  Convolution(Driver& driver, const ir::Instruction& convolution, Blas& blas,
              std::unique_ptr<Dnn::Convolution> by_dnn)
      : driver_(driver),
        blas_(blas),
        by_dnn_(std::move(by_dnn)),
        kernels_(KernelsFor(driver, convolution)),
        shape_(AsProduct(convolution)),
        has_whole_quads_(PixelBytes(convolution) % 16 == 0),
        band_rows_(UnfoldsAtOnce(shape_) ? shape_.rows
                                         : kBandBytes / RowBytes(shape_) / kLeastBandRows * kLeastBandRows) {}

  size_t workspace_bytes() const override {
    const size_t for_dnn = by_dnn_ ? filter_bytes() + by_dnn_->workspace_bytes() : 0;
    return kAlignment + std::max<size_t>(for_dnn, band_rows_ * RowBytes(shape_));
  }

  void Enqueue(const std::byte* input, const std::byte* kernel, std::byte* result,
               std::byte* workspace) const override {
    workspace += -AddressOf(workspace) % kAlignment;
    if (by_dnn_) {
      Start(kTranspose, shape_.depth * shape_.columns, {AddressOf(kernel), AddressOf(workspace)});
      if (by_dnn_->Enqueue(input, workspace, result, workspace + filter_bytes())) return;
    }
    const bool by_quads = has_whole_quads_ && AddressOf(input) % 16 == 0;
    ProductShape band = shape_;
    for (int64_t first = 0; first < shape_.rows; first += band_rows_) {
      band.rows = std::min(band_rows_, shape_.rows - first);
      const int64_t units = band.rows * RowBytes(band) / (by_quads ? 16 : 4);
      Start(by_quads ? kUnfoldQuads : kUnfoldWords, units,
            {AddressOf(input), AddressOf(workspace), static_cast<uint64_t>(first),
             static_cast<uint64_t>(units)});
      blas_.Multiply(band, workspace, kernel, result + first * band.columns * ElementSize(band.dtype));
    }
  }

 private:
  size_t filter_bytes() const { return RoundUp(RowBytes(shape_) * shape_.columns, kAlignment); }

  void Start(Kernel kernel, int64_t threads, std::initializer_list<uint64_t> arguments) const {
    driver_.Enqueue({kernels_.get(), kernel, CeilDiv(threads, kThreads), kThreads, arguments});
  }

  Driver& driver_;
  Blas& blas_;
  const std::unique_ptr<Dnn::Convolution> by_dnn_;
  const std::shared_ptr<Library> kernels_;
  const ProductShape shape_;
  const bool has_whole_quads_;
  const int64_t band_rows_;
};

}  // namespace

ProductShape AsProduct(const ir::Instruction& convolution) {
  const Product sizes(convolution);
  return {convolution.type.dtype, sizes.batches, sizes.rows, sizes.depth, sizes.columns};
}

bool UnfoldsAtOnce(const ProductShape& shape) { return shape.rows <= kBandBytes / RowBytes(shape); }

bool CanUnfold(const ir::Instruction& convolution) {
  const ProductShape shape = AsProduct(convolution);
  const ir::Window& window = convolution.attributes.window;
  return shape.batch == 1 && kFloats.Has(shape.dtype) && Blas::Takes(shape) &&
         std::all_of(window.begin(), window.end(),
                     [](const ir::WindowDim& d) { return d.base_dilation == 1; }) &&
         std::min(shape.rows, kLeastBandRows) <= kBandBytes / RowBytes(shape);
}

std::unique_ptr<VendorCall> MakeConvolution(Driver& driver, const ir::Instruction& convolution, Blas& blas,
                                            std::unique_ptr<Dnn::Convolution> by_dnn) {
  return std::make_unique<Convolution>(driver, convolution, blas, std::move(by_dnn));
}

}  // namespace millrace::gpu::cuda
