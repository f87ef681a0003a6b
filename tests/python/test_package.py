"""The Python package: models, signatures, and the arrays that go in and come out."""

import array
import collections
import copy
import gc
import pickle
import subprocess
import sys
import weakref

import millrace
import numpy as np
import pytest
from millrace import errors
from millrace_testing import Graph, bfloat16
from millrace_testing.library import ROOT
from millrace_testing.models import DATA, write_saved_model
from numpy.testing import assert_array_equal

ROW = np.float32([[1, 0, 1]])
AFFINE = "serving_default(times: int32[] = ..., x: float32[?, 3]) -> {total: float32[], y: float32[?, 2]}"


@pytest.fixture(scope="module")
def affine():
    return millrace.load(DATA / "affine")


@pytest.fixture
def freeze(tmp_path):
    def load(graph):
        (tmp_path / "graph.pb").write_bytes(graph.graph_def())
        return millrace.load(tmp_path / "graph.pb")

    return load


@pytest.fixture
def echo(freeze):
    def run(value, dtype):
        graph = Graph()
        graph.op("Identity", graph.placeholder(dtype, name="x"), name="y")
        return freeze(graph)(x=value)["y"]

    return run


def test_every_way_to_name_the_inputs(affine):
    for outputs in [
        affine(x=ROW),
        affine(ROW),
        affine({"x": ROW}),
        affine({"serving_default_x:0": ROW}),
        affine(collections.UserDict(x=ROW), times=1),
        affine.signatures["serving_default"](ROW, times=np.int8(1)),
    ]:
        assert list(outputs) == ["total", "y"]
        assert_array_equal(outputs["y"], np.float32([[6.5, 7.5]]), strict=True)
        assert_array_equal(outputs["total"], np.float32(14), strict=True)
    assert affine.signatures["negate"](ROW)["negated"].tolist() == [[-1, 0, -1]]


def test_describes_itself(affine):
    assert list(affine.signatures) == ["negate", "serving_default"] and affine.tags == ("serve",)
    assert affine.default.inputs["x"] == ("float32", (None, 3), "serving_default_x:0", False)
    assert AFFINE in repr(affine) and str(DATA / "affine") in repr(affine)
    assert affine.default.unsupported_ops() == [] and "CPU:0" in millrace.devices()


@pytest.mark.parametrize(
    "args, inputs, text",
    [
        ((), {"z": ROW}, "no input 'z'"),
        ((), {}, "'x' (float32 [-1,3]) is missing"),
        ((ROW[0],), {}, "was given [3]"),
        ((ROW,), {"times": 1.5}, "cannot hold the float64 value 1.5"),
        ((ROW, 2), {}, "by name"),
        ((ROW,), {"x": ROW + 1}, "two values"),
        (({0: ROW},), {}, "must be a str"),
        (([[1, 2, 3], [4]],), {}, "the input 'x'"),
        ((None,), {}, "NoneType"),
    ],
)
def test_a_wrong_call_shows_the_signature(affine, args, inputs, text):
    with pytest.raises(errors.InvalidArgumentError) as caught:
        affine(*args, **inputs)
    assert text in str(caught.value) and AFFINE in str(caught.value)
    assert caught.value.code == errors.Code.INVALID_ARGUMENT == 3 and isinstance(caught.value, ValueError)
    assert pickle.loads(pickle.dumps(caught.value)).args == caught.value.args


def test_options_of_load(tmp_path, monkeypatch):
    assert millrace.load(DATA / "legacy", tags="gpu,train").tags == ("train", "gpu")
    assert (
        millrace.load(bytes(DATA / "legacy"), tags=["serve"], threads=1, device="cpu")(np.ones((1, 4)))["y"].sum() == 12
    )
    for options in [{"threads": 0}, {"threads": 2**40}, {"device": "abacus"}, {"device": "gpu:99"}]:
        with pytest.raises(errors.InvalidArgumentError):
            millrace.load(DATA / "affine", **options)
    with pytest.raises(errors.NotFoundError, match=r"caf\\xe9"):
        millrace.load(bytes(tmp_path) + b"/caf\xe9")
    monkeypatch.chdir(DATA)
    pickled = pickle.dumps(millrace.load("affine"))
    monkeypatch.chdir(tmp_path)
    assert pickle.loads(pickled)(ROW)["total"] == 14


def test_an_op_without_a_kernel(freeze):
    graph = Graph()
    graph.op("CrossReplicaSum", graph.placeholder(), [[0]])
    model = freeze(graph)
    assert model.default.unsupported_ops() == ["CrossReplicaSum"]
    with pytest.raises(errors.InvalidArgumentError, match="no kernel for: CrossReplicaSum"):
        model(1.0)


