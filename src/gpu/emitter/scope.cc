#include "gpu/emitter/scope.h"

#include "gpu/kernels/kernels.h"

namespace millrace::gpu {

const Place* Scope::Find(const Instruction* x) {
  std::optional<Place>& place = places_[x->id];
  if (!place && x->opcode == Opcode::kConstant) place = {plan.Constant(x->literal)};
  if (!place && x->opcode == Opcode::kGetTupleElement)
    place = {tuples.at(x->operands[0])[x->attributes.number]};
  return place ? &*place : nullptr;
}

View Scope::Stored(const Instruction* x) {
  const Instruction* source = x;
  while (Find(source) == nullptr) {
    Invariant(IsAlias(*source), "what is needed in memory has been stored");
    source = source->operands[0];
  }
  if (Find(source)->is_counter) Materialize(*this, source);
  View view = Find(source)->view.With(cpu::Layout::Dense(x->type.dims));
  view.dtype = x->type.dtype;
  return view;
}

}  // namespace millrace::gpu
