#include "base/memory_limit.h"
#include "cpu/kernels/fft.h"
#include "cpu/kernels/philox.h"
#include "cpu/kernels/top_k.h"
#include "cpu/lowering/fused_program.h"
#include "cpu/lowering/scope.h"

namespace millrace::cpu {
namespace {

using ir::Instruction;
using ir::Opcode;

// For a kernel object that works on each row of its one operand.
template <typename RowKernel>
void EmitOnRows(Scope& scope, const Instruction& x, const View& in, RowKernel kernel) {
  const View out = scope.Output(x);
  scope.plan.NeedsScratch({.shared = kernel.ScratchBytes(scope.plan.workers().count())});
  scope.plan.Emit(
      [kernel = std::move(kernel), from = in.address(), to = out.address()](Frame& frame) {
        kernel.Run(frame[to], frame[from], frame.scratch.shared, frame.workers);
      },
      {&in, &out}, in.size());
}

void LowerTopK(Scope& scope, const Instruction& x) {
  const ir::Type& from = x.operand_type(0);
  EmitOnRows(scope, x, scope.DenseOperand(x, 0),
             TopK(from.dtype, from.size() / from.dims.back(), from.dims.back(), x.type.dims.back()));
}

void LowerFft(Scope& scope, const Instruction& x) {
  const int64_t length = (x.attributes.fft == ir::FftKind::kReal ? x.operand_type(0) : x.type).dims.back();
  const Layout& own = scope.accesses[&x].layout;
  const int64_t columns = own.is_dense() ? 1 : own.strides.back();
  EmitOnRows(
      scope, x, columns > 1 ? scope.Operand(x, 0) : scope.DenseOperand(x, 0),
      Fft(x.attributes.fft, RealPartType(x.type.dtype), x.type.size() / x.type.dims.back(), length, columns));
}

void LowerPhilox(Scope& scope, const Instruction& x) {
  const View key = scope.DenseOperand(x, 0);
  const View counter = scope.DenseOperand(x, 1);
  const View out = scope.Output(x);
  scope.plan.Emit(
      [fill = PhiloxForTarget(), key = key.address(), counter = counter.address(), to = out.address(),
       rows = x.type.dims[0]](Frame& frame) {
        constexpr int64_t kRowCycles = 10;
        ForPieces(frame.workers, rows, kRowCycles, [&](int64_t first, int64_t last, int) {
          fill(frame.At<ir::PhiloxWords>(to), *frame.At<ir::PhiloxKey>(key),
               *frame.At<ir::PhiloxWords>(counter), first, last);
        });
      },
      {&key, &counter, &out});
}

// What an instruction gives when it has nothing to work on, for those that then give one value throughout.
Tensor ValueOfNothing(const Instruction& x) {
  switch (x.opcode) {
    case Opcode::kReduce:
    case Opcode::kReduceWindow: return IdentityOf(x.attributes.combiner, x.type.dtype);
    case Opcode::kDot:
    case Opcode::kConvolution:
    case Opcode::kSelectAndScatter:
    case Opcode::kFft:
    case Opcode::kGather: return Tensor::Zeros(x.type.dtype, {});
    default: return {};
  }
}

void LowerAlone(Scope& scope, const Instruction& x) {
  if (scope.accesses.HasEmptyOperand(x)) {
    if (Tensor value = ValueOfNothing(x)) return scope.plan.Fill(scope.Output(x), std::move(value));
  }
  switch (x.opcode) {
    case Opcode::kGetTupleElement: return scope.Bind(x, scope.tuples.at(x.operands[0])[x.attributes.number]);
    case Opcode::kIota: return LowerIota(scope, x);
    case Opcode::kPad: return LowerPad(scope, x);
    case Opcode::kConcatenate: return LowerConcatenate(scope, x);
    case Opcode::kDynamicSlice: return LowerDynamicSlice(scope, x);
    case Opcode::kDynamicUpdateSlice: return LowerDynamicUpdateSlice(scope, x);
    case Opcode::kGather: return LowerGather(scope, x);
    case Opcode::kScatter: return LowerScatter(scope, x);
    case Opcode::kScan: return LowerScan(scope, x);
    case Opcode::kReduceWindow: return LowerReduceWindow(scope, x);
    case Opcode::kSelectAndScatter: return LowerSelectAndScatter(scope, x);
    case Opcode::kConvolution: return LowerFilterGradient(scope, x);
    case Opcode::kTopK: return LowerTopK(scope, x);
    case Opcode::kFft: return LowerFft(scope, x);
    case Opcode::kPhilox: return LowerPhilox(scope, x);
    case Opcode::kCheck: return LowerCheck(scope, x);
    case Opcode::kWhile: return LowerWhile(scope, x);
    case Opcode::kConditional: return LowerConditional(scope, x);
    default: Fail(Code::kInternal, "the CPU back end has no kernel for {}", InfoOf(x.opcode).text);
  }
}

void LowerProgram(Scope& scope, const Group& group) {
  const Instruction& root = *group.root;
  if (group.members.size() == 1 && root.opcode == Opcode::kReshape) {
    return scope.Bind(root, scope.plan.Clone(scope.Operand(root, 0)));
  }
  FusedProgram(scope, group.members, group.rows, group.columns).Emit();
}

// A value that is fused away takes no memory, but the sum of 2^50 ones would still take weeks, in one call
// that nothing can stop. TensorFlow fails to allocate such a value.
void RequireFiniteWork(const Instruction& x) {
  constexpr int64_t kAlwaysAllowed = 1 << 20;
  // Some lowerings compare each element with many others, where TensorFlow holds no such tensor.
  constexpr size_t kElementsPerByte = 4;
  if (x.type.size() <= kAlwaysAllowed || x.type.size() / kElementsPerByte <= LargestAllocation()) return;
  throw ir::AtOrigin({Code::kResourceExhausted, fmt::format("cannot allocate a tensor of {}", x.type)},
                     x.origin.get());
}

size_t LowerNext(Scope& scope, std::span<const Group> groups) {
  const Group& group = groups[0];
  if (group.product && group.feeds_next) {
    if (const size_t count = LowerConvolutionChain(scope, groups)) return count;
    if (const size_t count = LowerRowChain(scope, groups)) return count;
  }
  if (group.root->opcode == Opcode::kWhile) {
    if (const size_t count = LowerLoopsApart(scope, groups)) return count;
  }
  NameGroups(scope.plan, groups.first(1));
  if (group.product) {
    LowerProduct(scope, group);
  } else if (group.ends_in_reduction) {
    LowerReduction(scope, group);
  } else if (!group.members.empty()) {
    LowerProgram(scope, group);
  } else if (group.gather != nullptr) {
    LowerScatter(scope, *group.root, group.gather);
  } else {
    LowerAlone(scope, *group.root);
  }
  return 1;
}

}  // namespace

void NameGroups(PlanBuilder& plan, std::span<const Group> groups) {
  plan.BeginGroup((groups[0].product ? groups[0].product->anchor : groups[0].root)->opcode);
  for (const Group& group : groups) {
    if (group.product) {
      for (const Instruction* x : group.product->chain) plan.AddOrigin(x->origin);
    }
    for (const Group::Member& member : group.members) plan.AddOrigin(member.instruction->origin);
    if (group.gather != nullptr) plan.AddOrigin(group.gather->origin);
    plan.AddOrigin(group.root->origin);
  }
}

std::vector<View> LowerComputation(PlanBuilder& plan, const ir::Computation& computation,
                                   std::span<const View> arguments) {
  for (const auto& x : computation.instructions()) RequireFiniteWork(*x);
  std::vector<Layout> layouts;
  layouts.reserve(arguments.size());
  for (const View& argument : arguments) layouts.push_back(argument.layout);
  const Accesses accesses(computation, layouts, true);
  Scope scope(plan, computation, accesses);
  for (const auto& x : computation.instructions()) {
    if (x->opcode == Opcode::kParameter) scope.Bind(*x, arguments[x->attributes.number]);
    if (x->opcode == Opcode::kConstant) scope.Bind(*x, plan.Constant(x->literal));
  }
  std::vector<Group> groups = FormGroups(computation, accesses);
  PairLoops(accesses, plan.workers().count(), groups);
  for (size_t i = 0; i < groups.size();) i += LowerNext(scope, std::span(groups).subspan(i));
  std::vector<View> results;
  results.reserve(computation.results().size());
  for (const Instruction* result : computation.results()) results.push_back(scope[result]);
  return results;
}

}  // namespace millrace::cpu
