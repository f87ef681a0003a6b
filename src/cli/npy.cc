#include "cli/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/files.h"
#include "base/utf8.h"
#include "proto/tensor_proto.h"

namespace millrace::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::pair<std::string_view, DType> kTypeCodes[] = {
    {"b1", DType::kBool}, {"i1", DType::kI8},  {"i2", DType::kI16}, {"i4", DType::kI32},  {"i8", DType::kI64},
    {"u1", DType::kU8},   {"u2", DType::kU16}, {"u4", DType::kU32}, {"u8", DType::kU64},  {"f2", DType::kF16},
    {"f4", DType::kF32},  {"f8", DType::kF64}, {"c8", DType::kC64}, {"c16", DType::kC128}};

struct Header {
  DType dtype = DType::kInvalid;
  int64_t element_size = 0;
  // The bytes of one number, of half a complex one, or of one letter.
  int64_t word_size = 0;
  bool big_endian = false;
  bool fortran_order = false;
  Dims dims;
};

std::string_view Trimmed(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

int64_t TakeNumber(std::string_view& text) {
  int64_t value = 0;
  const auto read = std::from_chars(text.data(), text.data() + text.size(), value);
  Require(read.ec == std::errc() && value >= 0, "its header has '{}' where a size belongs",
          text.substr(0, 8));
  text.remove_prefix(read.ptr - text.data());
  return value;
}

// The header is a Python dict. Returns it from the start of the key's value on.
std::string_view ValueOf(std::string_view dict, std::string_view key) {
  const size_t colon = dict.find(':', dict.find(key));
  Require(colon != dict.npos, "its header has no '{}'", key);
  return Trimmed(dict.substr(colon + 1));
}

void ParseType(std::string_view value, Header& header) {
  Require(value.starts_with('\'') || value.starts_with('"'),
          "it holds records; save one field as a plain array");
  std::string_view code = value.substr(1, value.find(value[0], 1) - 1);
  header.big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  Require(!code.starts_with('O'),
          "it holds pickled Python objects; for text, save array.astype(bytes) or array.astype(str)");
  if (code.starts_with('S') || code.starts_with('U')) {
    header.dtype = DType::kString;
    header.word_size = code[0] == 'U' ? 4 : 1;
    code.remove_prefix(1);
    header.element_size = CheckedProduct(TakeNumber(code), header.word_size);
    return;
  }
  for (const auto& [known, dtype] : kTypeCodes) {
    if (code == known) header.dtype = dtype;
  }
  Require(header.dtype != DType::kInvalid, "TensorFlow has no dtype for NumPy's '{}'; convert it with astype",
          code);
  header.element_size = ElementSize(header.dtype);
  header.word_size = ElementSize(RealPartType(header.dtype));
}

Dims ParseDims(std::string_view tuple) {
  Require(tuple.starts_with('('), "the shape in its header is not a tuple");
  Dims dims;
  for (tuple = Trimmed(tuple.substr(1)); !tuple.starts_with(')');) {
    dims.push_back(TakeNumber(tuple));
    tuple.remove_prefix(std::min(tuple.find_first_not_of("L, "), tuple.size()));  // Python 2 wrote 3L.
  }
  return dims;
}

// Removes the header from the front of `file`.
Header TakeHeader(std::string_view& file) {
  Require(!file.starts_with("PK"), "it is an .npz archive; save each array with numpy.save");
  Require(file.starts_with(kMagic), "it is not an .npy file; write it with numpy.save");
  const auto take = [&](size_t count) {
    Require(count <= file.size(), "its header is cut short");
    file.remove_prefix(count);
    return std::string_view(file.data() - count, count);
  };
  const int version = take(kMagic.size() + 2)[kMagic.size()];
  Require(version >= 1 && version <= 3, "it has version {} of the format, and only 1 to 3 are known",
          version);
  uint32_t length = 0;
  take(version == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&length), sizeof(length));
  const std::string_view dict = take(length);

  Header header;
  ParseType(ValueOf(dict, "descr"), header);
  const std::string_view order = ValueOf(dict, "fortran_order");
  header.fortran_order = order.starts_with("True");
  Require(header.fortran_order || order.starts_with("False"), "its fortran_order is neither True nor False");
  header.dims = ParseDims(ValueOf(dict, "shape"));
  return header;
}

// NumPy pads a string with NULs.
std::string DecodeString(std::string_view element, int64_t word_size) {
  std::string text;
  for (size_t at = 0; word_size == 4 && at < element.size(); at += 4) {
    uint32_t code = 0;
    std::memcpy(&code, &element[at], sizeof(code));
    Require(code <= 0x10ffff, "a string holds {:#x}, which is no Unicode letter", code);
    AppendUtf8(text, code);
  }
  if (word_size == 1) text = element;
  text.resize(text.find_last_not_of('\0') + 1);
  return text;
}

