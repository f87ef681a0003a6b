#pragma once

#include <shared_mutex>
#include <vector>

#include "base/tensor.h"
#include "ops/state/key_index.h"

namespace millrace::ops {

// A hash table of any kind. Safe from many threads.
class LookupTable : public Object {
 public:
  static constexpr std::string_view kKind = "lookup table";

  struct Options {
    DType key_dtype = DType::kInvalid;
    DType value_dtype = DType::kInvalid;
    Dims value_dims;
    // A table that is not mutable is filled once, before it is read.
    bool is_mutable = false;
    // A dense table has an empty key, whose shape all its keys have, and perhaps a deleted key. Neither can
    // be stored. It differs from other tables only in that, and in being exported as an array of buckets.
    Tensor empty_key;
    Tensor deleted_key;
    int64_t least_buckets = 0;
    float max_load = 0;
  };

  explicit LookupTable(Options options);

  const Options& options() const { return options_; }
  int64_t size() const;
  bool is_initialized() const;

  // `fallback` is one value, or one for each key.
  Tensor Find(const Tensor& keys, const Tensor& fallback) const;
  void Insert(const Tensor& keys, const Tensor& values);
  void Remove(const Tensor& keys);
  // Replaces the contents of a mutable table, and initialises any other.
  void Import(const Tensor& keys, const Tensor& values);
  // Keys and values.
  std::vector<Tensor> Export() const;

 private:
  struct Contents {
    void Put(const Tensor& keys, const Tensor& new_values, int64_t row);

    KeyIndex index;
    // A row for each key, by its number, and room for more.
    Tensor values;
  };

  Contents Empty() const;
  // The shape of the batch, without that of one key.
  Dims BatchDims(const Tensor& keys) const;
  void RequireValues(const Tensor& values, const Dims& batch) const;
  void RequireMutable() const;
  bool IsReserved(const Tensor& keys, int64_t row) const;
  void RequireUnreserved(const Tensor& keys) const;
  std::vector<Tensor> ExportBuckets() const;

  const Options options_;
  const int64_t key_width_;
  const int64_t value_width_;
  mutable std::shared_mutex mutex_;
  Contents contents_;
  bool initialized_;
};

}  // namespace millrace::ops
