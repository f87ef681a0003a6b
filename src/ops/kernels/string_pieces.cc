// Ops that measure strings and cut them into pieces.

#include <array>

#include "ops/kernels/broadcasting.h"
#include "ops/kernels/elements.h"
#include "ops/kernels/sparse_tensor.h"
#include "ops/registry.h"
#include "ops/text/scanning.h"

namespace millrace::ops {
namespace {

using Pieces = std::vector<std::string_view>;

std::vector<Tensor> SplitEach(const Tensor& input, FunctionRef<void(std::string_view, Pieces&)> split) {
  Pieces pieces;
  Dims splits = {0};
  for (const TString& text : input.values<TString>()) {
    split(text, pieces);
    splits.push_back(std::ssize(pieces));
  }
  return LeftAligned(splits, StringVector(pieces)).Parts();
}

// Each byte of the delimiter is a delimiter; with none, every byte is a piece.
std::vector<Tensor> StringSplit(HostContext& op) {
  const std::string_view delimiters = op.Input("delimiter", 0).item<TString>();
  const bool skip_empty = op.attr("skip_empty").Bool();
  std::array<bool, 256> is_delimiter = {};
  for (const uint8_t letter : delimiters) is_delimiter[letter] = true;
  return SplitEach(op.Input("input", 1), [&](std::string_view text, Pieces& pieces) {
    if (delimiters.empty() || text.empty()) {
      pieces.resize(pieces.size() + text.size());
      auto next = pieces.end() - std::ssize(text);
      for (const char& letter : text) *next++ = {&letter, 1};
      return;
    }
    for (size_t start = 0, end = 0; start <= text.size(); start = ++end) {
      while (end < text.size() && !is_delimiter[static_cast<uint8_t>(text[end])]) ++end;
      if (end > start || !skip_empty) pieces.push_back(text.substr(start, end - start));
    }
  });
}

// After the last cut the rest is a piece, even if it is empty.
void SplitAtSpace(std::string_view text, int64_t cuts, Pieces& pieces) {
  const char* next = std::find_if_not(text.begin(), text.end(), IsSpace);
  for (; cuts > 0 && next != text.end(); --cuts) {
    const char* end = std::find_if(next, text.end(), IsSpace);
    pieces.emplace_back(next, end);
    next = std::find_if_not(end, text.end(), IsSpace);
  }
  if (cuts == 0) pieces.emplace_back(next, text.end());
}

// As Python's str.split.
std::vector<Tensor> StringSplitV2(HostContext& op) {
  const std::string_view separator = op.Input("sep", 0).item<TString>();
  const int64_t most_cuts = op.attr("maxsplit").Int() >= 0 ? op.attr("maxsplit").Int() : INT64_MAX;
  return SplitEach(op.Input("input", 1), [&](std::string_view text, Pieces& pieces) {
    if (separator.empty() && most_cuts > 0) return SplitAtSpace(text, most_cuts, pieces);
    for (int64_t cuts = 0; cuts < most_cuts; ++cuts) {
      const size_t end = FindText(text, separator);
      if (end == std::string_view::npos) break;
      pieces.push_back(text.substr(0, end));
      text.remove_prefix(end + separator.size());
    }
    pieces.push_back(text);
  });
}

bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }
bool CountsCharacters(const HostContext& op) { return op.attr("unit").String() == "UTF8_CHAR"; }

int64_t Length(std::string_view text, bool in_characters) {
  return in_characters ? std::count_if(text.begin(), text.end(), StartsCharacter) : std::ssize(text);
}

// The bytes in the first `count` units, or in all if there are fewer.
size_t PrefixBytes(std::string_view text, int64_t count, bool in_characters) {
  if (!in_characters) return std::min(count, std::ssize(text));
  const char* next = text.begin();
  for (; count > 0 && next != text.end(); --count) next = std::find_if(next + 1, text.end(), StartsCharacter);
  return next - text.begin();
}

Tensor StringLength(HostContext& op) {
  const bool in_characters = CountsCharacters(op);
  return MapStrings<int32_t>(op.Input("input"), [&](std::string_view text) {
    return static_cast<int32_t>(Length(text, in_characters));
  });
}

Tensor Substr(HostContext& op) {
  const Tensor& input = op.Input("input");
  const Dims& position_dims = op.Input("pos").dims();
  Require(position_dims == op.Input("len").dims(), "pos and len must have one shape, got {} and {}",
          position_dims, op.Input("len").dims());
  const Dims positions = op.Input("pos").ToInts();
  const Dims lengths = op.Input("len").ToInts();
  const bool in_characters = CountsCharacters(op);
  const Tensor output(DType::kString, BroadcastDims(input.dims(), position_dims));
  Dims index(output.rank());
  for (TString& piece : output.values<TString>()) {
    std::string_view text = input.data<TString>()[BroadcastPosition(index, input.dims())];
    const int64_t which = BroadcastPosition(index, position_dims);
    const int64_t position = positions[which];
    const int64_t size = Length(text, in_characters);
    Require(position >= -size && position <= size, "pos {} is out of range for the string '{}' at index {}",
            position, text, index);
    text.remove_prefix(PrefixBytes(text, position < 0 ? position + size : position, in_characters));
    piece = lengths[which] < 0 ? text : text.substr(0, PrefixBytes(text, lengths[which], in_characters));
    NextIndex(index, output.dims());
  }
  return output;
}

Tensor StringStrip(HostContext& op) { return MapStrings<TString>(op.Input("input"), StripSpace); }

const Registration kOps([](Registry& r) {
  r.Host("StringSplit", StringSplit).Shape(SparseMatrixShapes);
  r.Host("StringSplitV2", StringSplitV2).Shape(SparseMatrixShapes);
  r.Host("StringLength", StringLength).Shape(ShapeOfFirstInput);
  r.Host("Substr", Substr).Shape(BroadcastShape);
  r.Host("StringStrip", StringStrip).Shape(ShapeOfFirstInput);
});

}  // namespace
}  // namespace millrace::ops
