"""Seeded graphs, run whole through the C ABI, against the same steps taken one by one in NumPy.

Every finite value is a small integer, so no order of summing can excuse a difference.
"""

import os

import numpy as np
import pytest
from millrace_testing import Graph, Session
from numpy.testing import assert_array_equal

f32 = np.float32
VARIABLES = "ab"


def shrink(x):
    return np.where(np.isfinite(x), x % 7 - 3, x)


def shrunk(g, x):
    return g.op("SelectV2", g.op("IsFinite", x), g.op("Sub", g.op("FloorMod", x, f32(7)), f32(3)), x)


def in_a_loop(g, x, y):
    def body(inner, i, x, y):
        return [inner.op("AddV2", i, 1), inner.op("Sub", y, x), x]

    return g.while_loop(lambda inner, i, *_: inner.op("Less", i, 2), body, [0, x, y], name=f"loop{len(g.names())}")[1]


def in_a_branch(g, x, y):
    untaken, taken = g.op("Switch", x, g.op("Greater", g.op("Sum", y, [0, 1]), f32(0)))
    return g.op("Merge", [g.op("Neg", untaken), g.op("Abs", taken)])[0]


# Each takes two square matrices and gives one: in a graph, and in NumPy.
STEPS = [
    (lambda g, x, y: g.op("AddV2", x, y), np.add),
    (lambda g, x, y: g.op("Sub", x, y), np.subtract),
    (lambda g, x, y: g.op("Maximum", x, y), np.maximum),
    (lambda g, x, y: g.op("Mul", x, f32(0)), lambda x, y: x * 0),
    (lambda g, x, y: g.op("Identity", x), lambda x, y: x),
    (lambda g, x, y: g.op("Transpose", x, [1, 0]), lambda x, y: x.T),
    (lambda g, x, y: g.op("ReverseV2", x, [0]), lambda x, y: x[::-1]),
    (lambda g, x, y: g.op("SelectV2", g.op("Less", x, y), y, f32(1)), lambda x, y: np.where(x < y, y, f32(1))),
    (lambda g, x, y: g.op("SelectV2", g.op("IsNan", x), y, x), lambda x, y: np.where(np.isnan(x), y, x)),
    (lambda g, x, y: shrunk(g, g.op("Mul", x, y)), lambda x, y: shrink(x * y)),
    (lambda g, x, y: shrunk(g, g.op("MatMul", x, y)), lambda x, y: shrink((x[:, :, None] * y).sum(1))),
    (lambda g, x, y: shrunk(g, g.op("AddV2", x, g.op("Sum", y, 0))), lambda x, y: shrink(x + y.sum(0))),
    (lambda g, x, y: shrunk(g, g.op("Cumsum", x, 1)), lambda x, y: shrink(x.cumsum(1))),
    (lambda g, x, y: g.op("Split", 1, g.op("ConcatV2", [x, y], 1), num_split=2)[1], lambda x, y: y),
    (lambda g, x, y: g.op("StringToNumber", g.op("AsString", x)), lambda x, y: x),
    (in_a_loop, lambda x, y: x - (y - x)),
    (in_a_branch, lambda x, y: abs(x) if y.sum() > 0 else -x),
]
UPDATES = {"AssignVariableOp": lambda old, x: x, "AssignAddVariableOp": np.add, "AssignSubVariableOp": np.subtract}


class Case:
    def __init__(self, seed):
        self.random, self.g = np.random.RandomState(seed), Graph()
        self.size = self.pick([0, 1, 2, 5, 17, 90])
        self.inputs = [self.g.placeholder(), self.g.placeholder()]
        self.constant = self.matrix()
        self.outputs = [*self.inputs, self.g.constant(self.constant)]
        # For each output after those: how NumPy gets it from the earlier values and the variables.
        self.recipes, self.last_effect, self.steps = [], [], []
        for _ in range(14):
            self.pick([self.add_step, self.add_step, self.add_step, self.add_read, self.add_update])()

    def pick(self, choices):
        return choices[self.random.randint(len(choices))]

    def matrix(self):
        x = self.random.randint(-3, 4, (self.size, self.size)).astype(f32)
        if x.size and self.random.rand() < 0.4:
            x.flat[self.random.randint(x.size)] = self.pick([np.nan, np.inf, -np.inf])
        return x

    def handle(self, name):
        """A new node each time, so that only the name says which ones are the same variable."""
        return self.g.op("VarHandleOp", dtype=f32, shape=None, shared_name=name)

    def add(self, output, recipe):
        self.outputs.append(output)
        self.recipes.append(recipe)

    def add_step(self):
        # Some repeat an earlier step, which need not run twice.
        fresh = self.pick(STEPS), self.random.randint(len(self.outputs), size=2)
        self.steps.append(self.pick(self.steps) if self.steps and self.random.rand() < 0.25 else fresh)
        (build, compute), (i, j) = self.steps[-1]
        self.add(build(self.g, self.outputs[i], self.outputs[j]), lambda values, _: compute(values[i], values[j]))

    def add_read(self):
        name = self.pick(VARIABLES)
        self.last_effect = [self.g.op("ReadVariableOp", self.handle(name), dtype=f32, after=self.last_effect)]
        self.add(self.last_effect[0], lambda _, variables: variables[name])

    def add_update(self):
        name, op, i = self.pick(VARIABLES), self.pick([*UPDATES]), self.random.randint(len(self.outputs))
        self.last_effect = [self.g.op(op, self.handle(name), self.outputs[i], after=self.last_effect)]

        def update(values, variables):
            variables[name] = UPDATES[op](variables[name], values[i])
            return values[i]

        self.add(self.outputs[i], update)

    def check(self, threads):
        fetched = self.random.choice(len(self.outputs), 4)
        fresh = self.g.placeholder()
        assigns = {name: self.g.op("AssignVariableOp", self.handle(name), fresh) for name in VARIABLES}
        reads = [self.g.op("ReadVariableOp", self.handle(name), dtype=f32) for name in VARIABLES]
        session, variables = Session(self.g, threads), {}
        # Later runs reuse the plans, after one variable has changed behind them.
        for changed in (VARIABLES, "", "a"):
            for name in changed:
                variables[name] = self.matrix()
                session.run(targets=[assigns[name]], feeds={fresh: variables[name]})
            values = [self.matrix(), self.matrix(), self.constant]
            feeds = dict(zip(self.inputs, values, strict=False))
            results = session.run([self.outputs[i] for i in fetched], feeds, self.last_effect) + session.run(reads)
            for recipe in self.recipes:
                values.append(recipe(values, variables))
            for got, want in zip(results, [*(values[i] for i in fetched), *variables.values()], strict=True):
                assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("seed", range(int(os.environ.get("MILLRACE_GRAPH_SEEDS", 120))))
def test_a_random_graph_agrees_with_its_steps(seed):
    with np.errstate(invalid="ignore"):
        Case(seed).check(threads=1 + seed % 3)
