// The random ops that draw a varying number of bits, or use them one after another.

#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "ir/scalar.h"
#include "ops/host_context.h"
#include "ops/kernels/elements.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"
#include "ops/state/node_state.h"
#include "ops/state/random_stream.h"

namespace millrace::ops {
namespace {

constexpr int64_t kWordsPerBlock = 4;
constexpr int64_t kSamplesPerTask = 2048;  // Some 50 microseconds.

uint64_t Join(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }

// A position in a Philox stream, which hands out one word at a time.
class Stream {
 public:
  Stream(uint64_t key, uint64_t low, uint64_t high)
      : key_{static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32)},
        counter_{static_cast<uint32_t>(low), static_cast<uint32_t>(low >> 32), static_cast<uint32_t>(high),
                 static_cast<uint32_t>(high >> 32)} {}

  // The stream that starts that many blocks after this one did.
  Stream Skipping(uint64_t blocks) const {
    Stream later = *this;
    later.next_block_ += blocks;
    return later;
  }

  uint32_t Word() {
    if (used_ == block_.size()) {
      block_ = ir::PhiloxBlock(key_, counter_, next_block_++);
      used_ = 0;
    }
    return block_[used_++];
  }

  // In [0, 1).
  template <typename Float>
  Float Uniform() {
    if constexpr (std::is_same_v<Float, float>) {
      return static_cast<float>(Word() & 0x7fffff) * 0x1p-23F;
    } else {
      const uint32_t high = Word() & 0xfffff;
      return static_cast<double>(Join(Word(), high)) * 0x1p-52;
    }
  }

  // By the Box-Muller transform.
  template <typename Float>
  std::array<Float, 2> TwoNormals() {
    const Float radius = std::sqrt(-2 * std::log(std::max<Float>(Uniform<Float>(), kLeastBoxMullerUniform)));
    const auto angle = static_cast<Float>(2 * std::numbers::pi * Uniform<Float>());
    return {std::sin(angle) * radius, std::cos(angle) * radius};
  }

 private:
  ir::PhiloxKey key_;
  ir::PhiloxWords counter_;
  uint64_t next_block_ = 0;
  ir::PhiloxWords block_ = {};
  size_t used_ = kWordsPerBlock;
};

// Gives the stream in a variable, and moves that on.
Stream Reserve(Variable& variable, uint64_t blocks) {
  const std::lock_guard lock(variable.mutex());
  const Tensor state = variable.ReadLocked().Clone();
  RequireRandomState(state.dtype(), state.dims());
  uint64_t* words = state.Bitcast(DType::kU64, state.dims()).data<uint64_t>();
  const Stream stream(words[2], words[0], words[1]);
  words[0] += blocks;
  if (words[0] < blocks) ++words[1];
  variable.AssignLocked(state);
  return stream;
}

VariablePtr NodeState(const HostContext& op) {
  return FindOrCreateNodeState(op.run().node_states, NodeStateKey(op),
                               [&] { return InitialRandomState(op); });
}

// The stream of whichever generation of random op this is. A stateful one moves on by `blocks`.
Stream StreamOf(const HostContext& op, uint64_t blocks) {
  if (op.has_input("seed")) {
    const Tensor& seed = op.Input("seed");
    RequireSeed(seed.dims());
    Stream scrambler(kSeedScramblingKey, seed.IntAt(0), seed.IntAt(1));
    const ir::PhiloxWords mixed = {scrambler.Word(), scrambler.Word(), scrambler.Word(), scrambler.Word()};
    return {Join(mixed[0], mixed[1]), 0, Join(mixed[2], mixed[3])};
  }
  if (op.has_input("key")) {
    RequireKeyAndCounter(op.Input("key").dims(), op.Input("counter").dims());
    RequirePhilox(op.Input("alg", 0).IntAt(0));
    const uint64_t* counter = op.Input("counter").data<uint64_t>();
    return {op.Input("key").item<uint64_t>(), counter[0], counter[1]};
  }
  if (!op.has_input("resource")) return Reserve(*NodeState(op), blocks);
  RequirePhilox(op.Input("algorithm", 0).IntAt(0));
  return Reserve(*ObjectOf<Variable>(op.Input("resource")), blocks);
}

Dims RequestedShape(const HostContext& op) { return op.Input("shape", 1).ToInts(); }

// Each group of outputs has a stretch of the stream to itself, so they can be filled in any order.
template <typename Float>
Tensor TruncatedNormals(const HostContext& op) {
  constexpr int64_t kGroup = kWordsPerBlock * sizeof(uint32_t) / sizeof(Float);
  constexpr uint64_t kBlocksPerGroup = kGroup * kBlocksPerRandomOutput / kWordsPerBlock;
  Tensor samples(kDTypeOf<Float>, RequestedShape(op));
  Float* const out = samples.data<Float>();
  const Stream start = StreamOf(op, samples.size() * kBlocksPerRandomOutput);
  const int64_t groups = CeilDiv(samples.size(), kGroup);
  op.run().workers.ForRanges(groups, kSamplesPerTask / kGroup, [&](int64_t first, int64_t last) {
    for (int64_t group = first; group < last; ++group) {
      Stream stream = start.Skipping(group * kBlocksPerGroup);
      const int64_t end = std::min((group + 1) * kGroup, samples.size());
      for (int64_t next = group * kGroup; next < end;) {
        for (const Float normal : stream.TwoNormals<Float>()) {
          if (next < end && std::abs(normal) < 2) out[next++] = normal;
        }
      }
    }
  });
  return samples;
}

Tensor TruncatedNormal(HostContext& op) {
  const DType dtype = op.output_dtype();
  return dtype == DType::kF64 ? TruncatedNormals<double>(op) : TruncatedNormals<float>(op).ConvertedTo(dtype);
}

// Fisher and Yates's shuffle of the rows.
Tensor Shuffle(HostContext& op) {
  const Tensor& value = op.Input("value");
  if (value.size() <= 1 || value.dim(0) <= 1) return value;
  const int64_t rows = value.dim(0);
  Stream stream = StreamOf(op, CeilDiv(rows - 1, kWordsPerBlock));
  std::vector<int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 0; i + 1 < rows; ++i) std::swap(order[i], order[i + stream.Word() % (rows - i)]);
  return TakeRows(value, order);
}

