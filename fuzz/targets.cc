#include "targets.h"

#include <cstdlib>

#include "base/files.h"
#include "checkpoint/reader.h"
#include "cli/npy.h"
#include "cpu/compile.h"
#include "gradients/gradients.h"
#include "graph/export.h"
#include "graph/import.h"
#include "graph/shapes.h"
#include "hlo/import.h"
#include "hlo/stages.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "loader/model.h"
#include "ops/media/images.h"
#include "ops/media/wav.h"
#include "proto/example.h"
#include "supervision.h"

namespace millrace::fuzz {
namespace {

// A model's start runs before its session can be guarded.
SessionConfig Config() { return {.intra_op_threads = 1, .operation_timeout_ms = 5000}; }

// The input is a message that maps file names to their contents.
void Unpack(std::string_view input, MemoryFolder& folder) {
  for (WireReader reader(input); reader.Next();) {
    const WireReader::Entry file = reader.MapEntry();
    folder.Add(file.key, file.value.rest());
  }
}

void RunSignature(Model& model, const Signature& signature) {
  std::vector<NamedTensor> inputs;
  for (const TensorInfo& input : signature.inputs) {
    Dims dims = input.shape.value_or(Dims{2});
    std::replace(dims.begin(), dims.end(), kUnknownDim, int64_t{2});
    inputs.push_back({input.key, Tensor::Zeros(input.dtype, dims)});
  }
  model.UnsupportedOps(signature);
  model.Run(signature, inputs);
}

void LoadAndRun(const std::string& path) {
  Model model(path, {.config = Config()});
  Attempt([&] { model.weight_sizes(); });
  Attempt([&] { ParseGraphDef(Serialize(ToGraphDef(model.graph()))); });
  Watchdog::Guard(model.session(), [&] {
    for (const Signature& signature : model.signatures()) Attempt([&] { RunSignature(model, signature); });
  });
}

void FrozenGraph(std::string_view input) {
  MemoryFolder folder;
  Unpack(input, folder);
  const std::string binary = folder.path() + "/graph.pb";
  LoadAndRun(FileExists(binary) ? binary : binary + "txt");
}

void SavedModelFolder(std::string_view input) {
  MemoryFolder folder;
  Unpack(input, folder);
  LoadAndRun(folder.path());
}

void Checkpoint(std::string_view input) {
  MemoryFolder folder;
  Unpack(input, folder);
  const checkpoint::Reader reader(folder.path() + "/saved");
  for (const std::string_view name : reader.Names()) {
    Attempt([&] { reader.Read(name); });
    const Dims& dims = reader.Get(name).dims;
    checkpoint::Request middle = {name, checkpoint::SliceSpec{.whole = dims}};
    for (const int64_t size : dims) {
      middle.part->slice.starts.push_back(size / 3);
      middle.part->slice.lengths.push_back(size / 2);
    }
    Attempt([&] { reader.Read({&middle, 1}, Workers(1)); });
  }
}

void Example(std::string_view input) {
  const auto read = [](const Feature& feature) {
    if (feature.dtype() != DType::kInvalid) feature.CopyTo(Tensor(feature.dtype(), {feature.size()}), 0);
  };
  ForEachFeature(input, [&](std::string_view, std::string_view message) { read(Feature(message)); });
  ForEachFeatureList(input, [&](std::string_view, std::string_view message) {
    std::vector<Feature> steps;
    ParseFeatureList(message, steps);
    std::for_each(steps.begin(), steps.end(), read);
  });
}

void Wav(std::string_view input) { ops::DecodeWav(ops::EncodeWav(ops::DecodeWav(input))); }

void Image(std::string_view input) {
  // Every decoder ignores a last byte that it does not need, so that one chooses the options.
  const int choice = input.empty() ? 0 : static_cast<uint8_t>(input.back());
  const int channels = choice % 5;
  const bool flag = choice / 5 % 2 == 1;
  switch (ops::FormatOfImage(input)) {
    case ops::ImageFormat::kPng: ops::DecodePng(input, channels, flag ? DType::kU16 : DType::kU8); break;
    case ops::ImageFormat::kGif: ops::DecodeGif(input, flag); break;
    case ops::ImageFormat::kJpeg:
      ops::JpegDims(input);
      ops::DecodeJpeg(
          input, {.channels = channels % 2 * channels, .ratio = 1 << choice / 64, .allow_truncated = flag});
      break;
    default: ops::DecodeBmp(input, channels);
  }
}

void Npy(std::string_view input) { cli::ParseNpy(std::string(input)); }

void RunOnZeros(const ir::ComputationPtr& computation) {
  ir::Verify(*computation);
  std::vector<Tensor> zeros;
  for (const ir::Instruction* parameter : computation->parameters())
    zeros.push_back(Tensor::Zeros(parameter->type.dtype, parameter->type.dims));
  std::vector<const Tensor*> arguments;
  for (const Tensor& tensor : zeros) arguments.push_back(&tensor);
  std::vector<Tensor> results(computation->results().size());
  cpu::Compile(computation, {Workers(1)})->Run(arguments, results, {&Watchdog::stop_requested()});
}

// Both readers of the text: that of JAX's modules, and that of the IR's own dumps.
void Hlo(std::string_view input) {
  Attempt([&] { RunOnZeros(ir::Parse(input)); });
  const hlo::FunctionPtr function = hlo::Import(input, input.find("replica") != input.npos ? 2 : 1);
  for (const hlo::Stage& stage : hlo::CutIntoStages(*function).stages) {
    if (stage.computation) RunOnZeros(stage.computation);
  }
}

std::vector<Output> OutputsOf(const Node& node) {
  std::vector<Output> outputs;
  for (int i = 0; i < node.num_outputs(); ++i) outputs.push_back(node.output(i));
  return outputs;
}

void AddGradientsOfLast(Graph& graph) {
  std::vector<Output> constants;
  for (const Node* node : graph.nodes()) {
    if (node->op() == "Const" && IsFloat(node->output(0).dtype())) constants.push_back(node->output(0));
  }
  if (!constants.empty()) AddGradients(graph, "", OutputsOf(*graph.nodes().back()), constants);
}

// Runs each node that nothing reads, in order, so that one may use the state that another left.
bool RunEnds(const std::shared_ptr<Graph>& graph, bool feeds_constants) {
  std::vector<Output> feeds;
  std::vector<Tensor> values;
  for (const Node* node : graph->nodes()) {
    if (!feeds_constants || node->op() != "Const") continue;
    values.push_back(node->attrs().Get("value").AsTensor());
    feeds.push_back(node->output(0));
  }
  Session session(graph, Config());
  bool all_ran = true;
  Watchdog::Guard(session, [&] {
    for (const Node* node : graph->nodes()) {
      if (Watchdog::stop_requested() || node->op() == "Const" || !graph->Consumers(*node).empty()) continue;
      std::vector<Tensor> results(node->num_outputs());
      all_ran &= Attempt([&] { session.Run(feeds, values, OutputsOf(*node), {&node, 1}, results); });
    }
  });
  return all_ran;
}

// The input is a GraphDef. Its ops are asked for their shapes, and run on constant and on fed operands.
void Ops(std::string_view input) {
  const auto graph = std::make_shared<Graph>();
  ImportGraphDef(ParseGraphDef(input), *graph);
  for (const Node* node : graph->nodes()) Attempt([&] { graph->shapes().Check(*node); });
  if (input.size() % 4 == 0) Attempt([&] { AddGradientsOfLast(*graph); });
  const MemoryFolder nothing;
  graph->Confine(0, nothing.path());
  RunEnds(graph, false);
  Require(RunEnds(graph, true), "a run failed");
}

constexpr Target kTargets[] = {
    {"ops", Ops},
    {"graph", FrozenGraph},
    {"saved_model", SavedModelFolder},
    {"checkpoint", Checkpoint},
    {"example", Example},
    {"wav", Wav},
    {"image", Image},
    {"npy", Npy},
    {"hlo", Hlo},
    {"cluster", Cluster},
    {"options", Options},
    {"command_input", CommandInput},
};

}  // namespace

bool Target::Try(std::string_view input) const {
  // Every graph is confined to a folder in memory, and these would widen that.
  setenv("MILLRACE_ALLOW_FED_PATHS", "0", 1);
  unsetenv("MILLRACE_ALLOW_PATHS");
  const Watchdog watchdog;
  return Attempt([&] { run(input); });
}

std::span<const Target> Targets() { return kTargets; }

}  // namespace millrace::fuzz
