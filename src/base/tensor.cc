#include "base/tensor.h"

#include <fmt/format.h>

#include <cstring>
#include <memory>

#include "base/convert.h"
#include "base/device_memory.h"

namespace millrace {
namespace {

void DestroyStrings(void* data, size_t bytes, void* /*context*/) {
  std::destroy_n(static_cast<TString*>(data), bytes / sizeof(TString));
}

// Objects hold tensors of objects to any depth, so the outermost call releases them all, one after another.
void DestroyObjects(void* data, size_t bytes, void* /*context*/) {
  thread_local std::vector<ObjectPtr>* waiting = nullptr;
  const std::span objects(static_cast<ObjectPtr*>(data), bytes / sizeof(ObjectPtr));
  if (waiting != nullptr) {
    try {
      std::move(objects.begin(), objects.end(), std::back_inserter(*waiting));
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the rest are released in place.
    }
    std::destroy(objects.begin(), objects.end());
    return;
  }
  std::vector<ObjectPtr> inner;
  waiting = &inner;
  std::destroy(objects.begin(), objects.end());
  while (!inner.empty()) {
    const ObjectPtr last = std::move(inner.back());
    inner.pop_back();
  }
  waiting = nullptr;
}

size_t ByteSize(DType dtype, const Dims& dims, int64_t count) {
  Require(dims.size() <= kMaxRank, "rank {} is above the limit of {}", dims.size(), kMaxRank);
  if (ElementSize(dtype) == 0) Fail(Code::kUnimplemented, "tensors of {} are not supported", dtype);
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, ElementSize(dtype), &bytes)) {
    Fail(Code::kResourceExhausted, "cannot allocate a {} tensor of shape {}", dtype, dims);
  }
  return bytes;
}

template <typename From>
Tensor ConvertAll(DType dtype, Dims dims, std::span<const From> values) {
  Tensor tensor(dtype, std::move(dims));
  Invariant(tensor.size() == std::ssize(values), "a tensor's values match its shape");
  DispatchPlain(StorageType(dtype), [&]<typename T>() {
    std::transform(values.begin(), values.end(), reinterpret_cast<T*>(tensor.bytes()),
                   [](From value) { return ConvertElement<T>(value); });
  });
  return tensor;
}

template <typename To>
To ConvertedAt(const Tensor& tensor, int64_t index) {
  Require(index >= 0 && index < tensor.size(), "a tensor of shape {} has no element {}", tensor.dims(),
          index);
  if (!tensor.is_on_host()) return ConvertedAt<To>(tensor.Reshaped({tensor.size()}).Row(index).OnHost(), 0);
  return DispatchPlain(StorageType(tensor.dtype()), [&]<typename T>() {
    return ConvertElement<To>(reinterpret_cast<const T*>(tensor.bytes())[index]);
  });
}

}  // namespace

Tensor::Tensor(DType dtype, Dims dims) : dtype_(dtype), size_(ElementCount(dims)), dims_(std::move(dims)) {
  const size_t bytes = ByteSize(dtype, dims_, size_);
  const Buffer::Cleanup cleanup = dtype == DType::kString ? DestroyStrings
                                  : IsObject(dtype)       ? DestroyObjects
                                                          : nullptr;
  buffer_ = Buffer::Allocate(bytes, cleanup);
  data_ = buffer_.data();
  if (cleanup != nullptr) std::memset(data_, 0, bytes);
}

Tensor::Tensor(DType dtype, Dims dims, Buffer buffer, size_t offset)
    : dtype_(dtype), size_(ElementCount(dims)), buffer_(std::move(buffer)), dims_(std::move(dims)) {
  Require(offset <= buffer_.size() && ByteSize(dtype, dims_, size_) <= buffer_.size() - offset,
          "{} bytes are too few for a {} tensor of shape {}", buffer_.size(), dtype, dims_);
  data_ = buffer_.data() + offset;
  on_device_ = buffer_.memory() != nullptr;
}

Tensor Tensor::AllocateIn(DeviceMemory& memory, DType dtype, Dims dims) {
  Invariant(dtype != DType::kString && !IsObject(dtype), "a device holds only numbers");
  Buffer buffer = Buffer::AllocateIn(memory, ByteSize(dtype, dims, ElementCount(dims)));
  return {dtype, std::move(dims), std::move(buffer)};
}

Tensor Tensor::In(DeviceMemory* memory) const {
  if (memory == this->memory()) return *this;
  if (memory == nullptr) return Clone();
  Tensor copy = AllocateIn(*memory, dtype_, dims_);
  if (size_ > 0) memory->Upload(copy.data_, OnHost().data_, byte_size());
  return copy;
}

