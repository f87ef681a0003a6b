// Ops that take strings as bytes.

#include <array>

#include "ops/host_context.h"
#include "ops/kernels/elements.h"
#include "ops/media/inflate.h"
#include "ops/registry.h"
#include "proto/tensor_proto.h"

namespace millrace::ops {
namespace {

// The alphabet that is safe in URLs, of RFC 4648.
constexpr std::string_view kBase64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

constexpr std::array<int8_t, 256> kBase64Values = [] {
  std::array<int8_t, 256> values = {};
  values.fill(-1);
  for (int8_t value = 0; value < 64; ++value) values[kBase64Digits[value]] = value;
  return values;
}();

Tensor EncodeBase64(HostContext& op) {
  const bool pads = op.attr("pad").Bool();
  return MapStrings<TString>(op.Input("input"), [&](std::string_view bytes) {
    std::string text;
    uint32_t pending = 0;
    int bits = 0;
    for (const uint8_t byte : bytes) {
      pending = pending << 8 | byte;
      for (bits += 8; bits >= 6;) text += kBase64Digits[pending >> (bits -= 6) & 63];
    }
    if (bits > 0) text += kBase64Digits[pending << (6 - bits) & 63];
    if (pads) text.resize(RoundUp(std::ssize(text), 4), '=');
    return text;
  });
}

Tensor DecodeBase64(HostContext& op) {
  return MapStrings<TString>(op.Input("input"), [](std::string_view text) {
    if (text.size() % 4 == 0) text.remove_suffix(text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0);
    Require(text.size() % 4 != 1, "base64 text cannot have {} digits", text.size());
    std::string bytes;
    uint32_t pending = 0;
    int bits = 0;
    for (const uint8_t digit : text) {
      Require(kBase64Values[digit] >= 0,
              "the byte {:#04x} is not a digit of web-safe base64, which has - and _", digit);
      pending = pending << 6 | kBase64Values[digit];
      if ((bits += 6) >= 8) bytes += static_cast<char>(pending >> (bits -= 8));
    }
    return bytes;
  });
}

// Each string becomes a row of `length` bytes, cut or padded with zeros.
Tensor RowsOfBytes(const HostContext& op, int64_t length) {
  const Tensor& input = op.Input(0);
  const DType dtype = op.attr("out_type").Type();
  const auto size = static_cast<int64_t>(ElementSize(dtype));
  Require(length % size == 0, "{} bytes are not a whole number of {} values", length, dtype);
  const Tensor output(dtype, input.dims() + Dims{length / size});
  char* const bytes = reinterpret_cast<char*>(output.bytes());
  char* row = bytes;
  for (const TString& text : input.values<TString>()) {
    std::fill(row + text.view().copy(row, length), row + length, '\0');
    row += length;
  }
  if (!op.attr("little_endian").Bool()) {
    const size_t part = ElementSize(RealPartType(dtype));
    for (char* next = bytes; next != row; next += part) std::reverse(next, next + part);
  }
  if (dtype == DType::kBool) NormalizeBools(output);
  return output;
}

Tensor DecodeRaw(HostContext& op) {
  const std::span<const TString> texts = op.Input("bytes").values<TString>();
  const size_t length = texts.empty() ? 0 : texts[0].size();
  for (const TString& text : texts) {
    Require(text.size() == length, "the strings must have one length, got {} and {}", length, text.size());
  }
  return RowsOfBytes(op, static_cast<int64_t>(length));
}

Tensor DecodePaddedRaw(HostContext& op) {
  const int32_t length = op.Input("fixed_length", 0).item<int32_t>();
  Require(length > 0, "fixed_length must be positive, got {}", length);
  return RowsOfBytes(op, length);
}

void OneMoreAxis(ShapeContext& op) {
  if (op.Input(0).shape) op.Output(0).shape = *op.Input(0).shape + Dims{kUnknownDim};
}

Tensor DecodeCompressed(HostContext& op) {
  const std::string& compression = op.attr("compression_type").String();
  if (compression.empty()) return op.Input("bytes");
  return MapStrings<TString>(op.Input("bytes"), [&](std::string_view bytes) {
    Inflater inflater(compression);
    std::string whole;
    std::array<char, 1 << 14> piece;
    while (const size_t count = inflater.Read(piece, [&] { return std::exchange(bytes, {}); })) {
      whole.append(piece.data(), count);
    }
    return whole;
  });
}

Tensor SerializeTensor(HostContext& op) { return Tensor::String(Serialize(op.Input("tensor"))); }

Tensor ParseTensorOp(HostContext& op) {
  Tensor tensor = ParseTensor(op.Input("serialized", 0).item<TString>().view());
  Require(tensor.dtype() == op.output_dtype(), "the tensor is {}, but out_type is {}", tensor.dtype(),
          op.output_dtype());
  return tensor;
}

const Registration kOps([](Registry& r) {
  r.Host("EncodeBase64", EncodeBase64).Shape(ShapeOfFirstInput);
  r.Host("DecodeBase64", DecodeBase64).Shape(ShapeOfFirstInput);
  r.Host("DecodeRaw", DecodeRaw).Shape(OneMoreAxis);
  r.Host("DecodePaddedRaw", DecodePaddedRaw).Shape(OneMoreAxis);
  r.Host("DecodeCompressed", DecodeCompressed).Shape(ShapeOfFirstInput);
  r.Host("SerializeTensor", SerializeTensor).Shape(ScalarShape);
  r.Host("ParseTensor", ParseTensorOp);
});

}  // namespace
}  // namespace millrace::ops
