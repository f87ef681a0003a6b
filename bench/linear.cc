// Times products and convolutions of the shapes that common models have, beside the machine's FMA peak.
//   bench_linear [THREADS [PART_OF_A_NAME]]

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <vector>

#include "base/float_mode.h"
#include "cpu/linear/chain.h"
#include "cpu/linear/pooling.h"
#include "cpu/target.h"
#include "fma_peak.h"

namespace millrace::cpu {
namespace {

double Seconds(FunctionRef<void()> body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The fastest of the rounds that fit in 40 ms; a round is long enough to hide the clock.
double BestSeconds(FunctionRef<void()> body) {
  body();
  const int calls = 1 + static_cast<int>(50e-6 / Seconds(body));
  double best = HUGE_VAL;
  for (double total = 0; total < 0.04;) {
    const double seconds = Seconds([&] {
      for (int i = 0; i < calls; ++i) body();
    });
    best = std::min(best, seconds / calls);
    total += seconds;
  }
  return best;
}

Tensor Filled(int64_t count) {
  Tensor tensor(DType::kF32, {count});
  float* values = tensor.data<float>();
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i % 61 - 30) / 64;
  return tensor;
}

struct Work {
  int64_t left;
  int64_t right;
  int64_t out;
  double multiplications;
  bool has_bias = true;
};

class Bench {
 public:
  Bench(int threads, std::string_view filter) : workers_(threads), filter_(filter) {
    constexpr int64_t kRounds = 100000;
    const double seconds =
        BestSeconds([&] { workers_.For(threads, [](int64_t, int) { RunFmas(kRounds); }); });
    peak_ = threads * RunFmas(kRounds) / seconds;
    fmt::print("{} on {} threads: peak {:.1f} GFLOP/s\n", TargetName(CurrentTarget()), threads, peak_ / 1e9);
  }

  // `form` is "" for constant weights, or has a letter for each run-time operand: T if it is transposed, else
  // N.
  void Product(std::string_view model, int64_t m, int64_t k, int64_t n, std::string_view form = "",
               int64_t batch = 1) {
    MatMulShape shape = MatMulShape::Dense(DType::kF32, m, k, n);
    shape.batch = {{batch, m * k, k * n, m * n}};
    if (form.starts_with('T')) shape.rows[0].left = 1, shape.depth[0].left = m;
    if (form.ends_with('T')) shape.depth[0].right = 1, shape.right_column_stride = k;
    Time(fmt::format("{} {}x[{},{},{}] {}", model, batch, m, k, n, form),
         {batch * m * k, batch * k * n, batch * m * n, static_cast<double>(batch * m * k * n),
          !form.starts_with('T')},
         [&](const Tensor& right) { return MatMul(shape, {form.empty() ? right : Tensor()}, workers_); });
  }

  void Convolve(std::string_view model, const ConvolutionShape& shape, bool constant = true) {
    Time(Name(model, shape), WorkOf(shape),
         [&](const Tensor& right) { return Convolution(shape, {constant ? right : Tensor()}, workers_); });
  }

  void Differentiate(std::string_view model, const ConvolutionShape& shape) {
    Work work = WorkOf(shape);
    std::swap(work.right, work.out);
    Time(Name(model, shape) + " filter", work,
         [&](const Tensor&) { return FilterGradient(shape, workers_); });
  }

  void MaxPool(std::string_view model, const WindowAxes& axes) {
    const std::string name = fmt::format("{} {} k{} max pool", model, axes[1].input, axes[1].window);
    if (name.find(filter_) == std::string::npos) return;
    int64_t size = 1;
    for (const WindowAxis& axis : axes) size *= axis.input;
    const Tensor input = Filled(size), pooled = Filled(size), gradient = Filled(size);
    const Pooling pooling({.axes = axes});
    const SelectAndScatter scatter({.axes = axes});
    const float zero = 0;
    const double forward = BestSeconds([&] { pooling.Run(input.bytes(), &zero, pooled.bytes(), workers_); });
    const double backward =
        BestSeconds([&] { scatter.Run(input.bytes(), pooled.bytes(), &zero, gradient.bytes(), workers_); });
    fmt::print("{:44} {:9.2f} us, gradient {:.2f} us\n", name, forward * 1e6, backward * 1e6);
  }

