#include <unordered_map>

#include "hlo/collectives.h"
#include "hlo/formulas.h"
#include "hlo/operations.h"
#include "hlo/scalar_function.h"
#include "hlo/statement.h"
#include "ir/text/spelling.h"
#include "ir/text/values.h"

// What each opcode of HLO text means: how its operands and attributes make a call of hlo/operations.h or the
// IR.

namespace millrace::hlo {
namespace {

using ir::Opcode;

// An op that takes any number of arrays gives a tuple, unless it took one.
Nest OneOrTuple(const Values& arrays) { return arrays.size() == 1 ? Nest(arrays[0]) : Nest::TupleOf(arrays); }

Nest ForEachArray(const Statement& s, FunctionRef<Value(Value)> convert) {
  Values arrays = s.Arrays();
  for (Value& array : arrays) array = convert(array);
  return s.shape.is_tuple() ? Nest::TupleOf(arrays) : OneOrTuple(arrays);
}

Values Starts(const Statement& s, size_t first) {
  Values starts = s.Arrays(first, s.operands.size());
  for (Value& start : starts) start = ToIndex(start);
  return starts;
}

Nest Elementwise(const Statement& s, Opcode opcode) {
  s.RequireOperands(IsUnary(opcode) ? 1 : 2);
  if (IsUnary(opcode)) return hlo::Unary(opcode, s.Array(0));
  Require(s.Array(0).dims() == s.Array(1).dims(), "the operands' shapes {} and {} differ", s.Array(0).dims(),
          s.Array(1).dims());
  return hlo::Binary(opcode, s.Array(0), s.Array(1));
}

Nest ReadCompare(const Statement& s) {
  const Term* kind = s.Find("type");
  const bool is_total = kind != nullptr && kind->token == "TOTALORDER";
  ir::Instruction x;
  for (const Value array : s.Arrays()) x.operands.push_back((is_total ? TotalOrderKey(array) : array).get());
  ReadDirection(s.Get("direction").token, x);
  return s.builder.ir().Add(std::move(x));
}

Nest ReadConstant(const Statement& s) {
  return s.builder.ir().Constant(ToLiteral(OnlyArgument(s.syntax), s.type()));
}

Nest ReadIota(const Statement& s) {
  const Dims axes = {s.Int("iota_dimension")};
  RequireAxes(axes, s.type().rank());
  const DType counted = kReals.Has(s.type().dtype) ? s.type().dtype : DType::kI32;
  return Cast(s.builder.ir().Iota(counted, s.type().dims, static_cast<int>(axes[0])), s.type().dtype);
}

Nest ReadStaticSlice(const Statement& s) {
  ir::Instruction x = {.opcode = Opcode::kSlice, .operands = {s.Array(0).get()}};
  ReadSlice(s.Get("slice"), x);
  return s.builder.ir().Add(std::move(x));
}

Nest ReadPad(const Statement& s) {
  if (s.Array(0).rank() == 0) return s.Array(0);
  return s.builder.ir().Add({.opcode = Opcode::kPad,
                             .operands = {s.Array(0).get(), s.Array(1).get()},
                             .attributes = {.window = ToPadding(s.Get("padding"))}});
}

Nest ReadDot(const Statement& s) {
  return Dot(s.Array(0), {s.Ints("lhs_batch_dims"), s.Ints("lhs_contracting_dims")}, s.Array(1),
             {s.Ints("rhs_batch_dims"), s.Ints("rhs_contracting_dims")}, s.type().dtype);
}

Nest ReadConvolution(const Statement& s) {
  return Convolution(s.Array(0), s.Array(1),
                     {s.Get("dim_labels").token.text, s.Window(), s.Int("feature_group_count", 1),
                      s.Int("batch_group_count", 1)},
                     s.type().dtype);
}

Nest ReadFft(const Statement& s) {
  const size_t kind = ToChoice(s.Get("fft_type").token, ir::text::kFftNames, "an FFT type");
  return hlo::Fft(s.Array(0), static_cast<ir::FftKind>(kind), s.Ints("fft_length"));
}

Nest ReadGather(const Statement& s) {
  const IndexMap map = {
      s.Ints("offset_dims"),           s.Ints("collapsed_slice_dims"),        s.Ints("start_index_map"),
      s.Ints("operand_batching_dims"), s.Ints("start_indices_batching_dims"), s.Int("index_vector_dim")};
  return hlo::Gather(s.Array(0), s.Array(1), map, s.Ints("slice_sizes"));
}

Nest ReadScatter(const Statement& s) {
  const IndexMap map = {s.Ints("update_window_dims"),
                        s.Ints("inserted_window_dims"),
                        s.Ints("scatter_dims_to_operand_dims"),
                        s.Ints("input_batching_dims"),
                        s.Ints("scatter_indices_batching_dims"),
                        s.Int("index_vector_dim")};
  const size_t count = s.operands.size() / 2;
  return OneOrTuple(hlo::Scatter(s.Arrays(0, count), s.Array(count), s.Arrays(count + 1, s.operands.size()),
                                 map, *s.Callee("to_apply"), s.Flag("unique_indices", false)));
}

Nest ReadReduction(const Statement& s) {
  const Values arrays = s.Arrays(0, s.operands.size() / 2);
  const Values initials = s.Arrays(arrays.size(), s.operands.size());
  const Function& reducer = *s.Callee("to_apply");
  return OneOrTuple(s.syntax.opcode == "reduce" ? hlo::Reduce(arrays, initials, s.Ints("dimensions"), reducer)
                                                : hlo::ReduceWindow(arrays, initials, s.Window(), reducer));
}

Nest ReadSelectAndScatter(const Statement& s) {
  return hlo::SelectAndScatter(s.Array(0), s.Array(1), s.Array(2), s.Window(), *s.Callee("select"),
                               *s.Callee("scatter"));
}

Nest ReadConditional(const Statement& s) {
  std::vector<FunctionPtr> branches;
  if (const Term* names = s.Find("branch_computations")) {
    for (const Term& name : ItemsOf(*names, "{")) branches.push_back(s.callees.Find(name.token));
  } else {
    branches = {s.Callee("true_computation"), s.Callee("false_computation")};
  }
  return s.builder.Conditional(s.Array(0), branches, s.Operands(1));
}

Groups GroupsOf(const Statement& s) { return s.IntLists("replica_groups"); }

Nest ReadReducingCollective(const Statement& s) {
  const Function& reducer = *s.Callee("to_apply");
  const auto join = [&](Value a, Value b) { return Combine(reducer, {a}, {b})[0]; };
  return ForEachArray(s, [&](Value x) {
    RequireReducer(reducer, {x});
    return s.syntax.opcode == "all-reduce" ? AllReduce(s.builder, x, GroupsOf(s), join)
                                           : ReduceScatter(s.builder, x, GroupsOf(s), s.Axis(), join);
  });
}

Nest ReadAllGather(const Statement& s) {
  return ForEachArray(s, [&](Value x) { return AllGather(s.builder, x, GroupsOf(s), s.Axis()); });
}

// The edges of a pmap or shard_map. Outside it each replica holds whole arrays, and inside it its own parts.
Nest ReadShardBoundary(const Statement& s, bool enters) {
  for (const ir::text::Attribute& attribute : ToAttributes(s.Get("frontend_attributes"))) {
    if (attribute.name == "xla.sdy.manual_axes" &&
        attribute.value.token.text.find(',') != std::string_view::npos)
      Fail(Code::kUnimplemented, "a shard_map over several axes of a mesh is not supported");
  }
  const std::vector<ir::Type> types = s.shape.Leaves();
  s.RequireOperands(types.size());
  size_t next = 0;
  return ForEachArray(s, [&](Value x) {
    const Dims& written = types[next++].dims;
    const Dims& whole = enters ? x.dims() : written;
    const Dims& part = enters ? written : x.dims();
    const auto [whole_size, part_size] = std::mismatch(whole.begin(), whole.end(), part.begin(), part.end());
    if (whole_size == whole.end() || part_size == part.end()) return x;
    Require(*whole_size == CheckedProduct(*part_size, s.builder.replicas()),
            "the module cuts shape {} into parts of {}, but the number of replicas is {}", whole, part,
            s.builder.replicas());
    const int axis = static_cast<int>(whole_size - whole.begin());
    return enters ? OwnPart(s.builder, x, axis) : AllGather(s.builder, x, {}, axis);
  });
}

Nest ReadCustomCall(const Statement& s) {
  const std::string target = Unquote(s.Get("custom_call_target").token);
  if (target == "Sharding" || target == "xla.sdy.FuncResultSharding") return s.Operand(0);
  if (target == "xla.sdy.GlobalToLocalShape") return ReadShardBoundary(s, true);
  if (target == "xla.sdy.LocalToGlobalShape") return ReadShardBoundary(s, false);
  Fail(Code::kUnimplemented, "the custom call {} is not supported", ir::text::Quote(target));
}

struct Meaning {
  int operands;
  Nest (*read)(const Statement&);
};
constexpr int kAny = -1;

// For a meaning that is one expression of the statement `s`.
#define MILLRACE_READ(...) [](const Statement& s) -> Nest { return __VA_ARGS__; }

const std::unordered_map<std::string_view, Meaning>& Meanings() {
  static const auto& meanings = *new std::unordered_map<std::string_view, Meaning>{
      {"constant", {0, ReadConstant}},
      {"iota", {0, ReadIota}},
      {"compare", {2, ReadCompare}},
      {"select", {3, MILLRACE_READ(Select(s.Array(0), s.Array(1), s.Array(2)))}},
      {"clamp", {3, MILLRACE_READ(Clamp(s.Array(1), s.Array(0), s.Array(2)))}},
      {"convert", {1, MILLRACE_READ(Convert(s.Array(0), s.type().dtype))}},
      {"bitcast-convert", {1, MILLRACE_READ(BitcastConvert(s.Array(0), s.type().dtype))}},
      {"round-nearest-afz", {1, MILLRACE_READ(RoundHalfAway(s.Array(0)))}},
      {"reduce-precision",
       {1, MILLRACE_READ(ReducePrecision(s.Array(0), s.Int("exponent_bits"), s.Int("mantissa_bits")))}},
      {"map", {kAny, MILLRACE_READ(OneOrTuple(ApplyElementwise(*s.Callee("to_apply"), s.Arrays())))}},

      {"copy", {1, MILLRACE_READ(s.Operand(0))}},
      {"opt-barrier", {1, MILLRACE_READ(s.Operand(0))}},
      {"broadcast", {1, MILLRACE_READ(Broadcast(s.Array(0), s.type().dims, s.Ints("dimensions")))}},
      {"reshape", {1, MILLRACE_READ(Reshape(s.Array(0), s.type().dims))}},
      {"transpose", {1, MILLRACE_READ(Transpose(s.Array(0), s.Ints("dimensions")))}},
      {"reverse", {1, MILLRACE_READ(Reverse(s.Array(0), s.Ints("dimensions")))}},
      {"slice", {1, ReadStaticSlice}},
      {"pad", {2, ReadPad}},
      {"concatenate", {kAny, MILLRACE_READ(Concat(s.Arrays(), s.Axis()))}},
      {"dynamic-slice", {kAny, MILLRACE_READ(DynamicSlice(s.Array(0), Starts(s, 1), s.type().dims))}},
      {"dynamic-update-slice",
       {kAny, MILLRACE_READ(DynamicUpdateSlice(s.Array(0), s.Array(1), Starts(s, 2)))}},
      {"gather", {2, ReadGather}},
      {"scatter", {kAny, ReadScatter}},

      {"dot", {2, ReadDot}},
      {"convolution", {2, ReadConvolution}},
      {"fft", {1, ReadFft}},
      {"reduce", {kAny, ReadReduction}},
      {"reduce-window", {kAny, ReadReduction}},
      {"select-and-scatter", {3, ReadSelectAndScatter}},
      {"sort", {kAny, MILLRACE_READ(OneOrTuple(Sort(s.Arrays(), s.Axis(), *s.Callee("to_apply"))))}},
      {"topk", {1, MILLRACE_READ(Nest::TupleOf(hlo::TopK(s.Array(0), s.Int("k"), s.Flag("largest", true))))}},

      {"tuple", {kAny, MILLRACE_READ(Nest::Tuple(s.Operands()))}},
      {"get-tuple-element", {1, MILLRACE_READ(s.Operand(0).element(s.Int("index")))}},
      {"call", {kAny, MILLRACE_READ(s.builder.Call(*s.Callee("to_apply"), s.Operands()))}},
      {"fusion", {kAny, MILLRACE_READ(s.builder.Call(*s.Callee("calls"), s.Operands()))}},
      {"while", {1, MILLRACE_READ(s.builder.While(s.Callee("condition"), s.Callee("body"), s.Operand(0)))}},
      {"conditional", {kAny, ReadConditional}},
      {"custom-call", {kAny, ReadCustomCall}},

      {"replica-id", {0, MILLRACE_READ(s.builder.ReplicaId())}},
      // JAX calls its replicas partitions.
      {"partition-id", {0, MILLRACE_READ(s.builder.ReplicaId())}},
      {"all-reduce", {kAny, ReadReducingCollective}},
      {"reduce-scatter", {kAny, ReadReducingCollective}},
      {"all-gather", {kAny, ReadAllGather}},
      {"all-to-all", {1, MILLRACE_READ(AllToAll(s.builder, s.Array(0), GroupsOf(s), s.Axis()))}},
      {"collective-permute",
       {1, MILLRACE_READ(CollectivePermute(s.builder, s.Array(0), s.IntLists("source_target_pairs")))}},
  };
  return meanings;
}

#undef MILLRACE_READ

}  // namespace

Nest Interpret(const Statement& statement) {
  const std::string_view name = statement.syntax.opcode.text;
  if (const auto found = Meanings().find(name); found != Meanings().end()) {
    if (found->second.operands != kAny) statement.RequireOperands(found->second.operands);
    return found->second.read(statement);
  }
  for (size_t number = 0; number < static_cast<size_t>(Opcode::kEqual); ++number) {
    if (name == ir::kOpcodes[number].text) return Elementwise(statement, static_cast<Opcode>(number));
  }
  Fail(Code::kUnimplemented, "the op {} is not supported", ir::text::Quote(name));
}

}  // namespace millrace::hlo
