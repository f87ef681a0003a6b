#include "proto/example.h"

#include "proto/wire.h"

namespace millrace {
namespace {

enum ExampleField : uint32_t { kFeatures = 1, kFeatureLists = 2 };
enum FeatureField : uint32_t { kBytesList = 1, kFloatList = 2, kInt64List = 3 };
// The only field of each list and each map.
constexpr uint32_t kItems = 1;

template <typename Visit>
void ForEachField(WireReader reader, uint32_t field, const Visit& visit) {
  while (reader.Next()) {
    if (reader.field() == field) visit(reader);
  }
}

void ForEachEntry(std::string_view example, ExampleField map, FeatureVisitor visit) {
  ForEachField(example, map, [&](WireReader& entries) {
    ForEachField(entries.Bytes(), kItems, [&](WireReader& reader) {
      const WireReader::Entry entry = reader.MapEntry();
      visit(entry.key, entry.value.rest());
    });
  });
}

}  // namespace

Feature::Feature(std::string_view message) {
  for (WireReader reader(message); reader.Next();) {
    // Unlike protobuf, TensorFlow's parsing ops take the first of several lists.
    if (reader.field() > kInt64List || dtype_ != DType::kInvalid) continue;
    dtype_ = reader.field() == kBytesList   ? DType::kString
             : reader.field() == kFloatList ? DType::kF32
                                            : DType::kI64;
    list_ = reader.Bytes();
  }
  ForEachField(list_, kItems, [&](WireReader& reader) {
    if (dtype_ == DType::kF32) {
      size_ += std::ssize(reader.Fixed32s()) / 4;
    } else if (dtype_ == DType::kI64) {
      reader.EachInt([&](int64_t /*value*/) { ++size_; });
    } else {
      ++size_;
    }
  });
}

void Feature::CopyTo(const Tensor& tensor, int64_t position) const {
  Invariant(position + size_ <= tensor.size(), "a feature fits its tensor");
  ForEachField(list_, kItems, [&](WireReader& reader) {
    if (dtype_ == DType::kF32) {
      const std::string_view bytes = reader.Fixed32s();
      bytes.copy(reinterpret_cast<char*>(tensor.data<float>() + position), bytes.size());
      position += std::ssize(bytes) / 4;
    } else if (dtype_ == DType::kI64) {
      reader.EachInt([&](int64_t value) { tensor.data<int64_t>()[position++] = value; });
    } else {
      tensor.data<TString>()[position++] = reader.Bytes();
    }
  });
}

void ForEachFeature(std::string_view example, FeatureVisitor visit) {
  ForEachEntry(example, kFeatures, visit);
}

void ForEachFeatureList(std::string_view example, FeatureVisitor visit) {
  ForEachEntry(example, kFeatureLists, visit);
}

void ParseFeatureList(std::string_view message, std::vector<Feature>& steps) {
  ForEachField(message, kItems, [&](WireReader& reader) { steps.emplace_back(reader.Bytes()); });
}

}  // namespace millrace
