#include "graph/function_library.h"

#include "graph/function_body.h"

namespace millrace {
namespace {

// Writers may order a map's entries differently, so equal functions can differ in their bytes.
bool SameFunction(const SerializedFunction& a, const SerializedFunction& b) {
  return a.bytes == b.bytes || Serialize(ParseFunctionDef(a.bytes)) == Serialize(ParseFunctionDef(b.bytes));
}

AttrMap DeclaredAttrs(const OpDef& signature, const AttrMap& attrs) {
  AttrMap declared;
  for (const AttrDef& attr : signature.attrs) {
    if (const AttrValue* value = attrs.Find(attr.name)) declared.Set(attr.name, *value);
  }
  FillDefaultAttrs(signature, declared);
  return declared;
}

}  // namespace

void FunctionLibrary::Add(const LibraryDef& library) {
  const std::lock_guard lock(mutex_);
  StringMap<Entry> added;
  for (const SerializedFunction& function : library.functions) {
    Require(!function.name.empty(), "a function has no name");
    Require(FindOpDef(function.name) == nullptr, "Cannot add function '{}' because an op has that name",
            function.name);
    StringMap<Entry>& home = functions_.contains(function.name) ? functions_ : added;
    const auto [entry, is_new] = home.try_emplace(function.name, Entry{function});
    Require(is_new || SameFunction(entry->second.serialized, function),
            "Cannot add function '{}' because a different function with the same name already exists.",
            function.name);
  }
  for (const auto& [function, gradient] : library.gradients) {
    const std::string earlier = FindGradient(function);
    Require(earlier.empty() || earlier == gradient,
            "the function '{}' has the gradient '{}', and cannot get '{}'", function, earlier, gradient);
  }
  functions_.merge(added);
  gradients_.insert(library.gradients.begin(), library.gradients.end());
}

void FunctionLibrary::Add(const FunctionDef& function) {
  Add(LibraryDef{{SerializedFunction::Of(Serialize(function))}, {}});
}

void FunctionLibrary::Remove(std::string_view name) {
  const std::lock_guard lock(mutex_);
  const std::string key(name);
  Require(functions_.erase(key) == 1, "there is no function '{}' to remove", key);
  gradients_.erase(key);
  for (auto& [other, entry] : functions_) entry.bodies.clear();
}

size_t FunctionLibrary::size() const {
  const std::lock_guard lock(mutex_);
  return functions_.size();
}

bool FunctionLibrary::Contains(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  return functions_.contains(name);
}

std::shared_ptr<const FunctionDef> FunctionLibrary::Find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = functions_.find(name);
  if (found == functions_.end()) return nullptr;
  const Entry& entry = found->second;
  try {
    if (!entry.parsed) entry.parsed = std::make_shared<FunctionDef>(ParseFunctionDef(entry.serialized.bytes));
  } catch (const Error& error) {
    throw error.Within(fmt::format("function '{}'", name));
  }
  return entry.parsed;
}

std::shared_ptr<const FunctionDef> FunctionLibrary::Get(std::string_view name) const {
  std::shared_ptr<const FunctionDef> function = Find(name);
  if (function == nullptr) Fail(Code::kNotFound, "the function '{}' is not in the library", name);
  return function;
}

std::string FunctionLibrary::FindGradient(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = gradients_.find(name);
  return found != gradients_.end() ? found->second : "";
}

LibraryDef FunctionLibrary::ToLibraryDef() const {
  const std::lock_guard lock(mutex_);
  LibraryDef library{{}, {gradients_.begin(), gradients_.end()}};
  for (const auto& [name, entry] : functions_) library.functions.push_back(entry.serialized);
  std::sort(library.functions.begin(), library.functions.end(),
            [](const SerializedFunction& a, const SerializedFunction& b) { return a.name < b.name; });
  return library;
}

std::shared_ptr<const FunctionBody> FunctionLibrary::Instantiate(std::string_view name,
                                                                 const AttrMap& attrs) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<const FunctionDef> function = Get(name);
  AttrMap declared = DeclaredAttrs(function->signature, attrs);
  auto& bodies = functions_.find(name)->second.bodies;
  for (const auto& [cached_attrs, body] : bodies) {
    if (cached_attrs == declared) return body;
  }
  try {
    auto body = std::make_shared<const FunctionBody>(function, declared, *this);
    return bodies.emplace_back(std::move(declared), std::move(body)).second;
  } catch (const Error& error) {
    throw error.Within(fmt::format("function '{}'", name));
  }
}

}  // namespace millrace
