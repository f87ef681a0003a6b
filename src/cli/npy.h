#pragma once

#include <set>
#include <string>

#include "base/tensor.h"

namespace millrace::cli {

// Takes any version, byte order and axis order that NumPy writes. Unicode strings become UTF-8.
Tensor ParseNpy(std::string file);
// By its first bytes.
bool IsNpy(std::string_view file);

// NumPy has no bfloat16, so that is written as float32. Strings are written as bytes.
void WriteNpy(const std::string& path, const Tensor& tensor);
int64_t NpyFileBytes(const Tensor& tensor);

// A name comes from the model, and must not lead out of the folder or onto another tensor's file.
std::string NpyFileName(std::string name, std::set<std::string>& taken);

}  // namespace millrace::cli
