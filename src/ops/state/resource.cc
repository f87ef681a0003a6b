#include "ops/state/resource.h"

namespace millrace::ops {

ObjectPtr ResourceStore::FindOrCreateObject(std::string_view container, std::string_view name,
                                            FunctionRef<ObjectPtr()> create) {
  // TensorFlow's default container has a name too.
  std::pair<std::string, std::string> key(container.empty() ? "localhost" : container, name);
  const std::lock_guard lock(mutex_);
  if (const auto found = resources_.find(key); found != resources_.end()) return found->second;
  return resources_.emplace(std::move(key), create()).first->second;
}

void ResourceStore::Erase(const Object& resource) {
  const std::lock_guard lock(mutex_);
  std::erase_if(resources_, [&](const auto& entry) { return entry.second.get() == &resource; });
}

}  // namespace millrace::ops
