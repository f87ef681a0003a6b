#pragma once

#include <string>
#include <string_view>

#include "base/tensor.h"
#include "cli/commands.h"

namespace millrace::cli {

struct Input {
  Tensor tensor;
  // What was chosen in reading an image or a sound, for the user to check; otherwise empty.
  std::string note;
};

// `source` is the path of an .npy, image, WAV or JSON file, or else JSON itself. The result has `dtype`.
// Only images and sounds are fitted to `shape`; the caller checks the others.
Input ReadInput(const std::string& source, DType dtype, const PartialShape& shape,
                const ImageArguments& images = {});

// These take the bytes of a file.
Input ReadImage(std::string_view bytes, DType dtype, const PartialShape& shape,
                const ImageArguments& options);
Input ReadSound(std::string_view bytes, DType dtype, const PartialShape& shape);

}  // namespace millrace::cli
