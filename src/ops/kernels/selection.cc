// Ops that select elements by value, so that the sizes of their results depend on the data.

#include <bit>
#include <cstring>

#include "base/hash.h"
#include "ops/host_context.h"
#include "ops/kernels/elements.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"

namespace millrace::ops {
namespace {

using Positions = std::vector<int64_t>;

// The slices of x at `positions` along `axis`.
Tensor Take(const Tensor& x, int axis, const Positions& positions) {
  if (axis == 0) return TakeRows(x, positions);
  Dims dims = x.dims();
  dims[axis] = std::ssize(positions);
  Tensor taken(x.dtype(), dims);
  const int64_t width = ElementCount(dims.from(axis + 1));
  const int64_t period = x.dim(axis) * width;
  for (int64_t to = 0, from = 0; to < taken.size(); from += period) {
    for (const int64_t position : positions) {
      taken.CopyFrom(to, x, from + position * width, width);
      to += width;
    }
  }
  return taken;
}

Tensor NonZero(const Tensor& x) {
  if (!IsComplex(x.dtype())) return x.ConvertedTo(DType::kBool);
  const Tensor parts = x.Bitcast(RealPartType(x.dtype()), {x.size(), 2}).ConvertedTo(DType::kBool);
  Tensor either(DType::kBool, x.dims());
  const bool* part = parts.data<bool>();
  for (bool& flag : either.values<bool>()) {
    flag = part[0] || part[1];
    part += 2;
  }
  return either;
}

// A word at a time: the high bit of each byte of the sum says whether its other bits had a one.
int64_t CountTrue(std::span<const uint8_t> flags) {
  constexpr uint64_t kLowBits = 0x7f7f'7f7f'7f7f'7f7f;
  constexpr uint64_t kOnes = 0x0101'0101'0101'0101;
  int64_t count = 0;
  for (uint64_t word = 0; flags.size() >= sizeof(word); flags = flags.subspan(sizeof(word))) {
    std::memcpy(&word, flags.data(), sizeof(word));
    count += static_cast<int64_t>(((((word & kLowBits) + kLowBits) | word) >> 7 & kOnes) * kOnes >> 56);
  }
  return count + std::ranges::count_if(flags, [](uint8_t flag) { return flag != 0; });
}

Tensor Where(HostContext& op) {
  const Tensor& x = op.Input("input");
  const Tensor mask = NonZero(x.Bitcast(StorageType(x.dtype()), x.dims()));
  // Read as bytes, since a client's true may be any byte but 0.
  const std::span flags(reinterpret_cast<const uint8_t*>(mask.bytes()), mask.size());
  Tensor found(DType::kI64, {CountTrue(flags), x.rank()});
  if (found.size() == 0) return found;
  int64_t* out = found.data<int64_t>();
  const Dims outer = x.dims().sub(0, x.rank() - 1);
  const int64_t width = x.dims().back();
  Dims index(outer.size());
  const uint8_t* row = flags.data();
  // The columns are listed a batch at a time and without a branch, which no predictor could follow.
  constexpr int64_t kBatch = 256;
  static constexpr uint8_t kNone[kBatch] = {};
  int64_t columns[kBatch];
  const int rank = x.rank();
  do {
    for (int64_t first = 0; first < width; first += kBatch) {
      const int64_t last = std::min(first + kBatch, width);
      if (last - first == kBatch && std::memcmp(row + first, kNone, kBatch) == 0) continue;
      int64_t count = 0;
      for (int64_t column = first; column < last; ++column) {
        columns[count] = column;
        count += row[column] != 0 ? 1 : 0;
      }
      for (int axis = 0; axis < rank - 1; ++axis) {
        for (int64_t i = 0, coordinate = index[axis]; i < count; ++i) out[i * rank + axis] = coordinate;
      }
      for (int64_t i = 0; i < count; ++i) out[i * rank + rank - 1] = columns[i];
      out += count * rank;
    }
    row += width;
  } while (NextIndex(index, outer));
  return found;
}

void WhereShape(ShapeContext& op) {
  const PartialShape& shape = op.Input(0).shape;
  op.Output(0).shape = Dims{kUnknownDim, shape ? std::ssize(*shape) : kUnknownDim};
}

// The slices of a tensor along one axis, compared by value: -0 equals 0, and NaN equals nothing.
class Slices {
 public:
  Slices(const Tensor& x, int axis)
      : count_(x.dim(axis)), width_(ElementCount(x.dims().from(axis + 1))), size_(x.size()) {
    Require(!IsObject(x.dtype()), "elements of {} cannot be compared", x.dtype());
    if (x.dtype() == DType::kString) {
      keys_ = x;
      strings_ = x.data<TString>();
      return;
    }
    const int parts = IsComplex(x.dtype()) ? 2 : 1;
    width_ *= parts;
    size_ *= parts;
    is_float_ = kInexact.Has(x.dtype());
    keys_ = x.Bitcast(StorageType(RealPartType(x.dtype())), {size_})
                .ConvertedTo(is_float_ ? DType::kF64 : DType::kI64);
  }

