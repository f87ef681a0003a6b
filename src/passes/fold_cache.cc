#include "passes/fold_cache.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "base/hash.h"
#include "passes/subexpressions.h"

namespace millrace::passes {
namespace {

using ir::Computation;
using ir::Instruction;

// Folding a batch norm into a kernel takes about 15.
constexpr size_t kLongestRecipe = 128;

struct Entry {
  ir::ComputationPtr recipe;
  Tensor value;
};
using EntryPtr = std::shared_ptr<const Entry>;

struct Cache {
  std::mutex mutex;
  std::unordered_multimap<uint64_t, std::weak_ptr<const Entry>> entries;
  size_t size_after_purge = 0;
};

// Never destroyed: a plan may be compiled while the process exits.
Cache& TheCache() {
  static auto* const cache = new Cache;
  return *cache;
}

uint64_t HashRecipe(const Computation& recipe) {
  uint64_t hash = 0;
  for (const auto& x : recipe.instructions()) hash = HashMix(hash, HashOperation(*x));
  return hash;
}

bool SameRecipe(const Computation& a, const Computation& b) {
  const auto same_id = [](const Instruction* x, const Instruction* y) { return x->id == y->id; };
  return std::equal(a.instructions().begin(), a.instructions().end(), b.instructions().begin(),
                    b.instructions().end(), [&](const auto& x, const auto& y) {
                      return SameOperation(*x, *y) &&
                             std::equal(x->operands.begin(), x->operands.end(), y->operands.begin(),
                                        y->operands.end(), same_id);
                    });
}

Tensor Lend(const EntryPtr& entry) {
  const Tensor& value = entry->value;
  const auto release = [](void* /*data*/, size_t /*bytes*/, void* holder) {
    delete static_cast<EntryPtr*>(holder);
  };
  return {value.dtype(), value.dims(),
          Buffer::Adopt(value.bytes(), value.byte_size(), release, new EntryPtr(entry))};
}

}  // namespace

ir::ComputationPtr RecipeOf(const Instruction& constant) {
  std::vector<const Instruction*> steps = {&constant};
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const Instruction* operand : steps[i]->operands) {
      if (std::find(steps.begin(), steps.end(), operand) == steps.end()) steps.push_back(operand);
      if (steps.size() > kLongestRecipe) return nullptr;
    }
  }
  const auto earlier = [](const Instruction* a, const Instruction* b) { return a->id < b->id; };
  std::sort(steps.begin(), steps.end(), earlier);
  auto recipe = std::make_shared<Computation>();
  for (const Instruction* step : steps) {
    ir::InstructionPtr copy = recipe->New(*step);
    for (const Instruction*& operand : copy->operands) {
      operand = &(*recipe)[std::lower_bound(steps.begin(), steps.end(), operand, earlier) - steps.begin()];
    }
    recipe->Append(std::move(copy));
  }
  return recipe;
}

Tensor FindFolded(const ir::ComputationPtr& recipe) {
  const uint64_t hash = HashRecipe(*recipe);
  // Dropped after the lock: the last reference to an entry may run a client's deallocator.
  std::vector<EntryPtr> candidates;
  {
    Cache& cache = TheCache();
    const std::lock_guard lock(cache.mutex);
    for (auto [found, last] = cache.entries.equal_range(hash); found != last; ++found) {
      candidates.push_back(found->second.lock());
    }
  }
  for (const EntryPtr& entry : candidates) {
    if (entry && SameRecipe(*entry->recipe, *recipe)) return Lend(entry);
  }
  return {};
}

Tensor RememberFolded(ir::ComputationPtr recipe, Tensor value) {
  const uint64_t hash = HashRecipe(*recipe);
  const auto entry = std::make_shared<const Entry>(Entry{std::move(recipe), std::move(value)});
  Cache& cache = TheCache();
  const std::lock_guard lock(cache.mutex);
  if (cache.entries.size() > 2 * cache.size_after_purge) {
    std::erase_if(cache.entries, [](const auto& item) { return item.second.expired(); });
    cache.size_after_purge = cache.entries.size();
  }
  cache.entries.emplace(hash, entry);
  return Lend(entry);
}

}  // namespace millrace::passes
