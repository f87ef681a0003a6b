#include "ops/datasets/dataset.h"

#include "ops/shape_inference.h"

namespace millrace::ops {
namespace {

// A cursor calls its input's, so the length of a pipeline is a depth of recursion.
constexpr int kMostStages = 500;
// Zipping a dataset with itself doubles what a start has to make.
constexpr int kMostCursors = 1 << 20;

void RequireShallow(int depth) {
  if (depth > kMostStages) {
    Fail(Code::kResourceExhausted, "a dataset may be built on at most {} others in a row", kMostStages);
  }
}

// A flat map adds stages while it runs.
class RunningStage {
 public:
  RunningStage() {
    RequireShallow(running_);
    ++running_;
  }
  ~RunningStage() { --running_; }
  RunningStage(const RunningStage&) = delete;
  RunningStage& operator=(const RunningStage&) = delete;

 private:
  static inline thread_local int running_ = 0;
};

}  // namespace

Tensor Dataset::Make(const HostContext& op, int64_t cardinality, std::function<Cursor()> start) {
  const auto dataset = std::make_shared<Dataset>();
  dataset->start_ = std::move(start);
  dataset->cardinality_ = cardinality;
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.Input(i).dtype() != DType::kVariant) continue;
    for (const ObjectPtr& object : op.Input(i).values<ObjectPtr>()) {
      const auto* input = dynamic_cast<const Dataset*>(object.get());
      if (input == nullptr) continue;
      dataset->depth_ = std::max(dataset->depth_, input->depth_ + 1);
      if ((dataset->cursors_ += input->cursors_) > kMostCursors)
        Fail(Code::kResourceExhausted, "a dataset may be made of at most {} others in all", kMostCursors);
    }
  }
  RequireShallow(dataset->depth_);
  return Tensor::Holding(DType::kVariant, dataset);
}

Cursor Dataset::Start() const {
  return [next = start_()](RunScope& run) mutable -> std::optional<Element> {
    const RunningStage stage;
    run.cancellation.ThrowIfStopped();
    std::optional<Element> element = next ? next(run) : std::nullopt;
    if (!element) next = nullptr;
    return element;
  };
}

DatasetPtr InputDataset(const HostContext& op, InputName input) { return ObjectOf<Dataset>(op.Input(input)); }

int64_t InputCount(const HostContext& op, InputName input) { return op.Input(input, 0).IntAt(0); }

Element KeptInputs(const HostContext& op, std::string_view name) {
  Element inputs = op.InputList(name);
  for (Tensor& input : inputs) input = op.run().Keep(std::move(input));
  return inputs;
}

int64_t RowsOf(const Element& batch) {
  Require(!batch.empty(), "an element must have a component");
  for (const Tensor& component : batch) {
    Require(component.rank() > 0 && component.dims()[0] == batch[0].dims()[0],
            "the components must have the same first size, got shapes {} and {}", batch[0].dims(),
            component.dims());
  }
  return batch[0].dims()[0];
}

Element RowOf(const Element& batch, int64_t row) {
  Element element;
  for (const Tensor& component : batch) element.push_back(component.Row(row).Clone());
  return element;
}

BoundFunction::BoundFunction(const HostContext& op, const char* attr)
    : function_(op.attr(attr).Func()),
      captured_(KeptInputs(op, "other_arguments")),
      model_folder_(op.model_folder()) {}

Element BoundFunction::operator()(RunScope& run, Element arguments) const {
  arguments.insert(arguments.end(), captured_.begin(), captured_.end());
  return run.Call(function_, arguments, model_folder_);
}

void AddDatasetOp(Registry& registry, OpNames names, Tensor (*kernel)(HostContext&)) {
  registry.Host(std::move(names), kernel).Shape(ScalarShape);
}

}  // namespace millrace::ops
