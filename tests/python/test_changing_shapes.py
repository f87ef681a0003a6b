"""What is compiled, and how often, as shapes change from call to call."""

import collections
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


def compiled_by(work, folder):
    """The text of each computation that `work` compiles, in a process of its own."""
    variables = os.environ | {"MILLRACE_DUMP_IR": str(folder)}
    subprocess.run([sys.executable, __file__, work.__name__], env=variables, check=True)
    return [path.read_text() for path in folder.glob("*.after.hlo")]


def test_the_part_that_keeps_its_shapes_is_not_compiled_for_each_input(tmp_path):
    compiled = compiled_by(run_a_network_behind_a_resize, tmp_path)
    assert len(compiled) >= len(SIZES)
    # Three times before its start is found, three more before its end is, and once alone.
    assert sum(" dot(" in text for text in compiled) == 7


def run_a_network_at_three_scales():
    g, random = Graph(), np.random.default_rng(0)
    image, scale = g.placeholder(), g.placeholder(int32)
    y = g.op("Reshape", g.op("ResizeNearestNeighbor", image, scale), int32([-1, 3]))
    for _ in range(6):
        y = g.op("Abs", g.op("MatMul", y, np.eye(3, dtype=float32)[::-1]))
    session = Session(g)
    for size in SIZES:
        x = random.random((1, 6 * size, 1, 3), float32)
        for rows in 2, 3, 6:
            assert_allclose(session.run(y, {image: x, scale: int32([rows, 1])}), x[0, :: 6 * size // rows, 0])


def test_shapes_that_come_back_in_turn_count_as_kept(tmp_path):
    compiled = compiled_by(run_a_network_at_three_scales, tmp_path)
    # Five times before its start is found, and then once for each scale.
    assert sum(" dot(" in text for text in compiled) == 8


def run_each_size_five_times():
    g = Graph()
    x = g.placeholder()
    y, session = g.op("Neg", x), Session(g)
    for size in [*range(1, 41)] * 5:
        assert_allclose(session.run(y, {x: np.ones(size, float32)}), -np.ones(size))


def test_a_size_that_comes_back_is_compiled_at_most_twice(tmp_path):
    compiled = collections.Counter(compiled_by(run_each_size_five_times, tmp_path))
    assert len(compiled) == 40
    assert set(compiled.values()) == {1, 2}


def sum_two_and_three_segments():
    g, rows = Graph(), np.arange(4, dtype=float32)
    ids = g.placeholder(int32)
    sums, session = g.op("SegmentSum", rows, ids), Session(g)
    for given in [0, 0, 0, 1], [0, 1, 1, 1], [0, 1, 1, 2], [1, 1, 1, 1], [0, 0, 2, 2]:
        assert_allclose(session.run(sums, {ids: int32(given)}), np.bincount(given, rows))


def test_of_sorted_segment_ids_only_the_last_decides_the_plan(tmp_path):
    assert len(compiled_by(sum_two_and_three_segments, tmp_path)) == 2


def hash_one_text_for_two_columns():
    g = Graph()
    text = g.placeholder(object)
    ids = [g.op("StringToHashBucketFast", g.op("Identity", text), num_buckets=count) for count in (100, 100, 7)]
    negated = [g.op("Mul", each, np.int64(-1)) for each in ids]
    feed = {text: np.array([b"weir", b"sluice", b"leat"], object)}
    first, second, third = Session(g).run(negated, feed)
    assert first.tolist() == second.tolist() != third.tolist()


def test_a_node_that_repeats_another_does_not_run(tmp_path):
    [compiled] = compiled_by(hash_one_text_for_two_columns, tmp_path)
    assert compiled.count(" parameter(") == compiled.count(" multiply(") == 2


def test_a_file_is_read_again_after_it_was_written(tmp_path):
    g, note = Graph(), tmp_path / "note"
    path = g.constant(bytes(note))
    before = g.op("ReadFile", path)
    write = g.op("WriteFile", path, b"new", after=[before])
    reads = [before, g.op("ReadFile", path, after=[write]), g.op("ReadFile", g.op("Identity", path, after=[write]))]
    for targets in [], [write]:
        note.write_bytes(b"old")
        assert [read.item() for read in Session(g).run(reads, targets=targets)] == [b"old", b"new", b"new"]


if __name__ == "__main__":
    globals()[sys.argv[1]]()
