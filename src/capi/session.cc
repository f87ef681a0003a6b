// Making, running and closing sessions.

#include "capi/session.h"

#include <cstring>
#include <unordered_set>

#include "capi/devices.h"
#include "capi/tensor.h"
#include "debug/check_numerics.h"
#include "debug/run_options.h"
#include "runtime/engine.h"

using namespace millrace;
using namespace millrace::capi;

namespace {

// For TF_Reset. Never destroyed, since sessions may be deleted while the process exits.
struct LiveSessions {
  std::mutex mutex;
  std::unordered_set<TF_Session*> sessions;

  static LiveSessions& Get() {
    static auto& live = *new LiveSessions;
    return live;
  }
};

// A run's tensors. Most runs have few, and then no allocation.
class TensorArray {
 public:
  explicit TensorArray(size_t count) : more_(count > kInline ? count : 0), count_(count) {
    if (more_.empty()) std::uninitialized_default_construct_n(few_, count_);
  }
  ~TensorArray() {
    if (more_.empty()) std::destroy_n(few_, count_);
  }
  TensorArray(const TensorArray&) = delete;
  TensorArray& operator=(const TensorArray&) = delete;

  std::span<Tensor> all() { return {more_.empty() ? few_ : more_.data(), count_}; }

 private:
  static constexpr size_t kInline = 16;

  union {
    Tensor few_[kInline];
  };
  std::vector<Tensor> more_;
  size_t count_;
};

using RunFunction = FunctionRef<void(std::span<const Tensor> values, std::span<Tensor> results)>;

// Most models have one input and one output, and those need not be copied or moved.
TF_Tensor* RunInPlace(const TF_Tensor& input, RunFunction run) {
  std::unique_ptr<TF_Tensor> output(new TF_Tensor);
  run({&input.tensor, 1}, {&output->tensor, 1});
  return output.release();
}

// Passes a client's inputs to `run`, and its results back: all of them, or nulls. The outputs are written
// last, since a client may pass one array as both.
void RunWithTensors(TF_Tensor* const* input_values, int num_inputs, std::span<TF_Tensor*> outputs,
                    RunFunction run) {
  size_t made = 0;
  try {
    const std::span<TF_Tensor* const> inputs = ArrayOf(input_values, num_inputs);
    if (inputs.size() == 1 && outputs.size() == 1 && IsFitForCore(inputs[0])) {
      outputs[0] = RunInPlace(*inputs[0], run);
      return;
    }
    TensorArray tensors(inputs.size() + outputs.size());
    const std::span<Tensor> values = tensors.all().first(inputs.size());
    const std::span<Tensor> results = tensors.all().last(outputs.size());
    std::transform(inputs.begin(), inputs.end(), values.begin(), ShareTensor);
    run(values, results);
    for (; made < outputs.size(); ++made) outputs[made] = new TF_Tensor{std::move(results[made])};
  } catch (...) {
    std::for_each_n(outputs.begin(), made, TF_DeleteTensor);
    std::fill(outputs.begin(), outputs.end(), nullptr);
    throw;
  }
}

Session& SessionOf(TF_Session* session) { return *Deref(session, "session").session; }

std::shared_ptr<PartialRun> FindPartialRun(TF_Session& session, std::string_view handle) {
  const std::lock_guard lock(session.mutex);
  const auto found = session.partial_runs.find(handle);
  Require(found != session.partial_runs.end(), "Must run 'setup' before performing partial runs!");
  return found->second.run;
}

// Forgets a partial run with its last part.
void CountOffPart(TF_Session& session, std::string_view handle, int64_t names_used) {
  const std::lock_guard lock(session.mutex);
  const auto found = session.partial_runs.find(handle);
  if (found != session.partial_runs.end() && (found->second.names_left -= names_used) <= 0)
    session.partial_runs.erase(found);
}

}  // namespace

SessionConfig millrace::capi::ConfigOf(const TF_SessionOptions* options) {
  if (options == nullptr) return {};
  if (!options->target.empty()) {
    Fail(Code::kUnimplemented, "sessions run in this process only, so the target must be empty, not '{}'",
         options->target);
  }
  return options->config;
}

TF_Session::TF_Session(std::shared_ptr<Session> session) : session(std::move(session)) {
  debug::CheckNumericsIfAsked(this->session->engine());
  const std::lock_guard lock(LiveSessions::Get().mutex);
  LiveSessions::Get().sessions.insert(this);
}

TF_Session::~TF_Session() {
  const std::lock_guard lock(LiveSessions::Get().mutex);
  LiveSessions::Get().sessions.erase(this);
}

