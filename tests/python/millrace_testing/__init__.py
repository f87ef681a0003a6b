"""Drives libtensorflow through its C ABI: the one in MILLRACE_LIBRARY, or else the one in build/lib.

assert run_op("MatMul", a, b, transpose_a=True).shape == (3, 4)

g = Graph()
x = g.placeholder(np.float32, [None, 2])
y = g.op("AddV2", x, np.float32(1))
Session(g).run(y, {x: np.ones((3, 2), np.float32)})

with raises(Code.INVALID_ARGUMENT, "Incompatible shapes"):
    run_op("AddV2", np.zeros(2), np.zeros(3))
"""

import sys
from pathlib import Path

# For wire_format, so that a script needs only tests/python on its path.
sys.path.append(str(Path(__file__).parents[3] / "tools"))

from .graph import Function, Graph, Operation, Output, Session, encode_attr, run_op, schema  # noqa: E402
from .library import Code, Port, StatusError, array_of, checked, lend_buffer, raises, read_buffer, take_buffer, tf  # noqa: E402
from .tensors import (
    RESOURCE,
    STRING,
    VARIANT,
    bfloat16,
    dtype_number,
    from_bfloat16,
    new_tensor,
    take_tensor,
    to_bfloat16,
)  # noqa: E402

__all__ = [
    "RESOURCE",
    "STRING",
    "VARIANT",
    "Code",
    "Function",
    "Graph",
    "Operation",
    "Output",
    "Port",
    "Session",
    "StatusError",
    "array_of",
    "bfloat16",
    "checked",
    "dtype_number",
    "encode_attr",
    "from_bfloat16",
    "lend_buffer",
    "new_tensor",
    "raises",
    "read_buffer",
    "run_op",
    "schema",
    "take_buffer",
    "take_tensor",
    "tf",
    "to_bfloat16",
]
