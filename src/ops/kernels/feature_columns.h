#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ops/kernels/sparse_tensor.h"
#include "proto/example.h"

namespace millrace::ops {

// Some named features, or feature lists, of a batch of serialized examples.
class FeatureTable {
 public:
  using Scan = void (*)(std::string_view example, FeatureVisitor visit);

  FeatureTable(const Tensor& serialized, std::span<const std::string_view> names, Scan scan,
               const Workers& workers);

  // The message of each example under names[which]. One that is absent has a null data().
  std::span<const std::string_view> messages(size_t which) const {
    return std::span(messages_).subspan(which * batch_, batch_);
  }

 private:
  size_t batch_;
  std::vector<std::string_view> messages_;
};

// One feature across a batch, ready to be laid out in tensors. Each result has a leading batch axis.
class FeatureColumn {
 public:
  // One row for each example.
  static FeatureColumn OfFeatures(std::string_view name, DType dtype,
                                  std::span<const std::string_view> messages);
  // One row for each step of each example.
  static FeatureColumn OfFeatureLists(std::string_view name, DType dtype,
                                      std::span<const std::string_view> messages);

  Tensor Values() const;
  // Where each row starts among the values, and each example among the steps.
  const Dims& row_splits() const { return row_splits_; }
  const Dims& step_splits() const { return step_splits_; }

  // A leading size of kUnknownDim stands for the longest row's, and `fallback` then pads the others.
  // Otherwise it replaces an absent feature, and is empty where the feature is required.
  Tensor Dense(const Dims& dims, const Tensor& fallback) const;
  SparseTensor Sparse() const;

  // [batch, most steps, dims...], padded with zeros.
  Tensor DenseSteps(const Dims& dims) const;
  SparseTensor SparseSteps() const;

 private:
  FeatureColumn(std::string_view name, DType dtype) : name_(name), dtype_(dtype) {}

  void Measure();
  Tensor Padded(const Dims& dims, const Tensor& padding) const;
  void RequireSize(const Feature& row, int64_t size, size_t example) const;

  std::string_view name_;
  DType dtype_;
  std::vector<Feature> rows_;
  Dims row_splits_ = {0};
  Dims step_splits_ = {0};
};

}  // namespace millrace::ops
