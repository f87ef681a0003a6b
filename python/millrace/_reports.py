"""What the debugger and the profiler give back."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Finding(NamedTuple):
    """Where NaNs or infinities began."""

    node: str
    op: str
    iterations: tuple[int, ...]
    """Of the loops around the node, outermost first, counted from 0."""
    is_made: bool
    """Whether the node worked them out. Otherwise they came in with a weight, a constant, an input or a file."""
    headline: str


class Layer(NamedTuple):
    """The floats that the nodes of one name scope made. The range is that of the finite ones."""

    name: str
    least: float
    most: float
    nans: int
    infinities: int


class Diagnosis(NamedTuple):
    """The result of `debug`. Print it for the whole story."""

    finding: Finding | None
    """The first NaN or infinity that did harm, or None if the call was healthy."""
    harmless: list[Finding]
    """Without a finding: those that look intended, such as an attention mask."""
    layers: list[Layer]
    """In the order in which they first ran."""
    text: str

    def __repr__(self) -> str:
        return self.text


class Watched(NamedTuple):
    """One output of one execution of a node."""

    node: str
    op: str
    iterations: tuple[int, ...]
    """Of the loops around the node, outermost first, counted from 0."""
    output: int
    value: NDArray[Any]


class Kernel(NamedTuple):
    """One fused kernel. Its amounts are means for one run."""

    kind: str
    nodes: tuple[str, ...]
    calls: float
    seconds: float
    flops: float
    bytes: float


class Profile(NamedTuple):
    """The result of `profile`. Print it for a table of the slowest kernels."""

    runs: int
    kernels: list[Kernel]
    """The slowest first."""
    trace: str
    """The last run as JSON in the Trace Event format, which Perfetto opens."""
    text: str

    def __repr__(self) -> str:
        return self.text
