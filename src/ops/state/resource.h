#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/tensor.h"

namespace millrace::ops {

// The object in a resource or variant scalar, or INVALID_ARGUMENT if it is no T. T::kKind names it for users.
template <typename T>
std::shared_ptr<T> ObjectOf(const Tensor& handle) {
  std::shared_ptr<T> object = std::dynamic_pointer_cast<T>(handle.item<ObjectPtr>());
  Require(object != nullptr, "the handle does not hold a {}", T::kKind);
  return object;
}

// The named state of one session or eager context. Safe from many threads.
class ResourceStore {
 public:
  // Throws INVALID_ARGUMENT where the name is taken by another kind of resource.
  template <typename T>
  std::shared_ptr<T> FindOrCreate(std::string_view container, std::string_view name,
                                  FunctionRef<ObjectPtr()> create) {
    std::shared_ptr<T> found = std::dynamic_pointer_cast<T>(FindOrCreateObject(container, name, create));
    Require(found != nullptr, "the resource '{}' exists, but is not a {}", name, T::kKind);
    return found;
  }

  // Forgets the name. The resource lives on while handles to it do.
  void Erase(const Object& resource);

 private:
  ObjectPtr FindOrCreateObject(std::string_view container, std::string_view name,
                               FunctionRef<ObjectPtr()> create);

  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, ObjectPtr> resources_;
};

// As a shared_name, it asks for a new resource on every execution, which lives only as long as its handles.
inline constexpr std::string_view kAnonymousName = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

}  // namespace millrace::ops
