#include "ops/media/wav.h"

#include <cmath>
#include <cstring>

namespace millrace::ops {
namespace {

enum Encoding : uint16_t { kPcm = 1, kFloat = 3, kExtensible = 0xfffe };

struct ChunkHeader {
  char tag[4];
  uint32_t size;
};

struct Format {
  uint16_t encoding;
  uint16_t channels;
  uint32_t sample_rate;
  uint32_t bytes_per_second;
  uint16_t bytes_per_frame;
  uint16_t bits_per_sample;
};

constexpr size_t kFileHeaderBytes = 12;
// Where an extensible format gives its real encoding.
constexpr size_t kSubformatOffset = 24;

template <typename T>
T ReadAt(std::string_view bytes, size_t offset) {
  Require(bytes.size() >= offset + sizeof(T), "the WAV data is cut short");
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

template <typename T>
void Append(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

std::string_view FindChunk(std::string_view file, std::string_view tag) {
  for (size_t at = kFileHeaderBytes; at < file.size();) {
    const auto header = ReadAt<ChunkHeader>(file, at);
    at += sizeof(header);
    Require(header.size <= file.size() - at, "a WAV chunk claims {} bytes, but only {} remain", header.size,
            file.size() - at);
    if (tag == std::string_view(header.tag, 4)) return file.substr(at, header.size);
    at += RoundUp(header.size, 2);
  }
  Fail(Code::kInvalidArgument, "the WAV data has no '{}' chunk", tag);
}

Format ReadFormat(std::string_view chunk) {
  auto format = ReadAt<Format>(chunk, 0);
  if (format.encoding == kExtensible) format.encoding = ReadAt<uint16_t>(chunk, kSubformatOffset);
  const int bits = format.bits_per_sample;
  Require(format.encoding == kFloat ? bits == 32
                                    : format.encoding == kPcm && bits % 8 == 0 && bits > 0 && bits <= 32,
          "WAV samples must be PCM of 8 to 32 bits or 32-bit floats, got encoding {} with {} bits",
          format.encoding, bits);
  Require(format.channels > 0 && format.bytes_per_frame == format.channels * bits / 8,
          "a WAV frame of {} channels of {} bits cannot have {} bytes", format.channels, bits,
          format.bytes_per_frame);
  return format;
}

// Each sample becomes the top of an int32. Those of one byte are unsigned.
template <size_t kBytes>
void ReadPcm(const char* next, std::span<float> samples) {
  for (float& sample : samples) {
    uint32_t word = 0;
    std::memcpy(&word, next, kBytes);
    word = (word << (32 - 8 * kBytes)) ^ (kBytes == 1 ? 0x80000000 : 0);
    sample = static_cast<float>(static_cast<int32_t>(word)) * 0x1p-31F;
    next += kBytes;
  }
}

}  // namespace

bool IsWav(std::string_view bytes) {
  return bytes.size() >= kFileHeaderBytes && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WAVE";
}

Audio DecodeWav(std::string_view bytes) {
  Require(IsWav(bytes), "the data is not WAV: it must start with RIFF and WAVE");
  const Format format = ReadFormat(FindChunk(bytes, "fmt "));
  const std::string_view data = FindChunk(bytes, "data");
  const Tensor samples(DType::kF32, {std::ssize(data) / format.bytes_per_frame, format.channels});
  if (format.encoding == kFloat) {
    data.copy(reinterpret_cast<char*>(samples.bytes()), samples.byte_size());
  } else {
    constexpr decltype(&ReadPcm<1>) kReaders[] = {ReadPcm<1>, ReadPcm<2>, ReadPcm<3>, ReadPcm<4>};
    kReaders[format.bits_per_sample / 8 - 1](data.data(), samples.values<float>());
  }
  return {samples, static_cast<int32_t>(format.sample_rate)};
}

std::string EncodeWav(const Audio& audio) {
  constexpr uint32_t kOverhead = 4 + 2 * sizeof(ChunkHeader) + sizeof(Format);
  const int64_t channels = audio.samples.dim(1);
  Require(audio.sample_rate > 0, "sample_rate must be positive, got {}", audio.sample_rate);
  Require(channels > 0 && channels <= INT16_MAX && audio.samples.size() <= (UINT32_MAX - kOverhead) / 2,
          "audio of shape {} does not fit a WAV file", audio.samples.dims());
  const auto data_bytes = static_cast<uint32_t>(2 * audio.samples.size());
  const auto frame_bytes = static_cast<uint16_t>(2 * channels);
  const auto rate = static_cast<uint32_t>(audio.sample_rate);
  std::string bytes;
  Append(bytes, ChunkHeader{{'R', 'I', 'F', 'F'}, kOverhead + data_bytes});
  bytes += "WAVE";
  Append(bytes, ChunkHeader{{'f', 'm', 't', ' '}, sizeof(Format)});
  Append(bytes, Format{kPcm, static_cast<uint16_t>(channels), rate, rate * frame_bytes, frame_bytes, 16});
  Append(bytes, ChunkHeader{{'d', 'a', 't', 'a'}, data_bytes});
  for (const float sample : audio.samples.values<float>()) {
    const float level = std::clamp(std::round(sample * 0x1p15F), -0x1p15F, 0x1p15F - 1);
    Append(bytes, static_cast<int16_t>(std::isnan(level) ? 0 : level));
  }
  return bytes;
}

}  // namespace millrace::ops
