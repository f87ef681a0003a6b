#pragma once

#include <string>
#include <string_view>

#include "ops/host_context.h"

namespace millrace::ops {

enum class Access { kRead, kWrite };

// A SavedModel is data, not a program with the user's rights. Its nodes may
//   - read inside its folder,
//   - read or write at or under a path that the caller fed to this run, and the files that a saver puts
//     beside such a path (PATH.index, PATH.data-*, PATH_temp*/, PATH-00000-of-*), and
//   - read or write under the places that MILLRACE_ALLOW_PATHS lists, separated by colons.
// Paths are judged by where they lead, after ".." and symbolic links. The client's own nodes are free.
//
// Every kernel that touches a file goes through here. Returns the path to open, or throws PERMISSION_DENIED.
std::string AllowedPath(const HostContext& op, std::string_view path, Access access = Access::kRead);

// The same for the files of a checkpoint. Those may themselves be links, as they are in download caches,
// since nothing but a checkpoint can be read through them and a save replaces the link.
std::string AllowedCheckpoint(const HostContext& op, std::string_view prefix, Access access);

// For listings, which leave out what may not be read.
bool MayRead(const HostContext& op, std::string_view path);

}  // namespace millrace::ops
