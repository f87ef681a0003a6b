// Datasets that make new elements from those of another.

#include "ops/datasets/dataset.h"
#include "ops/kernels/elements.h"

namespace millrace::ops {
namespace {

// Makes one tensor of a component, given its number and its value in each element.
using Stacker = std::function<Tensor(size_t, std::span<const Tensor>)>;

Tensor Batched(const HostContext& op, const Stacker& stack) {
  const DatasetPtr input = InputDataset(op);
  const int64_t size = InputCount(op, "batch_size");
  Require(size > 0, "batch_size must be positive, got {}", size);
  const bool drops_rest = op.has_input("drop_remainder") && op.Input("drop_remainder", 0).item<bool>();
  const int64_t count = input->cardinality();
  const int64_t batches = count < 0 ? count : drops_rest ? count / size : CeilDiv(count, size);
  return Dataset::Make(op, batches, [=] {
    return [=, next = input->Start()](RunScope& run) -> std::optional<Element> {
      std::vector<std::vector<Tensor>> components;
      int64_t taken = 0;
      for (std::optional<Element> element; taken < size && (element = next(run)); ++taken) {
        if (taken == 0) components.resize(element->size());
        Require(element->size() == components.size(), "the elements of a batch must have as many components");
        for (size_t i = 0; i < components.size(); ++i) components[i].push_back(std::move((*element)[i]));
      }
      if (taken < (drops_rest ? size : 1)) return std::nullopt;
      Element batch;
      for (size_t i = 0; i < components.size(); ++i) batch.push_back(stack(i, components[i]));
      return batch;
    };
  });
}

Tensor Batch(HostContext& op) {
  return Batched(op, [](size_t component, std::span<const Tensor> items) {
    for (const Tensor& item : items) {
      Require(item.dims() == items[0].dims(), "cannot batch the shapes {} and {} in component {}",
              items[0].dims(), item.dims(), component);
    }
    return JoinVectors(items, items[0].dtype()).Reshaped(Dims{std::ssize(items)} + items[0].dims());
  });
}

// A size of kUnknownDim stands for the largest among the items.
Tensor StackPadded(std::span<const Tensor> items, const Dims& wanted, const Tensor& padding) {
  Dims dims = wanted;
  for (const Tensor& item : items) {
    Require(item.dims().size() == dims.size(), "cannot pad shape {} to {}", item.dims(), wanted);
    for (int axis = 0; axis < item.rank(); ++axis) {
      if (wanted[axis] == kUnknownDim) dims[axis] = std::max(dims[axis], item.dim(axis));
      if (item.dim(axis) > dims[axis])
        Fail(Code::kDataLoss, "cannot pad shape {} to the smaller {}", item.dims(), wanted);
    }
  }
  const Tensor batch(padding.dtype(), Dims{std::ssize(items)} + dims);
  FillWith(batch, 0, batch.size(), padding);
  for (int64_t row = 0; row < std::ssize(items); ++row) {
    const Tensor& item = items[row];
    const int64_t width = item.rank() > 0 ? item.dim(-1) : 1;
    Dims runs = item.dims();
    if (!runs.empty()) runs.back() = 1;
    Dims index(runs.size());
    for (int64_t position = 0; position < item.size(); position += width, NextIndex(index, runs)) {
      batch.CopyFrom(row * ElementCount(dims) + FlatPosition(index, dims), item, position, width);
    }
  }
  return batch;
}

Tensor PaddedBatch(HostContext& op) {
  std::vector<Dims> shapes;
  for (const Tensor& shape : op.InputList("padded_shapes")) shapes.push_back(shape.ToInts());
  std::vector<Tensor> paddings = op.InputList("padding_values");
  for (Tensor& padding : paddings) padding = padding.Reshaped({}).Clone();
  return Batched(op, [=](size_t component, std::span<const Tensor> items) {
    Require(component < std::min(shapes.size(), paddings.size()), "component {} has no padded shape or value",
            component);
    return StackPadded(items, shapes[component], paddings[component]);
  });
}

Tensor Unbatch(HostContext& op) {
  const DatasetPtr input = InputDataset(op);
  return Dataset::Make(op, Dataset::kUnknown, [=] {
    return [next = input->Start(), batch = std::optional<Element>(),
            row = int64_t{0}](RunScope& run) mutable -> std::optional<Element> {
      for (; !batch || row == RowsOf(*batch); row = 0) {
        batch = next(run);
        if (!batch) return std::nullopt;
      }
      return RowOf(*batch, row++);
    };
  });
}

Tensor Map(HostContext& op) {
  const DatasetPtr input = InputDataset(op);
  const BoundFunction function(op, "f");
  // Without this promise, a function may end the dataset by failing with OUT_OF_RANGE.
  const bool keeps_count = op.attr("preserve_cardinality").Bool();
  return Dataset::Make(op, keeps_count ? input->cardinality() : Dataset::kUnknown, [=] {
    return [=, next = input->Start()](RunScope& run) -> std::optional<Element> {
      std::optional<Element> element = next(run);
      try {
        return element ? std::optional(function(run, std::move(*element))) : std::nullopt;
      } catch (const Error& error) {
        if (error.code() != Code::kOutOfRange) throw;
        Require(!keeps_count, "the mapped function failed with OUT_OF_RANGE: {}", error.message());
        return std::nullopt;
      }
    };
  });
}

const Tensor& OnlyResult(const Element& results) {
  Require(results.size() == 1 && results[0].rank() == 0, "the dataset's function must return one scalar");
  return results[0];
}

Tensor Filter(HostContext& op) {
  const DatasetPtr input = InputDataset(op);
  const BoundFunction predicate(op, "predicate");
  const bool ends_at_failure = op.op_name() == "TakeWhileDataset";
  return Dataset::Make(op, Dataset::kUnknown, [=] {
    return [=, next = input->Start()](RunScope& run) -> std::optional<Element> {
      while (std::optional<Element> element = next(run)) {
        if (OnlyResult(predicate(run, *element)).item<bool>()) return element;
        if (ends_at_failure) break;
      }
      return std::nullopt;
    };
  });
}

// Takes a block of elements from each of a cycle of open datasets in turn.
struct Interleaver {
  std::optional<Element> operator()(RunScope& run) {
    while (true) {
      if (turn == std::ssize(open)) open.emplace_back();
      Cursor& current = open[turn];
      if (!current) {
        if (std::optional<Element> source = next(run)) {
          current = ObjectOf<Dataset>(OnlyResult(function(run, std::move(*source))))->Start();
          ++live;
        } else if (live == 0) {
          return std::nullopt;
        } else {
          // No later place in the cycle will ever be filled.
          if (turn + 1 == std::ssize(open)) cycle = turn + 1;
          PassTurn();
          continue;
        }
      }
      std::optional<Element> element = current(run);
      if (!element) {
        current = nullptr;
        --live;
      }
      if (!element || ++taken == block) PassTurn();
      if (element) return element;
    }
  }

