#pragma once

#include <string_view>

#include "base/small_vector.h"
#include "ir/opcode.h"

// The names that the printer and the parser share. Each array is indexed by its enum.

namespace millrace::ir::text {

inline constexpr std::string_view kDTypeNames[] = {
    "",    "f32",  "f64",  "s32",  "u8",   "s16", "s8",   "string", "c64", "s64", "pred", "qs8",
    "qu8", "qs32", "bf16", "qs16", "qu16", "u16", "c128", "f16",    "",    "",    "u32",  "u64"};
inline constexpr std::string_view kCombinerNames[] = {"add", "multiply", "maximum", "minimum",
                                                      "and", "or",       "replace"};
inline constexpr std::string_view kFftNames[] = {"FFT", "IFFT", "RFFT", "IRFFT"};

// An attribute as it is written.
enum class Field : uint8_t {
  kDirection,
  kDimensions,
  kIotaDimension,
  kSlice,
  kPadding,
  kWindow,
  kGroups,
  kIndex,
  kCombiner,
  kFft,
  kCode,
  kMessage,
  kCondition,
  kBody,
  kBranches,
};
inline constexpr std::string_view kFieldNames[] = {
    "direction",           "dimensions", "iota_dimension",     "slice",    "padding", "window",
    "feature_group_count", "index",      "combiner",           "fft_type", "code",    "message",
    "condition",           "body",       "branch_computations"};

inline SmallVector<Field, 2> FieldsOf(Opcode opcode) {
  if (IsCompare(opcode)) return {Field::kDirection};
  switch (opcode) {
    case Opcode::kIota: return {Field::kIotaDimension};
    case Opcode::kBroadcast:
    case Opcode::kTranspose:
    case Opcode::kReverse:
    case Opcode::kConcatenate:
    case Opcode::kGather: return {Field::kDimensions};
    case Opcode::kSlice: return {Field::kSlice};
    case Opcode::kPad: return {Field::kPadding};
    case Opcode::kScatter: return {Field::kCombiner};
    case Opcode::kReduce:
    case Opcode::kScan: return {Field::kDimensions, Field::kCombiner};
    case Opcode::kReduceWindow: return {Field::kWindow, Field::kCombiner};
    case Opcode::kSelectAndScatter: return {Field::kWindow};
    case Opcode::kConvolution: return {Field::kWindow, Field::kGroups};
    case Opcode::kFft: return {Field::kFft};
    case Opcode::kCheck: return {Field::kCode, Field::kMessage};
    case Opcode::kWhile: return {Field::kCondition, Field::kBody};
    case Opcode::kConditional: return {Field::kBranches};
    case Opcode::kGetTupleElement: return {Field::kIndex};
    default: return {};
  }
}

inline std::string_view NameOf(Opcode opcode) { return IsCompare(opcode) ? "compare" : InfoOf(opcode).text; }

}  // namespace millrace::ir::text
