// Ops that make, for each example, every combination of one value from each of some features.

#include <numeric>

#include "ops/kernels/elements.h"
#include "ops/kernels/sparse_tensor.h"
#include "ops/pacer.h"
#include "ops/registry.h"
#include "ops/text/hashes.h"

namespace millrace::ops {
namespace {

constexpr std::string_view kSeparator = "_X_";

// One feature: strings or int64s, and where each example's start.
struct Column {
  Tensor values;
  Dims splits;
  bool is_sparse = false;
};

Column DenseColumn(const Tensor& matrix) {
  Require(matrix.rank() == 2, "a dense feature must be a matrix, got shape {}", matrix.dims());
  Column column{matrix, AxisRange(0, CheckedSum(matrix.dim(0), 1))};
  for (int64_t& split : column.splits) split *= matrix.dim(1);
  return column;
}

Column SparseColumn(const SparseTensor& sparse) {
  Require(sparse.rank() == 2, "a sparse feature must be a matrix, got shape {}", sparse.dims());
  const int64_t batch = sparse.dims()[0];
  RequireFewEmptyRows({batch - std::min(batch, sparse.size()), 0});
  Column column{TakeRows(sparse.values(), sparse.OrderBy({0})), Dims(CheckedSum(batch, 1)), true};
  for (int64_t i = 0; i < sparse.size(); ++i) {
    const int64_t row = sparse.index(i)[0];
    Require(row >= 0 && row < batch, "entry {} is in row {}, which is not in [0, {})", i, row, batch);
    ++column.splits[row + 1];
  }
  std::partial_sum(column.splits.begin(), column.splits.end(), column.splits.begin());
  return column;
}

Column RaggedColumn(const Tensor& values, const Tensor& splits) {
  Require(values.rank() == 1, "a ragged feature's values must be a vector, got shape {}", values.dims());
  return {values, CheckedRowSplits(splits, values.size()).ToInts()};
}

std::vector<Column> SparseColumns(const HostContext& op, const char* indices, const char* values,
                                  const char* shapes) {
  const std::vector<Tensor> parts[] = {op.InputList(indices), op.InputList(values), op.InputList(shapes)};
  Require(parts[0].size() == parts[1].size(), "there are {} lists of indices but {} of values",
          parts[0].size(), parts[1].size());
  std::vector<Column> columns;
  for (size_t i = 0; i < parts[0].size(); ++i)
    columns.push_back(SparseColumn({parts[0][i], parts[1][i], parts[2][i]}));
  return columns;
}

class Crosser {
 public:
  Crosser(const HostContext& op, std::vector<Column> columns) : op_(op), columns_(std::move(columns)) {
    const size_t batch = columns_.empty() ? 0 : columns_[0].splits.size() - 1;
    for (const Column& column : columns_) {
      Require(column.splits.size() == batch + 1, "the features must have one batch size, got {} and {}",
              batch, column.splits.size() - 1);
    }
    for (size_t row = 0; row < batch; ++row)
      splits_.push_back(CheckedSum(splits_.back(), ElementCount(Counts(row))));
  }

  const Dims& splits() const { return splits_; }

  Tensor Joined(std::string_view separator) const {
    const Tensor crosses(DType::kString, {splits_.back()});
    std::string text;
    ForEach([&](int64_t cross, const Dims& picks) {
      text.clear();
      for (size_t i = 0; i < picks.size(); ++i) {
        text.append(i > 0 ? separator : "").append(ElementToString(columns_[i].values, picks[i]));
      }
      crosses.data<TString>()[cross] = text;
    });
    return crosses;
  }

  // With no seed, the first feature's hash stands in for it.
  Tensor Hashed(std::optional<uint64_t> seed, int64_t buckets,
                FunctionRef<Tensor(const Column&)> hashes_of) const {
    std::vector<Tensor> hashes;
    for (const Column& column : columns_) hashes.push_back(hashes_of(column));
    const Tensor crosses(DType::kI64, {splits_.back()});
    const uint64_t modulus = buckets > 0 ? buckets : INT64_MAX;
    ForEach([&](int64_t cross, const Dims& picks) {
      std::optional<uint64_t> hash = seed;
      for (size_t i = 0; i < picks.size(); ++i) {
        const uint64_t next = hashes[i].data<uint64_t>()[picks[i]];
        hash = hash ? JoinFingerprints(*hash, next) : next;
      }
      crosses.data<int64_t>()[cross] = static_cast<int64_t>(hash.value_or(0) % modulus);
    });
    return crosses;
  }

 private:
  Dims Counts(size_t row) const {
    Dims counts;
    for (const Column& column : columns_) counts.push_back(column.splits[row + 1] - column.splits[row]);
    return counts;
  }

