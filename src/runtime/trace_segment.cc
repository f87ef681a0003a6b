#include "runtime/trace_segment.h"

#include <algorithm>

#include "runtime/segment_tracer.h"

namespace millrace::runtime {
namespace {

// A step before which the segment had better end, so that a steady part of it is not compiled again.
std::optional<int> FindCut(SegmentTracer& tracer, int first, MissHistory& history) {
  // A segment's updates are made together.
  if (tracer.writes_variables()) return std::nullopt;
  const std::optional<size_t> kept = history.FindCut(tracer.Digests());
  if (!kept) return std::nullopt;
  const int cut = first + static_cast<int>(*kept);
  return tracer.WouldUnfoldWeights(cut) ? std::nullopt : std::optional(cut);
}

[[noreturn]] void FailAt(const Step& step, const char* unsupported) {
  throw ir::AtOrigin(Error(Code::kUnimplemented, unsupported), step.origin.get());
}

void RequireHostPath(const Step& step) {
  if (step.kernel == nullptr || !step.callees.empty() || step.kernel->has_host_kernel()) return;
  FailAt(step, "resource and variant tensors are not supported here");
}

}  // namespace

std::shared_ptr<const Segment> TraceSegment(const Program& program, int first, const Frame& frame,
                                            Engine& engine, Extent extent) {
  SegmentCache& cache = CacheOf(program, first, extent);
  const std::lock_guard lock(cache.tracing);
  if (std::shared_ptr<const Segment> found = cache.Find(frame)) return found;

  // A trace that meets a step that it cannot take starts over, so that nothing of that step stays behind.
  VariableSet written;
  bool seeks_cut = extent == Extent::kLongest && cache.history.NoteMiss();
  std::shared_ptr<const Segment> segment;
  for (int limit = std::min(cache.stop, static_cast<int>(program.steps.size())); !segment;) {
    SegmentTracer tracer(program, frame, engine, written);
    int end = first;
    try {
      tracer.Trace(first);
      for (++end; extent == Extent::kLongest && end < limit && tracer.Takes(program.steps[end]); ++end)
        tracer.Trace(end);
      if (tracer.captured_a_written_variable()) continue;
      if (const auto cut =
              std::exchange(seeks_cut, false) ? FindCut(tracer, first, cache.history) : std::nullopt) {
        limit = cache.stop = *cut;
      } else {
        segment = tracer.Finish(first, end, extent);
      }
    } catch (const NeedsValue&) {
      if (end == first) FailAt(program.steps[first], "a shape depends on a variable that keeps changing");
      limit = cache.stop = end;
    } catch (const NeverLowerable&) {
      if (end == first) {
        RequireHostPath(program.steps[first]);
        cache.set_starts_on_host();
        return nullptr;
      }
      limit = cache.stop = end;
    } catch (const ops::NotLowerable&) {
      // That holds only for these guards: one empty sequence must not slow down all later runs.
      if (end == first) {
        RequireHostPath(program.steps[first]);
        segment = std::make_shared<Segment>(Segment{.end = first, .guards = tracer.Guards()});
      }
      limit = end;
    }
  }
  cache.Insert(segment, frame);
  return segment;
}

}  // namespace millrace::runtime
