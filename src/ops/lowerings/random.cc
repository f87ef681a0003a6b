// The random ops that use a fixed number of bits for each output. Those that reject samples are host kernels.

#include <numbers>

#include "ops/lowerings/elementwise.h"
#include "ops/registry.h"
#include "ops/state/random_stream.h"

namespace millrace::ops {
namespace {

// Element `index` along the last axis, which stays.
Value Column(Value x, int64_t index) { return SliceAxis(x, -1, index, 1); }

// Between uint64 words and pairs of uint32 ones, low half first.
Value SplitWords(Value words) {
  return Flatten(Stack({Cast(words, DType::kU32), Cast(ShiftRightLogical(words, 32), DType::kU32)}, 1));
}
Value JoinHalves(Value low, Value high) {
  return Cast(low, DType::kU64) | ShiftLeft(Cast(high, DType::kU64), 32);
}
Value Evens(Value x) { return SliceAxis(x, 0, 0, x.size() / 2, 2); }
Value Odds(Value x) { return SliceAxis(x, 0, std::min<int64_t>(x.size(), 1), x.size() / 2, 2); }

struct Stream {
  Value key;      // uint64[1]
  Value counter;  // uint64[2]

  // Enough whole blocks of uint32 for that many words.
  Value Words(int64_t count) const {
    return Flatten(Philox(SplitWords(key), SplitWords(counter), CeilDiv(count, 4)));
  }
};

Stream ScrambledStream(Value seed) {
  RequireSeed(seed.dims());
  const Stream scrambler = {seed.builder().Full(DType::kU64, {1}, kSeedScramblingKey),
                            Cast(seed, DType::kU64)};
  const Value halves = scrambler.Words(4);
  const Value mixed = JoinHalves(Evens(halves), Odds(halves));
  return {Column(mixed, 0), PadAxis(Column(mixed, 1), 0, 0, 1, 0)};
}

// Gives the stream in a variable, and moves that on past `outputs` outputs.
Stream Reserve(const OpContext& op, const VariablePtr& variable, Operand outputs) {
  const Value stored = op.Read(variable);
  RequireRandomState(stored.dtype(), stored.dims());
  const Value state = Bitcast(stored, DType::kU64);
  const Value low = Column(state, 0) + outputs.In(op.builder(), DType::kU64) * kBlocksPerRandomOutput;
  const Value high = Column(state, 1) + Cast(low < Column(state, 0), DType::kU64);
  op.Write(variable, Bitcast(Concat({low, high, SliceAxis(state, 0, 2, state.size() - 2)}, 0), DType::kI64));
  return {Column(state, 2), SliceAxis(state, 0, 0, 2)};
}

// The stream of whichever generation of random op this is.
Stream StreamOf(const OpContext& op, int64_t outputs) {
  if (op.has_input("seed")) return ScrambledStream(op.Input("seed"));
  if (op.has_input("key")) {
    RequireKeyAndCounter(op.Input("key").dims(), op.Input("counter").dims());
    RequirePhilox(op.KnownInt("alg"));
    return {op.Input("key"), SliceAxis(op.Input("counter"), 0, 0, 2)};
  }
  if (!op.has_input("resource")) return Reserve(op, op.NodeState(InitialRandomState(op)), outputs);
  if (op.has_input("algorithm")) RequirePhilox(op.KnownInt("algorithm"));
  return Reserve(op, op.InputVariable("resource"), outputs);
}

// Each distribution turns uint32 words into a vector, taking two words for each 64-bit output.

Value RandomBits(Value words, DType dtype) {
  return ElementSize(dtype) == 8 ? JoinHalves(Evens(words), Odds(words)) : words;
}

// Random bits under the exponent of 1 make a float in [1, 2).
Value UnitFloats(Value words, DType dtype) {
  switch (dtype) {
    case DType::kF16: return Bitcast(Cast((words & 0x3ff) | 0x3c00, DType::kU16), dtype) - 1;
    case DType::kBF16: return Bitcast(Cast((words & 0x7f) | 0x3f80, DType::kU16), dtype) - 1;
    case DType::kF32: return Bitcast((words & 0x7fffff) | 0x3f800000, dtype) - 1;
    default: return Bitcast(JoinHalves(Odds(words), (Evens(words) & 0xfffff) | 0x3ff00000), dtype) - 1;
  }
}

Value Uniform(const OpContext& op, Value words) { return UnitFloats(words, op.output_dtype()); }

// By the Box-Muller transform, which makes two from two.
Value Normal(const OpContext& op, Value words) {
  const Value uniform = UnitFloats(words, AccumulatorType(op.output_dtype()));
  const Value radius = Sqrt(-2 * Log(Maximum(Evens(uniform), kLeastBoxMullerUniform)));
  const Value angle = 2 * std::numbers::pi * Odds(uniform);
  return Cast(Flatten(Stack({Sin(angle) * radius, Cos(angle) * radius}, 1)), op.output_dtype());
}

Value AnyInteger(const OpContext& op, Value words) {
  return Bitcast(RandomBits(words, op.output_dtype()), op.output_dtype());
}

Value IntegerInRange(const OpContext& op, Value words) {
  const Value low = op.Input("minval", 0);
  const Value high = op.Input("maxval", 0);
  if (words.size() > 0) {
    Check(low < high, Code::kInvalidArgument, "minval must be less than maxval, got {} and {}", {low, high});
  }
  const Value bits = RandomBits(words, low.dtype());
  return low + Bitcast(bits % Bitcast(high - low, bits.dtype()), low.dtype());
}

template <Value (*kDistribution)(const OpContext&, Value words)>
Value Random(OpContext& op) {
  const Dims dims = op.KnownShape("shape");
  if (!IsFullyKnown(dims)) return op.builder().Zeros(op.output_dtype(), dims);
  const int64_t size = ElementCount(dims);
  const Value words =
      StreamOf(op, size).Words(CheckedProduct(size, ElementSize(op.output_dtype()) == 8 ? 2 : 1));
  return Reshape(SliceAxis(kDistribution(op, words), 0, 0, size), dims);
}

Value GetAlg(OpContext& op) { return op.builder().Full(DType::kI32, {}, kPhiloxAlgorithm); }

Values GetKeyCounter(OpContext& op) {
  const Stream stream = ScrambledStream(op.Input("seed"));
  Values outputs = {stream.key, stream.counter, GetAlg(op)};
  outputs.resize(op.num_outputs());
  return outputs;
}

void RngSkip(OpContext& op) {
  RequirePhilox(op.KnownInt(1));
  const Stream before = Reserve(op, op.InputVariable("resource"), Cast(op.Input("delta", 0), DType::kU64));
  if (op.num_outputs() > 0) op.SetOutput(0, Bitcast(Concat({before.counter, before.key}, 0), DType::kI64));
}

const Registration kOps([](Registry& r) {
  constexpr DTypeSet kWords = {DType::kI32, DType::kI64, DType::kU32, DType::kU64};
  r.Lower({"RandomUniform", "StatelessRandomUniform"}, Random<Uniform>).HostMemory({"shape"});
  r.Lower({"RandomStandardNormal", "StatelessRandomNormal"}, Random<Normal>).HostMemory({"shape"});
  r.Lower({"RandomUniformInt", "StatelessRandomUniformInt"}, Random<IntegerInRange>).HostMemory({"shape"});
  r.Lower("StatelessRandomUniformFullInt", Random<AnyInteger>).HostMemory({"shape"});

  r.Lower("StatelessRandomUniformV2", Random<Uniform>).HostMemory({"shape", "alg"});
  r.Lower("StatelessRandomNormalV2", Random<Normal>).HostMemory({"shape", "alg"});
  r.Lower("StatelessRandomUniformIntV2", Random<IntegerInRange>).HostMemory({"shape", "alg"});
  r.Lower("StatelessRandomUniformFullIntV2", Random<AnyInteger>).HostMemory({"shape", "alg"});
  r.Lower({"StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg"}, GetKeyCounter);
  r.Lower("StatelessRandomGetAlg", GetAlg);

  const auto add_stateful = [&](const char* name, Lowering lowering, DTypeSet dtypes) {
    r.Lower(name, lowering).Where("dtype", dtypes).HostMemory({"shape", "algorithm"});
  };
  add_stateful("StatefulUniform", Random<Uniform>, kFloats);
  add_stateful("StatefulStandardNormalV2", Random<Normal>, kFloats);
  add_stateful("StatefulUniformInt", Random<IntegerInRange>, kWords);
  add_stateful("StatefulUniformFullInt", Random<AnyInteger>, kWords);
  r.Lower("StatefulStandardNormal", Random<Normal>).Where("dtype", kFloats).HostMemory({"shape"});
  r.Lower("RngSkip", RngSkip).HostMemory({"algorithm"});
  r.Lower("RngReadAndSkip", RngSkip).HostMemory({"alg"});
});

}  // namespace
}  // namespace millrace::ops
