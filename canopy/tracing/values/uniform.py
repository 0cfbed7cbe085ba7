"""Run-time parameters: they may differ from sweep to sweep, but not from site to site."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.tracing.signals import Untraceable
from canopy.tracing.tracer import Tracer
from canopy.tracing.values.symbolic import Symbolic


class Uniform(Symbolic):
    """A value that is the same at every site of a sweep, but not in every sweep.

    The host works it out before each sweep. `name` is its variable in the guards.
    """

    __slots__ = ("is_argument", "is_known", "name", "value")

    def __init__(
        self,
        tracer: Tracer,
        value: Any,
        name: str,
        is_argument: bool = False,
        is_known: bool = True,
    ) -> None:
        weak = not isinstance(value, np.ndarray | np.generic)
        dtype = np.dtype(type(value)) if weak else value.dtype
        super().__init__(tracer, np.shape(value), dtype, weak)
        self.value, self.name, self.is_argument = value, name, is_argument
        self.is_known = is_known  # if not, as in a prediction, `value` gives only the type
        tracer.guards.same_type(name, value)
        if isinstance(value, np.ndarray):
            form = value.shape, value.dtype, value.strides
            tracer.guards.equal(f"({name}.shape, {name}.dtype, {name}.strides)", form)
            self.value = value.view()
            self.value.flags.writeable = False  # or else `np.put` would reach the user's array

    @property
    def is_array(self) -> bool:
        return isinstance(self.value, np.ndarray)

    def pin(self) -> Any:
        """The value itself. The trace then holds for this value only."""
        self._check_known()
        if isinstance(self.value, np.ndarray):
            self.tracer.guards.equal(f"{self.name}.tobytes()", self.value.tobytes())
        else:
            self.tracer.guards.same_number(self.name, self.value)
        return self.value

    def _check_known(self) -> None:
        if not self.is_known:
            raise Untraceable("decides on a value from an earlier sweep", "Use np.where.")

    def __bool__(self) -> bool:
        self._check_known()
        self.tracer.guards.check(self.name if self.value else f"not {self.name}")
        return bool(self.value)

    def __index__(self) -> int:
        operator.index(self.value)  # raises before anything is pinned
        return operator.index(self.pin())

    def __hash__(self) -> int:
        return hash(self.pin())

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        array = np.array(self.pin(), dtype)
        array.flags.writeable = False
        return array

    def __int__(self) -> int:
        return int(self.pin())

    def __float__(self) -> float:
        return float(self.pin())

    def __complex__(self) -> complex:
        return complex(self.pin())
