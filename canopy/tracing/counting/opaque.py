"""What a sketch gets in place of the things that have side effects or hidden state."""

import operator
from collections.abc import Callable, Generator, Iterator
from types import CoroutineType, FunctionType, MethodType
from typing import Any

import numpy as np

from canopy.task.site import Site
from canopy.tracing.counting.sketcher import Shapeless, guess
from canopy.tracing.values.lifting import leaves
from canopy.tracing.values.symbolic import OPERATORS, Symbolic

_WITH_WORK = (Site, FunctionType, MethodType, CoroutineType)


class Opaque(Shapeless):
    """Takes any use, does nothing, and gives another. It holds no way to the original."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._tracer_.keep((args, kwargs))
        if any(isinstance(x, _WITH_WORK) for x in leaves((args, kwargs))):
            self._tracer_.leave_out("what a library does with a site or a function")
        return Opaque(self._tracer_)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return Opaque(self._tracer_)

    def __setattr__(self, name: str, value: Any) -> None:
        self._tracer_.keep(value)

    def __getitem__(self, key: Any) -> Any:
        return Opaque(self._tracer_)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._tracer_.keep((key, value))

    def __delitem__(self, key: Any) -> None:
        pass

    def __bool__(self) -> bool:
        return bool(guess(self._tracer_) > 0)

    def __contains__(self, key: Any) -> bool:
        return bool(self._tracer_.made_up(0.5) > 0)

    def __iter__(self) -> Iterator[Any]:
        guess(self._tracer_)
        yield Opaque(self._tracer_)

    def __len__(self) -> int:
        self._tracer_.tick()
        return 1

    def __index__(self) -> int:
        guess(self._tracer_)
        return 0

    def __float__(self) -> float:
        guess(self._tracer_)
        return 0.5

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(float(self), dtype)

    def __format__(self, spec: str) -> str:
        return ""

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    async def __aenter__(self) -> Any:
        return self

    async def __aexit__(self, *error: Any) -> None:
        pass

    def __await__(self) -> Generator[Any, Any, Any]:
        yield from ()
        return self

    def __next__(self) -> Any:
        return Opaque(self._tracer_)

    __hash__ = object.__hash__
    __array_priority__ = 100  # NumPy's numbers leave their operators to this class


def _operator(function: Callable[..., Any], is_reflected: bool) -> Callable[..., Any]:
    def method(self: Opaque, *others: Any) -> Any:
        if not any(isinstance(other, Symbolic) for other in others):
            return Opaque(self._tracer_)
        return function(*(*others, guess(self._tracer_))[:: 1 if is_reflected else -1])

    return method


def _in_place(self: Opaque, other: Any) -> Opaque:
    self._tracer_.keep(other)
    return self


for _function in OPERATORS:
    _name = _function.__name__.rstrip("_")
    setattr(Opaque, f"__{_name}__", _operator(_function, is_reflected=False))
    if hasattr(operator, f"i{_name}"):
        setattr(Opaque, f"__r{_name}__", _operator(_function, is_reflected=True))
        setattr(Opaque, f"__i{_name}__", _in_place)
