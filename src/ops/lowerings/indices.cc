#include "ops/lowerings/indices.h"

namespace millrace::ops {

Value AsIndices(Value indices) {
  const bool fits_int32 = indices.dtype() == DType::kI32 || ElementSize(indices.dtype()) < 4;
  return Cast(indices, fits_int32 ? DType::kI32 : DType::kI64);
}

Value WideIndices(Value indices, int64_t limit) {
  return limit > INT32_MAX ? Cast(indices, DType::kI64) : AsIndices(indices);
}

Value IsWithin(Value indices, Operand limit) {
  // Read as unsigned, a negative index is larger than any limit.
  const DType as_unsigned = indices.dtype() == DType::kI32 ? DType::kU32 : DType::kU64;
  return Bitcast(indices, as_unsigned) < (limit.value() ? Bitcast(limit.value(), as_unsigned) : limit);
}

void CheckIndices(Value indices, int64_t limit, std::string_view what) {
  Check(IsWithin(WideIndices(indices, limit), std::max<int64_t>(limit, 0)), Code::kInvalidArgument,
        fmt::format("{}{{index}} = {{}} is not in [0, {})", what, limit), {indices});
}

}  // namespace millrace::ops
