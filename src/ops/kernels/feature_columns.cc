#include "ops/kernels/feature_columns.h"

#include "ops/kernels/elements.h"

namespace millrace::ops {
namespace {

// An example takes about a microsecond to scan, and waking a thread some tens.
constexpr int64_t kExamplesPerTask = 64;

struct WantedName {
  // Sizes tell most names apart, and are cheaper to compare than text.
  friend bool operator<(const WantedName& a, const WantedName& b) {
    return a.text.size() != b.text.size() ? a.text.size() < b.text.size() : a.text < b.text;
  }

  std::string_view text;
  size_t which = 0;
};

}  // namespace

FeatureTable::FeatureTable(const Tensor& serialized, std::span<const std::string_view> names, Scan scan,
                           const Workers& workers)
    : batch_(serialized.size()), messages_(names.size() * batch_) {
  std::vector<WantedName> wanted(names.size());
  for (size_t i = 0; i < names.size(); ++i) wanted[i] = {names[i], i};
  std::sort(wanted.begin(), wanted.end());
  const auto scan_one = [&](int64_t example) {
    scan(serialized.data<TString>()[example], [&](std::string_view name, std::string_view message) {
      auto found = std::lower_bound(wanted.begin(), wanted.end(), WantedName{name});
      for (; found != wanted.end() && found->text == name; ++found) {
        messages_[found->which * batch_ + example] = message.empty() ? "" : message;
      }
    });
  };
  workers.ForRanges(serialized.size(), kExamplesPerTask, [&](int64_t first, int64_t last) {
    for (int64_t example = first; example < last; ++example) {
      try {
        scan_one(example);
      } catch (const Error& error) {
        throw error.Within(fmt::format("could not parse example {}", example));
      }
    }
  });
}

FeatureColumn FeatureColumn::OfFeatures(std::string_view name, DType dtype,
                                        std::span<const std::string_view> messages) {
  FeatureColumn column(name, dtype);
  column.rows_ = std::vector<Feature>(messages.begin(), messages.end());
  column.Measure();
  return column;
}

FeatureColumn FeatureColumn::OfFeatureLists(std::string_view name, DType dtype,
                                            std::span<const std::string_view> messages) {
  FeatureColumn column(name, dtype);
  for (const std::string_view message : messages) {
    ParseFeatureList(message, column.rows_);
    column.step_splits_.push_back(std::ssize(column.rows_));
  }
  column.Measure();
  return column;
}

void FeatureColumn::Measure() {
  row_splits_.reserve(rows_.size() + 1);
  for (const Feature& row : rows_) {
    Require(row.dtype() == dtype_ || row.dtype() == DType::kInvalid, "the feature '{}' holds {}, not {}",
            name_, row.dtype(), dtype_);
    row_splits_.push_back(row_splits_.back() + row.size());
  }
}

void FeatureColumn::RequireSize(const Feature& row, int64_t size, size_t example) const {
  Require(row.size() == size, "the feature '{}' of example {} has {} values, but its shape needs {}", name_,
          example, row.size(), size);
}

Tensor FeatureColumn::Values() const {
  const Tensor values(dtype_, {row_splits_.back()});
  for (size_t i = 0; i < rows_.size(); ++i) rows_[i].CopyTo(values, row_splits_[i]);
  return values;
}

Tensor FeatureColumn::Dense(const Dims& dims, const Tensor& fallback) const {
  if (!dims.empty() && dims[0] == kUnknownDim) return Padded(dims.from(1), fallback);
  Require(fallback.size() == 0 || fallback.dims() == dims,
          "the default of the feature '{}' must be empty or have shape {}, got {}", name_, dims,
          fallback.dims());
  const int64_t width = ElementCount(dims);
  const Tensor dense(dtype_, Dims{std::ssize(rows_)} + dims);
  for (int64_t i = 0; i < std::ssize(rows_); ++i) {
    if (rows_[i].dtype() == DType::kInvalid) {
      Require(fallback.size() > 0, "the feature '{}' ({}) is required but could not be found in example {}",
              name_, dtype_, i);
      dense.CopyFrom(i * width, fallback, 0, width);
    } else {
      RequireSize(rows_[i], width, i);
      rows_[i].CopyTo(dense, i * width);
    }
  }
  return dense;
}

Tensor FeatureColumn::Padded(const Dims& dims, const Tensor& padding) const {
  Require(padding.size() == 1,
          "the feature '{}' has a variable length, so it needs one value to pad with, got {}", name_,
          padding.dims());
  const int64_t stride = ElementCount(dims);
  Require(stride > 0, "the feature '{}' has a variable length, so its items cannot be empty", name_);
  const int64_t width = LongestRow(row_splits_);
  const Tensor dense(dtype_, Dims{std::ssize(rows_), CeilDiv(width, stride)} + dims);
  for (int64_t i = 0; i < std::ssize(rows_); ++i) {
    RequireSize(rows_[i], RoundUp(rows_[i].size(), stride), i);
    rows_[i].CopyTo(dense, i * width);
    FillWith(dense, i * width + rows_[i].size(), (i + 1) * width, padding);
  }
  return dense;
}

SparseTensor FeatureColumn::Sparse() const { return LeftAligned(row_splits_, Values()); }

Tensor FeatureColumn::DenseSteps(const Dims& dims) const {
  const int64_t batch = std::ssize(step_splits_) - 1;
  const int64_t steps = LongestRow(step_splits_);
  const int64_t width = ElementCount(dims);
  const Tensor dense = Tensor::Zeros(dtype_, Dims{batch, steps} + dims);
  for (int64_t example = 0; example < batch; ++example) {
    for (int64_t row = step_splits_[example]; row < step_splits_[example + 1]; ++row) {
      RequireSize(rows_[row], width, example);
      rows_[row].CopyTo(dense, (example * steps + row - step_splits_[example]) * width);
    }
  }
  return dense;
}

SparseTensor FeatureColumn::SparseSteps() const {
  const int64_t batch = std::ssize(step_splits_) - 1;
  const Tensor indices(DType::kI64, {row_splits_.back(), 3});
  int64_t* next = indices.data<int64_t>();
  for (int64_t example = 0; example < batch; ++example) {
    for (int64_t row = step_splits_[example]; row < step_splits_[example + 1]; ++row) {
      for (int64_t i = 0; i < rows_[row].size(); ++i) {
        *next++ = example;
        *next++ = row - step_splits_[example];
        *next++ = i;
      }
    }
  }
  return {indices, Values(), IntVector(Dims{batch, LongestRow(step_splits_), LongestRow(row_splits_)})};
}

}  // namespace millrace::ops