  // Calls visit(number of the cross, position of its value in each column).
  void ForEach(FunctionRef<void(int64_t, const Dims&)> visit) const {
    Dims index(columns_.size());
    Dims picks = index;
    Pacer pacer(op_);
    for (size_t row = 0; row + 1 < splits_.size(); ++row) {
      const Dims counts = Counts(row);
      for (int64_t cross = splits_[row]; cross < splits_[row + 1]; ++cross) {
        for (size_t i = 0; i < picks.size(); ++i) picks[i] = columns_[i].splits[row] + index[i];
        pacer.Spend(std::ssize(picks));
        visit(cross, picks);
        NextIndex(index, counts);
      }
    }
  }

  const HostContext& op_;
  std::vector<Column> columns_;
  Dims splits_ = {0};
};

// An integer is its own hash.
Tensor Fingerprints(const Column& column) {
  const Tensor& values = column.values;
  return values.dtype() == DType::kString ? MapStrings<uint64_t>(values, Fingerprint)
                                          : values.Bitcast(DType::kU64, values.dims());
}

// For SparseCross and RaggedCross.
Tensor CrossesByAttrs(const HostContext& op, const Crosser& crosser, DType dtype) {
  const bool hashed = op.attr("hashed_output").Bool();
  Require(dtype == (hashed ? DType::kI64 : DType::kString),
          "hashed crosses are int64 and others strings, not {}", dtype);
  if (!hashed) return crosser.Joined(kSeparator);
  return crosser.Hashed(op.attr("hash_key").Int(), op.attr("num_buckets").Int(), &Fingerprints);
}

Tensor SaltedCrosses(const HostContext& op, const Crosser& crosser) {
  const bool is_strong = op.Input("strong_hash", 0).item<bool>();
  const Dims salt = op.Input("salt").ToInts();
  const auto hash = [&](std::string_view bytes) {
    return is_strong ? SipHash(salt, bytes) : Fingerprint(bytes);
  };
  return crosser.Hashed(std::nullopt, op.Input("num_buckets", 0).item<int64_t>(), [&](const Column& column) {
    if (column.values.dtype() == DType::kString) return MapStrings<uint64_t>(column.values, hash);
    const Tensor hashes = Fingerprints(column).Clone();
    if (!is_strong && !column.is_sparse) return hashes;
    // Only the low four bytes count, as in the models that TensorFlow trained.
    for (uint64_t& word : hashes.values<uint64_t>()) word = hash({reinterpret_cast<const char*>(&word), 4});
    return hashes;
  });
}

std::vector<Tensor> SparseCross(HostContext& op) {
  std::vector<Column> columns = SparseColumns(op, "indices", "values", "shapes");
  for (const Tensor& dense : op.InputList("dense_inputs")) columns.push_back(DenseColumn(dense));
  const Crosser crosser(op, std::move(columns));
  const Tensor crosses = op.has_input("sep")    ? crosser.Joined(op.Input("sep", 0).item<TString>())
                         : op.has_input("salt") ? SaltedCrosses(op, crosser)
                                                : CrossesByAttrs(op, crosser, op.output_dtype(1));
  return LeftAligned(crosser.splits(), crosses).Parts();
}

std::vector<Tensor> RaggedCross(HostContext& op) {
  const std::vector<Tensor> values = op.InputList("ragged_values");
  const std::vector<Tensor> splits = op.InputList("ragged_row_splits");
  const std::vector<Tensor> dense = op.InputList("dense_inputs");
  const std::vector<Column> sparse = SparseColumns(op, "sparse_indices", "sparse_values", "sparse_shape");
  const std::string& order = op.attr("input_order").String();
  const auto count = [&](char kind) {
    return static_cast<size_t>(std::count(order.begin(), order.end(), kind));
  };
  Require(
      count('R') == values.size() && count('R') == splits.size() && count('S') == sparse.size() &&
          count('D') == dense.size() && order.find_first_not_of("RSD") == std::string::npos,
      "input_order '{}' must have an R, S or D for each of the {} ragged, {} sparse and {} dense features",
      order, values.size(), sparse.size(), dense.size());
  std::vector<Column> columns;
  size_t next_ragged = 0, next_sparse = 0, next_dense = 0;
  for (const char kind : order) {
    if (kind == 'S') columns.push_back(sparse[next_sparse++]);
    if (kind == 'D') columns.push_back(DenseColumn(dense[next_dense++]));
    if (kind != 'R') continue;
    columns.push_back(RaggedColumn(values[next_ragged], splits[next_ragged]));
    ++next_ragged;
  }
  const Crosser crosser(op, std::move(columns));
  return {CrossesByAttrs(op, crosser, op.output_dtype(0)), IntVector(crosser.splits(), op.output_dtype(1))};
}

const Registration kOps([](Registry& r) {
  r.Host({"SparseCross", "SparseCrossV2", "SparseCrossHashed"}, SparseCross).Shape(SparseMatrixShapes);
  r.Host("RaggedCross", RaggedCross).Shape(VectorShape);
});

}  // namespace
}  // namespace millrace::ops
