#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ops/host_context.h"
#include "ops/registry.h"

namespace millrace::ops {

using Element = std::vector<Tensor>;

// One pass over a dataset. Each call gives the next element, or nullopt once there is none; it is not called
// again after that. Nothing runs ahead or in the background, so elements always come in order.
using Cursor = std::function<std::optional<Element>(RunScope&)>;

// The value in a dataset's variant scalar. It never changes.
class Dataset : public Object {
 public:
  static constexpr std::string_view kKind = "dataset";
  static constexpr int64_t kInfinite = -1;
  static constexpr int64_t kUnknown = -2;

  // The output of `op`. `start` makes a fresh cursor, and must own all that it uses.
  static Tensor Make(const HostContext& op, int64_t cardinality, std::function<Cursor()> start);

  // Unlike a bare cursor, this one may be called past its end, and it heeds cancellation.
  Cursor Start() const;
  int64_t cardinality() const { return cardinality_; }

 private:
  std::function<Cursor()> start_;
  int64_t cardinality_ = kUnknown;
  int depth_ = 0;
  int cursors_ = 1;
};
using DatasetPtr = std::shared_ptr<const Dataset>;

DatasetPtr InputDataset(const HostContext& op, InputName input = 0);
int64_t InputCount(const HostContext& op, InputName input);
// A list of inputs to hold on to. A caller may reuse the memory that it fed, so that is copied.
Element KeptInputs(const HostContext& op, std::string_view name);

// The first size, which all the components must share.
int64_t RowsOf(const Element& batch);
Element RowOf(const Element& batch, int64_t row);

// A function attr, with the tensors that it captured.
class BoundFunction {
 public:
  BoundFunction(const HostContext& op, const char* attr);
  Element operator()(RunScope& run, Element arguments) const;

 private:
  FunctionAttr function_;
  std::vector<Tensor> captured_;
  std::string model_folder_;
};

// Registers an op that gives a dataset.
void AddDatasetOp(Registry& registry, OpNames names, Tensor (*kernel)(HostContext&));

}  // namespace millrace::ops
