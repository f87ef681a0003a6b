#include "base/dtype.h"

#include <array>

namespace millrace {

std::string ToString(DType dtype) {
  static constexpr std::array<const char*, 31> kNames = {"invalid",
                                                         "float32",
                                                         "float64",
                                                         "int32",
                                                         "uint8",
                                                         "int16",
                                                         "int8",
                                                         "string",
                                                         "complex64",
                                                         "int64",
                                                         "bool",
                                                         "qint8",
                                                         "quint8",
                                                         "qint32",
                                                         "bfloat16",
                                                         "qint16",
                                                         "quint16",
                                                         "uint16",
                                                         "complex128",
                                                         "float16",
                                                         "resource",
                                                         "variant",
                                                         "uint32",
                                                         "uint64",
                                                         "float8_e5m2",
                                                         "float8_e4m3fn",
                                                         "float8_e4m3fnuz",
                                                         "float8_e4m3b11fnuz",
                                                         "float8_e5m2fnuz",
                                                         "int4",
                                                         "uint4"};
  const auto number = static_cast<uint32_t>(dtype);
  return number < kNames.size() ? kNames[number] : fmt::format("dtype {}", static_cast<int>(dtype));
}

void FailOnDType(DType dtype) { Fail(Code::kUnimplemented, "{} is not supported here", dtype); }

DType StorageType(DType dtype) {
  switch (dtype) {
    case DType::kQI8: return DType::kI8;
    case DType::kQU8: return DType::kU8;
    case DType::kQI16: return DType::kI16;
    case DType::kQU16: return DType::kU16;
    case DType::kQI32: return DType::kI32;
    default: return dtype;
  }
}

}  // namespace millrace
