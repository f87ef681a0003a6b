#!/usr/bin/env python3
"""Runs what export.py wrote through the C ABI, and compares with TensorFlow's answers. Needs only NumPy.

The library is the one in MILLRACE_LIBRARY, or else the one in build/lib.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path += [str(Path(__file__).parents[2] / "tests" / folder) for folder in ("python", "differential")]

from cases import difference  # noqa: E402
from millrace_testing import StatusError, take_buffer, tf  # noqa: E402
from millrace_testing.models import load_saved_model, signature_of  # noqa: E402

# Rounding errors grow through the hundreds of layers of an application.
APPLICATION_TOLERANCE = 2e-3


def fault_of(folder: Path) -> str | None:
    arrays = {key: x.astype(object) if x.dtype.kind == "S" else x for key, x in np.load(folder / "arrays.npz").items()}
    meta_graph = tf.TF_NewBuffer()
    session = load_saved_model(folder, meta_graph=meta_graph)
    tensors = {
        key: session.graph[name] for key, name in signature_of(take_buffer(meta_graph), "serving_default").items()
    }
    outputs = [key for key in arrays if key.startswith("y")]
    got = session.run([tensors[key] for key in outputs], {tensors[key]: arrays[key] for key in arrays.keys() - outputs})
    tolerance = APPLICATION_TOLERANCE if folder.name.startswith("applications.") else None
    return difference(got, [arrays[key] for key in outputs], tolerance)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], help="only the samples whose names match")
    options = parser.parse_args()
    folders = sorted({x.parent for pattern in options.patterns for x in options.folder.glob(f"{pattern}/arrays.npz")})
    agreed = 0
    for folder in folders:
        try:
            fault = fault_of(folder)
        except StatusError as error:
            fault = str(error)
        if fault:
            print(f"{folder.name}: {fault:.400}", flush=True)
        agreed += not fault
    print(f"{agreed} of {len(folders)} samples agree")
    sys.exit(agreed == 0 or agreed < len(folders))


if __name__ == "__main__":
    main()
