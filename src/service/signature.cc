#include "loader/model.h"
#include "runtime/tracer.h"
#include "service/internals.h"

namespace millrace::service {
namespace {

using ir::Value;
using ops::VariablePtr;

// Traces a whole program, with every variable that it meets as a parameter.
class SignatureTracer final : public runtime::Tracer {
 public:
  explicit SignatureTracer(runtime::Engine& engine) : Tracer(engine) {}

  Tensor Known(Value value) override {
    if (!value.is_constant()) throw runtime::NeedsValue();
    return builder().Evaluate(value);
  }

  Value Read(const VariablePtr& variable) override { return ResourceOf(variable).current; }

  void Write(const VariablePtr& variable, Value value) override {
    Resource& resource = ResourceOf(variable);
    Require(value->type == resource.current->type, "cannot assign {} to the {} variable '{}'", value->type,
            resource.current->type, variable->name());
    resource.current = value;
    resource.is_written = true;
  }

  // Adds the inputs as parameters, and returns the outputs.
  ir::Values Trace(const runtime::Program& program, const std::vector<ir::Type>& inputs) {
    runtime::Environment environment = {program};
    for (int i = 0; i < std::ssize(inputs); ++i) environment.values[i] = {builder().Parameter(inputs[i])};
    for (const runtime::Step& step : program.steps) TraceOrExplain(environment, step);
    ir::Values outputs;
    for (const int result : program.results) {
      const ops::Expression expression = runtime::IsSlot(result) ? environment.values.at(result).expression
                                                                 : ExpressionOf(program.constants[~result]);
      const auto* value = std::get_if<Value>(&expression);
      if (value == nullptr)
        Fail(Code::kUnimplemented, "output {} is not an array of numbers", outputs.size());
      outputs.push_back(*value);
    }
    return outputs;
  }

  // Describes the resources, and adds the new value of each that was written to `results`.
  std::vector<SignatureComputation::Resource> ExportResources(ir::Values& results) const {
    std::vector<SignatureComputation::Resource> exported;
    for (const Resource& resource : resources_) {
      const int place = resource.is_written ? static_cast<int>(results.size()) : -1;
      exported.push_back({resource.variable->name(), ToLiteral(resource.initial), place});
      if (resource.is_written) results.push_back(resource.current);
    }
    return exported;
  }

 private:
  struct Resource {
    VariablePtr variable;
    Tensor initial;
    Value current;
    bool is_written = false;
  };

  Resource& ResourceOf(const VariablePtr& variable) {
    if (const auto found = places_.find(variable); found != places_.end()) return resources_[found->second];
    const Tensor initial = variable->Read().OnHost();
    if (IsObject(initial.dtype())) throw ops::NotLowerable();
    resources_.push_back({variable, initial, builder().Parameter(ir::TypeOf(initial))});
    places_[variable] = resources_.size() - 1;
    return resources_.back();
  }

  void TraceOrExplain(runtime::Environment& environment, const runtime::Step& step) {
    const char* reason = "it needs the host, as strings, tables, files and changing shapes do";
    try {
      if (!step.is_host_only()) return TraceStep(environment, step);
    } catch (const runtime::NeedsValue&) {
      reason = "a shape or a branch depends on a value that is known only at run time";
    } catch (const ops::NotLowerable&) {
      // The first reason stands.
    }
    throw ir::AtOrigin({Code::kUnimplemented, fmt::format("cannot be part of a computation: {}", reason)},
                       step.origin.get());
  }

  std::vector<Resource> resources_;
  std::unordered_map<VariablePtr, size_t> places_;
};

// One name and one type for each feed.
void DescribeInputs(const Signature& signature, const std::map<std::string, Ints>& input_dims,
                    std::vector<std::string>& names, std::vector<ir::Type>& types) {
  std::vector<PartialShape> shapes(signature.feeds.size());
  names.resize(shapes.size());
  for (size_t i = signature.inputs.size(); i-- > 0;) {
    names[signature.feed_indices[i]] = signature.inputs[i].key;
    shapes[signature.feed_indices[i]] = signature.inputs[i].shape;
  }
  for (const auto& [name, dims] : input_dims) {
    PartialShape& shape = shapes[signature.feed_indices[signature.InputIndex(name)]];
    Require(AreCompatible(shape, ToSizes(dims)), "the input '{}' has shape {}, not {}", name, shape,
            ToDims(dims));
    shape = ToDims(dims);
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    Require(shapes[i] && IsFullyKnown(*shapes[i]), "the input '{}' has shape {}, so its sizes must be given",
            names[i], shapes[i]);
    types.push_back({signature.feeds[i].dtype(), *shapes[i]});
  }
}

hlo::FunctionPtr AsFunction(const ir::ComputationPtr& computation) {
  const auto shapes_of = [](const hlo::Instructions& values) {
    std::vector<hlo::Shape> shapes;
    for (const ir::Instruction* value : values) {
      if (!kPlain.Has(value->type.dtype))
        Fail(Code::kUnimplemented, "a computation takes and gives numbers and bools, not {}",
             value->type.dtype);
      shapes.emplace_back(value->type);
    }
    return shapes;
  };
  return std::make_shared<const hlo::Function>(
      hlo::Function{.parameters = shapes_of(computation->parameters()),
                    .result = hlo::Shape::Tuple(shapes_of(computation->results())),
                    .computation = computation,
                    .arguments = computation->parameters(),
                    .reach = static_cast<int64_t>(computation->size())});
}

}  // namespace

SignatureComputation CompileSignature(const std::string& path, std::string_view name,
                                      const std::map<std::string, Ints>& input_dims) {
  return Guarded([&] {
    Model model(path);
    const Signature& signature = model.GetSignature(name);
    std::vector<std::string> inputs;
    std::vector<ir::Type> types;
    DescribeInputs(signature, input_dims, inputs, types);
    std::vector<std::string> outputs;
    for (const TensorInfo& output : signature.outputs) outputs.push_back(output.key);

    runtime::Engine& engine = model.session().engine();
    const std::unique_ptr<const runtime::Program> program = runtime::BuildProgram(
        runtime::Flatten(model.graph(), {signature.feeds, signature.fetches, signature.targets}), engine);
    SignatureTracer tracer(engine);
    ir::Values results = tracer.Trace(*program, types);
    std::vector<SignatureComputation::Resource> resources = tracer.ExportResources(results);
    return SignatureComputation{Internals::Make<Computation>(AsFunction(tracer.builder().Finish(results))),
                                std::move(inputs), std::move(outputs), std::move(resources)};
  });
}

}  // namespace millrace::service
