#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "cpu/fusion/side_by_side.h"
#include "cpu/kernels/indexing.h"
#include "cpu/linear/window.h"
#include "cpu/plan/plan_builder.h"

namespace millrace::cpu {

// Where the values of one computation are, while its groups are being turned into calls.
class Scope {
 public:
  Scope(PlanBuilder& plan, const ir::Computation& computation, const Accesses& accesses)
      : plan(plan), accesses(accesses), places_(computation.size()) {}

  View operator[](const ir::Instruction* x) const {
    const Access& access = accesses[x];
    const Place& place = places_[access.source->id];
    return {x->type.dtype, place.base, access.layout, place.literal};
  }
  View Operand(const ir::Instruction& x, size_t index) const { return (*this)[x.operands[index]]; }
  View DenseOperand(const ir::Instruction& x, size_t index) const { return plan.Dense(Operand(x, index)); }

  // `view` must have the layout that the accesses give `x`.
  void Bind(const ir::Instruction& x, const View& view) { places_[x.id] = {view.base, view.literal}; }
  // A new dense buffer for `x`.
  View Output(const ir::Instruction& x) {
    View view = plan.Allocate(x.type.dtype, x.type.dims);
    Bind(x, view);
    return view;
  }

  PlanBuilder& plan;
  const Accesses& accesses;
  // The results of loops and conditionals.
  std::unordered_map<const ir::Instruction*, std::vector<View>> tuples;

 private:
  struct Place {
    Address base;
    const Tensor* literal = nullptr;
  };
  std::vector<Place> places_;
};

// Lists the calls of a computation, and returns its results.
std::vector<View> LowerComputation(PlanBuilder& plan, const ir::Computation& computation,
                                   std::span<const View> arguments);

// Tells the plan where the calls from now on came from.
void NameGroups(PlanBuilder& plan, std::span<const Group> groups);

// control_flow.cc
void LowerWhile(Scope& scope, const ir::Instruction& x);
void LowerConditional(Scope& scope, const ir::Instruction& x);
void LowerCheck(Scope& scope, const ir::Instruction& x);

// movement.cc
void LowerIota(Scope& scope, const ir::Instruction& x);
void LowerPad(Scope& scope, const ir::Instruction& x);
void LowerConcatenate(Scope& scope, const ir::Instruction& x);
void LowerDynamicSlice(Scope& scope, const ir::Instruction& x);
void LowerDynamicUpdateSlice(Scope& scope, const ir::Instruction& x);

// indexing.cc
Gather GatherOf(const ir::Instruction& x);
void LowerGather(Scope& scope, const ir::Instruction& x);
void LowerScatter(Scope& scope, const ir::Instruction& x, const ir::Instruction* gather = nullptr);

// reductions.cc
void LowerReduction(Scope& scope, const Group& group);
void LowerScan(Scope& scope, const ir::Instruction& x);
Tensor IdentityOf(ir::Combiner combiner, DType dtype);

// convolution_chains.cc, row_chains.cc
// The first group must be a product that feeds the next. These return how many groups they made one call of,
// which may be none.
size_t LowerConvolutionChain(Scope& scope, std::span<const Group> groups);
size_t LowerRowChain(Scope& scope, std::span<const Group> groups);

// side_by_side.cc
std::vector<View> LowerPieces(PlanBuilder& plan, const BatchPieces& pieces, std::span<const View> arguments);
// The first group must be a loop. Returns how many groups it made one call of, which may be none.
size_t LowerLoopsApart(Scope& scope, std::span<const Group> groups);

// products.cc
void LowerProduct(Scope& scope, const Group& group);
void LowerFilterGradient(Scope& scope, const ir::Instruction& x);

// windows.cc
WindowAxes AxesOf(const ir::Window& window, const Dims& extents);
void LowerReduceWindow(Scope& scope, const ir::Instruction& x);
void LowerSelectAndScatter(Scope& scope, const ir::Instruction& x);

}  // namespace millrace::cpu
