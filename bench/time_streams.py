"""Times the library in MILLRACE_LIBRARY on the public models, and on inputs that differ from call to call.

time_streams.py public FOLDER SECONDS
time_streams.py lengths|inputs FOLDER CALLS
"""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import check_models
import numpy as np
from millrace_testing import dtype_number
from millrace_testing.models import signature_of
from timing import Figures, finish, peak_mb, sample
from wire_format import Message

import capi

Feeds = dict[str, np.ndarray]
RNG = np.random.default_rng(0)


def time_public(folder: Path, seconds: float) -> Figures:
    check_models.TIMED_SECONDS = seconds
    verdict = check_models.check(os.environ["MILLRACE_LIBRARY"], folder, timed=True)
    if verdict.fault:
        sys.exit(verdict.fault)
    return {"ms": verdict.steady_ms, "cold_ms": verdict.first_ms}


def time_stream(model: check_models.Model, fetches: list[str], stream: Iterable[Feeds]) -> Figures:
    """The total time inside TF_SessionRun, the first call included."""
    total_ms, answer = 0.0, []
    for feeds in stream:
        run = {"feeds": {name: as_tensor(x) for name, x in feeds.items()}, "fetches": fetches, "targets": []}
        outputs, [spent] = model.run(run)
        total_ms += spent
        answer += [value for y in map(capi.to_array, outputs) if y.dtype.kind == "f" for value in sample(y, 4)]
    return {"ms": total_ms, "peak_mb": peak_mb(), "answer": answer}


def as_tensor(x: np.ndarray) -> dict:
    data = [*map(capi.encode, x)] if x.dtype == object else capi.encode(x.tobytes())
    return {"dtype": dtype_number(x.dtype), "shape": x.shape, "data": data}


def load(folder: Path, kind: str = "saved_model") -> check_models.Model:
    return check_models.Model(capi.Library(os.environ["MILLRACE_LIBRARY"]), folder, kind, ["serve"])


def time_lengths(folder: Path, calls: int) -> Figures:
    meta_graph = Message((folder / "saved_model.pb").read_bytes()).raw(2)
    names, width = signature_of(meta_graph, "serving_default"), [64] if folder.name.startswith("lstm") else []
    stream = ({names["x"]: RNG.random([1, length, *width], np.float32)} for length in RNG.permutation(calls) + 1)
    return time_stream(load(folder), [names["y"]], stream)


def some_examples(recorded: list[np.ndarray]) -> np.ndarray:
    return RNG.choice(np.concatenate(recorded), RNG.integers(1, 33))


def some_text(recorded: list[np.ndarray]) -> np.ndarray:
    lines = np.array(b"\n".join(np.concatenate(recorded)).splitlines(), object)
    return np.array([b"\n".join(RNG.choice(lines, RNG.integers(3, 200)))], object)


def some_crop(recorded: list[np.ndarray]) -> np.ndarray:
    image = recorded[RNG.integers(len(recorded))]
    top, left, bottom, right = RNG.integers(1, 12, 4)
    return image[top:-bottom, left:-right]


# Each makes a new value for the model's first feed out of the recorded ones.
VARIATIONS: dict[str, Callable[[list[np.ndarray]], np.ndarray]] = {
    "tfx_taxi": some_examples,
    "guesslang": some_text,
    "mtcnn": some_crop,
}


def time_inputs(folder: Path, calls: int) -> Figures:
    case = check_models.read_case(folder)
    recorded = [{name: capi.to_array(x) for name, x in run["feeds"].items()} for run in case["runs"]]
    varied, vary = next(iter(recorded[0])), VARIATIONS[folder.name]
    stream = (recorded[0] | {varied: vary([feeds[varied] for feeds in recorded])} for _ in range(calls))
    return time_stream(load(folder, case["kind"]), [*case["runs"][0]["fetches"]], stream)


def main(job: str, folder: str, amount: str) -> None:
    if job == "public":
        finish(time_public(Path(folder), float(amount)))
    finish({"lengths": time_lengths, "inputs": time_inputs}[job](Path(folder), int(amount)))


if __name__ == "__main__":
    main(*sys.argv[1:])
