#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <span>
#include <type_traits>

namespace millrace {

// A vector of plain values that allocates only past `kInline` of them. Shapes are copied on every op, so
// this is kept far lighter to compile and to copy than the general-purpose ones.
template <typename T, size_t kInline>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() = default;
  explicit SmallVector(size_t count, T value = T()) { resize(count, value); }
  SmallVector(std::initializer_list<T> values) { append(std::span<const T>(values.begin(), values.size())); }
  SmallVector(std::span<const T> values) { append(values); }
  template <std::input_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(static_cast<T>(*first));
  }
  SmallVector(const SmallVector& other) { CopyFrom(other); }
  SmallVector(SmallVector&& other) noexcept { MoveFrom(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) CopyFrom(other);
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      Release();
      MoveFrom(other);
    }
    return *this;
  }
  ~SmallVector() { Release(); }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t index) { return data_[index]; }
  const T& operator[](size_t index) const { return data_[index]; }
  T& front() { return data_[0]; }
  const T& front() const { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  // The elements in [first, last).
  SmallVector sub(size_t first, size_t last) const { return std::span<const T>(data_ + first, last - first); }
  SmallVector from(size_t first) const { return sub(first, size_); }

  void reserve(size_t count) {
    if (count > capacity_) Grow(count);
  }
  void clear() { size_ = 0; }
  void pop_back() { --size_; }
  void push_back(T value) {
    reserve(size_ + 1);
    data_[size_++] = value;
  }
  void resize(size_t count, T value = T()) {
    reserve(count);
    for (size_t i = size_; i < count; ++i) data_[i] = value;
    size_ = count;
  }
  // `values` must not lie in this vector.
  void append(std::span<const T> values) {
    reserve(size_ + values.size());
    for (const T& value : values) data_[size_++] = value;
  }
  void insert(const T* position, T value) {
    const size_t index = position - data_;
    push_back(value);
    std::rotate(begin() + index, end() - 1, end());
  }
  void erase(const T* position) {
    std::copy(position + 1, static_cast<const T*>(end()), data_ + (position - data_));
    --size_;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (size_t i = 0; i < a.size_; ++i) {
      if (!(a.data_[i] == b.data_[i])) return false;
    }
    return true;
  }
  // Concatenation.
  friend SmallVector operator+(SmallVector a, const SmallVector& b) {
    a.append(b);
    return a;
  }

 private:
  T* inline_data() { return reinterpret_cast<T*>(inline_); }
  bool on_heap() const { return capacity_ > kInline; }
  void Release() {
    if (on_heap()) ::operator delete(data_);
  }
  [[gnu::noinline]] void Grow(size_t count) {
    const size_t capacity = std::max<size_t>(count, 2 * capacity_);
    T* grown = std::allocator<T>().allocate(capacity);
    std::memcpy(static_cast<void*>(grown), data_, size_ * sizeof(T));
    Release();
    data_ = grown;
    capacity_ = capacity;
  }
  void CopyFrom(const SmallVector& other) {
    if (other.on_heap() || on_heap()) {
      clear();
      append(other);
    } else {
      std::memcpy(inline_, other.inline_, sizeof(inline_));
      size_ = other.size_;
    }
  }
  void MoveFrom(SmallVector& other) {
    std::memcpy(inline_, other.inline_, sizeof(inline_));
    data_ = other.on_heap() ? other.data_ : inline_data();
    size_ = other.size_;
    capacity_ = other.capacity_;
    other.data_ = other.inline_data();
    other.size_ = 0;
    other.capacity_ = kInline;
  }

  T* data_ = inline_data();
  size_t size_ = 0;
  size_t capacity_ = kInline;
  alignas(T) std::byte inline_[kInline * sizeof(T)] = {};
};

}  // namespace millrace
