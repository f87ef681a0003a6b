#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "base/dims.h"
#include "base/dtype.h"

namespace millrace {

// A dense row-major array. Copies share the elements, so write only to a tensor that you made or that
// is_unique(). Elements are TString for strings, and ObjectPtr for resources and variants.
//
// Numbers may lie in a device's memory. Whatever reads elements needs them on the host: see In().
class Tensor {
 public:
  // No tensor at all; its dtype is kInvalid.
  Tensor() = default;
  // Numbers start uninitialised, strings empty and objects null.
  Tensor(DType dtype, Dims dims);
  // A window on `buffer`, which must hold that many elements from `offset` bytes on.
  Tensor(DType dtype, Dims dims, Buffer buffer, size_t offset = 0);

  static Tensor AllocateIn(DeviceMemory& memory, DType dtype, Dims dims);
  static Tensor Zeros(DType dtype, Dims dims);
  template <typename T>
  static Tensor Scalar(T value) {
    Tensor tensor(kDTypeOf<T>, {});
    *tensor.data<T>() = value;
    return tensor;
  }
  template <typename T>
  static Tensor Of(Dims dims, const std::vector<T>& values) {
    Tensor tensor(kDTypeOf<T>, std::move(dims));
    Invariant(tensor.size() == std::ssize(values), "a tensor's values match its shape");
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }
  template <typename T>
  static Tensor Vector(const std::vector<T>& values) {
    return Of<T>({std::ssize(values)}, values);
  }
  static Tensor String(std::string_view text);
  static Tensor Holding(DType resource_or_variant, ObjectPtr object);
  // Numbers converted to any plain dtype.
  static Tensor FromInts(DType dtype, Dims dims, std::span<const int64_t> values);
  static Tensor FromDoubles(DType dtype, Dims dims, std::span<const double> values);

  explicit operator bool() const { return dtype_ != DType::kInvalid; }
  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  // A negative axis counts from the end; one out of range is INVALID_ARGUMENT.
  int64_t dim(int axis) const { return dims_[CanonicalAxis(axis, rank())]; }
  int64_t size() const { return size_; }
  size_t byte_size() const { return size_ * ElementSize(dtype_); }

  const Buffer& buffer() const { return buffer_; }
  std::byte* bytes() const { return data_; }
  // Whether writing in place can be seen by nobody else.
  bool is_unique() const { return buffer_.is_unique() && !buffer_.is_adopted(); }

  bool is_on_host() const { return !on_device_; }
  // Null for the host's.
  DeviceMemory* memory() const { return buffer_.memory(); }
  // Itself if it is there already, and otherwise a copy.
  Tensor In(DeviceMemory* memory) const;
  Tensor OnHost() const { return on_device_ ? In(nullptr) : *this; }
  void MoveToHost() {
    if (on_device_) [[unlikely]] {
      *this = In(nullptr);
    }
  }

  // These throw INVALID_ARGUMENT unless T is the element type.
  template <typename T>
  T* data() const {
    if (std::is_same_v<T, ObjectPtr> ? !IsObject(dtype_) : dtype_ != kDTypeOf<T> || on_device_)
      FailOnType(kDTypeOf<T>);
    return reinterpret_cast<T*>(data_);
  }
  template <typename T>
  std::span<T> values() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  // The only element; INVALID_ARGUMENT if there are more or none.
  template <typename T>
  const T& item() const {
    Require(size_ == 1, "expected one element, got shape {}", dims_);
    return *data<T>();
  }

  // Elements of any plain dtype, converted.
  int64_t IntAt(int64_t index) const;
  double DoubleAt(int64_t index) const;
  Dims ToInts() const;
  Tensor ConvertedTo(DType dtype) const;

  // These share the elements.
  Tensor Reshaped(Dims dims) const;
  Tensor Rows(int64_t first, int64_t last) const;
  Tensor Row(int64_t index) const;
  Tensor Bitcast(DType dtype, Dims dims) const;

  // In host memory.
  Tensor Clone() const;
  // Copies `count` elements of the same dtype, strings and objects included. Both ranges are checked.
  void CopyFrom(int64_t position, const Tensor& source, int64_t source_position, int64_t count) const;

 private:
  [[noreturn]] void FailOnType(DType wanted) const;

  DType dtype_ = DType::kInvalid;
  bool on_device_ = false;
  int64_t size_ = 0;
  std::byte* data_ = nullptr;
  Buffer buffer_;
  Dims dims_;
};

// Same dtype, shape and bits; strings by text and objects by identity.
bool Identical(const Tensor& a, const Tensor& b);

// One element, in the shortest text that reads back the same.
std::string ElementToString(const Tensor& tensor, int64_t index);
// "[1 2 3 ...]" with at most `most` elements, or the bare element of a scalar.
std::string Summarize(const Tensor& tensor, int64_t most = 10);

}  // namespace millrace
