"""Ops on the kernels that the emitter writes. These tests run on each accelerator type that is present."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from millrace_testing import Code, Graph, Session, StatusError, dtype_number, raises
from millrace_testing.eager import Context
from numpy.testing import assert_allclose, assert_array_equal
from test_placement import copied, device, lies_on  # noqa: F401

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


@pytest.fixture
def on_device(device):  # noqa: F811
    """Runs an op, whose result must lie on the device."""
    context = Context()

    def run(op, *inputs, **attrs):
        result = context.op(op, *inputs, device=device, **attrs)
        assert lies_on(result) == device
        return result.numpy()

    run.device = device
    return run


@pytest.mark.parametrize("dtype", [np.int32, bool, np.complex64, np.complex128])
@pytest.mark.parametrize("shape", [(2, 3, 5), (3, 32, 48)])
def test_reverse(on_device, dtype, shape):
    real, imaginary = np.random.default_rng(0).integers(-1, 2, (2, *shape)) * np.arange(shape[-1])
    x = (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)
    assert_array_equal(on_device("ReverseV2", x, np.int32([0, -1])), x[::-1, :, ::-1], strict=True)
    assert_array_equal(on_device("Reverse", x, np.array([False, True, False])), x[:, ::-1], strict=True)


@pytest.mark.parametrize("dtype", [bool, *INTEGERS])
def test_debug_ops(on_device, dtype):
    context, x = Context(), np.array([[3, 0, -2], [0, 7, 1]]).astype(dtype)
    signs = [(x < 0).sum(), (x == 0).sum(), (x > 0).sum()]
    health = on_device("DebugNumericSummaryV2", x, tensor_debug_mode=4, tensor_id=9)
    assert_array_equal(health, [9, -1, dtype_number(dtype), 2, 6, 0, 0, 0, *signs])
    assert_array_equal(on_device("DebugIdentityV2", copied(context, x, on_device.device)), x, strict=True)

    # These have their input and output in host memory, as in TensorFlow.
    wide = x.astype(float)
    summary = context.op("DebugNumericSummary", x, device=on_device.device).numpy()
    moments = [wide.min(), wide.max(), wide.mean(), wide.var()]
    assert_allclose(summary, [1, 6, 0, 0, *signs, 0, *moments, dtype_number(dtype), 2, 2, 3], rtol=1e-12)
    assert_array_equal(context.op("DebugIdentity", x, device=on_device.device).numpy(), x, strict=True)


def test_a_bad_index_has_the_same_error_as_on_the_cpu(on_device):
    with raises(Code.INVALID_ARGUMENT, "indices[1] = 9 is not in [0, 3)"):
        on_device("GatherV2", np.float32([1, 2, 3]), np.int32([2, 9, -4]), np.int32(0))


def test_a_session_gives_the_same_bits_in_every_run(on_device):
    rng, g = np.random.default_rng(1), Graph()
    x, ids = g.placeholder(), g.placeholder(np.int32)
    sums = g.op("UnsortedSegmentSum", x, ids, np.int32(5), device=on_device.device)
    y = g.op("Softmax", sums, device=on_device.device)
    feeds = {x: rng.normal(0, 0.1, (3000, 8)).astype(np.float32), ids: rng.integers(0, 5, 3000, np.int32)}
    session = Session(g)
    first = session.run(y, feeds)
    expected = np.exp([feeds[x][feeds[ids] == i].sum(0, float) for i in range(5)])
    assert_allclose(first, expected / expected.sum(1, keepdims=True), rtol=1e-4)
    for _ in range(3):
        assert_array_equal(session.run(y, feeds), first)


def test_the_work_runs_on_sycl_and_not_on_the_host(on_device):
    """By the SYCL runtime's own trace, the only data that goes up is the input, and the answer comes down."""
    if "SYCL" not in on_device.device:
        pytest.skip("the trace is SYCL's")
    program = (
        "import sys, numpy as np; from millrace_testing.eager import Context;"
        "print('sum', Context().op('Sum', np.arange(1000, dtype='f'), np.int32(0), device=sys.argv[1]).numpy())"
    )
    unset = ("LD_LIBRARY_PATH", "OCL_ICD_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unset)}
    environment |= {"SYCL_UR_TRACE": "2", "PYTHONPATH": str(Path(__file__).parent)}

    def commands(where):
        done = subprocess.run([sys.executable, "-c", program, where], env=environment, capture_output=True, check=True)
        trace = (done.stdout + done.stderr).decode()
        assert "sum 499500.0" in trace
        return re.findall(r"<--- urEnqueue(\w+)\((?:.*\.size = (\d+))?", trace)

    assert commands(on_device.device) == [("USMMemcpy", "4000"), ("KernelLaunch", ""), ("USMMemcpy", "4")]
    assert commands("/device:CPU:0") == []


def test_a_forked_child_is_refused_and_the_parent_goes_on(on_device):
    assert on_device("Neg", np.float32(1)) == -1
    if (child := os.fork()) == 0:
        code = Code.OK
        try:
            on_device("Neg", np.float32(1))
        except StatusError as error:
            code = error.code
        finally:
            os._exit(code)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == Code.FAILED_PRECONDITION
    assert on_device("Neg", np.float32(2)) == -2
