#include "cpu/compile.h"
#include "cuda/driver/support.h"
#include "ir/builder.h"
#include "support/random.h"
#include "support/tensors.h"

namespace millrace::gpu::cuda {
namespace {

using ir::Value;

// `skew` elements past an aligned address.
Tensor OnDevice(const Tensor& tensor, int skew) {
  const size_t offset = skew * ElementSize(tensor.dtype());
  Tensor copy(tensor.dtype(), tensor.dims(), Buffer::AllocateIn(*ThePool(), offset + tensor.byte_size()),
              offset);
  ThePool()->Upload(copy.bytes(), tensor.bytes(), tensor.byte_size());
  return copy;
}

Tensor Swapped(const Tensor& matrices) {
  ir::Builder builder;
  return builder.Evaluate(MoveAxis(builder.Constant(matrices), matrices.rank() - 1, matrices.rank() - 2));
}

struct Case {
  DType dtype;
  Dims left;
  Dims right;
  // None for a product.
  ir::Window window = {};
  bool left_is_swapped = false;
  bool right_is_swapped = false;
  int skew = 0;
};

// At once, and again from a recording. TF32 would miss the tolerance.
void ExpectAsOnTheCpu(const Case& test) {
  ir::Builder builder;
  const Value a = builder.Parameter({test.dtype, test.left});
  const Value b = builder.Parameter({test.dtype, test.right});
  const Value product = test.window.empty() ? MatMul(a, b) : Convolve(a, b, test.window);
  const ir::Type type = product->type;
  const std::unique_ptr<VendorCall> call =
      TheDriver().AskVendor(*product.get(), test.left_is_swapped, test.right_is_swapped);
  ASSERT_NE(call, nullptr);

  testing::Random random(1);
  const Tensor left = random.Elements(a->type);
  const Tensor right = random.Elements(b->type);
  Tensor expected;
  const Tensor* arguments[] = {&left, &right};
  cpu::Compile(builder.Finish({&product, 1}), {Workers()})->Run(arguments, {&expected, 1}, {});

  const Tensor x = OnDevice(test.left_is_swapped ? Swapped(left) : left, test.skew);
  const Tensor y = OnDevice(test.right_is_swapped ? Swapped(right) : right, test.skew);
  const Buffer workspace = Buffer::AllocateIn(*ThePool(), call->workspace_bytes() + 16);
  for (const bool is_recorded : {false, true}) {
    const Tensor result = OnDevice(Tensor::Zeros(type.dtype, type.dims), test.skew);
    const auto enqueue = [&] { call->Enqueue(x.bytes(), y.bytes(), result.bytes(), workspace.data() + 16); };
    is_recorded ? TheDriver().Record(enqueue)->Replay() : enqueue();
    EXPECT_TRUE(testing::TensorsAgree(result.OnHost(), expected, {1e-5, 2e-4})) << is_recorded;
  }
}

TEST(CudaVendor, ProductsInEveryLayout) {
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kC64, DType::kC128}) {
    for (int layout = 0; layout < 8; ++layout) {
      const Dims batch = layout / 4 == 0 ? Dims{} : Dims{2, 3};
      SCOPED_TRACE(fmt::format("{} {}", dtype, layout));
      ExpectAsOnTheCpu({dtype,
                        batch + Dims{5, 17},
                        batch + Dims{17, 9},
                        {},
                        layout % 2 == 1,
                        layout / 2 % 2 == 1,
                        layout % 3});
    }
  }
}

TEST(CudaVendor, SmallConvolutionsUnfold) {
  const ir::WindowDim same = {.pad_low = 1, .pad_high = 1};
  const ir::WindowDim lopsided = {.stride = 2, .pad_high = 1};
  const ir::WindowDim cropped = {.pad_low = -1, .pad_high = 3, .window_dilation = 2};
  ExpectAsOnTheCpu({DType::kF32, {2, 4, 5, 6}, {1, 1, 6, 7}, {{}, {}}});
  ExpectAsOnTheCpu({DType::kF32, {2, 8, 7, 8}, {3, 2, 8, 5}, {same, lopsided}});
  ExpectAsOnTheCpu({.dtype = DType::kF32,
                    .left = {2, 8, 7, 8},
                    .right = {3, 2, 8, 5},
                    .window = {same, lopsided},
                    .skew = 1});
  ExpectAsOnTheCpu({DType::kF64, {3, 9, 3}, {2, 3, 4}, {cropped}});
  ExpectAsOnTheCpu({DType::kF32, {2, 4, 5, 6, 3}, {2, 3, 2, 3, 4}, {lopsided, same, cropped}});
}

// Over 32 MB once it is unfolded.
TEST(CudaVendor, LargeConvolutionsGoToCudnnOrInBands) {
  Case large = {DType::kF32,
                {2, 66, 120, 16},
                {7, 5, 16, 2},
                {{.pad_low = 3, .pad_high = 3}, {.pad_low = 2, .pad_high = 2}}};
  const auto cudnn_calls = [&] {
    const int before = MockCalls("cudnnConvolutionForward").value_or(0);
    ExpectAsOnTheCpu(large);
    return MockCalls("cudnnConvolutionForward").value_or(0) - before;
  };
  const int calls = cudnn_calls();
  EXPECT_EQ(calls, MockCalls("cudnnCreate").value_or(0) * 2);
  large.skew = 1;
  EXPECT_EQ(cudnn_calls(), 0);
  large.skew = 0;
  large.window[1].pad_high = 3;
  EXPECT_EQ(cudnn_calls(), 0);
}

TEST(CudaVendor, LeavesTheRestToTheEmitter) {
  ir::Builder builder;
  const auto of = [&](DType dtype, Dims dims) { return builder.Parameter({dtype, std::move(dims)}); };
  for (const Value product :
       {MatMul(of(DType::kI32, {4, 4}), of(DType::kI32, {4, 4})),
        Convolve(of(DType::kF32, {1, 9, 4}), of(DType::kF32, {3, 1, 4}), {{}}, 4),
        Convolve(of(DType::kF32, {1, 9, 4}), of(DType::kF32, {3, 4, 4}), {{.base_dilation = 2}})})
    EXPECT_EQ(TheDriver().AskVendor(*product.get(), false, false), nullptr);
}

}  // namespace
}  // namespace millrace::gpu::cuda
