// Datasets that choose, order and join the elements of others.

#include <atomic>
#include <deque>
#include <random>

#include "ir/scalar.h"
#include "ops/datasets/dataset.h"
#include "ops/shape_inference.h"

namespace millrace::ops {
namespace {

constexpr int64_t kInfinite = Dataset::kInfinite;
constexpr int64_t kUnknown = Dataset::kUnknown;

// The elements first, first + step, ..., at most `most` of them.
Tensor Strided(const HostContext& op, int64_t first, int64_t step, int64_t most) {
  const DatasetPtr input = InputDataset(op);
  int64_t count = input->cardinality();
  if (count >= 0) count = std::min(most, CeilDiv(std::max<int64_t>(0, count - first), step));
  if (count == kInfinite && most < INT64_MAX) count = most;
  return Dataset::Make(op, count, [=] {
    return [=, next = input->Start(), gap = first,
            left = most](RunScope& run) mutable -> std::optional<Element> {
      if (left-- == 0) return std::nullopt;
      while (gap-- > 0) {
        if (!next(run)) return std::nullopt;
      }
      gap = step - 1;
      return next(run);
    };
  });
}

// A negative count stands for all.
Tensor Take(HostContext& op) {
  const int64_t count = InputCount(op, "count");
  return Strided(op, 0, 1, count < 0 ? INT64_MAX : count);
}

Tensor Skip(HostContext& op) {
  const int64_t count = InputCount(op, "count");
  return count < 0 ? Strided(op, 0, 1, 0) : Strided(op, count, 1, INT64_MAX);
}

Tensor Shard(HostContext& op) {
  const int64_t shards = InputCount(op, "num_shards");
  const int64_t index = InputCount(op, "index");
  Require(index >= 0 && index < shards, "the index {} is not that of one of {} shards", index, shards);
  return Strided(op, index, shards, INT64_MAX);
}

// A negative count stands for no end, though an empty pass is always the last.
Tensor Repeated(const HostContext& op, const DatasetPtr& input, int64_t passes) {
  const int64_t each = input->cardinality();
  int64_t count = each == 0 || passes == 0 ? 0 : passes < 0 ? kInfinite : each;
  if (count > 0 && __builtin_mul_overflow(each, passes, &count)) count = kUnknown;
  return Dataset::Make(op, count, [=] {
    return [=, next = Cursor(), begun = int64_t{0}](RunScope& run) mutable -> std::optional<Element> {
      std::optional<Element> element = next ? next(run) : std::nullopt;
      if (element || begun++ == passes) return element;
      next = input->Start();
      return next(run);
    };
  });
}

Tensor Repeat(HostContext& op) { return Repeated(op, InputDataset(op), InputCount(op, "count")); }

Tensor Concatenate(HostContext& op) {
  const DatasetPtr first = InputDataset(op, 0);
  const DatasetPtr second = InputDataset(op, 1);
  const int64_t a = first->cardinality();
  const int64_t b = second->cardinality();
  int64_t count = a == kInfinite || b == kInfinite ? kInfinite : kUnknown;
  if (a >= 0 && b >= 0 && a <= INT64_MAX - b) count = a + b;
  return Dataset::Make(op, count, [=] {
    return [=, head = first->Start(), tail = Cursor()](RunScope& run) mutable {
      if (std::optional<Element> element = head(run)) return element;
      if (!tail) tail = second->Start();
      return tail(run);
    };
  });
}

Tensor Zip(HostContext& op) {
  std::vector<DatasetPtr> inputs;
  int64_t count = kInfinite;
  for (int i = 0; i < op.num_inputs(); ++i) {
    const int64_t next = inputs.emplace_back(InputDataset(op, i))->cardinality();
    if (next != kInfinite) count = count == kInfinite ? next : std::min(count, next);
  }
  return Dataset::Make(op, count, [=] {
    std::vector<Cursor> cursors;
    for (const DatasetPtr& input : inputs) cursors.push_back(input->Start());
    return [cursors = std::move(cursors)](RunScope& run) -> std::optional<Element> {
      Element joined;
      for (const Cursor& next : cursors) {
        const std::optional<Element> part = next(run);
        if (!part) return std::nullopt;
        joined.insert(joined.end(), part->begin(), part->end());
      }
      return joined;
    };
  });
}

struct Seeds {
  // That word of their Philox stream.
  uint32_t Word(uint64_t index) const {
    const auto low = [](uint64_t word) { return static_cast<uint32_t>(word); };
    return ir::PhiloxBlock({low(first), low(first >> 32)}, {0, 0, low(second), low(second >> 32)},
                           index / 4)[index % 4];
  }

  uint64_t first;
  uint64_t second;
};

// Gives each pass over a shuffled dataset its seeds.
class SeedGenerator : public Object {
 public:
  // Two zeros ask for seeds that differ from run to run.
  explicit SeedGenerator(const HostContext& op)
      : seeds_{Given(op, "seed"), Given(op, "seed2")},
        reshuffles_(op.has_input("reshuffle") ? op.Input("reshuffle", 0).item<bool>()
                                              : op.attr_or("reshuffle_each_iteration", true).Bool()) {
    if (seeds_.first != 0 || seeds_.second != 0) return;
    std::random_device entropy;
    seeds_ = {entropy(), entropy()};
  }

  Seeds Next() {
    const uint64_t pass = passes_++;
    return reshuffles_ ? Seeds{seeds_.Word(2 * pass), seeds_.Word(2 * pass + 1)} : seeds_;
  }

