"""The millrace command."""

import io
import json

import numpy as np
import pytest
from millrace_testing import Graph, bfloat16
from millrace_testing.command import freeze, millrace, working_folder  # noqa: F401
from millrace_testing.library import ROOT
from millrace_testing.models import DATA, write_saved_model
from numpy.testing import assert_array_equal


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def echo(contents, dtype, status=0):
    """Passes an .npy file through a graph that takes `dtype`."""
    graph = Graph()
    graph.op("Identity", graph.placeholder(dtype, name="x"), name="y")
    with open("x.npy", "wb") as file:
        file.write(contents)
    printed = millrace("run", freeze(graph), "--input", "x=x.npy", "--output", "out", status=status)
    return printed if status else np.load("out/y.npy")


def two_layers():
    graph = Graph()
    hidden = graph.op(
        "MatMul", graph.placeholder(np.float32, [None, 2], "x"), np.ones((2, 3), np.float32), name="hidden"
    )
    graph.op("Neg", hidden, name="layer/y")
    graph.op("Identity", np.float32(0), name="unused")
    return freeze(graph)


def test_show_describes_a_saved_model():
    shown = json.loads(millrace("show", DATA / "affine/saved_model.pb", "--json"))
    assert (shown["kind"], shown["tags"], shown["variable_bytes"], shown["unsupported_ops"]) == (
        "saved_model",
        ["serve"],
        32,
        [],
    )
    assert list(shown["signatures"]) == ["negate", "serving_default"]
    assert shown["signatures"]["negate"]["inputs"] == {
        "x": {"tensor": "negate_x:0", "dtype": "float32", "shape": [-1, 3]}
    }
    assert "input x float32 [?, 3] negate_x:0" in " ".join(millrace("show", DATA / "affine").split())
    assert "'train,gpu'" in millrace("show", DATA / "legacy")
    assert json.loads(millrace("show", DATA / "legacy", "--tags", "gpu,train", "--json"))["tags"] == ["train", "gpu"]


def test_show_guesses_the_ends_of_a_frozen_graph():
    shown = json.loads(millrace("show", two_layers(), "--json"))
    [signature] = shown["signatures"].values()
    assert list(signature["inputs"]) == ["x"] and shown["weight_bytes"] == 28
    assert signature["outputs"] == {"layer/y": {"tensor": "layer/y:0", "dtype": "float32", "shape": [-1, 3]}}


def test_names_an_unsupported_op():
    graph = Graph()
    graph.op("CrossReplicaSum", graph.placeholder(), [[0]])
    assert json.loads(millrace("show", freeze(graph), "--json"))["unsupported_ops"] == ["CrossReplicaSum"]
    assert "CrossReplicaSum" in millrace("bench", "graph.pb", status=1)


def test_run_writes_each_output():
    np.save("x.npy", [[1.0, 0, 1]])
    np.save("times.npy", 2)
    printed = millrace("run", DATA / "affine", "--input", "x=x.npy", "--input", "times=times.npy", "--output", "a/b")
    assert "y: float32 [1, 2]" in printed and "min 12.5, mean 14, max 15.5" in printed
    assert_array_equal(np.load("a/b/y.npy"), np.float32([[12.5, 15.5]]), strict=True)
    assert_array_equal(np.load("a/b/total.npy"), np.float32(28), strict=True)
    assert "[-1 -0 -1]" in millrace("run", DATA / "affine", "--input", "x.npy", "--signature", "negate")


def test_run_cuts_into_a_graph():
    np.save("x.npy", [[1.0, 2]])
    np.save("hidden.npy", [[1.0, 2, 3]])
    assert "[3 3 3]" in millrace("run", two_layers(), "--input", "x:0=x.npy", "--fetch", "hidden")
    assert "[-1 -2 -3]" in millrace("run", two_layers(), "--input", "hidden=hidden.npy")


