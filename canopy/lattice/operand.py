"""The operators that fields and expressions share. `canopy.algebra` carries them out."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, Protocol

import numpy as np

from canopy.base.errors import CanopyError
from canopy.base.unknown import TakesUnknowns

Axes = int | Sequence[int] | None
Method = Callable[..., Any]

ONE_OBJECT = "`x == 0` asks whether x is that very object: compare values with np.equal(x, 0)."


class Algebra(Protocol):
    """What makes the expressions of one grid, and runs its statements."""

    def term(self, view: Any) -> Any:
        """What stands for a field in an expression."""

    def operator(self, symbol: str, *operands: Any) -> Any:
        """The expression, or `NotImplemented` if an operand is of no use."""

    def ufunc(self, ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any: ...

    def function(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any: ...

    def shift(self, operand: Any, offset: Any) -> Any: ...

    def restrict(self, operand: Any, sites: Any) -> Any: ...

    def part(self, operand: Any, index: Any) -> Any: ...

    def coords(self, grid: Any) -> Any: ...

    def assign(self, field: Any, value: Any, over: Any) -> None: ...

    def update(self, field: Any, symbol: str, value: Any) -> Any: ...

    def copy(self, operand: Any) -> Any: ...

    def sum(self, operand: Any, axis: Axes, over: Any, mean: bool) -> Any: ...


def _unary(symbol: str) -> Method:
    return lambda self: algebra_of(self).operator(symbol, self)


def forward(symbol: str) -> Method:
    return lambda self, other: algebra_of(self).operator(symbol, self, other)


def _both(symbol: str) -> tuple[Method, Method]:
    return forward(symbol), lambda self, other: algebra_of(self).operator(symbol, other, self)


def in_place(symbol: str) -> Method:
    return lambda self, other: algebra_of(self).update(self, symbol, other)


class Operand(TakesUnknowns):
    """A field or an expression: a value at each site of one grid.

    Operators and NumPy's functions act on each site's value, and give an expression, which computes
    nothing until a statement uses it. Each statement is one sweep.
    """

    __slots__ = ("_algebra", "_parts")
    _algebra: Algebra
    _parts: Any  # what the algebra knows it by

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        raise NotImplementedError

    def to_numpy(self) -> Any:
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        raise NotImplementedError

    def shift(self, offset: int | Sequence[int]) -> Any:
        """The expression whose value at a site is this one's at the site plus `offset`."""
        return self._algebra.shift(self, offset)

    def copy(self) -> Any:
        """A new field with these values."""
        return self._algebra.copy(self)

    def sum(self, axis: Axes = None, *, over: Any = None) -> Any:
        """The sum along these lattice axes, by default all, and `over` a set if one is given.

        Its shape is that of the other lattice axes, followed by that of one site's value.
        """
        return self._algebra.sum(self, axis, over, False)

    def mean(self, axis: Axes = None, *, over: Any = None) -> Any:
        """As `sum`, divided by the number of sites in each sum."""
        return self._algebra.sum(self, axis, over, True)

    def max(self) -> Any:
        """The greatest number at any site."""
        return self._algebra.function(np.max, (self,), {})

    def min(self) -> Any:
        return self._algebra.function(np.min, (self,), {})

    def any(self) -> Any:
        return self._algebra.function(np.any, (self,), {})

    def all(self) -> Any:
        return self._algebra.function(np.all, (self,), {})

    @property
    def real(self) -> Any:
        return self._algebra.operator(".real", self)

    @property
    def imag(self) -> Any:
        return self._algebra.operator(".imag", self)

    @property
    def T(self) -> Any:
        return self._algebra.operator(".T", self)

    @property
    def mT(self) -> Any:
        """The transpose of each matrix. A number or a vector stays as it is."""
        return self._algebra.operator(".mT" if len(self.shape) > 1 else ".T", self)

    def conj(self) -> Any:
        return self._algebra.operator(".conj()", self)

    def astype(self, dtype: Any) -> Any:
        return self._algebra.function(np.astype, (self, dtype), {})

    __neg__, __pos__, __invert__ = _unary("-x"), _unary("+x"), _unary("~x")
    __abs__ = _unary("abs")
    __add__, __radd__ = _both("+")
    __sub__, __rsub__ = _both("-")
    __mul__, __rmul__ = _both("*")
    __matmul__, __rmatmul__ = _both("@")
    __truediv__, __rtruediv__ = _both("/")
    __floordiv__, __rfloordiv__ = _both("//")
    __mod__, __rmod__ = _both("%")
    __pow__, __rpow__ = _both("**")
    __and__, __rand__ = _both("&")
    __or__, __ror__ = _both("|")
    __xor__, __rxor__ = _both("^")
    __lshift__, __rlshift__ = _both("<<")
    __rshift__, __rrshift__ = _both(">>")
    __lt__, __le__, __gt__, __ge__ = forward("<"), forward("<="), forward(">"), forward(">=")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self._algebra.ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._algebra.function(function, args, kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise CanopyError(
            "A field is not an array, nor is an expression. Use `await site.read(field)` in a "
            "task, and .to_numpy() outside one."
        )

    def __iter__(self) -> Iterator[Any]:
        if not self.shape:
            raise CanopyError("A field of scalars has no parts to iterate over.")
        return (self[index] for index in range(self.shape[0]))


def chooses_sites(index: Any, *sets: type) -> bool:
    """Whether an index is meant to pick sites, and not part of each site's value."""
    if type(index) is bool:
        raise CanopyError(f"An index of {index} picks nothing from a field.\n{ONE_OBJECT}")
    return isinstance(index, (Operand, *sets))


algebra_of: Callable[[Any], Algebra] = operator.attrgetter("_algebra")  # also of a grid
