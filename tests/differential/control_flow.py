"""Random programs of nested loops and conditionals, in both of TensorFlow's spellings."""

import itertools

import numpy as np
from cases import call, generator, steps
from millrace_testing import Graph, Session
from numpy import float32, int32

_numbers = itertools.count()


def function(body, *dtypes):
    g = Graph()
    arguments = [g.placeholder(dtype) for dtype in dtypes]
    return g.to_function(f"random_{next(_numbers)}", arguments, [g.op("Identity", x) for x in body(g, *arguments)])


def total(g, x):
    return g.op("Sum", x, int32([0]))


def leaf(r):
    """A function from a graph and a vector to a vector. Some change its length, and one needs a host kernel."""
    shift = float32(r.randint(-3, 4))
    return r.pick(
        lambda g, x: g.op("AddV2", x, shift),
        lambda g, x: g.op("Neg", x),
        lambda g, x: g.op("FloorMod", g.op("Cumsum", x, int32(0)), float32(7)),
        lambda g, x: g.op("ReverseV2", x, int32([0])),
        lambda g, x: g.op("Pad", x, int32([[1, 0]])),
        lambda g, x: g.op("Unique", x)[0],
    )


def functional(r, depth):
    if depth == 0:
        return leaf(r)
    first, second, count = functional(r, depth - 1), functional(r, depth - 1), int32(r.randint(4))

    def branches():
        return [function(lambda f, x, part=part: [part(f, x)], float32) for part in (first, second)]

    def either(g, x):
        yes, no = branches()
        return g.op(
            "If", g.op("Greater", total(g, x), float32(0)), [x], Tout=[float32], then_branch=yes, else_branch=no
        )

    def case(g, x):
        return g.op("Case", g.op("Cast", total(g, x), DstT=int32), [x], Tout=[float32], branches=branches())

    def loop(g, x):
        condition = function(lambda f, i, _: [f.op("Less", i, count)], int32, float32)
        body = function(lambda f, i, y: [f.op("AddV2", i, int32(1)), first(f, y)], int32, float32)
        return second(g, g.op("While", [int32(0), x], cond=condition, body=body)[1])

    return r.pick(either, case, loop)


def switched(r, depth):
    if depth == 0:
        return leaf(r)
    first, second, count = switched(r, depth - 1), switched(r, depth - 1), int32(r.randint(4))

    def either(g, x):
        no, yes = g.op("Switch", x, g.op("Greater", total(g, x), float32(0)))
        return g.op("Merge", [first(g, no), second(g, yes)])[0]

    def loop(g, x):
        # The counter starts from x, so that it is dead when x is.
        start = g.op("Cast", g.op("ZerosLike", total(g, x)), DstT=int32)
        body = lambda f, i, y: [f.op("AddV2", i, int32(1)), first(f, y)]  # noqa: E731
        return g.while_loop(lambda f, i, _: f.op("Less", i, count), body, [start, x], f"loop_{next(_numbers)}")[1]

    return r.pick(either, loop)


@generator(recorded=24)
def programs(r):
    spelling = r.pick(functional, switched)
    build = spelling(r, r.randint(1, 4))
    inputs = [r.array([r.size(6, 1)], int32).astype(float32) for _ in range(5)]

    def run(g):
        x = g.placeholder(np.float32)
        y, session = build(g, x), Session(g)
        return [session.run(y, {x: value}) for value in inputs]

    return steps(spelling.__name__, run)


@generator(recorded=12)
def adaptations(r):
    source, destination = r.pick(("NHWC", "NCHW"), ("NCHW", "HWNC"), ("NDHWC", "NCDHW"))
    formats, dtype = {"src_format": source, "dst_format": destination}, r.pick(np.int32, np.int64)
    return r.pick(
        call("DataFormatDimMap", r.array(r.shape(most=4), dtype, -4, 3), **formats),
        call("DataFormatVecPermute", r.array([len(source) - r.pick(0, 1, 2), *r.pick([], [2])], dtype), **formats),
        call("DeviceIndex", device_names=r.pick(["GPU", "CPU"], ["GPU"], ["CPU"])),
        call("ToBool", r.array(r.pick([], [], [0], [2]), r.pick(float32, bool, bytes), 0, 1)),
    )
