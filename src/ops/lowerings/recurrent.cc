// The fused LSTM and GRU ops.

#include "hlo/formulas.h"
#include "ops/lowerings/elementwise.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

Value Shaped(const OpContext& op, InputName input, const Dims& dims) {
  const Value x = op.Input(input);
  Require(MergeDims(x.partial_dims(), dims).has_value(), "{} must have shape {}, got {}", op.NameOf(input),
          dims, x.partial_dims());
  return Widen(x);
}

Values Narrowed(const OpContext& op, Values outputs) {
  for (Value& output : outputs) output = Cast(output, op.output_dtype());
  return outputs;
}

Value Transposed(Value matrix) { return Transpose(matrix, {1, 0}); }

// The inputs that all LSTM ops share, with their shapes checked.
struct LstmInputs {
  LstmInputs(const OpContext& op, int x_rank)
      : x(Widen(op.Input("x", x_rank))),
        inputs(x.dim(-1)),
        cells(op.Input("cs_prev", 2).dim(1)),
        cell(Shaped(op, "cs_prev", {x.partial_dim(-2), cells})),
        hidden(Shaped(op, "h_prev", cell.partial_dims())),
        weights(Shaped(op, "w", {inputs + cells, 4 * cells})),
        bias(Shaped(op, "b", {4 * cells})),
        peepholes{Shaped(op, "wci", {cells}), Shaped(op, "wcf", {cells}), Shaped(op, "wco", {cells})} {}

  Value input_weights() const { return SliceAxis(weights, 0, 0, inputs); }
  Value recurrent_weights() const { return SliceAxis(weights, 0, inputs, cells); }

  Value x;
  int64_t inputs;
  int64_t cells;
  Value cell;
  Value hidden;
  Value weights;
  Value bias;
  Values peepholes;
};

// The positions of a step's results, which are the outputs i, cs, f, o, ci, co and h.
enum LstmResult {
  kInputGate,
  kCell,
  kForgetGate,
  kOutputGate,
  kCandidate,
  kSquashedCell,
  kHidden,
  kLstmResults
};

// The weights' columns hold the input gate first and the output gate last. V2 swaps the middle two.
bool ForgetGateComesSecond(const OpContext& op) { return op.op_name().ends_with("V2"); }

// `sums` are the four gates before their activations.
Values LstmStep(const OpContext& op, Value sums, Value old_cell, std::span<const Value> peepholes) {
  const int64_t cells = old_cell.dim(1);
  const auto part = [&](int index) { return SliceAxis(sums, 1, index * cells, cells); };
  const auto gate = [&](Value sum, Value cell, Value peephole) {
    return Logistic(op.attr("use_peephole").Bool() ? sum + cell * peephole : sum);
  };
  const int forget_part = ForgetGateComesSecond(op) ? 1 : 2;
  const Value input = gate(part(0), old_cell, peepholes[0]);
  const Value forget =
      gate(part(forget_part) + op.attr_or("forget_bias", 0.0F).Float(), old_cell, peepholes[1]);
  const Value candidate = Tanh(part(3 - forget_part));
  Value cell = candidate * input + old_cell * forget;
  if (const float limit = op.attr("cell_clip").Float(); limit > 0) cell = Clamp(cell, -limit, limit);
  const Value output = gate(part(3), cell, peepholes[2]);
  const Value squashed = Tanh(cell);
  return {input, cell, forget, output, candidate, squashed, squashed * output};
}

Values LstmBlockCell(OpContext& op) {
  const LstmInputs in(op, 2);
  const Value sums = MatMul(Concat({in.x, in.hidden}, 1), in.weights) + in.bias;
  return Narrowed(op, LstmStep(op, sums, in.cell, in.peepholes));
}

Value StepCount(const OpContext& op, Value sequence) {
  const Value steps = op.Input("seq_len_max", 0);
  Check((steps >= 0) & (steps <= sequence.dim(0)), Code::kInvalidArgument,
        fmt::format("seq_len_max must be in [0, {}], got {{}}", sequence.dim(0)), {steps});
  return Minimum(steps, sequence.dim(0));
}

Value AtTime(Value sequence, Value time) { return Gather(sequence, time); }

Value WithTime(Value sequence, Value time, Value item) {
  if (sequence.dim(0) == 0) return sequence;
  return DynamicUpdateSlice(sequence, ExpandDims(item, 0), {time, ZerosLike(time), ZerosLike(time)});
}

