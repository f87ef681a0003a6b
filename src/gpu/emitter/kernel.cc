#include "gpu/emitter/kernel.h"

#include <algorithm>
#include <bit>

namespace millrace::gpu {
namespace {

int64_t MostLanes(const View& view, int64_t lanes) {
  return std::min(lanes, kVectorBytes / view.element_size());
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

// Each lane asks for the aligned pack that holds its element, and the writer sees that neighbours ask for the
// same. That serves any order of the lanes, a reversed one included.
std::string Kernel::Load(const View& view, const Index& position) {
  const std::string pointer = Pointer(view);
  buffers_[ArgumentFor(view)].is_read_widely |=
      std::count(own_positions_.begin(), own_positions_.end(), position) == 0;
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
  std::string list;
  for (const std::string& value : values) list += (list.empty() ? "" : ", ") + value;
  Line("Store<{}>({} + {}, {{{{{}}}}});", count, Pointer(view), Text(positions[0]), list);
}

// All the loads come before the stores, since an output may lie on an input.
void Kernel::StoreOutputs(const Group& group, int64_t size, std::span<const Index> positions) {
  std::vector<std::pair<const View*, Names>> stores;
  own_positions_ = positions;
  for (const Instruction* x : group.outputs) {
    if (x->type.size() != size) continue;
    const auto [output, is_new] = outputs_.try_emplace(x->id);
    if (is_new) output->second = {x, scope_.plan.Allocate(x->type.dtype, x->type.dims)};
    Names& values = stores.emplace_back(&output->second.second, Names()).second;
    for (const Index& position : positions) values.push_back(Element(x, position));
  }
  own_positions_ = {};
  for (const auto& [view, values] : stores) Store(*view, positions, values);
}

std::string Kernel::Shared(DType dtype, int64_t count) {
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
    const auto is_it = [&](const auto& output) {
      return output.second.second.base.buffer == input.view.base.buffer;
    };
    if (!memory.IsWhole(input.view) || std::any_of(buffers_.begin(), buffers_.end(), keeps_it) ||
        std::any_of(outputs_.begin(), outputs_.end(), is_it)) {
      continue;
    }
    for (const auto& [id, output] : outputs_) {
      if (output.second.dtype == input.view.dtype && output.second.size() == input.view.size()) {
        memory.AllowOverwrite(output.second.base.buffer, input.view.base.buffer);
      }
    }
  }
}

void Kernel::Launch(int64_t blocks, int threads, int64_t flops) {
  if (blocks > INT32_MAX) Fail(Code::kResourceExhausted, "a kernel cannot have {} blocks of threads", blocks);
  NoteMagnitude(blocks * threads);
  PlanBuilder& plan = scope_.plan;
  std::vector<Address> arguments;
  for (const Argument& argument : buffers_) {
    plan.Uses(argument.view);
    arguments.push_back(argument.view.base);
  }
  arguments.insert(arguments.end(), numbers_.begin(), numbers_.end());
  AllowOverwrites();
  plan.Call(LaunchKernel{plan.AddKernel(Source(threads)), blocks, threads, std::move(arguments),
                         static_cast<int>(buffers_.size()), std::move(failure_)},
            flops);
  for (const auto& [id, output] : outputs_) scope_.Bind(output.first, {output.second});
}

}  // namespace millrace::gpu
