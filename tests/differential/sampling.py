"""Random ops, which must give the reference's stream, run after run."""

import numpy as np
from cases import FLOATS, INDICES, WIDE_FLOATS, call, generator, steps
from millrace_testing import Session

WORDS = [*INDICES, np.uint32, np.uint64]


def a_shape(r, most):
    return np.array(r.shape((0, 2), most=most), r.pick(*INDICES))


def a_seed(r):
    return r.array([2], r.pick(*INDICES), -(2**40), 2**40)


def bounds(r, dtype):
    return list(np.sort(r.array([2], dtype, *r.pick((-9, 9), (-(2**62), 2**62)))))


def key_and_counter(r):
    counter = r.pick(r.array([2], np.uint64, 0, 2**62), np.array([2**64 - 2, 5], np.uint64))
    return r.array([1], np.uint64, 0, 2**62), counter, np.int32(r.pick(1, 3))


def stateless_case(r, most):
    version, source = r.pick(("", [a_seed(r)]), ("V2", key_and_counter(r)))
    shape, floats = a_shape(r, most), r.pick("RandomUniform", "RandomNormal", "TruncatedNormal")
    parameters = r.array([3], r.pick(*WIDE_FLOATS), 0.1, r.pick(2, 40))
    samples = np.array([r.size(most), 3], np.int32)
    return r.pick(
        call(f"Stateless{floats}{version}", shape, *source, dtype=r.pick(*FLOATS)),
        call(f"Stateless{floats}{version}", shape, *source),
        call(f"StatelessRandomUniformInt{version}", shape, *source, *bounds(r, r.pick(*INDICES))),
        call(f"StatelessRandomUniformFullInt{version}", shape, *source, dtype=r.pick(*WORDS)),
        call(r.pick("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg"), a_seed(r)),
        call("StatelessShuffle", r.array(r.shape((0, 2), most), r.pick(np.float32, bytes)), *key_and_counter(r)),
        call("StatelessMultinomial", r.sprinkled(r.array([2, 5]), [-np.inf]), np.int32(r.size(9)), a_seed(r)),
        call("StatelessRandomGammaV2", samples, a_seed(r), parameters),
        call("StatelessRandomPoisson", samples, a_seed(r), parameters.astype(np.float64), dtype=np.int64),
    )


@generator
def stateless(r):
    return stateless_case(r, 300)


@generator(recorded=30)
def short_stateless(r):
    return stateless_case(r, 4)


@generator(recorded=30)
def seeded(r):
    shape, floats, parameters = a_shape(r, 4), {"dtype": r.pick(*FLOATS)}, r.array([2], np.float64, 0.1, 20)
    op, inputs, attrs = r.pick(
        ("RandomUniform", [shape], floats),
        ("RandomStandardNormal", [shape], floats),
        ("TruncatedNormal", [shape], floats),
        ("RandomUniformInt", [shape, *bounds(r, r.pick(*INDICES))], {}),
        ("RandomShuffle", [r.array(r.shape((1, 2), most=7), np.int32, 0, 99)], {}),
        ("Multinomial", [r.array([2, 5], r.pick(*WIDE_FLOATS)), np.int32(r.size(6))], {}),
        ("RandomGamma", [shape[:1], parameters], {}),
        ("RandomPoissonV2", [shape[:1], parameters], {}),
    )
    seeds = {"seed": r.randint(1, 2**40), "seed2": r.randint(-9, 9)}

    def run(g):
        samples, session = g.op(op, *inputs, **attrs, **seeds), Session(g)
        return [session.run(samples) for _ in range(3)]

    return steps(f"{op}({shape}, {attrs})", run)


@generator(recorded=16)
def from_a_variable(r):
    state, shape, philox = r.pick(r.array([3], np.int64, 0, 2**62), np.array([-300, 1, 2])), a_shape(r, 4), np.int64(1)
    op, inputs, attrs = r.pick(
        ("StatefulUniform", [philox, shape], {"dtype": r.pick(*FLOATS)}),
        ("StatefulStandardNormalV2", [philox, shape], {"dtype": r.pick(*FLOATS)}),
        ("StatefulTruncatedNormal", [philox, shape], {"dtype": r.pick(*FLOATS)}),
        ("StatefulUniformInt", [philox, shape, *bounds(r, r.pick(*INDICES))], {}),
        ("StatefulUniformFullInt", [philox, shape], {"dtype": r.pick(*WORDS)}),
        ("RngReadAndSkip", [np.int32(1), np.uint64(r.randint(99))], {}),
    )

    def run(g):
        handle, session = g.op("VarHandleOp", dtype=np.int64, shape=[3], shared_name="state"), Session(g)
        session.run(targets=[g.op("AssignVariableOp", handle, state)])
        samples = g.op(op, handle, *inputs, **attrs)
        return [session.run(x) for x in (samples, samples, g.op("ReadVariableOp", handle, dtype=np.int64))]

    return steps(f"{op}({shape}, {attrs})", run)
