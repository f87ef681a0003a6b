"""Loading a model."""

import functools
import operator
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from . import _native
from ._reports import Diagnosis, Profile, Watched
from ._signature import Outputs, Signature, as_names
from .errors import InvalidArgumentError, NotFoundError

_MOST_THREADS = 4096
# As many as a session keeps programs for.
_MOST_CUTS = 128


def thread_count(threads: int | None) -> int:
    if threads is not None and not 1 <= operator.index(threads) <= _MOST_THREADS:
        raise InvalidArgumentError(f"threads must be from 1 to {_MOST_THREADS}, or None for one on each core")
    return int(threads or 0)


def load(
    path: str | bytes | os.PathLike[str],
    *,
    tags: str | Iterable[str] | None = None,
    threads: int | None = None,
    device: str | None = None,
) -> "Model":
    """Loads a model, restores its variables and fills its tables.

    Args:
        path: A SavedModel's folder or its saved_model.pb, or a frozen graph (.pb, or text in a .pbtxt).
        tags: Which meta graph of a SavedModel. By default the only one, or the one tagged "serve".
        threads: How many threads one call may use. By default, one for each available core.
        device: As in "cpu", "gpu" or "gpu:1"; see `devices`. By default a GPU, if there is one.
    """
    chosen = None if tags is None else tuple(tags.split(",") if isinstance(tags, str) else tags)
    return Model(_Source(str(Path(os.fsdecode(path)).absolute()), chosen, thread_count(threads), device or ""))


def devices() -> list[str]:
    """The devices that `load` accepts here, such as "CPU:0" and "GPU:0"."""
    return _native.devices()


class _Source:
    """What a pickle holds of a model. The signatures share it, so that one pickle of many loads the files once."""

    def __init__(self, path: str, tags: tuple[str, ...] | None, threads: int, device: str) -> None:
        self.path, self._options = path, (tags, threads, device)
        self.loaded = _native.load(os.fsencode(path), tags, threads, device)

    def signature(self, name: str) -> Signature:
        [function] = [function for function in self.loaded.signatures() if function.name == name]
        return self.wrap(function)

    def wrap(self, function: _native.Function) -> Signature:
        return Signature(function, (_Source.signature, (self, function.name)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Source, (self.path, *self._options)


class Model:
    """What `load` returns. Calling it calls the default signature: "serving_default", or the only one.

    Many threads may call it at once. A pickle or a copy holds its path and options, and loads the files again: it
    does not carry what calls have written to variables.
    """

    path: str
    tags: tuple[str, ...] | None
    """None for a frozen graph."""
    signatures: Mapping[str, Signature]
    """A frozen graph has one, from its placeholders to the results that nothing else reads."""

    def __init__(self, source: _Source) -> None:
        self._source, self.path = source, source.path
        self.tags = None if source.loaded.tags is None else tuple(source.loaded.tags)
        self.signatures = MappingProxyType({each.name: source.wrap(each) for each in source.loaded.signatures()})

    @functools.cached_property
    def default(self) -> Signature:
        """The default signature. Where there is none, a `NotFoundError` lists the others."""
        try:
            return self.signatures[self._source.loaded.default_name()]
        except NotFoundError as error:
            raise NotFoundError(f"{error}; choose one with model.signatures[name]") from None

    def __call__(self, /, *args: Any, **inputs: Any) -> Outputs:
        """Runs the default signature, and returns new arrays by output name; see `Signature.__call__`."""
        default = self.default
        # Not by way of Signature.__call__, which would add a fifth to the time of a small model.
        try:
            return default._function.call(args, inputs)
        except InvalidArgumentError as error:
            raise default._explained(error) from None

    def run(self, feeds: Mapping[str, Any], fetches: str | Iterable[str] = ()) -> Outputs:
        """Feeds and fetches any tensors of the graph by name, and returns the arrays under the names in `fetches`."""
        names = tuple(dict.fromkeys(as_names(fetches)))
        signature, keys = self._cut(tuple(feeds), names)
        outputs = signature(feeds)
        return {name: outputs[key] for name, key in zip(names, keys, strict=True)} if names else outputs

    def debug(self, /, *args: Any, **inputs: Any) -> Diagnosis:
        """Finds the first NaN or infinity of the default signature; see `Signature.debug`."""
        return self.default.debug(*args, **inputs)

    def watch(self, pattern: str, /, *args: Any, **inputs: Any) -> list[Watched]:
        """The tensors inside a call of the default signature; see `Signature.watch`."""
        return self.default.watch(pattern, *args, **inputs)

    def profile(self, /, *args: Any, seconds: float = 1.0, **inputs: Any) -> Profile:
        """Times the kernels of the default signature; see `Signature.profile`."""
        return self.default.profile(*args, seconds=seconds, **inputs)

    def __repr__(self) -> str:
        kind = "frozen graph" if self.tags is None else f"SavedModel tagged {','.join(self.tags)}"
        lines = [f"<millrace.Model {self.path!r}, a {kind}", *map(repr, self.signatures.values())]
        return "\n  ".join(lines) + ">"

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._source,)

    @functools.cached_property
    def _cut(self) -> Any:
        base = self.signatures.get("serving_default") or next(iter(self.signatures.values()))

        @functools.lru_cache(_MOST_CUTS)
        def cut(feeds: tuple[str, ...], fetches: tuple[str, ...]) -> tuple[Signature, list[str]]:
            signature = base.cut(feeds, fetches)
            return signature, [signature._function.output_key(name) for name in fetches]

        return cut
