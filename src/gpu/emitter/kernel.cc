#include "gpu/emitter/kernel.h"

#include <algorithm>
#include <bit>

namespace millrace::gpu {
namespace {

int64_t MostLanes(const View& view, int64_t lanes) {
  return std::min(lanes, kVectorBytes / view.element_size());
}

// Whatever a kernel reads from memory is clamped before it serves as an index, so ranges prove every access.
void RequireInside(const View& view, const Index& position) {
  Invariant(position.min() >= 0 && position.max() < view.size(), "a kernel stays inside its buffers");
}

bool IsAlignedRun(std::span<const Index> positions) {
  const auto count = std::ssize(positions);
  const Indices run = Lanes(positions[0], count);
  return positions[0] % count == 0 && std::equal(run.begin(), run.end(), positions.begin());
}

}  // namespace

Indices Lanes(const Index& first, int64_t count) {
  Indices lanes;
  for (int64_t lane = 0; lane < count; ++lane) lanes.push_back(first + lane);
  return lanes;
}

size_t Kernel::ArgumentFor(const View& view) {
  const auto found = std::find_if(buffers_.begin(), buffers_.end(), [&](const Argument& argument) {
    const View& other = argument.view;
    return other.base.buffer == view.base.buffer && other.base.offset == view.base.offset &&
           other.dtype == view.dtype;
  });
  if (found != buffers_.end()) return found - buffers_.begin();
  buffers_.push_back({view});
  return buffers_.size() - 1;
}

std::string Kernel::Pointer(const View& view) { return fmt::format("p{}", ArgumentFor(view)); }

std::string Kernel::Number(Address value) {
  numbers_.push_back(value);
  return fmt::format("n{}", numbers_.size() - 1);
}

bool Kernel::Reads(const View& view) const {
  return std::any_of(buffers_.begin(), buffers_.end(), [&](const Argument& argument) {
    return view.literal == nullptr && argument.view.base.buffer == view.base.buffer;
  });
}

void Kernel::NoteRead(const View& view, const Index& position) {
  RequireInside(view, position);
  Argument& argument = buffers_[ArgumentFor(view)];
  const bool is_own = std::count(own_positions_.begin(), own_positions_.end(), position) > 0;
  argument.is_read_widely |= !is_own || (argument.reader != nullptr && argument.reader != own_group_);
  argument.reader = own_group_;
}

// Each lane asks for the aligned pack that holds its element, and the writer sees that neighbours ask for the
// same. That serves any order of the lanes, a reversed one included.
std::string Kernel::Load(const View& view, const Index& position) {
  const std::string pointer = Pointer(view);
  NoteRead(view, position);
  const std::string_view type = TypeName(view.dtype);
  for (int64_t width = MostLanes(view, lanes_); width > 1 && position.step() > 0; width /= 2) {
    if (position.step() % width != 0) continue;
    const Index start = position / width * width;
    if (view.size() % width != 0 && start.max() + width > view.size()) continue;
    const std::string pack = Let(fmt::format("Pack<{}, {}>", type, width),
                                 fmt::format("Load<{}>({} + {})", width, pointer, Text(start)));
    return fmt::format("{}.at[{}]", pack, (position % width).constant());
  }
  return Let(type, fmt::format("{}[{}]", pointer, Text(position)));
}

void Kernel::Store(const View& view, const Index& position, const std::string& value) {
  RequireInside(view, position);
  Line("{}[{}] = {};", Pointer(view), Text(position), value);
}

void Kernel::Store(const View& view, std::span<const Index> positions, std::span<const std::string> values) {
  const size_t count = positions.size();
  if (count == 1) return Store(view, positions[0], values[0]);
  if (!std::has_single_bit(count) || MostLanes(view, std::ssize(positions)) < count ||
      !IsAlignedRun(positions)) {
    Store(view, positions.first(count / 2), values.first(count / 2));
    return Store(view, positions.subspan(count / 2), values.subspan(count / 2));
  }
  RequireInside(view, positions.front());
  RequireInside(view, positions.back());
  std::string list;
  for (const std::string& value : values) list += (list.empty() ? "" : ", ") + value;
  Line("Store<{}>({} + {}, {{{{{}}}}});", count, Pointer(view), Text(positions[0]), list);
}

View Kernel::OutputFor(const Group& group, const Instruction* x) {
  const auto found =
      std::find_if(outputs_.begin(), outputs_.end(), [&](const Output& output) { return output.x == x; });
  if (found != outputs_.end()) return found->view;
  outputs_.push_back({x, &group, scope_.plan.Allocate(x->type.dtype, x->type.dims)});
  return outputs_.back().view;
}

void Kernel::Check(const Instruction* check, const Index& position) {
  if (checks_.empty() || checks_.back() != check) checks_.push_back(check);
  const std::string holds = Element(check->operands[0], position);
  const std::string status = Pointer(scope_.plan.Status());
  Line("if (!{}) ATOMIC_MIN({}, {}ull << {} | {});", holds, status, checks_.size() - 1, kPositionBits,
       Text(position));
}

// All the loads come before the stores, since an output may lie on an input.
void Kernel::StoreOutputs(const Group& group, int64_t size, std::span<const Index> positions) {
  std::vector<std::pair<View, Names>> stores;
  own_group_ = &group;
  own_positions_ = positions;
  for (const Instruction* x : group.outputs) {
    if (OutputSize(*x) != size) continue;
    const bool is_check = x->opcode == Opcode::kCheck;
    Names values;
    for (const Index& position : positions)
      values.push_back(Element(is_check ? x->operands[0] : x, position));
    if (!is_check) stores.emplace_back(OutputFor(group, x), std::move(values));
    for (size_t i = 0; is_check && i < positions.size(); ++i) Check(x, positions[i]);
  }
  own_positions_ = {};
  for (const auto& [view, values] : stores) Store(view, positions, values);
}

std::string Kernel::Shared(DType dtype, int64_t count) {
  shared_bytes_ += RoundUp(count * static_cast<int64_t>(ElementSize(dtype)), kVectorBytes);
  Invariant(shared_bytes_ <= kSharedBytes, "a kernel fits in shared memory");
  std::string name = NewName();
  declarations_ += fmt::format("  SHARED({}, {}, {});\n", TypeName(dtype), name, count);
  return name;
}

Names Kernel::CombineAcross(Names values, DType dtype, ir::Combiner combiner, int64_t count, int64_t stride) {
  const std::string_view type = TypeName(dtype);
  for (; count > 1 && stride < kWarpThreads; count /= 2, stride *= 2) {
    shuffles_ = true;
    for (std::string& value : values) {
      value = Let(type, Combine(combiner, value, fmt::format("Shuffle({}, {})", value, stride)));
    }
  }
  if (count == 1) return values;
  const std::string shared = Shared(dtype, std::ssize(values) * kBlockThreads);
  for (size_t i = 0; i < values.size(); ++i)
    Line("{}[THREAD + {}] = {};", shared, i * kBlockThreads, values[i]);
  Line("BARRIER();");
  const std::string first = Let("u32", fmt::format("THREAD & ~{}u", (count - 1) * stride));
  for (size_t i = 0; i < values.size(); ++i) {
    const auto part = [&](size_t k) {
      return fmt::format("{}[{} + {}]", shared, first, i * kBlockThreads + k * stride);
    };
    values[i] = part(0);
    for (size_t k = 1; k < count; ++k) values[i] = Let(type, Combine(combiner, values[i], part(k)));
  }
  return values;
}

void Kernel::ForEachPosition(int64_t size, int64_t lanes, FunctionRef<void(const Indices&)> body) {
  if (threads_ == 0) Line("I thread = (I)BLOCK * {} + THREAD;", kBlockThreads);
  const auto section = [&](int64_t count, int64_t width, FunctionRef<Index()> first) {
    const std::string bound = "(I)" + Number({.offset = count});
    If("thread < " + bound, [&] {
      set_lanes(width);
      body(Lanes(first(), width));
      Line("return;");
    });
    Line("thread -= {};", bound);
    threads_ += count;
  };
  const int64_t packs = size / lanes;
  if (packs > 0) section(packs, lanes, [&] { return Variable("thread", packs) * lanes; });
  if (size % lanes == 0) return;
  section(size % lanes, 1,
          [&] { return Variable("thread + (I)" + Number({.offset = packs * lanes}), size); });
}

void Kernel::ForEachPosition(int64_t size, FunctionRef<void(const Index&)> body) {
  ForEachPosition(size, 1, [&](const Indices& positions) { body(positions[0]); });
}

KernelSource Kernel::Source(int threads) const {
  std::string parameters;
  for (size_t i = 0; i < buffers_.size(); ++i)
    parameters += fmt::format(", {}* p{}", TypeName(buffers_[i].view.dtype), i);
  for (size_t i = 0; i < numbers_.size(); ++i) parameters += fmt::format(", i64 n{}", i);
  return {fmt::format("\n{}KERNEL({}) ", shuffles_ ? "WARP_" : "", threads),
          fmt::format("({}) {{\n  typedef {} I;\n{}{}}}\n", parameters.substr(2), is_wide() ? "u64" : "u32",
                      declarations_, statements())};
}

void Kernel::AllowOverwrites() const {
  cpu::Memory& memory = scope_.plan.memory();
  for (const Argument& input : buffers_) {
    const auto keeps_it = [&](const Argument& other) {
      return other.view.base.buffer == input.view.base.buffer && (other.is_read_widely || &other != &input);
    };
    if (!memory.IsWhole(input.view) || std::any_of(buffers_.begin(), buffers_.end(), keeps_it)) continue;
    for (const auto& [x, group, view] : outputs_) {
      if (group == input.reader && view.dtype == input.view.dtype && view.size() == input.view.size()) {
        memory.AllowOverwrite(view.base.buffer, input.view.base.buffer);
      }
    }
  }
}

std::unique_ptr<const Failure> Kernel::FailureOf(const Instruction& check) {
  auto failure = std::make_unique<Failure>(Failure{{.type = check.operand_type(0)}, check});
  failure->check.operands = {&failure->predicate};
  for (const Instruction* detail : std::span(check.operands).subspan(1)) {
    if (detail->literal) {
      failure->details.emplace_back(detail->literal);
    } else {
      failure->details.emplace_back(scope_.Stored(detail));
    }
  }
  return failure;
}

void Kernel::Launch(int64_t blocks, int threads, int64_t flops) {
  if (blocks > INT32_MAX) Fail(Code::kResourceExhausted, "a kernel cannot have {} blocks of threads", blocks);
  NoteMagnitude(blocks * threads);
  PlanBuilder& plan = scope_.plan;
  for (const Output& output : outputs_) scope_.Bind(output.x, {output.view});
  LaunchKernel launch = {
      plan.AddKernel(Source(threads)), blocks, threads, {}, static_cast<int>(buffers_.size())};
  for (const Instruction* check : checks_) launch.failures.push_back(FailureOf(*check));
  for (const auto& failure : launch.failures) {
    for (const auto& detail : failure->details) {
      if (const View* view = std::get_if<View>(&detail)) plan.Uses(*view);
    }
  }
  for (const Argument& argument : buffers_) {
    plan.Uses(argument.view);
    launch.arguments.push_back(argument.view.base);
  }
  launch.arguments.insert(launch.arguments.end(), numbers_.begin(), numbers_.end());
  // An error may tell of any input.
  if (checks_.empty()) AllowOverwrites();
  plan.Call(std::move(launch), flops);
}

}  // namespace millrace::gpu