def test_a_frozen_graph_by_tensor_name(freeze):
    graph = Graph()
    hidden = graph.op("Square", graph.placeholder(np.float32, [None], "self"), name="layer/hidden")
    graph.op("Neg", hidden, name="y")
    model = freeze(graph)
    assert model.tags is None and model(self=[3])["y"] == -9
    fetched = model.run({"self:0": [3]}, ["layer/hidden:0", "y", "y:0"])
    assert {name: value.tolist() for name, value in fetched.items()} == {"layer/hidden:0": [9], "y": [-9], "y:0": [-9]}
    assert model.run({"layer/hidden:0": [4]})["y"] == -4
    tail = model.default.cut("layer/hidden", "y")
    assert list(tail.inputs) == ["layer/hidden"] and pickle.loads(pickle.dumps(tail))([5])["y"] == -5
    with pytest.raises(errors.InvalidArgumentError, match="nowhere"):
        model.run({"self": [1]}, "nowhere:0")


def test_variables_last_between_calls_and_a_copy_starts_afresh():
    model = millrace.load(DATA / "trainable")
    assert [model(target=[3, 2])["loss"] for _ in range(3)] == [4, 1, 0.25]
    again, signature = copy.deepcopy((model, model.default))
    assert [again([3, 2])["loss"], signature([3, 2])["loss"]] == [4, 1]


@pytest.mark.parametrize("code", [*"?bBhHiIlLqQefdFD"])
def test_every_dtype_in_every_layout(echo, code):
    values = (np.arange(2400).reshape(20, 30, 4) % 5).astype(code)
    unaligned = np.frombuffer(b"\0" + values.tobytes(), code, offset=1)
    swapped = values.astype(values.dtype.newbyteorder())
    stretched = np.broadcast_to(values[0, 0], (3, 4))
    for given in values, values.T, values[::-2, 1], swapped, unaligned, stretched, values[:0], values[0, 0, 1]:
        assert_array_equal(echo(given, np.dtype(values.dtype.name)), given.astype(code), strict=True)


def test_other_holders_of_numbers(echo):
    values = np.float32([1, 2])
    only_dlpack = type(
        "Foreign", (), {"__dlpack__": values.__dlpack__, "__dlpack_device__": values.__dlpack_device__}
    )()
    for given in (1, 2.0), range(1, 3), array.array("h", [1, 2]), memoryview(values), only_dlpack, np.ma.array(values):
        assert_array_equal(echo(given, "f4"), values, strict=True)
    assert echo(np.array([1, 2.0], object), "i4").tolist() == [1, 2]
    assert echo(np.uint8([0, 2]).view(bool), "?").view(np.uint8).tolist() == [0, 1]
    assert echo([2**63 - 1], "i8") == 2**63 - 1 and echo([], "i4").shape == (0,)
    assert_array_equal(echo([1.5, np.inf], bfloat16), np.float32([1.5, np.inf]), strict=True)
    assert_array_equal(echo(0.1 + 2j, "c8"), np.complex64(0.1 + 2j), strict=True)


@pytest.mark.parametrize(
    "value, dtype",
    [(2**31, "i4"), (-1, "u8"), (np.int8(-1), "u2"), (0.5, "i4"), (np.nan, "i8"), (2, "?"), (2**24 + 1, "f4"),
     (np.int16(2049), "f2"), (np.int32(2**24 + 1), "c8"), ([2**53 + 1, 1.0], "i8"), (2**64, "u8"), (1e39, "f4"),
     (np.array([2**53 + 1, 0.5], object), "f8"), (1e39j, "c8"), (1j, "f4"), ("1", "f4"), ([1, "2"], "f4"),
     (b"1", "u1"), ([None], "f4"), (np.datetime64(1, "s"), "i8"), (np.ma.array([1.0], mask=True), "f8"),
     (np.zeros(1, "f4,f4"), "f4"), (1, bytes), (["a", 1], bytes), ([["a"], []], bytes), ("\ud800", bytes)],
)  # fmt: skip
def test_refuses_what_would_change_a_value(echo, value, dtype):
    with pytest.raises(errors.InvalidArgumentError, match="the input 'x'"):
        echo(value, dtype)


