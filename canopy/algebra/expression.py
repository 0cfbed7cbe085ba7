"""An expression: a graph of operations on fields, which holds no values of its own."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from canopy.algebra.terms import Term
from canopy.base.errors import CanopyError
from canopy.lattice.handles import Grid, SiteSet
from canopy.lattice.operand import Operand, chooses_sites, forward

# Its grid, its term, the term's leaves, and its set if it has one. Each field is its own key among
# the leaves, and each constant has one that is like no other.
Parts = tuple[Grid, Term, dict[Any, Any], SiteSet | None]


class Expression(Operand):
    """A value at each site of a grid or a set, which a statement works out from fields.

    It has their values at the time of that statement, and may be used any number of times.
    """

    __slots__ = ()
    _parts: Parts

    def __init__(self, algebra: Any, parts: Parts) -> None:
        self._algebra, self._parts = algebra, parts

    @property
    def grid(self) -> Grid:
        return self._parts[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one site's value."""
        return self._parts[1].form.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._parts[1].form.dtype

    def to_numpy(self) -> NDArray[Any]:
        """The values, of shape `grid.shape + shape`."""
        values: NDArray[Any] = self.copy().to_numpy()
        return values

    def __getitem__(self, index: Any) -> Any:
        if chooses_sites(index, SiteSet, Grid):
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
        on = self.grid if self._parts[3] is None else self._parts[3]
        return f"<Expression of {self.dtype}, shape {self.shape}, on {on!r}>"


# A field has None for its leaves, or it would keep itself alive.
parts_of: Callable[[Operand], Any] = operator.attrgetter("_parts")
