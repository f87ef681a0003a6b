#include "gpu/emitter/scalars.h"

#include <cmath>
#include <cstring>

#include "gpu/fusion/traits.h"

namespace millrace::gpu {
namespace {

constexpr std::string_view kFunctions[] = {
#define MILLRACE_NAME(name, text, dtypes) #name,
    MILLRACE_OPCODES(MILLRACE_NAME)
#undef MILLRACE_NAME
};

std::string_view FunctionOf(ir::Opcode opcode) { return kFunctions[static_cast<int>(opcode)]; }

std::string LiteralAt(DType dtype, const std::byte* bytes) {
  const size_t size = ElementSize(dtype);
  if (IsComplex(dtype)) {
    return fmt::format("Complex({}, {})", LiteralAt(RealPartType(dtype), bytes),
                       LiteralAt(RealPartType(dtype), bytes + size / 2));
  }
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, size);
  if (dtype != DType::kF32 && dtype != DType::kF64) return fmt::format("({}){}u", TypeName(dtype), bits);
  return fmt::format("As<{}>((u{}){:#x}u)", TypeName(dtype), 8 * size, bits);
}

}  // namespace

std::string_view TypeName(DType dtype) {
  switch (StorageType(dtype)) {
    case DType::kBool:
    case DType::kU8: return "u8";
    case DType::kF16:
    case DType::kBF16:
    case DType::kU16: return "u16";
    case DType::kU32: return "u32";
    case DType::kU64: return "u64";
    case DType::kI8: return "i8";
    case DType::kI16: return "i16";
    case DType::kI32: return "i32";
    case DType::kI64: return "i64";
    case DType::kF32: return "f32";
    case DType::kF64: return "f64";
    case DType::kC64: return "c64";
    case DType::kC128: return "c128";
    default: Fail(Code::kUnimplemented, "a device cannot hold {}; only the CPU can", dtype);
  }
}

std::string Literal(const Tensor& scalar) { return LiteralAt(scalar.dtype(), scalar.bytes()); }

std::string Zero(DType dtype) { return fmt::format("{}()", TypeName(dtype)); }

std::string Identity(ir::Combiner combiner, DType dtype) { return Literal(IdentityTensor(combiner, dtype)); }

std::string Unary(ir::Opcode opcode, DType dtype, const std::string& x) {
  return dtype == DType::kBool ? "!" + x : fmt::format("{}({})", FunctionOf(opcode), x);
}

std::string Binary(ir::Opcode opcode, const std::string& a, const std::string& b) {
  return fmt::format("{}({}, {})", FunctionOf(opcode), a, b);
}

std::string Combine(ir::Combiner combiner, const std::string& total, const std::string& term) {
  return combiner == ir::Combiner::kReplace ? term : Binary(OpcodeOf(combiner), total, term);
}

std::string Convert(const std::string& x, DType from, DType to) {
  if (from == to) return x;
  if (kHalves.Has(from)) {
    return Convert(fmt::format("{}({})", from == DType::kF16 ? "FromHalf" : "FromBFloat", x), DType::kF32,
                   to);
  }
  if (IsComplex(to)) {
    const DType part = RealPartType(to);
    return fmt::format("Complex({}, {})", Convert(x, from, part),
                       IsComplex(from) ? Convert(x + ".im", RealPartType(from), part) : Zero(part));
  }
  if (IsComplex(from)) return Convert(x + ".re", RealPartType(from), to);
  if (kHalves.Has(to)) {
    return fmt::format("{}({})", to == DType::kF16 ? "ToHalf" : "ToBFloat", Convert(x, from, DType::kF32));
  }
  if (to == DType::kBool) return fmt::format("(u8)({} != 0)", x);
  if (!IsFloat(from) || IsFloat(to)) return fmt::format("({}){}", TypeName(to), x);
  const DType whole = ElementSize(to) == 8 ? to : to == DType::kU32 ? DType::kI64 : DType::kI32;
  return Convert(fmt::format("Truncate<{}>({})", TypeName(whole), x), whole, to);
}

std::string Choose(const std::string& condition, const std::string& if_true, const std::string& if_false) {
  return condition.empty() ? if_true : fmt::format("({} ? {} : {})", condition, if_true, if_false);
}

}  // namespace millrace::gpu
