#pragma once

#include <string_view>

#include "base/workers.h"
#include "ir/value.h"
#include "proto/attr_value.h"

namespace millrace::ops {

// What a debug op makes of a tensor, whether a graph holds the op or a watch names it.
class Probe {
 public:
  // Missing attrs take their defaults. Throws INVALID_ARGUMENT unless the op is DebugIdentity, its V3,
  // DebugNanCount or DebugNumericSummary.
  Probe(std::string_view op, const AttrMap& attrs);

  bool is_identity() const { return kind_ == Kind::kIdentity; }
  bool Takes(DType dtype) const;

  ir::Value Measure(ir::Value x) const;
  Tensor Measure(const Tensor& x, const Workers& workers) const;
  // False for the summary of a healthy tensor, where those are muted.
  bool IsWorthDumping(const Tensor& measurement) const;

 private:
  enum class Kind { kIdentity, kNanCount, kSummary };

  Kind kind_ = Kind::kIdentity;
  double lower_bound_;
  double upper_bound_;
  bool mutes_healthy_;
};

}  // namespace millrace::ops
