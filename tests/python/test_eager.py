import ctypes as c
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from millrace_testing import Code, Graph, array_of, checked, raises, read_buffer, tf
from millrace_testing.eager import Context, Handle
from millrace_testing.processes import in_new_process
from numpy import float32, int32
from numpy.testing import assert_array_equal
from wire_format import Message

ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
EXPLICIT, WARN, SILENT, SILENT_FOR_INT32 = range(4)
# Too large for an async executor to run on the calling thread.
LARGE = 100_000

both_modes = pytest.mark.parametrize("is_async", [False, True])


def divide_by_zero(context, size):
    return context.op("FloorDiv", np.ones(size, int32), np.zeros(size, int32))


@both_modes
def test_type_and_length_attrs_follow_from_the_inputs(is_async):
    context = Context(is_async)
    joined = context.op("ConcatV2", [float32([1]), float32([2, 3])], int32(0))
    assert_array_equal(joined.numpy(), [1, 2, 3])
    assert [x.numpy().dtype for x in context.op("IdentityN", [joined, int32(1)])] == [float32, int32]


@both_modes
def test_a_bad_call_is_refused_at_once_and_harms_nothing(is_async):
    context = Context(is_async)
    with raises(Code.NOT_FOUND, "Nothing"):
        context.op("Nothing")
    with raises(Code.INVALID_ARGUMENT, "2 inputs"):
        context.op("AddV2", float32(1))
    with raises(Code.INVALID_ARGUMENT, "int32"):
        context.op("AddV2", float32(1), int32(1))
    with raises(Code.INVALID_ARGUMENT, "'T'"):
        context.op("Sqrt", int32(1))
    with raises(Code.INVALID_ARGUMENT, "num_split"):
        context.op("Split", int32(0), float32([1, 2]))
    with raises(Code.INVALID_ARGUMENT, "there is no device"):
        context.op("Neg", float32(1), device="/device:GPU:99")
    assert context.op("Neg", float32(1)).numpy() == -1


def test_execute_writes_only_the_real_outputs_and_frees_the_op_for_new_inputs():
    context = Context()
    op = checked("TFE_NewOp", context, "Neg")
    for value in (1, 2):
        outputs, count = array_of(c.c_void_p, [0, 77]), c.c_int(16)
        checked("TFE_OpAddInput", op, Handle.of(float32(value)))
        checked("TFE_Execute", op, outputs, c.byref(count))
        assert (count.value, outputs[1], Handle(outputs[0]).numpy()) == (1, 77, -value)
    tf.TFE_DeleteOp(op)


@both_modes
def test_anonymous_variables_are_distinct(is_async):
    context = Context(is_async)
    variables = [context.op("VarHandleOp", dtype=float32, shape=[], shared_name=ANONYMOUS) for _ in range(3)]
    for number, variable in enumerate(variables):
        context.op("AssignVariableOp", variable, float32(number))
        context.op("AssignAddVariableOp", variable, float32(10))
    assert [context.op("ReadVariableOp", v, dtype=float32).numpy() for v in variables] == [10, 11, 12]


def test_writing_to_a_resolved_tensor_reaches_no_variable_and_no_plan():
    context = Context()
    variable = context.op("VarHandleOp", dtype=int32, shape=[1], shared_name="v")
    context.op("AssignVariableOp", variable, int32([3]))
    for make in (
        lambda: context.op("Identity", context.op("ReadVariableOp", variable, dtype=int32)),
        lambda: context.op("Shape", np.zeros(3, float32)),
    ):
        tensor = checked("TFE_TensorHandleResolve", make())
        c.c_int32.from_address(tf.TF_TensorData(tensor)).value = -1
        tf.TF_DeleteTensor(tensor)
        assert_array_equal(make().numpy(), [3])


def test_strings_of_a_result_may_be_freed_before_the_handle_is_deleted():
    context, text = Context(), np.array([b"x" * 100], object)
    source = Handle.of(text)
    result = context.op("Identity", source)
    tensor = checked("TFE_TensorHandleResolve", result)
    tf.TF_StringDealloc(tf.TF_TensorData(tensor))
    tf.TF_DeleteTensor(tensor)
    result.delete()
    assert_array_equal(source.numpy(), text)


@pytest.mark.parametrize("op", ["RandomUniform", "TruncatedNormal"])
def test_a_seeded_stream_goes_on_until_the_caches_are_cleared(op):
    context = Context()
    draw = lambda: context.op(op, int32([4]), dtype=float32, seed=1, seed2=2).numpy().tolist()  # noqa: E731
    first, second = draw(), draw()
    tf.TFE_ContextClearCaches(context)
    assert first != second and [draw(), draw()] == [first, second]


@pytest.mark.parametrize("size", [2, LARGE])
def test_an_async_error_poisons_what_follows_until_it_is_cleared(size):
    context = Context(is_async=True)
    earlier, failed = context.op("Neg", np.ones(size, int32)), divide_by_zero(context, size)
    with raises(Code.INVALID_ARGUMENT, "zero"):
        context.wait()
    with raises(Code.INVALID_ARGUMENT, "zero"):
        context.op("Neg", float32(1))
    tf.TFE_ContextAsyncClearError(context)
    assert_array_equal(context.op("Neg", earlier).numpy(), np.ones(size))
    with raises(Code.INVALID_ARGUMENT, "zero"):
        context.op("Neg", failed).numpy()


