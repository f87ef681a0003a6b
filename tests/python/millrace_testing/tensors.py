"""NumPy arrays to and from TF_Tensor. Strings are object arrays of bytes."""

import ctypes as c

import numpy as np

from .library import array_of, tf

STRING, RESOURCE, VARIANT = 7, 20, 21
STRING_BYTES = 24

Deallocator = c.CFUNCTYPE(None, c.c_void_p, c.c_size_t, c.c_void_p)

# NumPy has no such dtype, so its bits travel in a record.
bfloat16 = np.dtype([("bfloat16", "u2")])

DTYPES = {
    number: np.dtype(dtype)
    for number, dtype in {
        1: "f4", 2: "f8", 3: "i4", 4: "u1", 5: "i2", 6: "i1", STRING: object, 8: "c8", 9: "i8", 10: "?",
        14: bfloat16, 17: "u2", 18: "c16", 19: "f2", 22: "u4", 23: "u8",
    }.items()
}  # fmt: skip
NUMBERS = {dtype: number for number, dtype in DTYPES.items()}


def to_bfloat16(values):
    """Rounds to nearest even."""
    floats = np.asarray(values, np.float32)
    bits = floats.view(np.uint32).astype(np.uint64)
    rounded = np.where(np.isnan(floats), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    return rounded.astype(np.uint16).view(bfloat16)


def from_bfloat16(array):
    return np.asarray(array["bfloat16"].astype(np.uint32) << 16, np.uint32).view(np.float32)


def dtype_number(dtype):
    """The TF_DataType of a NumPy dtype, of bytes or str, or of a number that already is one."""
    if isinstance(dtype, int):
        return dtype
    return STRING if np.dtype(dtype).kind in "OSU" else NUMBERS[np.dtype(dtype)]


def as_array(value):
    """Python's own ints and floats become int32 and float32, as in TensorFlow."""
    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        items = np.array(value, object)
        return np.array([x.encode() if isinstance(x, str) else x for x in items.flat], object).reshape(items.shape)
    is_typed = isinstance(value, np.ndarray | np.generic)
    return array if is_typed else array.astype({"i": np.int32, "f": np.float32}.get(array.dtype.kind, array.dtype))


@Deallocator
def _free_strings(data, length, _):
    for offset in range(0, length, STRING_BYTES):
        tf.TF_StringDealloc(data + offset)
    _LENT.pop(data)


_LENT = {}


def new_tensor(value):
    array = as_array(value)
    dims = array_of(c.c_int64, array.shape)
    if array.dtype != object:
        tensor = tf.TF_AllocateTensor(dtype_number(array.dtype), dims, array.ndim, array.nbytes)
        c.memmove(tf.TF_TensorData(tensor), array.tobytes(), array.nbytes)
        return tensor
    elements = c.create_string_buffer(array.size * STRING_BYTES + 1)
    data = c.addressof(elements)
    _LENT[data] = elements
    for i, text in enumerate(array.flat):
        tf.TF_StringCopy(data + i * STRING_BYTES, text, len(text))
    return tf.TF_NewTensor(STRING, dims, array.ndim, data, array.size * STRING_BYTES, _free_strings, None)


def take_tensor(tensor):
    """Reads and deletes it."""
    dtype, data, count = DTYPES[tf.TF_TensorType(tensor)], tf.TF_TensorData(tensor), tf.TF_TensorElementCount(tensor)
    shape = [tf.TF_Dim(tensor, axis) for axis in range(tf.TF_NumDims(tensor))]
    if dtype.kind == "O":
        elements = (data + i * STRING_BYTES for i in range(count))
        array = np.array([c.string_at(tf.TF_StringGetDataPointer(e), tf.TF_StringGetSize(e)) for e in elements], object)
    else:
        array = np.frombuffer(bytearray(c.string_at(data, count * dtype.itemsize)), dtype)
    tf.TF_DeleteTensor(tensor)
    return array.reshape(shape)
