// Shapes that reach each schedule, against the interpreter. A test puts its cases in one plan, which compiles
// sooner.

#include <thread>

#include "gpu/on_sycl.h"
#include "ir/interpreter.h"
#include "support/errors.h"
#include "support/random.h"
#include "support/tensors.h"

namespace millrace::testing {
namespace {

using ir::Combiner;
using ir::Opcode;
using ir::Value;
using ir::Values;
using enum DType;

constexpr DType kPlainTypes[] = {kBool, kI8,  kI16,  kI32, kI64, kU8,  kU16, kU32,
                                 kU64,  kF16, kBF16, kF32, kF64, kC64, kC128};

class Kernels : public OnSycl {
 protected:
  std::vector<Tensor> Arrays(std::initializer_list<ir::Type> types, bool extremes = false) {
    std::vector<Tensor> arrays;
    for (const ir::Type& type : types) arrays.push_back(random_.Elements(type, extremes));
    return arrays;
  }
  // Expects the interpreter's answer for `body` on each array.
  void ExpectOnEach(const std::vector<Tensor>& arrays, FunctionRef<Value(Value)> body, double tolerance = 0) {
    const auto each = [&](Values values) {
      for (Value& value : values) value = body(value);
      return values;
    };
    ExpectAgreement(arrays, each, tolerance);
  }
  void ExpectProducts(std::initializer_list<ir::Type> pairs, FunctionRef<Value(Value, Value)> multiply) {
    const auto each = [&](const Values& p) {
      Values products;
      for (size_t i = 0; i < p.size(); i += 2) products.push_back(multiply(p[i], p[i + 1]) + 1);
      return products;
    };
    ExpectAgreement(Arrays(pairs), each, 1e-3);
  }

