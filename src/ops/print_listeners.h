#pragma once

#include <string>

namespace millrace::ops {

// A function of the host's that takes what PrintV2 would write to a standard stream. It stays for good.
using PrintListener = void (*)(const char* text);
void AddPrintListener(PrintListener listener);

// Returns whether there were any.
bool TellPrintListeners(const std::string& text);

}  // namespace millrace::ops
