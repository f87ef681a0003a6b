#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace millrace {

// A protobuf message in binary form.
struct ProtoBytes {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

// A file whose name ends in "txt", as in ".pbtxt", holds the text form of `message`; any other, the binary
// form.
ProtoBytes ReadProtoFile(const std::string& path, std::string_view message);

}  // namespace millrace
