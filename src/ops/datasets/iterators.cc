// Ops that take the elements out of a dataset.

#include <atomic>

#include "ops/datasets/dataset.h"
#include "ops/kernels/resource_name.h"
#include "ops/shape_inference.h"
#include "ops/state/optional.h"

namespace millrace::ops {
namespace {

// A cursor as a resource. Safe from many threads.
class Iterator : public Object {
 public:
  static constexpr std::string_view kKind = "iterator";

  uint64_t number() const { return number_; }

  void Restart(const Dataset& dataset) {
    WithCursor([&] { cursor_ = dataset.Start(); });
  }

  void StartOnce(FunctionRef<DatasetPtr()> make) {
    WithCursor([&] {
      if (!cursor_) cursor_ = make()->Start();
    });
  }

  std::optional<Element> Next(RunScope& run) {
    std::optional<Element> element;
    WithCursor([&] {
      if (!cursor_)
        Fail(Code::kFailedPrecondition, "the iterator has not been initialized; run its MakeIterator first");
      element = cursor_(run);
    });
    return element;
  }

 private:
  // The lock is recursive so that a function which reaches its own iterator fails, and does not hang.
  void WithCursor(FunctionRef<void()> use) {
    const std::lock_guard lock(mutex_);
    if (in_use_)
      Fail(Code::kFailedPrecondition, "a dataset's function cannot use the iterator that calls it");
    in_use_ = true;
    const auto release = [](bool* flag) { *flag = false; };
    const std::unique_ptr<bool, decltype(release)> until_return(&in_use_);
    use();
  }

  static inline std::atomic<uint64_t> made_ = 0;

