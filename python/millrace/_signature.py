"""One way to call a model."""

from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from numpy.typing import NDArray

from . import _native
from ._reports import Diagnosis, Finding, Kernel, Layer, Profile, Watched
from .errors import InvalidArgumentError

Outputs = dict[str, NDArray[Any]]


class TensorSpec(NamedTuple):
    """An input or an output."""

    dtype: str
    """As TensorFlow spells it: "float32", "int64", "string"."""
    shape: tuple[int | None, ...] | None
    """None stands for an unknown size, or an unknown rank."""
    tensor: str = ""
    """Its name in the graph."""
    has_default: bool = False
    """Whether the input may be left out."""

    def __repr__(self) -> str:
        sizes = ["..."] if self.shape is None else ["?" if size is None else str(size) for size in self.shape]
        return f"{self.dtype}[{', '.join(sizes)}]{' = ...' if self.has_default else ''}"


def _by_name(described: Iterable[tuple[Any, ...]]) -> Mapping[str, TensorSpec]:
    return MappingProxyType({name: TensorSpec(*fields) for name, *fields in described})


def as_names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


class Signature:
    """A function from named inputs to named outputs. Get one from `Model.signatures` or from `cut`.

    It keeps its model alive, and many threads may call it at once.
    """

    name: str
    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]

    def __init__(self, function: _native.Function, recipe: tuple[Callable[..., "Signature"], tuple[Any, ...]]) -> None:
        self._function, self._recipe = function, recipe
        self.name, self.inputs, self.outputs = function.name, _by_name(function.inputs), _by_name(function.outputs)

    def __call__(self, /, *args: Any, **inputs: Any) -> Outputs:
        """Runs it, and returns new arrays by output name.

        Give the inputs as keywords, or as one mapping where their names are no identifiers. A lone input needs no
        name. Each may be an array, anything with the buffer protocol or DLPack, a list, a number, str or bytes.
        Floats are rounded to the input's dtype; any other change of a value is an `InvalidArgumentError`.
        """
        try:
            return self._function.call(args, inputs)
        except InvalidArgumentError as error:
            raise self._explained(error) from None

    def cut(self, inputs: str | Iterable[str] = (), outputs: str | Iterable[str] = ()) -> "Signature":
        """A signature between any of the graph's tensors, which computes only what its outputs need.

        Each name is one of this signature's, or a tensor's, as in "conv/Relu:0". The result takes `inputs`, and those
        of this signature that are still needed. Without `outputs`, it has this signature's.
        """
        names = as_names(inputs), as_names(outputs)
        return Signature(self._explaining(self._function.cut, *names), (Signature.cut, (self, *names)))

    def unsupported_ops(self) -> list[str]:
        """The ops that a call could need, and that Millrace has no kernel for."""
        return self._function.unsupported_ops()

    def debug(self, /, *args: Any, **inputs: Any) -> Diagnosis:
        """Runs it node by node, to find the first that makes a harmful NaN or infinity."""
        finding, harmless, layers, text = self._explaining(self._function.debug, args, inputs)
        return Diagnosis(
            finding and Finding(*finding),
            [Finding(*fields) for fields in harmless],
            [Layer(*fields) for fields in layers],
            text.rstrip(),
        )

    def watch(self, pattern: str, /, *args: Any, **inputs: Any) -> list[Watched]:
        """Runs it, and returns the outputs of each node whose name has a match of the regular expression."""
        return [Watched(*fields) for fields in self._explaining(self._function.watch, pattern, args, inputs)]

    def profile(self, /, *args: Any, seconds: float = 1.0, **inputs: Any) -> Profile:
        """Runs it again and again for `seconds`, and times each fused kernel. Missing inputs are made up."""
        runs, kernels, trace, text = self._explaining(self._function.profile, float(seconds), args, inputs)
        slowest = sorted((Kernel(*fields) for fields in kernels), key=lambda kernel: -kernel.seconds)
        return Profile(runs, slowest, trace, text.rstrip())

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {spec!r}" for name, spec in side.items()) for side in (self.inputs, self.outputs)
        )
        return f"{self.name}({inputs}) -> {{{outputs}}}"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe

    def _explained(self, error: InvalidArgumentError) -> InvalidArgumentError:
        return InvalidArgumentError(f"{error}\n  in {self!r}")

    def _explaining(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except InvalidArgumentError as error:
            raise self._explained(error) from None
