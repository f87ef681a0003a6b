#include "cpu/plan/layout.h"

namespace millrace::cpu {

StridedAxes Layout::Merged() const {
  StridedAxes axes;
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] == 1) continue;
    if (!axes.empty() && axes.back().stride == dims[i] * strides[i]) {
      axes.back() = {axes.back().size * dims[i], strides[i]};
    } else {
      axes.push_back({dims[i], strides[i]});
    }
  }
  return axes;
}

bool Layout::is_dense() const {
  int64_t expected = 1;
  for (size_t i = dims.size(); i-- > 0; expected *= dims[i]) {
    if (dims[i] != 1 && strides[i] != expected) return false;
  }
  return true;
}

bool Layout::is_splat() const {
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] != 1 && strides[i] != 0) return false;
  }
  return true;
}

Layout Layout::Broadcast(const Dims& to, const Dims& axes) const {
  Layout result = {to, Dims(to.size()), offset};
  for (size_t i = 0; i < dims.size(); ++i) result.strides[axes[i]] = dims[i] == 1 ? 0 : strides[i];
  return result;
}

Layout Layout::Reversed(const Dims& axes) const {
  Layout result = *this;
  for (const int64_t axis : axes) {
    result.offset += (dims[axis] - 1) * strides[axis];
    result.strides[axis] = -strides[axis];
  }
  return result;
}

Layout Layout::Sliced(int axis, int64_t start, int64_t count, int64_t step) const {
  Layout result = *this;
  result.offset += start * strides[axis];
  result.dims[axis] = count;
  // A step that is never taken may be of any size.
  if (count > 1) result.strides[axis] *= step;
  return result;
}

std::optional<Layout> Layout::Reshaped(const Dims& to) const {
  StridedAxes rest = Merged();
  Layout result = {to, Dims(to.size()), offset};
  for (size_t i = to.size(); i-- > 0;) {
    if (to[i] == 1) continue;
    StridedAxis& axis = rest.back();
    if (axis.size % to[i] != 0) return std::nullopt;
    result.strides[i] = axis.stride;
    axis = {axis.size / to[i], axis.stride * to[i]};
    if (axis.size == 1) rest.pop_back();
  }
  return result;
}

}  // namespace millrace::cpu
