#include "proto/tensor_proto.h"

#include <cstring>

#include "base/huge_pages.h"
#include "proto/merged_field.h"

namespace millrace {
namespace {

namespace shape_field {
enum : uint32_t { kDim = 2, kUnknownRank = 3, kDimSize = 1 };
}

namespace tensor_field {
enum : uint32_t {
  kDType = 1,
  kShape = 2,
  kContent = 4,
  kFloats = 5,
  kDoubles = 6,
  kInts = 7,
  kStrings = 8,
  kComplex64s = 9,
  kInt64s = 10,
  kBools = 11,
  kComplex128s = 12,
  kHalves = 13,
  kResources = 14,
  kVariants = 15,
  kUint32s = 16,
  kUint64s = 17,
};
}

// The repeated field that lists values of `dtype`.
uint32_t ValueField(DType dtype) {
  switch (dtype) {
    case DType::kF32: return tensor_field::kFloats;
    case DType::kF64: return tensor_field::kDoubles;
    case DType::kString: return tensor_field::kStrings;
    case DType::kC64: return tensor_field::kComplex64s;
    case DType::kI64: return tensor_field::kInt64s;
    case DType::kBool: return tensor_field::kBools;
    case DType::kC128: return tensor_field::kComplex128s;
    case DType::kF16:
    case DType::kBF16: return tensor_field::kHalves;
    case DType::kResource: return tensor_field::kResources;
    case DType::kVariant: return tensor_field::kVariants;
    case DType::kU32: return tensor_field::kUint32s;
    case DType::kU64: return tensor_field::kUint64s;
    default: return tensor_field::kInts;
  }
}

int64_t ParseDim(WireReader reader) {
  int64_t size = 0;
  while (reader.Next()) {
    if (reader.field() == shape_field::kDimSize) size = reader.Int();
  }
  return size;
}

// The strings' lengths as varints, then all their bytes.
void DecodeStringContent(std::string_view content, const Tensor& tensor) {
  std::vector<uint64_t> lengths(tensor.size());
  const char* next = content.data();
  const char* end = next + content.size();
  try {
    for (uint64_t& length : lengths) length = protozero::decode_varint(&next, end);
  } catch (const protozero::exception&) {
    Fail(Code::kInvalidArgument, "a string tensor's content does not start with {} lengths", tensor.size());
  }
  for (int64_t i = 0; i < tensor.size(); ++i) {
    Require(lengths[i] <= static_cast<uint64_t>(end - next), "string {} runs past its tensor's content", i);
    tensor.data<TString>()[i] = std::string_view(next, lengths[i]);
    next += lengths[i];
  }
}

Tensor DecodeContent(std::string_view content, const TensorHeader& header) {
  const bool is_text = header.dtype == DType::kString;
  const int64_t least = CheckedProduct(ElementCount(header.dims), is_text ? 1 : ElementSize(header.dtype));
  Require(is_text ? std::ssize(content) >= least : std::ssize(content) == least,
          "a {} tensor of shape {} cannot have {} bytes of content", header.dtype, header.dims,
          content.size());
  const SharingHugePages sharing;  // These are a frozen graph's weights.
  Tensor tensor(header.dtype, header.dims);
  if (is_text) {
    DecodeStringContent(content, tensor);
  } else {
    std::memcpy(tensor.bytes(), content.data(), content.size());
  }
  if (header.dtype == DType::kBool) NormalizeBools(tensor);
  return tensor;
}

// Both return how many elements were listed, up to the tensor's size.
int64_t DecodeListedStrings(WireReader reader, const Tensor& tensor) {
  int64_t count = 0;
  while (count < tensor.size() && reader.Next()) {
    if (reader.field() == tensor_field::kStrings) tensor.data<TString>()[count++] = reader.Bytes();
  }
  return count;
}

int64_t DecodeListedNumbers(WireReader reader, const Tensor& tensor) {
  const DType part = RealPartType(tensor.dtype());
  const size_t width = ElementSize(tensor.dtype());
  size_t filled = 0;
  const auto append = [&](std::string_view bytes) {
    filled += bytes.copy(reinterpret_cast<char*>(tensor.bytes()) + filled, tensor.byte_size() - filled);
  };
  while (reader.Next()) {
    if (reader.field() != ValueField(tensor.dtype())) continue;
    if (part == DType::kF32 || part == DType::kF64) {
      append(part == DType::kF32 ? reader.Fixed32s() : reader.Fixed64s());
      continue;
    }
    reader.EachInt([&](int64_t value) {
      if (part == DType::kBool) value = value != 0 ? 1 : 0;
      append({reinterpret_cast<const char*>(&value), width});
    });
  }
  return static_cast<int64_t>(filled / width);
}

void RepeatLast(const Tensor& tensor, int64_t listed) {
  const int64_t last = listed - 1;
  for (int64_t filled = listed; filled < tensor.size();) {
    const int64_t count = std::min(filled - last, tensor.size() - filled);
    tensor.CopyFrom(filled, tensor, last, count);
    filled += count;
  }
}

// Readers that look only at the typed fields still find the value of a scalar.
void WriteOneNumber(WireWriter& writer, const Tensor& tensor, std::string_view bytes) {
  const DType dtype = tensor.dtype();
  writer.Nested(ValueField(dtype), [&] {
    if (kHalves.Has(dtype)) return writer.Varint(*reinterpret_cast<const uint16_t*>(bytes.data()));
    if (kInexact.Has(dtype)) return writer.Verbatim(bytes);
    writer.Varint(tensor.IntAt(0));
  });
}

}  // namespace

PartialShape ParseShape(WireReader reader) {
  Dims dims;
  bool unknown_rank = false;
  while (reader.Next()) {
    if (reader.field() == shape_field::kUnknownRank) unknown_rank = reader.Bool();
    if (reader.field() != shape_field::kDim) continue;
    Require(dims.size() < kMaxRank, "a shape has more than {} dimensions", kMaxRank);
    dims.push_back(ParseDim(reader.Message()));
  }
  if (unknown_rank) return std::nullopt;
  // Optimised graphs mark unknown sizes that are equal with numbers below -1.
  for (int64_t& dim : dims) dim = std::max(dim, kUnknownDim);
  return dims;
}

void Write(WireWriter& writer, const PartialShape& shape) {
  if (!shape) return writer.Int(shape_field::kUnknownRank, 1);
  for (const int64_t dim : *shape) {
    writer.Nested(shape_field::kDim, [&] { writer.IntIfSet(shape_field::kDimSize, dim); });
  }
}

TensorHeader ParseTensorHeader(WireReader reader) {
  TensorHeader header;
  MergedField shape_message;
  while (reader.Next()) {
    if (reader.field() == tensor_field::kDType) header.dtype = static_cast<DType>(reader.Int32());
    if (reader.field() == tensor_field::kShape) shape_message.Add(reader.Bytes());
  }
  PartialShape shape = ParseShape(shape_message.bytes());
  Require(shape && IsFullyKnown(*shape), "a tensor cannot have the shape {}", shape);
  header.dims = *std::move(shape);
  return header;
}

Tensor ParseTensor(WireReader reader) {
  const TensorHeader header = ParseTensorHeader(reader);
  Require(header.dtype != DType::kInvalid, "a TensorProto has no dtype");
  if (ElementSize(header.dtype) == 0) FailOnDType(header.dtype);
  std::string_view content;
  bool lists_values = false;
  for (WireReader fields = reader; fields.Next();) {
    if (fields.field() == tensor_field::kContent) content = fields.Bytes();
    lists_values |= fields.field() == ValueField(header.dtype);
  }
  if (IsObject(header.dtype) && (lists_values || !content.empty())) {
    Fail(Code::kUnimplemented, "a serialized {} tensor cannot be read", header.dtype);
  }
  if (!content.empty()) return DecodeContent(content, header);

  Tensor tensor = Tensor::Zeros(header.dtype, header.dims);
  if (!lists_values) return tensor;
  const int64_t listed = header.dtype == DType::kString ? DecodeListedStrings(reader, tensor)
                                                        : DecodeListedNumbers(reader, tensor);
  if (listed > 0) RepeatLast(tensor, listed);
  return tensor;
}

void Write(WireWriter& writer, const Tensor& tensor) {
  writer.IntIfSet(tensor_field::kDType, static_cast<int>(tensor.dtype()));
  WriteField(writer, tensor_field::kShape, PartialShape(tensor.dims()));
  if (tensor.size() == 0) return;
  if (IsObject(tensor.dtype()))
    Fail(Code::kUnimplemented, "a {} tensor cannot be serialized", tensor.dtype());
  if (tensor.dtype() == DType::kString) {
    for (const TString& text : tensor.values<TString>()) writer.Bytes(tensor_field::kStrings, text);
    return;
  }
  const std::string_view bytes(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
  if (tensor.size() == 1) return WriteOneNumber(writer, tensor, bytes);
  writer.Bytes(tensor_field::kContent, bytes);
}

void NormalizeBools(const Tensor& tensor) {
  for (std::byte& value : std::span(tensor.bytes(), tensor.byte_size()))
    value = std::min(value, std::byte{1});
}

std::string_view DeviceOfResource(WireReader tensor) {
  constexpr uint32_t kDeviceField = 1;
  std::string_view resource;
  while (tensor.Next()) {
    if (tensor.field() == tensor_field::kResources) resource = tensor.Bytes();
    if (tensor.field() != tensor_field::kContent) continue;
    // There it follows its length, a varint.
    resource = tensor.Bytes();
    const auto last = std::ranges::find_if(resource, [](char byte) { return (byte & 0x80) == 0; });
    resource = {last == resource.end() ? last : last + 1, resource.end()};
  }
  for (WireReader handle(resource); handle.Next();) {
    if (handle.field() == kDeviceField) return handle.Bytes();
  }
  return "";
}

}  // namespace millrace