TF_SessionOptions* TF_NewSessionOptions() { return new (std::nothrow) TF_SessionOptions; }
void TF_DeleteSessionOptions(TF_SessionOptions* options) { delete options; }

void TF_SetConfig(TF_SessionOptions* options, const void* proto, size_t proto_len, TF_Status* status) {
  Guard(status, [&] { Deref(options, "options").config = ParseSessionConfig(BytesOf(proto, proto_len)); });
}

void TF_SetTarget(TF_SessionOptions* options, const char* target) {
  Guard(nullptr, [&] { options->target = TextOf(target); });
}

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* opts, TF_Status* status) {
  return Guard(status, [&] {
    return new TF_Session(std::make_shared<Session>(Deref(graph, "graph").graph, ConfigOf(opts)));
  });
}

void TF_CloseSession(TF_Session* session, TF_Status* status) {
  Guard(status, [&] { SessionOf(session).Close(); });
}

void TF_DeleteSession(TF_Session* session, TF_Status* status) {
  Guard(status, [&] { delete session; });
}

void TF_ExtendSession(TF_Session* /*session*/, TF_Status* status) { SetOk(status); }

void TF_Reset(const TF_SessionOptions* opt, const char** /*containers*/, int /*ncontainers*/,
              TF_Status* status) {
  Guard(status, [&] {
    ConfigOf(opt);
    const std::lock_guard lock(LiveSessions::Get().mutex);
    for (TF_Session* session : LiveSessions::Get().sessions) session->session->Close();
  });
}

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status) {
  return Guard(status,
               [&] { return new TF_DeviceList{eager::AttributesOf(SessionOf(session).engine().devices())}; });
}

void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int ninputs, const TF_Output* outputs,
                   TF_Tensor** output_values, int noutputs, const TF_Operation* const* target_opers,
                   int ntargets, TF_Buffer* run_metadata, TF_Status* status) {
  const auto run = [&](std::span<const Tensor> values, std::span<Tensor> results) {
    Require(run_metadata == nullptr || run_metadata->data == nullptr,
            "Passing non-empty run_metadata is invalid.");
    const auto feeds = OutputsOf(inputs, ninputs);
    const auto fetches = OutputsOf(outputs, noutputs);
    const auto targets = NodesOf(target_opers, ntargets);
    if (run_options == nullptr && run_metadata == nullptr)
      return SessionOf(session).Run(feeds, values, fetches, targets, results);
    const std::string metadata =
        debug::RunWithOptions(SessionOf(session), run_options != nullptr ? BytesOf(run_options) : "", feeds,
                              values, fetches, targets, results);
    if (run_metadata != nullptr) FillBuffer(run_metadata, metadata);
  };
  Guard(status, [&] { RunWithTensors(input_values, ninputs, ArrayOf(output_values, noutputs), run); });
}

void TF_SessionPRunSetup(TF_Session* session, const TF_Output* inputs, int ninputs, const TF_Output* outputs,
                         int noutputs, const TF_Operation* const* target_opers, int ntargets,
                         const char** handle, TF_Status* status) {
  Guard(status, [&] {
    Deref(handle, "handle") = nullptr;
    auto run = std::make_shared<PartialRun>(SessionOf(session), OutputsOf(inputs, ninputs),
                                            OutputsOf(outputs, noutputs), NodesOf(target_opers, ntargets));
    const std::lock_guard lock(session->mutex);
    const std::string name =
        fmt::format("{};{}", static_cast<void*>(session), session->partial_runs_started++);
    session->partial_runs[name] = {std::move(run), int64_t{ninputs} + noutputs + ntargets};
    *handle = std::strcpy(new char[name.size() + 1], name.c_str());
  });
}

void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* inputs,
                    TF_Tensor* const* input_values, int ninputs, const TF_Output* outputs,
                    TF_Tensor** output_values, int noutputs, const TF_Operation* const* target_opers,
                    int ntargets, TF_Status* status) {
  const auto run = [&](std::span<const Tensor> values, std::span<Tensor> results) {
    FindPartialRun(Deref(session, "session"), TextOf(handle))
        ->Run(OutputsOf(inputs, ninputs), values, OutputsOf(outputs, noutputs),
              NodesOf(target_opers, ntargets), results);
    CountOffPart(*session, handle, int64_t{ninputs} + noutputs + ntargets);
  };
  Guard(status, [&] { RunWithTensors(input_values, ninputs, ArrayOf(output_values, noutputs), run); });
}

void TF_DeletePRunHandle(const char* handle) { delete[] handle; }
