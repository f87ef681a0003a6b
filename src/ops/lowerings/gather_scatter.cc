// Ops that read or write the slices that indices name.

#include "ops/host_context.h"
#include "ops/lowerings/indices.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// The first input, or the variable that it names.
Value Params(const OpContext& op) {
  if (!op.has_input("resource")) return op.Input(0);
  const Value params = op.Read(op.InputVariable("resource"));
  Require(params.dtype() == op.output_dtype(), "cannot gather {} from a variable of {}", op.output_dtype(),
          params.dtype());
  return params;
}

// The batch axes move next to the gathered one, so that one flat index names both.
Value GatherInBatches(const OpContext& op, Value params, Value indices, int axis, int batch_axes) {
  const Dims& from = params.partial_dims();
  const Dims dims = from.sub(0, axis) + indices.partial_dims().from(batch_axes) + from.from(axis + 1);
  if (!IsFullyKnown(from + dims)) return op.OnlyShape(dims);
  const int64_t batches = ElementCount(from.sub(0, batch_axes));
  const int64_t limit = params.dim(axis);
  const Value rows = Collapse(Collapse(WideIndices(indices, batches * limit), 0, batch_axes), 1,
                              indices.rank() - batch_axes + 1);
  const Value flat = rows + op.builder().Iota(rows.dtype(), {batches, 1}) * limit;
  const int outer = axis - batch_axes;
  const Value table = Collapse(MoveAxis(Collapse(params, 0, batch_axes), 0, outer), outer, outer + 2);
  return Reshape(MoveAxis(Gather(table, flat, outer), outer, 0), dims);
}

Value GatherOp(OpContext& op) {
  const Value params = Params(op);
  const Value indices = op.Input("indices");
  Require(params.rank() >= 1, "params must have rank 1 or more, got a scalar");
  int64_t batch_axes = op.attr_or("batch_dims", 0).Int();
  Require(batch_axes >= -indices.rank() && batch_axes <= indices.rank(), "batch_dims = {} is not in [{}, {}]",
          batch_axes, -indices.rank(), indices.rank());
  if (batch_axes < 0) batch_axes += indices.rank();
  const int axis = CanonicalAxis(op.has_input("axis") ? op.KnownInt("axis") : batch_axes, params.rank());
  Require(batch_axes <= axis, "batch_dims = {} must not exceed axis = {}", batch_axes, axis);
  Require(MergeDims(params.partial_dims().sub(0, batch_axes), indices.partial_dims().sub(0, batch_axes))
              .has_value(),
          "params and indices must agree on their first {} sizes, got shapes {} and {}", batch_axes,
          params.partial_dims(), indices.partial_dims());
  const Value result = batch_axes == 0
                           ? Gather(params, AsIndices(indices), axis)
                           : GatherInBatches(op, params, indices, axis, static_cast<int>(batch_axes));
  // An index that selects nothing cannot be wrong.
  if (!Contains(result.partial_dims(), 0)) CheckIndices(indices, params.partial_dim(axis));
  return result;
}

// The last axis of `indices` holds coordinates along the first axes of an array.
struct FlatIndices {
  FlatIndices(const OpContext& op, Value indices, const Dims& dims) {
    Require(indices.rank() >= 1, "indices must have rank 1 or more, got a scalar");
    Require(indices.dim(-1) <= std::ssize(dims), "indices of shape {} have too many coordinates for shape {}",
            indices.partial_dims(), dims);
    depth = static_cast<int>(indices.dim(-1));
    slices = indices.partial_dims().sub(0, indices.rank() - 1) + dims.from(depth);
    // Only the shapes matter while a size is unknown.
    const Dims limits = IsFullyKnown(dims) ? dims.sub(0, depth) : Dims(depth, 1);
    const Value wide = WideIndices(indices, ElementCount(limits));
    const Value fits = IsWithin(wide, op.builder().Ints(wide.dtype(), limits));
    rows = depth == 1 ? Squeeze(wide, -1)
                      : ReduceSum(wide * op.builder().Ints(wide.dtype(), DenseStrides(limits)), {-1});
    const std::string policy = op.attr_or("bad_indices_policy", "").String();
    if (policy == "IGNORE") {
      rows = Select(Reduce(fits, Combiner::kAnd, {-1}), rows, -1);
      may_miss = true;
    } else {
      Require(policy.empty() || policy == "DEFAULT" || policy == "ERROR",
              "bad_indices_policy must be DEFAULT, ERROR or IGNORE, got '{}'", policy);
      Check(fits, Code::kInvalidArgument,
            fmt::format("indices{{index}} = {{}} does not index into shape {}", dims), {indices});
    }
  }

  int depth = 0;
  // Positions along the first `depth` axes, taken as one. Where may_miss, -1 stands for a bad index.
  Value rows;
  bool may_miss = false;
  // The shape of all that the indices name.
  Dims slices;
};

Value GatherNd(OpContext& op) {
  const Value params = Params(op);
  Require(params.rank() >= 1, "params must have rank 1 or more, got a scalar");
  const FlatIndices flat(op, op.Input("indices"), params.partial_dims());
  const Value gathered = Gather(Collapse(params, 0, flat.depth), flat.rows);
  if (!flat.may_miss) return gathered;
  return Select(BroadcastInDim(flat.rows >= 0, flat.slices, AxisRange(0, flat.rows.rank())), gathered,
                ZerosLike(gathered));
}

// How the op's name says to join old and new elements. Subtraction is the addition of negated updates.
Combiner CombinerOf(const OpContext& op, DType dtype) {
  const std::string& name = op.op_name();
  const bool is_bool = dtype == DType::kBool;
  if (name.ends_with("Update") || (name == "ScatterNd" && dtype == DType::kString)) return Combiner::kReplace;
  if (name.ends_with("Min")) return is_bool ? Combiner::kAnd : Combiner::kMinimum;
  if (is_bool) return Combiner::kOr;
  return name.ends_with("Max") ? Combiner::kMaximum : Combiner::kAdd;
}