  Random random_{1};
};

TEST_F(Kernels, EveryElementwiseOpcodeOnEveryDType) {
  for (const DType dtype : kPlainTypes) {
    SCOPED_TRACE(ToString(dtype));
    const auto all = [&](const Values& p) {
      Values results;
      for (auto opcode = Opcode::kAbs; opcode < Opcode::kSelect;
           opcode = static_cast<Opcode>(static_cast<int>(opcode) + 1)) {
        if (InfoOf(opcode).dtypes.Has(dtype))
          results.push_back(IsUnary(opcode) ? Unary(opcode, p[0]) : Binary(opcode, p[0], p[1]));
      }
      return results;
    };
    ExpectAgreement(Arrays({{dtype, {300}}, {dtype, {300}}}, !IsComplex(dtype)), all,
                    ToleranceOf(dtype).relative);
  }
}

TEST_F(Kernels, EveryConversion) {
  std::vector<Tensor> arrays;
  for (const DType dtype : kPlainTypes) arrays.push_back(random_.Elements({dtype, {100}}, true));
  arrays.push_back(Tensor::Vector<double>({-3e9, 3e9, 1e19, 2e19, -1e19, 255.9, 65519, 65520, 6e-8, -0.9}));
  ExpectAgreement(arrays, [](const Values& p) {
    Values results;
    for (const Value x : p) {
      for (const DType dtype : kPlainTypes) results.push_back(Cast(x, dtype));
    }
    return results;
  });
}

TEST_F(Kernels, ArithmeticIsNeitherContractedNorSubnormal) {
  const std::vector<Tensor> arrays = {Tensor::Vector<float>({1 + 0x1p-12F, 1e-20F, -0.0F}),
                                      Tensor::Vector<float>({-1, 0, -0.0F})};
  ExpectAgreement(arrays, [](const Values& p) {
    return Values{p[0] * p[0] + p[1], p[1] / p[0], Sqrt(p[0])};
  });
}

TEST_F(Kernels, MovesInPacksWithTails) {
  const auto arrays = Arrays({{kBool, {96, 64}},
                              {kI16, {37, 131}},
                              {kF32, {72, 68}},
                              {kI32, {4099, 1}},
                              {kC64, {65, 66}},
                              {kC128, {70, 70}}});
  ExpectOnEach(arrays, [](Value x) { return Reverse(x, {0, 1}); });
  ExpectOnEach(arrays, [](Value x) { return Transpose(x, {1, 0}); });
  ExpectOnEach(arrays, [](Value x) { return Pad(x, 1, {1, 4}, {-1, 8}); });
  ExpectOnEach(arrays, [](Value x) { return ir::Concat({x, Reverse(x, {0})}, 1); });
}

TEST_F(Kernels, Reductions) {
  const auto arrays = Arrays({{kF32, {3, 40000}},
                              {kF64, {40000, 3}},
                              {kF32, {600, 256}},
                              {kI8, {5, 1023}},
                              {kC64, {70, 33}},
                              {kF32, {2, 9000}}});
  ExpectOnEach(
      arrays, [](Value x) { return ReduceSum(x, {0}); }, 1e-3);
  ExpectOnEach(
      arrays, [](Value x) { return x - ReduceSum(x, {1}, ir::kKeepDims); }, 1e-3);
  ExpectOnEach(Arrays({{kF32, {9, 7, 300}}, {kU16, {200, 2, 100}}}, true), [](Value x) {
    return ReduceMax(x, {0, 2});
  });
}

TEST_F(Kernels, Scans) {
  const auto arrays = Arrays({{kI32, {1, 70000}}, {kF64, {100, 65}}, {kU8, {17000, 3}}});
  ExpectOnEach(
      arrays, [](Value x) { return Scan(x, Combiner::kAdd, 1); }, 1e-9);
  ExpectOnEach(arrays, [](Value x) { return Scan(x, Combiner::kMaximum, 0); });
}

TEST_F(Kernels, ProductsInEachTiling) {
  // In order: teams, a split depth, medium tiles, large ones, a column, a row, and wide elements.
  ExpectProducts({{kF32, {70, 100}},
                  {kF32, {100, 45}},
                  {kF32, {20, 1100}},
                  {kF32, {1100, 36}},
                  {kF32, {130, 40, 9}},
                  {kF32, {130, 9, 40}},
                  {kF32, {256, 65, 5}},
                  {kF32, {256, 5, 68}},
                  {kF32, {300, 200}},
                  {kF32, {200, 1}},
                  {kF32, {1, 500}},
                  {kF32, {500, 120}},
                  {kC128, {33, 17}},
                  {kC128, {17, 9}},
                  {kI64, {6, 300}},
                  {kI64, {300, 7}}},
                 [](Value a, Value b) { return MatMul(a, b); });
}

TEST_F(Kernels, ProductsOfTransposes) {
  ExpectProducts({{kF32, {128, 64}},
                  {kF32, {32, 128}},
                  {kF32, {77, 1}},
                  {kF32, {50, 77}},
                  {kF32, {20000, 2}},
                  {kF32, {3, 20000}}},
                 [](Value a, Value b) {
                   return MatMul(Transpose(a, {1, 0}), Transpose(b, {1, 0}));
                 });
}

TEST_F(Kernels, Convolutions) {
  // Plain, from three channels, depthwise, and in groups.
  const std::initializer_list<ir::Type> pairs = {
      {kF32, {2, 9, 10, 16}},  {kF32, {3, 3, 16, 40}}, {kF32, {1, 20, 20, 3}}, {kF32, {5, 5, 3, 7}},
      {kF32, {1, 30, 30, 24}}, {kF32, {3, 3, 1, 24}},  {kF32, {1, 8, 8, 12}},  {kF32, {2, 3, 4, 24}}};
  for (const ir::WindowDim& w :
       {ir::WindowDim{.stride = 2, .pad_low = 1, .pad_high = 2},
        ir::WindowDim{.pad_low = -1, .pad_high = 3, .base_dilation = 2, .window_dilation = 3}}) {
    ExpectProducts(pairs, [&](Value x, Value kernel) {
      return Convolve(x, kernel, {w, {.pad_low = 1}}, x.dim(-1) / kernel.dim(-2));
    });
  }
}

TEST_F(Kernels, PoolingAndItsGradient) {
  const auto arrays = Arrays({{kF32, {2, 21, 16}}, {kI32, {1, 50, 3}}});
  const auto pools = [](const Values& p) {
    Values results;
    for (const Value x : p) {
      for (const ir::WindowDim& w :
           {ir::WindowDim{3, 2, 1, 1}, ir::WindowDim{40, 1, 10, 10}, ir::WindowDim{2, 5, -1, 0, 2, 3}}) {
        const Value pooled = ReduceWindow(x, Combiner::kMaximum, {{}, w, {}});
        results.push_back(pooled);
        results.push_back(SelectAndScatter(x, x.builder().Iota(x.dtype(), pooled.dims(), 1), {{}, w, {}}));
      }
    }
    return results;
  };
  ExpectAgreement(arrays, pools);
}

TEST_F(Kernels, SortsAreStableAndPutNanFirst) {
  const auto arrays = Arrays({{kF32, {2, 3001}}, {kU8, {3, 600}}, {kI64, {5, 50}}}, true);
  ExpectOnEach(arrays, [](Value x) { return TopK(x, x.dim(1)); });
  ExpectOnEach(arrays, [](Value x) { return TopK(x, 40); });
}

TEST_F(Kernels, ScattersApplyDuplicatesInOrder) {
  std::vector<Tensor> arrays = Arrays({{kF32, {50, 3}}, {kF32, {2000, 3}}});
  arrays.push_back(random_.Integers({kI64, {2000}}, -2, 52));
  ExpectAgreement(arrays, [](const Values& p) {
    return Values{Scatter(p[0], p[2], p[1], Combiner::kAdd),
                  Scatter(p[0], p[2], Gather(p[0], p[2]) + p[1], Combiner::kReplace)};
  });
}

TEST_F(Kernels, TransformsOfAnyLength) {
  const auto spectra = Arrays({{kC64, {3, 1024}}, {kC128, {2, 131}}, {kC64, {5, 74}}, {kC64, {2, 1}}});
  ExpectOnEach(
      spectra, [](Value z) { return Fft(z, ir::FftKind::kForward); }, 1e-4);
  ExpectOnEach(
      spectra, [](Value z) { return Fft(z, ir::FftKind::kInverseReal, 2 * z.dim(1) - 1); }, 1e-4);
}

TEST_F(Kernels, PhiloxCarriesThroughItsCounter) {
  ExpectAgreement({Tensor::Vector<uint32_t>({7, 9}),
                   Tensor::Vector<uint32_t>({UINT32_MAX - 5, UINT32_MAX, UINT32_MAX, 1})},
                  [](const Values& p) {
                    return Values{Philox(p[0], p[1], 3), Philox(p[0], p[1], 2000)};
                  });
}

TEST_F(Kernels, TheFirstFailingCheckIsReportedAndNothingIsWritten) {
  const Tensor start = Tensor::Vector<int32_t>({5, 6, 7, 8, 7});
  const auto computation = Trace({start}, [](const Values& p) {
    Check(p[0] > 0, Code::kInternal, "never");
    Check(NotEqual(p[0], 7), Code::kOutOfRange, "x{index} doubles to {} in {}",
          {p[0] * 2, SliceAxis(p[0], 0, 0, 2)});
    Check(p[0] > 5, Code::kInternal, "too late");
    return Values{p[0] + 1};
  });
  const std::vector<Tensor> variable = {start.In(device().memory())};
  const auto plan = device().Compile(computation, {Workers(1), {{0, 0}}});
  EXPECT_TRUE(
      FailsWith(Code::kOutOfRange, "x[2] doubles to 14 in [5 6]", [&] { Execute(*plan, 1, variable); }));
  EXPECT_TRUE(Identical(variable[0].OnHost(), start));
}

// Takes one from the state `trips` times, or for ever, and checks that it stays above `floor`.
Body Countdown(std::optional<int> trips, int floor) {
  return [=](const Values& p) {
    const std::vector<Tensor> state = {Tensor::Scalar(0), Tensor::Scalar(0)};
    const auto condition =
        Trace(state, [&](const Values& s) { return Values{trips ? s[0] < *trips : s[1] < INT32_MAX}; });
    const auto body = Trace(state, [&](const Values& s) {
      Check(s[1] > floor, Code::kOutOfRange, "down to {} in iteration {}", {s[1], s[0]});
      return Values{s[0] + 1, s[1] - 1};
    });
    return p[0].builder().While(condition, body, Values{p[0].builder().Zeros(kI32, {}), p[0]});
  };
}

TEST_F(Kernels, ACheckEndsALoop) {
  for (const std::optional<int> trips :
       {std::optional(20), std::optional(INT32_MAX - 1), std::optional<int>()}) {
    ExpectAgreement({Tensor::Scalar(12)}, Countdown(trips, 0));
  }
}

TEST_F(Kernels, ADeadlineEndsALoop) {
  const Tensor zero = Tensor::Scalar(0);
  const Tensor* argument = &zero;
  for (const std::optional<int> trips : {std::optional(INT32_MAX - 1), std::optional<int>()}) {
    const auto plan = device().Compile(Trace({zero}, Countdown(trips, INT32_MIN)), {Workers(1)});
    std::vector<Tensor> results(2);
    const Cancellation soon = {.deadline = Cancellation::Clock::now() + std::chrono::milliseconds(20)};
    EXPECT_TRUE(FailsWith(Code::kDeadlineExceeded, "timeout", [&] {
      plan->Run({&argument, 1}, results, soon);
    }));
  }
}

TEST_F(Kernels, ThreadsShareAPlanWhateverTheirArgumentsAlignment) {
  const Tensor rows = random_.Elements({kI32, {4, 4099}});
  const Tensor on_device = rows.In(device().memory());
  const auto computation =
      Trace({rows.Row(0)}, [](const Values& p) { return Values{Scan(p[0], Combiner::kAdd, 0) - p[0] * 3}; });
  const auto plan = device().Compile(computation, {Workers(1)});
  std::vector<std::jthread> threads;
  for (int row = 0; row < 4; ++row) {
    threads.emplace_back([&, row] {
      const Tensor expected = ir::Interpret(*computation, std::vector{rows.Row(row)})[0];
      for (int run = 0; run < 20; ++run)
        EXPECT_TRUE(Identical(Execute(*plan, 1, {on_device.Row(row)})[0], expected));
    });
  }
}

}  // namespace
}  // namespace millrace::testing
