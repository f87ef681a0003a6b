#include "support/value_pool.h"

#include "ir/interpreter.h"

namespace millrace::testing {

using ir::Value;

Value ValuePool::Leaf(Tensor elements) {
  if (is_callee_ || random_.OneIn(3)) return builder_.Constant(std::move(elements));
  arguments_.push_back(elements);
  return builder_.Parameter(ir::TypeOf(elements));
}

Value ValuePool::Fresh(const ir::Type& type, bool extremes) {
  const auto leaf = [&](const Dims& dims) { return Leaf(random_.Elements({type.dtype, dims}, extremes)); };
  const int rank = type.rank();
  switch (random_.Between(0, 9)) {
    case 0:
    case 1: {
      const Dims axes = random_.Axes(rank);
      return BroadcastInDim(leaf(Pick(type.dims, axes)), type.dims, axes);
    }
    case 2: {
      const Dims order = random_.Permutation(rank);
      Dims dims(rank);
      for (int axis = 0; axis < rank; ++axis) dims[order[axis]] = type.dims[axis];
      return Transpose(leaf(dims), order);
    }
    case 3: {
      if (rank == 0) break;
      const int axis = static_cast<int>(random_.Between(0, rank - 1));
      const int64_t stride = random_.Between(1, 2);
      Dims dims = type.dims;
      dims[axis] = dims[axis] * stride + 1;
      return SliceAxis(leaf(dims), axis, 1, type.dims[axis], stride);
    }
    case 4:
      // The numbers that algebraic rules look for.
      if (!kPlain.Has(type.dtype)) break;
      return builder_.Full(type.dtype, type.dims, random_.OneOf({0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 3.0}));
    default: break;
  }
  return leaf(type.dims);
}

ValuePool::Entry* ValuePool::Find(Need need, FunctionRef<bool(Value)> fits) {
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (!fits(entry->sample.value) || random_.OneIn(4) || !Meets(entry->sample, need)) continue;
    entry->is_taken = true;
    return &*entry;
  }
  return nullptr;
}

Sample ValuePool::Take(DTypeSet dtypes, Need need, int least_rank, int most_rank) {
  const Entry* found = Find(need, [&](Value x) {
    return dtypes.Has(x.dtype()) && x.rank() >= least_rank && x.rank() <= most_rank &&
           x.size() <= 2 * most_elements_;
  });
  if (found != nullptr) return found->sample;
  const int rank =
      static_cast<int>(random_.Between(least_rank, std::max(least_rank, std::min(most_rank, 4))));
  return Take({random_.DTypeIn(dtypes), random_.Shape(rank, most_elements_)}, need);
}

Sample ValuePool::Take(const ir::Type& type, Need need) {
  const Entry* found = random_.OneIn(3) ? nullptr : Find(need, [&](Value x) { return x->type == type; });
  return found != nullptr ? found->sample
                          : Sample{Fresh(type, need != Need::kTameAndFinite && random_.OneIn(3))};
}

bool ValuePool::Meets(const Sample& sample, Need need) {
  if (need == Need::kAny) return true;
  if (need == Need::kExact) return sample.is_exact();
  const DType dtype = sample.value.dtype();
  if (!kInexact.Has(dtype)) return true;
  const Measures measures = Measure(sample.value);
  // Complex arithmetic on infinities has no one right answer.
  return (measures.is_finite || (need == Need::kTame && !IsComplex(dtype))) && measures.magnitude <= 50 &&
         ErrorOf(sample) <= std::min(0.1, 1000 * ToleranceOf(dtype).relative);
}

double ValuePool::ErrorOf(const Sample& sample) {
  if (sample.is_exact()) return 0;
  const Tolerance own = ToleranceOf(sample.value.dtype());
  return sample.slack + own.absolute + own.relative * Magnitude(sample.value);
}

ValuePool::Measures ValuePool::Measure(Value value) {
  Measures measures;
  if (!kInexact.Has(value.dtype())) return measures;
  const Tensor wide =
      Elements(*value.get()).ConvertedTo(IsComplex(value.dtype()) ? DType::kC128 : DType::kF64);
  const auto* parts = reinterpret_cast<const double*>(wide.bytes());
  for (const double* end = parts + wide.byte_size() / sizeof(double); parts != end; ++parts) {
    const double size = std::fabs(*parts);
    if (!(size < HUGE_VAL)) {
      measures.is_finite = false;
    } else if (size > measures.magnitude) {
      measures.magnitude = size;
    }
  }
  return measures;
}

Tensor ValuePool::Elements(const ir::Instruction& x) {
  Invariant(!is_callee_, "only the entry's elements are known");
  if (x.opcode == ir::Opcode::kParameter) return arguments_[x.attributes.number];
  if (elements_.contains(x.id)) return elements_[x.id];
  const ir::Instruction& source = x.opcode == ir::Opcode::kGetTupleElement ? *x.operands[0] : x;
  std::vector<Tensor> operands;
  for (const ir::Instruction* operand : source.operands) operands.push_back(Elements(*operand));
  if (&source == &x) return elements_[x.id] = ir::Evaluate(x, operands);

  ir::Builder call;
  ir::Values parameters;
  for (const Tensor& operand : operands) parameters.push_back(call.Parameter(ir::TypeOf(operand)));
  const ir::Values tuple = {call.Copy(source, parameters)};
  return elements_[x.id] = Interpret(*call.Finish(ir::Values{call.Copy(x, tuple)}), operands)[0];
}

RandomCase ValuePool::Finish() {
  RandomCase test = {.arguments = arguments_};
  ir::Values results;
  for (const Entry& entry : entries_) {
    if (entry.is_taken && !random_.OneIn(6)) continue;
    const Sample& sample = entry.sample;
    const Tolerance own = sample.is_exact() ? Tolerance() : ToleranceOf(sample.value.dtype());
    results.push_back(sample.value);
    test.tolerances.push_back({own.relative, own.absolute + sample.slack});
  }
  test.computation = builder_.Finish(results);
  return test;
}

}  // namespace millrace::testing
