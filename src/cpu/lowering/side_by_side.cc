// Parts of a computation that each run on one thread, as a plan of their own, at the same time as the others.

#include "cpu/fusion/side_by_side.h"

#include "cpu/linear/addressing.h"
#include "cpu/lowering/scope.h"
#include "cpu/lowering/shared_product.h"
#include "cpu/plan/replicas.h"

namespace millrace::cpu {
namespace {

struct Task {
  std::shared_ptr<const Plan> plan;
  // The computation's arguments, and then where its results go.
  std::vector<View> arrays;
};

std::shared_ptr<const Plan> PlanOf(const ir::Computation& computation, std::span<const View> arrays,
                                   bool is_replicated = false) {
  PlanBuilder plan(Workers(1), is_replicated);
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

// With a log, the tasks are replicas.
void EmitTasks(PlanBuilder& plan, const std::vector<Task>& tasks,
               const View& log = {DType::kU8, {}, Layout::Dense({0})}) {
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
  plan.NeedsScratch({.shared = worker_bytes * std::min<int64_t>(plan.workers().count(), std::ssize(tasks))});
  plan.memory().NoteMayFail();
  plan.Emit(
      [calls = std::move(calls), worker_bytes, log_address = log.address(),
       log_bytes = log.size()](Frame& frame) {
        Replica::Shared shared = {static_cast<int>(calls.size()), frame[log_address], log_bytes};
        frame.workers.For(std::ssize(calls), [&](int64_t task, int worker) {
          std::optional<Replica> replica;
          if (log_bytes > 0) replica.emplace(shared, static_cast<int>(task));
          calls[task].plan->RunWithin(frame, calls[task].arguments,
                                      frame.scratch.shared + worker * worker_bytes,
                                      worker == 0 ? frame.listener : nullptr, replica ? &*replica : nullptr);
        });
      },
      {&log});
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

// The loop's operands, and new arrays for its last state. It is the first such state that counts.
std::vector<View> ArraysOf(Scope& scope, const ir::Instruction& loop) {
  std::vector<View> arrays = OperandsOf(scope, loop);
  const std::vector<View> state = AllocateResults(scope.plan, *loop.attributes.callees[1]);
  scope.tuples.try_emplace(&loop, state);
  arrays.insert(arrays.end(), state.begin(), state.end());
  return arrays;
}

void LowerPair(Scope& scope, std::span<const Group> groups) {
  std::vector<Task> tasks;
  for (const Group& group : groups) {
    const std::vector<View> arrays = ArraysOf(scope, *group.root);
    tasks.push_back({PlanOf(*LoopAlone(*group.root), arrays), arrays});
  }
  EmitTasks(scope.plan, tasks);
}

void LowerReplicas(Scope& scope, const ir::Instruction& loop, LoopReplicas replicas) {
  std::vector<Task> tasks;
  for (int i = 0; i < replicas.count; ++i) {
    const std::vector<View> arrays = ArraysOf(scope, loop);
    tasks.push_back({i > 0 ? tasks[0].plan : PlanOf(*LoopAlone(loop), arrays, true), arrays});
  }
  int64_t bytes = 0;
  for (const auto& x : loop.attributes.callees[1]->instructions()) {
    if (IsWorthSharing(*x)) bytes += SharedProduct::LogBytes(x->type.size() * ElementSize(x->type.dtype));
  }
  EmitTasks(scope.plan, tasks, scope.plan.Allocate(DType::kU8, {bytes * replicas.iterations}));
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
  const int workers = plan.workers().count();
  if (workers == 1 || !IsRecurrentCell(first)) return 0;
  // A pair reads each cell's weights on one core only, but has no work for a third.
  if (!groups[0].runs_beside_next || workers > 2) {
    const ir::ComputationPtr alone = LoopAlone(first);
    if (const std::optional<BatchPieces> pieces = FindLoopPieces(*alone, workers)) {
      NameGroups(plan, groups.first(1));
      scope.tuples[&first] = LowerPieces(plan, *pieces, OperandsOf(scope, first));
      return 1;
    }
  }
  if (groups[0].runs_beside_next) {
    NameGroups(plan, groups.first(2));
    LowerPair(scope, groups.first(2));
    return 2;
  }
  const std::optional<LoopReplicas> replicas = FindReplicas(first, workers);
  if (!replicas) return 0;
  NameGroups(plan, groups.first(1));
  LowerReplicas(scope, first, *replicas);
  return 1;
}

}  // namespace millrace::cpu
