#include "support/random_computation.h"

#include "ir/interpreter.h"
#include "ir/text.h"
#include "support/random_steps.h"

namespace millrace::testing {
namespace {

using ir::ComputationPtr;
using ir::Value;
using ir::Values;
using Need = ValuePool::Need;

constexpr int kDeepestCall = 2;

void AddStep(ValuePool& pool, Random& random, int depth);

// A callee that takes the types of `operands`.
ComputationPtr Callee(const Values& operands, const ValuePool& caller, Random& random,
                      FunctionRef<Values(ValuePool&, const Values& parameters)> body) {
  ValuePool pool(random, caller.most_elements(), true);
  Values parameters;
  for (const Value operand : operands) parameters.push_back(pool.builder().Parameter(operand->type));
  return pool.builder().Finish(body(pool, parameters));
}

// After a few random steps on `inputs`, a value with the type of each of `like`.
Values Mingle(ValuePool& pool, Random& random, const Values& inputs, const Values& like, int depth) {
  for (const Value input : inputs) pool.Add({input});
  for (int64_t steps = random.Between(0, 4); steps > 0; --steps) AddStep(pool, random, depth + 1);
  Values results;
  for (const Value model : like) results.push_back(pool.Take(model->type, Need::kExact).value);
  return results;
}

// A loop whose first operand counts from `first` to `end`.
Values CountedLoop(ValuePool& pool, Random& random, int64_t first, int64_t end, Values operands,
                   FunctionRef<Values(ValuePool&, const Values& parameters)> step) {
  const Tensor start = Tensor::FromInts(random.OneOf({DType::kI32, DType::kI64}), {}, {&first, 1});
  operands.insert(operands.begin(), random.OneIn(4) ? pool.Leaf(start) : pool.builder().Constant(start));
  const auto condition = [&](ValuePool& /*inner*/, const Values& state) { return Values{state[0] < end}; };
  const auto body = [&](ValuePool& inner, const Values& state) {
    Values next = step(inner, state);
    next.insert(next.begin(), state[0] + 1);
    return next;
  };
  const ComputationPtr test = Callee(operands, pool, random, condition);
  return pool.builder().While(test, Callee(operands, pool, random, body), operands);
}

void AddLoop(ValuePool& pool, Random& random, int depth) {
  Values operands(random.Between(1, 3));
  for (Value& operand : operands) operand = pool.Take(ir::kMovable, Need::kExact).value;
  const Values changing(operands.begin(), operands.begin() + random.Between(1, std::ssize(operands)));
  const int64_t first = random.Between(-1, 1);
  const Values results = CountedLoop(
      pool, random, first, random.Between(0, 4), operands,
      [&](ValuePool& inner, const Values& state) { return Mingle(inner, random, state, changing, depth); });
  for (const Value result : results) {
    if (!random.OneIn(4)) pool.Add({result});
  }
}

// A recurrent cell that reads one row of a sequence and writes one row of its output at each step.
void AddRecurrence(ValuePool& pool, Random& random) {
  const int64_t steps = random.Between(1, 6);
  const int64_t batch = random.Between(1, 3);
  const int64_t inputs = random.Between(1, 20);
  const int64_t units = random.Between(1, 40);
  // Weights this small keep errors from growing over the steps.
  const auto leaf = [&](const Dims& dims) {
    return pool.Leaf(random.Elements({DType::kF32, dims})) * 0.0625;
  };
  const Values operands = {leaf({batch, units}), pool.builder().Zeros(DType::kF32, {steps, batch, units}),
                           leaf({steps, batch, inputs}), leaf({inputs + units, units}), leaf({units})};
  const Values results =
      CountedLoop(pool, random, 0, steps, operands, [&](ValuePool& /*inner*/, const Values& p) {
        const Value time = random.OneIn(3) ? (steps - 1) - p[0] : p[0];
        const Value zero = ZerosLike(time);
        Check((time >= 0) & (time < steps), Code::kInvalidArgument, "there is no step {}", {time});
        const Value x = random.OneIn(2)
                            ? Gather(p[3], time)
                            : Squeeze(DynamicSlice(p[3], {time, zero, zero}, {1, batch, inputs}), 0);
        const Value sum = random.OneIn(2) ? MatMul(ir::Concat({x, p[1]}, 1), p[4]) + p[5]
                                          : MatMul(x, SliceAxis(p[4], 0, 0, inputs)) + p[5] +
                                                MatMul(p[1], SliceAxis(p[4], 0, inputs, units));
        const Value hidden = Tanh(sum);
        return Values{hidden, DynamicUpdateSlice(p[2], ExpandDims(hidden, 0), {time, zero, zero})};
      });
  pool.Add({results[random.Between(1, 2)], true, 1e-5});
}

void AddConditional(ValuePool& pool, Random& random, int depth) {
  Values operands(random.Between(1, 3));
  for (Value& operand : operands) operand = pool.Take(ir::kMovable, Need::kExact).value;
  std::vector<ComputationPtr> branches(random.Between(1, 3));
  for (ComputationPtr& branch : branches) {
    branch = Callee(operands, pool, random, [&](ValuePool& inner, const Values& parameters) {
      return Mingle(inner, random, parameters, operands, depth);
    });
  }
  const Value index = pool.Leaf(random.Integers({DType::kI32, {}}, -1, 3));
  for (const Value result : pool.builder().Conditional(index, branches, operands)) {
    if (!random.OneIn(4)) pool.Add({result});
  }
}

void AddCheck(ValuePool& pool, Random& random) {
  const Value x = pool.Take(kIntegers, Need::kExact).value;
  pool.Add({x});
  Check(random.OneIn(6) ? NotEqual(x, 3) : Equal(x, x), Code::kOutOfRange, "x{index} is {}", {x});
}

void AddStep(ValuePool& pool, Random& random, int depth) {
  const int64_t kind = random.Between(0, pool.is_callee() ? 17 : 32);
  if (kind < 9) return AddExactArithmetic(pool, random);
  if (kind < 13) return AddView(pool, random);
  if (kind < 16 || (kind < 18 && depth == kDeepestCall)) return AddCopy(pool, random);
  if (kind == 16) return AddLoop(pool, random, depth);
  if (kind == 17) return AddConditional(pool, random, depth);
  if (kind < 23) return AddRoundedArithmetic(pool, random);
  if (kind < 27) return AddReduction(pool, random);
  if (kind < 31) return AddProduct(pool, random);
  return kind == 31 ? AddRecurrence(pool, random) : AddCheck(pool, random);
}

struct Outcome {
  std::vector<Tensor> results;
  std::string error;
};

Outcome OutcomeOf(FunctionRef<std::vector<Tensor>()> run) {
  try {
    return {run()};
  } catch (const Error& error) {
    return {.error = fmt::format("{}: {}", CodeName(error.code()), error.message())};
  }
}

std::string Difference(const Outcome& actual, const Outcome& expected,
                       const std::vector<Tolerance>& tolerances) {
  if (actual.error != expected.error || actual.results.size() != expected.results.size()) {
    return fmt::format("got {} results and error '{}', expected {} and '{}'", actual.results.size(),
                       actual.error, expected.results.size(), expected.error);
  }
  for (size_t i = 0; i < expected.results.size(); ++i) {
    const auto verdict = TensorsAgree(actual.results[i], expected.results[i], tolerances[i]);
    if (!verdict) return fmt::format("result {}: {}", i, verdict.message());
  }
  return "";
}

}  // namespace

RandomCase RandomComputation(uint64_t seed, const RandomOptions& options) {
  Random random(seed);
  ValuePool pool(random, options.most_elements, false);
  for (int step = 0; step < options.steps; ++step) AddStep(pool, random, 0);
  return pool.Finish();
}

::testing::AssertionResult AgreesWithInterpreter(const RandomCase& test,
                                                 FunctionRef<std::vector<Tensor>()> run) {
  const Outcome expected = OutcomeOf([&] { return Interpret(*test.computation, test.arguments); });
  const std::string difference = Difference(OutcomeOf(run), expected, test.tolerances);
  if (difference.empty()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << difference << "\n"
                                       << Print(*test.computation, {.most_elements = 8});
}

}  // namespace millrace::testing
