// Ops that join strings into longer ones.

#include <numeric>

#include "ops/host_context.h"
#include "ops/kernels/elements.h"
#include "ops/pacer.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

Tensor StringJoin(HostContext& op) {
  const std::string& separator = op.attr("separator").String();
  Dims dims;
  for (int i = 0; i < op.num_inputs(); ++i) {
    const Dims& next = op.Input(i).dims();
    Require(dims.empty() || next.empty() || dims == next,
            "the inputs must be scalars or have one shape, got {} and {}", dims, next);
    if (dims.empty()) dims = next;
  }
  const Tensor output(DType::kString, dims);
  std::string joined;
  for (int64_t element = 0; element < output.size(); ++element) {
    joined.clear();
    for (int i = 0; i < op.num_inputs(); ++i) {
      if (i > 0) joined += separator;
      joined += op.Input(i).data<TString>()[op.Input(i).rank() == 0 ? 0 : element].view();
    }
    output.data<TString>()[element] = joined;
  }
  return output;
}

void StringJoinShape(ShapeContext& op) {
  op.Output(0).shape = Dims();
  for (int i = 0; i < op.num_inputs(); ++i) {
    const PartialShape& shape = op.Input(i).shape;
    if (!shape || !shape->empty()) op.Output(0).shape = shape;
    if (shape && !shape->empty()) return;
  }
}

// The flat position of each index over `axes`, the last of which varies fastest.
std::vector<int64_t> Offsets(const Dims& dims, const Dims& axes) {
  const Dims sizes = Pick(dims, axes);
  const Dims strides = Pick(DenseStrides(dims), axes);
  std::vector<int64_t> offsets(ElementCount(sizes));
  Dims index(axes.size());
  for (int64_t& offset : offsets) {
    offset = std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
    NextIndex(index, sizes);
  }
  return offsets;
}

Tensor ReduceJoin(HostContext& op) {
  const Tensor& input = op.Input("inputs");
  const std::string& separator = op.attr("separator").String();
  // The first axis named is joined first, so it varies fastest.
  Dims axes;
  for (const int64_t named : op.Input("reduction_indices").ToInts()) {
    const int axis = CanonicalAxis(named, input.rank());
    Require(!Contains(axes, axis), "reduction_indices names axis {} twice", axis);
    axes.insert(axes.begin(), axis);
  }
  const Dims kept = OtherAxes(axes, input.rank());
  Dims dims = input.dims();
  for (const int64_t axis : axes) dims[axis] = 1;
  const Tensor output(DType::kString, op.attr("keep_dims").Bool() ? dims : Pick(dims, kept));
  if (input.size() == 0) return output;

  const std::vector<int64_t> parts = Offsets(input.dims(), axes);
  TString* next = output.data<TString>();
  std::string joined;
  for (const int64_t first : Offsets(input.dims(), kept)) {
    joined.clear();
    for (const int64_t part : parts) {
      if (part != 0) joined += separator;
      joined += input.data<TString>()[first + part].view();
    }
    *next++ = joined;
  }
  return output;
}

Tensor UnsortedSegmentJoin(HostContext& op) {
  const Tensor& input = op.Input("inputs");
  const Tensor& ids = op.Input("segment_ids");
  const int64_t segments = op.Input("num_segments", 0).IntAt(0);
  const std::string& separator = op.attr("separator").String();
  Require(ids.rank() <= input.rank() && input.dims().sub(0, ids.rank()) == ids.dims(),
          "the shape {} of segment_ids must begin the shape {} of inputs", ids.dims(), input.dims());
  const Dims row_dims = input.dims().from(ids.rank());
  const Tensor output(DType::kString, Dims{segments} + row_dims);
  const int64_t width = ElementCount(row_dims);
  std::vector<std::string> joined(output.size());
  const TString* next = input.data<TString>();
  for (const int64_t id : ids.ToInts()) {
    Require(id >= 0 && id < segments, "segment id {} is not in [0, {})", id, segments);
    for (int64_t i = id * width; i < (id + 1) * width; ++i) {
      // As in TensorFlow, empty strings at the start leave no separators.
      if (!joined[i].empty()) joined[i] += separator;
      joined[i] += next++->view();
    }
  }
  std::copy(joined.begin(), joined.end(), output.data<TString>());
  return output;
}

class NGramMaker {
 public:
  explicit NGramMaker(const HostContext& op)
      : separator_(op.attr("separator").String()),
        left_pad_(op.attr("left_pad").String()),
        right_pad_(op.attr("right_pad").String()),
        widths_(op.attr("ngram_widths").Ints()),
        pad_width_(op.attr("pad_width").Int()),
        preserve_short_(op.attr("preserve_short_sequences").Bool()),
        pacer_(op) {
    for (const int64_t width : widths_) {
      Require(width > 0 && width <= INT32_MAX, "an n-gram's width must be a positive int32, got {}", width);
    }
    Require(pad_width_ <= INT32_MAX, "pad_width {} is too large", pad_width_);
  }

