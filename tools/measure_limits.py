"""The figures of docs/limits.md: `scaling [SHAPE...]` or `memory`."""

import ctypes as c
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests/python"))

from millrace_testing import Graph, Port, Session, array_of, new_tensor, tf  # noqa: E402
from millrace_testing.models import DATA, load_saved_model  # noqa: E402
from millrace_testing.processes import resident_megabytes  # noqa: E402
from wire_format import encode  # noqa: E402

FLOAT = {6: 1}
Fields = dict[int, Any]


def node(name: str, op: str, *inputs: str, **attrs: Fields) -> Fields:
    return {1: name, 2: op, 3: inputs, 5: [{1: key, 2: value} for key, value in (attrs or {"T": FLOAT}).items()]}


# Each gives a GraphDef of about `size` nodes that leads from the vector n0 to the node "last".


def ending(nodes: list[Fields]) -> Fields:
    return {1: [*nodes, node("last", "Identity", nodes[-1][1])]}


def chain(size: int) -> Fields:
    return ending([node(f"n{i + 1}", ["Tanh", "Sin"][i % 2], f"n{i}") for i in range(size)])


def wide(size: int) -> Fields:
    def number(i: int) -> Fields:
        return node(f"c{i}", "Const", dtype=FLOAT, value={8: {1: 1, 5: float(i)}})

    nodes = [each for i in range(size // 2) for each in (number(i), node(f"m{i}", "Mul", "n0", f"c{i}"))]
    return ending([*nodes, node("sum", "AddN", *(f"m{i}" for i in range(size // 2)), N={3: size // 2}, T=FLOAT)])


def functions(size: int) -> Fields:
    def function(i: int) -> Fields:
        signature = {1: f"f{i}", 2: {1: "x", 3: 1}, 3: {1: "y", 3: 1}}
        return {1: signature, 3: node("a", "Tanh", "x"), 4: {1: "y", 2: "a:y:0"}}

    calls = [{1: f"n{i + 1}", 2: f"f{i}", 3: f"n{i}"} for i in range(size // 2)]
    return {**ending(calls), 2: {1: [*map(function, range(size // 2))]}}


def host_kernels(size: int) -> Fields:
    """Every third node starts a segment."""
    steps = [("AsString", {"T": FLOAT}), ("StringToNumber", {"out_type": FLOAT}), ("Sin", {"T": FLOAT})]
    return ending([node(f"n{i + 1}", steps[i % 3][0], f"n{i}", **steps[i % 3][1]) for i in range(size // 3 * 3)])


def variables(size: int) -> Fields:
    nodes = []
    for i in range(size // 3):
        nodes += [
            node(f"v{i}", "VarHandleOp", dtype=FLOAT, shape={7: {3: True}}, shared_name={2: f"v{i}"}),
            node(f"a{i}", "AssignVariableOp", f"v{i}", f"n{i}", dtype=FLOAT),
            node(f"n{i + 1}", "ReadVariableOp", f"v{i}", f"^a{i}", dtype=FLOAT),
        ]
    return ending(nodes)


SHAPES = {shape.__name__: shape for shape in (chain, wide, functions, host_kernels, variables)}


def time_graph(fields: Fields) -> str:
    graph_def = encode({**fields, 1: [node("n0", "Placeholder", dtype=FLOAT), *fields[1]], 4: {1: 2129}})
    start = time.process_time()
    graph = Graph().load(graph_def)
    loaded = time.process_time()
    Session(graph, threads=1).run(graph["last"], {graph["n0"]: np.ones(8, np.float32)})
    return f"{loaded - start:.2f} + {time.process_time() - loaded:.2f} s"


def scaling(*names: str) -> None:
    print("processor time to load + to compile, run once and delete, at 10,000 and 100,000 nodes")
    for name in names or SHAPES:
        print(name, *(time_graph(SHAPES[name](size)) for size in (10_000, 100_000)), sep=" | ", flush=True)


def report_growth(what: str, count: int, step: Callable[[int], object]) -> None:
    sizes = []
    for number in range(count):
        step(number)
        if number + 1 in (count // 10, count):
            sizes.append(resident_megabytes())
    print(f"{count:,} {what}: {sizes[0]:.1f} MB resident after a tenth, and {sizes[1]:.1f} MB at the end", flush=True)


def memory() -> None:
    graph = Graph()
    x = graph.placeholder()
    y = graph.op("Softmax", graph.op("MatMul", x, x, transpose_b=True))
    session, status, result = Session(graph), tf.TF_NewStatus(), (c.c_void_p * 1)()
    feed = array_of(Port, [x]), array_of(c.c_void_p, [new_tensor(np.ones((4, 4), np.float32))]), 1
    arguments = session, None, *feed, array_of(Port, [y]), result, 1, None, 0, None, status

    def run(_: int) -> None:
        tf.TF_SessionRun(*arguments)
        assert result[0]
        tf.TF_DeleteTensor(result[0])

    report_growth("runs", 1_000_000, run)
    report_growth("loads and deletions", 1000, lambda _: load_saved_model(DATA / "vocabulary"))
    report_growth("shapes", 10_000, lambda i: session.run(y, {x: np.ones((1 + i % 100, 1 + i // 100), np.float32)}))


if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {"scaling": scaling, "memory": memory}
    commands[sys.argv[1]](*sys.argv[2:])
