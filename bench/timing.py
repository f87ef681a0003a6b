"""What the timers in Python share. Each runs in a process of its own, and prints its figures as JSON."""

import json
import os
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

# "ms", and perhaps "cold_ms", "peak_mb" and "answer".
Figures = dict[str, Any]


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def median_ms(timed_call: Callable[[], float], seconds: float) -> float:
    """The first fifth of the calls warm up."""
    times: list[float] = []
    end = time.perf_counter() + 1.25 * seconds
    while len(times) < 4 or time.perf_counter() < end:
        times.append(timed_call())
    return statistics.median(times[1 + len(times) // 5 :])


def shared_ms(calls: list[Callable[[], object]], seconds: float) -> float:
    """Wall time over the calls finished in it, with a thread for each of `calls`."""
    start = time.perf_counter()

    def calls_per_second(call: Callable[[], object]) -> float:
        count = 0
        while time.perf_counter() < start + seconds:
            call()
            count += 1
        return count / (time.perf_counter() - start)

    with ThreadPoolExecutor(len(calls)) as pool:
        return 1e3 / sum(pool.map(calls_per_second, calls))


def peak_mb() -> float:
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1024


def sample(array: np.ndarray, count: int = 256) -> list[float]:
    """Elements from places that depend only on the size, for comparison between processes."""
    picked = array.ravel()[np.random.default_rng(array.size).integers(array.size or 1, size=min(count, array.size))]
    return [*map(float, picked.real), *map(float, picked.imag if picked.dtype.kind == "c" else [])]


def finish(figures: Figures) -> NoReturn:
    print(json.dumps(figures), flush=True)
    os._exit(0)  # Some peers are slow to shut down.