  // An inverted residual block, as three convolutions and as a chain.
  void Chain(std::string_view model, const std::array<ConvolutionShape, 3>& shapes) {
    const std::string name = Name(model, shapes[1]);
    if (name.find(filter_) == std::string::npos) return;
    std::vector<ChainStage> stages;
    std::vector<Convolution> apart;
    std::vector<Tensor> arrays = {Filled(WorkOf(shapes[0]).left)};
    for (const ConvolutionShape& shape : shapes) {
      stages.push_back({shape, {Filled(WorkOf(shape).right)}});
      apart.emplace_back(shape, stages.back().weights, workers_);
      arrays.push_back(Filled(WorkOf(shape).out));
    }
    const ChainStages chained = {stages[0], stages[1], stages[2]};
    const ConvolutionChain chain(chained, workers_);
    const Buffer scratch = Buffer::Allocate(chain.scratch_sizes().Bytes(workers_.count()));
    const Epilogue relu6 = {.bias = arrays[0].bytes(), .min = 0, .max = 6};
    const double separate = BestSeconds([&] {
      for (int i = 0; i < 3; ++i)
        apart[i].Run({arrays[i].bytes(), nullptr, arrays[i + 1].bytes(), {}, relu6}, workers_);
    });
    const double together = BestSeconds([&] {
      chain.Run(arrays[0].bytes(), arrays[3].bytes(), Scratch::In(scratch.data(), chain.scratch_sizes()),
                {relu6, relu6, relu6}, workers_);
    });
    fmt::print("{:44} {:9.2f} us, {:.2f} us apart{}\n", name, together * 1e6, separate * 1e6,
               ConvolutionChain::Pays(chained, workers_.count()) ? "" : ", not chosen");
  }

 private:
  static std::string Name(std::string_view model, const ConvolutionShape& shape) {
    const WindowAxis& axis = shape.spatial.back();
    return fmt::format("{} {} k{} s{} {}>{}{}", model, axis.input, axis.window, axis.stride,
                       shape.in_channels, shape.out_channels, shape.groups > 1 ? " grouped" : "");
  }

  static Work WorkOf(const ConvolutionShape& shape) {
    Work work = {shape.batch * shape.in_channels, shape.in_channels / shape.groups * shape.out_channels,
                 shape.batch};
    for (const WindowAxis& axis : shape.spatial) {
      work.left *= axis.input;
      work.right *= axis.window;
      work.out *= axis.output();
    }
    return {work.left, work.right, work.out * shape.out_channels, static_cast<double>(work.out * work.right)};
  }

  template <typename Prepare>
  void Time(const std::string& name, const Work& work, const Prepare& prepare) {
    if (name.find(filter_) == std::string::npos) return;
    const Tensor left = Filled(work.left), right = Filled(work.right), out = Filled(work.out),
                 bias = Filled(work.out);
    std::optional<decltype(prepare(right))> kernel;
    const double prepare_seconds = Seconds([&] { kernel.emplace(prepare(right)); });
    const Buffer scratch = Buffer::Allocate(kernel->scratch_sizes().Bytes(workers_.count()));
    const Operands operands = {left.bytes(),
                               right.bytes(),
                               out.bytes(),
                               Scratch::In(scratch.data(), kernel->scratch_sizes()),
                               {.bias = work.has_bias ? bias.bytes() : nullptr, .min = 0}};
    const double seconds = BestSeconds([&] { kernel->Run(operands, workers_); });
    const double rate = 2 * work.multiplications / seconds;
    fmt::print("{:44} {:9.2f} us {:7.1f} GFLOP/s {:4.0f}%   prepared in {:6.0f} us\n", name, seconds * 1e6,
               rate / 1e9, 100 * rate / peak_, prepare_seconds * 1e6);
  }

