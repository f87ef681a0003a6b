// Parts of a computation that each run on one thread, as a plan of their own, at the same time as the others.

#include "cpu/fusion/side_by_side.h"

#include "cpu/linear/addressing.h"
#include "cpu/lowering/scope.h"

namespace millrace::cpu {
namespace {

struct Task {
  std::shared_ptr<const Plan> plan;
  // The computation's arguments, and then where its results go.
  std::vector<View> arrays;
};

std::shared_ptr<const Plan> PlanOf(const ir::Computation& computation, std::span<const View> arrays) {
  PlanBuilder plan{Workers(1)};
  std::vector<View> views;
  for (const View& array : arrays) {
    views.push_back(plan.Argument({array.dtype, array.dims()}).With({array.dims(), array.layout.strides}));
  }
  const size_t count = computation.parameters().size();
  const std::vector<View> results = LowerComputation(plan, computation, std::span(views).first(count));
  plan.BeginGroup(ir::Opcode::kReshape);
  for (size_t i = 0; i < results.size(); ++i) plan.Copy(views[count + i], results[i]);
  return plan.Finish({}, {});
}

void EmitTasks(PlanBuilder& plan, const std::vector<Task>& tasks) {
  struct Call {
    std::shared_ptr<const Plan> plan;
    std::vector<Address> arguments;
  };
  std::vector<Call> calls;
  int64_t worker_bytes = 0;
  for (const Task& task : tasks) {
    Call& call = calls.emplace_back(Call{task.plan});
    for (const View& array : task.arrays) {
      plan.Uses(array);
      call.arguments.push_back(array.address());
    }
    worker_bytes = std::max(worker_bytes, RoundUp(task.plan->run_bytes(), kBufferAlignment));
    plan.Own(*task.plan);
  }
  plan.NeedsScratch(worker_bytes * std::min<int64_t>(plan.workers().count(), std::ssize(tasks)));
  plan.memory().NoteMayFail();
  plan.Emit([calls = std::move(calls), worker_bytes](Frame& frame) {
    frame.workers.For(std::ssize(calls), [&](int64_t task, int worker) {
      calls[task].plan->RunWithin(frame, calls[task].arguments, frame.scratch + worker * worker_bytes,
                                  worker == 0 ? frame.listener : nullptr);
    });
  });
}

std::vector<View> AllocateResults(PlanBuilder& plan, const ir::Computation& computation) {
  std::vector<View> results;
  for (const ir::Instruction* x : computation.results())
    results.push_back(plan.Allocate(x->type.dtype, x->type.dims));
  return results;
}

std::vector<View> OperandsOf(const Scope& scope, const ir::Instruction& x) {
  std::vector<View> operands;
  for (const ir::Instruction* operand : x.operands) operands.push_back(scope[operand]);
  return operands;
}

}  // namespace

std::vector<View> LowerPieces(PlanBuilder& plan, const BatchPieces& pieces, std::span<const View> arguments) {
  const passes::RowSplit& split = pieces.split;
  const ir::Computation& whole = split.computation();
  std::vector<View> results = AllocateResults(plan, whole);
  std::vector<Task> tasks(pieces.count);
  // The pieces are of two sizes at most.
  std::shared_ptr<const Plan> plans[2];
  for (int64_t index = 0; index < pieces.count; ++index) {
    const Range rows = Piece(split.rows(), 1, pieces.count, index);
    std::vector<View>& arrays = tasks[index].arrays;
    const auto add = [&](const ir::Instruction* x, const View& view) {
      const passes::RowAxis place = split[x];
      arrays.push_back(place.has_rows() ? view.With(view.layout.Sliced(place.axis, rows.first, rows.count))
                                        : view);
    };
    for (size_t i = 0; i < arguments.size(); ++i) add(whole.parameters()[i], arguments[i]);
    for (size_t i = 0; i < results.size(); ++i) {
      // Every piece computes what has no rows, such as a counter, but only one copy is kept.
      const ir::Instruction* x = whole.results()[i];
      add(x, split[x].has_rows() || index == 0 ? results[i] : plan.Allocate(x->type.dtype, x->type.dims));
    }
    std::shared_ptr<const Plan>& shared = plans[rows.count - split.rows() / pieces.count];
    if (!shared) shared = PlanOf(*split.Piece(rows.count), arrays);
    tasks[index].plan = shared;
  }
  EmitTasks(plan, tasks);
  return results;
}

size_t LowerLoopsApart(Scope& scope, std::span<const Group> groups) {
  PlanBuilder& plan = scope.plan;
  const ir::Instruction& first = *groups[0].root;
  if (plan.workers().count() == 1 || !IsRecurrentCell(first)) return 0;
  // A pair reads each cell's weights on one core only, but has no work for a third.
  if (!groups[0].runs_beside_next || plan.workers().count() > 2) {
    const ir::ComputationPtr alone = LoopAlone(first);
    if (const std::optional<BatchPieces> pieces = FindLoopPieces(*alone, plan.workers().count())) {
      NameGroups(plan, groups.first(1));
      scope.tuples[&first] = LowerPieces(plan, *pieces, OperandsOf(scope, first));
      return 1;
    }
  }
  if (!groups[0].runs_beside_next) return 0;
  std::vector<Task> tasks;
  for (const Group& group : groups.first(2)) {
    const ir::ComputationPtr alone = LoopAlone(*group.root);
    std::vector<View> arrays = OperandsOf(scope, *group.root);
    const std::vector<View>& state = scope.tuples[group.root] = AllocateResults(plan, *alone);
    arrays.insert(arrays.end(), state.begin(), state.end());
    tasks.push_back({PlanOf(*alone, arrays), arrays});
  }
  NameGroups(plan, groups.first(2));
  EmitTasks(plan, tasks);
  return 2;
}

}  // namespace millrace::cpu
