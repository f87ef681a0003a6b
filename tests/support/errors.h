#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "base/error.h"

namespace millrace::testing {

// Whether `body` throws an Error with that code, whose message holds `part`.
template <typename Body>
::testing::AssertionResult FailsWith(Code code, std::string_view part, const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    if (error.code() == code && error.message().find(part) != std::string::npos)
      return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "got " << CodeName(error.code()) << ": " << error.message();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

template <typename Body>
::testing::AssertionResult IsInvalid(std::string_view part, const Body& body) {
  return FailsWith(Code::kInvalidArgument, part, body);
}

}  // namespace millrace::testing
