#if __has_include(<cudnn.h>)
#include <cudnn.h>

#include <cstring>

#include "cuda/mock/machine.h"

struct cudnnContext {
  CUcontext context;
  CUstream stream = nullptr;
};

// Channels last. A filter is one image for each output.
struct cudnnTensorStruct {
  cudnnDataType_t type;
  int64_t count, channels, height, width;

  int64_t size() const { return count * height * width * channels; }
  size_t bytes() const { return size() * (type == CUDNN_DATA_FLOAT ? 4 : 8); }
  int64_t Pixel(int64_t n, int64_t y, int64_t x) const { return ((n * height + y) * width + x) * channels; }
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  int pad_y, pad_x, stride_y, stride_x, dilation_y, dilation_x;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

namespace {

using Images = cudnnTensorStruct;

constexpr size_t kWorkspaceBytes = 1000;

cudnnStatus_t Describe(Images& images, cudnnTensorFormat_t format, const Images& given) {
  if (format != CUDNN_TENSOR_NHWC) return CUDNN_STATUS_NOT_SUPPORTED;
  images = given;
  return given.size() > 0 ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

bool Agree(const Images& in, const Images& filter, const cudnnConvolutionStruct& c, const Images& out) {
  return in.channels == filter.channels && out.channels == filter.count && out.count == in.count &&
         out.height == 1 + (in.height + 2 * c.pad_y - (filter.height - 1) * c.dilation_y - 1) / c.stride_y &&
         out.width == 1 + (in.width + 2 * c.pad_x - (filter.width - 1) * c.dilation_x - 1) / c.stride_x;
}

template <typename T>
Work Correlation(const void* alpha, Images in, const void* x, Images filter, const void* w,
                 cudnnConvolutionStruct c, const void* beta, Images out, void* y) {
  if (*static_cast<const T*>(alpha) != 1 || *static_cast<const T*>(beta) != 0)
    mock::Undefined("a result is blended");
  return [=] {
    for (int64_t i = 0; i < out.size(); ++i) {
      const int64_t pixel = i / out.channels;
      T sum = 0;
      for (int64_t tap = 0; tap < filter.height * filter.width; ++tap) {
        const int64_t row =
            pixel / out.width % out.height * c.stride_y + tap / filter.width * c.dilation_y - c.pad_y;
        const int64_t column = pixel % out.width * c.stride_x + tap % filter.width * c.dilation_x - c.pad_x;
        if (row < 0 || row >= in.height || column < 0 || column >= in.width) continue;
        const T* from = static_cast<const T*>(x) + in.Pixel(pixel / out.width / out.height, row, column);
        const T* weights = static_cast<const T*>(w) + filter.Pixel(i % out.channels, 0, tap);
        for (int64_t channel = 0; channel < in.channels; ++channel) sum += from[channel] * weights[channel];
      }
      static_cast<T*>(y)[i] = sum;
    }
  };
}

}  // namespace

#define DEFINE_DESCRIPTOR(Kind)                                                  \
  cudnnStatus_t cudnnCreate##Kind##Descriptor(cudnn##Kind##Descriptor_t* made) { \
    *made = new cudnn##Kind##Struct{};                                           \
    return CUDNN_STATUS_SUCCESS;                                                 \
  }                                                                              \
  cudnnStatus_t cudnnDestroy##Kind##Descriptor(cudnn##Kind##Descriptor_t made) { \
    delete made;                                                                 \
    return CUDNN_STATUS_SUCCESS;                                                 \
  }

DEFINE_DESCRIPTOR(Tensor)
DEFINE_DESCRIPTOR(Filter)
DEFINE_DESCRIPTOR(Convolution)

const char* cudnnGetErrorString(cudnnStatus_t status) { return "a status from the mock"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  const mock::Call call(__func__);
  *handle = new cudnnContext{mock::CurrentContext()};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t images, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  return Describe(*images, format, {type, n, c, h, w});
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return Describe(*filter, format, {type, k, c, h, w});
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convolution, int pad_h, int pad_w,
                                              int u, int v, int dilation_h, int dilation_w,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t type) {
  *convolution = {pad_h, pad_w, u, v, dilation_h, dilation_w};
  return pad_h >= 0 && pad_w >= 0 && mode == CUDNN_CROSS_CORRELATION ? CUDNN_STATUS_SUCCESS
                                                                     : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convolution, cudnnMathType_t math) {
  convolution->math = math;
  return CUDNN_STATUS_SUCCESS;
}

// Each of the first three breaks one rule.
cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t handle, cudnnTensorDescriptor_t in,
                                                     cudnnFilterDescriptor_t filter,
                                                     cudnnConvolutionDescriptor_t convolution,
                                                     cudnnTensorDescriptor_t out, int wanted, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* choices) {
  if (!Agree(*in, *filter, *convolution, *out)) mock::Undefined("the sizes of a convolution disagree");
  *count = 4;
  for (int i = 0; i < *count; ++i) {
    choices[i] = {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
                  CUDNN_STATUS_SUCCESS,
                  -1,
                  0,
                  CUDNN_DETERMINISTIC,
                  CUDNN_FMA_MATH};
  }
  choices[0].algo = CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD;
  choices[1].mathType = CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
  choices[2].determinism = CUDNN_NON_DETERMINISTIC;
  choices[3].algo = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t in,
                                                      cudnnFilterDescriptor_t filter,
                                                      cudnnConvolutionDescriptor_t convolution,
                                                      cudnnTensorDescriptor_t out,
                                                      cudnnConvolutionFwdAlgo_t algorithm, size_t* bytes) {
  *bytes = kWorkspaceBytes;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t in,
                                      const void* x, cudnnFilterDescriptor_t filter, const void* w,
                                      cudnnConvolutionDescriptor_t convolution,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t workspace_bytes, const void* beta, cudnnTensorDescriptor_t out,
                                      void* y) {
  const mock::Call call(__func__);
  if (handle->context != mock::CurrentContext())
    mock::Undefined("a cuDNN handle was used in another context");
  if (convolution->math != CUDNN_FMA_MATH || algorithm != CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM)
    mock::Undefined("this convolution is not plain float32, or not the same on each run");
  if (!mock::IsOnDevice(x, in->bytes()) || !mock::IsOnDevice(w, filter->bytes()) ||
      !mock::IsOnDevice(y, out->bytes()) || !mock::IsOnDevice(workspace, kWorkspaceBytes))
    mock::Undefined("an operand of a convolution leaves its block");
  const auto correlation = in->type == CUDNN_DATA_FLOAT ? Correlation<float> : Correlation<double>;
  const Work work = correlation(alpha, *in, x, *filter, w, *convolution, beta, *out, y);
  const CUresult status = mock::SubmitKernel(handle->stream, [=] {
    std::memset(workspace, 0xff, kWorkspaceBytes);
    work();
  });
  return status == CUDA_SUCCESS ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}

#endif
