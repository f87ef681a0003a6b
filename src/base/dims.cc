#include "base/dims.h"

namespace millrace {

int64_t ElementCount(std::span<const int64_t> dims) {
  // Zeros are left out of the overflow test, so that the strides of an empty tensor fit too.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t dim : dims) {
    if (dim < 0) Fail(Code::kInvalidArgument, "shape {} has a negative size", Dims(dims));
    if (dim == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(count, dim, &count)) {
      Fail(Code::kInvalidArgument, "shape {} has more than 2^63 elements", Dims(dims));
    }
  }
  return empty ? 0 : count;
}

int64_t CheckedProduct(int64_t a, int64_t b) {
  int64_t product = 0;
  Require(!__builtin_mul_overflow(a, b, &product), "the size {} * {} overflows", a, b);
  return product;
}

int64_t CheckedSum(int64_t a, int64_t b) {
  int64_t sum = 0;
  Require(!__builtin_add_overflow(a, b, &sum), "the size {} + {} overflows", a, b);
  return sum;
}

Dims DenseStrides(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * dims[axis];
  return strides;
}

Dims AxisRange(int64_t first, int64_t last) {
  Dims axes;
  // A range that cannot fit fails here, before it has filled the machine's memory.
  if (last > first) axes.reserve(last - first);
  for (int64_t axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

Dims Pick(const Dims& values, const Dims& positions) {
  Dims picked;
  for (const int64_t position : positions) picked.push_back(values[position]);
  return picked;
}

Dims OtherAxes(const Dims& axes, int64_t rank) {
  Dims others;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (!Contains(axes, axis)) others.push_back(axis);
  }
  return others;
}

int CanonicalAxis(int64_t axis, int64_t rank) {
  Require(axis >= -rank && axis < rank, "axis {} is not in [{}, {})", axis, -rank, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

bool NextIndex(Dims& index, const Dims& dims) {
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (++index[axis] < dims[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

std::optional<Dims> MergeDims(const Dims& a, const Dims& b) {
  if (a.size() != b.size()) return std::nullopt;
  Dims merged = a;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == kUnknownDim) {
      merged[axis] = b[axis];
    } else if (b[axis] != kUnknownDim && a[axis] != b[axis]) {
      return std::nullopt;
    }
  }
  return merged;
}

bool AreCompatible(const PartialShape& a, const PartialShape& b) { return !a || !b || MergeDims(*a, *b); }

Dims BroadcastDims(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  int64_t* dim = result.end() - shorter.size();
  for (const int64_t other : shorter) {
    if (*dim == 1 || (*dim == kUnknownDim && other != 1)) {
      *dim = other;
    } else {
      Require(other == *dim || other == 1 || other == kUnknownDim, "Incompatible shapes: {} vs. {}", a, b);
    }
    ++dim;
  }
  return result;
}

std::string ToString(const Dims& dims) {
  std::string text = "[";
  for (const int64_t dim : dims) text += (text.size() > 1 ? "," : "") + std::to_string(dim);
  return text + "]";
}

std::string ToString(const PartialShape& shape) { return shape ? ToString(*shape) : "<unknown>"; }

}  // namespace millrace
