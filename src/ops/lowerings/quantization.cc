// Ops that round floats to a grid of integer levels, or imitate that for training.

#include "hlo/formulas.h"
#include "ops/lowerings/elementwise.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

struct Range {
  Value low;
  Value high;
};

// The least and the greatest integer.
struct Levels {
  static Levels Of(int64_t bits, bool is_signed, bool is_narrow = false) {
    const double count = std::ldexp(1, static_cast<int>(bits));
    const double low = is_signed ? -count / 2 : 0;
    return {low + (is_narrow ? 1 : 0), low + count - 1};
  }
  static Levels Of(DType quantized, bool is_narrow = false) {
    return Of(static_cast<int64_t>(8 * ElementSize(quantized)), IsSigned(StorageType(quantized)), is_narrow);
  }
  double steps() const { return high - low; }

  double low;
  double high;
};

Value RoundHalfUp(Value x) { return Floor(x + 0.5); }

Value RoundByAttr(const OpContext& op, Value x) {
  const std::string mode = op.attr_or("round_mode", "HALF_TO_EVEN").String();
  return mode == "HALF_TO_EVEN" ? Round(x) : mode == "HALF_UP" ? RoundHalfUp(x) : hlo::RoundHalfAway(x);
}

// The axis that has a range for each of its channels, or -1 where one range serves the whole tensor.
int ChannelAxis(const OpContext& op, Value x) {
  if (op.op_name().find("PerChannel") != std::string::npos) return CanonicalAxis(-1, x.rank());
  const int64_t axis = op.attr_or("axis", -1).Int();
  Require(axis >= -1 && axis < x.rank(), "axis must be in [-1, {}), got {}", x.rank(), axis);
  return static_cast<int>(axis);
}

Dims AxesWithinChannel(const OpContext& op, Value x) { return OtherAxes({ChannelAxis(op, x)}, x.rank()); }

// From the input at `first` and the next, in a shape that broadcasts against x.
Range GivenRange(const OpContext& op, int first, Value x) {
  const int axis = ChannelAxis(op, x);
  const auto bound = [&](int input) {
    if (axis < 0) return Widen(op.Input(input, 0));
    const Value vector = op.Input(input, 1);
    Require(MergeDims(vector.partial_dims(), {x.partial_dim(axis)}).has_value(),
            "{} needs {} elements, one for each channel, got {}", op.NameOf(input), x.partial_dim(axis),
            vector.partial_dim(0));
    return AlignLeft(Widen(vector), x.rank() - axis);
  };
  return {bound(first), bound(first + 1)};
}

Range RangeOfAttrs(const OpContext& op, std::string_view low, std::string_view high, DType dtype) {
  return {op.builder().Full(dtype, {}, op.attr(low).Float()),
          op.builder().Full(dtype, {}, op.attr(high).Float())};
}

void CheckAscending(const Range& range) {
  Check(~(range.high < range.low), Code::kInvalidArgument, "the range's minimum {} is above its maximum {}",
        {range.low, range.high});
}

// The grid of the FakeQuant ops: the given range, nudged so that zero is one of its levels.
struct NudgedGrid {
  NudgedGrid(const OpContext& op, Value x) {
    const int64_t bits = op.attr("num_bits").Int();
    Require(bits >= 2 && bits <= 16, "num_bits must be in [2, 16], got {}", bits);
    const Levels levels = Levels::Of(bits, false, op.attr("narrow_range").Bool());
    Require(op.has_input("min") || op.attr("min").Float() < op.attr("max").Float(),
            "min must be less than max");
    const Range given = op.has_input("min") ? GivenRange(op, op.InputIndex("min"), x)
                                            : RangeOfAttrs(op, "min", "max", DType::kF32);
    step = (given.high - given.low) / levels.steps();
    inverse_step = levels.steps() / (given.high - given.low);
    const Value zero = hlo::RoundHalfAway(Clamp(levels.low - given.low / step, levels.low, levels.high));
    range = {(levels.low - zero) * step, (levels.high - zero) * step};
    is_unset = Equal(given.low, 0) & Equal(given.high, 0);
  }

