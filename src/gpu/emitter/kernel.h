#pragma once

#include <span>

#include "gpu/dialect.h"
#include "gpu/emitter/scalars.h"
#include "gpu/emitter/scope.h"
#include "gpu/emitter/writer.h"

namespace millrace::gpu {

using Names = std::vector<std::string>;

// One kernel while it is being written. A schedule says which thread works on which positions, and Element
// writes whatever it takes to have a value there. Nothing depends on the device, so all devices run the same
// source.
class Kernel : public Writer {
 public:
  explicit Kernel(Scope& scope) : scope_(scope) {}

  // From now on a thread works on this many neighbouring positions, and loads their elements together.
  void set_lanes(int64_t lanes) { lanes_ = lanes; }

  // The value of `x` at a row-major position, which must be in range.
  std::string Element(const Instruction* x, const Index& position);
  // For a member that the schedule works out.
  void Define(const Instruction* x, const Index& position, std::string value);

  std::string Load(const View& view, const Index& position);
  void Store(const View& view, std::span<const Index> positions, std::span<const std::string> values);
  void Store(const View& view, const Index& position, const std::string& value);
  // Computes and stores those of the group's outputs that have `size` elements. No other thread may have
  // these positions.
  void StoreOutputs(const Group& group, int64_t size, std::span<const Index> positions);

  // The name of an argument.
  std::string Pointer(const View& view);
  // An expression for a number that is handed over at the launch, so that kernels for other sizes are the
  // same.
  std::string Number(Address value);
  bool Reads(const View& view) const;

  std::string Shared(DType dtype, int64_t count);
  // Combines each value over `count` threads whose numbers are `stride` apart; both are powers of two. All
  // the threads of the block must come here, and all get their totals.
  Names CombineAcross(Names values, DType dtype, ir::Combiner combiner, int64_t count, int64_t stride);

  // Gives `size` positions to further threads of the grid, `lanes` to each.
  void ForEachPosition(int64_t size, int64_t lanes, FunctionRef<void(const Indices&)> body);
  void ForEachPosition(int64_t size, FunctionRef<void(const Index&)> body);

  // These add the step, and bind the outputs. The first is for the threads of ForEachPosition.
  void Launch(int64_t flops = 0) { Launch(CeilDiv(threads_, kBlockThreads), kBlockThreads, flops); }
  void Launch(int64_t blocks, int threads, int64_t flops);

 private:
  struct Argument {
    View view;
    // Whether a thread reads more than the positions at which it stores outputs.
    bool is_read_widely = false;
    const Group* reader = nullptr;
  };
  struct Output {
    const Instruction* x;
    const Group* group;
    View view;
  };

  size_t ArgumentFor(const View& view);
  void NoteRead(const View& view, const Index& position);
  View OutputFor(const Group& group, const Instruction* x);
  void Check(const Instruction* check, const Index& position);
  std::unique_ptr<const Failure> FailureOf(const Instruction& check);
  KernelSource Source(int threads) const;
  void AllowOverwrites() const;

  // elements.cc
  std::string Compute(const Instruction& x, const Index& position);
  std::string Arithmetic(const Instruction& x, const Index& position);
  std::string Concatenation(const Instruction& x, const Index& position);
  std::string Philox(const Instruction& x, const Index& position);

  Scope& scope_;
  std::vector<Argument> buffers_;
  std::vector<Address> numbers_;
  std::vector<Output> outputs_;
  std::vector<const Instruction*> checks_;
  // While outputs are being computed.
  const Group* own_group_ = nullptr;
  std::span<const Index> own_positions_;
  std::string declarations_;

  size_t shared_bytes_ = 0;
  int64_t lanes_ = 1;
  int64_t threads_ = 0;
  bool shuffles_ = false;
};

// The position in an array of `extents` under tap `tap` of the window at `place`. Padding and gaps are out of
// range.
Guarded UnderWindow(Writer& writer, const ir::Window& window, const Dims& extents, const Indices& place,
                    const Indices& tap);

// An index that is an element of `x`, clamped to [0, count).
Index Clamped(Kernel& kernel, const Instruction* x, const Index& position, int64_t count);

// The position in an array of `whole` of an element of a block, which starts at the last operands of `x`.
Index InDynamicBlock(Kernel& kernel, const Instruction& x, const Dims& whole, const Dims& block,
                     const Index& position);

// first, first + 1, ...
Indices Lanes(const Index& first, int64_t count);

}  // namespace millrace::gpu
