"""Runs TensorFlow's SavedModels and frozen graphs, without TensorFlow.

    model = millrace.load("path/to/model")
    print(model)
    outputs = model(x=array)

`load` gives a `Model`, which can also `debug`, `watch` and `profile` a call. `HloModule` runs what JAX
lowers. Every failure is a subclass of `Error`; see `millrace.errors`.
"""

from . import _native, errors
from ._hlo import HloModule
from ._model import Model, devices, load
from ._reports import Diagnosis, Finding, Kernel, Layer, Profile, Watched
from ._signature import Signature, TensorSpec
from .errors import Error

__version__: str = _native.version
__all__ = [
    "Diagnosis",
    "Error",
    "Finding",
    "HloModule",
    "Kernel",
    "Layer",
    "Model",
    "Profile",
    "Signature",
    "TensorSpec",
    "Watched",
    "devices",
    "errors",
    "load",
]
