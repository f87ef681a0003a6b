#include "ops/state/lookup_table.h"

#include <bit>
#include <mutex>

#include "ops/text/hashes.h"

namespace millrace::ops {
namespace {

// TensorFlow restores a dense table's buckets as they are, so each key must lie where it will look.
uint64_t BucketHash(const Tensor& key) {
  uint64_t joined = 0;
  for (int64_t i = 0; i < key.size(); ++i) {
    const uint64_t hash = key.dtype() == DType::kString ? MurmurHash(key.data<TString>()[i]) : key.IntAt(i);
    if (key.size() == 1) return hash;
    joined ^= hash + 0x9e3779b97f4a7800 + (joined << 10) + (joined >> 4);
  }
  return joined;
}

}  // namespace

void LookupTable::Contents::Put(const Tensor& keys, const Tensor& new_values, int64_t row) {
  const int64_t before = index.size();
  if (before == values.dims()[0]) values = WithRows(values, 2 * before);
  const int64_t width = values.dims()[1];
  values.CopyFrom(index.Add(keys, row) * width, new_values, row * width, width);
}

LookupTable::LookupTable(Options options)
    : options_(std::move(options)),
      key_width_(options_.empty_key ? options_.empty_key.size() : 1),
      value_width_(ElementCount(options_.value_dims)),
      contents_(Empty()),
      initialized_(options_.is_mutable) {
  const Tensor& empty = options_.empty_key;
  const Tensor& deleted = options_.deleted_key;
  if (!empty) return;
  Require(empty.rank() <= 1 && empty.size() > 0, "the empty key must be a scalar or a vector, got shape {}",
          empty.dims());
  Require(!deleted || (deleted.dims() == empty.dims() && !Identical(deleted, empty)),
          "the empty and the deleted key must have one shape and different values");
  Require(options_.least_buckets >= 4 && std::has_single_bit(static_cast<uint64_t>(options_.least_buckets)),
          "the number of buckets must be a power of 2 and at least 4, got {}", options_.least_buckets);
  Require(options_.max_load > 0 && options_.max_load < 1, "max_load_factor must lie between 0 and 1, got {}",
          options_.max_load);
}

LookupTable::Contents LookupTable::Empty() const {
  return {KeyIndex(options_.key_dtype, key_width_), Tensor(options_.value_dtype, {1, value_width_})};
}

int64_t LookupTable::size() const {
  const std::shared_lock lock(mutex_);
  return contents_.index.size();
}

bool LookupTable::is_initialized() const {
  const std::shared_lock lock(mutex_);
  return initialized_;
}

Dims LookupTable::BatchDims(const Tensor& keys) const {
  Require(keys.dtype() == options_.key_dtype, "the table's keys are {}, got {}", options_.key_dtype,
          keys.dtype());
  const Dims& key_dims = options_.empty_key.dims();
  const int rank = keys.rank() - options_.empty_key.rank();
  Require(rank >= 0 && keys.dims().from(rank) == key_dims, "the shape {} of the keys must end in {}",
          keys.dims(), key_dims);
  return keys.dims().sub(0, rank);
}

void LookupTable::RequireValues(const Tensor& values, const Dims& batch) const {
  Require(values.dtype() == options_.value_dtype, "the table's values are {}, got {}", options_.value_dtype,
          values.dtype());
  const Dims wanted = batch + options_.value_dims;
  Require(values.dims() == wanted, "expected values of shape {}, got {}", wanted, values.dims());
}

void LookupTable::RequireMutable() const {
  if (!options_.is_mutable) Fail(Code::kUnimplemented, "a static table cannot be changed; use a mutable one");
}

bool LookupTable::IsReserved(const Tensor& keys, int64_t row) const {
  const auto is = [&](const Tensor& key) { return key && contents_.index.SameKey(keys, row, key, 0); };
  return is(options_.empty_key) || is(options_.deleted_key);
}

void LookupTable::RequireUnreserved(const Tensor& keys) const {
  for (int64_t row = 0; options_.empty_key && row < keys.size() / key_width_; ++row) {
    Require(!IsReserved(keys, row), "key {} is the table's empty or deleted key, which cannot be used", row);
  }
}

Tensor LookupTable::Find(const Tensor& keys, const Tensor& fallback) const {
  const Dims batch = BatchDims(keys);
  const bool one_fallback = fallback.dims() == options_.value_dims;
  RequireValues(fallback, one_fallback ? Dims() : batch);
  const Tensor found(options_.value_dtype, batch + options_.value_dims);
  const std::shared_lock lock(mutex_);
  if (!initialized_) Fail(Code::kFailedPrecondition, "Table not initialized.");
  RequireUnreserved(keys);
  const bool is_one_int = found.dtype() == DType::kI64 && value_width_ == 1;
  const int64_t count = keys.size() / key_width_;
  for (int64_t row = 0; row < count; ++row) {
    const int64_t number = contents_.index.Find(keys, row);
    const Tensor& source = number == KeyIndex::kAbsent ? fallback : contents_.values;
    const int64_t source_row = number != KeyIndex::kAbsent ? number : one_fallback ? 0 : row;
    if (is_one_int) {
      found.data<int64_t>()[row] = source.data<int64_t>()[source_row];
    } else {
      found.CopyFrom(row * value_width_, source, source_row * value_width_, value_width_);
    }
  }
  return found;
}

void LookupTable::Insert(const Tensor& keys, const Tensor& values) {
  RequireValues(values, BatchDims(keys));
  RequireMutable();
  const std::unique_lock lock(mutex_);
  RequireUnreserved(keys);
  for (int64_t row = 0; row < keys.size() / key_width_; ++row) contents_.Put(keys, values, row);
}

void LookupTable::Remove(const Tensor& keys) {
  const int64_t count = ElementCount(BatchDims(keys));
  RequireMutable();
  const std::unique_lock lock(mutex_);
  RequireUnreserved(keys);
  const Tensor& values = contents_.values;
  for (int64_t row = 0; row < count; ++row) {
    const int64_t number = contents_.index.Remove(keys, row);
    if (number == KeyIndex::kAbsent) continue;
    values.CopyFrom(number * value_width_, values, contents_.index.size() * value_width_, value_width_);
  }
}

void LookupTable::Import(const Tensor& keys, const Tensor& values) {
  const int64_t count = ElementCount(BatchDims(keys));
  // Buckets are exported as matrices, even where keys or values are scalars.
  const bool is_buckets = options_.empty_key && values.size() == count * value_width_;
  const Tensor rows = is_buckets ? values.Reshaped(BatchDims(keys) + options_.value_dims) : values;
  RequireValues(rows, BatchDims(keys));
  const std::unique_lock lock(mutex_);
  Contents contents = Empty();
  const Tensor flat = rows.Reshaped({count, value_width_});
  for (int64_t row = 0; row < count; ++row) {
    if (IsReserved(keys, row)) continue;
    const int64_t earlier = options_.is_mutable ? KeyIndex::kAbsent : contents.index.Find(keys, row);
    if (earlier != KeyIndex::kAbsent && !Identical(contents.values.Row(earlier), flat.Row(row))) {
      Fail(Code::kFailedPrecondition, "the key '{}' is given twice, with the values {} and {}",
           ElementToString(keys, row), ElementToString(contents.values, earlier), ElementToString(flat, row));
    }
    contents.Put(keys, flat, row);
  }
  if (options_.is_mutable || !initialized_) {
    contents_ = std::move(contents);
    initialized_ = true;
  } else if (contents.index.size() != contents_.index.size()) {
    Fail(Code::kFailedPrecondition, "Table was already initialized with different data.");
  }
}

std::vector<Tensor> LookupTable::Export() const {
  const std::shared_lock lock(mutex_);
  if (!initialized_) Fail(Code::kAborted, "Table not initialized.");
  if (options_.empty_key) return ExportBuckets();
  const int64_t count = contents_.index.size();
  return {contents_.index.keys().Reshaped({count}).Clone(),
          contents_.values.Rows(0, count).Reshaped(Dims{count} + options_.value_dims).Clone()};
}

std::vector<Tensor> LookupTable::ExportBuckets() const {
  const Tensor stored = contents_.index.keys();
  int64_t buckets = options_.least_buckets;
  while (static_cast<float>(stored.dim(0)) > static_cast<float>(buckets) * options_.max_load) {
    buckets = CheckedProduct(buckets, 2);
  }
  const Tensor keys(options_.key_dtype, {buckets, key_width_});
  const Tensor values = Tensor::Zeros(options_.value_dtype, {buckets, value_width_});
  for (int64_t at = 0; at < buckets; ++at) keys.CopyFrom(at * key_width_, options_.empty_key, 0, key_width_);
  for (int64_t number = 0; number < stored.dim(0); ++number) {
    int64_t at = static_cast<int64_t>(BucketHash(stored.Row(number)) & (buckets - 1));
    for (int64_t step = 1; !IsReserved(keys, at); ++step) at = (at + step) & (buckets - 1);
    keys.CopyFrom(at * key_width_, stored, number * key_width_, key_width_);
    values.CopyFrom(at * value_width_, contents_.values, number * value_width_, value_width_);
  }
  return {keys, values};
}

}  // namespace millrace::ops
