// Times any libtensorflow as a C program sees it, and prints the figures as JSON.
//
//   bench_timer LIBRARY chain SECONDS
//   bench_timer LIBRARY model SECONDS THREADS CALLERS FOLDER FEED FETCH ANSWER_FILE SIZE... <INPUT
//
// A model's input and its first answer are raw floats.

#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <future>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

namespace {

void* library = nullptr;

[[noreturn]] void Fail(const char* message) {
  std::fprintf(stderr, "%s\n", message);
  std::_Exit(1);
}

// A function of the library, looked up once.
#define API(name)                                                                     \
  [] {                                                                                \
    static auto* function = reinterpret_cast<decltype(&name)>(dlsym(library, #name)); \
    return function;                                                                  \
  }()

TF_Status* Status() {
  thread_local TF_Status* status = API(TF_NewStatus)();
  return status;
}

void Check() {
  if (API(TF_GetCode)(Status()) != TF_OK) Fail(API(TF_Message)(Status()));
}

double NowMs() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

double MedianMs(const std::function<void()>& call, double seconds) {
  // Short calls are timed in groups, which hides the clock and keeps the samples out of the peak memory.
  int group = 0;
  const double warm = NowMs() + 250 * seconds;
  do call(), ++group;
  while (NowMs() < warm);
  group = 1 + group / 1000;

  std::vector<double> times;
  for (const double end = NowMs() + 1000 * seconds; times.size() < 3 || NowMs() < end;) {
    const double start = NowMs();
    for (int i = 0; i < group; ++i) call();
    times.push_back((NowMs() - start) / group);
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

// Wall time over the calls that all the callers finish in it.
double SharedMs(const std::function<void()>& call, double seconds, int callers) {
  const double start = NowMs();
  const auto calls_per_ms = [&] {
    double calls = 0;
    for (; NowMs() < start + 1000 * seconds; ++calls) call();
    return calls / (NowMs() - start);
  };
  std::vector<std::future<double>> rates(callers);
  for (auto& rate : rates) rate = std::async(std::launch::async, calls_per_ms);
  double total = 0;
  for (auto& rate : rates) total += rate.get();
  return 1 / total;
}

// getrusage would count what the parent held before exec.
double PeakMb() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes / 1024;
}

std::span<float> Floats(TF_Tensor* tensor) {
  return {static_cast<float*>(API(TF_TensorData)(tensor)), API(TF_TensorByteSize)(tensor) / sizeof(float)};
}

TF_Tensor* NewFloats(const std::vector<int64_t>& dims) {
  size_t bytes = sizeof(float);
  for (const int64_t size : dims) bytes *= size;
  return API(TF_AllocateTensor)(TF_FLOAT, dims.data(), static_cast<int>(dims.size()), bytes);
}

TF_Output Port(TF_Graph* graph, const std::string& name) {
  const size_t colon = name.find(':');
  return {API(TF_GraphOperationByName)(graph, name.substr(0, colon).c_str()),
          std::stoi(name.substr(colon + 1))};
}

TF_Session* Load(const std::string& folder, TF_Graph* graph, char threads) {
  const char config[] = {2 << 3, threads, 5 << 3, threads};  // The intra-op and inter-op thread counts.
  TF_SessionOptions* options = API(TF_NewSessionOptions)();
  API(TF_SetConfig)(options, config, sizeof(config), Status());
  const char* tag = "serve";
  TF_Session* session =
      API(TF_LoadSessionFromSavedModel)(options, nullptr, folder.c_str(), &tag, 1, graph, nullptr, Status());
  Check();
  return session;
}

void TimeModel(std::span<const std::string> arguments, double seconds, double start_ms) {
  std::vector<int64_t> dims;
  for (const std::string& size : arguments.subspan(6)) dims.push_back(std::stoll(size));
  TF_Tensor* input = NewFloats(dims);
  const double before_input = NowMs();
  const std::span<float> x = Floats(input);
  if (std::fread(x.data(), sizeof(float), x.size(), stdin) != x.size()) Fail("the input is too short");
  start_ms += NowMs() - before_input;

  TF_Graph* graph = API(TF_NewGraph)();
  TF_Session* session = Load(arguments[2], graph, static_cast<char>(std::stoi(arguments[0])));
  const TF_Output feed = Port(graph, arguments[3]);
  const TF_Output fetch = Port(graph, arguments[4]);
  const auto run = [&] {
    TF_Tensor* output = nullptr;
    API(TF_SessionRun)(session, nullptr, &feed, &input, 1, &fetch, &output, 1, nullptr, 0, nullptr, Status());
    Check();
    return output;
  };
  TF_Tensor* first = run();
  const double cold_ms = NowMs() - start_ms;
  const std::span<float> y = Floats(first);
  std::ofstream(arguments[5], std::ios::binary).write(reinterpret_cast<char*>(y.data()), std::ssize(y) * 4);
  API(TF_DeleteTensor)(first);

  const auto call = [&] { API(TF_DeleteTensor)(run()); };
  const int callers = std::stoi(arguments[1]);
  if (callers > 1) SharedMs(call, seconds / 4, callers);
  const double ms = callers > 1 ? SharedMs(call, seconds, callers) : MedianMs(call, seconds);
  std::printf("{\"ms\": %g, \"cold_ms\": %g, \"peak_mb\": %g}\n", ms, cold_ms, PeakMb());
}

TFE_TensorHandle* Apply(TFE_Context* context, const char* name, TFE_TensorHandle* a, TFE_TensorHandle* b) {
  TFE_Op* op = API(TFE_NewOp)(context, name, Status());
  for (TFE_TensorHandle* input : {a, b}) API(TFE_OpAddInput)(op, input, Status());
  TFE_TensorHandle* result = nullptr;
  int count = 1;
  API(TFE_Execute)(op, &result, &count, Status());
  Check();
  API(TFE_DeleteOp)(op);
  return result;
}

// Ten elementwise ops on a million floats in async mode, each handle deleted once it has been used.
void TimeChain(double seconds) {
  TFE_ContextOptions* options = API(TFE_NewContextOptions)();
  API(TFE_ContextOptionsSetAsync)(options, 1);
  TFE_Context* context = API(TFE_NewContext)(options, Status());
  TF_Tensor* halves = NewFloats({1'000'000});
  std::ranges::fill(Floats(halves), 0.5F);
  TFE_TensorHandle* x = API(TFE_NewTensorHandle)(halves, Status());
  const auto chain = [&] {
    TFE_TensorHandle* y = x;
    for (int i = 0; i < 10; ++i) {
      TFE_TensorHandle* used = std::exchange(y, Apply(context, i % 2 == 0 ? "AddV2" : "Mul", y, x));
      if (used != x) API(TFE_DeleteTensorHandle)(used);
    }
    TF_Tensor* result = API(TFE_TensorHandleResolve)(y, Status());
    Check();
    if (Floats(result).back() != 0.5F) Fail("the chain's answer is wrong");
    API(TF_DeleteTensor)(result);
    API(TFE_DeleteTensorHandle)(y);
  };
  std::printf("{\"ms\": %g}\n", MedianMs(chain, seconds));
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool is_chain = argc == 4 && arguments[1] == "chain";
  if (!is_chain && argc < 10) Fail("bench/timer.cc describes the arguments");
  const double start_ms = NowMs();
  library = dlopen(argv[1], RTLD_NOW);
  if (library == nullptr) Fail(dlerror());
  const double seconds = std::stod(arguments[2]);
  is_chain ? TimeChain(seconds) : TimeModel(std::span(arguments).subspan(3), seconds, start_ms);
  std::fflush(stdout);
  std::_Exit(0);  // TensorFlow's threads are still running.
}
