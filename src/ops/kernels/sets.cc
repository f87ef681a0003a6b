// Ops that take the last axis of a dense or sparse tensor as a set.

#include <iterator>
#include <map>
#include <numeric>

#include "ops/kernels/elements.h"
#include "ops/kernels/sparse_tensor.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// Members are int64 or string_view. A set is sorted, and is found by its flat position among the sets.
template <typename Member>
using Sets = std::map<int64_t, std::vector<Member>>;

struct Operand {
  // The sets' shape, without the axis of their members.
  Dims dims;
  Tensor members;
  // For each member, its set. Empty for a dense tensor.
  std::vector<int64_t> owners;

  int64_t OwnerOf(int64_t member) const {
    return owners.empty() ? member / members.dims().back() : owners[member];
  }
};

Dims SetDims(const Dims& dims) {
  Require(dims.size() >= 2, "sets must have rank 2 or more, got shape {}", dims);
  const Dims outer = dims.sub(0, dims.size() - 1);
  ElementCount(outer);
  return outer;
}

Operand DenseOperand(const Tensor& members) { return {SetDims(members.dims()), members, {}}; }

Operand SparseOperand(const HostContext& op, int first_input) {
  const SparseTensor sparse(op, first_input);
  sparse.RequireInBounds();
  if (op.attr("validate_indices").Bool()) sparse.RequireOrdered();
  Operand operand{SetDims(sparse.dims()), sparse.values(), {}};
  const Dims strides = DenseStrides(operand.dims);
  for (int64_t i = 0; i < sparse.size(); ++i) {
    operand.owners.push_back(
        std::inner_product(strides.begin(), strides.end(), sparse.index(i).begin(), int64_t{0}));
  }
  return operand;
}

template <typename Member>
Sets<Member> SetsOf(const Operand& operand) {
  using Stored = std::conditional_t<std::is_integral_v<Member>, int64_t, TString>;
  const Tensor members = operand.members.ConvertedTo(kDTypeOf<Stored>);
  Sets<Member> sets;
  for (int64_t i = 0; i < members.size(); ++i) {
    sets.try_emplace(sets.end(), operand.OwnerOf(i))->second.push_back(members.data<Stored>()[i]);
  }
  for (auto& [position, set] : sets) {
    std::sort(set.begin(), set.end());
    set.erase(std::unique(set.begin(), set.end()), set.end());
  }
  return sets;
}

template <typename Member>
void AppendResult(const std::string& operation, const std::vector<Member>& a, const std::vector<Member>& b,
                  std::vector<Member>& result) {
  const auto end = std::back_inserter(result);
  if (operation == "union") {
    std::set_union(a.begin(), a.end(), b.begin(), b.end(), end);
  } else if (operation == "intersection") {
    std::set_intersection(a.begin(), a.end(), b.begin(), b.end(), end);
  } else if (operation == "a-b") {
    std::set_difference(a.begin(), a.end(), b.begin(), b.end(), end);
  } else {
    std::set_difference(b.begin(), b.end(), a.begin(), a.end(), end);
  }
}

template <typename Member>
std::vector<Tensor> Combine(const std::string& operation, const Operand& a, const Operand& b) {
  Sets<Member> left = SetsOf<Member>(a);
  Sets<Member> right = SetsOf<Member>(b);
  for (const auto& [position, set] : right) left.try_emplace(position);
  const Dims strides = DenseStrides(a.dims);
  std::vector<Member> members;
  Dims indices;
  int64_t largest = 0;
  for (const auto& [position, set] : left) {
    const int64_t before = std::ssize(members);
    AppendResult(operation, set, right[position], members);
    largest = std::max(largest, std::ssize(members) - before);
    for (int64_t i = 0; i < std::ssize(members) - before; ++i) {
      for (size_t axis = 0; axis < strides.size(); ++axis)
        indices.push_back(position / strides[axis] % a.dims[axis]);
      indices.push_back(i);
    }
  }
  Tensor values;
  if constexpr (std::is_integral_v<Member>) {
    values = IntVector(members, a.members.dtype());
  } else {
    values = StringVector(members);
  }
  return {IntVector(indices).Reshaped({values.size(), std::ssize(a.dims) + 1}), values,
          IntVector(a.dims + Dims{largest})};
}

std::vector<Tensor> SetOperation(HostContext& op) {
  std::string operation = op.attr("set_operation").String();
  for (char& letter : operation)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | 0x20) : letter;
  Require(operation == "a-b" || operation == "b-a" || operation == "intersection" || operation == "union",
          "set_operation must be a-b, b-a, intersection or union, got '{}'", operation);
  const Operand a = op.has_input("set1") ? DenseOperand(op.Input("set1")) : SparseOperand(op, 0);
  const Operand b =
      op.has_input("set2") ? DenseOperand(op.Input("set2")) : SparseOperand(op, op.num_inputs() - 3);
  Require(a.dims == b.dims, "the sets' shapes must agree but for the last axis, got {} and {}", a.dims,
          b.dims);
  return a.members.dtype() == DType::kString ? Combine<std::string_view>(operation, a, b)
                                             : Combine<int64_t>(operation, a, b);
}

void SetOperationShapes(ShapeContext& op) {
  const PartialShape& first = op.Input(0).shape;
  SetSparseShapes(op, !op.has_input("set1") ? InferredDim(op, 0, 1)
                      : first               ? std::ssize(*first)
                                            : kUnknownDim);
}

Tensor SetSize(HostContext& op) {
  const Operand operand = SparseOperand(op, 0);
  const Tensor sizes = Tensor::Zeros(DType::kI32, operand.dims);
  const auto count = [&](const auto& sets) {
    for (const auto& [position, set] : sets)
      sizes.data<int32_t>()[position] = static_cast<int32_t>(set.size());
  };
  if (operand.members.dtype() == DType::kString) {
    count(SetsOf<std::string_view>(operand));
  } else {
    count(SetsOf<int64_t>(operand));
  }
  return sizes;
}

const Registration kOps([](Registry& r) {
  r.Host({"DenseToDenseSetOperation", "DenseToSparseSetOperation", "SparseToSparseSetOperation"},
         SetOperation)
      .Shape(SetOperationShapes);
  r.Host("SetSize", SetSize);
});

}  // namespace
}  // namespace millrace::ops
