"""Modules of HLO text."""

from collections.abc import Iterable, Sequence
from typing import Any

from . import _native
from ._model import thread_count
from ._signature import TensorSpec
from .errors import InvalidArgumentError

_MOST_REPLICAS = 1024


class HloModule:
    """A compiled module of HLO text, as `jax.jit(f).lower(*arguments).as_text("hlo")` gives it.

    Args:
        text: The module. An error in it is reported with its line and column.
        replicas: How many copies run together, and meet in its collectives.
        threads: How many threads the replicas share. By default, one for each available core.
        device: That of the first replica.
    """

    parameters: tuple[Any, ...]
    """A `TensorSpec` for each array, and a tuple for each tuple."""
    result: Any
    """Likewise."""
    replicas: int

    def __init__(self, text: str, replicas: int = 1, threads: int | None = None, device: str = "CPU") -> None:
        if not 1 <= replicas <= _MOST_REPLICAS:
            raise InvalidArgumentError(f"replicas must be from 1 to {_MOST_REPLICAS}")
        self._source, self.replicas = (text, replicas, threads, device), replicas
        self._compiled = self._compile()
        self.parameters, self.result = self._compiled.parameters(TensorSpec), self._compiled.result(TensorSpec)

    def __call__(self, *arguments: Any) -> Any:
        """Runs a module of one replica on a value for each parameter. Returns a new array, or a tuple."""
        return self.run_replicas([arguments])[0]

    def run_replicas(self, arguments: Iterable[Sequence[Any]]) -> list[Any]:
        """Takes the arguments of each replica, and returns the result of each."""
        each = list(arguments)
        if len(each) != self.replicas:
            raise InvalidArgumentError(f"give run_replicas the arguments of {self.replicas} replicas, not {len(each)}")
        if self._compiled.is_inherited():
            self._compiled = self._compile()
        try:
            return self._compiled.run(each)
        except (ValueError, TypeError) as error:
            raise InvalidArgumentError(f"{error}\n  in {self!r}") from None

    def __repr__(self) -> str:
        return f"<millrace.HloModule ({', '.join(map(repr, self.parameters))}) -> {self.result!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return HloModule, self._source

    def _compile(self) -> _native.HloModule:
        text, replicas, threads, device = self._source
        return _native.HloModule(text, replicas, thread_count(threads), device)
