#include "ops/file_access.h"

#include <sys/stat.h>

#include <climits>
#include <cstdlib>
#include <optional>

#include "base/text.h"

namespace millrace::ops {
namespace {

enum class LastLink { kFollow, kKeep };

// Absolute, free of links, and with no slash at the end, so that the root is "".
using Place = std::string;

std::string_view WithoutScheme(std::string_view path) {
  return path.starts_with(kFileScheme) ? path.substr(kFileScheme.size()) : path;
}

std::optional<Place> RealPath(const std::string& path) {
  char resolved[PATH_MAX];
  if (realpath(path.c_str(), resolved) == nullptr) return std::nullopt;
  return resolved[1] == '\0' ? "" : resolved;
}

// Where a path leads, or would lead once its missing folders were made. A broken link leads nowhere.
std::optional<Place> Resolve(std::string_view path, LastLink last_link = LastLink::kFollow) {
  if (path.empty() || path.size() >= PATH_MAX || path.find('\0') != path.npos) return std::nullopt;
  std::optional<Place> place = path.starts_with('/') ? Place() : RealPath(".");
  while (place && !path.empty()) {
    const std::string_view name = TakeUntil(path, '/');
    if (name == "..") {
      if (!place->empty()) place->resize(place->rfind('/'));
    } else if (!name.empty() && name != ".") {
      place->append("/").append(name);
      if (place->size() >= PATH_MAX) return std::nullopt;
      if (path.empty() && last_link == LastLink::kKeep) break;
      struct stat status {};
      if (lstat(place->c_str(), &status) == 0 && S_ISLNK(status.st_mode)) place = RealPath(*place);
    }
  }
  return place;
}

bool IsUnder(const Place& place, const std::optional<Place>& root) {
  return root && place.starts_with(*root) && (place.size() == root->size() || place[root->size()] == '/');
}

constexpr const char* kIndex = ".index";

// A prefix is text and not a place: that of "folder/.index" is "folder/".
std::string PrefixOf(const Place& index) { return index.substr(0, index.rfind(kIndex)); }

bool IsSaverFile(const Place& place, std::string_view prefix) {
  const std::optional<Place> index = Resolve(std::string(prefix).append(kIndex), LastLink::kKeep);
  if (!index) return false;
  const std::string stem = PrefixOf(*index);
  if (!place.starts_with(stem)) return false;
  const std::string_view suffix = std::string_view(place).substr(stem.size());
  return suffix == kIndex || suffix == "_temp" || suffix.starts_with(".data-") ||
         suffix.starts_with("_temp/") || suffix.starts_with("_temp_") ||
         (suffix.starts_with('-') && suffix.find("-of-") == std::string_view("-00000").size());
}

bool IsInModel(const Place& place, const std::string& folder) {
  if (IsUnder(place, Resolve(folder))) return true;
  // A download cache keeps a model's files in a folder "blobs", and lays the model out as links to them.
  const std::optional<Place> graph = Resolve(folder + "/saved_model.pb");
  if (!graph || graph->empty()) return false;
  const Place store = graph->substr(0, graph->rfind('/'));
  return store.ends_with("/blobs") && IsUnder(place, store);
}

bool IsListed(const Place& place) {
  const char* listed = std::getenv("MILLRACE_ALLOW_PATHS");
  for (std::string_view rest = listed != nullptr ? listed : ""; !rest.empty();) {
    if (IsUnder(place, Resolve(TakeUntil(rest, ':')))) return true;
  }
  return false;
}

bool AnyFedString(const HostContext& op, FunctionRef<bool(std::string_view)> holds) {
  const char* allowed = std::getenv("MILLRACE_ALLOW_FED_PATHS");
  if (allowed != nullptr && allowed == std::string_view("0")) return false;
  for (const Tensor* feed : op.run().feeds) {
    if (feed->dtype() != DType::kString) continue;
    for (const TString& text : feed->values<TString>()) {
      if (text.size() > 0 && holds(text)) return true;
    }
  }
  return false;
}

// A request's text may happen to name a folder, as "/" and "." do, so it never opens what lies under it.
bool WasFed(const Place& place, const HostContext& op) {
  return AnyFedString(op, [&](std::string_view text) {
    const std::string_view path = WithoutScheme(text);
    return place == Resolve(path) || IsSaverFile(place, path);
  });
}

// Where a confined node's path leads, if it may go there.
std::optional<Place> Judge(const HostContext& op, std::string_view path, Access access, LastLink last_link) {
  std::optional<Place> place = Resolve(path, last_link);
  const bool is_allowed = place && ((access == Access::kRead && IsInModel(*place, op.model_folder())) ||
                                    IsListed(*place) || WasFed(*place, op));
  return is_allowed ? place : std::nullopt;
}

[[noreturn]] void Deny(const HostContext& op, std::string_view path, Access access) {
  Fail(Code::kPermissionDenied,
       "the model in {} may not {} '{}'. A model reads inside its own folder, and reads or writes "
       "a file or checkpoint whose name was fed to the run; list other places in MILLRACE_ALLOW_PATHS",
       op.model_folder(), access == Access::kRead ? "read" : "write", path);
}

}  // namespace

// The place that was judged is the one to open. Following the model's own spelling, as in
// "/a/b/../../allowed", would make folders on the way, or tell it which exist.
std::string AllowedPath(const HostContext& op, std::string_view path, Access access) {
  path = WithoutScheme(path);
  if (op.model_folder().empty()) return std::string(path);
  const std::optional<Place> place = Judge(op, path, access, LastLink::kFollow);
  if (!place) Deny(op, path, access);
  return place->empty() ? "/" : *place;
}

std::string AllowedCheckpoint(const HostContext& op, std::string_view prefix, Access access) {
  std::string path(WithoutScheme(prefix));
  const bool is_own = access == Access::kRead && path == op.model_folder() + "/variables/variables";
  if (is_own || op.model_folder().empty()) return path;
  const std::optional<Place> index = Judge(op, path + kIndex, access, LastLink::kKeep);
  if (!index) Deny(op, path, access);
  return PrefixOf(*index);
}

std::string AllowedPattern(const HostContext& op, std::string_view pattern) {
  const bool was_fed = WasFedVerbatim(op, pattern);
  pattern = WithoutScheme(pattern);
  // A match of "/*/*/../../allowed" would spell out folders that may not be listed.
  const bool climbs = pattern.find("/..", pattern.find_first_of("*?[")) != pattern.npos;
  if (!op.model_folder().empty() && !was_fed && (climbs || !MayRead(op, pattern)))
    Deny(op, pattern, Access::kRead);
  return std::string(pattern);
}

void RequireAllowedShard(const HostContext& op, std::string_view index, std::string_view shard) {
  if (MayRead(op, shard)) return;
  const std::optional<Place> author = Resolve(index);
  const std::optional<Place> place = Resolve(shard);
  if (!place || (author && !IsInModel(*author, op.model_folder()))) return;
  if (place->find(".data-", place->rfind('/')) == Place::npos) Deny(op, shard, Access::kRead);
}

bool MayRead(const HostContext& op, std::string_view path) {
  return op.model_folder().empty() || Judge(op, WithoutScheme(path), Access::kRead, LastLink::kFollow);
}

bool WasFedVerbatim(const HostContext& op, std::string_view pattern) {
  return AnyFedString(op, [&](std::string_view text) { return text == pattern; });
}

}  // namespace millrace::ops
