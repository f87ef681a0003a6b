#pragma once

#include <map>
#include <unordered_set>

#include "runtime/segment_device.h"
#include "runtime/trace_segment.h"
#include "runtime/tracer.h"

namespace millrace::runtime {

using VariableSet = std::unordered_set<const ops::Variable*>;

// Makes a segment of consecutive steps: the frame's slots and the variables become its guards, parameters and
// results.
class SegmentTracer final : public Tracer {
 public:
  // `written` gathers the variables that the steps write, which must not be taken as constants.
  SegmentTracer(const Program& program, const Frame& frame, Engine& engine, VariableSet& written)
      : Tracer(engine), environment_{program}, frame_(frame), written_(written) {}

  bool Takes(const Step& step) const { return !step.ends_segments() && device_.Takes(step); }
  void Trace(int index);

  bool writes_variables() const { return writes_ > 0; }
  // Whether a variable was taken as a constant before the write to it came to light.
  bool captured_a_written_variable() const;
  // One for each step so far.
  std::vector<StepDigest> Digests();
  // Whether weights that are worked out before the step `cut` are used from there on, where they would be
  // ordinary arguments and could not be packed.
  bool WouldUnfoldWeights(int cut) const;
  std::vector<Guard> Guards() const;

  std::shared_ptr<const Segment> Finish(int first, int end, Extent extent);

  Tensor Known(ir::Value value) override;
  ir::Value Read(const ops::VariablePtr& variable) override;
  void Write(const ops::VariablePtr& variable, ir::Value value) override;
  const ops::Expression& Resolve(const Traced& traced) override;

 private:
  struct VariableState {
    ir::Value parameter;
    ir::Value current;
    bool is_written = false;
  };

  struct GuardedSlot {
    int slot;
    Guard::Kind kind;
  };
  using GuardList = SmallVector<GuardedSlot, 4>;

  bool IsDead(const Traced& traced) override;
  ir::Value NewParameter(const Tensor& example);
  ops::Expression Import(int slot);
  ir::Value AsConstant(ir::Value value, ir::Builder& scratch, GuardList& needed);

  void AddAlarms(ir::ComputationPtr& computation, ir::CompileOptions& options);
  bool IsWholeProgram() const;
  int AddResult(ir::Value value);
  void ExportStep(int first, int index, Extent extent);
  Segment::Export ExportOf(int slot);
  void AddVariable(const ops::VariablePtr& variable, const VariableState& state, ir::CompileOptions& options);

  Environment environment_;
  const Frame& frame_;
  VariableSet& written_;
  std::shared_ptr<Segment> segment_ = std::make_shared<Segment>();
  SegmentDevice device_;
  std::pmr::map<int, Guard::Kind> guards_{&environment_.memory};
  std::pmr::map<int, ops::Expression> imports_{&environment_.memory};
  std::pmr::map<const ir::Instruction*, int> slot_of_parameter_{&environment_.memory};
  std::pmr::map<const std::byte*, int> slot_of_handle_{&environment_.memory};
  // Ordered by address, which is the order of locking.
  std::map<ops::VariablePtr, VariableState> variables_;
  // By step: its first instruction.
  SmallVector<size_t, 64> starts_;
  int writes_ = 0;
  ir::Values results_;
};

}  // namespace millrace::runtime
