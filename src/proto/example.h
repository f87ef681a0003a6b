#pragma once

#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/tensor.h"

namespace millrace {

// Example and SequenceExample, read in place: a feature that nobody asks for is only skipped. Malformed bytes
// throw INVALID_ARGUMENT.

// A list of floats, int64s or strings. It borrows the bytes that it was read from.
class Feature {
 public:
  Feature() = default;
  explicit Feature(std::string_view message);

  // kInvalid for a feature that is absent or holds no list.
  DType dtype() const { return dtype_; }
  int64_t size() const { return size_; }
  // Writes the values from `position` on. The tensor must have their dtype, and room for them.
  void CopyTo(const Tensor& tensor, int64_t position) const;

 private:
  DType dtype_ = DType::kInvalid;
  int64_t size_ = 0;
  std::string_view list_;
};

// Is given a name and its message. Of two with one name, the later counts.
using FeatureVisitor = FunctionRef<void(std::string_view name, std::string_view message)>;

// The Feature messages of an Example, or of the context of a SequenceExample.
void ForEachFeature(std::string_view example, FeatureVisitor visit);
// The FeatureList messages of a SequenceExample.
void ForEachFeatureList(std::string_view example, FeatureVisitor visit);
// Appends the steps of a FeatureList.
void ParseFeatureList(std::string_view message, std::vector<Feature>& steps);

}  // namespace millrace