def test_strings(echo):
    words = ["", "模型", "x" * 100]
    encoded = [word.encode() for word in words]
    for given in words, encoded, np.array(words), np.array(encoded), np.array(words[::-1], object)[::-1]:
        assert echo(given, bytes).tolist() == encoded
    assert echo([b"\xff\0"], bytes)[0] == b"\xff\0" and echo(bytearray(b"ab"), bytes).item() == b"ab"
    assert millrace.load(DATA / "vocabulary")(["two", b"one", "?"])["ids"].tolist() == [2, 1, -1]


@pytest.mark.parametrize("size", [4, 4000])
def test_outputs_are_the_callers_own(tmp_path, size):
    graph = Graph()
    x = graph.placeholder(np.float32, [size])
    negated = graph.op("Neg", x)
    outputs = {"weights": graph.constant(np.ones(size, np.float32)), "same": x, "one": negated, "two": negated}
    model = millrace.load(write_saved_model(tmp_path, graph, {"x": x}, outputs))
    given = np.full(size, 2, np.float32)
    first = model(given)
    for value in first.values():
        value += 10
    assert {name: value[-1] for name, value in model(given).items()} == {"weights": 1, "same": 2, "one": -2, "two": -2}
    del model
    gc.collect()
    assert {name: value[-1] for name, value in first.items()} == {"weights": 11, "same": 12, "one": 8, "two": 8}


def test_a_call_keeps_neither_its_inputs_nor_its_model():
    model, given = millrace.load(DATA / "affine"), ROW.copy()
    model(given), model.run({"x": given}, "y")
    gone = weakref.ref(given), weakref.ref(model)
    del model, given
    assert [reference() for reference in gone] == [None, None]


def test_an_input_is_read_where_it_lies(freeze, tmp_path):
    """Peak memory would grow by the input's 200 MB if it were copied."""
    graph = Graph()
    graph.op("Max", graph.placeholder(np.float32, [None]), 0, name="y")
    script = f"""if True:
        import millrace, numpy, re
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        model, x = millrace.load({freeze(graph).path!r}), numpy.zeros(50_000_000, "f4")
        before = peak()
        assert model(x[1:])["y"] == 0 and peak() - before < 50_000"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT / "build/python", check=True)


def test_the_debugger(affine):
    assert affine.debug(x=ROW).finding is None and str(affine.debug(ROW)).startswith("healthy")
    diagnosis = affine.debug([[3e38, 3e38, 0]])
    assert diagnosis.finding[:2] == ("matmul", "MatMul") and diagnosis.finding.is_made
    assert diagnosis.finding.headline in str(diagnosis)
    assert ("matmul", 6, 8, 0, 0) in affine.debug(ROW).layers
    [watched] = affine.watch("^matmul$", x=ROW)
    assert watched[:4] == ("matmul", "MatMul", (), 0) and watched.value.tolist() == [[6, 8]]
    [weights] = affine.watch("matmul/Read", ROW)
    weights.value[:] = 0
    assert affine(ROW)["total"] == 14


def test_the_profiler(affine):
    profile = affine.profile(seconds=0.01)
    [product] = [kernel for kernel in profile.kernels if "matmul" in kernel.nodes]
    assert (product.calls, product.flops) == (1, 12) and product.seconds > 0 and profile.runs >= 1
    assert "matmul" in str(profile) and "matmul" in profile.trace


HLO = """add { a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b) }
ENTRY main {
  x = f32[500] parameter(0)
  pair = (s32[], pred[]) parameter(1)
  sum = f32[500] all-reduce(x), replica_groups={}, to_apply=add
  ROOT result = (f32[500], f32[500], (s32[], pred[])) tuple(x, sum, pair)
}"""


def test_an_hlo_module():
    module, x = pickle.loads(pickle.dumps(millrace.HloModule(HLO))), np.ones(500, np.float32)
    assert "(float32[500], (int32[], bool[])) ->" in repr(module)
    same, total, pair = module(x, (7, True))
    assert pair == (7, True) and total.sum() == 500 and not np.shares_memory(same, x)
    results = millrace.HloModule(HLO, replicas=2).run_replicas([(x, (0, False)), (2 * x, (1, True))])
    assert [(own[0], total[0]) for own, total, _ in results] == [(1, 3), (2, 3)]
    for arguments in [(x,), (x[1:], (7, True)), (x, 7), (x, (0.5, True)), (None, (7, True))]:
        with pytest.raises(errors.InvalidArgumentError, match="HloModule"):
            module(*arguments)
    with pytest.raises(errors.InvalidArgumentError, match="line 1"):
        millrace.HloModule("ENTRY main { ROOT x = nonsense }")
