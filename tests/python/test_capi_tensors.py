"""Statuses, buffers, tensors and strings: who owns what, and for how long."""

import ctypes as c
import errno
import struct
import threading

import numpy as np
import pytest
from millrace_testing import (
    STRING,
    Code,
    Graph,
    Session,
    array_of,
    bfloat16,
    checked,
    from_bfloat16,
    lend_buffer,
    new_tensor,
    raises,
    run_op,
    take_buffer,
    take_tensor,
    tf,
    to_bfloat16,
)
from millrace_testing.library import Buffer
from millrace_testing.processes import needs_plain_build
from millrace_testing.tensors import DTYPES, Deallocator
from wire_format import encode

FLOAT, INT32, BOOL = 1, 3, 10


def dims(*sizes):
    return array_of(c.c_int64, sizes), len(sizes)


class Lent:
    """A tensor over the caller's bytes, which lie `offset` past a 64-byte boundary."""

    def __init__(self, dtype, shape, data, offset=0):
        self.block = c.create_string_buffer(len(data) + 128)
        self.address = c.addressof(self.block) + -c.addressof(self.block) % 64 + offset
        c.memmove(self.address, data, len(data))
        self.releases = []
        self.deallocator = Deallocator(lambda *arguments: self.releases.append((*arguments, threading.get_ident())))
        self.tensor = tf.TF_NewTensor(dtype, *dims(*shape), self.address, len(data), self.deallocator, 7)
        self.right_release = (self.address, len(data), 7, threading.get_ident())


def test_version_is_a_tensorflow_2():
    assert tf.TF_Version().startswith(b"2.")


def test_status_holds_code_message_and_payloads():
    status, seen = tf.TF_NewStatus(), {}
    visitor = c.CFUNCTYPE(None, c.c_char_p, c.c_char_p, c.c_void_p)(lambda key, value, _: seen.update({key: value}))
    tf.TF_SetPayload(status, "dropped", "since the status is OK")
    tf.TF_SetStatus(status, Code.CANCELLED, "stop")
    for key, value in (("a", "1"), ("b", "2"), ("a", "3")):
        tf.TF_SetPayload(status, key, value)
    tf.TF_ForEachPayload(status, visitor, None)
    assert (tf.TF_GetCode(status), tf.TF_Message(status), seen) == (Code.CANCELLED, b"stop", {b"a": b"3", b"b": b"2"})

    tf.TF_SetStatusFromIOError(status, errno.ENOENT, "model.pb")
    assert (tf.TF_GetCode(status), tf.TF_Message(status)) == (Code.NOT_FOUND, b"model.pb; No such file or directory")
    tf.TF_SetStatus(status, Code.OK, "ignored")
    assert tf.TF_Message(status) == b""
    tf.TF_DeleteStatus(status)


def test_an_io_error_may_take_the_status_s_own_message_as_its_context():
    status, message_of = tf.TF_NewStatus(), tf.cdll["TF_Message"]
    message_of.restype = c.c_void_p
    tf.TF_SetStatus(status, Code.UNKNOWN, "while reading the model")
    tf.TF_SetStatusFromIOError(status, errno.ENOENT, message_of(c.c_void_p(status)))
    assert tf.TF_Message(status) == b"while reading the model; No such file or directory"
    tf.TF_DeleteStatus(status)


@pytest.mark.parametrize(
    ("code", "names"),
    [
        (Code.CANCELLED, "ECANCELED"),
        (Code.UNKNOWN, "EIO ELOOP"),
        (Code.INVALID_ARGUMENT, "EFAULT ENOTTY ESPIPE ENOSTR EILSEQ ENOTSOCK EDESTADDRREQ EPROTOTYPE ENOPROTOOPT"),
        (Code.DEADLINE_EXCEEDED, "ETIME"),
        (Code.ALREADY_EXISTS, "EADDRNOTAVAIL EALREADY"),
        (Code.RESOURCE_EXHAUSTED, "EMLINK ENODATA ENOSR EUSERS ENOBUFS"),
        (Code.FAILED_PRECONDITION, "ECHILD ENOTBLK ETXTBSY EPIPE EADDRINUSE EISCONN ENOTCONN ESHUTDOWN"),
        (Code.ABORTED, "EDEADLK ESTALE"),
        (Code.UNIMPLEMENTED, "EXDEV EPROTONOSUPPORT ESOCKTNOSUPPORT EPFNOSUPPORT EAFNOSUPPORT"),
        (Code.UNAVAILABLE, "ENOLCK ENONET ENOLINK ENETDOWN ENETUNREACH ENETRESET ECONNABORTED EHOSTDOWN EHOSTUNREACH"),
    ],
)
def test_the_codes_of_rare_io_errors(code, names):
    for name in names.split():
        with raises(code, name):
            checked("TF_SetStatusFromIOError", getattr(errno, name), name)


