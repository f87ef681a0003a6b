#include "gradients/scope.h"

namespace millrace::gradients {
namespace {

// They end recursion, and calls that multiply at every level. Keras nests one call for each level of layers.
constexpr int kMostCallDepth = 64;
constexpr int kMostBodies = 100'000;

// The lists among an op's inputs all have one length.
void InferAttrs(const OpDef& op, std::span<const Term> inputs, AttrMap& attrs) {
  const DTypes dtypes = DTypesOf(inputs);
  const size_t lists = std::count_if(op.inputs.begin(), op.inputs.end(), std::mem_fn(&ArgDef::is_list));
  std::span<const DType> rest = dtypes;
  for (const ArgDef& arg : op.inputs) {
    const size_t length = arg.is_list() ? (inputs.size() + lists - op.inputs.size()) / lists : 1;
    Invariant(length <= rest.size(), "a gradient rule gives an op all its inputs");
    InferAttrsFromArg(arg, rest.first(length), attrs);
    rest = rest.subspan(length);
  }
}

}  // namespace

Scope::Scope(Graph& graph, std::string prefix)
    : graph_(graph), prefix_(std::move(prefix)), first_id_(graph.num_nodes()) {}

Scope::Scope(Graph& body, Scope& caller) : Scope(body, "gradients") {
  outermost_ = caller.outermost_;
  depth_ = caller.depth_ + 1;
  Require(depth_ <= kMostCallDepth, "functions call each other more than {} deep", kMostCallDepth);
  if (++outermost_->bodies_ > kMostBodies) {
    Fail(Code::kResourceExhausted, "the gradient passes through more than {} calls", kMostBodies);
  }
}

std::string Scope::NewName(std::string_view op) {
  return graph_.UniqueName(subject_ != nullptr ? fmt::format("{}/{}_grad/{}", prefix_, subject_->name(), op)
                                               : fmt::format("{}/{}", prefix_, op));
}

Term Scope::Of(Output output) {
  if (!output.is_ref()) return {this, output};
  Term& read = reads_[output];
  if (!read) read = Op("Snapshot", {{this, output}});
  return read;
}

Term Scope::Result(Term gradient, Output x) {
  const auto read = reads_.find(x);
  if (read == reads_.end() && gradient.output.node->id() >= first_id_) return gradient;
  NodeSpec spec{NewName("Identity"), "Identity", {gradient.output}, {{"T", gradient.dtype()}}};
  if (read != reads_.end()) spec.control_inputs = {read->second.output.node};
  return {this, graph_.AddNode(std::move(spec))->output(0)};
}

Term Scope::Add(std::string_view op, std::span<const Term> inputs, AttrMap attrs, const Node* model) {
  const OpDef& schema = GetOpDef(op);
  InferAttrs(schema, inputs, attrs);
  if (model != nullptr) attrs = WithAttrsOf(*model, schema, std::move(attrs));
  return {this, graph_.AddNode({NewName(op), schema.name, OutputsOf(inputs), std::move(attrs)})->output(0)};
}

Terms Scope::AddCaller(std::string_view op, std::span<const Term> inputs, AttrMap attrs) {
  const Term first = Add(op, inputs, std::move(attrs));
  std::string folder = subject_ != nullptr ? graph_.ModelFolderOf(*subject_) : "";
  if (!folder.empty()) graph_.Confine(first.output.node->id(), std::move(folder));
  return Siblings(first);
}

Term Scope::Constant(const Tensor& value) {
  return Add("Const", {}, {{"value", value}, {"dtype", value.dtype()}});
}

Term Scope::Placeholder(DType dtype) { return Add("Placeholder", {}, {{"dtype", dtype}}); }

Term Scope::Filler(DType dtype) {
  return dtype == DType::kVariant ? Add("OptionalNone", {}, {}) : Constant(Tensor::Zeros(dtype, {}));
}

FunctionAttr Scope::Define(FunctionOutline outline) {
  FunctionLibrary& library = graph_.library();
  size_t number = library.size();
  while (library.Contains(fmt::format("{}_{}", outline.name, number))) ++number;
  outline.name = fmt::format("{}_{}", outline.name, number);
  library.Add(GraphToFunction(graph_, outline));
  return {outermost_->functions_.emplace_back(outline.name)};
}

void Scope::Commit() {
  for (const auto& change : std::exchange(deferred_, {})) change();
}

void Scope::Abandon() {
  graph_.Truncate(first_id_);
  for (const std::string& name : functions_) graph_.library().Remove(name);
}

std::vector<Output> OutputsOf(std::span<const Term> terms) {
  std::vector<Output> outputs;
  for (const Term term : terms) outputs.push_back(term.output);
  return outputs;
}

DTypes DTypesOf(std::span<const Term> terms) {
  DTypes dtypes;
  for (const Term term : terms) dtypes.push_back(term ? term.dtype() : DType::kInvalid);
  return dtypes;
}

Terms Siblings(Term term) {
  Terms all;
  for (int i = 0; i < term.output.node->num_outputs(); ++i) all.push_back(term.sibling(i));
  return all;
}

AttrMap WithAttrsOf(const Node& node, const OpDef& op, AttrMap attrs) {
  for (const auto& [name, value] : node.attrs()) {
    const bool applies = op.FindAttr(name) != nullptr || name == "_XlaMustCompile";
    if (applies && attrs.Find(name) == nullptr) attrs.Set(name, value);
  }
  return attrs;
}

Term Op(std::string_view op, std::initializer_list<Term> inputs) { return Op(op, inputs, {}); }

Term Op(std::string_view op, const Terms& inputs, AttrMap attrs) {
  return inputs[0].scope->Add(op, inputs, std::move(attrs));
}

Term Operand::Beside(Term other) const {
  return term_ ? term_ : other.scope->Constant(Tensor::FromDoubles(other.dtype(), {}, {&number_, 1}));
}

Term Binary(std::string_view op, Operand a, Operand b) {
  return Op(op, {a.Beside(b.term()), b.Beside(a.term())});
}

Term operator-(Term x) { return Op("Neg", {x}); }
Term operator+(Operand a, Operand b) { return Binary("AddV2", a, b); }
Term operator-(Operand a, Operand b) { return Binary("Sub", a, b); }
Term operator*(Operand a, Operand b) { return Binary("Mul", a, b); }
Term operator/(Operand a, Operand b) { return Binary("RealDiv", a, b); }

Term Select(Term condition, Operand if_true, Operand if_false) {
  return Op("SelectV2", {condition, if_true.Beside(if_false.term()), if_false.Beside(if_true.term())});
}

Term Conj(Term x) { return IsComplex(x.dtype()) ? Op("Conj", {x}) : x; }
Term Cast(Term x, DType dtype) { return x.dtype() == dtype ? x : Op("Cast", {x}, {{"DstT", dtype}}); }
Term ZerosLike(Term x) { return Op("ZerosLike", {x}); }

Term ZeroGradient(Term x, DType held) {
  return ZerosLike(x.dtype() == DType::kResource ? Op("ReadVariableOp", {x}, {{"dtype", held}}) : x);
}

Term Int(Term beside, int32_t value) { return beside.scope->Constant(Tensor::Scalar(value)); }
Term Shape(Term x) { return Op(x.dtype() == DType::kResource ? "VariableShape" : "Shape", {x}); }
Term LeadingSize(Term x) { return Op("GatherV2", {Shape(x), Int(x, 0), Int(x, 0)}); }

Term TrailingShape(Term x) {
  const auto vector = [&](int32_t value) { return x.scope->Constant(Tensor::Vector<int32_t>({value})); };
  return Op("Slice", {Shape(x), vector(1), vector(-1)});
}

Term ExpandDims(Term x, int axis) { return Op("ExpandDims", {x, Int(x, axis)}); }
Term SumLastAxis(Term x) { return Op("Sum", {x, Int(x, -1)}, {{"keep_dims", true}}); }

Term SumTo(Term gradient, Term x) {
  const Term shape = Shape(x);
  return Op("Reshape", {Op("Sum", {gradient, Op("BroadcastGradientArgs", {shape, Shape(gradient)})}), shape});
}

}  // namespace millrace::gradients