// The loop's state is the sequence of each result, then the last cell and hidden state.
Values BlockLstm(OpContext& op) {
  const LstmInputs in(op, 3);
  Values state(kLstmResults, op.builder().Zeros(in.x.dtype(), Dims{in.x.dim(0)} + in.cell.dims()));
  state.insert(state.end(), {in.cell, in.hidden});
  // The inputs' share of every step is one large product, ahead of the loop.
  Values fixed = in.peepholes;
  fixed.insert(fixed.end(), {MatMul(in.x, in.input_weights()) + in.bias, in.recurrent_weights()});
  state = hlo::Repeat(StepCount(op, in.x), state, fixed,
                      [&](Value time, const Values& before, const Values& inner) {
                        const Value sums = AtTime(inner[3], time) + MatMul(before.back(), inner[4]);
                        const Values step = LstmStep(op, sums, before[kLstmResults], inner);
                        Values after;
                        for (int i = 0; i < kLstmResults; ++i)
                          after.push_back(WithTime(before[i], time, step[i]));
                        after.insert(after.end(), {step[kCell], step[kHidden]});
                        return after;
                      });
  state.resize(kLstmResults);
  return Narrowed(op, state);
}

// The forward results that a gradient op is given, in the order of LstmResult.
Values ForwardResults(const OpContext& op, const Dims& dims) {
  Values results;
  for (const char* name : {"i", "cs", "f", "o", "ci", "co"}) results.push_back(Shaped(op, name, dims));
  return results;
}

// The gradients of the old cell and of the gates' sums, from those of the new cell and hidden state.
std::pair<Value, Value> LstmStepBackwards(const OpContext& op, const Values& step, Value old_cell,
                                          std::span<const Value> peepholes, Value d_cell, Value d_hidden) {
  const bool has_peepholes = op.attr("use_peephole").Bool();
  const auto through_gate = [&](LstmResult gate, Value gradient) {
    return step[gate] * (1 - step[gate]) * gradient;
  };
  const auto through_tanh = [&](LstmResult y, Value gradient) { return (1 - step[y] * step[y]) * gradient; };
  const Value d_output = through_gate(kOutputGate, d_hidden * step[kSquashedCell]);
  d_cell = d_cell + through_tanh(kSquashedCell, d_hidden * step[kOutputGate]);
  if (has_peepholes) d_cell = d_cell + d_output * peepholes[2];
  const Value d_input = through_gate(kInputGate, d_cell * step[kCandidate]);
  const Value d_forget = through_gate(kForgetGate, d_cell * old_cell);
  Values sums = {d_input, through_tanh(kCandidate, d_cell * step[kInputGate]), d_forget, d_output};
  if (ForgetGateComesSecond(op)) std::swap(sums[1], sums[2]);
  Value d_old_cell = d_cell * step[kForgetGate];
  if (has_peepholes) d_old_cell = d_old_cell + d_input * peepholes[0] + d_forget * peepholes[1];
  return {d_old_cell, Concat(sums, 1)};
}

// The arguments have a row for each example, at each step.
Values PeepholeGradients(const OpContext& op, Value d_sums, Value old_cell, Value cell) {
  const int64_t cells = cell.dim(1);
  const auto gradient = [&](int part, Value seen) {
    const Value sum = ReduceSum(SliceAxis(d_sums, 1, part * cells, cells) * seen, {0});
    return op.attr("use_peephole").Bool() ? sum : ZerosLike(sum);
  };
  return {gradient(0, old_cell), gradient(ForgetGateComesSecond(op) ? 1 : 2, old_cell), gradient(3, cell)};
}

Values LstmBlockCellGrad(OpContext& op) {
  const LstmInputs in(op, 2);
  const Dims& dims = in.cell.partial_dims();
  const Values step = ForwardResults(op, dims);
  const auto [d_cell, d_sums] = LstmStepBackwards(op, step, in.cell, in.peepholes,
                                                  Shaped(op, "cs_grad", dims), Shaped(op, "h_grad", dims));
  const Values d_peepholes = PeepholeGradients(op, d_sums, in.cell, step[kCell]);
  return Narrowed(op, {d_cell, d_sums, d_peepholes[0], d_peepholes[1], d_peepholes[2]});
}

