#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstring>
#include <memory>
#include <sstream>
#include <utility>

#include "cuda/mock/grid.h"
#include "cuda/mock/machine.h"

struct CUfunc_st {
  CUmodule module;
  size_t parameters;
  unsigned most_threads;
  bool has_barriers;
  void* code;
};

// Never deleted, so that a use after unloading can be told.
struct CUmod_st {
  CUcontext context;
  std::map<std::string, CUfunc_st> functions;
  void* library = nullptr;
  int file = -1;
};

struct CUevent_st {
  CUstream stream = nullptr;
  size_t count = 0;
};

struct CUgraphExec_st {
  std::shared_ptr<const std::vector<Work>> nodes;
};

namespace {

bool is_initialised = false;
std::array<CUctx_st, 8> contexts;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

// By the mode that each began with.
std::map<CUstream, CUstreamCaptureMode>& Captures() {
  static auto* const kCaptures = new std::map<CUstream, CUstreamCaptureMode>;
  return *kCaptures;
}

// Allocating, freeing and waiting spoil a capture in the global mode, unless the thread has left that mode.
bool SpoilsCapture() {
  bool spoils = false;
  for (const auto& [stream, mode] : Captures()) {
    if (mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == mode) spoils = stream->is_spoiled = true;
  }
  return spoils;
}

void* At(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

CUresult Copy(void* to, const void* from, size_t bytes, CUstream stream) {
  return mock::Submit(stream, [=] { std::memcpy(to, from, bytes); });
}

}  // namespace

#define REQUIRE(condition, error) \
  if (!(condition)) return CUDA_ERROR_##error
#define ENTER()                    \
  const mock::Call call(__func__); \
  REQUIRE(is_initialised, NOT_INITIALIZED)
#define ENTER_CONTEXT() \
  ENTER();              \
  REQUIRE(mock::CurrentContext() != nullptr, INVALID_CONTEXT)
#define ENTER_UNSAFE_CALL() \
  ENTER_CONTEXT();          \
  REQUIRE(!SpoilsCapture(), STREAM_CAPTURE_UNSUPPORTED)
#define SUCCEED_AFTER(statement) \
  statement;                     \
  return CUDA_SUCCESS

CUresult cuGetErrorName(CUresult error, const char** name) {
  SUCCEED_AFTER(*name = error == CUDA_ERROR_NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR");
}
CUresult cuGetErrorString(CUresult error, const char** text) { SUCCEED_AFTER(*text = "from the mock"); }
CUresult cuDriverGetVersion(int* version) { SUCCEED_AFTER(*version = 13000); }

// Devices and contexts

CUresult cuInit(unsigned flags) {
  const mock::Call call(__func__);
  REQUIRE(flags == 0, INVALID_VALUE);
  REQUIRE(mock::Setting("MOCK_CUDA_DEVICES", 1) > 0, NO_DEVICE);
  SUCCEED_AFTER(is_initialised = true);
}

CUresult cuDeviceGetCount(int* count) {
  ENTER();
  SUCCEED_AFTER(*count = static_cast<int>(mock::Setting("MOCK_CUDA_DEVICES", 1)));
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  ENTER();
  REQUIRE(ordinal >= 0 && ordinal < mock::Setting("MOCK_CUDA_DEVICES", 1), INVALID_DEVICE);
  SUCCEED_AFTER(*device = ordinal);
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  ENTER();
  SUCCEED_AFTER(std::strncpy(name, "Mock GPU", length));
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  ENTER();
  SUCCEED_AFTER(*bytes = mock::Setting("MOCK_CUDA_MEMORY", 1 << 30));
}

// An H100's.
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  ENTER();
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: SUCCEED_AFTER(*value = 1024);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: SUCCEED_AFTER(*value = 48 << 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: SUCCEED_AFTER(*value = 9);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: SUCCEED_AFTER(*value = 0);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: SUCCEED_AFTER(*value = CU_COMPUTEMODE_DEFAULT);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ENTER();
  SUCCEED_AFTER(*context = &contexts.at(device));
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  ENTER();
  SUCCEED_AFTER(*context = mock::CurrentContext());
}

CUresult cuCtxPushCurrent(CUcontext context) {
  ENTER();
  REQUIRE(context != nullptr, INVALID_CONTEXT);
  SUCCEED_AFTER(mock::ContextStack().push_back(context));
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  ENTER_CONTEXT();
  *context = mock::CurrentContext();
  SUCCEED_AFTER(mock::ContextStack().pop_back());
}

// Only its effect on captures.
CUresult cuCtxSynchronize() {
  ENTER_CONTEXT();
  for (const auto& [stream, mode] : Captures()) stream->is_spoiled = true;
  return Captures().empty() ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

// Memory

CUresult cuMemAlloc(CUdeviceptr* block, size_t bytes) {
  ENTER_UNSAFE_CALL();
  REQUIRE(bytes > 0, INVALID_VALUE);
  *block = reinterpret_cast<CUdeviceptr>(mock::Allocate(bytes));
  return *block != 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr block) {
  ENTER_UNSAFE_CALL();
  if (!mock::Free(At(block))) mock::Undefined("cuMemFree got no block of this context");
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** block, size_t bytes, unsigned flags) {
  ENTER_UNSAFE_CALL();
  SUCCEED_AFTER(*block = std::malloc(bytes));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  ENTER_CONTEXT();
  REQUIRE(mock::IsOnDevice(At(to), bytes), INVALID_VALUE);
  return Copy(At(to), from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER_CONTEXT();
  REQUIRE(mock::IsOnDevice(At(from), bytes), INVALID_VALUE);
  return Copy(to, At(from), bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER_CONTEXT();
  REQUIRE(mock::IsOnDevice(At(to), bytes) && mock::IsOnDevice(At(from), bytes), INVALID_VALUE);
  if (to < from + bytes && from < to + bytes) mock::Undefined("a copy overlaps itself");
  return Copy(At(to), At(from), bytes, stream);
}

// Streams and events

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  ENTER_CONTEXT();
  SUCCEED_AFTER(*stream = new CUstream_st{mock::CurrentContext()});
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER_UNSAFE_CALL();
  stream->is_spoiled = stream->capture != nullptr;
  REQUIRE(!stream->is_spoiled, STREAM_CAPTURE_UNSUPPORTED);
  SUCCEED_AFTER(mock::RunUntil(stream, stream->done + stream->waiting.size()));
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  ENTER_CONTEXT();
  SUCCEED_AFTER(*event = new CUevent_st);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER_CONTEXT();
  REQUIRE(stream->capture == nullptr, CAPTURED_EVENT);
  *event = {stream, stream->done + stream->waiting.size()};
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  ENTER_UNSAFE_CALL();
  if (event->stream != nullptr) mock::RunUntil(event->stream, event->count);
  return CUDA_SUCCESS;
}

// Graphs

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  ENTER();
  SUCCEED_AFTER(std::swap(*mode, thread_mode));
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  ENTER_CONTEXT();
  REQUIRE(stream != nullptr && stream->capture == nullptr, ILLEGAL_STATE);
  Captures()[stream] = mode;
  SUCCEED_AFTER(stream->capture = new CUgraph_st);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  ENTER_CONTEXT();
  REQUIRE(Captures().erase(stream) == 1, ILLEGAL_STATE);
  *graph = std::exchange(stream->capture, nullptr);
  if (!std::exchange(stream->is_spoiled, false)) return CUDA_SUCCESS;
  delete std::exchange(*graph, nullptr);
  return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long flags) {
  ENTER_CONTEXT();
  SUCCEED_AFTER(*ready = new CUgraphExec_st{std::make_shared<std::vector<Work>>(graph->nodes)});
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
  ENTER_CONTEXT();
  return mock::Submit(stream, [nodes = ready->nodes] {
    for (const Work& node : *nodes) node();
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  ENTER();
  SUCCEED_AFTER(delete graph);
}

CUresult cuGraphExecDestroy(CUgraphExec ready) {
  ENTER();
  SUCCEED_AFTER(delete ready);
}

// Kernels

CUresult cuModuleLoadData(CUmodule* loaded, const void* image) {
  ENTER_CONTEXT();
  const auto* next = static_cast<const char*>(image);
  auto module = std::make_unique<CUmod_st>(CUmod_st{mock::CurrentContext()});
  size_t library_bytes = 0;
  for (std::string name; name != ".";) {
    const char* end = std::strchr(next, '\n');
    REQUIRE(end != nullptr, INVALID_IMAGE);
    std::istringstream line(std::string(std::exchange(next, end + 1), end));
    CUfunc_st function = {module.get()};
    line >> name;
    if (name == ".") line >> library_bytes;
    if (line >> function.parameters >> function.most_threads >> function.has_barriers)
      module->functions[name] = function;
  }
  if (library_bytes > 0) {
    // The file stays open, since the loader would take another with its number for the same.
    module->file = memfd_create("kernels", MFD_CLOEXEC);
    REQUIRE(write(module->file, next, library_bytes) == library_bytes, OUT_OF_MEMORY);
    module->library = dlopen(("/proc/self/fd/" + std::to_string(module->file)).c_str(), RTLD_NOW);
    if (module->library == nullptr) mock::Undefined(dlerror());
    for (auto& [name, function] : module->functions) function.code = dlsym(module->library, name.c_str());
  }
  SUCCEED_AFTER(*loaded = module.release());
}

CUresult cuModuleUnload(CUmodule module) {
  ENTER_CONTEXT();
  if (module->library != nullptr) dlclose(module->library), close(module->file);
  SUCCEED_AFTER(module->context = nullptr);
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  ENTER_CONTEXT();
  REQUIRE(module->functions.contains(name), NOT_FOUND);
  SUCCEED_AFTER(*function = &module->functions[name]);
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  ENTER_CONTEXT();
  REQUIRE(function->module->context == mock::CurrentContext(), INVALID_HANDLE);
  REQUIRE(blocks >= 1 && blocks <= INT_MAX && threads >= 1 && threads <= function->most_threads,
          INVALID_VALUE);
  if (blocks_y * blocks_z * threads_y * threads_z != 1 || function->parameters > mock::kMostArguments)
    mock::Undefined("the mock cannot run such a launch");
  std::vector<uint64_t> arguments(function->parameters);
  for (size_t i = 0; i < arguments.size(); ++i) {
    std::memcpy(&arguments[i], parameters[i], sizeof(uint64_t));
    if (mock::IsForeign(At(arguments[i]))) mock::Undefined("a kernel got freed memory, or another device's");
  }
  return mock::SubmitKernel(stream, [=] {
    if (function->module->context == nullptr) mock::Undefined("a kernel was unloaded before it ran");
    auto& host = *static_cast<mock::KernelHost*>(dlsym(function->module->library, "mock_host"));
    mock::RunGrid(function->code, host, function->has_barriers, blocks, threads, arguments);
  });
}
