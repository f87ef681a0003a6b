"""Matrix products, losses, Fourier transforms, recurrent cells and dense solvers."""

import numpy as np
from cases import COMPLEXES, FLOATS, INDICES, WIDE_FLOATS, call, generator, steps
from millrace_testing import Session

MULTIPLIABLE = [np.float32, np.float32, np.float64, *INDICES, *COMPLEXES]


def matrices(r, batch, rows, columns, dtype, is_transposed):
    return r.array([*batch, *((columns, rows) if is_transposed else (rows, columns))], dtype)


@generator
def matmul(r):
    (m, k, n), dtype, left, right = r.shape(3, most=300, elements=3_000_000), r.pick(*MULTIPLIABLE), r.flip(), r.flip()
    a, b = matrices(r, [], m, k, dtype, left), matrices(r, [], k + r.flip(0.05), n, dtype, right)
    op = r.pick("MatMul", "SparseMatMul") if dtype == np.float32 else "MatMul"
    return call(op, a, b, transpose_a=left, transpose_b=right)


@generator
def batch_matmul(r):
    (m, k, n), dtype, left, right = r.shape(3), r.pick(*MULTIPLIABLE), r.flip(), r.flip()
    op, batch = r.pick("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"), r.shape((0, 3), most=3)
    batches = [batch if op == "BatchMatMul" else [r.pick(1, x) for x in batch[r.randint(2) :]] for _ in range(2)]
    a, b = matrices(r, batches[0], m, k, dtype, left), matrices(r, batches[1], k, n, dtype, right)
    return call(op, a, b, adj_x=left, adj_y=right, **({"Tout": dtype} if op.endswith("V3") else {}))


