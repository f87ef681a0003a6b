#include "capi/eager/eager.h"
#include "proto/text_format.h"
#include "tensorflow/c/c_api_experimental.h"

using namespace millrace;
using namespace millrace::capi;
using std::chrono::milliseconds;

struct TF_Server {
  // Shared with the threads that wait in TF_ServerJoin, which may wake after the deletion.
  std::shared_ptr<eager::Server> server;
};

namespace {

eager::Server& ServerOf(TF_Server* server) { return *Deref(server, "server").server; }

eager::Cluster& ClusterOf(TFE_Context* context) {
  eager::Cluster* cluster = ContextOf(context).cluster();
  if (cluster == nullptr)
    Fail(Code::kFailedPrecondition, "the context is in no cluster; set its ServerDef first");
  return *cluster;
}

void Join(TFE_Context* context, const void* proto, size_t length, const eager::JoinOptions& options,
          TF_Status* status) {
  Guard(status, [&] { ContextOf(context).JoinCluster(ParseServerDef(BytesOf(proto, length)), options); });
}

void LackCoordination(TF_Status* status) {
  SetStatus(status, Code::kFailedPrecondition, "Coordination service is not enabled: Millrace has none");
}

}  // namespace

TF_Server* TF_NewServer(const void* proto, size_t proto_len, TF_Status* status) {
  return Guard(status, [&] {
    const ServerDef def = ParseServerDef(BytesOf(proto, proto_len));
    return new TF_Server{eager::TheRemoteModule().new_server(def)};
  });
}

void TF_ServerStart(TF_Server* server, TF_Status* status) {
  Guard(status, [&] { ServerOf(server).Start(); });
}

void TF_ServerStop(TF_Server* server, TF_Status* status) {
  Guard(status, [&] { ServerOf(server).Stop(); });
}

void TF_ServerJoin(TF_Server* server, TF_Status* status) {
  Guard(status, [&] { std::shared_ptr(Deref(server, "server").server)->Join(); });
}

const char* TF_ServerTarget(TF_Server* server) {
  return Guard(nullptr, [&] { return ServerOf(server).target().c_str(); });
}

void TF_DeleteServer(TF_Server* server) {
  if (server != nullptr) TF_ServerStop(server, nullptr);
  delete server;
}

TF_Buffer* TFE_GetServerDef(const char* text_proto, TF_Status* status) {
  return Guard(status, [&] { return NewBuffer(TextToWire(TextOf(text_proto), "ServerDef")); });
}

void TFE_ContextSetServerDef(TFE_Context* ctx, int keep_alive_secs, const void* proto, size_t proto_len,
                             TF_Status* status) {
  Join(ctx, proto, proto_len, {keep_alive_secs}, status);
}

void TFE_ContextSetServerDefWithTimeout(TFE_Context* ctx, int keep_alive_secs, const void* proto,
                                        size_t proto_len, int64_t init_timeout_in_ms, TF_Status* status,
                                        bool clear_existing_contexts) {
  TFE_ContextSetServerDefWithTimeoutAndRetries(ctx, keep_alive_secs, proto, proto_len, init_timeout_in_ms, 0,
                                               status, clear_existing_contexts);
}

void TFE_ContextSetServerDefWithTimeoutAndRetries(TFE_Context* ctx, int keep_alive_secs, const void* proto,
                                                  size_t proto_len, int64_t init_timeout_in_ms, int retries,
                                                  TF_Status* status, bool clear_existing_contexts) {
  Join(ctx, proto, proto_len,
       {.keep_alive_seconds = keep_alive_secs,
        .timeout = milliseconds(init_timeout_in_ms),
        .retries = retries,
        .clears_other_contexts = clear_existing_contexts},
       status);
}

void TFE_ContextUpdateServerDef(TFE_Context* ctx, int keep_alive_secs, const void* proto, size_t proto_len,
                                TF_Status* status) {
  TFE_ContextUpdateServerDefWithTimeout(ctx, keep_alive_secs, proto, proto_len, 0, status);
}

void TFE_ContextUpdateServerDefWithTimeout(TFE_Context* ctx, int keep_alive_secs, const void* proto,
                                           size_t proto_len, int64_t init_timeout_in_ms, TF_Status* status) {
  Join(
      ctx, proto, proto_len,
      {.keep_alive_seconds = keep_alive_secs, .timeout = milliseconds(init_timeout_in_ms), .is_update = true},
      status);
}

void TFE_InitializeLocalOnlyContext(TFE_Context* ctx, int keep_alive_secs, const void* proto,
                                    size_t proto_len, TF_Status* status) {
  Join(ctx, proto, proto_len, {.keep_alive_seconds = keep_alive_secs, .is_local_only = true}, status);
}

void TFE_EnableCollectiveOps(TFE_Context* ctx, const void* proto, size_t proto_len, TF_Status* status) {
  Join(ctx, proto, proto_len, {.is_local_only = true}, status);
}

// The status is the caller's reason, and stays as it is.
void TFE_AbortCollectiveOps(TFE_Context* /*ctx*/, TF_Status* /*status*/) {}

void TFE_CollectiveOpsCheckPeerHealth(TFE_Context* ctx, const char* task, int64_t timeout_in_ms,
                                      TF_Status* status) {
  Guard(status, [&] { ClusterOf(ctx).RequireAlive(TextOf(task), milliseconds(timeout_in_ms)); });
}

bool TFE_ContextCheckAlive(TFE_Context* ctx, const char* worker_name, TF_Status* status) {
  return Guard(status, [&] {
    try {
      ClusterOf(ctx).RequireAlive(TextOf(worker_name), {});
      return true;
    } catch (const Error& error) {
      if (!eager::IsLossOfContact(error)) throw;
      return false;
    }
  });
}

void TFE_InsertConfigKeyValue(TFE_Context* /*ctx*/, const char* /*key*/, const char* /*value*/,
                              TF_Status* status) {
  LackCoordination(status);
}

void TFE_GetConfigKeyValue(TFE_Context* /*ctx*/, const char* /*key*/, int64_t /*timeout_in_ms*/,
                           TF_Buffer* /*value_buf*/, TF_Status* status) {
  LackCoordination(status);
}

void TFE_DeleteConfigKeyValue(TFE_Context* /*ctx*/, const char* /*key*/, TF_Status* status) {
  LackCoordination(status);
}

void TFE_ReportErrorToCluster(TFE_Context* /*ctx*/, int /*error_code*/, const char* /*error_message*/,
                              TF_Status* status) {
  LackCoordination(status);
}

void TFE_WaitAtBarrier(TFE_Context* /*ctx*/, const char* /*barrier_id*/, int64_t /*barrier_timeout_in_ms*/,
                       TF_Status* status) {
  LackCoordination(status);
}

void TFE_GetTaskStates(TFE_Context* /*ctx*/, const TF_Buffer& /*tasks*/, void* /*states*/,
                       TF_Status* status) {
  LackCoordination(status);
}
