"""Make expressions, and refuse those that could not be worked out.

A loop writes its expressions anew on each trip, so `combined` is written for speed.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from canopy.algebra import operations, terms
from canopy.algebra.expression import Expression, Parts, parts_of
from canopy.algebra.forms import form
from canopy.algebra.operations import OPERATORS, Operation
from canopy.algebra.terms import NUMBERS, TERMS, Source, Term
from canopy.base.errors import CanopyError
from canopy.base.unknown import Unknown
from canopy.lattice import values
from canopy.lattice.domain import Domain
from canopy.lattice.handles import Grid, SiteSet, domain_of
from canopy.lattice.offset import Coords, Offset
from canopy.lattice.operand import Operand
from canopy.lattice.view import View
from canopy.task.diagnostics import field_as_value
from canopy.task.sweep import check_sites

_CONSTANTS = (int, float, complex, np.generic, np.ndarray, tuple, list)
_ADD, _POWER, _FLOAT = OPERATORS["+"], OPERATORS["**"], NUMBERS[float]
_UNITS = {1j: "1j", -1j: "-1j"}
_HIGHEST_BUILT_IN_POWER = 16


class Builder:
    """Makes the expressions of one grid."""

    def __init__(self, domain: Domain) -> None:
        self._domain, self._scope = domain, domain.scope

    def term(self, view: View) -> Term:
        return terms.leaf(Source.FIELD, view.shape, view.dtype)

    def operator(self, symbol: str, *operands: Any) -> Any:
        found = self.combined(OPERATORS[symbol], operands)  # `applied` would be one more call
        return NotImplemented if found is None else Expression(self, found)

    def applied(self, operation: Operation, operands: Sequence[Any]) -> Any:
        """The expression, or `NotImplemented` for an operand that may know better what to do."""
        found = self.combined(operation, operands)
        return NotImplemented if found is None else Expression(self, found)

    def combined(self, operation: Operation, operands: Sequence[Any]) -> Parts | None:
        if self._scope.sweeping:
            raise _in_a_task()
        key: list[Any] = [operation]
        leaves: dict[Any, Any] = {}
        grid: Any = None
        sites = None
        for operand in operands:
            if isinstance(operand, Operand):
                own, term, theirs, chosen = parts_of(operand)
                if own is not grid:
                    if grid is not None:
                        raise mixed_grids(grid, own)
                    grid = own
                if chosen is not None:
                    sites = common(sites, chosen)
                if theirs is not None:
                    count = len(leaves) + len(theirs)
                    leaves |= theirs
                    if len(leaves) < count:
                        key.append(tuple(map(list(leaves).index, theirs)))
                elif operand in leaves:
                    key.append((list(leaves).index(operand),))
                else:
                    leaves[operand] = operand
            elif type(operand) is float and operation is not _POWER:
                term, leaves[object()] = _FLOAT, operand
            elif isinstance(operand, _CONSTANTS):
                term = self._constant(operation, operands, operand, len(key) == 1, leaves)
            else:
                return None
            key.append(term)
        return grid, TERMS[tuple(key)], leaves, sites

    def parts(self, operand: Operand) -> Parts:
        if self._scope.sweeping:
            raise _in_a_task()
        grid, term, leaves, sites = parts_of(operand)
        return grid, term, {operand: operand} if leaves is None else leaves, sites

    def coords(self, grid: Grid) -> Expression:
        if self._scope.sweeping:
            raise CanopyError(
                "grid.coords is an expression for all sites. In a task use site.coords."
            )
        term = terms.leaf(Source.COORDS, (grid.ndim,), np.dtype(np.int64))
        return Expression(self, (grid, term, {}, None))

    def shift(self, operand: Operand, offset: Any) -> Expression:
        grid, term, leaves, sites = self.parts(operand)
        if sites is not None:
            raise CanopyError(
                "An expression on a set has no values elsewhere, so it cannot be shifted.\n"
                "  wrong:  x[sites].shift(step)\n"
                "  right:  x.shift(step)[sites]"
            )
        try:
            is_one = type(offset) is not Offset and not np.iterable(offset)
            step = tuple(map(operator.index, [offset] if is_one else offset))
        except TypeError:
            step = ()
        if len(step) != self._domain.ndim or type(offset) is Coords:
            raise CanopyError(
                f"shift takes an offset of {grid.ndim} ints, such as grid.axes[0] or "
                f"-grid.axes[0]; not {offset!r}."
            )
        return Expression(self, (grid, TERMS[step, term], leaves, None))

    def restrict(self, operand: Operand, chosen: Any) -> Expression:
        """The same values, on the sites of a set alone."""
        grid, term, leaves, sites = self.parts(operand)
        return Expression(self, (grid, term, leaves, narrowed(grid, sites, chosen)))

    def part(self, operand: Operand, index: Any) -> Any:
        """Of each site's value. Of a shifted field, no more moves than is used."""
        grid, term, leaves, sites = self.parts(operand)
        steps = []
        while isinstance(term.operation, tuple):
            steps.append(term.operation)
            term = term.operands[0][0]
        if term.operation is Source.FIELD:
            _, term, leaves, _ = self.parts(next(iter(leaves))[index])
            for step in reversed(steps):
                term = TERMS[step, term]
            return Expression(self, (grid, term, leaves, sites))
        try:
            picked = operations.suffix(f"[{operations.literal(index)}]")
        except TypeError:
            raise CanopyError(f"{index!r} is no index into one site's value.") from None
        return self.applied(picked, [operand])

    def _constant(
        self, operation: Operation, operands: Any, value: Any, is_first: bool, leaves: Any
    ) -> Term:
        """It joins the `leaves`, unless it is built in. No later change to an array reaches it."""
        if (term := NUMBERS.get(type(value))) is not None:
            if (source := _worth_building_in(operation, value, is_first)) is not None:
                return terms.built_in(operations.number(source), term.form)
        elif type(value) is Unknown and type(value.sample) in NUMBERS:
            term = NUMBERS[type(value.sample)]
        else:
            is_known = type(value) is not Unknown
            array = values.numbers(value if is_known else value.sample, "An expression's constant")
            if array.shape[: self._domain.ndim] == self._domain.shape:
                _refuse_whole_array(array.shape, operands, 0 if operation.is_elementwise else 2)
            if is_known and (matrix := operations.built_in(array)) is not None:
                return terms.built_in(matrix, form(array.shape, array.dtype))
            term = terms.leaf(Source.PARAMETER, array.shape, array.dtype)
            if is_known:  # a bool that is no array would get a kernel for each of its values
                value = array.copy() if array.dtype == bool else array.copy()[()]
        leaves[object()] = value
        return term