Tensor Tensor::Zeros(DType dtype, Dims dims) {
  Tensor tensor(dtype, std::move(dims));
  if (dtype != DType::kString) std::memset(tensor.data_, 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::String(std::string_view text) {
  Tensor tensor(DType::kString, {});
  *tensor.data<TString>() = text;
  return tensor;
}

Tensor Tensor::Holding(DType resource_or_variant, ObjectPtr object) {
  Tensor tensor(resource_or_variant, {});
  *tensor.data<ObjectPtr>() = std::move(object);
  return tensor;
}

Tensor Tensor::FromInts(DType dtype, Dims dims, std::span<const int64_t> values) {
  return ConvertAll(dtype, std::move(dims), values);
}

Tensor Tensor::FromDoubles(DType dtype, Dims dims, std::span<const double> values) {
  return ConvertAll(dtype, std::move(dims), values);
}

int64_t Tensor::IntAt(int64_t index) const { return ConvertedAt<int64_t>(*this, index); }
double Tensor::DoubleAt(int64_t index) const { return ConvertedAt<double>(*this, index); }

Dims Tensor::ToInts() const {
  if (on_device_) return OnHost().ToInts();
  if (dtype_ == DType::kI32) return {data<int32_t>(), data<int32_t>() + size_};
  return std::span<const int64_t>(ConvertedTo(DType::kI64).values<int64_t>());
}

Tensor Tensor::ConvertedTo(DType dtype) const {
  if (on_device_) return OnHost().ConvertedTo(dtype);
  if (dtype == dtype_) return *this;
  return DispatchPlain(StorageType(dtype_), [&]<typename T>() {
    return ConvertAll<T>(dtype, dims_, {reinterpret_cast<const T*>(data_), static_cast<size_t>(size_)});
  });
}

Tensor Tensor::Reshaped(Dims dims) const {
  Require(ElementCount(dims) == size_, "cannot reshape {} to {}", dims_, dims);
  return Bitcast(dtype_, std::move(dims));
}

Tensor Tensor::Rows(int64_t first, int64_t last) const {
  Require(rank() > 0 && first >= 0 && first <= last && last <= dims_[0], "shape {} has no rows [{}, {})",
          dims_, first, last);
  const size_t row_bytes = dims_[0] == 0 ? 0 : byte_size() / dims_[0];
  Dims dims = dims_;
  dims[0] = last - first;
  return {dtype_, std::move(dims), buffer_, data_ - buffer_.data() + first * row_bytes};
}

Tensor Tensor::Row(int64_t index) const {
  const Tensor row = Rows(index, CheckedSum(index, 1));
  return row.Reshaped(dims_.from(1));
}

Tensor Tensor::Bitcast(DType dtype, Dims dims) const {
  return {dtype, std::move(dims), buffer_, static_cast<size_t>(data_ - buffer_.data())};
}

Tensor Tensor::Clone() const {
  Tensor copy(dtype_, dims_);
  copy.CopyFrom(0, *this, 0, size_);
  return copy;
}

void Tensor::CopyFrom(int64_t position, const Tensor& source, int64_t source_position, int64_t count) const {
  Invariant(!on_device_, "only a plan writes to a device's tensor");
  if (source.dtype_ != dtype_) source.FailOnType(dtype_);
  Require(std::min({position, source_position, count}) >= 0 && count <= size_ - position &&
              count <= source.size_ - source_position,
          "cannot copy {} elements from {} of shape {} to {} of shape {}", count, source_position,
          source.dims_, position, dims_);
  if (dtype_ == DType::kString) {
    std::copy_n(source.data<TString>() + source_position, count, data<TString>() + position);
  } else if (IsObject(dtype_)) {
    std::copy_n(source.data<ObjectPtr>() + source_position, count, data<ObjectPtr>() + position);
  } else if (count > 0) {
    const size_t size = ElementSize(dtype_);
    std::byte* const to = data_ + position * size;
    const std::byte* const from = source.data_ + source_position * size;
    if (source.on_device_) return source.memory()->Download(to, from, count * size);
    std::memmove(to, from, count * size);
  }
}

void Tensor::FailOnType(DType wanted) const {
  Invariant(dtype_ != wanted || !on_device_, "elements are read in host memory");
  Fail(Code::kInvalidArgument, "expected a tensor of {}, got {}",
       wanted == DType::kInvalid ? "resource or variant" : ToString(wanted), dtype_);
}

bool Identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.dims() != b.dims()) return false;
  if (a.size() == 0) return true;
  if (!a.is_on_host() || !b.is_on_host()) return Identical(a.OnHost(), b.OnHost());
  if (a.dtype() == DType::kString) {
    return std::equal(a.data<TString>(), a.data<TString>() + a.size(), b.data<TString>());
  }
  return a.bytes() == b.bytes() || std::memcmp(a.bytes(), b.bytes(), a.byte_size()) == 0;
}

std::string ElementToString(const Tensor& tensor, int64_t index) {
  if (!tensor.is_on_host()) return ElementToString(tensor.Reshaped({tensor.size()}).Row(index).OnHost(), 0);
  if (tensor.dtype() == DType::kString) return std::string(tensor.data<TString>()[index].view());
  if (IsObject(tensor.dtype())) return fmt::format("<{}>", tensor.dtype());
  return DispatchPlain(StorageType(tensor.dtype()), [&]<typename T>() {
    const T value = reinterpret_cast<const T*>(tensor.bytes())[index];
    if constexpr (kIsComplex<T>) {
      return fmt::format("({},{})", value.real(), value.imag());
    } else if constexpr (kIsHalf<T>) {
      return fmt::format("{}", static_cast<float>(value));
    } else {
      return fmt::format("{}", value);
    }
  });
}

std::string Summarize(const Tensor& tensor, int64_t most) {
  if (tensor && tensor.rank() == 0) return ElementToString(tensor, 0);
  std::string text = "[";
  for (int64_t i = 0; i < std::min(most, tensor.size()); ++i) {
    text += (i > 0 ? " " : "") + ElementToString(tensor, i);
  }
  return text + (tensor.size() > most ? " ...]" : "]");
}

}  // namespace millrace