  const uint64_t number_ = made_++;
  std::recursive_mutex mutex_;
  bool in_use_ = false;
  Cursor cursor_;
};

std::vector<Tensor> AnonymousIterator(HostContext& /*op*/) {
  return {Tensor::Holding(DType::kResource, std::make_shared<Iterator>()), Tensor(DType::kVariant, {})};
}

Tensor NamedIterator(HostContext& op) {
  const std::string name = ResourceName(op);
  if (name.empty()) return AnonymousIterator(op)[0];
  return Tensor::Holding(DType::kResource,
                         op.run().resources.FindOrCreate<Iterator>(op.attr("container").String(), name, [] {
                           return std::make_shared<Iterator>();
                         }));
}

Tensor OneShotIterator(HostContext& op) {
  const Tensor handle = NamedIterator(op);
  ObjectOf<Iterator>(handle)->StartOnce([&] {
    const std::vector<Tensor> results =
        op.run().Call(op.attr("dataset_factory").Func(), {}, op.model_folder());
    Require(results.size() == 1, "dataset_factory must return one dataset, got {} results", results.size());
    return ObjectOf<Dataset>(results[0]);
  });
  return handle;
}

void MakeIterator(HostContext& op) { ObjectOf<Iterator>(op.Input("iterator"))->Restart(*InputDataset(op)); }

// Holds an element to the attrs, which the rest of the graph relies on.
Element Declared(const HostContext& op, Element element) {
  const std::vector<DType>& dtypes = op.attr("output_types").Types();
  const std::vector<PartialShape>& shapes = op.attr("output_shapes").Shapes();
  Require(element.size() == dtypes.size() && element.size() == shapes.size(),
          "the element has {} components, but {} types and {} shapes are declared", element.size(),
          dtypes.size(), shapes.size());
  for (size_t i = 0; i < element.size(); ++i) {
    Require(element[i].dtype() == dtypes[i] && AreCompatible(element[i].dims(), shapes[i]),
            "component {} is {} {}, but is declared as {} {}", i, element[i].dtype(), element[i].dims(),
            dtypes[i], shapes[i]);
  }
  return element;
}

void DeclaredShapes(ShapeContext& op) {
  const std::vector<PartialShape>& shapes = op.attr("output_shapes").Shapes();
  Require(std::ssize(shapes) == op.num_outputs(), "{} types need as many shapes, got {}", op.num_outputs(),
          shapes.size());
  for (int i = 0; i < op.num_outputs(); ++i) op.Output(i).shape = shapes[i];
}

std::vector<Tensor> GetNext(HostContext& op) {
  std::optional<Element> element = ObjectOf<Iterator>(op.Input(0))->Next(op.run());
  if (!element) Fail(Code::kOutOfRange, "End of sequence");
  return Declared(op, std::move(*element));
}

Tensor GetNextAsOptional(HostContext& op) {
  std::optional<Element> element = ObjectOf<Iterator>(op.Input(0))->Next(op.run());
  return OptionalValue::Wrap(element ? std::optional(Declared(op, std::move(*element))) : std::nullopt);
}

// A string handle is a name under which the store keeps the iterator.
constexpr std::string_view kHandleContainer = "_iterator_handles";

Tensor ToStringHandle(HostContext& op) {
  const std::shared_ptr<Iterator> iterator = ObjectOf<Iterator>(op.Input(0));
  const std::string name = fmt::format("iterator {}", iterator->number());
  op.run().resources.FindOrCreate<Iterator>(kHandleContainer, name, [&] { return iterator; });
  return Tensor::String(name);
}

Tensor FromStringHandle(HostContext& op) {
  const std::string_view name = op.Input(0, 0).item<TString>();
  return Tensor::Holding(
      DType::kResource, op.run().resources.FindOrCreate<Iterator>(kHandleContainer, name, [&]() -> ObjectPtr {
        Fail(Code::kInvalidArgument, "'{}' is not the handle of an iterator here", name);
      }));
}

std::vector<Tensor> ToSingleElement(HostContext& op) {
  const Cursor next = InputDataset(op)->Start();
  std::optional<Element> element = next(op.run());
  Require(element && !next(op.run()), "the dataset must have one element, but has {}",
          element ? "more" : "none");
  return Declared(op, std::move(*element));
}

std::vector<Tensor> ReduceDataset(HostContext& op) {
  const BoundFunction function(op, "f");
  const Cursor next = InputDataset(op)->Start();
  Element state = op.InputList("initial_state");
  while (const std::optional<Element> element = next(op.run())) {
    state.insert(state.end(), element->begin(), element->end());
    state = function(op.run(), std::move(state));
  }
  return Declared(op, std::move(state));
}

Tensor Cardinality(HostContext& op) { return Tensor::Scalar(InputDataset(op)->cardinality()); }

const Registration kOps([](Registry& r) {
  r.Host({"AnonymousIterator", "AnonymousIteratorV2", "AnonymousIteratorV3"}, AnonymousIterator)
      .Shape(ScalarShape);
  r.Host({"Iterator", "IteratorV2"}, NamedIterator).Shape(ScalarShape);
  r.Host("OneShotIterator", OneShotIterator).Shape(ScalarShape);
  r.Host("MakeIterator", MakeIterator);
  r.Host({"IteratorGetNext", "IteratorGetNextSync"}, GetNext).Shape(DeclaredShapes);
  r.Host("IteratorGetNextAsOptional", GetNextAsOptional).Shape(ScalarShape);
  r.Host("IteratorToStringHandle", ToStringHandle).Shape(ScalarShape);
  r.Host({"IteratorFromStringHandle", "IteratorFromStringHandleV2"}, FromStringHandle).Shape(ScalarShape);
  r.Host("DatasetToSingleElement", ToSingleElement).Shape(DeclaredShapes);
  r.Host("ReduceDataset", ReduceDataset).Shape(DeclaredShapes);
  r.Host("DatasetCardinality", Cardinality).Shape(ScalarShape);
  // An anonymous resource is freed with its last handle.
  r.Host({"DeleteIterator", "DeleteSeedGenerator", "DeleteRandomSeedGenerator"}, [](HostContext& /*op*/) {});
});

}  // namespace
}  // namespace millrace::ops
