// Datasets of tensors and of files.

#include <cstring>

#include "base/files.h"
#include "checkpoint/crc32c.h"
#include "ops/datasets/dataset.h"
#include "ops/file_access.h"
#include "ops/kernels/elements.h"
#include "ops/media/inflate.h"
#include "ops/range_size.h"

namespace millrace::ops {
namespace {

Tensor Indexed(const HostContext& op, int64_t count, const std::function<Element(int64_t)>& element_at) {
  return Dataset::Make(op, count, [=] {
    return [=, next = int64_t{0}](RunScope& /*run*/) mutable {
      return next < count ? std::optional(element_at(next++)) : std::nullopt;
    };
  });
}

Tensor TensorDataset(HostContext& op) {
  return Indexed(op, 1,
                 [components = KeptInputs(op, "components")](int64_t /*index*/) { return components; });
}

Tensor TensorSliceDataset(HostContext& op) {
  const Element components = KeptInputs(op, "components");
  return Indexed(op, RowsOf(components), [=](int64_t row) { return RowOf(components, row); });
}

Tensor RangeDataset(HostContext& op) {
  const int64_t start = InputCount(op, "start");
  const int64_t step = InputCount(op, "step");
  const DType dtype = op.attr("output_types").Types()[0];
  return Indexed(op, RangeSize(start, InputCount(op, "stop"), step), [=](int64_t index) {
    const auto value = static_cast<int64_t>(start + static_cast<uint64_t>(index) * step);
    return Element{Tensor::Scalar(value).ConvertedTo(dtype)};
  });
}

// A file's bytes in order, decompressed, with only a window of them in memory.
class ByteStream {
 public:
  ByteStream(const std::string& path, const std::string& compression) : file_(path) {
    if (!compression.empty()) inflater_.emplace(compression);
  }

  const std::string& path() const { return file_.path(); }

  // The next bytes: at least `count` of them, unless the file ends first. They last until the next call.
  std::string_view Peek(size_t count) {
    if (window_.size() - start_ < count) window_.erase(0, std::exchange(start_, 0));
    while (window_.size() - start_ < count && Extend()) {
    }
    return std::string_view(window_).substr(start_);
  }
  void Skip(size_t count) { start_ += count; }

 private:
  static constexpr size_t kPieceBytes = 1 << 16;

  std::string_view ReadPiece() {
    piece_.resize(std::min<uint64_t>(kPieceBytes, file_.size() - offset_));
    file_.ReadAt(offset_, std::as_writable_bytes(std::span(piece_)));
    offset_ += piece_.size();
    return piece_;
  }

  bool Extend() {
    const size_t before = window_.size();
    if (inflater_) {
      std::string piece(kPieceBytes, '\0');
      window_.append(piece, 0, inflater_->Read(piece, [&] { return ReadPiece(); }));
    } else {
      window_ += ReadPiece();
    }
    return window_.size() > before;
  }

