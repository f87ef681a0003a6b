// The edit distance between the sequences of two sparse tensors.

#include <array>
#include <map>

#include "ops/kernels/elements.h"
#include "ops/kernels/sparse_tensor.h"
#include "ops/pacer.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

template <typename T>
int64_t Levenshtein(std::span<const T> a, std::span<const T> b, Pacer& pacer) {
  Dims costs = AxisRange(0, std::ssize(b) + 1);
  for (const T& letter : a) {
    pacer.Spend(std::ssize(b));
    int64_t diagonal = costs[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const int64_t best = std::min({diagonal + (letter == b[j] ? 0 : 1), costs[j] + 1, costs[j + 1] + 1});
      diagonal = std::exchange(costs[j + 1], best);
    }
  }
  return costs.back();
}

// For each position in the result that has any: the values of the hypothesis and of the truth.
using SequencePairs = std::map<int64_t, std::array<Tensor, 2>>;

void AddSequences(const SparseTensor& given, int side, const Dims& dims, DType dtype, SequencePairs& pairs) {
  given.RequireInBounds();
  const SparseTensor sparse = given.Ordered();
  const Tensor values = sparse.values().ConvertedTo(dtype);
  const Dims axes = AxisRange(0, std::ssize(dims));
  const std::vector<int64_t> starts = sparse.Groups(sparse.OrderBy(axes), axes);
  const std::array<Tensor, 2> none = {values.Rows(0, 0), values.Rows(0, 0)};
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    pairs.try_emplace(FlatPosition(sparse.index(starts[i]), dims), none).first->second[side] =
        values.Rows(starts[i], starts[i + 1]);
  }
}

Tensor EditDistance(HostContext& op) {
  const SparseTensor hypothesis(op, 0);
  const SparseTensor truth(op, 3);
  Require(truth.rank() >= 2 && hypothesis.rank() == truth.rank(),
          "the tensors need one rank of 2 or more, got shapes {} and {}", hypothesis.dims(), truth.dims());
  Dims dims(truth.rank() - 1);
  for (size_t axis = 0; axis < dims.size(); ++axis)
    dims[axis] = std::max(hypothesis.dims()[axis], truth.dims()[axis]);
  const Tensor distances = Tensor::Zeros(DType::kF32, dims);
  const DType given = truth.values().dtype();
  const DType dtype = given == DType::kString ? given : kInexact.Has(given) ? DType::kC128 : DType::kI64;
  SequencePairs pairs;
  AddSequences(hypothesis, 0, dims, dtype, pairs);
  AddSequences(truth, 1, dims, dtype, pairs);
  Pacer pacer(op);
  for (const auto& entry : pairs) {
    const std::array<Tensor, 2>& sides = entry.second;
    const int64_t edits = Dispatch<int64_t, Complex128, TString>(dtype, [&]<typename T>() {
      return Levenshtein<T>(sides[0].values<T>(), sides[1].values<T>(), pacer);
    });
    const int64_t scale = op.attr("normalize").Bool() ? sides[1].size() : 1;
    distances.data<float>()[entry.first] = static_cast<float>(edits) / static_cast<float>(scale);
  }
  return distances;
}

const Registration kOps([](Registry& r) { r.Host("EditDistance", EditDistance); });

}  // namespace
}  // namespace millrace::ops
