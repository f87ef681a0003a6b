"""Writes a seeded sample of a conformance corpus, with a few cases of every op, for a device that compiles slowly."""

import argparse
import collections
import json
import lzma
import random
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a .jsonl.xz file")
    parser.add_argument("sample", type=Path)
    parser.add_argument("--per-op", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    by_op = collections.defaultdict(list)
    with lzma.open(arguments.corpus, "rt") as lines:
        for line in lines:
            by_op[json.loads(line)["op"]].append(line)
    choices = random.Random(arguments.seed)
    with lzma.open(arguments.sample, "wt", preset=0) as sample:
        for cases in by_op.values():
            sample.writelines(choices.sample(cases, min(arguments.per_op, len(cases))))


if __name__ == "__main__":
    main()