  void PassTurn() {
    turn = (turn + 1) % cycle;
    taken = 0;
  }

  Cursor next;
  BoundFunction function;
  int64_t cycle;
  int64_t block;
  std::vector<Cursor> open = {};
  int64_t live = 0;
  int64_t turn = 0;
  int64_t taken = 0;
};

// A flat map is a cycle of one.
Tensor Interleave(HostContext& op) {
  constexpr int64_t kAutomatic = -1;
  const DatasetPtr input = InputDataset(op);
  const BoundFunction function(op, "f");
  int64_t cycle = op.has_input("cycle_length") ? InputCount(op, "cycle_length") : 1;
  const int64_t block = op.has_input("block_length") ? InputCount(op, "block_length") : 1;
  if (cycle == kAutomatic) cycle = AvailableCores();
  Require(cycle > 0 && block > 0, "cycle_length and block_length must be positive, got {} and {}", cycle,
          block);
  return Dataset::Make(op, Dataset::kUnknown, [=] {
    return Interleaver{input->Start(), function, cycle, block};
  });
}

const Registration kOps([](Registry& r) {
  AddDatasetOp(r, {"BatchDataset", "BatchDatasetV2", "ParallelBatchDataset"}, Batch);
  AddDatasetOp(r, {"PaddedBatchDataset", "PaddedBatchDatasetV2"}, PaddedBatch);
  AddDatasetOp(r, "UnbatchDataset", Unbatch);
  AddDatasetOp(r, {"MapDataset", "ParallelMapDataset", "ParallelMapDatasetV2"}, Map);
  AddDatasetOp(r, {"FilterDataset", "TakeWhileDataset"}, Filter);
  AddDatasetOp(r,
               {"FlatMapDataset", "InterleaveDataset", "ParallelInterleaveDatasetV2",
                "ParallelInterleaveDatasetV3", "ParallelInterleaveDatasetV4"},
               Interleave);
});

}  // namespace
}  // namespace millrace::ops