Tensor ToRowMajor(const Tensor& column_major) {
  if (column_major.rank() < 2 || column_major.size() == 0) return column_major;
  const Dims& dims = column_major.dims();
  Tensor tensor(column_major.dtype(), dims);
  Dims index(dims.size());
  int64_t to = 0;
  do {
    int64_t from = 0;
    for (int axis = tensor.rank() - 1; axis >= 0; --axis) from = from * dims[axis] + index[axis];
    tensor.CopyFrom(to++, column_major, from, 1);
  } while (NextIndex(index, dims));
  return tensor;
}

std::string HeaderBytes(std::string_view type_code, const Dims& dims) {
  std::string shape;
  for (const int64_t dim : dims) shape += fmt::format("{},", dim);
  std::string dict =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", type_code, shape);
  // The data starts at a multiple of 64, after the magic, two bytes of version, two of length, and a newline.
  const size_t before = kMagic.size() + 4;
  dict.resize(RoundUp(static_cast<int64_t>(before + dict.size() + 1), 64) - before, ' ');
  dict.back() = '\n';
  return std::string(kMagic).append(
             {1, 0, static_cast<char>(dict.size()), static_cast<char>(dict.size() >> 8)}) +
         dict;
}

size_t WidthOf(const Tensor& strings) {
  size_t width = 1;
  for (const TString& text : strings.values<TString>()) width = std::max(width, text.size());
  return width;
}

void AppendStrings(OutputFile& file, const Tensor& tensor) {
  const size_t width = WidthOf(tensor);
  std::string bytes = HeaderBytes(fmt::format("S{}", width), tensor.dims());
  for (const TString& text : tensor.values<TString>())
    bytes.append(text.view()).append(width - text.size(), '\0');
  file.Append(bytes);
}

void AppendNumbers(OutputFile& file, const Tensor& tensor) {
  const auto* code =
      std::ranges::find(kTypeCodes, StorageType(tensor.dtype()), [](const auto& c) { return c.second; });
  Require(code != std::end(kTypeCodes), "an .npy file cannot hold a {} tensor", tensor.dtype());
  file.Append(HeaderBytes(code->first, tensor.dims()));
  file.Append({reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()});
}

}  // namespace

bool IsNpy(std::string_view file) { return file.starts_with(kMagic); }

Tensor ParseNpy(std::string file) {
  std::string_view data = file;
  const Header header = TakeHeader(data);
  const int64_t bytes = CheckedProduct(ElementCount(header.dims), header.element_size);
  Require(bytes <= std::ssize(data), "it is cut short: shape {} needs {} bytes, and there are {}",
          header.dims, bytes, data.size());
  char* const first = file.data() + (file.size() - data.size());
  for (int64_t at = 0; header.big_endian && at < bytes; at += header.word_size) {
    std::reverse(first + at, first + at + header.word_size);
  }
  const Tensor tensor(header.dtype, header.dims);
  if (header.dtype == DType::kString) {
    for (int64_t i = 0; i < tensor.size(); ++i) {
      tensor.data<TString>()[i] =
          DecodeString(data.substr(i * header.element_size, header.element_size), header.word_size);
    }
  } else {
    std::memcpy(tensor.bytes(), first, bytes);
  }
  if (header.dtype == DType::kBool) NormalizeBools(tensor);
  return header.fortran_order ? ToRowMajor(tensor) : tensor;
}

void WriteNpy(const std::string& path, const Tensor& tensor) {
  OutputFile file(path);
  if (tensor.dtype() == DType::kString) {
    AppendStrings(file, tensor);
  } else {
    AppendNumbers(file, tensor.dtype() == DType::kBF16 ? tensor.ConvertedTo(DType::kF32) : tensor);
  }
  file.Commit();
}

int64_t NpyFileBytes(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  const size_t width =
      dtype == DType::kString ? WidthOf(tensor) : ElementSize(dtype == DType::kBF16 ? DType::kF32 : dtype);
  return std::ssize(HeaderBytes(fmt::format("S{}", width), tensor.dims())) +
         tensor.size() * static_cast<int64_t>(width);
}

std::string NpyFileName(std::string name, std::set<std::string>& taken) {
  constexpr size_t kLongestName = 200;  // Of the 255 bytes that file systems allow.
  name.resize(std::min(name.size(), kLongestName));
  std::ranges::replace_if(
      name, [](unsigned char letter) { return letter == '/' || letter < ' '; }, '_');
  std::string unique = name;
  for (int count = 2; !taken.insert(unique).second; ++count) unique = fmt::format("{}_{}", name, count);
  return unique + ".npy";
}

}  // namespace millrace::cli
