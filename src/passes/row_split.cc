#include "passes/row_split.h"

#include <algorithm>
#include <cstring>

#include "ir/builder.h"

// The places are found from the results backwards: each instruction says where its operands must have their
// rows, and no value may be asked for in two ways.

namespace millrace::passes {
namespace {

using ir::Instruction;
using ir::Opcode;

// Each sweep of a loop's body finds the state that feeds the state found before. Cells take two or three.
constexpr int kMostSweeps = 8;

// Such as the zeros that a recurrent state starts from. Any of its rows then stand for any others.
bool IsUniform(const Tensor& literal) {
  const size_t size = ElementSize(literal.dtype());
  return literal.dtype() != DType::kString &&
         std::memcmp(literal.bytes(), literal.bytes() + size, literal.byte_size() - size) == 0;
}

Tensor Filled(const Tensor& uniform, const Dims& dims) {
  Tensor filled(uniform.dtype(), dims);
  std::memcpy(filled.bytes(), uniform.bytes(), filled.byte_size());
  return filled;
}

int PositionOf(const Dims& values, int64_t value) {
  const auto* found = std::find(values.begin(), values.end(), value);
  return found != values.end() ? static_cast<int>(found - values.begin()) : -1;
}

}  // namespace

std::optional<RowSplit> RowSplit::Find(const ir::Computation& computation, int64_t rows,
                                       std::span<const RowAxis> results) {
  RowSplit split(computation, rows);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!split.Demand(computation.results()[i], results[i])) return std::nullopt;
  }
  return split.Follow(computation) ? std::optional(std::move(split)) : std::nullopt;
}

RowAxis RowSplit::operator[](const Instruction* x) const {
  const auto found = places_.find(x);
  return found != places_.end() ? found->second : RowAxis();
}

bool RowSplit::Demand(const Instruction* x, RowAxis place) {
  if (!place.has_rows()) {
    place = {};
  } else if (x->type.size() == 0 || x->type.dims[place.axis] % (rows_ * place.inner) != 0) {
    return false;
  }
  return places_.try_emplace(x, place).first->second == place;
}

bool RowSplit::DemandFirst(const Instruction& x, size_t count, RowAxis place) {
  for (size_t i = 0; i < x.operands.size(); ++i) {
    if (!Demand(x.operands[i], i < count ? place : RowAxis())) return false;
  }
  return true;
}

bool RowSplit::Follow(const ir::Computation& computation) {
  const bool is_outermost = &computation == computation_;
  for (size_t id = computation.size(); id-- > 0;) {
    const Instruction& x = computation[id];
    if (HasEffects(x)) places_.try_emplace(&x);
    if (!places_.contains(&x)) continue;
    const RowAxis place = places_[&x];
    bool holds = false;
    if (x.opcode == Opcode::kCheck) {
      holds = Demand(x.operands[0], {PositionOf(x.operand_type(0).dims, rows_)});
    } else if (x.opcode == Opcode::kWhile) {
      holds = is_outermost && FollowLoop(x);
    } else if (x.opcode == Opcode::kGetTupleElement) {
      const Instruction* call = x.operands[0];
      holds = call->opcode == Opcode::kWhile && Demand(call, {}) &&
              Demand(call->attributes.callees[1]->parameters()[x.attributes.number], place);
    } else if (x.opcode != Opcode::kConditional) {
      holds = place.has_rows() ? FollowRows(x, place) : DemandFirst(x, 0, {});
    }
    if (!holds) return false;
  }
  return true;
}

// The body's parameters keep the places of the state. All rows must end together, so the condition has none.
bool RowSplit::FollowLoop(const Instruction& loop) {
  const ir::Computation& condition = *loop.attributes.callees[0];
  const ir::Computation& body = *loop.attributes.callees[1];
  if (!Demand(condition.results()[0], {}) || !Follow(condition)) return false;
  for (size_t i = 0; i < loop.operands.size(); ++i) {
    const Instruction* seen = condition.parameters()[i];
    if (places_.contains(seen) && !Demand(body.parameters()[i], (*this)[seen])) return false;
  }
  size_t known = 0;
  for (int sweep = 0; known != places_.size(); ++sweep) {
    known = places_.size();
    for (size_t i = 0; i < body.results().size(); ++i) {
      const Instruction* state = body.parameters()[i];
      if (places_.contains(state) && !Demand(body.results()[i], (*this)[state])) return false;
    }
    if (sweep == kMostSweeps || !Follow(body)) return false;
  }
  for (size_t i = 0; i < loop.operands.size(); ++i) {
    const Instruction* parameter = body.parameters()[i];
    if (i < body.results().size() && !places_.contains(parameter)) return false;
    const RowAxis place = (*this)[parameter];
    if (!Demand(parameter, place) || !Demand(condition.parameters()[i], place) ||
        !Demand(loop.operands[i], place)) {
      return false;
    }
  }
  return true;
}