  // Numbers each slice by the first one that equals it.
  Positions FirstEquals() const {
    if (strings_ == nullptr && !is_float_ && size_ == count_) {
      const int64_t* ids = integers();
      return Match([ids](int64_t i) { return HashMix(0, ids[i]); },
                   [ids](int64_t a, int64_t b) { return ids[a] == ids[b]; });
    }
    return Match([&](int64_t i) { return Hash(i); }, [&](int64_t a, int64_t b) { return AreEqual(a, b); });
  }

 private:
  // The hash table is open. It grows with the distinct slices, since few of those then stay in L1, and is at
  // most a quarter full, since each further probe is a mispredicted branch.
  template <typename Hasher, typename Comparer>
  Positions Match(const Hasher& hash, const Comparer& are_equal) const {
    constexpr int64_t kFirstSize = 2048;
    Positions table(std::bit_ceil(static_cast<size_t>(std::min(4 * count_, kFirstSize))), -1);
    const auto place_of = [&](int64_t i) -> int64_t& {
      const size_t mask = table.size() - 1;
      size_t slot = hash(i) & mask;
      while (table[slot] >= 0 && !are_equal(table[slot], i)) slot = (slot + 1) & mask;
      return table[slot];
    };
    Positions firsts(count_);
    for (int64_t i = 0, distinct = 0; i < std::ssize(firsts); ++i) {
      firsts[i] = i;
      if (is_float_ && !are_equal(i, i)) continue;
      int64_t& place = place_of(i);
      if (place >= 0) {
        firsts[i] = place;
        continue;
      }
      place = i;
      // The last step is to a size that holds them all, at worst half full.
      if (4 * ++distinct <= std::ssize(table) || std::ssize(table) > 2 * count_) continue;
      const size_t size = std::min(8 * table.size(), std::bit_ceil(static_cast<size_t>(2 * count_ + 1)));
      for (const int64_t first : std::exchange(table, Positions(size, -1))) {
        if (first >= 0) place_of(first) = first;
      }
    }
    return firsts;
  }

  // Calls holds(offset) for each element of the first slice until it is false.
  template <typename Predicate>
  bool ForAll(const Predicate& holds) const {
    for (int64_t start = 0; start < size_; start += count_ * width_) {
      for (int64_t offset = start; offset < start + width_; ++offset) {
        if (!holds(offset)) return false;
      }
    }
    return true;
  }

  uint64_t Hash(int64_t slice) const {
    uint64_t hash = 0;
    ForAll([&](int64_t offset) {
      const int64_t i = slice * width_ + offset;
      // Adding 0 turns -0 into 0. Mixing twice brings a float's high bits down.
      hash = HashMix(HashMix(hash, strings_    ? StringHash()(strings_[i].view())
                                   : is_float_ ? std::bit_cast<uint64_t>(floats()[i] + 0.0)
                                               : integers()[i]),
                     0);
      return true;
    });
    return hash;
  }

  bool AreEqual(int64_t a, int64_t b) const {
    return ForAll([&](int64_t offset) {
      const int64_t i = a * width_ + offset;
      const int64_t j = b * width_ + offset;
      if (strings_) return strings_[i].view() == strings_[j].view();
      return is_float_ ? floats()[i] == floats()[j] : integers()[i] == integers()[j];
    });
  }

  const double* floats() const { return reinterpret_cast<const double*>(keys_.bytes()); }
  const int64_t* integers() const { return reinterpret_cast<const int64_t*>(keys_.bytes()); }

