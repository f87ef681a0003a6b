"""From whatever a caller gives to a NumPy array. The native module takes plain arrays of numbers itself."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _refuse_masks(value: Any) -> None:
    if "numpy.ma" in sys.modules and np.ma.is_masked(value):
        raise ValueError("it has masked elements, and a tensor has no mask; use its filled method")


def as_objects(value: Any) -> NDArray[Any]:
    """For strings. NumPy's own string dtypes would drop trailing NULs, and spell out the numbers in a list."""
    _refuse_masks(value)
    return np.asarray(bytes(value) if isinstance(value, bytearray | memoryview) else value, dtype=object)


def as_numbers(value: Any) -> NDArray[Any]:
    _refuse_masks(value)
    # A library that has both knows best how to make an array, from a device's memory too.
    has_only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    array = np.from_dlpack(value) if has_only_dlpack else np.asarray(value)
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind == "O":
        array = _from_objects(array)
    if array.dtype.kind not in "biufc":
        raise ValueError(f"it takes numbers, but was given {'text' if array.dtype.kind in 'SUT' else array.dtype}")
    return array


def _from_objects(objects: NDArray[Any]) -> NDArray[Any]:
    for item in objects.flat:
        if not isinstance(item, int | float | complex | np.number | np.bool_):
            raise ValueError(f"it takes numbers, but was given {type(item).__name__}")
    array = np.array(objects.tolist()).reshape(objects.shape)
    for given, held in zip(objects.flat, array.flat, strict=True):
        if isinstance(given, int | np.integer) and (array.dtype.kind == "O" or int(given) != held.item()):
            raise ValueError("no dtype holds all of its integers")
    return array
