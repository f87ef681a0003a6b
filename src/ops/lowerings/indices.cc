#include "ops/lowerings/indices.h"

namespace millrace::ops {

Value AsIndices(Value indices) {
  const bool fits_int32 = indices.dtype() == DType::kI32 || ElementSize(indices.dtype()) < 4;
  return Cast(indices, fits_int32 ? DType::kI32 : DType::kI64);
}

Value WideIndices(Value indices, int64_t limit) {
  return limit > INT32_MAX ? Cast(indices, DType::kI64) : AsIndices(indices);
}

void CheckIndices(Value indices, int64_t limit, std::string_view what) {
  const Value wide = WideIndices(indices, limit);
  Check((wide >= 0) & (wide < limit), Code::kInvalidArgument,
        fmt::format("{}{{index}} = {{}} is not in [0, {})", what, limit), {indices});
}

}  // namespace millrace::ops
