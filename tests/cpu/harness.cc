#include "cpu/harness.h"

#include <gtest/gtest.h>

#include "cpu/compile.h"
#include "cpu/target.h"
#include "ir/interpreter.h"
#include "support/tensors.h"

namespace millrace::testing {

std::vector<Tensor> Execute(const ir::Executable& executable, const ir::Computation& computation,
                            const std::vector<Tensor>& arguments) {
  std::vector<const Tensor*> pointers;
  for (const Tensor& argument : arguments) pointers.push_back(&argument);
  std::vector<Tensor> results(computation.results().size());
  executable.Run(pointers, results, {});
  return results;
}

std::vector<Tensor> LowerAndRun(const ir::ComputationPtr& computation, const std::vector<Tensor>& arguments,
                                int threads) {
  return Execute(*cpu::Lower(*computation, {Workers(threads)}), *computation, arguments);
}

void ForEachTarget(const std::function<void()>& body) {
  const cpu::Target original = cpu::CurrentTarget();
  for (const cpu::Target target : cpu::RunnableTargets()) {
    SCOPED_TRACE(cpu::TargetName(target));
    cpu::SelectTarget(target);
    body();
  }
  cpu::SelectTarget(original);
}

ir::ComputationPtr Trace(const std::vector<Tensor>& arguments, const Body& body) {
  ir::Builder builder;
  ir::Values parameters;
  for (const Tensor& argument : arguments) parameters.push_back(builder.Parameter(ir::TypeOf(argument)));
  return builder.Finish(body(parameters));
}

void ExpectAgreement(const std::vector<Tensor>& arguments, const Body& body, double tolerance) {
  const ir::ComputationPtr computation = Trace(arguments, body);
  const std::vector<Tensor> expected = ir::Interpret(*computation, arguments);
  ForEachTarget([&] {
    for (const int threads : {1, 3}) {
      const std::vector<Tensor> results = LowerAndRun(computation, arguments, threads);
      for (size_t i = 0; i < results.size(); ++i) {
        EXPECT_TRUE(TensorsAgree(results[i], expected[i], {tolerance, tolerance})) << "result " << i;
      }
    }
  });
}

}  // namespace millrace::testing
