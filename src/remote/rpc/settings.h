#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace millrace::remote {

using Clock = std::chrono::steady_clock;

// What the environment says about connections; see docs/distributed.md.
struct Settings {
  // Throws INVALID_ARGUMENT for a value that makes no sense.
  static Settings FromEnvironment();

  bool has_tls() const { return !certificate.empty(); }
  // The RESOURCE_EXHAUSTED for a message over the limit.
  Error TooLarge(size_t bytes) const;

  // In PEM form: all three, or none.
  std::string certificate;
  std::string key;
  std::string authority;
  bool allows_plaintext = false;
  // How long a peer may be silent before it counts as gone.
  std::chrono::milliseconds timeout{};
  size_t most_message_bytes = 0;
};

// "host:port", or "[v6 address]:port".
struct Address {
  // Throws INVALID_ARGUMENT.
  static Address Parse(std::string_view text);

  friend bool operator==(const Address&, const Address&) = default;

  std::string host;
  int port = 0;
};

std::string ToString(const Address& address);

// The host's numeric addresses, all in IPv6 form. gRPC gets these and never the name, so what it uses is what
// was checked: throws PERMISSION_DENIED unless they are loopback or the settings allow more, and UNAVAILABLE
// if there are none.
std::vector<std::string> PermittedAddresses(const Address& address, const Settings& settings);

}  // namespace millrace::remote
