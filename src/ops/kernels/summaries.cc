// Ops that make the Summary messages which TensorBoard shows.

#include <cfloat>
#include <cmath>
#include <set>

#include "ops/host_context.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"
#include "proto/tensor_proto.h"

namespace millrace::ops {
namespace {

enum SummaryField : uint32_t { kValue = 1 };
enum ValueField : uint32_t { kTag = 1, kSimpleValue = 2, kHistogram = 5, kTensor = 8, kMetadata = 9 };
enum HistogramField : uint32_t { kMin = 1, kMax, kCount, kSum, kSumOfSquares, kBucketLimits, kBuckets };

std::string_view BytesOf(std::span<const double> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

void WriteDoubleIfSet(WireWriter& writer, uint32_t field, double value) {
  if (value != 0 || std::signbit(value)) writer.Double(field, value);
}

void WriteValue(WireWriter& writer, std::string_view tag, FunctionRef<void()> write_rest) {
  writer.Nested(kValue, [&] {
    writer.BytesIfSet(kTag, tag);
    write_rest();
  });
}

Tensor ScalarSummary(HostContext& op) {
  const Tensor& tags = op.Input("tags");
  const Tensor& values = op.Input("values");
  Require(tags.dims() == values.dims(), "tags and values must have one shape, got {} and {}", tags.dims(),
          values.dims());
  WireWriter writer;
  for (int64_t i = 0; i < tags.size(); ++i) {
    WriteValue(writer, tags.data<TString>()[i],
               [&] { writer.Float(kSimpleValue, static_cast<float>(values.DoubleAt(i))); });
  }
  return Tensor::String(writer.Take());
}

// Each is a tenth further from zero than the one before.
std::vector<double> BucketLimits() {
  std::vector<double> positive;
  for (double limit = 1e-12; limit < 1e20; limit *= 1.1) positive.push_back(limit);
  positive.push_back(DBL_MAX);
  std::vector<double> limits(positive.size() + 1);
  std::transform(positive.rbegin(), positive.rend(), limits.begin(), std::negate());
  limits.insert(limits.end(), positive.begin(), positive.end());
  return limits;
}

void WriteHistogram(WireWriter& writer, std::span<const double> values) {
  std::vector<double> limits = BucketLimits();
  std::vector<double> counts(limits.size());
  double least = DBL_MAX, most = -DBL_MAX, sum = 0, squares = 0;
  for (const double value : values) {
    Require(std::isfinite(value), "a histogram cannot hold {}", value);
    ++counts[std::upper_bound(limits.begin(), limits.end() - 1, value) - limits.begin()];
    least = std::min(least, value);
    most = std::max(most, value);
    sum += value;
    squares += value * value;
  }
  // A run of empty buckets becomes one.
  size_t kept = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] == 0 && i + 1 < counts.size() && counts[i + 1] == 0) continue;
    limits[kept] = limits[i];
    counts[kept++] = counts[i];
  }
  WriteDoubleIfSet(writer, kMin, least);
  WriteDoubleIfSet(writer, kMax, most);
  WriteDoubleIfSet(writer, kCount, static_cast<double>(values.size()));
  WriteDoubleIfSet(writer, kSum, sum);
  WriteDoubleIfSet(writer, kSumOfSquares, squares);
  writer.Bytes(kBucketLimits, BytesOf({limits.data(), kept}));
  writer.Bytes(kBuckets, BytesOf({counts.data(), kept}));
}

Tensor HistogramSummary(HostContext& op) {
  const Tensor values = op.Input("values").ConvertedTo(DType::kF64);
  WireWriter writer;
  WriteValue(writer, op.Input("tag", 0).item<TString>(),
             [&] { writer.Nested(kHistogram, [&] { WriteHistogram(writer, values.values<double>()); }); });
  return Tensor::String(writer.Take());
}

Tensor TensorSummaryV2(HostContext& op) {
  WireWriter writer;
  WriteValue(writer, op.Input("tag", 0).item<TString>(), [&] {
    WriteField(writer, kTensor, op.Input("tensor"));
    writer.Bytes(kMetadata, op.Input("serialized_summary_metadata", 0).item<TString>());
  });
  return Tensor::String(writer.Take());
}

std::string_view TagOf(WireReader value) {
  while (value.Next()) {
    if (value.field() == kTag) return value.Bytes();
  }
  return {};
}

Tensor MergeSummary(HostContext& op) {
  WireWriter writer;
  std::set<std::string_view> tags;
  for (int i = 0; i < op.num_inputs(); ++i) {
    for (const TString& summary : op.Input(i).values<TString>()) {
      for (WireReader reader(summary.view()); reader.Next();) {
        if (reader.field() != kValue) continue;
        const std::string_view value = reader.Bytes();
        const std::string_view tag = TagOf(value);
        Require(tag.empty() || tags.insert(tag).second, "the tag '{}' is in the summaries twice", tag);
        writer.Bytes(kValue, value);
      }
    }
  }
  return Tensor::String(writer.Take());
}

const Registration kOps([](Registry& r) {
  r.Host("ScalarSummary", ScalarSummary).Shape(ScalarShape);
  r.Host("HistogramSummary", HistogramSummary).Shape(ScalarShape);
  r.Host("TensorSummaryV2", TensorSummaryV2).Shape(ScalarShape);
  r.Host("MergeSummary", MergeSummary).Shape(ScalarShape);
});

}  // namespace
}  // namespace millrace::ops
