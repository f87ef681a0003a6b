#include "proto/debug_options.h"

#include "proto/wire.h"

namespace millrace {
namespace {

enum RunOptionsField : uint32_t { kTraceLevel = 1, kDebugOptions = 6 };
enum DebugOptionsField : uint32_t { kWatch = 4, kGlobalStep = 10 };
enum WatchField : uint32_t { kNode = 1, kOutput, kDebugOp, kUrl, kToleratesFailures };

TensorWatch ParseWatch(WireReader reader) {
  TensorWatch watch;
  while (reader.Next()) {
    switch (reader.field()) {
      case kNode: watch.node = reader.Bytes(); break;
      case kOutput: watch.output = reader.Int32(); break;
      case kDebugOp: watch.debug_ops.emplace_back(reader.Bytes()); break;
      case kUrl: watch.urls.emplace_back(reader.Bytes()); break;
      case kToleratesFailures: watch.tolerates_failures = reader.Bool(); break;
      default: break;
    }
  }
  return watch;
}

}  // namespace

DebugOptions ParseDebugOptions(std::string_view run_options) {
  DebugOptions options;
  for (WireReader reader(run_options); reader.Next();) {
    if (reader.field() == kTraceLevel) options.trace_level = reader.Int32();
    if (reader.field() != kDebugOptions) continue;
    for (WireReader inner = reader.Message(); inner.Next();) {
      if (inner.field() == kWatch) options.watches.push_back(ParseWatch(inner.Message()));
      if (inner.field() == kGlobalStep) options.global_step = inner.Int();
    }
  }
  return options;
}

}  // namespace millrace
