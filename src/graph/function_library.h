#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "proto/graph_def.h"

namespace millrace {

struct FunctionBody;

// Functions by name. Each stays serialized until someone asks for it. Safe from many threads.
class FunctionLibrary {
 public:
  // Adds all of `library` or none of it. Adding a function again does nothing; a different function or
  // gradient under a name that is taken, or a function under an op's name, is INVALID_ARGUMENT.
  void Add(const LibraryDef& library);
  void Add(const FunctionDef& function);
  // Throws INVALID_ARGUMENT where there is no such function.
  void Remove(std::string_view name);

  size_t size() const;
  bool Contains(std::string_view name) const;
  // Null where there is no such function.
  std::shared_ptr<const FunctionDef> Find(std::string_view name) const;
  // Throws NOT_FOUND instead.
  std::shared_ptr<const FunctionDef> Get(std::string_view name) const;
  // The name of the function that was registered as the gradient of `name`, or "".
  std::string FindGradient(std::string_view name) const;
  // In the order of their names.
  LibraryDef ToLibraryDef() const;

  // The function's graph for these attrs, made once. Attrs that its signature lacks are ignored. The body
  // borrows this library, and stays cached until a function is removed.
  std::shared_ptr<const FunctionBody> Instantiate(std::string_view name, const AttrMap& attrs = {});
  std::shared_ptr<const FunctionBody> Instantiate(const FunctionAttr& function) {
    return Instantiate(function.name, function.attrs);
  }

 private:
  struct Entry {
    SerializedFunction serialized;
    mutable std::shared_ptr<const FunctionDef> parsed;
    std::vector<std::pair<AttrMap, std::shared_ptr<const FunctionBody>>> bodies;
  };

  // Recursive, since instantiating a body looks up the functions that it calls.
  mutable std::recursive_mutex mutex_;
  StringMap<Entry> functions_;
  std::map<std::string, std::string, std::less<>> gradients_;
};

}  // namespace millrace
