#include "gpu/cuda/vendor.h"

#include "gpu/cuda/convolution.h"
#include "gpu/kernels/product.h"

namespace millrace::gpu::cuda {
namespace {

class BlasProduct final : public VendorCall {
 public:
  BlasProduct(Blas& blas, const ProductShape& shape) : blas_(blas), shape_(shape) {}

  size_t workspace_bytes() const override { return 0; }
  void Enqueue(const std::byte* left, const std::byte* right, std::byte* result,
               std::byte* /*workspace*/) const override {
    blas_.Multiply(shape_, left, right, result);
  }

 private:
  Blas& blas_;
  const ProductShape shape_;
};

bool IsPointwise(const ir::Window& window) {
  return std::all_of(window.begin(), window.end(),
                     [](const ir::WindowDim& d) { return d == ir::WindowDim(); });
}

}  // namespace

template <typename Wrapper>
Wrapper* Vendor::Open(std::optional<Wrapper*>& opened, std::string_view name) {
  const std::lock_guard lock(opening_);
  if (!opened) {
    opened = nullptr;
    if (!IsDisabled(name)) IgnoringErrors([&] { opened = new Wrapper(context_); });
  }
  return *opened;
}

std::unique_ptr<VendorCall> Vendor::Ask(const ir::Instruction& product, bool left_is_swapped,
                                        bool right_is_swapped) {
  const Product sizes(product);
  if (!sizes.is_dot) return Convolve(product);
  return Multiply({product.type.dtype, sizes.batches, sizes.rows, sizes.depth, sizes.columns, left_is_swapped,
                   right_is_swapped});
}

std::unique_ptr<VendorCall> Vendor::Multiply(const ProductShape& shape) {
  Blas* blas = Blas::Takes(shape) ? Open(blas_, "cublas") : nullptr;
  return blas != nullptr ? std::make_unique<BlasProduct>(*blas, shape) : nullptr;
}

std::unique_ptr<VendorCall> Vendor::Convolve(const ir::Instruction& convolution) {
  if (!CanUnfold(convolution)) return nullptr;
  const ProductShape shape = AsProduct(convolution);
  if (IsPointwise(convolution.attributes.window)) return Multiply(shape);
  Blas* blas = Open(blas_, "cublas");
  if (blas == nullptr) return nullptr;
  // cuDNN needs the filter transposed on every call, and splits no long sum among the multiprocessors. So it
  // gets only what is too large to unfold at once.
  Dnn* dnn = UnfoldsAtOnce(shape) ? nullptr : Open(dnn_, "cudnn");
  return MakeConvolution(driver_, convolution, *blas, dnn != nullptr ? dnn->Prepare(convolution) : nullptr);
}

}  // namespace millrace::gpu::cuda
