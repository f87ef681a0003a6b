#include "remote/rpc/settings.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <memory>

#include "base/files.h"

namespace millrace::remote {
namespace {

// Protobuf cannot read a message of 2 GiB.
constexpr int kMostMessageMebibytes = 2047;
constexpr int kDefaultTimeoutMs = 10'000;
constexpr int kMostTimeoutMs = 86'400'000;
constexpr int kMostPort = 65535;

int ParseInt(std::string_view text, int least, int most, std::string_view what) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  Require(error == std::errc() && end == text.data() + text.size() && value >= least && value <= most,
          "{} must be a whole number from {} to {}, not '{}'", what, least, most, text);
  return value;
}

std::string TextVariable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int IntVariable(const char* name, int fallback, int least, int most) {
  const std::string text = TextVariable(name);
  return text.empty() ? fallback : ParseInt(text, least, most, name);
}

std::string PemVariable(const char* name) {
  const std::string path = TextVariable(name);
  if (path.empty()) return "";
  std::string pem = ReadFile(path);
  Require(pem.find("-----BEGIN ") != pem.npos, "{} names {}, which is not in PEM form", name, path);
  return pem;
}

bool IsLoopback(const in6_addr& address) {
  constexpr int kFirstByteOfV4 = 12;
  return IN6_IS_ADDR_LOOPBACK(&address) ||
         (IN6_IS_ADDR_V4MAPPED(&address) && address.s6_addr[kFirstByteOfV4] == IN_LOOPBACKNET);
}

}  // namespace

Settings Settings::FromEnvironment() {
  Settings settings = {
      .certificate = PemVariable("MILLRACE_TLS_CERT"),
      .key = PemVariable("MILLRACE_TLS_KEY"),
      .authority = PemVariable("MILLRACE_TLS_CA"),
      .allows_plaintext = IntVariable("MILLRACE_ALLOW_PLAINTEXT", 0, 0, 1) == 1,
      .timeout = std::chrono::milliseconds(
          IntVariable("MILLRACE_REMOTE_TIMEOUT_MS", kDefaultTimeoutMs, 100, kMostTimeoutMs)),
      .most_message_bytes = size_t{1 << 20} * IntVariable("MILLRACE_REMOTE_MAX_MB", kMostMessageMebibytes, 1,
                                                          kMostMessageMebibytes)};
  Require(settings.key.empty() == settings.certificate.empty() &&
              settings.authority.empty() == settings.certificate.empty(),
          "mutual TLS needs all of MILLRACE_TLS_CERT, MILLRACE_TLS_KEY and MILLRACE_TLS_CA");
  return settings;
}

Error Settings::TooLarge(size_t bytes) const {
  return {Code::kResourceExhausted,
          fmt::format("{} bytes exceed the limit of {} MiB for a message (MILLRACE_REMOTE_MAX_MB)", bytes,
                      most_message_bytes >> 20)};
}

Address Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  Require(colon != text.npos && colon > 0, "the address '{}' must have the form host:port", text);
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return {std::string(host), ParseInt(text.substr(colon + 1), 0, kMostPort, "a port")};
}

std::string ToString(const Address& address) {
  const bool is_v6 = address.host.find(':') != std::string::npos;
  return (is_v6 ? "[" + address.host + "]" : address.host) + ":" + std::to_string(address.port);
}

std::vector<std::string> PermittedAddresses(const Address& address, const Settings& settings) {
  const addrinfo hints = {
      .ai_flags = AI_V4MAPPED | AI_ALL, .ai_family = AF_INET6, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), nullptr, &hints, &found); error != 0)
    Fail(Code::kUnavailable, "cannot resolve '{}': {}", address.host, gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);

  std::vector<std::string> hosts;
  for (; found != nullptr; found = found->ai_next) {
    const in6_addr& numeric = reinterpret_cast<const sockaddr_in6*>(found->ai_addr)->sin6_addr;
    if (!IsLoopback(numeric) && !settings.has_tls() && !settings.allows_plaintext) {
      Fail(Code::kPermissionDenied,
           "{} is not a loopback address, and a worker runs whatever it is sent. Set MILLRACE_TLS_CERT, "
           "MILLRACE_TLS_KEY and MILLRACE_TLS_CA for mutual TLS, or MILLRACE_ALLOW_PLAINTEXT=1 on a network "
           "that you trust, which stock TensorFlow peers need",
           ToString(address));
    }
    char text[INET6_ADDRSTRLEN];
    inet_ntop(AF_INET6, &numeric, text, sizeof(text));
    if (std::find(hosts.begin(), hosts.end(), text) == hosts.end()) hosts.emplace_back(text);
  }
  return hosts;
}

}  // namespace millrace::remote