bool RowSplit::FollowReshape(const Instruction& x, RowAxis place) {
  const Dims& dims = x.operand_type(0).dims;
  const Dims strides = DenseStrides(dims);
  const int64_t step = DenseStrides(x.type.dims)[place.axis] * place.inner;
  int axis = 0;
  while (strides[axis] > step) ++axis;
  return step % strides[axis] == 0 && Demand(x.operands[0], {axis, step / strides[axis]});
}

bool RowSplit::FollowRows(const Instruction& x, RowAxis place) {
  const int axis = place.axis;
  const int rank = x.type.rank();
  const Dims& axes = x.attributes.dimensions;
  const auto moved_to = [&](int64_t other) { return RowAxis{static_cast<int>(other), place.inner}; };
  const auto is_whole_in = [&](size_t operand) {
    return x.operand_type(operand).dims[axis] == x.type.dims[axis];
  };
  switch (x.opcode) {
    case Opcode::kParameter: return true;
    case Opcode::kConstant: return IsUniform(x.literal);
    case Opcode::kIota: return axis != x.axis();
    case Opcode::kBroadcast: {
      const int source = PositionOf(axes, axis);
      return DemandFirst(x, source >= 0 && x.operand_type(0).dims[source] != 1 ? 1 : 0, moved_to(source));
    }
    case Opcode::kReshape: return FollowReshape(x, place);
    case Opcode::kTranspose: return DemandFirst(x, 1, moved_to(axes[axis]));
    case Opcode::kReverse:
    case Opcode::kScan: return !Contains(axes, axis) && DemandFirst(x, 1, place);
    case Opcode::kPad: return x.attributes.window[axis] == ir::WindowDim() && DemandFirst(x, 1, place);
    case Opcode::kSlice:
    case Opcode::kDynamicSlice: return is_whole_in(0) && DemandFirst(x, 1, place);
    case Opcode::kDynamicUpdateSlice: return is_whole_in(1) && DemandFirst(x, 2, place);
    case Opcode::kConcatenate: return DemandFirst(x, x.operands.size(), place);
    case Opcode::kTopK: return axis < rank - 1 && DemandFirst(x, 1, place);
    // The order of a sum over earlier axes would depend on how many rows there are.
    case Opcode::kReduce: return (axes.empty() || axis < axes[0]) && DemandFirst(x, 1, place);
    case Opcode::kDot: return axis < rank - 1 && DemandFirst(x, axis < rank - 2 ? 2 : 1, place);
    case Opcode::kGather: {
      const int index_rank = x.operand_type(1).rank();
      if (axis < x.axis()) return DemandFirst(x, 1, place);
      if (axis >= x.axis() + index_rank) return DemandFirst(x, 1, moved_to(axis - index_rank + 1));
      return Demand(x.operands[0], {}) && Demand(x.operands[1], moved_to(axis - x.axis()));
    }
    default: return IsElementwise(x.opcode) && DemandFirst(x, x.operands.size(), place);
  }
}

ir::ComputationPtr RowSplit::Narrow(const ir::Computation& computation, int64_t count) const {
  ir::Builder builder;
  ir::Values copies(computation.size());
  for (const auto& x : computation.instructions()) {
    if (!places_.contains(x.get()) && x->opcode != Opcode::kParameter) continue;
    Instruction copy = *x;
    if (const RowAxis place = (*this)[x.get()]; place.has_rows()) {
      copy.type.dims[place.axis] = copy.type.dims[place.axis] / rows_ * count;
      if (copy.literal) copy.literal = Filled(copy.literal, copy.type.dims);
    }
    if (x->opcode == Opcode::kCheck) {
      copy.operands.resize(1);
      copy.attributes.message = "a check failed in some rows";
    }
    for (const Instruction*& operand : copy.operands) operand = copies[operand->id].get();
    for (ir::ComputationPtr& callee : copy.attributes.callees) callee = Narrow(*callee, count);
    copies[x->id] = builder.Add(std::move(copy));
  }
  ir::Values results;
  for (const Instruction* result : computation.results()) results.push_back(copies[result->id]);
  return builder.Finish(results);
}

}  // namespace millrace::passes