@both_modes
def test_two_threads_use_one_context_in_opposite_modes(is_async):
    context, both_are_set = Context(is_async), threading.Barrier(2)

    def work(wants_async):
        checked("TFE_ContextSetAsyncForThread", context, wants_async)
        both_are_set.wait()
        for _ in range(20):
            if wants_async:
                divide_by_zero(context, LARGE)
                with raises(Code.INVALID_ARGUMENT):
                    context.wait()
                with raises(Code.INVALID_ARGUMENT):
                    checked("TFE_ContextSetAsyncForThread", context, False)
                tf.TFE_ContextAsyncClearError(context)
            else:
                with raises(Code.INVALID_ARGUMENT):
                    divide_by_zero(context, LARGE)
            context.wait()
            assert_array_equal(context.op("Neg", np.ones(LARGE, float32)).numpy(), -1)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(work, [True, False]))


def hold_up(context):
    """Keeps the executor busy, so that the next ops queue up behind it."""
    wide = Handle.of(np.ones((700, 700), float32))
    context.op("MatMul", wide, wide)


@pytest.mark.parametrize("seed", range(8))
def test_fused_ops_give_the_bits_of_separate_ones(seed):
    def chain(context):
        random = np.random.default_rng(seed)
        values = [Handle.of(random.normal(size=LARGE).astype(float32)), Handle.of(float32(1.5))]
        hold_up(context)
        for _ in range(12):
            name = random.choice(["AddV2", "Mul", "Sub", "Maximum", "Tanh", "Sigmoid", "Square"])
            others = [] if name in ("Tanh", "Sigmoid", "Square") else [values[random.integers(len(values))]]
            values.append(context.op(str(name), values[-1 if len(values) > 2 else 0], *others))
            if len(values) > 3 and random.random() < 0.7:
                del values[-2]
        return [value.numpy().tobytes() for value in values]

    assert chain(Context(is_async=True)) == chain(Context())


def test_a_failure_among_fusable_ops_spares_the_earlier_ones():
    context = Context(is_async=True)
    ones = Handle.of(np.ones(LARGE, int32))
    hold_up(context)
    zeros = context.op("Sub", ones, ones)
    failed = context.op("FloorDiv", ones, zeros)
    assert_array_equal(zeros.numpy(), 0)
    with raises(Code.INVALID_ARGUMENT, "FloorDiv"):
        failed.numpy()


def test_waiting_covers_the_executors_of_other_threads(tmp_path):
    context, executor = Context(), tf.TFE_NewExecutor(True, True, 0)

    def write_slowly():
        tf.TFE_ContextSetExecutorForThread(context, executor)
        for _ in range(5):
            hold_up(context)
        context.op("WriteFile", str(tmp_path / "done"), "yes")

    with ThreadPoolExecutor(1) as other:
        other.submit(write_slowly).result()
        context.wait()
        assert (tmp_path / "done").read_text() == "yes"
    tf.TFE_DeleteExecutor(executor)


def delete_a_context_as_a_static_object_would():
    context = Context()
    checked("TFE_ContextSetAsyncForThread", context, True)
    context.op("Neg", np.ones(LARGE, float32))
    context.delete.detach()
    c.CDLL(None)["__cxa_atexit"](tf.cdll.TFE_DeleteContext, context, None)


def test_a_context_may_be_deleted_after_main_has_returned():
    in_new_process(delete_a_context_as_a_static_object_would)


def test_an_op_s_strings_outlast_its_changes():
    context, device_of = Context(cpus=2), tf.cdll["TFE_OpGetDevice"]
    device_of.restype = c.c_void_p
    op, name = checked("TFE_NewOp", context, "Neg"), b"/job:localhost/replica:0/task:0/device:CPU:1"
    checked("TFE_OpSetDevice", op, name)
    earlier = device_of(c.c_void_p(op), None)
    checked("TFE_OpSetDevice", op, "/cpu:0")
    assert c.string_at(earlier) == name
    checked("TFE_OpReset", op, "Abs", earlier)
    with raises(Code.INVALID_ARGUMENT):
        checked("TFE_OpReset", op, "Square", "/nonsense")
    assert (checked("TFE_OpGetName", op), checked("TFE_OpGetDevice", op)) == (b"Abs", name)
    tf.TFE_DeleteOp(op)


def test_any_function_takes_the_attrs_of_a_call():
    context, body, is_list = Context(), Graph(), c.c_ubyte(1)
    x = body.placeholder()
    checked("TFE_ContextAddFunction", context, body.to_function("f", [x], [x]))
    for attr in "executor_type", "config_proto":
        assert (checked("TFE_OpNameGetAttrType", context, "f", attr, c.byref(is_list)), is_list.value) == (0, 0)
        with raises(Code.INVALID_ARGUMENT, attr):
            checked("TFE_OpNameGetAttrType", context, "Neg", attr, c.byref(is_list))


