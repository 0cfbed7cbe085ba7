"""The library calls of which a sketch can learn the form of the result, at no risk."""

import functools
import random
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.tracing.capture.purity import is_users_code
from canopy.tracing.counting.opaque import Opaque
from canopy.tracing.counting.sketcher import Shapeless, Sketcher
from canopy.tracing.values.traced import Traced

_PURE_MODULES = ("scipy.fft", "scipy.linalg", "scipy.special")
_METHODS = (types.MethodType, types.BuiltinMethodType)
_GENERATORS: dict[type, Callable[[int], Any]] = {
    np.random.Generator: np.random.default_rng,
    np.random.RandomState: np.random.RandomState,
    random.Random: random.Random,
}


def stand_in(tracer: Sketcher, value: Any) -> Any:
    """For something that an ordinary trace may not use."""
    if type(value) in _GENERATORS:
        return _Generator(tracer, type(value))
    if type(owner := value.__self__ if type(value) in _METHODS else None) in _GENERATORS:
        return getattr(_Generator(tracer, type(owner)), value.__name__)
    if value is np.random.default_rng:
        return lambda *_, **__: _Generator(tracer, np.random.Generator)
    if isinstance(value, np.ufunc) and "O" not in "".join(value.types):
        return functools.partial(tracer.call, value)
    if _is_scipys(value):
        return lambda *args, **kwargs: tracer.on_samples(value, args, kwargs)
    if is_users_code(value):

        def skipped(*args: Any, **kwargs: Any) -> Any:
            tracer.leave_out(f"the call of {value.__name__}")
            return Opaque(tracer)(*args, **kwargs)

        return skipped
    return Opaque(tracer)


def one_pass_range(tracer: Sketcher, *bounds: Any) -> range:
    """`range`, with one item where a bound differs from site to site."""
    if any(
        isinstance(x, Shapeless) or (isinstance(x, Traced) and x.has_many_values) for x in bounds
    ):
        tracer.leave_out("the later passes of a loop")
        tracer.keep(bounds)
        return range(1)
    return range(*bounds)


class _Generator(Shapeless):
    """A source of random numbers. A new one of its kind shows the form of each draw."""

    def __init__(self, tracer: Sketcher, kind: type) -> None:
        super().__init__(tracer)
        self._kind = kind

    def __getattr__(self, name: str) -> Any:
        def draw(*args: Any, **kwargs: Any) -> Any:
            method = getattr(_GENERATORS[self._kind](self._tracer_.seed()), name)
            return self._tracer_.on_samples(method, args, kwargs, is_free=True)

        getattr(self._kind, name)  # raises if there is none
        return draw


def _is_scipys(value: Any) -> bool:
    modules = (sys.modules[name] for name in _PURE_MODULES if name in sys.modules)
    is_there = any(value is member for module in modules for member in vars(module).values())
    name = value.__name__ if is_there and callable(value) else "_"
    return not (name.startswith(("_", "set", "register", "test")) or is_users_code(value))
