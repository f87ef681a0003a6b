#!/usr/bin/env python3
"""Checks that TensorFlow's own DebugDumpDir reads what Millrace dumps.

tools/check_debug_dumps.py PYTHON_WITH_TENSORFLOW
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def dump(folder: str) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests/python"))
    from millrace_testing import Graph, Session
    from wire_format import encode

    inner, graph = Graph(), Graph()
    argument = inner.placeholder()
    function = inner.to_function("root", [argument], [inner.op("Identity", inner.op("Sqrt", argument, name="sqrt"))])
    x = graph.placeholder(name="x")
    root = graph.op("PartitionedCall", [x], Tout=[np.float32], f=function, name="layer/call")
    [last] = graph.while_loop(
        lambda g, i: g.op("Less", i, np.int32(3)),
        lambda g, i: [g.op("AddV2", i, np.int32(1), name="next")],
        [np.int32(0)],
    )
    text = graph.op("AsString", last, name="text")
    watch = {1: "*", 2: -1, 3: ["DebugIdentity", "DebugNanCount", "DebugNumericSummary"], 4: f"file://{folder}"}
    Session(graph).run([root, text], {x: np.array([4, -1], np.float32)}, options=encode({6: {4: watch, 10: 7}}))


def read(folder: str) -> None:
    from tensorflow.python.debug.lib import debug_data

    dumps = debug_data.DebugDumpDir(folder, validate=True)
    np.testing.assert_equal(dumps.get_tensors("layer/call", 0, "DebugIdentity"), [[2, np.nan]])
    np.testing.assert_equal(dumps.get_tensors("layer/call/sqrt", 0, "DebugNanCount"), [[1]])
    np.testing.assert_equal(dumps.get_tensors("x", 0, "DebugNumericSummary")[0][8:11], [-1, 4, 1.5])
    np.testing.assert_equal(dumps.get_tensors("while/body/next", 0, "DebugIdentity"), [1, 2, 3])
    assert dumps.get_tensors("text", 0, "DebugIdentity") == [b"3"]
    assert dumps.find(debug_data.has_inf_or_nan)[0].node_name == "layer/call/sqrt"
    assert dumps.node_inputs("layer/call") == ["x"]
    assert (dumps.core_metadata.global_step, dumps.core_metadata.input_names) == (7, ["x:0"])
    print(f"DebugDumpDir read and validated {dumps.size} dumps")


def main() -> None:
    match sys.argv[1:]:
        case ["--read", folder]:
            read(folder)
        case [python]:
            with tempfile.TemporaryDirectory() as folder:
                dump(folder)
                sys.exit(subprocess.run([python, __file__, "--read", folder]).returncode)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
