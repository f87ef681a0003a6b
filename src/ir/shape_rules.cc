#include "ir/shape_rules.h"

#include <algorithm>

namespace millrace::ir {
namespace {

constexpr DTypeSet kIndices = {DType::kI32, DType::kI64};

bool Agree(int64_t a, int64_t b) { return a == b || a == kUnknownDim || b == kUnknownDim; }

// An unknown size gives the benefit of the doubt.
bool AtMost(int64_t a, int64_t b) { return a <= b || b == kUnknownDim; }

std::string_view Name(const Instruction& x) { return InfoOf(x.opcode).text; }

void RequireOperands(const Instruction& x, size_t count) {
  Require(x.operands.size() == count, "{} takes {} operands, got {}", Name(x), count, x.operands.size());
}

void RequireSameDType(const Type& a, const Type& b) {
  Require(a.dtype == b.dtype, "the dtypes {} and {} differ", a.dtype, b.dtype);
}

Type Merge(const Type& a, const Type& b) {
  RequireSameDType(a, b);
  if (a.dims == b.dims) return a;
  const std::optional<Dims> dims = MergeDims(a.dims, b.dims);
  Require(dims.has_value(), "Incompatible shapes: {} vs. {}", a.dims, b.dims);
  return {a.dtype, *dims};
}

void RequireAscendingAxes(const Dims& axes, int rank) {
  int64_t previous = -1;
  for (const int64_t axis : axes) {
    Require(axis > previous && axis < rank, "{} are not distinct axes of a tensor of rank {}", axes, rank);
    previous = axis;
  }
}

int OneAxis(const Instruction& x, int rank) {
  Require(x.attributes.dimensions.size() == 1, "{} takes one dimension", Name(x));
  RequireAscendingAxes(x.attributes.dimensions, rank);
  return x.axis();
}

void RequireCombiner(const Instruction& x) {
  const Combiner combiner = x.attributes.combiner;
  const DType dtype = x.operand_type(0).dtype;
  Require(combiner == Combiner::kReplace ? x.opcode == Opcode::kScatter
                                         : InfoOf(OpcodeOf(combiner)).dtypes.Has(dtype),
          "{} cannot combine {} in that way", Name(x), dtype);
}

Dims WindowOutput(const Window& window, const Dims& extents) {
  Require(window.size() == extents.size(), "a window of rank {} does not fit {}", window.size(), extents);
  Dims dims;
  for (const WindowDim& w : window) {
    Require(std::min({w.stride, w.base_dilation, w.window_dilation}) > 0 && w.size >= kUnknownDim,
            "a window's strides and dilations must be positive, and its sizes not negative");
    dims.push_back(w.OutputSize(extents[dims.size()]));
  }
  return dims;
}

Type InferElementwise(const Instruction& x) {
  RequireOperands(x, IsUnary(x.opcode) ? 1 : 2);
  Type type = Merge(x.operand_type(0), x.operands.back()->type);
  if (IsCompare(x.opcode) || x.opcode == Opcode::kIsFinite) {
    type.dtype = DType::kBool;
  } else if (x.opcode == Opcode::kAbs || x.opcode == Opcode::kReal || x.opcode == Opcode::kImag) {
    type.dtype = RealPartType(type.dtype);
  } else if (x.opcode == Opcode::kComplex) {
    type.dtype = ComplexType(type.dtype);
  }
  return type;
}

Type InferCast(const Instruction& x, const Type& from) {
  Require(InfoOf(x.opcode).dtypes.Has(x.type.dtype) &&
              (x.opcode == Opcode::kConvert || ElementSize(from.dtype) == ElementSize(x.type.dtype)),
          "cannot {} {} to {}", Name(x), from.dtype, x.type.dtype);
  return {x.type.dtype, from.dims};
}

Type InferBroadcast(const Instruction& x, const Type& from) {
  const Dims& axes = x.attributes.dimensions;
  RequireAscendingAxes(axes, x.type.rank());
  bool fits = axes.size() == from.dims.size();
  for (size_t i = 0; fits && i < axes.size(); ++i) {
    fits = from.dims[i] == 1 || Agree(from.dims[i], x.type.dims[axes[i]]);
  }
  Require(fits, "cannot broadcast shape {} to {}", from.dims, x.type.dims);
  return {from.dtype, x.type.dims};
}

Type InferReshape(const Instruction& x, const Type& from) {
  Require(!IsFullyKnown(from.dims) || !IsFullyKnown(x.type.dims) || from.size() == x.type.size(),
          "cannot reshape {} to {}: their numbers of elements differ", from.dims, x.type.dims);
  return {from.dtype, x.type.dims};
}

Type InferTranspose(const Instruction& x, const Type& from) {
  const Dims& order = x.attributes.dimensions;
  Require(order.size() == from.dims.size() && OtherAxes(order, from.rank()).empty(),
          "{} is not a permutation of the axes of shape {}", order, from.dims);
  return {from.dtype, Pick(from.dims, order)};
}

Type InferSlice(const Instruction& x, const Type& from) {
  const Dims& starts = x.attributes.dimensions;
  const Dims& strides = x.attributes.strides;
  const Dims& counts = x.type.dims;
  const size_t rank = from.dims.size();
  bool fits = starts.size() == rank && strides.size() == rank && counts.size() == rank;
  for (size_t i = 0; fits && i < rank; ++i) {
    const int64_t reach = counts[i] <= 0 ? 0 : CheckedSum(CheckedProduct(counts[i] - 1, strides[i]), 1);
    fits = starts[i] >= 0 && strides[i] > 0 && AtMost(CheckedSum(starts[i], reach), from.dims[i]);
  }
  Require(fits, "a slice of {} elements from {} in steps of {} does not fit in shape {}", counts, starts,
          strides, from.dims);
  return {from.dtype, counts};
}

Type InferPad(const Instruction& x, const Type& from) {
  RequireOperands(x, 2);
  Merge(x.operand_type(1), {from.dtype, {}});
  for (const WindowDim& w : x.attributes.window) {
    Require(w.size == 1 && w.stride == 1, "padding has no window size or stride");
  }
  return {from.dtype, WindowOutput(x.attributes.window, from.dims)};
}

Type InferConcatenate(const Instruction& x, Type type) {
  const int axis = OneAxis(x, type.rank());
  int64_t total = 0;
  for (const Instruction* operand : x.operands) {
    Dims dims = operand->type.dims;
    RequireSameDType(type, operand->type);
    std::optional<Dims> merged;
    if (dims.size() == type.dims.size()) {
      const int64_t extent = std::exchange(dims[axis], type.dims[axis]);
      total = total == kUnknownDim || extent == kUnknownDim ? kUnknownDim : CheckedSum(total, extent);
      merged = MergeDims(type.dims, dims);
    }
    Require(merged.has_value(), "shapes {} and {} must agree on every axis but {}", x.operand_type(0).dims,
            operand->type.dims, axis);
    type.dims = *merged;
  }
  type.dims[axis] = total;
  return type;
}

// The last operands are a start for each axis of the first.
void RequireDynamicWindow(const Instruction& x, size_t arrays, const Dims& sizes) {
  const Dims& dims = x.operand_type(0).dims;
  RequireOperands(x, arrays + dims.size());
  Require(sizes.size() == dims.size() && std::equal(sizes.begin(), sizes.end(), dims.begin(), AtMost),
          "a block of shape {} does not fit in shape {}", sizes, dims);
  for (size_t i = arrays; i < x.operands.size(); ++i) {
    const Type& start = x.operand_type(i);
    Require(start.rank() == 0 && kIndices.Has(start.dtype),
            "a start must be an int32 or int64 scalar, got {}", start);
  }
}

Type InferGather(const Instruction& x, const Type& from) {
  RequireOperands(x, 2);
  const Type& indices = x.operand_type(1);
  Require(kIndices.Has(indices.dtype), "indices must be int32 or int64, got {}", indices.dtype);
  const int axis = OneAxis(x, from.rank());
  return {from.dtype, from.dims.sub(0, axis) + indices.dims + from.dims.from(axis + 1)};
}

Type InferScatter(const Instruction& x, const Type& into) {
  RequireOperands(x, 3);
  RequireCombiner(x);
  const Type& indices = x.operand_type(1);
  Require(kIndices.Has(indices.dtype) && indices.rank() == 1 && into.rank() >= 1,
          "cannot scatter into {} by indices of {}", into, indices);
  Merge(x.operand_type(2), {into.dtype, indices.dims + into.dims.from(1)});
  return into;
}

Type InferDot(const Instruction& x, const Type& left) {
  RequireOperands(x, 2);
  const Type& right = x.operand_type(1);
  RequireSameDType(left, right);
  const int batch = left.rank() - 2;
  Require(batch >= 0 && right.rank() == left.rank() && Agree(left.dims.back(), right.dims[batch]),
          "cannot multiply matrices of shapes {} and {}", left.dims, right.dims);
  const Type batches = Merge({left.dtype, left.dims.sub(0, batch)}, {left.dtype, right.dims.sub(0, batch)});
  return {left.dtype, batches.dims + Dims{left.dims[batch], right.dims.back()}};
}

Type InferConvolution(const Instruction& x, const Type& input) {
  RequireOperands(x, 2);
  const Type& kernel = x.operand_type(1);
  const Window& window = x.attributes.window;
  const int spatial = static_cast<int>(window.size());
  RequireSameDType(input, kernel);
  Require(spatial >= 1 && spatial <= 3 && input.rank() == spatial + 2 && kernel.rank() == spatial + 2,
          "a {}-D convolution cannot take shapes {} and {}", spatial, input.dims, kernel.dims);
  for (int i = 0; i < spatial; ++i) {
    Require(window[i].size == kernel.dims[i], "the window's size is not that of the kernel {}", kernel.dims);
  }
  const int64_t groups = x.attributes.number;
  const int64_t inputs = kernel.dims[spatial];
  const int64_t outputs = kernel.dims.back();
  Require(groups > 0 && (inputs == kUnknownDim || Agree(input.dims.back(), CheckedProduct(inputs, groups))) &&
              (outputs == kUnknownDim || outputs % groups == 0),
          "a kernel of shape {} in {} groups does not fit the channels of input shape {}", kernel.dims,
          groups, input.dims);
  return {input.dtype,
          Dims{input.dims[0]} + WindowOutput(window, input.dims.sub(1, spatial + 1)) + Dims{outputs}};
}

Type InferTopK(const Instruction& x, const Type& from) {
  Require(from.rank() >= 1 && x.type.rank() == from.rank() && AtMost(x.type.dims.back(), from.dims.back()) &&
              from.dims.back() <= INT32_MAX,
          "cannot take the top {} of shape {}", x.type.dims, from.dims);
  return {DType::kI32, from.dims.sub(0, from.rank() - 1) + Dims{x.type.dims.back()}};
}

Type InferFft(const Instruction& x, Type type) {
  const FftKind kind = x.attributes.fft;
  Require(type.rank() >= 1 && IsComplex(type.dtype) == (kind != FftKind::kReal), "this fft cannot take {}",
          type);
  const auto bins = [](int64_t length) { return length <= 0 ? length : length / 2 + 1; };
  if (kind == FftKind::kReal) {
    type.dtype = ComplexType(type.dtype);
    type.dims.back() = bins(type.dims.back());
  } else if (kind == FftKind::kInverseReal) {
    Require(x.type.rank() == type.rank() && Agree(bins(x.type.dims.back()), type.dims.back()),
            "{} is not the spectrum of {}", type, x.type);
    type.dtype = RealPartType(type.dtype);
    type.dims.back() = x.type.dims.back();
  }
  return type;
}

void RequireTypes(std::span<const Instruction* const> got, std::span<const Instruction* const> want,
                  const char* what) {
  Require(got.size() == want.size(), "there are {} {}, not {}", got.size(), what, want.size());
  for (size_t i = 0; i < got.size(); ++i) {
    Require(got[i]->type == want[i]->type, "of the {}, number {} is {}, not {}", what, i, got[i]->type,
            want[i]->type);
  }
}

void RequireLoop(const Instruction& x) {
  const auto& callees = x.attributes.callees;
  Require(callees.size() == 2, "while takes a condition and a body");
  for (const ComputationPtr& callee : callees)
    RequireTypes(callee->parameters(), x.operands, "loop parameters");
  const auto& verdict = callees[0]->results();
  Require(verdict.size() == 1 && verdict[0]->type == Type{DType::kBool, {}},
          "a condition must give one bool");
  const auto& next = callees[1]->results();
  RequireTypes(next, std::span(x.operands).first(std::min(next.size(), x.operands.size())), "loop results");
}

void RequireBranches(const Instruction& x) {
  const auto& callees = x.attributes.callees;
  Require(!callees.empty() && x.operand_type(0).rank() == 0, "conditional takes a scalar index and branches");
  for (const ComputationPtr& callee : callees) {
    RequireTypes(callee->parameters(), std::span(x.operands).subspan(1), "branch parameters");
    RequireTypes(callee->results(), callees[0]->results(), "branch results");
  }
}

Type InferTupleElement(const Instruction& x) {
  const auto& callees = x.operands[0]->attributes.callees;
  const auto position = static_cast<size_t>(x.attributes.number);
  Require(!callees.empty() && position < callees.back()->results().size(), "there is no tuple element {}",
          x.attributes.number);
  return callees.back()->results()[position]->type;
}

Type InferFromOperands(const Instruction& x) {
  const Type& first = x.operand_type(0);
  const Attributes& attributes = x.attributes;
  Require(InfoOf(x.opcode).dtypes.Has(first.dtype), "{} does not take {}", Name(x), first.dtype);
  if (IsUnary(x.opcode) || IsBinary(x.opcode)) return InferElementwise(x);
  switch (x.opcode) {
    case Opcode::kSelect: {
      RequireOperands(x, 3);
      const Type either = Merge(x.operand_type(1), x.operand_type(2));
      return Merge(either, {either.dtype, first.dims});
    }
    case Opcode::kPad: return InferPad(x, first);
    case Opcode::kConcatenate: return InferConcatenate(x, first);
    case Opcode::kDynamicSlice: RequireDynamicWindow(x, 1, x.type.dims); return {first.dtype, x.type.dims};
    case Opcode::kDynamicUpdateSlice:
      RequireOperands(x, 2 + first.rank());
      RequireSameDType(first, x.operand_type(1));
      RequireDynamicWindow(x, 2, x.operand_type(1).dims);
      return first;
    case Opcode::kGather: return InferGather(x, first);
    case Opcode::kScatter: return InferScatter(x, first);
    case Opcode::kSelectAndScatter:
      RequireOperands(x, 2);
      Merge(x.operand_type(1), {first.dtype, WindowOutput(attributes.window, first.dims)});
      return first;
    case Opcode::kDot: return InferDot(x, first);
    case Opcode::kConvolution: return InferConvolution(x, first);
    case Opcode::kPhilox:
      RequireOperands(x, 2);
      Merge(first, {DType::kU32, {2}});
      Merge(x.operand_type(1), {DType::kU32, {4}});
      return Merge(x.type, {DType::kU32, {kUnknownDim, 4}});
    case Opcode::kCheck: Require(attributes.code != Code::kOk, "a check needs an error code"); return {};
    case Opcode::kConditional: RequireBranches(x); return {};
    default: break;
  }
  RequireOperands(x, 1);
  switch (x.opcode) {
    case Opcode::kConvert:
    case Opcode::kBitcast: return InferCast(x, first);
    case Opcode::kBroadcast: return InferBroadcast(x, first);
    case Opcode::kReshape: return InferReshape(x, first);
    case Opcode::kTranspose: return InferTranspose(x, first);
    case Opcode::kSlice: return InferSlice(x, first);
    case Opcode::kReverse: RequireAscendingAxes(attributes.dimensions, first.rank()); return first;
    case Opcode::kReduce:
      RequireCombiner(x);
      RequireAscendingAxes(attributes.dimensions, first.rank());
      return {first.dtype, Pick(first.dims, OtherAxes(attributes.dimensions, first.rank()))};
    case Opcode::kScan:
      RequireCombiner(x);
      OneAxis(x, first.rank());
      return first;
    case Opcode::kReduceWindow:
      RequireCombiner(x);
      return {first.dtype, WindowOutput(attributes.window, first.dims)};
    case Opcode::kTopK: return InferTopK(x, first);
    case Opcode::kFft: return InferFft(x, first);
    default: return InferTupleElement(x);
  }
}

Type InferAnySize(const Instruction& x) {
  const bool takes_tuple = x.opcode == Opcode::kGetTupleElement;
  for (const Instruction* operand : x.operands) {
    Require(takes_tuple || operand->type.dtype != DType::kInvalid, "an operand of {} has no value", Name(x));
  }
  switch (x.opcode) {
    case Opcode::kWhile: RequireLoop(x); return {};
    case Opcode::kIota: OneAxis(x, x.type.rank()); [[fallthrough]];
    case Opcode::kParameter:
    case Opcode::kConstant: {
      RequireOperands(x, 0);
      Type type = x.opcode == Opcode::kConstant ? TypeOf(x.literal) : x.type;
      Require(InfoOf(x.opcode).dtypes.Has(type.dtype), "{} cannot be of {}", Name(x), type.dtype);
      return type;
    }
    default: Require(!x.operands.empty(), "{} needs an operand", Name(x)); return InferFromOperands(x);
  }
}

}  // namespace

Type InferType(const Instruction& instruction) {
  Type type = InferAnySize(instruction);
  Require(type.rank() <= kMaxRank, "rank {} is above the limit of {}", type.rank(), kMaxRank);
  // With this bound, back ends may compute byte offsets without overflow.
  constexpr int64_t kMostElements = int64_t{1} << 56;
  if (IsFullyKnown(type.dims) && type.size() > kMostElements) {
    Fail(Code::kResourceExhausted, "cannot allocate a tensor of {}", type);
  }
  return type;
}

}  // namespace millrace::ir
