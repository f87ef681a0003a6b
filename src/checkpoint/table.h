#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace millrace::checkpoint {

// The sorted table of a checkpoint's index file, in LevelDB's layout: checksummed blocks of entries whose
// keys share prefixes, a block that lists those blocks, and a footer.

// Visits the entries in the order of their keys. Throws DATA_LOSS.
void ReadTable(std::string_view file,
               FunctionRef<void(const std::string& key, std::string_view value)> visit);

std::string WriteTable(const std::map<std::string, std::string>& entries);

}  // namespace millrace::checkpoint
