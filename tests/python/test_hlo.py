"""HLO text through `millrace hlo`, and the data-parallel example. tools/jax_comparison recorded the modules."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from millrace_testing.command import millrace, working_folder  # noqa: F401
from millrace_testing.library import BUILD
from millrace_testing.models import DATA
from numpy.testing import assert_allclose, assert_array_equal

ADD = "add { a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b) }\n"


def run(text, *inputs, options=(), status=0):
    """The results, or the complaint."""
    Path("module.hlo").write_text(text)
    for i, array in enumerate(inputs):
        np.save(f"{i}.npy", array)
    files = [f"--input={i}.npy" for i in range(len(inputs))]
    printed = millrace("hlo", "module.hlo", *files, "--output=out", *options, status=status)
    return printed if status else [np.load(f"out/{i}.npy") for i in range(len(list(Path("out").glob("*.npy"))))]


@pytest.mark.parametrize("name", sorted(path.stem for path in (DATA / "hlo").glob("*.hlo")))
def test_gives_what_jax_gave(name):
    recorded = np.load(DATA / f"hlo/{name}.npz")
    inputs, expected = ([recorded[key] for key in recorded if key.startswith(kind)] for kind in ("input", "result"))
    results = run((DATA / f"hlo/{name}.hlo").read_text(), *inputs, options=[f"--replicas={recorded['replicas']}"])
    for ours, theirs in zip(results, expected, strict=True):
        tolerance = 1e-5 if theirs.dtype.kind in "fc" and name != "conversions" else 0
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("length", [0, 1, 2, 7, 100])
def test_any_comparator_sorts_stably(length):
    shape = f"s32[{length},2]"
    text = f"""
        tens {{
          a = s32[] parameter(0)
          b = s32[] parameter(1)
          ten = s32[] constant(10)
          x = s32[] divide(a, ten)
          y = s32[] divide(b, ten)
          later = pred[] compare(x, y), direction=GE
          ROOT earlier = pred[] not(later)
        }}
        ENTRY main {{
          x = {shape} parameter(0)
          ROOT sorted = {shape} sort(x), dimensions={{0}}, to_apply=tens
        }}"""
    x = np.random.default_rng(0).integers(0, 60, (length, 2), dtype=np.int32)
    assert_array_equal(run(text, x)[0], np.take_along_axis(x, np.argsort(x // 10, axis=0, kind="stable"), 0))


def test_replicas_get_a_row_each_or_the_whole_file():
    text = """ENTRY main {
          p = (f32[2], f32[2]) parameter(0)
          x = f32[2] get-tuple-element(p), index=0
          y = f32[2] get-tuple-element(p), index=1
          sum = f32[2] all-reduce(x), replica_groups={}, to_apply=add
          product = f32[2] multiply(sum, y)
          id = u32[] replica-id()
          ROOT all = (f32[2], u32[]) tuple(product, id)
        }"""
    product, first = run(ADD + text, [[1, 2], [3, 4], [5, 6]], [1, -1], options=["--replicas=3"])
    assert (product.tolist(), first) == ([9, -12], 0)
    assert (np.load("out/replica2/0.npy").tolist(), np.load("out/replica2/1.npy")) == ([9, -12], 2)


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("y = f32[2] add(x x", 'INVALID_ARGUMENT: line 7, column 1: expected ")"'),
        ("y = f32[2] add(x, z)", "line 6, column 19: expected a name defined above"),
        ("y = f32[3] negate(x)", "line 6, column 5: the shape is f32[2], not f32[3]"),
        ("y = f32[2] add(x)", "line 6, column 12: add takes 2 operands, got 1"),
        ("y = f8e5m2[2] convert(x)", 'expected an element type, got "f8e5m2"'),
        ("y = f32[2] cholesky(x)", 'UNIMPLEMENTED: line 6, column 12: the op "cholesky" is not supported'),
        ('y = f32[2] custom-call(x), custom_call_target="lapack"', 'the custom call "lapack" is not supported'),
        ("y = f32[] reduce(x, x), dimensions={0}, to_apply=add", "an initial value must be a scalar"),
        ("y = f32[] reduce(x, x), dimensions={0}", "reduce needs the attribute to_apply"),
        ("y = f32[] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}", "[1] are not distinct axes"),
        ("y = f32[2] call(x, x), to_apply=add", "parameter 0 is f32[], got f32[2]"),
        ("y = f32[2] call(x), to_apply=main", "expected a name defined above"),
        ("y = f32[2] all-reduce(x), replica_groups={{0,1}}, to_apply=add", "each of the 1 replicas once"),
    ],
)
def test_a_bad_module_says_where_and_why(statement, complaint):
    assert complaint in run(f"{ADD}ENTRY main {{\nx = f32[2] parameter(0)\n{statement}\n}}", [1.0, 2.0], status=1)


def test_calls_cannot_multiply_without_bound():
    text = "f0 { x = f32[] parameter(0)\n y = f32[] negate(x) }\n"
    for i in range(40):
        text += f"f{i + 1} {{ x = f32[] parameter(0)\n y = f32[] while(x), condition=test, body=f{i}\n"
        text += f" z = f32[] while(y), condition=test, body=f{i} }}\n"
    test = "test { x = f32[] parameter(0)\n y = pred[] compare(x, x), direction=LT }\n"
    assert "calls reach more than" in run(test + text, 1.0, status=1)


def test_a_wide_tuple_cannot_be_passed_without_bound():
    wide = f"wide = ({', '.join(['f32[]'] * 20000)}) tuple({', '.join(['x'] * 20000)})"
    text = f"main {{ x = f32[] parameter(0)\n {wide}\n all = () tuple({', '.join(['wide'] * 20000)}) }}"
    assert "more than 4194304 elements of tuples" in run(text, 1.0, status=1)


def test_a_module_may_be_saved_on_windows():
    assert run("\ufeff" + ADD.replace("\n", "\r\n"), 1.0, 2.0) == [3]


def test_debug_information_is_skipped():
    tables = 'FileNames\n1 "f.py"\nFunctionNames\n1 "f"\n2 "g"\nFileLocations\n1 {line=3}\nStackFrames\n1 {}\n'
    assert run(f"HloModule m\n{tables}{ADD}", 1.0, 2.0) == [3]


def test_bad_arguments():
    assert "takes 2 inputs, (f32[], f32[]), but got 1" in run(ADD, 1.0, status=1)
    assert "1.npy: it takes shape [], but was given [2]" in run(ADD, 1.0, [1.0, 2.0], status=1)
    assert "there is no device 'tpu'" in run(ADD, 1.0, 2.0, options=["--device=tpu"], status=1)


def test_bench_prints_its_times():
    assert run(ADD, 1.0, 2.0, options=["--device=cpu:0"]) == [3]
    times = json.loads(millrace("hlo", "module.hlo", "--input=0.npy", "--input=1.npy", "--bench=0"))
    assert times["runs"] == 10 and min(times["compile_ms"], times["median_ms"]) > 0


def test_two_replicas_reach_the_weights_that_one_does():
    lines = subprocess.check_output(BUILD / "bin/data_parallel", text=True).splitlines()
    *losses, difference = (float(line.split()[-1]) for line in lines)
    assert losses[3] < losses[0] / 10
    assert difference < 1e-5
