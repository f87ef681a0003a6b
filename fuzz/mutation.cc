#include "mutation.h"

#include <zlib.h>

#include <cctype>
#include <map>

#include "checkpoint/coding.h"
#include "checkpoint/crc32c.h"
#include "checkpoint/table.h"
#include "proto/wire.h"

namespace millrace::fuzz {
namespace {

// With their tags. There are none if the bytes are no message.
std::vector<std::string> FieldsOf(std::string_view message) {
  std::vector<std::string> fields;
  try {
    for (WireReader reader(message); reader.Next();) fields.emplace_back(reader.Verbatim());
  } catch (const Error&) {
    fields.clear();
  }
  return fields;
}

std::string Joined(const std::vector<std::string>& parts) {
  std::string whole;
  for (const std::string& part : parts) whole += part;
  return whole;
}

std::string MutateField(std::string_view field, Random& random) {
  const auto type = static_cast<protozero::pbf_wire_type>(field[0] & 7);
  WireReader reader(field);
  WireWriter writer;
  reader.Next();
  if (type == protozero::pbf_wire_type::varint) {
    writer.Int(reader.field(), AnyInteger(random));
  } else if (type == protozero::pbf_wire_type::length_delimited) {
    writer.Bytes(reader.field(), MutateMessage(reader.Bytes(), random));
  } else {
    return MutateBytes(field, random);
  }
  return writer.Take();
}

// The run of letters, digits and dots around a random place.
std::string_view AnyWord(std::string_view text, Random& random) {
  const auto is_part = [](char letter) {
    return std::isalnum(static_cast<uint8_t>(letter)) != 0 || letter == '.' || letter == '_';
  };
  size_t first = random() % text.size();
  size_t last = first;
  while (first > 0 && is_part(text[first - 1])) --first;
  while (last < text.size() && is_part(text[last])) ++last;
  return text.substr(first, last - first);
}

std::string_view AnyLine(std::string_view text, Random& random) {
  const size_t first = text.rfind('\n', random() % text.size()) + 1;
  return text.substr(first, text.find('\n', first) - first);
}

std::string MutateIndex(std::string_view index, Random& random) {
  std::map<std::string, std::string> entries;
  checkpoint::ReadTable(index, [&](const std::string& key, std::string_view value) { entries[key] = value; });
  if (!entries.empty() && !OneIn(3, random)) {
    std::string& value = std::next(entries.begin(), random() % entries.size())->second;
    value = MutateMessage(value, random);
    return checkpoint::WriteTable(entries);
  }
  // A small table has one block, which ends in a byte for its compression and a checksum. The footer starts
  // with the offset of whatever follows.
  constexpr size_t kFooterSize = 48;
  const std::string table = checkpoint::WriteTable(entries);
  const size_t end = checkpoint::Decoder(std::string_view(table).substr(table.size() - kFooterSize)).Varint();
  Require(end > 4, "the table is empty");
  std::string block = MutateBytes(table.substr(0, end - 4), random);
  block.resize(end - 4);
  block += checkpoint::BytesOf(checkpoint::MaskCrc(checkpoint::Crc32c(block)));
  return block + table.substr(end);
}

}  // namespace

int64_t AnyInteger(Random& random) {
  if (OneIn(2, random)) return static_cast<int64_t>(random() % 10) - 2;
  constexpr int kPowers[] = {4, 5, 7, 8, 12, 31, 31, 32, 40, 62, 63, 63};
  const uint64_t number = (uint64_t{1} << AnyOf(kPowers, random)) + random() % 3 - 1;
  return static_cast<int64_t>(OneIn(4, random) ? -number : number);
}

std::string MutateMessage(std::string_view input, Random& random) {
  std::vector<std::string> fields = FieldsOf(input);
  if (fields.empty()) return MutateText(input, random);
  if (OneIn(40, random)) return MutateBytes(input, random);
  // Half the time a field is chosen by its size, which leads into the body of a file rather than to its name.
  size_t chosen = random() % fields.size();
  if (OneIn(2, random)) {
    chosen = 0;
    for (size_t place = random() % Joined(fields).size(); place >= fields[chosen].size();)
      place -= fields[chosen++].size();
  }
  switch (random() % 30) {
    case 0: fields[chosen].clear(); break;
    case 1: fields[chosen] += AnyOf(fields, random); break;
    case 2: std::swap(fields[chosen], AnyOf(fields, random)); break;
    default: fields[chosen] = MutateField(fields[chosen], random);
  }
  return Joined(fields);
}

std::string MutateText(std::string_view input, Random& random) {
  if (input.empty() || OneIn(4, random)) return MutateBytes(input, random);
  const auto any_piece = OneIn(6, random) ? AnyLine : AnyWord;
  const std::string_view old = any_piece(input, random);
  const bool is_number = !old.empty() && old.find_first_not_of("0123456789") == old.npos;
  const std::string fresh =
      is_number ? std::to_string(AnyInteger(random)) : std::string(any_piece(input, random));
  std::string text(input);
  if (!is_number || !OneIn(3, random)) return text.replace(old.data() - input.data(), old.size(), fresh);
  // A size must change wherever it stands, or the shapes no longer agree.
  for (size_t at = 1; (at = text.find(old, at)) != text.npos; ++at) {
    if (std::strchr("[,", text[at - 1]) != nullptr && std::strchr("],", text[at + old.size()]) != nullptr)
      text.replace(at, old.size(), fresh);
  }
  return text;
}

std::string MutateCheckpoint(std::string_view input, Random& random) {
  if (OneIn(5, random)) return MutateMessage(input, random);
  WireWriter writer;
  for (WireReader reader(input); reader.Next();) {
    const WireReader::Entry file = reader.MapEntry();
    const std::string_view bytes = file.value.rest();
    writer.MapEntry(1, file.key,
                    file.key.ends_with(".index") ? MutateIndex(bytes, random) : std::string(bytes));
  }
  return writer.Take();
}

std::string MutateImage(std::string_view input, Random& random) {
  std::string image = MutateBytes(input, random);
  // A PNG chunk is a length, a name, that many bytes, and a checksum of the last two.
  for (size_t at = 8; image.starts_with("\x89PNG") && at + 12 <= image.size();) {
    const size_t size =
        __builtin_bswap32(checkpoint::Decoder(std::string_view(image).substr(at)).Fixed<uint32_t>());
    if (size > image.size() - at - 12) break;
    const uint32_t sum =
        __builtin_bswap32(crc32_z(0, reinterpret_cast<const Bytef*>(&image[at + 4]), size + 4));
    image.replace(at + 8 + size, 4, checkpoint::BytesOf(sum));
    at += size + 12;
  }
  return image;
}

}  // namespace millrace::fuzz
