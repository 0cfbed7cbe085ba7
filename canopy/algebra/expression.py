"""An expression: a graph of operations on fields, which holds no values of its own."""

import enum
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from canopy.algebra.forms import Form
from canopy.algebra.operations import Operation
from canopy.base.errors import CanopyError
from canopy.lattice.handles import Grid, SiteSet
from canopy.lattice.operand import Operand, algebra_of, forward


class Leaf(enum.Enum):
    """The terms that are no `Operation`, and what their `operands` are."""

    FIELD = "the field"
    PARAMETER = "a number or an array"
    COORDS = "nothing"
    SHIFT = "a term and an offset"

    __hash__ = object.__hash__  # an enum's own is written in Python


class Term(NamedTuple):
    """A step of an expression. Several may share an operand."""

    operation: Operation | Leaf
    operands: Any
    form: Form


class Expression(Operand):
    """A value at each site of a grid or a set, which a statement works out from fields.

    It has their values at the time of that statement, and may be used any number of times.
    """

    __slots__ = ("_grid", "_sites", "_term")

    def __init__(self, grid: Grid, term: Term, sites: SiteSet | None) -> None:
        self._algebra, self._grid, self._term, self._sites = algebra_of(grid), grid, term, sites

    @property
    def grid(self) -> Grid:
        return self._grid

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one site's value."""
        return self._term.form.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._term.form.dtype

    def to_numpy(self) -> NDArray[Any]:
        """The values, of shape `grid.shape + shape`."""
        values: NDArray[Any] = self.copy().to_numpy()
        return values

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, SiteSet | Grid | Operand):
            return self._algebra.restrict(self, index)
        return self._algebra.part(self, index)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise CanopyError("An expression holds no values to change. Make a field with .copy().")

    __eq__, __ne__ = forward("=="), forward("!=")
    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        raise CanopyError(
            "An expression has a value at each site, and so is neither true nor false.\n"
            "  to ask about all sites:  np.all(x > 0)  or  np.any(x > 0)\n"
            "  to choose at each site:  np.where(x > 0, x, y)  or  np.maximum(x, y)\n"
            "  to join conditions:      (x > 0) & (x < 1)"
        )

    def __reduce__(self) -> NoReturn:
        raise CanopyError("An expression cannot be pickled. Use .to_numpy(), or .copy().")

    def __repr__(self) -> str:
        on = self._grid if self._sites is None else self._sites
        return f"<Expression of {self.dtype}, shape {self.shape}, on {on!r}>"


parts_of: Callable[[Expression], tuple[Grid, Term, SiteSet | None]] = operator.attrgetter(
    "_grid", "_term", "_sites"
)
