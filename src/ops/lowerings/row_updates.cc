// Updates of some rows of a variable.

#include "ops/lowerings/row_updates.h"

#include "hlo/formulas.h"
#include "ops/lowerings/elementwise.h"
#include "ops/lowerings/indices.h"
#include "ops/lowerings/ordering.h"
#include "ops/registry.h"

namespace millrace::ops {

// Round r applies the r-th update of every row at once, so distinct indices need one round. The loop carries
// only the named rows: a copy for each index, and those of equal indices stay alike.
Values UpdateRows(const Values& tables, Value indices, Value updates, const Values& invariants,
                  RowUpdate update) {
  if (indices.size() == 0) return tables;
  const SortedIndices sorted(indices);
  const Value positions = indices.builder().Iota(DType::kI32, indices.dims());
  const Value run_starts = Scan(Select(sorted.starts_run, positions, 0), Combiner::kMaximum, 0);
  const Value rounds = ReduceMax(positions - run_starts, {0}) + 1;

  Values rows;
  for (const Value table : tables) rows.push_back(Gather(table, sorted.values));
  Values fixed = {run_starts, sorted.order, updates};
  fixed.insert(fixed.end(), invariants.begin(), invariants.end());
  rows = hlo::Repeat(rounds, rows, fixed, [&](Value round, const Values& before, const Values& inner) {
    const Value starts = inner[0];
    const Value position = starts + round;
    const Value is_due = (position < starts.size()) & Equal(Gather(starts, position), starts);
    Values after =
        update(before, Gather(inner[2], Gather(inner[1], position)), Values(inner.begin() + 3, inner.end()));
    for (size_t i = 0; i < after.size(); ++i) {
      after[i] = Select(AlignLeft(is_due, after[i].rank()), after[i], before[i]);
    }
    return after;
  });
  for (size_t i = 0; i < rows.size(); ++i)
    rows[i] = Scatter(tables[i], sorted.values, rows[i], Combiner::kReplace);
  return rows;
}

Value ReadForUpdate(const OpContext& op, InputName input, DType dtype) {
  const Value value = op.Read(op.InputVariable(input));
  Require(value.dtype() == dtype, "{} is a variable of {}, but the update is of {}", op.NameOf(input),
          value.dtype(), dtype);
  return value;
}

void WriteUpdates(const OpContext& op, const Values& values) {
  for (size_t i = 0; i < values.size(); ++i) op.Write(op.InputVariable(i), values[i]);
  if (op.num_outputs() > 0) op.SetOutput(0, op.InputExpression(0));
}

namespace {

template <Value (*kApply)(Value table, Value indices, Value updates)>
void ScatterIntoVariable(OpContext& op) {
  const Value indices = op.Input("indices");
  const Value given = op.Input("updates");
  const Value table = ReadForUpdate(op, 0, given.dtype());
  Require(table.rank() >= 1, "cannot scatter into a scalar variable");
  const Dims dims = indices.partial_dims() + table.partial_dims().from(1);
  Require(given.rank() == 0 || MergeDims(given.partial_dims(), dims),
          "updates must be a scalar or have shape {}, got {}", dims, given.partial_dims());
  CheckIndices(indices, table.partial_dim(0));
  const Value updates = Collapse(BroadcastTo(given, dims), 0, indices.rank());
  WriteUpdates(op, {kApply(table, Flatten(indices), updates)});
}

template <Combiner kCombiner>
Value CombineRows(Value table, Value indices, Value updates) {
  return Scatter(table, indices, updates, kCombiner);
}

Value SubtractRows(Value table, Value indices, Value updates) {
  return Scatter(table, indices, -updates, Combiner::kAdd);
}

Value DivideRows(Value table, Value indices, Value updates) {
  CheckDivisor(updates);
  const auto divide = [](const Values& rows, Value divisor, const Values&) {
    return Values{rows[0] / divisor};
  };
  return UpdateRows({table}, indices, updates, {}, divide)[0];
}

const Registration kOps([](Registry& r) {
  using enum Combiner;
  r.Lower({"ScatterUpdate", "ResourceScatterUpdate"}, ScatterIntoVariable<CombineRows<kReplace>>);
  r.Lower({"ScatterAdd", "ResourceScatterAdd"}, ScatterIntoVariable<CombineRows<kAdd>>);
  r.Lower({"ScatterMul", "ResourceScatterMul"}, ScatterIntoVariable<CombineRows<kMultiply>>);
  r.Lower({"ScatterMin", "ResourceScatterMin"}, ScatterIntoVariable<CombineRows<kMinimum>>);
  r.Lower({"ScatterMax", "ResourceScatterMax"}, ScatterIntoVariable<CombineRows<kMaximum>>);
  r.Lower({"ScatterSub", "ResourceScatterSub"}, ScatterIntoVariable<SubtractRows>);
  r.Lower({"ScatterDiv", "ResourceScatterDiv"}, ScatterIntoVariable<DivideRows>);
});

}  // namespace
}  // namespace millrace::ops
