#ifndef TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_
#define TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_

#include <stdbool.h>

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

// An executor runs ops in order. When an op fails in an async one, its outputs and those of the ops queued
// behind it carry the error, and the executor refuses ops until the error is cleared.
typedef struct TFE_Executor TFE_Executor;

// TFE_Execute blocks while `in_flight_nodes_limit` ops are queued; 0 means 4096.
TF_CAPI_EXPORT TFE_Executor* TFE_NewExecutor(bool is_async, bool enable_streaming_enqueue,
                                             int in_flight_nodes_limit);
// A thread that still uses the executor keeps it alive.
TF_CAPI_EXPORT void TFE_DeleteExecutor(TFE_Executor* executor);
TF_CAPI_EXPORT bool TFE_ExecutorIsAsync(TFE_Executor* executor);
TF_CAPI_EXPORT void TFE_ExecutorWaitForAllPendingNodes(TFE_Executor* executor, TF_Status* status);
TF_CAPI_EXPORT void TFE_ExecutorClearError(TFE_Executor* executor);
TF_CAPI_EXPORT void TFE_ContextSetExecutorForThread(TFE_Context* ctx, TFE_Executor* executor);
// The caller deletes what this returns.
TF_CAPI_EXPORT TFE_Executor* TFE_ContextGetExecutorForThread(TFE_Context* ctx);

// Differs between any two contexts of a process.
TF_CAPI_EXPORT uint64_t TFE_GetContextId(TFE_Context* ctx);
// Writes a line to stderr for each op.
TF_CAPI_EXPORT void TFE_ContextSetLogDevicePlacement(TFE_Context* ctx, unsigned char enable,
                                                     TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextGetFunctionDef(TFE_Context* ctx, const char* function_name, TF_Buffer* buf,
                                              TF_Status* status);
// The caller deletes what this returns.
TF_CAPI_EXPORT TF_Function* TFE_ContextGetFunction(TFE_Context* ctx, const char* name, TF_Status* status);

// Makes the op as good as a new one. The device may be null.
TF_CAPI_EXPORT void TFE_OpReset(TFE_Op* op_to_reset, const char* op_or_function_name,
                                const char* raw_device_name, TF_Status* status);
// Takes a serialized AttrValue.
TF_CAPI_EXPORT void TFE_OpSetAttrValueProto(const TFE_Op* op, const char* attr_name, const void* proto,
                                            size_t proto_len, TF_Status* status);
// Waits for the handle, and gives the status of the op that made it.
TF_CAPI_EXPORT void TFE_TensorHandleGetStatus(TFE_TensorHandle* h, TF_Status* status);

// These wait `init_timeout_in_ms` for workers that are not up yet, and as long again for each retry.
// `clear_existing_contexts` makes the workers drop the state of all other clients.
TF_CAPI_EXPORT void TFE_ContextSetServerDefWithTimeout(TFE_Context* ctx, int keep_alive_secs,
                                                       const void* proto, size_t proto_len,
                                                       int64_t init_timeout_in_ms, TF_Status* status,
                                                       bool clear_existing_contexts);
TF_CAPI_EXPORT void TFE_ContextSetServerDefWithTimeoutAndRetries(TFE_Context* ctx, int keep_alive_secs,
                                                                 const void* proto, size_t proto_len,
                                                                 int64_t init_timeout_in_ms, int retries,
                                                                 TF_Status* status,
                                                                 bool clear_existing_contexts);
// Adds, drops and replaces workers. Those that stayed up keep their state, and restarted ones join afresh.
TF_CAPI_EXPORT void TFE_ContextUpdateServerDef(TFE_Context* ctx, int keep_alive_secs, const void* proto,
                                               size_t proto_len, TF_Status* status);
TF_CAPI_EXPORT void TFE_ContextUpdateServerDefWithTimeout(TFE_Context* ctx, int keep_alive_secs,
                                                          const void* proto, size_t proto_len,
                                                          int64_t init_timeout_in_ms, TF_Status* status);
// Makes the context that task and starts its server, but contacts no other.
TF_CAPI_EXPORT void TFE_InitializeLocalOnlyContext(TFE_Context* ctx, int keep_alive_secs, const void* proto,
                                                   size_t proto_len, TF_Status* status);
// Whether a task such as "/job:worker/replica:0/task:1" answers. Only a task that the cluster lacks is an
// error.
TF_CAPI_EXPORT bool TFE_ContextCheckAlive(TFE_Context* ctx, const char* worker_name, TF_Status* status);

// There is no coordination service, so these give TF_FAILED_PRECONDITION, as TensorFlow's do without one.
TF_CAPI_EXPORT void TFE_InsertConfigKeyValue(TFE_Context* ctx, const char* key, const char* value,
                                             TF_Status* status);
TF_CAPI_EXPORT void TFE_GetConfigKeyValue(TFE_Context* ctx, const char* key, int64_t timeout_in_ms,
                                          TF_Buffer* value_buf, TF_Status* status);
TF_CAPI_EXPORT void TFE_DeleteConfigKeyValue(TFE_Context* ctx, const char* key, TF_Status* status);
TF_CAPI_EXPORT void TFE_ReportErrorToCluster(TFE_Context* ctx, int error_code, const char* error_message,
                                             TF_Status* status);
TF_CAPI_EXPORT void TFE_WaitAtBarrier(TFE_Context* ctx, const char* barrier_id, int64_t barrier_timeout_in_ms,
                                      TF_Status* status);
#ifdef __cplusplus
TF_CAPI_EXPORT void TFE_GetTaskStates(TFE_Context* ctx, const TF_Buffer& tasks, void* states,
                                      TF_Status* status);
#endif

#ifdef __cplusplus
}
#endif

#endif  // TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_