// Only the gradients of the gates' sums need the loop. Those of the weights are then one product.
Values BlockLstmGrad(OpContext& op) {
  const LstmInputs in(op, 3);
  const Dims dims = Dims{in.x.dim(0)} + in.cell.dims();
  const auto delayed = [&](Value first, const char* name) {
    return SliceAxis(Concat({ExpandDims(first, 0), Shaped(op, name, dims)}, 0), 0, 0, dims[0]);
  };
  const Value steps = StepCount(op, in.x);
  const Value old_cells = delayed(in.cell, "cs");
  Values fixed = ForwardResults(op, dims);
  fixed.insert(fixed.end(), {old_cells, Shaped(op, "cs_grad", dims), Shaped(op, "h_grad", dims)});
  const size_t sequences = fixed.size();
  fixed.insert(fixed.end(), in.peepholes.begin(), in.peepholes.end());
  fixed.insert(fixed.end(), {Transposed(in.recurrent_weights()), steps - 1});
  const Values start = {ZerosLike(in.cell), ZerosLike(in.hidden),
                        op.builder().Zeros(in.x.dtype(), {dims[0], dims[1], 4 * in.cells})};
  const Values end =
      hlo::Repeat(steps, start, fixed, [&](Value done, const Values& later, const Values& inner) {
        const Value time = inner.back() - done;
        Values now;
        for (size_t i = 0; i < sequences; ++i) now.push_back(AtTime(inner[i], time));
        const auto [d_cell, d_sums] =
            LstmStepBackwards(op, now, now[sequences - 3], std::span(inner).subspan(sequences),
                              later[0] + now[sequences - 2], later[1] + now[sequences - 1]);
        return Values{d_cell, MatMul(d_sums, inner[sequences + 3]), WithTime(later[2], time, d_sums)};
      });

  // Steps that did not run may hold anything, even NaN.
  const auto rows = [&](Value x) {
    return Collapse(Select(op.builder().Iota(steps.dtype(), x.dims()) < steps, x, 0), 0, 2);
  };
  const Value d_sums = Collapse(end[2], 0, 2);
  const Value d_weights = MatMul(Transposed(rows(Concat({in.x, delayed(in.hidden, "h")}, 2))), d_sums);
  const Values d_peepholes = PeepholeGradients(op, d_sums, rows(old_cells), rows(fixed[kCell]));
  return Narrowed(op, {MatMul(end[2], Transposed(in.input_weights())), end[0], end[1], d_weights,
                       d_peepholes[0], d_peepholes[1], d_peepholes[2], ReduceSum(d_sums, {0})});
}

struct GruInputs {
  explicit GruInputs(const OpContext& op)
      : x(op.Input("x", 2)),
        inputs(x.dim(1)),
        cells(op.Input("h_prev", 2).dim(1)),
        hidden(Shaped(op, "h_prev", {x.partial_dim(0), cells})),
        gate_weights(Shaped(op, "w_ru", {inputs + cells, 2 * cells})),
        candidate_weights(Shaped(op, "w_c", {inputs + cells, cells})),
        gate_bias(Shaped(op, "b_ru", {2 * cells})),
        candidate_bias(Shaped(op, "b_c", {cells})) {}

  Value x;
  int64_t inputs;
  int64_t cells;
  Value hidden;
  Value gate_weights;
  Value candidate_weights;
  Value gate_bias;
  Value candidate_bias;
};

Values GruBlockCell(OpContext& op) {
  const GruInputs in(op);
  const Value gates = Logistic(MatMul(Concat({in.x, in.hidden}, 1), in.gate_weights) + in.gate_bias);
  const Value reset = SliceAxis(gates, 1, 0, in.cells);
  const Value update = SliceAxis(gates, 1, in.cells, in.cells);
  const Value candidate =
      Tanh(MatMul(Concat({in.x, reset * in.hidden}, 1), in.candidate_weights) + in.candidate_bias);
  return {reset, update, candidate, update * (in.hidden - candidate) + candidate};
}

Values GruBlockCellGrad(OpContext& op) {
  const GruInputs in(op);
  const auto per_cell = [&](const char* name) { return Shaped(op, name, in.hidden.partial_dims()); };
  const auto hidden_part = [&](Value joined) { return SliceAxis(joined, 1, in.inputs, in.cells); };
  const Value reset = per_cell("r");
  const Value update = per_cell("u");
  const Value candidate = per_cell("c");
  const Value d_hidden = per_cell("d_h");
  const Value d_candidate = d_hidden * (1 - update) * (1 - candidate * candidate);
  const Value via_candidate = MatMul(d_candidate, Transposed(in.candidate_weights));
  const Value d_reset = hidden_part(via_candidate) * in.hidden * reset * (1 - reset);
  const Value d_gates = Concat({d_reset, d_hidden * (in.hidden - candidate) * update * (1 - update)}, 1);
  const Value via_gates = MatMul(d_gates, Transposed(in.gate_weights));
  return {SliceAxis(via_gates + via_candidate, 1, 0, in.inputs),
          hidden_part(via_gates) + hidden_part(via_candidate) * reset + d_hidden * update, d_candidate,
          d_gates};
}

const Registration kOps([](Registry& r) {
  r.Lower("LSTMBlockCell", LstmBlockCell);
  r.Lower("LSTMBlockCellGrad", LstmBlockCellGrad);
  r.Lower({"BlockLSTM", "BlockLSTMV2"}, BlockLstm);
  r.Lower({"BlockLSTMGrad", "BlockLSTMGradV2"}, BlockLstmGrad);
  r.Lower("GRUBlockCell", GruBlockCell);
  r.Lower("GRUBlockCellGrad", GruBlockCellGrad);
});

}  // namespace
}  // namespace millrace::ops
