#include "gpu/on_sycl.h"

#include <cstdlib>

#include "base/module.h"
#include "devices/discovery.h"
#include "support/random_computation.h"

namespace millrace::testing {
namespace {

const FoundDevices& DevicesToTest() {
  const char* type = std::getenv("MILLRACE_TEST_DEVICE");
  return DevicesOfType(type != nullptr ? type : "SYCL");
}

}  // namespace

ir::ComputationPtr Trace(const std::vector<Tensor>& arguments, const Body& body) {
  ir::Builder builder;
  ir::Values parameters;
  for (const Tensor& argument : arguments) parameters.push_back(builder.Parameter(ir::TypeOf(argument)));
  return builder.Finish(body(parameters));
}

void OnSycl::SetUp() {
  if (std::getenv("MILLRACE_TEST_DEVICE") == nullptr && !HasModule("sycl"))
    GTEST_SKIP() << "./dev build sycl has not been run";
  ASSERT_FALSE(DevicesToTest().devices.empty()) << DevicesToTest().reason;
}

Device& OnSycl::device() { return *DevicesToTest().devices[0]; }

std::vector<Tensor> OnSycl::Execute(const ir::Executable& plan, size_t result_count,
                                    const std::vector<Tensor>& arguments) {
  std::vector<const Tensor*> pointers;
  for (const Tensor& argument : arguments) pointers.push_back(&argument);
  std::vector<Tensor> results(result_count);
  plan.Run(pointers, results, {});
  for (Tensor& result : results) {
    EXPECT_TRUE(result.size() == 0 || result.memory() == device().memory());
    result.MoveToHost();
  }
  return results;
}

std::vector<Tensor> OnSycl::CompileAndRun(const ir::ComputationPtr& computation,
                                          const std::vector<Tensor>& arguments) {
  return Execute(*device().Compile(computation, {Workers(1)}), computation->results().size(), arguments);
}

void OnSycl::ExpectAgreement(const std::vector<Tensor>& arguments, const Body& body, double tolerance) {
  RandomCase test = {Trace(arguments, body), arguments};
  test.tolerances.assign(test.computation->results().size(), {tolerance, tolerance});
  EXPECT_TRUE(AgreesWithInterpreter(test, [&] { return CompileAndRun(test.computation, arguments); }));
}

}  // namespace millrace::testing