def narrowed(grid: Grid, sites: SiteSet | None, chosen: Any) -> SiteSet | None:
    """The set of a statement that has had `sites` so far."""
    if isinstance(chosen, Operand):
        raise CanopyError(
            "A field or an expression is no index, and no set of sites.\n"
            "  to choose at each site:  x.assign(np.where(x < 0, 0, x))\n"
            "  to make a set:           x[grid.subset(x < 0)]"
        )
    if (own := chosen if isinstance(check_sites(chosen), Grid) else chosen.grid) is not grid:
        raise mixed_grids(grid, own)
    return sites if own is chosen else common(sites, chosen)


def common(sites: SiteSet | None, others: SiteSet) -> SiteSet:
    if sites is not None and sites is not others:
        raise CanopyError(
            "A statement runs on one set of sites, but this one has two different sets.\n"
            "Choose the set once, as in x[sites] = y + z."
        )
    return others


def mixed_grids(one: Grid, other: Grid) -> CanopyError:
    if domain_of(one).scope is not domain_of(other).scope:
        return CanopyError(
            "An expression cannot mix the grids of two jobs.\n"
            "Copy a field over with grid.from_numpy(field.to_numpy())."
        )
    remedy = (
        "Make both fields from one grid, or copy one over with collectives.all_to_all."
        if one.shape == other.shape
        else "Reach the other in a task, through grid.map(target, coords)."
    )
    return CanopyError(
        f"An expression lies on one grid, not on {one!r} and another, {other!r}.\n{remedy}"
    )


def _in_a_task() -> CanopyError:
    return field_as_value("during a sweep, for whose end other threads and trio tasks must wait")


def _worth_building_in(operation: Operation, value: Any, is_first: bool) -> str | None:
    """The few numbers whose values save work: exponents, ±i, and the 0 that `sum` begins with."""
    kind = type(value)
    if kind is complex:
        return _UNITS.get(value)
    if operation is _POWER and not is_first:
        is_simple = abs(value) <= _HIGHEST_BUILT_IN_POWER and (value % 1 == 0 or abs(value) == 0.5)
        return repr(value) if is_simple else None
    return "0" if operation is _ADD and is_first and kind is int and not value else None


def _refuse_whole_array(shape: tuple[int, ...], operands: Sequence[Any], usual: int) -> None:
    """Broadcasting would give every site the whole array. So many axes are `usual` for any."""
    more = len(shape) - max(len(x.shape) for x in operands if isinstance(x, Operand))
    if more > 0 and len(shape) > usual:
        raise CanopyError(
            f"An array in an expression is one value for all sites, but the shape {shape} "
            "looks like a value for each.\n"
            "  for each site its own:  x * grid.from_numpy(array)\n"
            f"  for all sites the same: x[{', '.join(['None'] * more)}] * array"
        )
