#pragma once

#include <string_view>

#include "hlo/function.h"

// HLO's general operations, each written in the IR's canonical forms. All throw INVALID_ARGUMENT on a wrong
// dtype, shape or axis.

namespace millrace::hlo {

inline void RequireAxes(const Dims& axes, int64_t rank) {
  Require(std::ssize(OtherAxes(axes, rank)) + std::ssize(axes) == rank,
          "{} are not distinct axes of a tensor of rank {}", axes, rank);
}

// Elements

// Beyond the IR's: arithmetic on bools, and the parts of a real number.
Value Unary(ir::Opcode opcode, Value x);
Value Binary(ir::Opcode opcode, Value a, Value b);
// A float that an integer cannot hold becomes the nearest that it can, and NaN becomes 0.
Value Convert(Value x, DType dtype);
// Between sizes, the narrower side has one more axis.
Value BitcastConvert(Value x, DType dtype);
// Integers that are ordered as -NaN < -inf < -0 < 0 < inf < NaN. Leaves what is not a float as it is.
Value TotalOrderKey(Value x);
// Rounds to the nearest even in a narrower format that has no subnormals.
Value ReducePrecision(Value x, int64_t exponent_bits, int64_t mantissa_bits);

// Products and transforms

struct DotAxes {
  Dims batch;
  Dims contracted;
};
// The result has the batch axes, the other axes of `left`, and the other axes of `right`.
Value Dot(Value left, const DotAxes& left_axes, Value right, const DotAxes& right_axes, DType dtype);

struct ConvolutionForm {
  // The axes of input, kernel and output, as in b01f_01io->b01f.
  std::string_view labels;
  ir::Window window;
  int64_t feature_groups = 1;
  int64_t batch_groups = 1;
};
Value Convolution(Value input, Value kernel, ConvolutionForm form, DType dtype);

// Over the last lengths.size() axes.
Value Fft(Value x, ir::FftKind kind, const Dims& lengths);

// Indexing

// Integers of any dtype as int32 or int64.
Value ToIndex(Value x);
// Unlike the IR's, the axes may come in any order.
Value Broadcast(Value x, const Dims& dims, const Dims& axes);

// How an array of indices picks windows of an operand. The comments give the names for gather.
struct IndexMap {
  Dims window_axes;       // offset_dims: the axes of the result or updates that run along a window.
  Dims dropped_axes;      // collapsed_slice_dims: the axes of the operand along which a window has no axis.
  Dims start_axes;        // start_index_map: the axis of the operand for each number of an index.
  Dims batch_axes;        // operand_batching_dims: the axes of the operand that go in step with
  Dims index_batch_axes;  // start_indices_batching_dims: these axes of the indices.
  int64_t index_axis;     // index_vector_dim
};
// A window that would stick out is moved in.
Value Gather(Value x, Value indices, const IndexMap& map, const Dims& sizes);
// A window that would stick out is skipped.
Values Scatter(Values arrays, Value indices, Values updates, const IndexMap& map, const Function& reducer,
               bool has_unique_indices);

// Reductions. A reducer must be associative. One that the IR has no name for sees its elements in order.

Values Reduce(const Values& arrays, const Values& initials, const Dims& axes, const Function& reducer);
Values ReduceWindow(const Values& arrays, const Values& initials, const ir::Window& window,
                    const Function& reducer);
Value SelectAndScatter(Value x, Value source, Value initial, const ir::Window& window, const Function& select,
                       const Function& scatter);

// Sorting, which is always stable

// The comparator takes two elements of the first array, two of the second, and so on.
Values Sort(Values arrays, int axis, const Function& comparator);
// The values along the last axis, and their indices.
Values TopK(Value x, int64_t k, bool largest);

}  // namespace millrace::hlo
