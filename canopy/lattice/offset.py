"""Steps and positions on a grid: tuples that add like vectors."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.base.errors import CanopyError


class _Vector(tuple[Any, ...]):
    """A tuple whose operators act entry by entry."""

    __slots__ = ()
    __array_priority__ = 100  # so that NumPy's integers leave `n * offset` to us

    def __add__(self, other: Any) -> Any:
        return self._combine(operator.add, other)

    def __radd__(self, other: Any) -> Any:
        starts_a_sum = type(other) is int and other == 0
        return self if starts_a_sum else self.__add__(other)

    def __sub__(self, other: Any) -> Any:
        return self._combine(operator.sub, other)

    def __rsub__(self, other: Any) -> Any:
        return self._combine(lambda mine, theirs: theirs - mine, other)

    def __mul__(self, factor: Any) -> Any:
        if getattr(factor, "ndim", 0):
            return np.stack(self) * factor
        return type(self)(x * factor for x in self)

    __rmul__ = __mul__

    def __neg__(self) -> Any:
        return type(self)(-x for x in self)

    def __pos__(self) -> Any:
        return self

    def _combine(self, combine: Callable[[Any, Any], Any], other: Any) -> Any:
        if getattr(other, "ndim", 0):
            return combine(np.stack(self), other)
        if not isinstance(other, tuple | list):
            return NotImplemented
        if len(other) != len(self):
            raise CanopyError(
                f"Cannot combine {tuple(self)} with {tuple(other)}: "
                f"one has {len(self)} axes and the other {len(other)}."
            )
        positions = isinstance(self, Coords) + isinstance(other, Coords)
        is_difference = positions == 2 and combine is not operator.add
        kind = Coords if positions and not is_difference else Offset
        return kind(map(combine, self, other))


class Offset(_Vector):
    """A step between sites. Offsets add, subtract, negate and scale."""

    __slots__ = ()


class Coords(_Vector):
    """A site's absolute position. Adding an offset gives another position, not yet wrapped."""

    __slots__ = ()
