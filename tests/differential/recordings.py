"""The reference's answers to a few cases, one JSON line each, in a file for each family."""

import json
from pathlib import Path

import numpy as np
from millrace_testing import bfloat16

FOLDER = Path(__file__).with_name("recorded")


def _encode(array):
    array = np.asarray(array)
    if array.dtype == object:
        name, values = "object", [text.decode("latin-1") for text in array.flat]
    elif array.dtype == bfloat16:
        name, values = "bfloat16", array["bfloat16"].ravel().tolist()
    else:
        parts = array.ravel().view(array.real.dtype)
        # By way of str, a float32 keeps only the digits that it has.
        name, values = array.dtype.name, [float(str(x)) for x in parts] if parts.dtype.kind == "f" else parts.tolist()
    return {"dtype": name, "shape": array.shape, "values": values}


def _decode(entry):
    if "dtype" not in entry:
        return entry
    name, values = entry["dtype"], entry["values"]
    if name == "object":
        array = np.array([text.encode("latin-1") for text in values], object)
    elif name == "bfloat16":
        array = np.array(values, np.uint16).view(bfloat16)
    else:
        array = np.array(values, np.zeros(0, name).real.dtype).view(name)
    return array.reshape(entry["shape"])


def write(family, entries):
    """Each entry has a generator, a seed and a result."""
    FOLDER.mkdir(exist_ok=True)
    lines = (json.dumps(entry, default=_encode, separators=(",", ":")) + "\n" for entry in entries)
    (FOLDER / f"{family}.jsonl").write_text("".join(lines))


def read_all():
    lines = (line for path in sorted(FOLDER.glob("*.jsonl")) for line in path.read_text().splitlines())
    return [json.loads(line, object_hook=_decode) for line in lines]
