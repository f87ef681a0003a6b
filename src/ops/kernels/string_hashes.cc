// Ops that hash strings.

#include "ops/host_context.h"
#include "ops/kernels/elements.h"
#include "ops/registry.h"
#include "ops/text/hashes.h"

namespace millrace::ops {
namespace {

template <typename Hash>
Tensor Buckets(const HostContext& op, const Hash& hash) {
  const auto buckets = static_cast<uint64_t>(op.attr("num_buckets").Int());
  return MapStrings<int64_t>(
      op.Input(0), [&](std::string_view text) { return static_cast<int64_t>(hash(text) % buckets); });
}

Tensor StringToHashBucket(HostContext& op) { return Buckets(op, MurmurHash); }
Tensor StringToHashBucketFast(HostContext& op) { return Buckets(op, Fingerprint); }

Tensor StringToHashBucketStrong(HostContext& op) {
  const Dims& key = op.attr("key").Ints();
  return Buckets(op, [&](std::string_view text) { return SipHash(key, text); });
}

Tensor FingerprintRows(HostContext& op) {
  const std::string_view method = op.Input("method", 0).item<TString>();
  Require(method == "farmhash64", "the only method is 'farmhash64', got '{}'", method);
  Tensor data = op.Input("data");
  Require(data.rank() >= 1 && !IsObject(data.dtype()), "data must be rows of numbers or strings, got {} {}",
          data.dtype(), data.dims());
  const int64_t rows = data.dim(0);
  const Dims dims = {rows, sizeof(uint64_t)};
  if (data.dtype() == DType::kString) {
    data = MapStrings<uint64_t>(data, Fingerprint);
    if (data.size() == rows) return data.Bitcast(DType::kU8, dims);
  }
  const Tensor fingerprints(DType::kU64, {rows});
  for (int64_t row = 0; row < rows; ++row) {
    const size_t width = data.byte_size() / rows;
    fingerprints.data<uint64_t>()[row] =
        Fingerprint({reinterpret_cast<const char*>(data.bytes()) + row * width, width});
  }
  return fingerprints.Bitcast(DType::kU8, dims);
}

const Registration kOps([](Registry& r) {
  r.Host("StringToHashBucket", StringToHashBucket).Shape(ShapeOfFirstInput);
  r.Host("StringToHashBucketFast", StringToHashBucketFast).Shape(ShapeOfFirstInput);
  r.Host("StringToHashBucketStrong", StringToHashBucketStrong).Shape(ShapeOfFirstInput);
  r.Host("Fingerprint", FingerprintRows);
});

}  // namespace
}  // namespace millrace::ops