  InputFile file_;
  std::optional<Inflater> inflater_;
  uint64_t offset_ = 0;
  std::string piece_;
  std::string window_;
  size_t start_ = 0;
};

// Gives no tensor at the end of the file.
using RecordReader = std::function<Tensor(ByteStream&)>;

// `headers` has the bytes to skip at the start of each file, or is empty.
Tensor Records(const HostContext& op, const Dims& headers, const RecordReader& read) {
  const Tensor& names = op.Input("filenames");
  Require(names.rank() <= 1, "filenames must be a scalar or a vector, got shape {}", names.dims());
  Require(headers.empty() ||
              (std::ssize(headers) == names.size() && *std::min_element(headers.begin(), headers.end()) >= 0),
          "each of the {} files needs an offset of 0 or more, got {}", names.size(), headers);
  const auto paths = std::make_shared<std::vector<std::string>>();
  for (const TString& name : names.values<TString>()) paths->push_back(AllowedPath(op, name));
  const std::string compression(
      op.has_input("compression_type") ? op.Input("compression_type", 0).item<TString>().view() : "");
  return Dataset::Make(op, Dataset::kUnknown, [=] {
    return [=, opened = size_t{0},
            stream = std::shared_ptr<ByteStream>()](RunScope& /*run*/) mutable -> std::optional<Element> {
      while (stream != nullptr || opened < paths->size()) {
        // A file that fails is given up, so that the next call moves on.
        std::shared_ptr<ByteStream> current = std::move(stream);
        if (current == nullptr) {
          const size_t header = headers.empty() ? 0 : headers[opened];
          current = std::make_shared<ByteStream>((*paths)[opened++], compression);
          current->Skip(std::min(header, current->Peek(header).size()));
        }
        if (const Tensor record = read(*current)) {
          stream = std::move(current);
          return Element{record};
        }
      }
      return std::nullopt;
    };
  });
}

Tensor ReadLine(ByteStream& stream) {
  std::string_view bytes = stream.Peek(1);
  if (bytes.empty()) return {};
  for (size_t seen = 0; bytes.size() > seen && bytes.find('\n', seen) == std::string_view::npos;) {
    seen = bytes.size();
    bytes = stream.Peek(seen + 1);
  }
  std::string line(bytes.substr(0, bytes.find('\n')));
  stream.Skip(std::min(line.size() + 1, bytes.size()));
  std::erase(line, '\r');
  return Tensor::String(line);
}

// `count` bytes and the checksum after them.
std::string_view ReadChecked(ByteStream& stream, uint64_t count) {
  uint32_t checksum = 0;
  const std::string_view bytes = stream.Peek(std::min<uint64_t>(count, INT64_MAX) + sizeof(checksum));
  if (bytes.size() < sizeof(checksum) || bytes.size() - sizeof(checksum) < count) {
    Fail(Code::kDataLoss, "{} ends in a truncated record", stream.path());
  }
  std::memcpy(&checksum, bytes.data() + count, sizeof(checksum));
  if (checksum != checkpoint::MaskCrc(checkpoint::Crc32c(bytes.substr(0, count)))) {
    Fail(Code::kDataLoss, "{} has a corrupted record, or is not a TFRecord file of this compression",
         stream.path());
  }
  stream.Skip(count + sizeof(checksum));
  return bytes.substr(0, count);
}

Tensor ReadTfRecord(ByteStream& stream) {
  if (stream.Peek(1).empty()) return {};
  uint64_t length = 0;
  std::memcpy(&length, ReadChecked(stream, sizeof(length)).data(), sizeof(length));
  return Tensor::String(ReadChecked(stream, length));
}

Tensor TextLineDataset(HostContext& op) { return Records(op, {}, ReadLine); }

Tensor TfRecordDataset(HostContext& op) {
  return Records(op, op.has_input("byte_offsets") ? op.Input("byte_offsets").ToInts() : Dims(), ReadTfRecord);
}

Tensor FixedLengthRecordDataset(HostContext& op) {
  const int64_t length = InputCount(op, "record_bytes");
  const int64_t footer = InputCount(op, "footer_bytes");
  Require(length > 0 && footer >= 0,
          "record_bytes must be positive and footer_bytes 0 or more, got {} and {}", length, footer);
  const int64_t needed = CheckedSum(length, footer);
  return Records(op, Dims(op.Input("filenames").size(), InputCount(op, "header_bytes")),
                 [=](ByteStream& stream) {
                   const std::string_view bytes = stream.Peek(needed);
                   if (std::ssize(bytes) == footer) return Tensor();
                   Require(std::ssize(bytes) >= needed,
                           "{} does not hold a whole number of records of {} bytes", stream.path(), length);
                   stream.Skip(length);
                   return Tensor::String(bytes.substr(0, length));
                 });
}

const Registration kOps([](Registry& r) {
  AddDatasetOp(r, "TensorDataset", TensorDataset);
  AddDatasetOp(r, "TensorSliceDataset", TensorSliceDataset);
  AddDatasetOp(r, "RangeDataset", RangeDataset);
  AddDatasetOp(r, "TextLineDataset", TextLineDataset);
  AddDatasetOp(r, {"TFRecordDataset", "TFRecordDatasetV2"}, TfRecordDataset);
  AddDatasetOp(r, {"FixedLengthRecordDataset", "FixedLengthRecordDatasetV2"}, FixedLengthRecordDataset);
});

}  // namespace
}  // namespace millrace::ops