  int64_t count_;
  int64_t width_;
  int64_t size_;
  Tensor keys_;
  const TString* strings_ = nullptr;
  bool is_float_ = false;
};

int UniqueAxis(const HostContext& op) {
  const Dims axes = op.num_inputs() > 1 ? op.Input("axis", 1).ToInts() : Dims();
  Require(axes.size() <= 1, "axis must hold at most one number, got {}", axes);
  return axes.empty() ? op.Input("x", 1).rank() - 1 : CanonicalAxis(axes[0], op.Input("x").rank());
}

void Unique(HostContext& op) {
  const Tensor& x = op.Input("x");
  const int axis = UniqueAxis(op);
  Positions ids = Slices(x, axis).FirstEquals();
  Positions firsts;
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    if (ids[i] == i) {
      ids[i] = std::ssize(firsts);
      firsts.push_back(i);
    } else {
      ids[i] = ids[ids[i]];
    }
  }
  const DType index_dtype = op.attr("out_idx").Type();
  op.SetOutput(0, Take(x, axis, firsts));
  op.SetOutput(1, IntVector(ids, index_dtype));
  if (op.num_outputs() == 2) return;
  Positions counts(firsts.size());
  for (const int64_t id : ids) ++counts[id];
  op.SetOutput(2, IntVector(counts, index_dtype));
}

void UniqueShape(ShapeContext& op) {
  VectorShape(op);
  const PartialShape& shape = op.Input("x").shape;
  if (shape && shape->size() == 1) {
    op.Output(1).shape = shape;
  } else if (op.num_inputs() > 1) {
    op.Output(0).shape = shape ? PartialShape(Dims(shape->size(), kUnknownDim)) : std::nullopt;
  }
}

void ListDiff(HostContext& op) {
  const Tensor& x = op.Input("x", 1);
  const Tensor& y = op.Input("y", 1);
  Tensor both(x.dtype(), {y.size() + x.size()});
  both.CopyFrom(0, y, 0, y.size());
  both.CopyFrom(y.size(), x, 0, x.size());
  const Positions firsts = Slices(both, 0).FirstEquals();
  Positions kept;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (firsts[y.size() + i] >= y.size()) kept.push_back(i);
  }
  op.SetOutput(0, TakeRows(x, kept));
  op.SetOutput(1, IntVector(kept, op.attr("out_idx").Type()));
}

// The shape of one item of `data`.
Dims PartitionedItem(const Dims& data, const Dims& partitions) {
  Require(partitions.size() <= data.size() && MergeDims(data.sub(0, partitions.size()), partitions),
          "the shape of data must begin with that of partitions, got {} and {}", data, partitions);
  return data.from(partitions.size());
}

void DynamicPartition(HostContext& op) {
  const Tensor& data = op.Input("data");
  const Tensor& partitions = op.Input("partitions");
  const Tensor items =
      data.Reshaped(Dims{partitions.size()} + PartitionedItem(data.dims(), partitions.dims()));
  std::vector<Positions> members(op.num_outputs());
  int64_t item = 0;
  for (const int32_t partition : partitions.values<int32_t>()) {
    Require(partition >= 0 && partition < op.num_outputs(), "partitions[{}] = {} is not in [0, {})", item,
            partition, op.num_outputs());
    members[partition].push_back(item++);
  }
  for (int i = 0; i < op.num_outputs(); ++i) op.SetOutput(i, TakeRows(items, members[i]));
}

void DynamicPartitionShape(ShapeContext& op) {
  const PartialShape& data = op.Input("data").shape;
  const PartialShape& partitions = op.Input("partitions").shape;
  if (!data || !partitions) return;
  for (int i = 0; i < op.num_outputs(); ++i) {
    op.Output(i).shape = Dims{kUnknownDim} + PartitionedItem(*data, *partitions);
  }
}

const Registration kOps([](Registry& r) {
  r.Host("Where", Where).Shape(WhereShape);
  r.Host({"Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2"}, Unique).Shape(UniqueShape);
  r.Host("ListDiff", ListDiff).Shape(VectorShape);
  r.Host("DynamicPartition", DynamicPartition).Shape(DynamicPartitionShape);
});

}  // namespace
}  // namespace millrace::ops
