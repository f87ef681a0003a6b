#include "service/support.h"

namespace millrace::service {
namespace {

std::string Model(const std::string& name) { return MILLRACE_ROOT "/tests/data/" + name; }

std::vector<DataHandle> Arguments(Service& service, std::vector<Literal> inputs,
                                  const SignatureComputation& signature) {
  for (const SignatureComputation::Resource& resource : signature.resources)
    inputs.push_back(resource.initial_value);
  return service.DeconstructTuple(service.TransferToDevice(Literal::Tuple(inputs)));
}

TEST(Signature, TakesItsVariablesAsArguments) {
  const SignatureComputation affine = CompileSignature(Model("affine"), "", {{"x", {1, 3}}});
  ASSERT_EQ(affine.inputs, (std::vector<std::string>{"times", "x"}));
  ASSERT_EQ(affine.outputs, (std::vector<std::string>{"total", "y"}));
  EXPECT_EQ(affine.resources.size(), 2);
  Service service;
  const auto arguments =
      Arguments(service, {Literal::Scalar(2), Literal::Array<float>({1, 3}, {1, 0, 1})}, affine);
  const Literal result = service.TransferFromDevice(service.Execute(affine.computation, arguments));
  EXPECT_EQ(result.shape().ToString(), "(f32[], f32[1,2])");
  EXPECT_EQ(result.element(1).ToVector<float>(), (Floats{12.5, 15.5}));
}

TEST(Signature, GivesUpdatedVariablesAsResults) {
  const SignatureComputation train = CompileSignature(Model("trainable"));
  ASSERT_EQ(train.resources.size(), 2);
  Service service;
  std::vector<DataHandle> arguments = Arguments(service, {Vector({5, 10})}, train);
  Floats losses;
  for (int step = 0; step < 3; ++step) {
    const std::vector<DataHandle> results =
        service.DeconstructTuple(service.Execute(train.computation, arguments));
    losses.push_back(*service.TransferFromDevice(results[0]).data<float>());
    for (size_t i = 0; i < train.resources.size(); ++i) {
      const SignatureComputation::Resource& resource = train.resources[i];
      EXPECT_EQ(resource.updated_result, resource.name == "weights" ? 1 : -1);
      if (resource.updated_result >= 0) arguments[1 + i] = results[resource.updated_result];
    }
  }
  EXPECT_EQ(losses, (Floats{80, 20, 5}));
}

TEST(Signature, SaysWhatStandsInTheWay) {
  EXPECT_TRUE(IsRefused("'x' has shape [-1,3], so its sizes must be given",
                        [] { CompileSignature(Model("affine")); }));
  EXPECT_TRUE(IsRefused("not [1,4]", [] { CompileSignature(Model("affine"), "", {{"x", {1, 4}}}); }));
  EXPECT_TRUE(Throws(StatusCode::kNotFound, "'negate'", [] { CompileSignature(Model("affine"), "other"); }));
  EXPECT_TRUE(Throws(StatusCode::kUnimplemented, "LookupTableFind", [] {
    CompileSignature(Model("vocabulary"), "", {{"words", {2}}});
  }));
}

}  // namespace
}  // namespace millrace::service