@generator(recorded=4)
def fused_matmul(r):
    m, k, n = r.shape(3, most=4, least=1)
    activation = r.pick([], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"], ["Tanh"], ["Sigmoid"])
    operands = r.array([m, k]), r.array([k, n]), [r.array([n])]
    return call("_FusedMatMul", *operands, fused_ops=["BiasAdd", *activation], leakyrelu_alpha=0.3)


@generator
def einsum(r):
    sizes, dtype, unnamed = {letter: r.size(7) for letter in "abcde"}, r.pick(*MULTIPLIABLE), r.shape((0, 2), most=3)
    terms, operands = [], []
    for _ in range(r.pick(1, 2, 2)):
        letters = list(r.choice(list(sizes), r.randint(5), replace=r.flip(0.2)))
        dims, place = [sizes[letter] for letter in letters], r.randint(len(letters) + 1)
        if r.flip(0.3):
            letters.insert(place, "...")
            dims[place:place] = [r.pick(1, size, size) for size in unnamed[r.randint(2) :]]
        terms.append(letters)
        operands.append(r.array(dims, dtype))
    output = [x for x in r.permutation(sorted({*terms[0], *terms[-1]})) if x == "..." or r.flip(0.6)]
    output += [x for x in output[:1] if x != "..." and r.flip(0.1)]
    return call("Einsum", operands, equation=f"{','.join(map(''.join, terms))}->{''.join(output)}")


@generator
def softmax_and_losses(r):
    (rows, classes), dtype = r.shape(2, most=400, least=1), r.pick(*WIDE_FLOATS)
    logits = r.array([rows, classes], dtype, *r.pick((-4, 4), (-90, 90)))
    labels = r.array([rows], r.pick(*INDICES), 0, classes - r.flip(0.9))
    return r.pick(
        call(r.pick("Softmax", "LogSoftmax"), r.array(r.shape((1, 4), least=1), r.pick(*FLOATS))),
        call("SoftmaxCrossEntropyWithLogits", logits, r.array(r.pick([rows, classes], [1, classes]), dtype, 0, 1)),
        call("SparseSoftmaxCrossEntropyWithLogits", logits, labels),
    )


@generator
def fourier(r):
    axes, (real, whole) = r.randint(1, 4), r.pick((np.float32, np.complex64), (np.float64, np.complex128))
    shape, suffix = r.shape((axes, axes + 2), most=r.pick(20, 600), least=1), f"{axes}D" if axes > 1 else ""
    lengths = np.array([r.pick(size, size, r.randint(1, size + 2)) for size in shape[-axes:]], np.int32)
    spectrum = r.array([*shape[:-1], shape[-1] // 2 + 1], whole)
    return r.pick(
        call(r.pick("FFT", "IFFT") + suffix, r.array(shape, whole)),
        call(f"RFFT{suffix}", r.array(shape, real), lengths, Tcomplex=whole),
        call(f"IRFFT{suffix}", spectrum, lengths, Treal=real),
    )


def small(r, *shape):
    return r.array(shape, np.float32, -0.7, 0.7)


def lstm_case(r, most):
    time, batch, inputs, cells = r.shape(4, most=most, least=1)
    op, peepholes = r.pick("LSTMBlockCell", "BlockLSTM", "BlockLSTMV2"), {"use_peephole": r.flip()}
    attrs = {"cell_clip": r.pick(-1.0, 0.4), **peepholes, **({} if "V2" in op else {"forget_bias": r.rand()})}
    sequence, length = ([], 1) if op == "LSTMBlockCell" else ([time], r.pick(time, r.randint(1, time + 1)))
    arguments = [np.int64(length)] * len(sequence) + [small(r, *sequence, batch, inputs)]
    arguments += [small(r, batch, cells), small(r, batch, cells), small(r, inputs + cells, 4 * cells)]
    arguments += [small(r, cells), small(r, cells), small(r, cells), small(r, 4 * cells)]
    arriving = [small(r, *sequence, batch, cells) for _ in range(2)]

    def run(g):
        forward = g.op(op, *arguments, **attrs)
        gradient_op = op.replace("V2", "") + ("GradV2" if "V2" in op else "Grad")
        backward = g.op(gradient_op, *arguments, *forward[: 6 + len(sequence)], *arriving, **peepholes)
        results = Session(g).run(forward + backward)
        # The reference leaves the gates of steps that did not run uninitialised.
        return [x[:length] if sequence and i in (0, 2, 3, 4, 5) else x for i, x in enumerate(results)]

    return steps(f"{op}({time=}, {length=}, {batch=}, {inputs=}, {cells=}, {attrs})", run).within(1e-3)


def gru_case(r, most):
    batch, inputs, cells = r.shape(3, most=most, least=1)
    arguments = [small(r, batch, inputs), small(r, batch, cells), small(r, inputs + cells, 2 * cells)]
    arguments += [small(r, inputs + cells, cells), small(r, 2 * cells), small(r, cells)]
    arriving = small(r, batch, cells)

    def run(g):
        forward = g.op("GRUBlockCell", *arguments)
        return Session(g).run(forward + g.op("GRUBlockCellGrad", *arguments, *forward[:3], arriving))

    return steps(f"GRUBlockCell({batch=}, {inputs=}, {cells=})", run)


@generator
def recurrent_cells(r):
    return r.pick(lstm_case, lstm_case, gru_case)(r, 20)


@generator(recorded=10)
def small_recurrent_cells(r):
    return r.pick(lstm_case, lstm_case, gru_case)(r, 3)


@generator
def solvers(r):
    batch, n, dtype = r.shape((0, 2), most=3), r.size(40, least=1), r.pick(*WIDE_FLOATS, *COMPLEXES)
    a = (r.array([*batch, n, n], dtype, -1, 1) / max(n, 1) + r.pick(2, -2) * np.eye(n)[r.permutation(n)]).astype(dtype)
    positive, rhs = a @ a.conj().swapaxes(-1, -2), r.array([*batch, n, r.size(9)], dtype)
    tall = np.concatenate([a, r.array([*batch, 3, n], dtype, -1, 1)], -2)
    system = r.pick(tall, tall.swapaxes(-1, -2))
    return r.pick(
        call("Cholesky", positive),
        call("MatrixInverse", r.pick(a, a, 0 * a), adjoint=r.flip()),
        call("MatrixSolve", a, rhs, adjoint=r.flip()),
        call("MatrixTriangularSolve", positive[:1] if batch else positive, rhs, lower=r.flip(), adjoint=r.flip()),
        call("MatrixSolveLs", system, r.array([*system.shape[:-1], 2], dtype), np.float64(0.5), fast=r.flip()),
        call(r.pick("MatrixDeterminant", "LogMatrixDeterminant", "Lu"), r.pick(a, a, 0 * a)),
        call("Qr", system, full_matrices=r.flip()),
    )


@generator
def tridiagonal_matmul(r):
    (*batch, m, n), dtype = r.shape((2, 4), least=1), r.pick(*WIDE_FLOATS, *COMPLEXES)
    diagonals = [r.array([*batch, 1, m], dtype) for _ in range(3)]
    return call("TridiagonalMatMul", *diagonals, r.array([*batch, m, n], dtype))
