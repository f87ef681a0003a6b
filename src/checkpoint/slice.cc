#include "checkpoint/slice.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace millrace::checkpoint {
namespace {

class SpecParser {
 public:
  explicit SpecParser(std::string_view text) : text_(text), rest_(text) {}

  SliceSpec Parse() {
    SliceSpec spec;
    while (rest_.find(' ') != std::string_view::npos) {
      spec.whole.push_back(Number());
      Expect(Take(' '));
    }
    do {
      const bool is_whole = Take('-');
      spec.slice.starts.push_back(is_whole ? 0 : Number());
      Expect(is_whole || Take(','));
      spec.slice.lengths.push_back(is_whole ? TensorSlice::kWhole : Number());
    } while (Take(':'));
    Expect(rest_.empty());
    return spec;
  }

 private:
  void Expect(bool holds) const {
    Require(holds, "'{}' is not a shape and a slice, such as '4 6 0,2:-' for two rows of a 4 by 6 tensor",
            text_);
  }

  bool Take(char letter) {
    if (!rest_.starts_with(letter)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  int64_t Number() {
    int64_t value = 0;
    const std::from_chars_result read = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    Expect(read.ec == std::errc() && value >= 0);
    rest_.remove_prefix(read.ptr - rest_.data());
    return value;
  }

  std::string_view text_;
  std::string_view rest_;
};

// The parts of a key are coded so that keys sort as their parts do.

void AppendBigEndian(std::string& key, __uint128_t value, int bytes) {
  while (bytes-- > 0) key += static_cast<char>(value >> (8 * bytes));
}

// The count of bytes, then the bytes.
void AppendUnsigned(std::string& key, uint64_t value) {
  const auto bytes = static_cast<int>(CeilDiv(std::bit_width(value), 8));
  key += static_cast<char>(bytes);
  AppendBigEndian(key, value, bytes);
}

// Two's complement in n bytes, of which the top n bits are flipped.
void AppendSigned(std::string& key, int64_t value) {
  const auto magnitude = static_cast<uint64_t>(value < 0 ? ~value : value);
  const auto bytes = static_cast<int>(CeilDiv(std::bit_width(magnitude) + 1, 7));
  const __uint128_t marker = ((__uint128_t{1} << bytes) - 1) << (7 * bytes);
  AppendBigEndian(key, static_cast<__uint128_t>(value) ^ marker, bytes);
}

void AppendText(std::string& key, std::string_view text) {
  for (const char letter : text) {
    key += letter;
    if (letter == '\0' || letter == '\xff') key += static_cast<char>(~letter);
  }
  key.append({'\0', '\1'});
}

}  // namespace

std::optional<SliceSpec> ParseSliceSpec(std::string_view text) {
  if (text.empty()) return std::nullopt;
  return SpecParser(text).Parse();
}

std::string SliceKey(std::string_view name, const TensorSlice& slice) {
  std::string key;
  AppendUnsigned(key, 0);
  AppendText(key, name);
  AppendUnsigned(key, slice.starts.size());
  for (size_t axis = 0; axis < slice.starts.size(); ++axis) {
    AppendSigned(key, slice.starts[axis]);
    AppendSigned(key, slice.lengths[axis]);
  }
  return key;
}

Box BoxOf(const TensorSlice& slice, const Dims& whole) {
  Require(slice.starts.size() == whole.size(), "a slice of rank {} cannot be cut from shape {}",
          slice.starts.size(), whole);
  Box box{slice.starts, slice.lengths};
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (box.dims[axis] == TensorSlice::kWhole) box.dims[axis] = whole[axis];
    Require(box.starts[axis] >= 0 && box.dims[axis] >= 0 && box.dims[axis] <= whole[axis] - box.starts[axis],
            "the slice {},{} lies outside axis {} of shape {}", box.starts[axis], box.dims[axis], axis,
            whole);
  }
  return box;
}

Box Intersect(const Box& a, const Box& b) {
  Box shared = a;
  for (size_t axis = 0; axis < a.dims.size(); ++axis) {
    shared.starts[axis] = std::max(a.starts[axis], b.starts[axis]);
    const int64_t end = std::min(a.starts[axis] + a.dims[axis], b.starts[axis] + b.dims[axis]);
    shared.dims[axis] = std::max<int64_t>(end - shared.starts[axis], 0);
  }
  return shared;
}

void ForEachSharedRun(const Box& a, const Box& b, FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  const Box shared = Intersect(a, b);
  if (ElementCount(shared.dims) == 0) return;
  // A run spans the last axes, up to the first that either box has more of.
  Dims steps = shared.dims;
  int64_t run = 1;
  for (int axis = static_cast<int>(steps.size()) - 1; axis >= 0; --axis) {
    run *= std::exchange(steps[axis], 1);
    if (shared.dims[axis] != a.dims[axis] || shared.dims[axis] != b.dims[axis]) break;
  }
  Dims index(steps.size());
  const auto position_in = [&](const Box& box) {
    int64_t position = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) {
      position = position * box.dims[axis] + (shared.starts[axis] - box.starts[axis] + index[axis]);
    }
    return position;
  };
  do {
    visit(position_in(a), position_in(b), run);
  } while (NextIndex(index, steps));
}

}  // namespace millrace::checkpoint
