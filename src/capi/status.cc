// TF_Status.

#include "capi/status.h"

#include <system_error>

#include "tensorflow/c/c_api.h"

namespace millrace::capi {

void SetStatus(TF_Status* status, Code code, std::string_view message) noexcept {
  if (status == nullptr) return;
  status->code = static_cast<TF_Code>(code);
  status->payloads.clear();
  try {
    status->message = code == Code::kOk ? "" : message;
  } catch (const std::bad_alloc&) {
    status->message.clear();
  }
}

void SetStatusFromCurrentError(TF_Status* status) noexcept {
  try {
    const Error error = CurrentError();
    SetStatus(status, error.code(), error.message());
  } catch (const std::bad_alloc&) {
    SetStatus(status, Code::kResourceExhausted, "out of memory");
  }
}

}  // namespace millrace::capi

using namespace millrace;
using namespace millrace::capi;

const char* TF_Version() { return "2.19.1"; }

TF_Status* TF_NewStatus() { return new (std::nothrow) TF_Status; }
void TF_DeleteStatus(TF_Status* status) { delete status; }
TF_Code TF_GetCode(const TF_Status* status) { return status->code; }
const char* TF_Message(const TF_Status* status) { return status->message.c_str(); }

void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  SetStatus(status, static_cast<Code>(code), message != nullptr ? message : "");
}

void TF_SetStatusFromIOError(TF_Status* status, int error_code, const char* context) {
  // Guard would clear the status first, and the context may be its message.
  try {
    SetStatus(status, CodeOfErrno(error_code),
              fmt::format("{}; {}", TextOf(context), std::generic_category().message(error_code)));
  } catch (...) {
    SetStatusFromCurrentError(status);
  }
}

void TF_SetPayload(TF_Status* status, const char* key, const char* value) {
  if (status->code == TF_OK) return;
  Guard(nullptr, [&] { status->payloads[std::string(TextOf(key))] = TextOf(value); });
}

void TF_ForEachPayload(const TF_Status* status, TF_PayloadVisitor visitor, void* capture) {
  for (const auto& [key, value] : status->payloads) visitor(key.c_str(), value.c_str(), capture);
}