def test_output_names_stay_text(tmp_path):
    graph, names = Graph(), ["../up", "a/b", "a_b", str(tmp_path / "absolute"), "\x1b[2J", "n" * 300]
    write_saved_model(tmp_path / "model", graph, outputs={name: graph.constant(i) for i, name in enumerate(names)})
    assert "\x1b" not in millrace("run", "model", "--output", "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "out"]
    assert sorted(np.load(path).item() for path in (tmp_path / "out").iterdir()) == list(range(len(names)))


@pytest.mark.parametrize("code", ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8", "c16"])
def test_reads_every_layout(code):
    values = (np.arange(24).reshape(2, 3, 4) % 5).astype(code)
    swapped = np.asfortranarray(values.astype(values.dtype.newbyteorder(">")))
    for array, version in [(values, (1, 0)), (swapped, (2, 0)), (values[0, 0, 1], (3, 0)), (values[:0], None)]:
        assert_array_equal(echo(npy_bytes(array, version), code), array.astype(code), strict=True)


@pytest.mark.parametrize("code", ["<U5", ">U5", "S20"])
def test_reads_strings(code):
    words = np.array([["", "aé"], ["模型", "a\0🙂"]])
    encoded = np.char.encode(words)
    assert_array_equal(
        echo(npy_bytes(np.asfortranarray((encoded if "S" in code else words).astype(code))), bytes), encoded
    )


@pytest.mark.parametrize(
    "values, dtype",
    [([0.1, np.nan, -np.inf], "f4"), (np.uint8([0, 255]), "f4"), ([-(2**31), 7], "i4"), ([3.0], "i8"), ([0, 1], "?")],
)
def test_converts_what_loses_nothing_but_rounding(values, dtype):
    assert_array_equal(echo(npy_bytes(values), dtype), np.array(values).astype(dtype), strict=True)


def test_writes_bfloat16_as_float32():
    assert_array_equal(echo(npy_bytes([1.5]), bfloat16), np.float32([1.5]), strict=True)


@pytest.mark.parametrize(
    "values, dtype",
    [([2**31], "i4"), ([-1], "u8"), (np.uint64([2**63]), "i8"), ([1.5], "i4"), ([np.nan], "i4"), ([2], "?"),
     ([2**24 + 1], "f4"), ([2**53 + 1], "f8"), ([2**63 - 1], "f8"), ([2.0**63], "i8"),
     (np.uint64([2**63 + 1]), "f8"), ([1e39], "f4"), ([1j], "f4"), (["1"], "f4"), ([1], bytes)],
)  # fmt: skip
def test_refuses_a_lossy_conversion(values, dtype):
    assert "the input 'x': x.npy: it takes" in echo(npy_bytes(values), dtype, status=1)


def test_refuses_bad_npy_files():
    whole, archive = npy_bytes(np.float32([1, 2, 3])), io.BytesIO()
    np.savez(archive, x=[1])
    for contents, text in [
        (b"1,2,3\n", "numpy.save"),
        (archive.getvalue(), ".npz"),
        (npy_bytes(np.array([None])), "pickled"),
        (npy_bytes(np.zeros(1, "f4,f4")), "records"),
        (npy_bytes(np.zeros(1, "M8[s]")), "M8"),
        (whole.replace(b"(3,), }" + b" " * 17, b"(999999999999999999,), }"), "cut short"),
        (whole.replace(b"(3,)", b"(-3)"), "size"),
        *[(whole[:size], "x.npy") for size in range(0, len(whole), 3)],
    ]:
        assert text in echo(contents, np.float32, status=1)


def test_errors_say_what_would_have_been_right():
    np.save("x.npy", np.ones((3, 1)))
    for arguments, text in [
        (["--input", "z=x.npy"], "'times', 'x'"),
        (["--input", "x.npy"], "NAME=x.npy"),
        (["--input", "x=x.npy"], "takes shape [-1,3], but was given [3,1]"),
        (["--input", "x=absent.npy"], "NOT_FOUND"),
        ([], "'x' (float32 [-1,3]) is missing"),
        (["--signature", "absent"], "'negate', 'serving_default'"),
        (["--fetch", "absent"], "'total', 'y'"),
        (["--tags", "train"], "'serve'"),
    ]:
        assert text in millrace("run", DATA / "affine", *arguments, status=1)
    assert "NOT_FOUND" in millrace("show", "absent", status=1)
    assert "frozen graph" in millrace("show", "x.npy", status=1)
    assert "MODEL" in millrace("run", status=2)
    assert "bench" in millrace(status=2)


def test_bench_makes_up_inputs():
    timed = json.loads(millrace("bench", DATA / "affine", "--seconds", "0.02", "--threads", "1", "--json"))
    assert 0 < timed["median_ms"] <= timed["p99_ms"] and timed["median_ms"] < timed["cold_start_ms"]
    assert timed["runs"] >= 10 and timed["threads"] == 1 and timed["peak_memory_bytes"] > 1e6
    assert "words: string [1] (made up)" in millrace("bench", DATA / "vocabulary", "--seconds", "0")


def test_bench_finds_a_rank_that_the_model_takes():
    graph = Graph()
    graph.op("Conv2D", graph.placeholder(name="x"), np.ones((3, 3, 3, 2), np.float32), strides=[1] * 4, padding="VALID")
    assert "x: float32 [1, 64, 64, 3] (made up)" in millrace("bench", freeze(graph), "--seconds", "0")


def test_two_inputs_may_name_one_tensor(tmp_path):
    graph = Graph()
    x = graph.placeholder()
    write_saved_model(tmp_path / "model", graph, {"a": x, "b": x}, {"y": graph.op("Neg", x)})
    np.save("x.npy", [1.0, 2])
    assert "[-1 -2]" in millrace("run", "model", "--input", "b=x.npy")
    assert "[-1 -2]" in millrace("run", "model", "--input", "a=x.npy", "b=x.npy")
    assert "input b" in " ".join(millrace("show", "model").split())
    assert "median" in millrace("bench", "model", "--seconds", "0")


TEXT_GRAPH = r"""# Each way that protobuf's text form has of writing a value.
node { name: "a" 'b' op: "Const", attr: [{key: "dtype" value <type: DT_DOUBLE>}, {key: "value" value { tensor {
  dtype: 2; tensor_shape { dim { size: 0x5 } } double_val: [-1.5e1, .5f, inf]
  double_val: 1e-400 double_val: -Infinity }}}]
  experimental_debug_info { original_node_names: "x" nested { [an.extension]: -1 } } }
node { name: "s" op: "Const" attr { key: "dtype" value { type: DT_STRING } }
  attr { key: "value" value { tensor { dtype: DT_STRING string_val: "\101\x42\n\"\u00e9#" } } } }
"""


def test_reads_a_text_graph(tmp_path):
    (tmp_path / "graph.PBTXT").write_text(TEXT_GRAPH, "utf-8-sig", newline="\r\n")
    millrace("run", "graph.PBTXT", "--fetch", "ab", "--fetch", "s", "--output", ".")
    assert np.load("ab.npy").tolist() == [-15, 0.5, np.inf, 0, -np.inf]
    assert np.load("s.npy").item().decode() == 'AB\n"é#'


@pytest.mark.parametrize(
    "text, problem",
    [("\nnode { nme: 'a' }", "line 2: a NodeDef has no field 'nme'"), ("node {", "ends too soon"),
     ("node { name: 'a }", "quote"), ("versions { producer: 1.5 }", "integer"),
     ("debug_info {" + "a {" * 9999, "too deep"), ("", "no nodes")],
    ids=range(6),
)  # fmt: skip
def test_refuses_a_bad_text_graph(tmp_path, text, problem):
    (tmp_path / "graph.pbtxt").write_text(text)
    assert problem in millrace("show", "graph.pbtxt", status=1)


def test_the_page_of_ops_is_current():
    assert millrace("ops") == (ROOT / "docs/ops.md").read_text(), "run: build/bin/millrace ops > docs/ops.md"
