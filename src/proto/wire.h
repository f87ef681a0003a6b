#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace millrace {

// Protobuf's own default, which every file that TensorFlow can read obeys.
inline constexpr int kMaxMessageDepth = 100;

// Reads the fields of one protobuf message in place. Malformed bytes, a field of the wrong wire type and
// nesting past kMaxMessageDepth throw INVALID_ARGUMENT.
//
//   for (WireReader reader(bytes); reader.Next();) {
//     if (reader.field() == kName) name = reader.Bytes();
//   }
class WireReader {
 public:
  // Implicit, so that a parser that takes a reader takes bytes too.
  WireReader(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}
  WireReader(const std::string& bytes) : WireReader(std::string_view(bytes)) {}

  // Moves to the next field, skipping the current one if it was not read.
  bool Next();
  uint32_t field() const { return reader_.tag(); }
  // The bytes that have not been read yet.
  std::string_view rest() const { return {reader_.data().data(), reader_.data().size()}; }

  // Each of these consumes the current field.
  int64_t Int();
  int32_t Int32() { return static_cast<int32_t>(Int()); }
  bool Bool() { return Int() != 0; }
  uint32_t Fixed32();
  uint64_t Fixed64();
  float Float();
  std::string_view Bytes();
  WireReader Message();
  // The field with its tag, for a message that keeps what it does not understand.
  std::string_view Verbatim();

  // Repeated scalars, packed or not. Fixed-width values come as their little-endian bytes, unaligned.
  void EachInt(FunctionRef<void(int64_t)> visit);
  std::string_view Fixed32s() { return FixedValues(protozero::pbf_wire_type::fixed32, 4); }
  std::string_view Fixed64s() { return FixedValues(protozero::pbf_wire_type::fixed64, 8); }

  // One entry of a map whose keys are strings and whose values are strings or messages.
  struct Entry;
  Entry MapEntry();

 private:
  void Consume(protozero::pbf_wire_type type);
  std::string_view FixedValues(protozero::pbf_wire_type type, size_t width);

  protozero::pbf_reader reader_;
  const char* field_start_ = nullptr;
  int depth_ = 0;
  bool unread_ = false;
};

struct WireReader::Entry {
  std::string_view key;
  WireReader value;
};

// The field numbers of every map's entries.
inline constexpr uint32_t kMapKey = 1;
inline constexpr uint32_t kMapValue = 2;

// Builds one message. The plain methods always write; the IfSet ones leave out proto3's defaults.
class WireWriter {
 public:
  void Int(uint32_t field, int64_t value);
  void Fixed32(uint32_t field, uint32_t value);
  void Fixed64(uint32_t field, uint64_t value);
  void Float(uint32_t field, float value);
  void Double(uint32_t field, double value);
  void Bytes(uint32_t field, std::string_view value);
  void IntIfSet(uint32_t field, int64_t value);
  void BytesIfSet(uint32_t field, std::string_view value);
  // A nested message or packed field: whatever `fill` writes to this writer.
  void Nested(uint32_t field, FunctionRef<void()> fill);
  void MapEntry(uint32_t field, std::string_view key, std::string_view value);

  // Without a tag: an element of a packed field, or fields that were kept verbatim.
  void Varint(int64_t value);
  void Verbatim(std::string_view bytes) { bytes_ += bytes; }

  template <typename Values>
  void PackedInts(uint32_t field, const Values& values) {
    if (values.empty()) return;
    Nested(field, [&] {
      for (const auto value : values) Varint(static_cast<int64_t>(value));
    });
  }

  std::string Take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// For any message that has a Write(WireWriter&, const Message&).
template <typename Message>
void WriteField(WireWriter& writer, uint32_t field, const Message& message) {
  writer.Nested(field, [&] { Write(writer, message); });
}

template <typename Message>
std::string Serialize(const Message& message) {
  WireWriter writer;
  Write(writer, message);
  return writer.Take();
}

}  // namespace millrace
