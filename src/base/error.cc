#include "base/error.h"

#include <array>
#include <cerrno>
#include <new>
#include <stdexcept>

namespace millrace {

std::string_view CodeName(Code code) {
  static constexpr std::array<std::string_view, 17> kNames = {
      "OK",        "CANCELLED",      "UNKNOWN",           "INVALID_ARGUMENT",   "DEADLINE_EXCEEDED",
      "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
      "ABORTED",   "OUT_OF_RANGE",   "UNIMPLEMENTED",     "INTERNAL",           "UNAVAILABLE",
      "DATA_LOSS", "UNAUTHENTICATED"};
  const auto index = static_cast<size_t>(code);
  return index < kNames.size() ? kNames[index] : "UNKNOWN";
}

Error Error::Within(std::string_view context) const {
  return {code_, fmt::format("{}: {}", context, message_)};
}

Error CurrentError() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Code::kResourceExhausted, "out of memory"};
  } catch (const std::length_error&) {
    return {Code::kResourceExhausted, "out of memory"};
  } catch (const std::exception& error) {
    return {Code::kInternal, error.what()};
  } catch (...) {
    return {Code::kInternal, "an exception of unknown type"};
  }
}

Code CodeOfErrno(int number) {
  switch (number) {
    case 0: return Code::kOk;
    case ENOENT:
    case ENODEV:
    case ENXIO:
    case ESRCH: return Code::kNotFound;
    case EADDRNOTAVAIL:
    case EALREADY:
    case EEXIST: return Code::kAlreadyExists;
    case EPERM:
    case EACCES:
    case EROFS: return Code::kPermissionDenied;
    case ENOSPC:
    case EDQUOT:
    case ENOMEM:
    case EMFILE:
    case EMLINK:
    case ENODATA:
    case ENOSR:
    case EUSERS:
    case ENOBUFS:
    case ENFILE: return Code::kResourceExhausted;
    case EISDIR:
    case ENOTDIR:
    case ENOTEMPTY:
    case EBADF:
    case ECHILD:
    case ENOTBLK:
    case ETXTBSY:
    case EPIPE:
    case EADDRINUSE:
    case EISCONN:
    case ENOTCONN:
    case ESHUTDOWN:
    case EBUSY: return Code::kFailedPrecondition;
    case EINVAL:
    case ENAMETOOLONG:
    case E2BIG:
    case EFAULT:
    case ENOTTY:
    case ESPIPE:
    case ENOSTR:
    case EILSEQ:
    case ENOTSOCK:
    case EDESTADDRREQ:
    case EPROTOTYPE:
    case ENOPROTOOPT:
    case EDOM: return Code::kInvalidArgument;
    case EFBIG:
    case EOVERFLOW:
    case ERANGE: return Code::kOutOfRange;
    case ETIME:
    case ETIMEDOUT: return Code::kDeadlineExceeded;
    case ENOSYS:
    case EXDEV:
    case EPROTONOSUPPORT:
    case ESOCKTNOSUPPORT:
    case EPFNOSUPPORT:
    case EAFNOSUPPORT:
    case ENOTSUP: return Code::kUnimplemented;
    case EAGAIN:
    case EINTR:
    case ECONNREFUSED:
    case ENOLCK:
    case ENONET:
    case ENOLINK:
    case ENETDOWN:
    case ENETUNREACH:
    case ENETRESET:
    case EHOSTDOWN:
    case EHOSTUNREACH:
    case ECONNABORTED:
    case ECONNRESET: return Code::kUnavailable;
    case ECANCELED: return Code::kCancelled;
    case EDEADLK:
    case ESTALE: return Code::kAborted;
    default: return Code::kUnknown;
  }
}

void ThrowFormatted(Code code, const char* format, fmt::format_args arguments) {
  throw Error(code, fmt::vformat(format, arguments));
}

}  // namespace millrace
