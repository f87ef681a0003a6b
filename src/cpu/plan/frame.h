#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "base/cancellation.h"
#include "base/tensor.h"
#include "base/workers.h"
#include "cpu/plan/layout.h"
#include "cpu/scratch.h"

namespace millrace::ir {
class CallListener;
}

namespace millrace::cpu {

class Replica;

// A position in a run's table of base addresses.
using BufferId = int32_t;
// Its base is 0, so that an offset in it is an absolute address. Constants live there.
inline constexpr BufferId kAbsolute = 0;
inline constexpr BufferId kArena = 1;
// Stands for a product's output that is never whole: a program is given each block where it happens to lie.
inline constexpr BufferId kCurrentBlock = 2;

struct Address {
  BufferId buffer = kAbsolute;
  int64_t offset = 0;  // In bytes.

  static Address Of(const void* pointer) { return {kAbsolute, reinterpret_cast<intptr_t>(pointer)}; }
  Address operator+(int64_t bytes) const { return {buffer, offset + bytes}; }
};

// A value as kernels are told of it.
struct View {
  DType dtype = DType::kInvalid;
  Address base;
  Layout layout;
  // The constant that starts at `base`, if it is one. It lives only while the plan is being built.
  const Tensor* literal = nullptr;

  const Dims& dims() const { return layout.dims; }
  int64_t size() const { return layout.size(); }
  int64_t element_size() const { return static_cast<int64_t>(ElementSize(dtype)); }
  int64_t byte_size() const { return size() * element_size(); }
  // Of the element whose index is all zeros.
  Address address() const { return base + layout.offset * element_size(); }
  View With(Layout other) const { return {dtype, base, std::move(other), literal}; }
};

// The state of one run.
struct Frame {
  intptr_t* bases;
  const Workers& workers;
  Scratch scratch;
  // Each worker keeps its own place for tiles from kernel to kernel, so that it stays in that core's cache.
  std::byte* tiles;
  int64_t tile_bytes;
  const Cancellation& cancellation;
  // Null unless the run is profiled. It is for the calling thread alone.
  ir::CallListener* listener = nullptr;
  // Null unless other threads run the same plan.
  Replica* replica = nullptr;
  // The position of the call that comes next. Loops and branches set it.
  size_t next = 0;

  std::byte* operator[](Address address) const { return At<std::byte>(address); }
  template <typename T>
  T* At(Address address) const {
    return reinterpret_cast<T*>(bases[address.buffer] + address.offset);
  }
  std::byte* TilesOf(int worker) const { return tiles + worker * tile_bytes; }
};

using Kernel = std::function<void(Frame&)>;

// A task should cost this many cycles at least: handing one to another core costs about a tenth of it, and
// its data has to follow.
inline constexpr int64_t kTaskCycles = 8192;

// Calls body(first, last, worker) on pieces of [0, count), whose items cost about `cycles` each.
template <typename Body>
void ForPieces(const Workers& workers, int64_t count, int64_t cycles, const Body& body) {
  if (workers.count() == 1 || static_cast<double>(count) * static_cast<double>(cycles) < 2 * kTaskCycles) {
    return body(int64_t{0}, count, 0);
  }
  // A few pieces for each worker even out their speeds.
  const int64_t pieces = std::min(count / CeilDiv(kTaskCycles, cycles), int64_t{8} * workers.count());
  const int64_t grain = CeilDiv(count, RoundUp(std::max<int64_t>(pieces, 1), workers.count()));
  workers.For(CeilDiv(count, grain), [&](int64_t piece, int worker) {
    body(piece * grain, std::min(count, (piece + 1) * grain), worker);
  });
}

}  // namespace millrace::cpu