  Range range;
  Value step;
  Value inverse_step;
  // Training starts with a range of two zeros.
  Value is_unset;
};

Value FakeQuant(OpContext& op) {
  const Value x = op.Input("inputs");
  const NudgedGrid grid(op, x);
  const Value zero_level = RoundHalfUp(-grid.range.low * grid.inverse_step);
  const Value above_low = Clamp(x, grid.range.low, grid.range.high) - grid.range.low;
  return Select(grid.is_unset, 0, RoundHalfUp(above_low * grid.inverse_step - zero_level) * grid.step);
}

// The gradient of a clamp: it goes to the input inside the range, and to the bound beyond that.
Values FakeQuantGradient(OpContext& op) {
  const Value x = op.Input("inputs");
  const Value gradients = InputShapedLike(op, "gradients", x);
  const NudgedGrid grid(op, x);
  const Value is_inside = grid.is_unset | ((x >= grid.range.low) & (x <= grid.range.high));
  const auto total = [&](Value is_beyond) {
    return ReduceSum(Select(is_beyond & ~grid.is_unset, gradients, 0), AxesWithinChannel(op, x));
  };
  Values outputs = {Select(is_inside, gradients, 0), total(x < grid.range.low), total(x > grid.range.high)};
  outputs.resize(op.num_outputs());
  return outputs;
}

// The finest grid that has level 0 at zero and covers `wanted`.
struct SymmetricGrid {
  SymmetricGrid(const Range& wanted, Levels levels) {
    const auto scale_for = [](Value bound, double level) {
      return Select(level * bound > 0, level / bound, HighestOf(bound.builder(), bound.dtype()));
    };
    const Value from_low = scale_for(wanted.low, levels.low);
    const Value from_high = scale_for(wanted.high, levels.high);
    const Value low_decides = from_low < from_high;
    scale = Minimum(from_low, from_high);
    step = Select(low_decides, wanted.low / levels.low, wanted.high / levels.high);
    range = {Select(low_decides, wanted.low, levels.low * step),
             Select(low_decides, levels.high * step, wanted.high)};
  }

  Value scale;
  Value step;
  Range range;
};

Value QuantizeAndDequantize(OpContext& op) {
  const Value x = Widen(op.Input("input"));
  const bool is_signed = op.attr("signed_input").Bool();
  const int64_t bits = op.has_input("num_bits") ? op.KnownInt("num_bits") : op.attr("num_bits").Int();
  const int most_bits = is_signed ? 61 : 62;
  Require(bits >= 1 && bits <= most_bits, "num_bits must be in [1, {}], got {}", most_bits, bits);
  const Dims axes = AxesWithinChannel(op, x);
  const bool is_given = op.attr("range_given").Bool();
  Range wanted = {ReduceMin(x, axes, kKeepDims), ReduceMax(x, axes, kKeepDims)};
  if (is_given) {
    wanted = op.has_input("input_min") ? GivenRange(op, 1, x)
                                       : RangeOfAttrs(op, "input_min", "input_max", x.dtype());
    CheckAscending(wanted);
  }
  const SymmetricGrid grid(
      wanted, Levels::Of(bits, is_signed, is_signed && op.attr_or("narrow_range", false).Bool()));
  const Value inside = is_given ? Clip(x, grid.range.low, grid.range.high) : x;
  return Cast(RoundByAttr(op, inside * grid.scale) * grid.step, op.output_dtype());
}

Values QuantizeAndDequantizeGrad(OpContext& op) {
  const Value x = Widen(op.Input("input"));
  const Range range = GivenRange(op, op.InputIndex("input_min"), x);
  return {Select((x >= range.low) & (x <= range.high), InputShapedLike(op, "gradients", x), 0),
          ZerosLike(op.Input("input_min")), ZerosLike(op.Input("input_max"))};
}

