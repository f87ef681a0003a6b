"""Prints src/proto/op_schemas.txt, from the op list of a TensorFlow C library.

    python3 tools/generate_op_schemas.py PATH/TO/libtensorflow.so > src/proto/op_schemas.txt

src/proto/op_schemas.cc describes the format, and reads it.
"""

import argparse
import ctypes
import struct
from collections.abc import Callable
from urllib.parse import quote

from wire_format import Message

DTYPES = (
    "invalid float32 float64 int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8 qint32 bfloat16 "
    "qint16 quint16 uint16 complex128 float16 resource variant uint32 uint64 float8_e5m2 float8_e4m3fn "
    "float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz int4 uint4"
)
FLAGS = {16: "aggregate", 17: "stateful", 18: "commutative", 19: "uninitialized_input", 21: "distributed"}


class Buffer(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p), ("length", ctypes.c_size_t)]


def dtype_text(number: int) -> str:
    return DTYPES.split()[number]


def float_text(value: float) -> str:
    """The shortest text that reads back as the same float32."""
    candidates = (repr(float(f"{value:.{digits}g}")) for digits in range(1, 10))
    return next(text for text in candidates if struct.pack("f", float(text)) == struct.pack("f", value))


def shape_text(shape: Message) -> str:
    return "?" if shape.number(3) else "(" + "x".join(str(dim.number(1)) for dim in shape.messages(2)) + ")"


def tensor_text(tensor: Message) -> str:
    if set(tensor.fields) - {1, 2, 7}:
        raise ValueError("only tensors of small integers can be written as defaults")
    parts = [dtype_text(tensor.number(1)), shape_text(tensor.message(2)), *map(str, tensor.packed_ints(7))]
    return ";".join(parts)


# By attr type: its field in an AttrValue and in a list alike, and how to write one value.
SPELLINGS: dict[str, tuple[int, Callable[..., str]]] = {
    "string": (2, lambda value: '"' + quote(value, safe="/") + '"'),
    "int": (3, str),
    "float": (4, float_text),
    "bool": (5, lambda value: "true" if value else "false"),
    "type": (6, dtype_text),
    "shape": (7, lambda value: shape_text(Message(value))),
    "tensor": (8, lambda value: tensor_text(Message(value))),
    "func": (9, lambda value: Message(value).text(1)),
}


def values_text(kind: str, value: Message) -> str:
    field, spell = SPELLINGS[kind]
    is_list = 1 in value
    holder = value.message(1) if is_list else value
    if kind == "float":
        return ",".join(map(spell, holder.floats(field)))
    is_packed = is_list and kind in ("int", "bool", "type")
    return ",".join(map(spell, holder.packed_ints(field) if is_packed else holder.all(field)))


def attr_text(attr: Message) -> str:
    kind = attr.text(2).removeprefix("list(").removesuffix(")")
    text = f"{attr.text(1)}:{attr.text(2)}"
    if attr.number(5):
        text += f">{attr.number(6)}"
    if 7 in attr:
        text += "{" + values_text(kind, attr.message(7)) + "}"
    if 3 in attr:
        default = values_text(kind, attr.message(3))
        text += "=" + (default if kind == attr.text(2) else f"[{default}]")
    return text


def arg_text(arg: Message) -> str:
    dtype = f"${arg.text(4)}" if 4 in arg else f"@{arg.text(6)}" if 6 in arg else dtype_text(arg.number(3))
    length = f"{arg.text(5)}*" if 5 in arg else ""
    return f"{arg.text(1)}:{'&' * arg.number(16)}{length}{dtype}"


def op_line(op: Message) -> str:
    flags = [name for field, name in FLAGS.items() if op.number(field)]
    if 8 in op:
        flags.append(f"deprecated={op.message(8).number(1)}")
    inputs, outputs = (map(arg_text, op.messages(field)) for field in (2, 3))
    return " ".join([op.text(1), "|", *inputs, "|", *outputs, "|", *map(attr_text, op.messages(4)), "|", *flags])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library")
    get_ops = ctypes.CDLL(parser.parse_args().library).TF_GetAllOpList
    get_ops.restype = ctypes.POINTER(Buffer)
    buffer = get_ops().contents
    for op in sorted(Message(ctypes.string_at(buffer.data, buffer.length)).messages(1), key=lambda op: op.raw(1)):
        print(op_line(op))


if __name__ == "__main__":
    main()