def test_buffer_runs_the_deallocator_that_a_client_wrote_into_it():
    assert take_buffer(tf.TF_NewBufferFromString(b"a\0b", 3)) == b"a\0b"
    pointer, lengths = tf.TF_NewBuffer(), []
    deallocator = c.CFUNCTYPE(None, c.c_void_p, c.c_size_t)(lambda _, length: lengths.append(length))
    buffer = Buffer.from_address(pointer)
    buffer.data, buffer.length, buffer.deallocator = b"abc", 3, c.cast(deallocator, c.c_void_p)
    tf.TF_DeleteBuffer(pointer)
    assert lengths == [3]


def test_element_sizes():
    assert [tf.TF_DataTypeSize(n) for n in (1, 2, 7, 10, 14, 18, 19, 20, 21, 23, 24)] == [
        4,
        8,
        0,
        1,
        2,
        16,
        2,
        0,
        0,
        8,
        1,
    ]


def test_aligned_memory_is_adopted_until_the_tensor_goes():
    lent = Lent(FLOAT, [2], np.float32([1, 2]).tobytes())
    assert tf.TF_TensorData(lent.tensor) == lent.address and not lent.releases
    assert tf.TF_TensorMaybeMove(lent.tensor) is None
    assert take_tensor(lent.tensor).tolist() == [1, 2]
    assert lent.releases == [lent.right_release]


def test_unaligned_memory_is_copied_and_released_at_once():
    lent = Lent(FLOAT, [2], np.float32([1, 2]).tobytes(), offset=4)
    assert lent.releases == [lent.right_release] and tf.TF_TensorIsAligned(lent.tensor)
    assert take_tensor(lent.tensor).tolist() == [1, 2]


@pytest.mark.parametrize("dtype, shape", [(FLOAT, [3]), (FLOAT, [-1]), (FLOAT, [2**62, 4]), (20, []), (99, [1])])
def test_memory_that_cannot_be_that_tensor_is_released(dtype, shape):
    lent = Lent(dtype, shape, bytes(8))
    assert lent.tensor is None and lent.releases == [lent.right_release]


def test_a_huge_allocation_is_null():
    assert tf.TF_AllocateTensor(FLOAT, *dims(2**60), 2**62) is None


def test_a_session_never_keeps_a_clients_memory():
    g = Graph()
    x, variable = g.placeholder(), g.op("VarHandleOp", dtype="float32", shape=[2**16])
    session, lent = Session(g), Lent(FLOAT, [2**16], np.ones(2**16, "f4").tobytes())
    [same] = session.run_tensors([g.op("Identity", x)], {x: lent.tensor}, [g.op("AssignVariableOp", variable, x)])
    tf.TF_DeleteTensor(lent.tensor)
    assert lent.releases == [lent.right_release]
    c.memset(lent.address, 0, 2**18)
    assert take_tensor(same).all() and session.run(g.op("ReadVariableOp", variable, dtype="float32")).all()


def test_refilling_an_input_or_writing_to_an_output_changes_no_state():
    g = Graph()
    x, variable = g.placeholder(), g.op("VarHandleOp", dtype="float32", shape=[2])
    fetches = [g.op("ReadVariableOp", variable, dtype="float32"), g.constant([3.0, 4.0])]
    session, fed = Session(g), new_tensor([1.0, 2.0])
    session.run_tensors([], {x: fed}, [g.op("AssignVariableOp", variable, x)])
    for tensor in [fed, *session.run_tensors(fetches, {})]:
        c.memset(tf.TF_TensorData(tensor), 0, 8)
        tf.TF_DeleteTensor(tensor)
    assert np.array(session.run(fetches)).tolist() == [[1, 2], [3, 4]]


def test_bitcast_shares_the_bytes_and_set_shape_keeps_them():
    source, target = new_tensor(np.int64([1, 2])), new_tensor(0.0)
    assert tf.TF_TensorMaybeMove(source) == source
    with raises(Code.INVALID_ARGUMENT):
        checked("TF_TensorBitcastFrom", source, INT32, target, *dims(3))
    checked("TF_TensorBitcastFrom", source, INT32, target, *dims(4))
    assert tf.TF_TensorData(target) == tf.TF_TensorData(source) and tf.TF_TensorMaybeMove(source) is None
    tf.TF_DeleteTensor(source)
    tf.TF_SetShape(target, *dims(2, 2))
    assert take_tensor(target).tolist() == [[1, 0], [2, 0]]


