#!/usr/bin/env python3
"""Runs clang-tidy on the C++ sources of a build folder, skipping those that have passed as they now stand."""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE_FOLDERS = [ROOT / "src", ROOT / "include", ROOT / "tests", ROOT]


@cache
def direct_includes(path: Path) -> list[Path]:
    names = re.findall(r'#include "([^"]+)"', path.read_text())
    return [folder / name for name in names for folder in [path.parent, *INCLUDE_FOLDERS] if (folder / name).is_file()]


def fingerprint(source: Path) -> str:
    """Changes with the file, the project's headers that it includes, and the checks."""
    files = [source]
    for path in files:
        files += [header for header in dict.fromkeys(direct_includes(path)) if header not in files]
    return hashlib.sha256(b"".join(path.read_bytes() for path in [*files, ROOT / ".clang-tidy"])).hexdigest()


def flags_by_source(build: Path) -> dict[Path, list[str]]:
    listing = subprocess.run(["ninja", "-C", build, "-t", "compdb"], check=True, capture_output=True).stdout
    # Only these: clang reads neither GCC's precompiled headers nor all of its options.
    wanted = re.compile(r"(?<= )(?:-isystem \S+|-[ID]\S+|-std=\S+)")
    found = {(build / entry["file"]).resolve(): entry["command"] for entry in json.loads(listing) if entry["command"]}
    return {
        source: shlex.split(" ".join(wanted.findall(command)))
        for source, command in found.items()
        if source.suffix == ".cc" and source.is_relative_to(ROOT) and not source.is_relative_to(build)
    }


def passes(source: Path, flags: list[str], stamps: Path) -> bool:
    stamp = stamps / fingerprint(source)
    if stamp.exists():
        return True
    done = subprocess.run(["clang-tidy", "--quiet", source, "--", *flags], capture_output=True, text=True, check=False)
    if done.returncode:
        print(done.stdout or done.stderr, flush=True)
    else:
        stamp.touch()
    return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=lambda text: Path(text).resolve())
    parser.add_argument("files", nargs="*", type=lambda text: Path(text).resolve(), help="default: all")
    arguments = parser.parse_args()
    flags, stamps = flags_by_source(arguments.build), arguments.build / "tidy"
    stamps.mkdir(exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        verdicts = list(threads.map(lambda source: passes(source, flags[source], stamps), arguments.files or flags))
    print(f"clang-tidy: {sum(verdicts)} of {len(verdicts)} files are clean")
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
