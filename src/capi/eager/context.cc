#include "capi/devices.h"
#include "capi/eager/eager.h"
#include "capi/graph.h"
#include "devices/discovery.h"
#include "eager/lent_buffers.h"
#include "proto/wire.h"

using namespace millrace;
using namespace millrace::capi;

struct TFE_ContextOptions {
  eager::ContextOptions options;
};

struct TFE_Executor {
  std::shared_ptr<eager::Executor> executor;
};

TFE_ContextOptions* TFE_NewContextOptions() { return new (std::nothrow) TFE_ContextOptions; }
void TFE_DeleteContextOptions(TFE_ContextOptions* options) { delete options; }

void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* proto, size_t proto_len,
                                 TF_Status* status) {
  Guard(status,
        [&] { Deref(options, "options").options.config = ParseSessionConfig(BytesOf(proto, proto_len)); });
}

void TFE_ContextOptionsSetAsync(TFE_ContextOptions* options, unsigned char enable) {
  options->options.is_async = enable != 0;
}

void TFE_ContextOptionsSetDevicePlacementPolicy(TFE_ContextOptions* options,
                                                TFE_ContextDevicePlacementPolicy policy) {
  options->options.policy = static_cast<eager::PlacementPolicy>(policy);
}

TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status) {
  return Guard(status, [&] { return new TFE_Context{eager::Context(Deref(options, "options").options)}; });
}

void TFE_DeleteContext(TFE_Context* ctx) {
  delete ctx;
  eager::lent_buffers::Release();
}

uint64_t TFE_GetContextId(TFE_Context* ctx) { return ctx->context.id(); }

TF_DeviceList* TFE_ContextListDevices(TFE_Context* ctx, TF_Status* status) {
  return Guard(status, [&] {
    const eager::Cluster* cluster = ContextOf(ctx).cluster();
    return new TF_DeviceList{cluster != nullptr ? cluster->Devices()
                                                : eager::AttributesOf(ctx->context.devices())};
  });
}

void TFE_ContextClearCaches(TFE_Context* ctx) {
  Guard(nullptr, [&] { ContextOf(ctx).ClearCaches(); });
}

void TFE_ContextSetThreadLocalDevicePlacementPolicy(TFE_Context* ctx,
                                                    TFE_ContextDevicePlacementPolicy policy) {
  Guard(nullptr, [&] { ContextOf(ctx).SetPolicy(static_cast<eager::PlacementPolicy>(policy)); });
}

TFE_ContextDevicePlacementPolicy TFE_ContextGetDevicePlacementPolicy(TFE_Context* ctx) {
  return static_cast<TFE_ContextDevicePlacementPolicy>(ctx->context.policy());
}

void TFE_ContextSetLogDevicePlacement(TFE_Context* ctx, unsigned char enable, TF_Status* status) {
  Guard(status, [&] { ContextOf(ctx).set_logs_placement(enable != 0); });
}

void TFE_ContextAddFunctionDef(TFE_Context* ctx, const char* serialized_function_def, size_t size,
                               TF_Status* status) {
  Guard(status, [&] {
    ContextOf(ctx).library().Add(ParseFunctionDef(WireReader(BytesOf(serialized_function_def, size))));
  });
}

void TFE_ContextAddFunction(TFE_Context* ctx, TF_Function* function, TF_Status* status) {
  Guard(status, [&] { ContextOf(ctx).library().Add(Deref(function, "function").definition); });
}

void TFE_ContextRemoveFunction(TFE_Context* ctx, const char* name, TF_Status* status) {
  Guard(status, [&] { ContextOf(ctx).RemoveFunction(TextOf(name)); });
}

unsigned char TFE_ContextHasFunction(TFE_Context* ctx, const char* name) {
  return Guard(nullptr, [&] { return ContextOf(ctx).library().Contains(TextOf(name)); }) ? 1 : 0;
}

TF_Function* TFE_ContextGetFunction(TFE_Context* ctx, const char* name, TF_Status* status) {
  return Guard(status, [&] { return new TF_Function{*ContextOf(ctx).library().Get(TextOf(name))}; });
}

void TFE_ContextGetFunctionDef(TFE_Context* ctx, const char* function_name, TF_Buffer* buf,
                               TF_Status* status) {
  Guard(status, [&] { FillBuffer(buf, Serialize(*ContextOf(ctx).library().Get(TextOf(function_name)))); });
}

void TFE_ContextEnableRunMetadata(TFE_Context* ctx) { ctx->context.CollectMetadata(true); }
void TFE_ContextDisableRunMetadata(TFE_Context* ctx) { ctx->context.CollectMetadata(false); }

void TFE_ContextExportRunMetadata(TFE_Context* ctx, TF_Buffer* buf, TF_Status* status) {
  Guard(status, [&] {
    ContextOf(ctx).WaitQuietly();
    ctx->context.executor()->Wait();
    FillBuffer(buf, Serialize(ContextOf(ctx).TakeMetadata()));
  });
}

// Per-step resources die with their last handle, so a step has nothing to set up or free.
void TFE_ContextStartStep(TFE_Context* /*ctx*/) {}
void TFE_ContextEndStep(TFE_Context* /*ctx*/) {}

void TFE_ContextSetAsyncForThread(TFE_Context* ctx, unsigned char enable, TF_Status* status) {
  Guard(status, [&] { ContextOf(ctx).SetAsync(enable != 0); });
}

void TFE_ContextAsyncWait(TFE_Context* ctx, TF_Status* status) {
  Guard(status, [&] {
    ContextOf(ctx).WaitQuietly();
    ctx->context.executor()->Wait();
    SynchronizeDevices();
  });
}

void TFE_ContextAsyncClearError(TFE_Context* ctx) { ctx->context.executor()->ClearError(); }

TFE_Executor* TFE_NewExecutor(bool is_async, bool /*enable_streaming_enqueue*/, int in_flight_nodes_limit) {
  return Guard(nullptr, [&] {
    return new TFE_Executor{std::make_shared<eager::Executor>(is_async, in_flight_nodes_limit)};
  });
}

void TFE_DeleteExecutor(TFE_Executor* executor) { delete executor; }
bool TFE_ExecutorIsAsync(TFE_Executor* executor) { return executor->executor->is_async(); }
void TFE_ExecutorClearError(TFE_Executor* executor) { executor->executor->ClearError(); }

void TFE_ExecutorWaitForAllPendingNodes(TFE_Executor* executor, TF_Status* status) {
  Guard(status, [&] {
    Deref(executor, "executor").executor->Wait();
    SynchronizeDevices();
  });
}

void TFE_ContextSetExecutorForThread(TFE_Context* ctx, TFE_Executor* executor) {
  Guard(nullptr, [&] { ContextOf(ctx).SetExecutor(Deref(executor, "executor").executor); });
}

TFE_Executor* TFE_ContextGetExecutorForThread(TFE_Context* ctx) {
  return Guard(nullptr, [&] { return new TFE_Executor{ContextOf(ctx).executor()}; });
}
