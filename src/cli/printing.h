#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace millrace::cli {

// Text from a model, with its control codes spelled out so that a terminal does not obey them.
std::string Printable(std::string_view text);

// "[?, 28, 28]", or "any shape".
std::string ShapeText(const PartialShape& shape);
// "14.2 MB".
std::string BytesText(int64_t bytes);
// "3.21 ms".
std::string DurationText(double seconds);

// Prints a result's type, its first elements, and its range.
void PrintSummary(const std::string& name, const Tensor& tensor);

// Rows with their columns lined up.
std::string TableText(const std::vector<std::vector<std::string>>& rows, std::string_view indent = "");
void PrintTable(const std::vector<std::vector<std::string>>& rows, std::string_view indent = "");

}  // namespace millrace::cli
