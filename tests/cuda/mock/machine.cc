#include "cuda/mock/machine.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace mock {
namespace {

struct Block {
  size_t bytes;
  // Null once it is freed. Its addresses are never given again.
  CUcontext context;
  char* pages;
  size_t page_bytes;
};

// Never destroyed, since clients call from their exit handlers.
struct Machine {
  std::recursive_mutex mutex;
  std::map<std::string, int> calls;
  std::map<const char*, Block> blocks;
};

Machine& TheMachine() {
  static auto* const kMachine = new Machine;
  return *kMachine;
}

size_t RoundUp(size_t bytes, size_t multiple) { return (bytes + multiple - 1) / multiple * multiple; }

const Block* BlockAround(const void* start, size_t bytes) {
  const auto* first = static_cast<const char*>(start);
  auto after = TheMachine().blocks.upper_bound(first);
  if (after == TheMachine().blocks.begin()) return nullptr;
  --after;
  return first + bytes <= after->first + after->second.bytes ? &after->second : nullptr;
}

void Protect(int access) {
  for (const auto& [start, block] : TheMachine().blocks) {
    if (block.context != nullptr) mprotect(block.pages, block.page_bytes, access);
  }
}

}  // namespace

int64_t Setting(const char* variable, int64_t otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::strtoll(text, nullptr, 10) : otherwise;
}

void Undefined(const std::string& what) {
  std::fprintf(stderr, "mock CUDA: %s\n", what.c_str());
  std::abort();
}

Call::Call(const char* name) : lock_(TheMachine().mutex) {
  static const pid_t kProcess = getpid();
  if (getpid() != kProcess) Undefined(std::string(name) + " was called in a forked child");
  ++TheMachine().calls[name];
}

std::vector<CUcontext>& ContextStack() {
  // Not an object, since the main thread's are destroyed before the exit handlers run.
  thread_local auto* const stack = new std::vector<CUcontext>;
  return *stack;
}

CUcontext CurrentContext() { return ContextStack().empty() ? nullptr : ContextStack().back(); }

void* Allocate(size_t bytes) {
  CUcontext context = CurrentContext();
  if (bytes > Setting("MOCK_CUDA_MEMORY", 1 << 30) - context->used_bytes) return nullptr;
  context->used_bytes += bytes;
  const size_t page = getpagesize();
  const size_t page_bytes = RoundUp(bytes, page);
  auto* pages = static_cast<char*>(
      mmap(nullptr, page_bytes + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (pages == MAP_FAILED) Undefined("the host is out of memory");
  std::memset(pages, 0xff, page_bytes);
  mprotect(pages, page_bytes + page, PROT_NONE);
  char* start = pages + page_bytes - RoundUp(bytes, 256);
  TheMachine().blocks[start] = {bytes, context, pages, page_bytes};
  return start;
}

bool Free(void* start) {
  const auto found = TheMachine().blocks.find(static_cast<char*>(start));
  if (found == TheMachine().blocks.end() || found->second.context != CurrentContext()) return false;
  Block& block = found->second;
  block.context->used_bytes -= block.bytes;
  block.context = nullptr;
  madvise(block.pages, block.page_bytes, MADV_DONTNEED);
  return true;
}

bool IsOnDevice(const void* start, size_t bytes) {
  const Block* block = BlockAround(start, bytes);
  return block != nullptr && block->context == CurrentContext();
}

bool IsForeign(const void* address) { return BlockAround(address, 1) != nullptr && !IsOnDevice(address, 1); }

CUresult Submit(CUstream stream, Work work) {
  if (CurrentContext() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (stream == nullptr) Undefined("the default stream is the host's");
  if (stream->context != CurrentContext()) return CUDA_ERROR_INVALID_HANDLE;
  if (stream->is_spoiled) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  if (stream->capture != nullptr) {
    stream->capture->nodes.push_back(std::move(work));
  } else {
    stream->waiting.push_back(std::move(work));
  }
  return CUDA_SUCCESS;
}

CUresult SubmitKernel(CUstream stream, Work work) {
  return Submit(stream, Setting("MOCK_CUDA_DRY", 0) == 1 ? [] {} : std::move(work));
}

void RunUntil(CUstream stream, size_t count) {
  if (stream->done >= count) return;
  Protect(PROT_READ | PROT_WRITE);
  for (; stream->done < count; ++stream->done) {
    stream->waiting.front()();
    stream->waiting.pop_front();
  }
  Protect(PROT_NONE);
}

}  // namespace mock

int mock_cuda_calls(const char* function) {
  const mock::Call call(__func__);
  return mock::TheMachine().calls[function];
}
