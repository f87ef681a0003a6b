#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <vector>

#include "devices/device.h"
#include "ir/builder.h"

namespace millrace::testing {

using Body = std::function<ir::Values(const ir::Values&)>;
// A computation whose parameters have the types of `arguments`.
ir::ComputationPtr Trace(const std::vector<Tensor>& arguments, const Body& body);

// Tests that run kernels. They are skipped without the SYCL module. MILLRACE_TEST_DEVICE=GPU runs them on
// CUDA instead.
class OnSycl : public ::testing::Test {
 protected:
  void SetUp() override;

  static Device& device();
  // Gives the results in host memory.
  static std::vector<Tensor> Execute(const ir::Executable& plan, size_t result_count,
                                     const std::vector<Tensor>& arguments);
  static std::vector<Tensor> CompileAndRun(const ir::ComputationPtr& computation,
                                           const std::vector<Tensor>& arguments);
  // Expects the interpreter's results or its error.
  static void ExpectAgreement(const std::vector<Tensor>& arguments, const Body& body, double tolerance = 0);
};

}  // namespace millrace::testing
