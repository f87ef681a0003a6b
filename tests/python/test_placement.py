"""Where ops run and tensors lie. The tests that take `device` run on each accelerator type that is present."""

import numpy as np
import pytest
from millrace_testing import Code, Graph, Session, checked, raises, run_op, tf
from millrace_testing.eager import Context, Handle
from numpy import float32, int32
from numpy.testing import assert_allclose, assert_array_equal
from wire_format import encode

SOFT_PLACEMENT = encode({7: True})
EXPLICIT, SILENT_FOR_INT32 = 0, 3


def types_of(device_list):
    types = [checked("TF_DeviceListType", device_list, i).decode() for i in range(tf.TF_DeviceListCount(device_list))]
    tf.TF_DeleteDeviceList(device_list)
    return types


@pytest.fixture(params=["SYCL", "GPU"])
def device(request):
    if request.param not in types_of(checked("TFE_ContextListDevices", Context())):
        pytest.skip(f"there is no {request.param} device")
    return f"/device:{request.param}:0"


def lies_on(handle):
    return "/" + checked("TFE_TensorHandleBackingDeviceName", handle).decode().rpartition("/")[2]


def copied(context, value, device):
    return Handle(checked("TFE_TensorHandleCopyToDevice", Handle.of(value), context, device))


@pytest.mark.parametrize("name", ["/device:GPU:99", "/gpu:99", "/device:TPU:0"])
def test_an_absent_device_is_an_error_unless_placement_is_soft(name):
    g = Graph()
    y = g.op("Neg", float32(1), device=name, name="pinned")
    with raises(Code.INVALID_ARGUMENT, "allow_soft_placement"):
        Session(g).run(y)
    assert Session(g, config=SOFT_PLACEMENT).run(y) == -1
    with raises(Code.INVALID_ARGUMENT, "there is no device"):
        Context().op("Neg", float32(1), device=name)


def test_an_absent_device_inside_a_function_is_ignored():
    inner, g = Graph(), Graph()
    x = inner.placeholder()
    g.add_function(inner.to_function("negate", [x], [inner.op("Neg", x, device="/gpu:99")]))
    assert Session(g).run(g.op("negate", float32(2))) == -2


def test_the_environment_cannot_name_an_absent_device(monkeypatch):
    monkeypatch.setenv("MILLRACE_DEVICE", "cuda:99")
    with raises(Code.INVALID_ARGUMENT, "there is no device /device:GPU:99"):
        Session(Graph())


def test_a_models_text_in_a_check_stays_text():
    with raises(Code.INVALID_ARGUMENT, "[{} {index} {{] [7]"):
        run_op("Assert", False, [b"{} {index} {{", int32(7)], constants=True)


def test_device_count_hides_a_type(device):
    kind = device.split(":")[1]
    session = Session(g := Graph(), config=encode({1: {1: kind, 2: 0}}))
    assert kind not in types_of(checked("TF_SessionListDevices", session))
    with raises(Code.INVALID_ARGUMENT, "device_count"):
        session.run(g.op("Neg", float32(1), device=device))


@pytest.mark.parametrize("is_async", [False, True])
def test_tensors_stay_on_the_device_until_they_are_needed(device, is_async):
    context, x = Context(is_async), np.arange(-3, 3, dtype=float32)
    negated = context.op("Neg", copied(context, x, device), device=device)
    on_host = context.op("Neg", negated, device="/cpu:0")
    text = context.op("AsString", context.op("Cast", negated, DstT=int32, device=device), device=device)
    assert [*map(lies_on, (negated, on_host, text))] == [device, "/device:CPU:0", "/device:CPU:0"]
    assert_array_equal(negated.numpy(), -x)
    assert_array_equal(on_host.numpy(), x)
    assert_array_equal(copied(context, negated, "/cpu:0").numpy(), -x)
    assert [*text.numpy()] == [b"3", b"2", b"1", b"0", b"-1", b"-2"]
    assert_array_equal(context.op("ZerosLike", context.op("Where", negated)).numpy(), np.zeros((5, 1)))


def test_the_policy_spares_host_memory_arguments(device):
    context, x = Context(policy=EXPLICIT), np.ones((2, 3), float32)
    with raises(Code.INVALID_ARGUMENT, "input 0 of Sum"):
        context.op("Sum", x, int32(1), device=device)
    total = context.op("Sum", copied(context, x, device), int32(1), device=device)
    assert_array_equal(total.numpy(), [3, 3])
    with raises(Code.INVALID_ARGUMENT, "input 0 of Neg"):
        context.op("Neg", total, device="/cpu:0")
    assert Context(policy=SILENT_FOR_INT32).op("Neg", int32(1), device=device).numpy() == -1


def test_a_shape_may_come_from_the_device(device):
    context = Context()
    for rows in (1, 2, 1):
        shape = context.op("Neg", int32([-rows, 1]), device=device)
        assert context.op("Reshape", np.zeros(6, float32), shape, device=device).numpy().shape == (rows, 6 // rows)


def test_a_variable_stays_on_its_device(device):
    context = Context()
    variable = context.op("VarHandleOp", dtype=float32, shape=[2], shared_name="v", device=device)
    context.op("AssignVariableOp", variable, float32([1, 2]))
    before = context.op("ReadVariableOp", variable, dtype=float32)
    context.op("AssignAddVariableOp", variable, float32([1, 1]), device="/cpu:0")
    after = context.op("ReadVariableOp", variable, dtype=float32)
    assert lies_on(before) == lies_on(after) == device
    assert_array_equal([before.numpy(), after.numpy()], [[1, 2], [2, 3]])


def test_a_graph_crosses_between_the_device_the_cpu_and_host_kernels(device):
    g = Graph()
    x, weight = g.placeholder(), g.op("VarHandleOp", dtype=float32, shape=[], shared_name="w", device=device)
    update = g.op("AssignAddVariableOp", weight, float32(1), device="/cpu:0")
    scaled = g.op("Mul", x, g.op("ReadVariableOp", weight, dtype=float32, after=[update]), device=device)
    distinct, _ = g.op("Unique", g.op("Abs", scaled, device="/cpu:0"), device=device)
    y = g.op("CheckNumerics", g.op("Sqrt", distinct, device=device), message="root", device=device)
    session = Session(g)
    session.run([], targets=[g.op("AssignVariableOp", weight, float32(0))])
    for step in (1, 2, 3):
        assert_allclose(session.run(y, {x: float32([4, -4, 9])}), np.sqrt([4 * step, 9 * step]), rtol=1e-6)
    with raises(Code.INVALID_ARGUMENT, "root : Tensor had Inf values"):
        session.run(y, {x: float32([4, -4, np.inf])})


def test_a_loop_with_strings_is_driven_from_the_host(device, monkeypatch):
    def step(f, i, text):
        return f.op("AddV2", i, int32(1)), f.op("ReverseV2", text, int32([0]))

    monkeypatch.setenv("MILLRACE_DEVICE", device)
    g = Graph()
    start = g.placeholder(int32)
    loop = g.while_loop(lambda f, i, _: f.op("Less", i, int32(3)), step, [start, g.constant([b"a", b"b"])])
    count, text = Session(g).run(loop, {start: int32(0)})
    assert (count, [*text]) == (3, [b"b", b"a"])
    assert lies_on(Context().op("Neg", float32(1))) == device
