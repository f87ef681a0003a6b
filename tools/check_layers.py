#!/usr/bin/env python3
"""Checks that each layer under src/ includes only itself and the layers before it in CMakeLists.txt."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def main() -> None:
    lists = re.findall(r"foreach\((?:layer|module) ([^)]*)\)", (ROOT / "CMakeLists.txt").read_text())
    layers = " ".join(lists).split()
    faults = [
        f"{path.relative_to(ROOT)}: {layer} must not include {included}"
        for position, layer in enumerate(layers)
        for path in sorted((ROOT / "src" / layer).rglob("*.[ch]*"))
        for included in re.findall(r'#include "(\w+)/', path.read_text())
        if included in layers[position + 1 :]
    ]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
