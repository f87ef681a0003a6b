// Ops that move elements, and reads of variables.

#include "gradients/rules.h"

namespace millrace::gradients {
namespace {

using F = const Forward&;

// In the dtype of the op's own indices.
Term ShapeAs(Term x, Term indices) { return Cast(Shape(x), indices.dtype()); }

// 0, 1, 2, ... from `first` on, in the shape of x.
Term Numbered(Term x, Term first) {
  return Op("Reshape", {Op("Range", {first, first + Op("Size", {x}), Int(x, 1)}), Shape(x)});
}

Term Refuse(F f) {
  Fail(Code::kInvalidArgument, "PreventGradient forbids it: {}", f.attr("message").String());
}

Term Transpose(F f) {
  const Term order = Cast(f.x(1), DType::kI32);
  return Op(f.node().op(), {f.dy(), Op("InvertPermutation", {Op("FloorMod", {order, Op("Size", {order})})})});
}

Terms Concat(F f) {
  const bool is_axis_first = f.node().op() == "Concat";
  Terms parts = f.xs();
  const Term* axis = is_axis_first ? parts.begin() : parts.end() - 1;
  const Terms start = {Cast(*axis, DType::kI32)};
  parts.erase(axis);
  const Terms shapes = Siblings(Op("ShapeN", parts, {}));
  const Terms offsets = Siblings(Op("ConcatOffset", start + shapes, {}));
  Terms gradients(is_axis_first ? 1 : 0);
  for (size_t i = 0; i < parts.size(); ++i) gradients.push_back(Op("Slice", {f.dy(), offsets[i], shapes[i]}));
  return gradients;
}

Term Joined(F f, Term axis) {
  return f.node().num_outputs() == 1 ? f.dy() : Op("ConcatV2", f.dys() + Terms{axis}, {});
}

Terms Pack(F f) { return Siblings(Op("Unpack", {f.dy()}, {{"num", f.attr("N")}, {"axis", f.attr("axis")}})); }

// A padding is part of the compiled shapes, so an offset that changes from run to run must not become one.
Term Slice(F f) {
  const Term begin = f.x(1);
  if (!f.Known(1) && kInexact.Has(f.x().dtype())) return SymbolicGradients(f)[0];
  const Term after = ShapeAs(f.x(), begin) - ShapeAs(f.y(), begin) - begin;
  return Op("Pad", {f.dy(), Op("Pack", {begin, after}, {{"axis", 1}})});
}

Term StridedSlice(F f) {
  return f.Like("StridedSliceGrad", {ShapeAs(f.x(), f.x(1)), f.x(1), f.x(2), f.x(3), f.dy()});
}

Term Pad(F f) {
  const Term before = Op("Unpack", {f.x(1)}, {{"num", 2}, {"axis", 1}});
  return Op("Slice", {f.dy(), before, ShapeAs(f.x(), before)});
}

Term GatheredRows(F f) { return Op("UnsortedSegmentSum", {f.dy(), f.x(1), LeadingSize(f.x())}); }

Term GatherV2(F f) {
  const Tensor axis = f.Known(2);
  const bool takes_rows = axis && axis.size() == 1 && axis.IntAt(0) == 0 && f.attr("batch_dims").Int() == 0;
  return takes_rows ? GatheredRows(f) : SymbolicGradients(f)[0];
}

Term ResourceGather(F f) {
  const int64_t batch_axes = f.attr("batch_dims").Int();
  if (batch_axes == 0) return GatheredRows(f);
  const Term given = Int(f.x(), static_cast<int32_t>(batch_axes));
  const Term axis = batch_axes > 0 ? given : given + Op("Rank", {f.x(1)});
  return SymbolicGradientsAs(f, "GatherV2", {f.Like("ReadVariableOp", {f.x()}), f.x(1), axis},
                             {{"Tparams", f.attr("dtype")}, {"Taxis", DType::kI32}})[0];
}

Term GatherNd(F f) {
  const Term indices = Cast(f.x(1), DType::kI64);
  return f.Like("ScatterNd", {indices, f.dy(), ShapeAs(f.x(), indices)});
}

// Zeros where an index is -1.
Term RowsOrZeros(Term x, Term indices) {
  return Op("GatherNd", {x, ExpandDims(indices, -1)}, {{"bad_indices_policy", "IGNORE"}});
}

// Of the items with one index only the last reaches the result. Stitching their numbers tells which.
Terms DynamicStitch(F f) {
  const Terms indices = f.xs().sub(0, f.node().num_inputs() / 2);
  Terms numbers;
  Term count = Int(f.dy(), 0);
  for (const Term part : indices) {
    numbers.push_back(Numbered(part, count));
    count = count + Op("Size", {part});
  }
  const Term winners = Op("DynamicStitch", indices + numbers, {});
  Terms gradients(indices.size());
  for (size_t i = 0; i < indices.size(); ++i) {
    const Term wins = Binary("Equal", Op("Gather", {winners, indices[i]}), numbers[i]);
    gradients.push_back(RowsOrZeros(f.dy(), Select(wins, indices[i], -1)));
  }
  return gradients;
}

Term DynamicPartition(F f) {
  const Terms origins = Siblings(f.Like("DynamicPartition", {Numbered(f.x(1), Int(f.x(1), 0)), f.x(1)}));
  return Op("Reshape", {Op("DynamicStitch", origins + f.dys(), {}), Shape(f.x())});
}

Term SparseToDense(F f, int input) {
  if (input < 2) return {};
  const Term coordinates = Op("Pack", {Int(f.x(), -1), Op("Size", {f.x(1)})});
  const Term given = Op("GatherNd", {f.dy(), Op("Reshape", {f.x(0), coordinates})});
  return input == 2 ? SumTo(given, f.x(2)) : SumTo(f.dy(), f.x(3)) - SumTo(given, f.x(3));
}

Term SparseFillEmptyRows(F f, int input) {
  return input % 2 == 0 ? Term() : Op("SparseFillEmptyRowsGrad", {f.y(3), f.dy(1)}).sibling(input / 2);
}

Term SparseReorder(F f, int input) {
  if (input != 1) return {};
  const Term origins = Op("SparseReorder", {f.x(0), Numbered(f.x(1), Int(f.x(1), 0)), f.x(2)}).sibling(1);
  return Op("UnsortedSegmentSum", {f.dy(1), origins, LeadingSize(origins)});
}

}  // namespace

void AddArrayRules(Rules& r) {
  r.Add({"Identity", "RefIdentity", "Snapshot", "DeepCopy", "GuaranteeConst", "PlaceholderWithDefault",
         "EnsureShape", "ReadVariableOp", "Copy", "CopyHost", "DebugIdentity", "DebugIdentityV2",
         "DebugIdentityV3", "DebugGradientIdentity", "DebugGradientRefIdentity", "Print"},
        [](F f) { return f.dy(); });
  r.Add({"IdentityN", "XlaOptimizationBarrier"}, [](F f) { return f.arrived(); });
  r.Add({"CheckNumerics", "CheckNumericsV2"}, [](F f) { return f.Like(f.node().op(), {f.dy()}); });
  // Their results do not depend on the input's elements, or are not to.
  r.Add({"StopGradient", "ZerosLike", "OnesLike", "Shape", "ShapeN", "Size", "Rank", "VariableShape",
         "TensorListLength"},
        [](F) { return Term(); });
  r.Add("PreventGradient", Refuse);

  r.Add({"Reshape", "ExpandDims", "Squeeze"}, [](F f) { return Op("Reshape", {f.dy(), Shape(f.x())}); });
  r.Add("BroadcastTo", [](F f) { return SumTo(f.dy(), f.x()); });
  r.Add("Fill", [](F f, int i) { return i == 1 ? SumTo(f.dy(), f.x(1)) : Term(); });
  r.Add({"Transpose", "ConjugateTranspose"}, Transpose);
  r.Add({"Reverse", "ReverseV2"}, [](F f) { return Op(f.node().op(), {f.dy(), f.x(1)}); });
  r.Add({"Concat", "ConcatV2"}, Concat);
  r.Add("Split", [](F f) { return Terms{Term(), Joined(f, f.x(0))}; });
  r.Add("SplitV", [](F f) { return Joined(f, f.x(2)); });
  r.Add("Pack", Pack);
  r.Add("Unpack", [](F f) { return Op("Pack", f.dys(), {{"axis", f.attr("axis")}}); });
  r.Add("Slice", Slice);
  r.Add("StridedSlice", StridedSlice);
  r.Add("Pad", Pad);

  r.Add("Gather", GatheredRows);
  r.Add("GatherV2", GatherV2);
  r.Add("ResourceGather", ResourceGather);
  r.Add({"GatherNd", "ResourceGatherNd"}, GatherNd);
  r.Add({"DynamicStitch", "ParallelDynamicStitch"}, DynamicStitch);
  r.Add("DynamicPartition", DynamicPartition);
  r.Add("SparseToDense", SparseToDense);
  r.Add("SparseFillEmptyRows", SparseFillEmptyRows);
  r.Add("SparseReorder", SparseReorder);
}

}  // namespace millrace::gradients
