#pragma once

#include <optional>
#include <vector>

#include "base/tensor.h"

namespace millrace::ops {

// The value in an Optional's variant scalar.
struct OptionalValue : Object {
  static constexpr std::string_view kKind = "optional";

  static Tensor Wrap(std::optional<std::vector<Tensor>> components) {
    auto optional = std::make_shared<OptionalValue>();
    optional->components = std::move(components);
    return Tensor::Holding(DType::kVariant, std::move(optional));
  }

  std::optional<std::vector<Tensor>> components;
};

}  // namespace millrace::ops
