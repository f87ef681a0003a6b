"""What a family of differential tests is written with. A family is any other module here that has generators.

@generator
def sums(r):                         # Called many times, each with a Random of its own seed.
    x = r.array(r.shape(), r.pick(*NUMBERS))
    return call("Sum", x, np.int32(0), keep_dims=r.flip())

@generator(recorded=2)               # run.py --record keeps two answers, which pytest replays.
def counters(r):
    def run(g):                      # Gets a fresh Graph, and returns arrays, or nested lists of them.
        ...
        return [session.run(count), attempt(session.run, overflow)]
    return steps("CountUpTo", run).within(1e-3)
"""

import dataclasses
import importlib
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from millrace_testing import Graph, StatusError, bfloat16, from_bfloat16, run_op, to_bfloat16

WIDE_FLOATS = [np.float32, np.float64]
FLOATS = [np.float32, np.float32, np.float64, np.float16, bfloat16]
COMPLEXES = [np.complex64, np.complex128]
INDICES = [np.int32, np.int64]
INTEGERS = [*INDICES, np.int8, np.int16, np.uint8, np.uint16, np.uint32, np.uint64]
REALS = FLOATS + INTEGERS
NUMBERS = REALS + COMPLEXES

# Relative to the element, plus a tenth of that relative to the largest one.
TOLERANCES = {"float32": 1e-4, "complex64": 1e-4, "float64": 1e-9, "complex128": 1e-9, "float16": 1e-2}
BFLOAT16_TOLERANCE = 5e-2


def convert(values, dtype):
    """NumPy's astype, and to bfloat16 too."""
    return to_bfloat16(values) if np.dtype(dtype) == bfloat16 else np.asarray(values).astype(dtype)


class Random(np.random.RandomState):
    """NumPy never changes this generator's stream, so recorded answers stay valid."""

    def __init__(self, name, seed, largest=None):
        super().__init__([zlib.crc32(name.encode()), seed])
        # For a generator that takes its ops in turn, so that the first few cases cover them all.
        self.seed_number = seed
        self.largest = largest

    def pick(self, *choices):
        return choices[self.randint(len(choices))]

    def flip(self, probability=0.5):
        return bool(self.rand() < probability)

    def size(self, most=70, least=0):
        """Mostly small, sometimes anything up to `most`, and seldom zero."""
        most = min(most, self.largest or most)
        return 0 if least == 0 and self.flip(0.04) else self.randint(max(least, 1), 1 + self.pick(min(most, 5), most))

    def shape(self, rank=None, most=70, least=0, elements=30_000):
        """`rank` is a number, a (least, most) pair, or None for 0 to 4."""
        low, high = rank if isinstance(rank, tuple) else (0, 4) if rank is None else (rank, rank)
        dims = [self.size(most, least) for _ in range(self.randint(low, high + 1))]
        while np.prod(dims) > elements:
            dims[np.argmax(dims)] //= 2
        return dims

    def array(self, shape, dtype=np.float32, low=-4, high=4):
        """Uniform in [low, high], as far as the dtype reaches. Bools and short strings (dtype bytes) too."""
        kind = np.dtype(dtype).kind
        if kind in "OSU":
            words = [bytes(self.randint(97, 100, self.pick(0, 1, 2, 30)).tolist()) for _ in range(int(np.prod(shape)))]
            return np.array(words, object).reshape(shape)
        if kind in "biu":
            least, most = (0, 1) if kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            return convert(self.randint(max(low, least), min(high, most) + 1, tuple(shape), np.int64), dtype)
        values = self.uniform(low, high, tuple(shape))
        return convert(values + 1j * self.uniform(low, high, tuple(shape)) if kind == "c" else values, dtype)

    def sprinkled(self, array, values=(np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0)):
        """A copy with a tenth of the elements replaced by some of `values`."""
        return np.where(
            self.uniform(size=array.shape) < 0.1, convert(self.choice(values, array.shape), array.dtype), array
        )


def attempt(function, *arguments, **options):
    """Its result, or the name of the status code that it failed with."""
    try:
        return function(*arguments, **options)
    except StatusError as error:
        return error.code.name


@dataclasses.dataclass
class Case:
    description: str
    run: Callable[[], object]
    tolerance: float | None = None

    def within(self, tolerance):
        """Raises the tolerance for floats, where the problem's conditioning calls for it."""
        return dataclasses.replace(self, tolerance=tolerance)


def describe(value):
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(describe, value))}]"
    if not isinstance(value, np.ndarray | np.generic):
        return getattr(value, "__name__", repr(value))
    is_bfloat16 = value.dtype == bfloat16
    text = f"{'bfloat16' if is_bfloat16 else value.dtype}{list(value.shape)}"
    return f"{text}={(from_bfloat16(value) if is_bfloat16 else value).tolist()}" if value.size <= 4 else text


def call(op, /, *inputs, **attrs):
    """One op, with the arguments of run_op."""
    arguments = [*map(describe, inputs), *(f"{name}={describe(value)}" for name, value in attrs.items())]
    return Case(f"{op}({', '.join(arguments)})", lambda: run_op(op, *inputs, **attrs))


def steps(description, run):
    return Case(description, lambda: run(Graph()))


@dataclasses.dataclass
class Generator:
    name: str
    function: Callable[[Random], Case]
    recorded: int
    # A limit on sizes in the recorded cases, which keeps their file small.
    largest: int | None

    def case(self, seed):
        return self.function(Random(self.name, seed, self.largest if seed < self.recorded else None))


GENERATORS = {}


def generator(function=None, *, recorded=0, largest=None):
    if function is None:
        return lambda function: generator(function, recorded=recorded, largest=largest)
    name = f"{function.__module__}.{function.__name__}"
    GENERATORS[name] = Generator(name, function, recorded, largest)
    return function


def load_generators():
    for path in sorted(Path(__file__).parent.glob("*.py")):
        if path.stem != "run" and not path.stem.startswith("test_"):
            importlib.import_module(path.stem)
    return GENERATORS


def difference(got, want, tolerance=None):
    """Says how two results differ, or returns None."""
    if isinstance(got, list | tuple) and isinstance(want, list | tuple) and len(got) == len(want):
        found = (difference(a, b, tolerance) for a, b in zip(got, want, strict=True))
        return next((f"[{i}] {text}" for i, text in enumerate(found) if text), None)
    if isinstance(got, np.ndarray | np.generic) and isinstance(want, np.ndarray | np.generic):
        if (got.dtype, got.shape) == (want.dtype, want.shape):
            return _element_difference(np.ravel(got), np.ravel(want), tolerance)
    elif type(got) is type(want) and not isinstance(got, list | tuple) and got == want:
        return None
    return f"got {describe(got)}, want {describe(want)}"


def _element_difference(got, want, tolerance):
    usual = TOLERANCES.get(want.dtype.name)
    if want.dtype == bfloat16:
        got, want, usual = from_bfloat16(got), from_bfloat16(want), BFLOAT16_TOLERANCE
    if usual is None:
        same = got == want
    else:
        tolerance, got, want = max(usual, tolerance or 0), got.astype(complex), want.astype(complex)
        largest = np.abs(want[np.isfinite(want)]).max(initial=1e-2)
        with np.errstate(all="ignore"):
            same = np.isclose(got, want, tolerance, tolerance * largest / 10, equal_nan=True)
        got, want = np.real_if_close(got, 2), np.real_if_close(want, 2)
    wrong = np.flatnonzero(~same)
    return f"{wrong.size} wrong; element {wrong[0]} is {got[wrong[0]]}, want {want[wrong[0]]}" if wrong.size else None
