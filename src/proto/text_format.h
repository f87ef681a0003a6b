#pragma once

#include <string>
#include <string_view>

namespace millrace {

// Turns protobuf's text form of a "GraphDef", "SavedModel", "ServerDef" or "ApiDefs" into the binary form, so
// that one set of parsers serves both and the core needs no protobuf library. What no load uses, such as the
// object graph, is left out. Throws INVALID_ARGUMENT with the line of the fault, or OUT_OF_RANGE if that is
// at the very end.
std::string TextToWire(std::string_view text, std::string_view message);

}  // namespace millrace