def test_tensor_from_proto_repeats_the_last_value():
    tensor = new_tensor(0)
    checked("TF_TensorFromProto", lend_buffer(encode({1: FLOAT, 2: {2: {1: 4}}, 5: [1.5, 2.5]})), tensor)
    assert take_tensor(tensor).tolist() == [1.5, 2.5, 2.5, 2.5]


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES.values() if dtype.kind in "biufc"], ids=str)
@pytest.mark.parametrize("shape", [(), (2, 3), (0, 2)])
def test_numbers_pass_through_feeds_constants_and_graph_defs(dtype, shape):
    value = (np.arange(np.prod(shape)).reshape(shape) - 2).astype(int).astype(dtype)
    g = Graph()
    g.constant(value, name="value")
    copy = Graph().load(g.graph_def())
    for got in run_op("Identity", value), Session(copy).run(copy["value"]):
        np.testing.assert_array_equal(got, value, strict=True)


def test_bfloat16_passes_through():
    got = run_op("Identity", to_bfloat16([1.0, -2.5, 1.00390625]))
    assert got.dtype == bfloat16 and from_bfloat16(got).tolist() == [1.0, -2.5, 1.0]


def test_any_nonzero_byte_is_true():
    g = Graph()
    x, lent = g.placeholder(bool), Lent(BOOL, [3], bytes([0, 1, 254]))
    [numbers] = Session(g).run_tensors([g.op("Cast", x, DstT="int32")], {x: lent.tensor})
    tf.TF_DeleteTensor(lent.tensor)
    assert take_tensor(numbers).tolist() == [0, 1, 1]


def test_string_functions_move_between_the_forms():
    string, long_text = c.create_string_buffer(24), b"x" * 23

    def state():
        text = c.string_at(tf.TF_StringGetDataPointer(string), tf.TF_StringGetSize(string))
        return tf.TF_StringGetType(string), text, tf.TF_StringGetCapacity(string)

    tf.TF_StringInit(string)
    tf.TF_StringCopy(string, b"a\0b", 3)
    assert state() == (0, b"a\0b", 22)
    tf.TF_StringCopy(string, long_text, 23)
    assert state() == (1, long_text, 31)
    tf.TF_StringAssignView(string, long_text, 5)
    assert state() == (3, b"xxxxx", 0)
    tf.TF_StringCopy(string, long_text, 23)
    tf.TF_StringDealloc(string)
    assert string.raw == bytes(24)


def test_offset_strings_with_their_text_after_the_array():
    """As the Haskell binding feeds them."""
    texts, elements, start = [b"first", b"", b"a third one that is too long to be small"], b"", 3 * 24
    for i, text in enumerate(texts):
        elements += struct.pack("<III12x", len(text) * 4 + 2, start - 24 * i, 0)
        start += len(text)
    g = Graph()
    x, lent = g.placeholder(bytes), Lent(STRING, [3], elements + b"".join(texts), offset=8)
    assert tf.TF_TensorData(lent.tensor) == lent.address
    [got] = Session(g).run_tensors([g.op("ReverseV2", x, [0])], {x: lent.tensor})
    tf.TF_DeleteTensor(lent.tensor)
    assert take_tensor(got).tolist() == texts[::-1]


def test_fetched_strings_end_in_nul_and_may_be_freed_by_the_client():
    """Ruby reads them as C strings, and tfjs-node frees every element before it deletes a tensor."""
    texts, g = [b"short", b"long" * 10], Graph()
    constant, session = g.constant(texts), Session(g)
    for _ in range(2):
        [tensor] = session.run_tensors([constant], {})
        elements = [tf.TF_TensorData(tensor) + 24 * i for i in range(2)]
        assert [c.string_at(tf.TF_StringGetDataPointer(element)) for element in elements] == texts
        for element in elements:
            tf.TF_StringDealloc(element)
        tf.TF_DeleteTensor(tensor)


@needs_plain_build
def test_an_allocated_tensor_takes_over_the_strings_written_into_it():
    """cppflow copies an element in as bytes, and never frees it."""
    libc, text = c.CDLL(None), bytes(2**20)
    libc.mallinfo2.restype = type("Info", (c.Structure,), {"_fields_": [("counts", c.c_size_t * 10)]})

    def bytes_in_use():
        counts = libc.mallinfo2().counts
        return counts[4] + counts[7]

    tensor = tf.TF_AllocateTensor(STRING, None, 0, 100)
    assert tf.TF_TensorByteSize(tensor) == 100 and c.string_at(tf.TF_TensorData(tensor), 24) == bytes(24)
    tf.TF_StringCopy(tf.TF_TensorData(tensor), text, len(text))
    before = bytes_in_use()
    tf.TF_DeleteTensor(tensor)
    assert before - bytes_in_use() > len(text) // 2
