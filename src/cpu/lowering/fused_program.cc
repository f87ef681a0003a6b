#include "cpu/lowering/fused_program.h"

#include <algorithm>

#include "cpu/target.h"

namespace millrace::cpu {
namespace {

using ir::Instruction;
using ir::Opcode;

// Whether reading it in order would fetch a cache line for each element, which a tiled copy avoids.
bool IsLargeTranspose(const View& view) {
  if (view.byte_size() < Caches().level1 / 4) return false;
  const StridedAxes axes = view.layout.Merged();
  const auto is_adjacent = [](const StridedAxis& axis) { return axis.stride == 1; };
  const auto is_repeated = [](const StridedAxis& axis) { return axis.stride == 0; };
  return std::abs(axes.back().stride) * view.element_size() >= 64 &&
         std::any_of(axes.begin(), axes.end(), is_adjacent) &&
         std::none_of(axes.begin(), axes.end(), is_repeated);
}

template <typename Table>
const auto* Find(const Table& table, const Instruction* x) {
  const auto* found =
      std::find_if(table.begin(), table.end(), [&](const auto& known) { return known.instruction == x; });
  return found != table.end() ? found : nullptr;
}

}  // namespace

FusedProgram::FusedProgram(Scope& scope, std::span<const Group::Member> members, int64_t rows,
                           int64_t columns, const View* home)
    : scope_(scope), builder_(rows, columns) {
  loads_.reserve(members.size() + 1);
  for (const auto& [x, is_output] : members) {
    const Value value = Compute(*x);
    members_.push_back({x, value});
    if (home != nullptr && x == members.back().instruction) {
      scope.Bind(*x, *home);
      Store(value, scope[x]);
    } else if (is_output) {
      Store(value, scope.Output(*x));
    }
  }
}

FusedProgram::Value FusedProgram::Compute(const Instruction& x) {
  // A copy's operand is never dense, so this is a new value that it may store.
  if (x.opcode == Opcode::kReshape) return Operand(x.operands[0], false);
  if (x.opcode == Opcode::kGather) return Look(x);
  flops_ += scope_.accesses[x.operands[0]].size;
  if (x.opcode == Opcode::kReduce) {
    return builder_.ReduceRows(x.attributes.combiner, x.type.dtype, Operand(x.operands[0], false));
  }
  SmallVector<Value, 3> operands;
  for (const Instruction* operand : x.operands) {
    if (Find(operands_, operand) == nullptr) operands_.push_back({operand, Operand(operand, true)});
    operands.push_back(Find(operands_, operand)->value);
  }
  return builder_.Apply({x.opcode, x.operands.back()->type.dtype, x.type.dtype}, scope_.accesses[&x].size,
                        operands);
}

FusedProgram::Value FusedProgram::Operand(const Instruction* x, bool may_splat) {
  const Known* member = Find(members_, scope_.accesses[x].source);
  if (member == nullptr) return Load(scope_[x], may_splat);
  return scope_.accesses.IsWhole(x) ? member->value : builder_.BroadcastRows(member->value, may_splat);
}

FusedProgram::Value FusedProgram::Load(View view, bool may_splat) {
  if (IsLargeTranspose(view)) view = scope_.plan.Clone(view);
  const Value value = builder_.Load(view, may_splat);
  loads_.push_back({value, std::move(view)});
  return value;
}

FusedProgram::Value FusedProgram::Look(const Instruction& gather) {
  View table = scope_.DenseOperand(gather, 0);
  View indices = scope_.DenseOperand(gather, 1);
  const Value value = builder_.Look(GatherOf(gather), gather.type.size(), table, indices.address());
  loads_.push_back({value, std::move(table)});
  loads_.push_back({value, std::move(indices)});
  return value;
}

void FusedProgram::Store(Value value, View view) {
  builder_.Store(value, view.address());
  stores_.push_back({value, std::move(view)});
}

Program FusedProgram::Finish() {
  Program program = builder_.Finish();
  scope_.plan.NeedsTiles(program.tile_bytes());
  return program;
}

std::vector<View> FusedProgram::Arrays() const {
  std::vector<View> views;
  for (const Array& load : loads_) views.push_back(load.view);
  for (const Array& store : stores_) views.push_back(store.view);
  return views;
}

void FusedProgram::Emit() {
  Program program = Finish();
  UseArrays();
  scope_.plan.Emit([program = std::move(program)](Frame& frame) { program.Run(frame); }, {}, flops_);
}

bool FusedProgram::MayOverwrite(const Array& store, BufferId buffer) {
  Memory& memory = scope_.plan.memory();
  return std::all_of(loads_.begin(), loads_.end(), [&](const Array& load) {
    return !memory.Overlap(load.view.base.buffer, buffer) ||
           (memory.IsWhole(load.view) && builder_.MayOverwrite(store.value, load.value));
  });
}

void FusedProgram::UseArrays() {
  for (const Array& load : loads_) scope_.plan.Uses(load.view);
  for (const Array& store : stores_) {
    scope_.plan.Uses(store.view);
    for (const Array& load : loads_) {
      const BufferId buffer = load.view.base.buffer;
      if (builder_.MayOverwrite(store.value, load.value) && MayOverwrite(store, buffer)) {
        scope_.plan.memory().AllowOverwrite(store.view.base.buffer, buffer);
      }
    }
  }
}

}  // namespace millrace::cpu
