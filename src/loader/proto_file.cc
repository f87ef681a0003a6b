#include "loader/proto_file.h"

#include "base/buffer.h"
#include "base/error.h"
#include "base/files.h"
#include "proto/text_format.h"

namespace millrace {

ProtoBytes ReadProtoFile(const std::string& path, std::string_view message) {
  // Unlike a string, a Buffer is not zeroed first, and gets huge pages.
  const InputFile file(path);
  const auto buffer = std::make_shared<const Buffer>(Buffer::Allocate(file.size()));
  file.ReadAt(0, {buffer->data(), buffer->size()});
  const std::string_view bytes(reinterpret_cast<const char*>(buffer->data()), buffer->size());
  if (!path.ends_with("txt") && !path.ends_with("TXT")) return {bytes, buffer};
  const auto binary = std::make_shared<const std::string>(TextToWire(bytes, message));
  return {*binary, binary};
}

}  // namespace millrace
