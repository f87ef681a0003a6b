#include "proto/wire.h"

#include <bit>
#include <iterator>
#include <protozero/varint.hpp>

#include "base/error.h"
#include "base/small_vector.h"

namespace millrace {
namespace {

using WireType = protozero::pbf_wire_type;

template <typename Read>
auto Checked(const Read& read) {
  try {
    return read();
  } catch (const protozero::exception& error) {
    Fail(Code::kInvalidArgument, "the bytes are not a whole protobuf message ({})", error.what());
  }
}

int64_t Tag(uint32_t field, WireType type) { return int64_t{field} << 3 | static_cast<int64_t>(type); }

// The bytes that are left of a value once `next` has passed its varint, if it has one.
uint64_t ValueSize(WireType type, const char*& next, const char* end) {
  switch (type) {
    case WireType::varint: protozero::skip_varint(&next, end); return 0;
    case WireType::fixed32: return 4;
    case WireType::fixed64: return 8;
    case WireType::length_delimited: return protozero::decode_varint(&next, end);
    default: throw protozero::unknown_pbf_wire_type_exception();
  }
}

// Protobuf skips two kinds of unknown field that protozero refuses: groups, and the numbers that protobuf
// reserves. TensorFlow's messages have neither.
protozero::pbf_reader SkipForeignFields(protozero::data_view bytes) {
  enum : uint64_t { kStartGroup = 3, kEndGroup = 4 };
  const char* const end = bytes.data() + bytes.size();
  const char* next = bytes.data();
  SmallVector<uint64_t, 2> groups;
  while (next != end || !groups.empty()) {
    const char* value = next;
    const uint64_t tag = protozero::decode_varint(&value, end);
    const uint64_t number = tag >> 3;
    const uint64_t type = tag & 7;
    if (groups.empty() && type != kStartGroup && (number < 19'000 || number > 19'999)) break;
    next = value;
    if (number == 0) throw protozero::invalid_tag_exception();
    if (type == kStartGroup) {
      Require(groups.size() < kMaxMessageDepth, "protobuf groups are nested more than {} deep",
              kMaxMessageDepth);
      groups.push_back(number);
    } else if (type == kEndGroup && !groups.empty() && groups.back() == number) {
      groups.pop_back();
    } else {
      const uint64_t size = ValueSize(static_cast<WireType>(type), next, end);
      if (size > static_cast<uint64_t>(end - next)) throw protozero::end_of_buffer_exception();
      next += size;
    }
  }
  return {next, static_cast<size_t>(end - next)};
}

}  // namespace

bool WireReader::Next() {
  return Checked([&] {
    if (unread_) reader_.skip();
    // A tag of one byte, as nearly all are, has an ordinary number.
    if (reader_.length() > 0 && (rest()[0] & 0x80 || (rest()[0] & 7) == 3))
      reader_ = SkipForeignFields(reader_.data());
    field_start_ = reader_.data().data();
    return unread_ = reader_.next();
  });
}

void WireReader::Consume(WireType type) {
  Invariant(unread_, "a field is read once");
  if (reader_.wire_type() != type) {
    Fail(Code::kInvalidArgument, "protobuf field {} has wire type {} where {} was expected", field(),
         static_cast<int>(reader_.wire_type()), static_cast<int>(type));
  }
  unread_ = false;
}

int64_t WireReader::Int() {
  Consume(WireType::varint);
  return Checked([&] { return reader_.get_int64(); });
}

uint32_t WireReader::Fixed32() {
  Consume(WireType::fixed32);
  return Checked([&] { return reader_.get_fixed32(); });
}

uint64_t WireReader::Fixed64() {
  Consume(WireType::fixed64);
  return Checked([&] { return reader_.get_fixed64(); });
}

float WireReader::Float() { return std::bit_cast<float>(Fixed32()); }

std::string_view WireReader::Bytes() {
  Consume(WireType::length_delimited);
  const protozero::data_view view = Checked([&] { return reader_.get_view(); });
  return {view.data(), view.size()};
}

WireReader WireReader::Message() {
  Require(depth_ < kMaxMessageDepth, "protobuf messages are nested more than {} deep", kMaxMessageDepth);
  WireReader nested(Bytes());
  nested.depth_ = depth_ + 1;
  return nested;
}

std::string_view WireReader::Verbatim() {
  Consume(reader_.wire_type());
  Checked([&] { reader_.skip(); });
  return {field_start_, reader_.data().data()};
}

void WireReader::EachInt(FunctionRef<void(int64_t)> visit) {
  if (reader_.wire_type() == WireType::varint) return visit(Int());
  const std::string_view packed = Bytes();
  const char* end = packed.data() + packed.size();
  for (const char* next = packed.data(); next != end;) {
    visit(static_cast<int64_t>(Checked([&] { return protozero::decode_varint(&next, end); })));
  }
}

std::string_view WireReader::FixedValues(WireType type, size_t width) {
  if (reader_.wire_type() == type) {
    const std::string_view whole = Verbatim();
    return whole.substr(whole.size() - width);
  }
  const std::string_view packed = Bytes();
  Require(packed.size() % width == 0, "a packed field of {} bytes cannot hold values of {}", packed.size(),
          width);
  return packed;
}

WireReader::Entry WireReader::MapEntry() {
  Entry entry{{}, std::string_view()};
  for (WireReader reader = Message(); reader.Next();) {
    if (reader.field() == kMapKey) entry.key = reader.Bytes();
    if (reader.field() == kMapValue) entry.value = reader.Message();
  }
  return entry;
}

void WireWriter::Varint(int64_t value) { protozero::write_varint(std::back_inserter(bytes_), value); }

void WireWriter::Int(uint32_t field, int64_t value) {
  Varint(Tag(field, WireType::varint));
  Varint(value);
}

void WireWriter::Fixed32(uint32_t field, uint32_t value) {
  Varint(Tag(field, WireType::fixed32));
  bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void WireWriter::Fixed64(uint32_t field, uint64_t value) {
  Varint(Tag(field, WireType::fixed64));
  bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void WireWriter::Float(uint32_t field, float value) { Fixed32(field, std::bit_cast<uint32_t>(value)); }
void WireWriter::Double(uint32_t field, double value) { Fixed64(field, std::bit_cast<uint64_t>(value)); }

void WireWriter::Bytes(uint32_t field, std::string_view value) {
  Varint(Tag(field, WireType::length_delimited));
  Varint(std::ssize(value));
  bytes_ += value;
}

void WireWriter::IntIfSet(uint32_t field, int64_t value) {
  if (value != 0) Int(field, value);
}

void WireWriter::BytesIfSet(uint32_t field, std::string_view value) {
  if (!value.empty()) Bytes(field, value);
}

void WireWriter::Nested(uint32_t field, FunctionRef<void()> fill) {
  Varint(Tag(field, WireType::length_delimited));
  const size_t start = bytes_.size();
  fill();
  char length[protozero::max_varint_length];
  bytes_.insert(start, length, protozero::add_varint_to_buffer(length, bytes_.size() - start));
}

void WireWriter::MapEntry(uint32_t field, std::string_view key, std::string_view value) {
  Nested(field, [&] {
    Bytes(kMapKey, key);
    Bytes(kMapValue, value);
  });
}

}  // namespace millrace
