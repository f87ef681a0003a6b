#pragma once

#include <string>
#include <string_view>

#include "ops/host_context.h"

namespace millrace::ops {

inline constexpr std::string_view kFileScheme = "file://";

enum class Access { kRead, kWrite };

// A SavedModel is data, not a program with the user's rights. Its nodes may
//   - read inside its folder,
//   - read or write the one file that a string fed to this run names, and the files of a checkpoint with that
//     prefix (PATH.index, PATH.data-*, PATH_temp*/, PATH-00000-of-*), unless MILLRACE_ALLOW_FED_PATHS is 0,
//     and
//   - read or write under the places that MILLRACE_ALLOW_PATHS lists, separated by colons.
// Paths are judged by where they lead, after ".." and symbolic links. The client's own nodes are free.
//
// Every kernel that touches a file goes through here. Returns the path to open, or throws PERMISSION_DENIED.
std::string AllowedPath(const HostContext& op, std::string_view path, Access access = Access::kRead);

// The same for the files of a checkpoint. Those may themselves be links, as they are in download caches,
// since only a checkpoint is read through them and a save replaces the link.
std::string AllowedCheckpoint(const HostContext& op, std::string_view prefix, Access access);
// A model that wrote the index could pass off any file as a shard, and guess its bytes by their checksums. So
// a shard of such an index must lead to a file that may be read, or to one that is named like a shard.
void RequireAllowedShard(const HostContext& op, std::string_view index, std::string_view shard);

// For listings, which leave out what may not be read.
std::string AllowedPattern(const HostContext& op, std::string_view pattern);
bool MayRead(const HostContext& op, std::string_view path);
// Whoever feeds a pattern asks for the names of all its matches.
bool WasFedVerbatim(const HostContext& op, std::string_view pattern);

}  // namespace millrace::ops
