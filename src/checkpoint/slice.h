#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "proto/bundle_proto.h"

namespace millrace::checkpoint {

// A slice, and the shape of the tensor that it is cut from.
struct SliceSpec {
  Dims whole;
  TensorSlice slice;
};

// The form that SaveV2 and RestoreV2 take: "4 6 0,2:-" is the first two rows of a 4 by 6 tensor. The empty
// text means the whole tensor, and gives nullopt. Throws INVALID_ARGUMENT.
std::optional<SliceSpec> ParseSliceSpec(std::string_view text);

// The index key of one slice of a tensor. No name collides with it, since it starts with a NUL.
std::string SliceKey(std::string_view name, const TensorSlice& slice);
inline bool IsSliceKey(std::string_view key) { return key.starts_with('\0'); }

// A slice with every length spelled out.
struct Box {
  Dims starts;
  Dims dims;

  friend bool operator==(const Box& a, const Box& b) = default;
};

inline Box WholeBox(const Dims& dims) { return {Dims(dims.size()), dims}; }
// Throws INVALID_ARGUMENT unless the slice lies within a tensor of shape `whole`.
Box BoxOf(const TensorSlice& slice, const Dims& whole);
Box Intersect(const Box& a, const Box& b);

// Walks the elements that two boxes share, in runs that are contiguous in both. The positions are row-major,
// each within its own box.
void ForEachSharedRun(const Box& a, const Box& b,
                      FunctionRef<void(int64_t a_position, int64_t b_position, int64_t count)> visit);

}  // namespace millrace::checkpoint