// Includes zero, and is never so narrow that all levels mean the same.
Range WidenedRange(const OpContext& op, const Range& given) {
  CheckAscending(given);
  const Value low = Minimum(given.low, 0);
  const Value least_width =
      Maximum(Maximum(Abs(given.low), Abs(given.high)), 1) * op.attr("ensure_minimum_range").Float();
  return {low, Maximum(Maximum(given.high, low + least_width), 0)};
}

Values Quantize(OpContext& op) {
  const Value x = op.Input("input");
  const DType dtype = op.output_dtype();
  const std::string& mode = op.attr("mode").String();
  Require(mode == "SCALED" || op.attr("round_mode").String() != "HALF_TO_EVEN",
          "round_mode HALF_TO_EVEN needs the mode SCALED, got {}", mode);
  const Levels levels = Levels::Of(dtype, mode == "SCALED" && op.attr("narrow_range").Bool());
  Range range = WidenedRange(op, GivenRange(op, 1, x));
  const Value scale = levels.steps() / (range.high - range.low);
  Value level;
  if (mode == "SCALED") {
    const Value factor = SymmetricGrid(range, levels).scale;
    range = {levels.low / factor, levels.high / factor};
    level = RoundByAttr(op, Clamp(x, range.low, range.high) * factor);
  } else if (mode == "MIN_FIRST") {
    level = hlo::RoundHalfAway(x * scale) - (hlo::RoundHalfAway(range.low * scale) - levels.low);
  } else {
    level = hlo::RoundHalfAway((Clamp(x, range.low, range.high) - range.low) * scale + levels.low);
  }
  // float32 cannot hold the greatest int32.
  const Value stored = Cast(Clamp(Cast(level, DType::kF64), levels.low, levels.high), StorageType(dtype));
  const Dims& range_dims = op.Input(1).partial_dims();
  return {Bitcast(stored, dtype), Reshape(range.low, range_dims), Reshape(range.high, range_dims)};
}

Value Dequantized(const OpContext& op, Value level, DType quantized) {
  const std::string& mode = op.attr("mode").String();
  const Range range = GivenRange(op, 1, level);
  if (mode == "SCALED") {
    const Levels levels = Levels::Of(quantized, op.attr("narrow_range").Bool());
    const Value step = range.high / levels.high;
    return level * (levels.low < 0 ? Maximum(range.low / levels.low, step) : step);
  }
  const Levels levels = Levels::Of(quantized);
  const Value step = (range.high - range.low) / levels.steps();
  const Value snapped_low = Select(Equal(step, 0), range.low, hlo::RoundHalfAway(range.low / step) * step);
  return (level - levels.low) * step + (mode == "MIN_FIRST" ? snapped_low : range.low);
}

Value Dequantize(OpContext& op) {
  const Value x = op.Input("input");
  return Cast(Dequantized(op, Cast(AsStorage(x), DType::kF32), x.dtype()), op.output_dtype());
}

const Registration kOps([](Registry& r) {
  r.Lower({"FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel"},
          FakeQuant);
  r.Lower({"FakeQuantWithMinMaxArgsGradient", "FakeQuantWithMinMaxVarsGradient",
           "FakeQuantWithMinMaxVarsPerChannelGradient"},
          FakeQuantGradient);
  r.Lower({"QuantizeAndDequantize", "QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4"},
          QuantizeAndDequantize);
  r.Lower("QuantizeAndDequantizeV3", QuantizeAndDequantize).HostMemory({"num_bits"});
  r.Lower("QuantizeAndDequantizeV4Grad", QuantizeAndDequantizeGrad);
  r.Lower("QuantizeV2", Quantize);
  r.Lower("Dequantize", Dequantize);
});

}  // namespace
}  // namespace millrace::ops