  Workers workers_;
  std::string_view filter_;
  double peak_;
};

ConvolutionShape Square(int64_t side, int64_t window, int64_t stride, int64_t in, int64_t out,
                        int64_t groups = 1) {
  const WindowAxis axis = {side, window, stride, window / 2, window / 2};
  return {DType::kF32, 1, {axis, axis}, in, out, groups};
}

void ImageNets(Bench& bench) {
  bench.Convolve("resnet", Square(224, 7, 2, 3, 64));
  for (int64_t side = 56, width = 64; side >= 7; side /= 2, width *= 2) {
    bench.Convolve("resnet", Square(side, 1, 1, 4 * width, width));
    bench.Convolve("resnet", Square(side, 3, 1, width, width));
    bench.Convolve("resnet", Square(side, 1, 1, width, 4 * width));
  }
  bench.Convolve("resnet", Square(28, 1, 2, 512, 1024));
  bench.MaxPool("resnet", {{1}, {112, 3, 2, 1, 1}, {112, 3, 2, 1, 1}, {64}});
  bench.Product("resnet", 1, 2048, 1000);
  bench.Convolve("mobile", Square(224, 3, 2, 3, 32));
  const int64_t blocks[][5] = {{112, 3, 2, 16, 24},  {56, 3, 1, 24, 24}, {56, 5, 2, 24, 40},
                               {28, 3, 1, 32, 32},   {28, 5, 1, 40, 40}, {14, 3, 1, 64, 64},
                               {14, 5, 1, 112, 112}, {7, 3, 1, 160, 160}};
  for (const auto& [side, window, stride, in, out] : blocks) {
    std::array shapes = {Square(side, 1, 1, in, 6 * in), Square(side, window, stride, 6 * in, 6 * in, 6 * in),
                         Square(side / stride, 1, 1, 6 * in, out)};
    for (const ConvolutionShape& shape : shapes) bench.Convolve("mobile", shape);
    bench.Chain("mobile chain", shapes);
    for (ConvolutionShape& shape : shapes) shape.batch = 32;
    if (side >= 28) bench.Chain("batch of 32 chain", shapes);
  }
}

void Products(Bench& bench) {
  bench.Product("bert", 128, 256, 256);
  bench.Product("bert", 128, 256, 1024);
  bench.Product("bert", 128, 1024, 256);
  bench.Product("bert", 128, 64, 128, "NT", 4);
  bench.Product("bert", 128, 128, 64, "NN", 4);
  bench.Product("small", 1, 32, 64);
  bench.Product("small", 1, 64, 10);
  bench.Product("small", 1, 128, 512);
  bench.Product("small", 1, 256, 1024);
  bench.Product("small", 1, 512, 2048);
  bench.Product("small", 32, 729, 128);
  bench.Product("small", 27, 16, 27, "NT", 32);
  for (const std::string_view form : {"", "NN", "NT", "TN"}) bench.Product("large", 1024, 1024, 1024, form);
  for (const std::string_view form : {"NN", "NT"}) bench.Product("large", 1, 2048, 2048, form);
  for (const std::string_view form : {"NN", "TN"}) bench.Product("large", 2048, 2048, 1, form);
}

void Training(Bench& bench) {
  const ConvolutionShape first = {DType::kF32, 64, {{28, 3}, {28, 3}}, 1, 16};
  const ConvolutionShape second = {DType::kF32, 64, {{13, 3}, {13, 3}}, 16, 32};
  for (const ConvolutionShape& shape : {first, second}) {
    bench.Convolve("train", shape, false);
    bench.Differentiate("train", shape);
  }
  bench.Convolve("train", {DType::kF32, 64, {{11, 3, 1, 2, 2}, {11, 3, 1, 2, 2}}, 32, 16}, false);
  bench.Differentiate("train", Square(56, 3, 1, 96, 96, 96));
  bench.MaxPool("train", {{64}, {26, 2, 2}, {26, 2, 2}, {16}});
  bench.Product("train", 64, 800, 128, "NN");
  bench.Product("train", 64, 128, 800, "NT");
  bench.Product("train", 800, 64, 128, "TN");
}

void NarrowConvolutions(Bench& bench) {
  bench.Convolve("narrow", Square(200, 3, 1, 32, 4));
  bench.Convolve("narrow", Square(200, 5, 1, 8, 1));
  bench.Convolve("narrow", Square(200, 5, 1, 1, 1));
  bench.Convolve("narrow", Square(200, 5, 1, 3, 3, 3));
  bench.Convolve("narrow", {DType::kF32, 1, {{172, 3, 1, 1, 1}, {264, 39, 1, 19, 19}}, 8, 8});
  bench.Convolve("narrow", {DType::kF32, 1, {{40000, 256, 2}}, 1, 1});
  bench.Convolve("narrow", {DType::kF32, 1, {{16000, 80, 4}}, 1, 32});
}

}  // namespace
}  // namespace millrace::cpu

int main(int argc, char** argv) {
  using namespace millrace::cpu;
  const millrace::ScopedFloatMode mode;
  Bench bench(argc > 1 ? std::max(1, std::atoi(argv[1])) : millrace::AvailableCores(),
              argc > 2 ? argv[2] : "");
  for (const auto group : {ImageNets, Products, Training, NarrowConvolutions}) group(bench);
}
