// What a program or a person hands over beside the model.

#include <sys/mman.h>
#include <unistd.h>

#include "checkpoint/slice.h"
#include "cli/input.h"
#include "cli/json_input.h"
#include "debug/dumper.h"
#include "graph/device_name.h"
#include "graph/import.h"
#include "ops/debug_dump.h"
#include "proto/api_def.h"
#include "proto/handle_data.h"
#include "proto/tensor_proto.h"
#include "proto/text_format.h"
#include "remote/worker/server.h"
#include "runtime/flat_graph.h"
#include "supervision.h"
#include "targets.h"

namespace millrace::fuzz {
namespace {

enum OptionField : uint32_t {
  kConfig = 1,
  kRunOptions,
  kServerDef,
  kOpDef,
  kApiDefs,
  kHandleData,
  kDeviceName,
  kSliceSpec,
};
enum InputField : uint32_t { kFile = 1, kDType, kShape, kResizes };

std::shared_ptr<Graph> SmallGraph() {
  static const std::string kWire = TextToWire(R"(
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "y" op: "Log" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
    node { name: "z" op: "AsString" input: "y" attr { key: "T" value { type: DT_FLOAT } } })",
                                              "GraphDef");
  const auto graph = std::make_shared<Graph>();
  ImportGraphDef(ParseGraphDef(kWire), *graph);
  return graph;
}

// The watches measure their tensors, and lose their URLs so that nothing is written.
void RunWith(const SessionConfig& config, std::string_view run_options) {
  DebugOptions options = ParseDebugOptions(run_options);
  for (TensorWatch& watch : options.watches) {
    for (const std::string& url : std::exchange(watch.urls, {})) ops::FolderOfDebugUrl(url);
  }
  Session session(SmallGraph(), config);
  const Output feeds[] = {session.graph()->GetOutput("x")};
  const Output fetches[] = {session.graph()->GetOutput("z")};
  const Tensor values[] = {Tensor::Vector<float>({-1, 0, 2})};
  Tensor results[1];
  session.Run(feeds, values, fetches, {}, results, ParseRunOptions(run_options),
              {{debug::StartDumping(session, {feeds, fetches, {}}, options)}});
}

void Document(const OpDef& op, std::string_view api_defs) {
  ApiDef api = DefaultApiDef(op);
  for (const ApiDef& changes : ParseApiDefsText(api_defs)) MergeApiDef(api, changes);
  RenameInDocs(api);
  Serialize(api);
}

void CutSlice(std::string_view text) {
  const std::optional<checkpoint::SliceSpec> spec = checkpoint::ParseSliceSpec(text);
  if (!spec) return;
  checkpoint::BoxOf(spec->slice, spec->whole);
  checkpoint::SliceKey("name", spec->slice);
}

}  // namespace

void Options(std::string_view input) {
  SessionConfig config;
  OpDef op;
  for (WireReader reader(input); reader.Next();) {
    const uint32_t field = reader.field();
    const std::string_view bytes = reader.Bytes();
    switch (field) {
      case kConfig: config = ParseSessionConfig(bytes); break;
      case kRunOptions: RunWith(config, bytes); break;
      case kServerDef: remote::OwnAddress(ParseServerDef(Serialize(ParseServerDef(bytes)))); break;
      case kOpDef: op = ParseOpDef(Serialize(ParseOpDef(bytes))); break;
      case kApiDefs: Document(op, bytes); break;
      case kHandleData: Serialize(ParseHandleData(bytes)); break;
      case kDeviceName: ParseDeviceName(ToString(ParseShortDeviceName(bytes))); break;
      case kSliceSpec: CutSlice(bytes); break;
      default: break;
    }
  }
}

void CommandInput(std::string_view input) {
  constexpr uint64_t kDTypeCount = 23;
  std::string_view bytes;
  DType dtype = DType::kF32;
  PartialShape shape;
  cli::ImageArguments images;
  for (WireReader reader(input); reader.Next();) {
    if (reader.field() == kFile) bytes = reader.Bytes();
    if (reader.field() == kDType) dtype = static_cast<DType>(1 + reader.Int() % kDTypeCount);
    if (reader.field() == kShape) shape = ParseShape(reader.Message());
    if (reader.field() == kResizes) images.resize = reader.Bool();
  }
  // A file without a name is JSON only if it is well formed and no string is wanted.
  Attempt([&] { cli::ParseJson(bytes, dtype); });
  static const int kFileInMemory = memfd_create("input", MFD_CLOEXEC);
  Invariant(ftruncate(kFileInMemory, 0) == 0 &&
                pwrite(kFileInMemory, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
            "the input fits in memory");
  cli::ReadInput(fmt::format("/proc/self/fd/{}", kFileInMemory), dtype, shape, images);
}

}  // namespace millrace::fuzz