 private:
  static uint64_t Given(const HostContext& op, const char* name) {
    return op.has_input(name) ? InputCount(op, name) : 0;
  }

  Seeds seeds_;
  bool reshuffles_;
  std::atomic<uint64_t> passes_ = 0;
};

Tensor Shuffle(HostContext& op) {
  constexpr int64_t kWholeDataset = -2;
  const DatasetPtr input = InputDataset(op);
  const int64_t size = InputCount(op, "buffer_size");
  Require(size > 0 || size == kWholeDataset,
          "buffer_size must be positive, or -2 for the whole dataset, got {}", size);
  std::shared_ptr<SeedGenerator> generator;
  if (op.has_input("seed_generator")) {
    generator = std::dynamic_pointer_cast<SeedGenerator>(op.Input("seed_generator").item<ObjectPtr>());
  }
  if (generator == nullptr) generator = std::make_shared<SeedGenerator>(op);
  const Tensor shuffled = Dataset::Make(op, input->cardinality(), [=] {
    return [size, next = input->Start(), seeds = generator->Next(), drawn = uint64_t{0},
            buffer = std::deque<Element>()](RunScope& run) mutable -> std::optional<Element> {
      while (std::ssize(buffer) != size) {
        std::optional<Element> element = next(run);
        if (!element) break;
        buffer.push_back(std::move(*element));
      }
      if (buffer.empty()) return std::nullopt;
      std::swap(buffer.front(), buffer[seeds.Word(drawn++) % buffer.size()]);
      Element chosen = std::move(buffer.front());
      buffer.pop_front();
      return chosen;
    };
  });
  return op.has_input("count") ? Repeated(op, ObjectOf<Dataset>(shuffled), InputCount(op, "count"))
                               : shuffled;
}

std::vector<Tensor> AnonymousSeedGenerator(HostContext& op) {
  return {Tensor::Holding(DType::kResource, std::make_shared<SeedGenerator>(op)),
          Tensor(DType::kVariant, {})};
}

// The first pass that reaches the end serves all later ones. It is kept in memory, whatever file is named.
Tensor Cache(HostContext& op) {
  using Elements = std::shared_ptr<std::vector<Element>>;
  struct Shelf {
    std::mutex mutex;
    Elements complete;
  };
  const DatasetPtr input = InputDataset(op);
  return Dataset::Make(op, input->cardinality(), [input, shelf = std::make_shared<Shelf>()]() -> Cursor {
    const std::lock_guard lock(shelf->mutex);
    if (shelf->complete) {
      return [kept = shelf->complete, index = size_t{0}](RunScope& /*run*/) mutable {
        return index < kept->size() ? std::optional((*kept)[index++]) : std::nullopt;
      };
    }
    return [shelf, next = input->Start(), seen = std::make_shared<std::vector<Element>>()](RunScope& run) {
      std::optional<Element> element = next(run);
      const std::lock_guard finishing(shelf->mutex);
      if (element) seen->push_back(*element);
      if (!element && !shelf->complete) shelf->complete = seen;
      return element;
    };
  });
}

Tensor AssertCardinality(HostContext& op) {
  const DatasetPtr input = InputDataset(op);
  const int64_t expected = InputCount(op, "cardinality");
  return Dataset::Make(op, expected, [=] {
    return [=, next = input->Start(), seen = int64_t{0}](RunScope& run) mutable {
      std::optional<Element> element = next(run);
      if (element ? ++seen > expected && expected != kInfinite : seen != expected) {
        Fail(Code::kFailedPrecondition, "the dataset was to have {} elements, but has {}{}", expected,
             element ? "at least " : "", seen);
      }
      return element;
    };
  });
}

const Registration kOps([](Registry& r) {
  AddDatasetOp(r, "TakeDataset", Take);
  AddDatasetOp(r, "SkipDataset", Skip);
  AddDatasetOp(r, "ShardDataset", Shard);
  AddDatasetOp(r, "RepeatDataset", Repeat);
  AddDatasetOp(r, "ConcatenateDataset", Concatenate);
  AddDatasetOp(r, "ZipDataset", Zip);
  AddDatasetOp(r,
               {"ShuffleDataset", "ShuffleDatasetV2", "ShuffleDatasetV3", "ShuffleAndRepeatDataset",
                "ShuffleAndRepeatDatasetV2"},
               Shuffle);
  AddDatasetOp(r, {"CacheDataset", "CacheDatasetV2"}, Cache);
  AddDatasetOp(r, "AssertCardinalityDataset", AssertCardinality);
  // These tune how a pipeline runs, and leave its elements as they are.
  AddDatasetOp(r,
               {"PrefetchDataset", "OptionsDataset", "ModelDataset", "OptimizeDataset", "OptimizeDatasetV2",
                "FinalizeDataset", "MaxIntraOpParallelismDataset", "PrivateThreadPoolDataset"},
               [](HostContext& op) { return op.Input(0); });
  r.Host({"AnonymousSeedGenerator", "AnonymousRandomSeedGenerator"}, AnonymousSeedGenerator)
      .Shape(ScalarShape);
  r.Host({"DummySeedGenerator", "DummyMemoryCache"}, [](HostContext& /*op*/) {
     return Tensor(DType::kResource, {});
   }).Shape(ScalarShape);
});

}  // namespace
}  // namespace millrace::ops