Value ScatterRows(const OpContext& op, Value x, Value rows, Value updates) {
  return Scatter(x, rows, op.op_name().ends_with("Sub") ? -updates : updates, CombinerOf(op, x.dtype()));
}

Value Scattered(const OpContext& op, Value x, Value indices) {
  const Value updates = op.Input("updates");
  Require(x.rank() >= 1, "cannot scatter into a scalar");
  const FlatIndices flat(op, indices, x.partial_dims());
  Require(MergeDims(updates.partial_dims(), flat.slices).has_value(),
          "indices of shape {} into shape {} need updates of shape {}, got {}", indices.partial_dims(),
          x.partial_dims(), flat.slices, updates.partial_dims());
  return Reshape(ScatterRows(op, Collapse(x, 0, flat.depth), flat.rows, updates), x.partial_dims());
}

Value ScatterNd(OpContext& op) {
  op.Input("shape", 1);
  return Scattered(op, op.builder().Zeros(op.output_dtype(), op.KnownShape("shape")), op.Input("indices"));
}

Value TensorScatter(OpContext& op) { return Scattered(op, op.Input(0), op.Input("indices")); }

void ScatterNdIntoVariable(OpContext& op) {
  const VariablePtr variable = op.InputVariable("ref");
  const Value x = op.Read(variable);
  Value indices = op.Input("indices");
  // These ops also take a plain vector of rows.
  if (indices.rank() == 1 && op.Input("updates").rank() == x.rank()) indices = ExpandDims(indices, 1);
  op.Write(variable, Scattered(op, x, indices));
  if (op.num_outputs() > 0) op.SetOutput(0, op.InputExpression("ref"));
}

// Rows count round from the end, in both directions.
Value Inplace(OpContext& op) {
  const Value x = op.Input("x");
  const Value rows = Cast(op.Input("i", 1), DType::kI64);
  const int64_t count = x.dim(0);
  return ScatterRows(op, x, (rows % count + count) % count, op.Input("v"));
}

// The shape of one item of `data`, which holds an item for each index.
Dims ItemDims(const Dims& indices, const Dims& data) {
  Require(indices.size() <= data.size() && data.sub(0, indices.size()) == indices,
          "the shape of data must begin with that of its indices, got {} and {}", data, indices);
  return data.from(indices.size());
}

int64_t StitchedRows(const std::vector<Tensor>& all_indices) {
  int64_t rows = 0;
  for (const Tensor& indices : all_indices) {
    for (const int64_t index : indices.values<int32_t>()) {
      Require(index >= 0, "indices must not be negative, got {}", index);
      rows = std::max(rows, index + 1);
    }
  }
  return rows;
}

// Gradients stitch shapes together, and those must fold to constants.
Value StitchByConstants(OpContext& op) {
  const Values indices = op.InputList("indices");
  const Values data = op.InputList("data");
  std::vector<Tensor> known;
  for (const Value part : indices) {
    if (!part.is_constant()) throw NotLowerable();
    known.push_back(op.Known(part));
  }
  Value merged = op.builder().Zeros(op.output_dtype(),
                                    Dims{StitchedRows(known)} + ItemDims(indices[0].dims(), data[0].dims()));
  for (size_t i = 0; i < data.size(); ++i) merged = Scatter(merged, indices[i], data[i], Combiner::kReplace);
  return merged;
}

Tensor StitchOnHost(HostContext& op) {
  const std::vector<Tensor> indices = op.InputList("indices");
  const std::vector<Tensor> data = op.InputList("data");
  const Dims item = ItemDims(indices[0].dims(), data[0].dims());
  const int64_t width = ElementCount(item);
  Tensor merged = Tensor::Zeros(data[0].dtype(), Dims{StitchedRows(indices)} + item);
  for (size_t i = 0; i < data.size(); ++i) {
    Require(ItemDims(indices[i].dims(), data[i].dims()) == item,
            "data[{}] must hold items of shape {}, as data[0] does, got shape {}", i, item, data[i].dims());
    const std::span<const int32_t> rows = indices[i].values<int32_t>();
    for (int64_t j = 0; j < std::ssize(rows); ++j)
      merged.CopyFrom(rows[j] * width, data[i], j * width, width);
  }
  return merged;
}

const Registration kOps([](Registry& r) {
  r.Lower({"Gather", "ResourceGather"}, GatherOp);
  r.Lower("GatherV2", GatherOp).HostMemory({"axis"});
  r.Lower({"GatherNd", "ResourceGatherNd"}, GatherNd);
  r.Lower("ScatterNd", ScatterNd).HostMemory({"shape"});
  r.Lower({"TensorScatterUpdate", "TensorScatterAdd", "TensorScatterSub", "TensorScatterMin",
           "TensorScatterMax", "ScatterNdNonAliasingAdd"},
          TensorScatter);
  r.Lower({"ScatterNdUpdate", "ScatterNdAdd", "ScatterNdSub", "ScatterNdMin", "ScatterNdMax",
           "ResourceScatterNdUpdate", "ResourceScatterNdAdd", "ResourceScatterNdSub", "ResourceScatterNdMin",
           "ResourceScatterNdMax"},
          ScatterNdIntoVariable);
  r.Lower({"InplaceUpdate", "InplaceAdd", "InplaceSub"}, Inplace);
  r.Lower({"DynamicStitch", "ParallelDynamicStitch"}, StitchByConstants).OrOnHost(StitchOnHost);
});

}  // namespace
}  // namespace millrace::ops