// Running totals of the classes' weights. A logit that is not finite has none.
void AccumulateWeights(std::span<const double> logits, std::span<double> totals) {
  double largest = std::numeric_limits<double>::lowest();
  for (const double logit : logits) largest = std::isfinite(logit) ? std::max(largest, logit) : largest;
  double total = 0;
  for (size_t i = 0; i < logits.size(); ++i)
    totals[i] = total += std::isfinite(logits[i]) ? std::exp(logits[i] - largest) : 0;
}

Tensor Multinomial(HostContext& op) {
  const Tensor logits = op.Input("logits", 2).ConvertedTo(DType::kF64);
  const int64_t count = op.Input("num_samples", 0).IntAt(0);
  Require(count >= 0, "num_samples must not be negative, got {}", count);
  Require(logits.dim(1) > 0, "logits must have at least one class");
  const Tensor samples(DType::kI64, {logits.dim(0), count});
  // Each sample takes two words.
  const uint64_t reserved = uint64_t{2} * logits.dim(0) * kWordsPerBlock * CeilDiv(count, kWordsPerBlock);
  Stream stream = StreamOf(op, reserved * kBlocksPerRandomOutput);
  std::vector<double> totals(samples.size() > 0 ? logits.dim(1) : 0);
  for (int64_t row = 0; row < logits.dim(0) && count > 0; ++row) {
    AccumulateWeights(logits.Row(row).values<double>(), totals);
    for (int64_t& sample : std::span(samples.data<int64_t>() + row * count, count)) {
      sample = std::upper_bound(totals.begin(), totals.end(), stream.Uniform<double>() * totals.back()) -
               totals.begin();
    }
  }
  return samples.ConvertedTo(op.output_dtype());
}

// Doubles for one sample. A block makes two of a kind, and the second is used first.
class Draws {
 public:
  explicit Draws(const Stream& stream) : stream_(stream) {}

  double Uniform() {
    if (uniforms_left_ == 0) uniforms_ = {stream_.Uniform<double>(), stream_.Uniform<double>()};
    return uniforms_[uniforms_left_ ^= 1];
  }
  double Normal() {
    if (normals_left_ == 0) normals_ = stream_.TwoNormals<double>();
    return normals_[normals_left_ ^= 1];
  }

 private:
  Stream stream_;
  std::array<double, 2> uniforms_ = {};
  std::array<double, 2> normals_ = {};
  int uniforms_left_ = 0;
  int normals_left_ = 0;
};

