#include "cpu/harness.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "cpu/compile.h"
#include "cpu/target.h"
#include "ir/interpreter.h"
#include "support/tensors.h"

namespace millrace::testing {

using ir::Value;
using ir::Values;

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

Values Repeat(int count, Values values, const Body& body) {
  values.insert(values.begin(), values[0].builder().Full(DType::kI32, {}, 0));
  const auto callee = [&](const Body& make) {
    ir::Builder builder;
    Values parameters;
    for (const Value value : values) parameters.push_back(builder.Parameter(value->type));
    return builder.Finish(make(parameters));
  };
  const auto step = [&](const Values& x) {
    Values next = body(x);
    next.insert(next.begin(), x[0] + 1);
    return next;
  };
  const Values last = values[0].builder().While(callee([&](const Values& x) { return Values{x[0] < count}; }),
                                                callee(step), values);
  return {last.begin() + 1, last.end()};
}

uint64_t Seeds(uint64_t usual) {
  const char* effort = std::getenv("MILLRACE_TEST_EFFORT");
  return usual * (effort != nullptr ? std::strtoull(effort, nullptr, 10) : 1);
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
