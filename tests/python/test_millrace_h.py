"""millrace/millrace.h, and the C examples."""

import contextlib
import ctypes as c
import re
import subprocess

import numpy as np
import pytest
from millrace_testing import Code, array_of, checked, dtype_number, new_tensor, raises, take_tensor, tf
from millrace_testing.library import BUILD, ROOT
from millrace_testing.models import DATA, SHARD


class TensorInfo(c.Structure):
    _fields_ = [("name", c.c_char_p), ("tensor", c.c_char_p), ("dtype", c.c_int), ("rank", c.c_int),
                ("dims", c.POINTER(c.c_int64))]  # fmt: skip


class Signature(c.Structure):
    _fields_ = [("name", c.c_char_p), ("num_inputs", c.c_int), ("inputs", c.POINTER(TensorInfo)),
                ("num_outputs", c.c_int), ("outputs", c.POINTER(TensorInfo))]  # fmt: skip


class File(c.Structure):
    _fields_ = [("name", c.c_char_p), ("data", c.c_void_p), ("size", c.c_size_t)]


@pytest.fixture
def affine():
    model = checked("millrace_load", str(DATA / "affine"), None, None)
    yield model
    tf.millrace_delete(model)


def names_of(names):
    return array_of(c.c_char_p, (name.encode() for name in names))


def run(model, outputs, signature=None, **inputs):
    tensors, results = array_of(c.c_void_p, map(new_tensor, inputs.values())), (c.c_void_p * len(outputs))()
    try:
        checked(
            "millrace_run",
            model,
            signature,
            names_of(inputs),
            tensors,
            len(inputs),
            names_of(outputs),
            results,
            len(outputs),
        )
    finally:
        for tensor in tensors:
            tf.TF_DeleteTensor(tensor)
    return [take_tensor(result).tolist() for result in results]


def files_of(name):
    folder = DATA / name
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextlib.contextmanager
def from_memory(contents, tags=None):
    """Wipes the bytes as soon as the model has loaded."""
    buffers = {name.encode(): c.create_string_buffer(data, len(data)) for name, data in contents.items()}
    files = array_of(File, (File(name, c.addressof(data), len(data)) for name, data in buffers.items()))
    model = checked("millrace_load_from_memory", files, len(files), tags, None)
    for data in buffers.values():
        c.memset(data, 0, len(data))
    yield model
    tf.millrace_delete(model)


def test_lists_signatures(affine):
    assert tf.millrace_num_signatures(affine) == 2
    assert Signature.from_address(tf.millrace_signature_at(affine, 0)).name == b"negate"
    assert tf.millrace_signature_at(affine, 2) is None
    serving = Signature.from_address(checked("millrace_find_signature", affine, None))
    assert [(x.name, x.tensor, x.dtype, x.dims[: x.rank]) for x in serving.inputs[: serving.num_inputs]] == [
        (b"times", b"serving_default_times:0", dtype_number(np.int32), []),
        (b"x", b"serving_default_x:0", dtype_number(np.float32), [-1, 3]),
    ]
    assert [y.name for y in serving.outputs[: serving.num_outputs]] == [b"total", b"y"]


def test_runs_by_name(affine):
    assert run(affine, ["y", "total"], x=[[1.0, 0, 1]], times=2) == [[[12.5, 15.5]], 28]
    assert run(affine, ["total"], x=[[1.0, 0, 1]]) == [14]
    assert run(affine, ["negated"], "negate", x=[[1.0, 2, 3]]) == [[[-1, -2, -3]]]


def test_errors_say_what_would_have_been_right(affine):
    x = np.ones((1, 3), np.float32)
    with raises(Code.NOT_FOUND, "'negate', 'serving_default'"):
        run(affine, ["y"], "absent", x=x)
    for outputs, inputs, text in [
        (["z"], {"x": x}, "'total', 'y'"),
        (["y"], {"z": x}, "'times', 'x'"),
        (["y"], {}, "'x' (float32 [-1,3]) is missing"),
        (["y"], {"x": x.astype(np.float64)}, "takes float32"),
        (["y"], {"x": x.T}, "takes shape [-1,3]"),
        (["y"], {"x": x, "serving_default_x:0": -x}, "two values"),
    ]:
        with raises(Code.INVALID_ARGUMENT, text):
            run(affine, outputs, **inputs)
    with raises(Code.INVALID_ARGUMENT, "null"):
        run(None, ["y"], x=x)


def test_loads_from_memory():
    with from_memory(files_of("affine")) as model, from_memory(files_of("vocabulary"), "serve") as vocabulary:
        assert run(model, ["total"], x=[[1.0, 0, 1]]) == [14]
        assert run(vocabulary, ["ids"], words=["two", "ten"]) == [[2, -1]]
    with from_memory(files_of("legacy_text")) as model:
        assert run(model, ["text"], x=np.ones((1, 4), np.float32)) == [b"zero\none\ntwo\n"]


def test_refuses_bad_files_in_memory():
    for contents, code in [({}, Code.NOT_FOUND), (files_of("affine") | {SHARD: b"short"}, Code.OUT_OF_RANGE)]:
        with raises(code), from_memory(contents):
            pass


def test_the_short_example():
    printed = subprocess.check_output([BUILD / "bin/run_by_name", ROOT / "examples/digits/model"], text=True)
    assert printed.startswith("serving_default: pixels -> probabilities\n")
    assert float(printed.split()[-1]) > 0.9


def test_the_demo_recognises_as_many_digits_as_tensorflow():
    printed = subprocess.check_output([BUILD / "bin/digits_demo", ROOT / "examples/digits"], text=True)
    assert re.search(r"Recognised 345 of 360", printed)
