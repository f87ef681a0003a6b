#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "millrace/service.h"

namespace millrace::service {

using Floats = std::vector<float>;

inline Shape F32(Ints dims) { return {ElementType::kF32, std::move(dims)}; }
inline Shape I32(Ints dims) { return {ElementType::kI32, std::move(dims)}; }
inline Literal Vector(const Floats& values) { return Literal::Array({std::ssize(values)}, values); }

// A computation of one parameter.
inline Computation Make(const Shape& shape, const std::function<Op(Builder&, Op)>& body, int replicas = 1) {
  Builder builder(replicas);
  const Op parameter = builder.Parameter(shape);
  return builder.Build(body(builder, parameter));
}

// Adds 1 to a float32 scalar until it is negative, which from 0 is never.
inline Op Spin(const Op& start) {
  return While(Make(F32({}), [](Builder&, Op x) { return x >= 0; }),
               Make(F32({}), [](Builder&, Op x) { return x + 1; }), start);
}

// Whether `body` throws a StatusError with that code, whose message holds `part`.
inline ::testing::AssertionResult Throws(StatusCode code, std::string_view part,
                                         const std::function<void()>& body) {
  try {
    body();
    return ::testing::AssertionFailure() << "it succeeded";
  } catch (const StatusError& error) {
    const bool matches =
        error.code() == code && std::string_view(error.what()).find(part) != std::string_view::npos;
    return ::testing::AssertionResult(matches)
           << "code " << static_cast<int>(error.code()) << ": " << error.what();
  }
}

inline ::testing::AssertionResult IsRefused(std::string_view part, const std::function<void()>& body) {
  return Throws(StatusCode::kInvalidArgument, part, body);
}

}  // namespace millrace::service
