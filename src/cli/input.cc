#include "cli/input.h"

#include <unistd.h>

#include "base/files.h"
#include "cli/conversion.h"
#include "cli/json_input.h"
#include "cli/npy.h"
#include "ops/media/images.h"
#include "ops/media/wav.h"

namespace millrace::cli {
namespace {

bool HasJsonName(const std::string& path) {
  constexpr size_t kLength = std::string_view(".json").size();
  return path.size() >= kLength && strcasecmp(&path[path.size() - kLength], ".json") == 0;
}

// For a model that decodes the file itself.
Input WholeFile(std::string_view bytes, const PartialShape& shape) {
  const Dims ones(shape ? shape->size() : 0, 1);
  return {Tensor::String(bytes).Reshaped(ones), "the file's bytes"};
}

Input Decode(const std::string& path, std::string bytes, DType dtype, const PartialShape& shape,
             const ImageArguments& images) {
  if (IsNpy(bytes) || path.ends_with(".npy") || path.ends_with(".npz"))
    return {Converted(ParseNpy(std::move(bytes)), dtype)};
  if (HasJsonName(path)) return {ParseJson(bytes, dtype)};
  if (dtype == DType::kString) return WholeFile(bytes, shape);
  if (ops::FormatOfImage(bytes) != ops::ImageFormat::kUnknown) return ReadImage(bytes, dtype, shape, images);
  if (ops::IsWav(bytes)) return ReadSound(bytes, dtype, shape);
  Require(IsJson(bytes), "it is not an .npy, PNG, JPEG, GIF, BMP, WAV or JSON file");
  return {ParseJson(bytes, dtype)};
}

}  // namespace

Input ReadInput(const std::string& source, DType dtype, const PartialShape& shape,
                const ImageArguments& images) {
  if (access(source.c_str(), F_OK) != 0) {
    if (source.find_first_of("[\"{") == 0 || IsJson(source)) return {ParseJson(source, dtype)};
    Fail(Code::kNotFound, "there is no file {}, and that is not JSON such as {}", source,
         dtype == DType::kString ? R"('"text"' or '["two", "texts"]')" : "3 or '[[1, 2], [3, 4]]'");
  }
  std::string bytes = ReadFile(source);
  try {
    return Decode(source, std::move(bytes), dtype, shape, images);
  } catch (const Error& error) {
    throw error.Within(source);
  }
}

}  // namespace millrace::cli
