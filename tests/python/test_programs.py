"""Graphs with control flow, gradients and updates as TensorFlow builds them; see tests/data/make_programs.py."""

from pathlib import Path

import numpy as np
import pytest
from millrace_testing import Graph, Session
from numpy.testing import assert_allclose

ARRAYS = np.load(Path(__file__).parents[1] / "data/programs.npz")


def children(prefix):
    return sorted({key.removeprefix(prefix).partition("/")[0] for key in ARRAYS if key.startswith(prefix)})


@pytest.mark.parametrize("name", children(""))
def test_a_program_gives_tensorflows_answers(name):
    graph = Graph().load(ARRAYS[f"{name}/graph"].tobytes())
    session = Session(graph)
    session.run(targets=[graph["start"]])
    for run in (f"{name}/{child}/" for child in children(f"{name}/") if child != "graph"):
        outputs = [child for child in children(run) if child != "x"]
        results = session.run([graph[output] for output in outputs], {graph["x"]: ARRAYS[run + "x"]})
        for output, got in zip(outputs, results, strict=True):
            assert_allclose(got, ARRAYS[run + output], rtol=1e-4, atol=1e-6, err_msg=run + output, strict=True)