// Marsaglia and Tsang, "A simple method for generating gamma variables" (2000).
double SampleGamma(double shape, Draws& draws) {
  if (!(shape >= 0) || std::isinf(shape)) return shape > 0 ? shape : std::numeric_limits<double>::quiet_NaN();
  if (shape == 1) return -std::log1p(-draws.Uniform());
  const double d = shape + (shape < 1 ? 2. / 3 : -1. / 3);
  while (true) {
    const double x = draws.Normal();
    const double root = 1 + x / (3 * std::sqrt(d));
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = draws.Uniform();
    if (u < 1 - 0.0331 * x * x * x * x || std::log(u) < x * x / 2 + d * (1 - v + std::log(v))) {
      return d * v * (shape < 1 ? std::pow(draws.Uniform(), 1 / shape) : 1);
    }
  }
}

// Small rates multiply uniforms. Others use Hormann, "The transformed rejection method for generating Poisson
// random variables" (1993).
double SamplePoisson(double rate, Draws& draws) {
  if (!std::isfinite(rate)) return rate < 0 ? 0 : rate;
  if (rate < 10) {
    const double threshold = std::exp(-rate);
    double count = 0;
    for (double product = draws.Uniform(); product > threshold; product *= draws.Uniform()) ++count;
    return count;
  }
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = -0.059 + 0.02483 * b;
  while (true) {
    const double u = draws.Uniform() - 0.5;
    const double v = draws.Uniform();
    const double margin = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
    if (k < 0 || (margin < 0.013 && v > margin)) continue;
    int sign = 0;
    const double log_probability = k * std::log(rate) - rate - lgamma_r(k + 1, &sign);
    if (std::log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)) <= log_probability)
      return k;
  }
}

// Samples for each parameter, which is the op's last input. The stateless ops count the parameters' axes as
// part of the shape.
template <double (*kSample)(double parameter, Draws&)>
Tensor SampleEach(HostContext& op) {
  const Tensor parameters = op.Input(op.num_inputs() - 1).ConvertedTo(DType::kF64);
  Dims dims = RequestedShape(op);
  if (op.attrs().Find("seed2") != nullptr) dims.append(parameters.dims());
  Require(std::ssize(dims) >= parameters.rank() &&
              dims.from(dims.size() - parameters.rank()) == parameters.dims(),
          "shape {} must end in that of the parameters, {}", dims, parameters.dims());
  const Tensor samples(DType::kF64, dims);
  const Stream start = StreamOf(op, samples.size() * kBlocksPerRandomOutput);
  op.run().workers.ForRanges(samples.size(), kSamplesPerTask, [&](int64_t first, int64_t last) {
    const int64_t each = samples.size() / parameters.size();
    for (int64_t i = first; i < last; ++i) {
      Draws draws(start.Skipping(i * kBlocksPerRandomOutput));
      samples.data<double>()[i % each * parameters.size() + i / each] =
          kSample(parameters.data<double>()[i / each], draws);
    }
  });
  return samples.ConvertedTo(op.output_dtype());
}

void ShapeAsRequested(ShapeContext& op) {
  if (const Tensor& shape = op.Input("shape").constant) {
    ElementCount(shape.ToInts());
    op.Output(0).shape = shape.ToInts();
  }
}

void MultinomialShape(ShapeContext& op) {
  const PartialShape& logits = op.Input("logits").shape;
  const Tensor& count = op.Input("num_samples").constant;
  op.Output(0).shape = Dims{logits && !logits->empty() ? logits->front() : kUnknownDim,
                            count.size() == 1 ? std::max(count.IntAt(0), kUnknownDim) : kUnknownDim};
}

const Registration kOps([](Registry& r) {
  r.Host({"TruncatedNormal", "StatelessTruncatedNormal", "StatelessTruncatedNormalV2",
          "StatefulTruncatedNormal"},
         TruncatedNormal)
      .Where("dtype", kFloats)
      .Shape(ShapeAsRequested);
  r.Host({"RandomShuffle", "StatelessShuffle"}, Shuffle).Shape(ShapeOfFirstInput);
  r.Host({"Multinomial", "StatelessMultinomial"}, Multinomial).Shape(MultinomialShape);
  r.Host("RandomGamma", SampleEach<SampleGamma>);
  r.Host({"RandomPoisson", "RandomPoissonV2"}, SampleEach<SamplePoisson>);
  r.Host({"StatelessRandomGammaV2", "StatelessRandomGammaV3"}, SampleEach<SampleGamma>)
      .Shape(ShapeAsRequested);
  r.Host("StatelessRandomPoisson", SampleEach<SamplePoisson>).Shape(ShapeAsRequested);
});

}  // namespace
}  // namespace millrace::ops