def test_a_deallocator_never_runs_on_the_executors_thread():
    context, threads = Context(is_async=True), []
    free = c.CFUNCTYPE(None, c.c_void_p, c.c_size_t, c.c_void_p)(lambda *_: threads.append(threading.get_ident()))
    memory = np.ones(LARGE + 16, float32)
    aligned = memory.ctypes.data + -memory.ctypes.data % 64
    for _ in range(5):
        tensor = tf.TF_NewTensor(1, array_of(c.c_int64, [LARGE]), 1, aligned, 4 * LARGE, free, None)
        lent = Handle(checked("TFE_NewTensorHandle", tensor))
        tf.TF_DeleteTensor(tensor)
        hold_up(context)
        context.op("Neg", context.op("Identity", lent))
        lent.delete()
    context.wait()
    assert threads == [threading.get_ident()] * 5


def test_a_short_queue_blocks_and_loses_nothing():
    context, executor = Context(), tf.TFE_NewExecutor(True, True, 2)
    tf.TFE_ContextSetExecutorForThread(context, executor)
    tf.TFE_DeleteExecutor(executor)
    one = total = Handle.of(np.ones(LARGE, float32))
    for _ in range(50):
        total = context.op("AddV2", total, one)
    context.delete()
    assert_array_equal(total.numpy(), 51)


@pytest.mark.parametrize(
    ("policy", "allowed"),
    [(EXPLICIT, []), (WARN, [float32, int32]), (SILENT, [float32, int32]), (SILENT_FOR_INT32, [int32])],
)
def test_placement_policies(policy, allowed, capfd):
    context = Context(cpus=2, policy=policy)
    for dtype in (float32, int32):
        if dtype in allowed:
            assert context.op("Neg", dtype(1), device="/cpu:1").device == "CPU:1"
        else:
            with raises(Code.INVALID_ARGUMENT, "CPU:1"):
                context.op("Neg", dtype(1), device="/cpu:1")
    copied = Handle(checked("TFE_TensorHandleCopyToDevice", Handle.of(float32(1)), context, "/device:CPU:1"))
    assert context.op("Neg", copied, device="/cpu:1").numpy() == -1
    assert bool(capfd.readouterr().err) == (policy == WARN)


def test_an_op_follows_its_variable():
    context = Context(cpus=2)
    variable = context.op("VarHandleOp", dtype=float32, shape=[], shared_name="v", device="/cpu:1")
    context.op("AssignVariableOp", variable, float32(1))
    assert context.op("ReadVariableOp", variable, dtype=float32).device == "CPU:1"


@both_modes
def test_a_function_can_be_replaced(is_async):
    context = Context(is_async)
    for op, want in (("Neg", -3), ("Square", 9)):
        body = Graph()
        x = body.placeholder()
        checked("TFE_ContextAddFunction", context, body.to_function("f", [x], [body.op(op, x)]))
        assert context.op("f", float32(3)).numpy() == want
        assert context.op("PartitionedCall", [float32(3)], Tout=[float32], f="f").numpy() == want
        checked("TFE_ContextRemoveFunction", context, "f")


def test_run_metadata_lists_the_ops():
    context = Context()
    tf.TFE_ContextEnableRunMetadata(context)
    context.op("Square", context.op("Neg", float32(1)))
    [step_stats] = Message(read_buffer("TFE_ContextExportRunMetadata", context)).messages(1)
    [device] = step_stats.messages(1)
    assert [node.text(1) for node in device.messages(2)] == ["Neg", "Square"]
    assert read_buffer("TFE_ContextExportRunMetadata", context) == b""


def test_a_fusable_op_fails_although_its_result_was_dropped():
    context, x, misfit = Context(is_async=True), Handle.of(np.ones(1 << 16, float32)), Handle.of(np.ones(3, float32))
    with raises(Code.INVALID_ARGUMENT, "Incompatible shapes"):
        hold_up(context)
        context.op("AddV2", x, misfit).delete()
        kept = context.op("Neg", x)
        context.wait()
        kept.delete()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_an_async_context_goes_on_in_a_forked_child():
    context, x = Context(is_async=True), np.ones(1 << 16, float32)
    hold_up(context)
    pending = context.op("Neg", x)
    if (child := os.fork()) == 0:
        is_right = False
        try:
            signal.alarm(60)
            is_right = (context.op("AddV2", pending, pending).numpy() == -2).all()
            context.delete()
        finally:
            os._exit(0 if is_right else 1)
    assert_array_equal(context.op("Neg", pending).numpy(), x)
    assert os.waitpid(child, 0)[1] == 0


def test_plans_let_go_of_the_values_of_deleted_variables():
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def use_variables(count):
        for _ in range(count):
            variable = context.op("VarHandleOp", dtype=float32, shape=None, shared_name=ANONYMOUS)
            context.op("AssignVariableOp", variable, table)
            assert context.op("ResourceGather", variable, int32(1), dtype=float32).numpy().sum() == 1024

    context, table = Context(), Handle.of(np.ones((1024, 1024), float32))
    use_variables(4)
    before = resident_bytes()
    use_variables(24)
    assert resident_bytes() - before < 8 * (4 << 20)
