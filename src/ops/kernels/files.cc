// Ops that read and write files and checkpoints.

#include "base/files.h"

#include <dirent.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <utility>

#include "checkpoint/reader.h"
#include "checkpoint/writer.h"
#include "ops/file_access.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"

namespace millrace::ops {
namespace {

std::string_view TextInput(const HostContext& op, const char* name) {
  return op.Input(name, 0).item<TString>();
}

Tensor ReadFileOp(HostContext& op) {
  return Tensor::String(ReadFile(AllowedPath(op, TextInput(op, "filename"))));
}

void WriteFileOp(HostContext& op) {
  const std::string path = AllowedPath(op, TextInput(op, "filename"), Access::kWrite);
  const std::string_view contents = TextInput(op, "contents");
  MakeFolders(ParentFolder(path));
  WriteFile(path, contents);
}

// A wildcard matches hidden files, but not a folder's entries for itself and its parent.
std::vector<std::string> NamesMatching(const std::string& folder, const std::string& pattern) {
  if (pattern.find_first_of("*?[\\") == std::string::npos) return {pattern};
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.empty() ? "." : folder.c_str()), closedir);
  if (listing == nullptr) return {};
  std::vector<std::string> names;
  while (const dirent* entry = readdir(listing.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != ".." && fnmatch(pattern.c_str(), entry->d_name, 0) == 0)
      names.emplace_back(name);
  }
  return names;
}

// Goes down level by level. The C library's glob recurses for each, so a long pattern overflows the stack.
std::vector<std::string> Glob(std::string_view pattern, const Cancellation& cancellation) {
  if (pattern.empty() || pattern.find('\0') != pattern.npos) return {};
  std::vector<std::string> paths = {""};
  while (!pattern.empty() && !paths.empty()) {
    const std::string level(pattern.substr(0, pattern.find('/')));
    pattern.remove_prefix(level.size());
    const std::string slashes(pattern.substr(0, pattern.find_first_not_of('/')));
    pattern.remove_prefix(slashes.size());
    for (const std::string& folder : std::exchange(paths, {})) {
      cancellation.ThrowIfStopped();
      for (const std::string& name : NamesMatching(folder, level)) {
        std::string path = fmt::format("{}{}{}", folder, name, slashes);
        struct stat status {};
        if (lstat(path.c_str(), &status) == 0) paths.push_back(std::move(path));
      }
    }
  }
  return paths;
}

Tensor MatchingFiles(HostContext& op) {
  const Tensor& patterns = op.Input("pattern");
  Require(patterns.rank() <= 1, "pattern must be a scalar or a vector, got shape {}", patterns.dims());
  std::vector<std::string> paths;
  for (const TString& pattern : patterns.values<TString>()) {
    const bool was_fed = WasFedVerbatim(op, pattern);
    for (std::string& path : Glob(AllowedPattern(op, pattern), op.run().cancellation)) {
      if (was_fed || MayRead(op, path)) paths.push_back(std::move(path));
    }
  }
  std::sort(paths.begin(), paths.end());
  Tensor result(DType::kString, {std::ssize(paths)});
  std::copy(paths.begin(), paths.end(), result.data<TString>());
  return result;
}

// The names and slices that SaveV2 and RestoreV2 are given, one for each of `count` tensors.
std::vector<checkpoint::Request> NamedSlices(const HostContext& op, int count) {
  const std::span<TString> names = op.Input("tensor_names", 1).values<TString>();
  const std::span<TString> slices = op.Input("shape_and_slices", 1).values<TString>();
  Require(std::ssize(names) == count && std::ssize(slices) == count,
          "there are {} tensors, but {} tensor_names and {} shape_and_slices", count, names.size(),
          slices.size());
  std::vector<checkpoint::Request> requests;
  requests.reserve(count);
  for (int i = 0; i < count; ++i) requests.push_back({names[i], checkpoint::ParseSliceSpec(slices[i])});
  return requests;
}

void SaveV2(HostContext& op) {
  const std::string prefix = AllowedCheckpoint(op, op.Input("prefix").item<TString>(), Access::kWrite);
  const std::vector<Tensor> tensors = op.InputList("tensors");
  std::vector<checkpoint::SavedTensor> saved;
  for (const checkpoint::Request& named : NamedSlices(op, static_cast<int>(tensors.size()))) {
    saved.push_back({std::string(named.name), tensors[saved.size()], named.part});
  }
  checkpoint::Save(prefix, saved);
}

std::vector<Tensor> RestoreV2(HostContext& op) {
  const std::vector<checkpoint::Request> requests = NamedSlices(op, op.num_outputs());
  const checkpoint::Reader reader(AllowedCheckpoint(op, op.Input("prefix").item<TString>(), Access::kRead));
  std::set<int> shards;
  for (const auto& [key, entry] : reader.index().entries) {
    if (!shards.insert(entry.shard).second) continue;
    RequireAllowedShard(op, checkpoint::IndexPath(reader.prefix()),
                        checkpoint::ShardPath(reader.prefix(), entry.shard, reader.index().num_shards));
  }
  const std::vector<DType>& dtypes = op.attr("dtypes").Types();
  for (size_t i = 0; i < requests.size(); ++i) {
    const DType saved = reader.Get(requests[i].name).dtype;
    Require(saved == dtypes[i], "'{}' was saved as {}, but is asked for as {}", requests[i].name, saved,
            dtypes[i]);
  }
  return reader.Read(requests, op.run().workers);
}

// A slice's shape shows in its spec; a whole tensor's is known only to the file.
void RestoredShapes(ShapeContext& op) {
  const Tensor& specs = op.Input("shape_and_slices").constant;
  if (!specs || specs.size() != op.num_outputs()) return;
  for (int i = 0; i < op.num_outputs(); ++i) {
    if (const auto spec = checkpoint::ParseSliceSpec(specs.data<TString>()[i])) {
      op.Output(i).shape = checkpoint::BoxOf(spec->slice, spec->whole).dims;
    }
  }
}

void MergeV2Checkpoints(HostContext& op) {
  const std::string prefix = AllowedCheckpoint(op, TextInput(op, "destination_prefix"), Access::kWrite);
  std::vector<std::string> parts;
  for (const TString& listed : op.Input("checkpoint_prefixes", 1).values<TString>()) {
    std::string part = AllowedCheckpoint(op, listed, Access::kWrite);  // Merging removes it.
    if (op.attr("allow_missing_files").Bool() && !FileExists(checkpoint::IndexPath(part))) continue;
    parts.push_back(std::move(part));
  }
  Require(!parts.empty(), "at least one of checkpoint_prefixes must exist");
  checkpoint::Merge(parts, prefix);
  if (!op.attr("delete_old_dirs").Bool()) return;
  // Only an empty folder goes.
  for (const std::string& part : parts) {
    const std::string folder = ParentFolder(part);
    if (MayRead(op, folder)) rmdir(folder.c_str());
  }
}

const Registration kOps([](Registry& r) {
  r.Host("ReadFile", ReadFileOp).Shape(ScalarShape);
  r.Host("WriteFile", WriteFileOp);
  r.Host("MatchingFiles", MatchingFiles).Shape(VectorShape);
  r.Host("SaveV2", SaveV2);
  r.Host("RestoreV2", RestoreV2).Shape(RestoredShapes);
  r.Host("MergeV2Checkpoints", MergeV2Checkpoints);
});

}  // namespace
}  // namespace millrace::ops
