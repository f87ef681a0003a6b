"""Inputs whose shapes change from call to call."""

import os
import subprocess
import sys

import numpy as np
from millrace_testing import Graph, Session
from numpy import float32, int32
from numpy.testing import assert_allclose

SIZES = range(9, 29)


def run_a_network_behind_a_resize():
    g, random = Graph(), np.random.default_rng(0)
    image, weights = g.placeholder(), random.normal(size=(6, 12, 12)).astype(float32)
    y = g.op("Reshape", g.op("ResizeNearestNeighbor", image, int32([2, 2])), int32([1, 12]))
    for layer in weights:
        y = g.op("Tanh", g.op("MatMul", y, layer))
    y = g.op("Mul", y, g.op("Cast", g.op("Size", image), DstT=float32))
    session = Session(g)
    for size in SIZES:
        x = random.random((1, 2 * size, 4, 3), float32)
        want = x[:, ::size, ::2].reshape(1, 12).astype(float)
        for layer in weights:
            want = np.tanh(want @ layer)
        assert_allclose(session.run(y, {image: x}) / x.size, want, atol=1e-4)


def test_the_part_that_keeps_its_shapes_is_not_compiled_for_each_input(tmp_path):
    subprocess.run([sys.executable, __file__], env=os.environ | {"MILLRACE_DUMP_IR": str(tmp_path)}, check=True)
    compiled = [path.read_text() for path in tmp_path.glob("*.after.hlo")]
    assert len(compiled) >= len(SIZES)
    # Three times before its start is found, three more before its end is, and once alone.
    assert sum(" dot(" in text for text in compiled) == 7


if __name__ == "__main__":
    run_a_network_behind_a_resize()
