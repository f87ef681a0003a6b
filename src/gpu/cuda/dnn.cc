#include "gpu/cuda/dnn.h"

#if __has_include(<cudnn.h>)
#include <cudnn.h>

#include <array>
#include <climits>

namespace millrace::gpu::cuda {
namespace {

// A workspace is part of every run's arena.
constexpr size_t kMostWorkspaceBytes = size_t{256} << 20;

const SharedLibrary& Cudnn() {
  static const auto* const kLibrary = new SharedLibrary(fmt::format("libcudnn.so.{}", CUDNN_MAJOR));
  return *kLibrary;
}

#define MILLRACE_TRY_CUDNN(function, ...) MILLRACE_CUDA_FIND(Cudnn(), function)(__VA_ARGS__)
#define MILLRACE_CUDNN(function, ...) CheckDnn(MILLRACE_TRY_CUDNN(function, __VA_ARGS__), #function)

void CheckDnn(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS)
    Fail(Code::kInternal, "{} gave {}", call, MILLRACE_TRY_CUDNN(cudnnGetErrorString, status));
}

template <typename Struct>
using Descriptor = std::unique_ptr<Struct, cudnnStatus_t (*)(Struct*)>;

template <typename Struct>
Descriptor<Struct> Make(cudnnStatus_t (*create)(Struct**), cudnnStatus_t (*destroy)(Struct*)) {
  Struct* made = nullptr;
  CheckDnn(create(&made), "making a descriptor");
  return {made, destroy};
}

#define MILLRACE_DESCRIPTOR(Kind)                                  \
  Make(MILLRACE_CUDA_FIND(Cudnn(), cudnnCreate##Kind##Descriptor), \
       MILLRACE_CUDA_FIND(Cudnn(), cudnnDestroy##Kind##Descriptor))

// The spatial sizes of an image, as height and width. One axis is an image of one row.
std::array<int, 2> Plane(const Dims& dims) {
  return {dims.size() == 4 ? static_cast<int>(dims[1]) : 1, static_cast<int>(dims[dims.size() - 2])};
}

// cuDNN pads both ends alike, and counts elements in an int.
bool CanDescribe(const ir::Instruction& convolution) {
  const ir::Window& window = convolution.attributes.window;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    ir::WindowDim even = window[axis];
    even.pad_high = even.pad_low;
    if (even.pad_low < 0 || std::max({even.pad_low, even.stride, even.window_dilation}) > INT_MAX ||
        even.OutputSize(convolution.operand_type(0).dims[axis + 1]) != convolution.type.dims[axis + 1])
      return false;
  }
  return window.size() <= 2 && std::max({convolution.type.size(), convolution.operand_type(0).size(),
                                         convolution.operand_type(1).size()}) <= INT_MAX;
}

// Winograd and the FFT would spread an infinity as NaNs, and tensor cores would round to TF32.
bool KeepsTheRules(const cudnnConvolutionFwdAlgoPerf_t& choice) {
  return choice.status == CUDNN_STATUS_SUCCESS && choice.determinism == CUDNN_DETERMINISTIC &&
         (choice.mathType == CUDNN_FMA_MATH || choice.mathType == CUDNN_DEFAULT_MATH) &&
         (choice.algo == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM ||
          choice.algo == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM);
}

}  // namespace

class Dnn::Forward final : public Convolution {
 public:
  Forward(Dnn& dnn, const ir::Instruction& convolution)
      : dnn_(dnn), type_(convolution.type.dtype == DType::kF32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE) {
    const Dims& input = convolution.operand_type(0).dims;
    const Dims& result = convolution.type.dims;
    DescribeImages(input_.get(), input);
    DescribeImages(result_.get(), result);
    const ir::Window& window = convolution.attributes.window;
    const ir::WindowDim down = window.size() == 2 ? window[0] : ir::WindowDim();
    const ir::WindowDim& across = window.back();
    const auto narrow = [](int64_t number) { return static_cast<int>(number); };
    MILLRACE_CUDNN(cudnnSetFilter4dDescriptor, filter_.get(), type_, CUDNN_TENSOR_NHWC, narrow(result.back()),
                   narrow(input.back()), narrow(down.size), narrow(across.size));
    MILLRACE_CUDNN(cudnnSetConvolution2dDescriptor, window_.get(), narrow(down.pad_low),
                   narrow(across.pad_low), narrow(down.stride), narrow(across.stride),
                   narrow(down.window_dilation), narrow(across.window_dilation), CUDNN_CROSS_CORRELATION,
                   type_);
    // The default allows TF32.
    MILLRACE_CUDNN(cudnnSetConvolutionMathType, window_.get(), CUDNN_FMA_MATH);
  }

  // By cuDNN's rules of thumb. Timing the algorithms could choose another, and so other bits, on each run.
  bool ChooseAlgorithm() {
    std::array<cudnnConvolutionFwdAlgoPerf_t, 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT> choices = {};
    int count = 0;
    MILLRACE_CUDNN(cudnnGetConvolutionForwardAlgorithm_v7, dnn_.handle_, input_.get(), filter_.get(),
                   window_.get(), result_.get(), CUDNN_CONVOLUTION_FWD_ALGO_COUNT, &count, choices.data());
    for (const cudnnConvolutionFwdAlgoPerf_t& choice : std::span(choices).first(count)) {
      if (!KeepsTheRules(choice)) continue;
      algorithm_ = choice.algo;
      const cudnnStatus_t status =
          MILLRACE_TRY_CUDNN(cudnnGetConvolutionForwardWorkspaceSize, dnn_.handle_, input_.get(),
                             filter_.get(), window_.get(), result_.get(), algorithm_, &workspace_bytes_);
      if (status == CUDNN_STATUS_SUCCESS && workspace_bytes_ <= kMostWorkspaceBytes) return true;
    }
    return false;
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  bool Enqueue(const std::byte* input, const std::byte* filter, std::byte* result,
               std::byte* workspace) const override {
    // Its kernels load 16 bytes at a time.
    if ((AddressOf(input) | AddressOf(result)) % 16 != 0) return false;
    static constexpr float kFloat[] = {1, 0};
    static constexpr double kDouble[] = {1, 0};
    const auto factor = [&](int i) {
      return type_ == CUDNN_DATA_FLOAT ? static_cast<const void*>(&kFloat[i]) : &kDouble[i];
    };
    const Context::Scope scope(dnn_.context_);
    const std::lock_guard lock(dnn_.mutex_);
    MILLRACE_CUDNN(cudnnSetStream, dnn_.handle_, dnn_.context_.target());
    return MILLRACE_TRY_CUDNN(cudnnConvolutionForward, dnn_.handle_, factor(0), input_.get(), input,
                              filter_.get(), filter, window_.get(), algorithm_, workspace, workspace_bytes_,
                              factor(1), result_.get(), result) == CUDNN_STATUS_SUCCESS;
  }

 private:
  void DescribeImages(cudnnTensorDescriptor_t descriptor, const Dims& dims) const {
    MILLRACE_CUDNN(cudnnSetTensor4dDescriptor, descriptor, CUDNN_TENSOR_NHWC, type_,
                   static_cast<int>(dims[0]), static_cast<int>(dims.back()), Plane(dims)[0], Plane(dims)[1]);
  }

  Dnn& dnn_;
  const cudnnDataType_t type_;
  const Descriptor<cudnnTensorStruct> input_ = MILLRACE_DESCRIPTOR(Tensor);
  const Descriptor<cudnnTensorStruct> result_ = MILLRACE_DESCRIPTOR(Tensor);
  const Descriptor<cudnnFilterStruct> filter_ = MILLRACE_DESCRIPTOR(Filter);
  const Descriptor<cudnnConvolutionStruct> window_ = MILLRACE_DESCRIPTOR(Convolution);
  cudnnConvolutionFwdAlgo_t algorithm_ = {};
  size_t workspace_bytes_ = 0;
};

Dnn::Dnn(const Context& context) : context_(context) {
  const Context::Scope scope(context_);
  MILLRACE_CUDNN(cudnnCreate, &handle_);
}

std::unique_ptr<Dnn::Convolution> Dnn::Prepare(const ir::Instruction& convolution) try {
  if (!CanDescribe(convolution)) return nullptr;
  const Context::Scope scope(context_);
  const std::lock_guard lock(mutex_);
  // The last call may have left the handle on the stream that captures.
  MILLRACE_CUDNN(cudnnSetStream, handle_, context_.stream());
  auto forward = std::make_unique<Forward>(*this, convolution);
  return forward->ChooseAlgorithm() ? std::move(forward) : nullptr;
} catch (const Error&) {
  return nullptr;
}

}  // namespace millrace::gpu::cuda

#else

namespace millrace::gpu::cuda {

Dnn::Dnn(const Context& context) : context_(context) { Fail(Code::kUnavailable, "built without cuDNN"); }

std::unique_ptr<Dnn::Convolution> Dnn::Prepare(const ir::Instruction& /*convolution*/) { return nullptr; }

}  // namespace millrace::gpu::cuda

#endif