  int64_t Count(int64_t length) const {
    int64_t count = 0;
    for (const int64_t width : widths_) count += Count(length, width);
    if (count > 0 || length == 0 || !preserve_short_) return count;
    Require(pad_width_ >= 0, "to preserve a short sequence pad_width must not be negative, got {}",
            pad_width_);
    return 1;
  }

  // Writes Count(tokens.size()) n-grams.
  void Write(std::span<const TString> tokens, std::span<TString> into) {
    const int64_t length = std::ssize(tokens);
    TString* next = into.data();
    for (const int64_t width : widths_) {
      const int64_t count = Count(length, width);
      if (count > 0) Join(tokens, Padding(width));
      for (int64_t i = 0; i < count; ++i) *next++ = Stretch(i, width);
    }
    if (next != into.data() || into.empty()) return;
    Join(tokens, pad_width_);
    *next = Stretch(0, length + 2 * pad_width_);
  }

 private:
  int64_t Padding(int64_t width) const {
    return pad_width_ < 0 ? width - 1 : std::min(pad_width_, width - 1);
  }
  int64_t Count(int64_t length, int64_t width) const {
    return std::max<int64_t>(0, length + 2 * Padding(width) - width + 1);
  }

  // Joins the whole padded sequence, so that each n-gram is a stretch of that.
  void Join(std::span<const TString> tokens, int64_t padding) {
    const std::string_view separator = separator_;
    int64_t size =
        CheckedProduct(padding, std::ssize(left_pad_) + std::ssize(right_pad_) + 2 * std::ssize(separator));
    for (const TString& token : tokens) size += static_cast<int64_t>(token.size() + separator.size());
    joined_.resize(size);
    starts_.resize(tokens.size() + 2 * padding + 1);
    pacer_.Spend(std::ssize(starts_));
    char* const first = joined_.data();
    char* end = first;
    size_t* start = starts_.data();
    for (int64_t i = -padding, length = std::ssize(tokens); i < length + padding; ++i) {
      end = CopyShort(separator, CopyShort(i < 0        ? left_pad_
                                           : i < length ? tokens[i].view()
                                                        : right_pad_,
                                           end));
      *++start = end - first;
    }
  }

  std::string_view Stretch(int64_t first, int64_t width) {
    const size_t size = starts_[first + width] - separator_.size() - starts_[first];
    pacer_.Spend(static_cast<int64_t>(1 + size / 64));
    return {joined_.data() + starts_[first], size};
  }

  std::string_view separator_;
  std::string_view left_pad_;
  std::string_view right_pad_;
  const Dims& widths_;
  int64_t pad_width_;
  bool preserve_short_;
  Pacer pacer_;
  std::vector<char> joined_;
  std::vector<size_t> starts_;
};

std::vector<Tensor> StringNGrams(HostContext& op) {
  const std::span<const TString> tokens = op.Input("data", 1).values<TString>();
  const Tensor& given = op.Input("data_splits", 1);
  if (tokens.empty()) return {op.Input("data"), Tensor::Zeros(given.dtype(), given.dims())};
  const Dims splits = CheckedRowSplits(given, std::ssize(tokens)).ToInts();
  NGramMaker maker(op);
  Dims ends = {0};
  for (size_t row = 1; row < splits.size(); ++row) {
    ends.push_back(CheckedSum(ends.back(), maker.Count(splits[row] - splits[row - 1])));
  }
  const Tensor ngrams(DType::kString, {ends.back()});
  for (size_t row = 0; row + 1 < splits.size(); ++row) {
    maker.Write(tokens.subspan(splits[row], splits[row + 1] - splits[row]),
                ngrams.values<TString>().subspan(ends[row], ends[row + 1] - ends[row]));
  }
  return {ngrams, IntVector(ends, given.dtype())};
}

Tensor ShardedFilename(HostContext& op) {
  const std::string shard =
      op.has_input("shard") ? fmt::format("{:05}", op.Input("shard", 0).item<int32_t>()) : "?????";
  return Tensor::String(fmt::format("{}-{}-of-{:05}", op.Input("basename", 0).item<TString>().view(), shard,
                                    op.Input("num_shards", 0).item<int32_t>()));
}

const Registration kOps([](Registry& r) {
  r.Host("StringJoin", StringJoin).Shape(StringJoinShape);
  r.Host("ReduceJoin", ReduceJoin);
  r.Host("UnsortedSegmentJoin", UnsortedSegmentJoin);
  r.Host("StringNGrams", StringNGrams).Shape(VectorShape);
  r.Host({"ShardedFilename", "ShardedFilespec"}, ShardedFilename).Shape(ScalarShape);
});

}  // namespace
}  // namespace millrace::ops
