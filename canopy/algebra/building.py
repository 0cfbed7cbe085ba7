"""Make expressions, and refuse those that could not be worked out."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from canopy.algebra import operations
from canopy.algebra.expression import Expression, Leaf, Term, parts_of
from canopy.algebra.forms import OF_NUMBERS, form, form_of
from canopy.algebra.operations import OPERATORS, Operation
from canopy.base.errors import CanopyError
from canopy.base.unknown import Unknown
from canopy.lattice import values
from canopy.lattice.handles import Field, Grid, SiteSet, domain_of, view_of
from canopy.lattice.offset import Coords
from canopy.lattice.operand import Operand
from canopy.task.diagnostics import field_as_value
from canopy.task.sweep import check_sites

_CONSTANTS = (int, float, complex, np.generic, np.ndarray, tuple, list)
_ADD, _POWER = OPERATORS["+"], OPERATORS["**"]
_FIELD, _PARAMETER = Leaf.FIELD, Leaf.PARAMETER
_HIGHEST_BUILT_IN_POWER = 16

_new = tuple.__new__  # a third of the time of a named tuple's own


def applied(operation: Operation, operands: Sequence[Any]) -> Any:
    """The expression, or `NotImplemented` for an operand that may know better what to do."""
    terms: list[Term] = []
    forms, grid, sites, has_arrays = [], None, None, False
    for operand in operands:
        if isinstance(operand, Operand):
            own, term, chosen = parts(operand)
            if own is not grid and grid is not None:
                raise mixed_grids(grid, own)
            grid, sites = own, sites if chosen is None else common(sites, chosen)
        elif isinstance(operand, _CONSTANTS):
            term = _built_in(operation, len(terms), operand) or constant(operand)
            has_arrays |= bool(term.form.shape)
        else:
            return NotImplemented
        terms.append(term)
        forms.append(term.form)
    assert grid is not None
    if has_arrays and operation.is_elementwise:
        _refuse_whole_arrays(grid, operands, terms)
    found = operations.result(operation, *forms)
    if found.kind is not None:  # Python's complex takes a float64 for one of Python's floats
        terms[0] = Term(operations.AS_COMPLEX, terms[:1], form((), found.dtype))
        found = operations.result(operation, *(term.form for term in terms))
    if operation is _ADD and type(operands[0]) is int and not operands[0] and found is forms[1]:
        return Expression(grid, terms[1], sites)  # as the builtin `sum` begins
    return Expression(grid, _new(Term, (operation, terms, found)), sites)


def constant(value: Any) -> Term:
    """The same at every site. An array is copied, so that a later change does not reach it."""
    if (known := OF_NUMBERS.get(type(value))) is not None:
        return _new(Term, (_PARAMETER, value, known))
    if type(value) is Unknown:
        return Term(_PARAMETER, value, form_of(value.sample))
    array = values.numbers(value, "An expression's constant")
    found = form(array.shape, array.dtype)
    if (matrix := operations.built_in(array)) is not None:
        return _new(Term, (matrix, (), found))
    return _new(Term, (_PARAMETER, array.copy()[()], found))


def coords(grid: Grid) -> Expression:
    if domain_of(grid).scope.sweeping:
        raise CanopyError("grid.coords is an expression for all sites. In a task use site.coords.")
    return Expression(grid, Term(Leaf.COORDS, (), form((grid.ndim,), np.dtype(np.int64))), None)


def shifted(operand: Operand, offset: Any) -> Expression:
    grid, term, sites = parts(operand)
    if sites is not None:
        raise CanopyError(
            "An expression on a set has no values at the other sites, so it cannot be shifted.\n"
            "  wrong:  x[sites].shift(step)\n"
            "  right:  x.shift(step)[sites]"
        )
    try:
        step = tuple(map(operator.index, offset if np.iterable(offset) else [offset]))
    except TypeError:
        step = ()
    if len(step) != grid.ndim or isinstance(offset, Coords):
        raise CanopyError(
            f"shift takes an offset of {grid.ndim} ints, such as grid.axes[0] or -grid.axes[0]; "
            f"not {offset!r}."
        )
    return Expression(grid, Term(Leaf.SHIFT, (term, step), term.form), None)


def restricted(operand: Operand, chosen: Any) -> Expression:
    """The same values, on the sites of a set alone."""
    grid, term, sites = parts(operand)
    if isinstance(chosen, Operand):
        raise CanopyError(
            "A field or an expression does not choose sites.\n"
            "  by their values:  x.assign(np.where(x < 0, 0, x))\n"
            "  by a fixed set:   x[grid.subset(mask)]"
        )
    check_sites(chosen)
    if (own := chosen if isinstance(chosen, Grid) else chosen.grid) is not grid:
        raise mixed_grids(grid, own)
    return Expression(grid, term, sites if isinstance(chosen, Grid) else common(sites, chosen))


def part(operand: Expression, index: Any) -> Expression:
    """Part of each site's value."""
    grid, term, sites = parts(operand)
    offsets, inner = [], term
    while inner.operation is Leaf.SHIFT:
        inner, offset = inner.operands
        offsets.append(offset)
    if inner.operation is _FIELD:  # so that no more of it moves than is used
        term = parts(inner.operands[index])[1]
        for offset in reversed(offsets):
            term = Term(Leaf.SHIFT, (term, offset), term.form)
        return Expression(grid, term, sites)
    try:
        picked = operations.suffix(f"[{operations.literal(index)}]")
    except TypeError:
        raise CanopyError(f"{index!r} is no index into one site's value.") from None
    found: Expression = applied(picked, [operand])
    return found


def common(sites: SiteSet | None, others: SiteSet | None) -> SiteSet | None:
    if sites is not None and others is not None and sites is not others:
        raise CanopyError(
            f"One statement runs on one set, but this one has {sites!r} and another, {others!r}.\n"
            "Choose the set once, as in x[sites] = y + z."
        )
    return others if sites is None else sites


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


def parts(operand: Operand) -> tuple[Grid, Term, SiteSet | None]:
    """Its grid, its term, and its set if it has one."""
    sites = None
    if isinstance(operand, Field):
        grid, view = operand.grid, view_of(operand)
        term = _new(Term, (_FIELD, operand, form(view.shape, view.dtype)))
    else:
        grid, term, sites = parts_of(operand)  # type: ignore[arg-type]
    if domain_of(grid).scope.sweeping:
        raise field_as_value("field algebra is for use between sweeps")
    return grid, term, sites


def _built_in(operation: Operation, position: int, value: Any) -> Term | None:
    """The few numbers whose values save work: exponents and ±i."""
    kind = type(value)
    if kind is complex:
        source = {1j: "1j", -1j: "-1j"}.get(value)
    elif operation is _POWER and position and (kind is int or kind is float):
        is_simple = abs(value) <= _HIGHEST_BUILT_IN_POWER and (value % 1 == 0 or abs(value) == 0.5)
        source = repr(value) if is_simple else None
    else:
        return None
    return None if source is None else Term(operations.number(source), (), OF_NUMBERS[kind])


def _refuse_whole_arrays(grid: Grid, operands: Sequence[Any], terms: list[Term]) -> None:
    """Broadcasting would give every site the whole array, with no complaint."""
    shapes = [(x.form.shape, isinstance(y, Operand)) for x, y in zip(terms, operands, strict=True)]
    ndim = max(len(shape) for shape, varies in shapes if varies)
    for shape, _ in shapes:
        if len(shape) > ndim and shape[: grid.ndim] == grid.shape:
            raise CanopyError(
                f"An array in an expression is one value for all sites, but the shape {shape} "
                "looks like a value for each.\n"
                "  for each site its own:  x * grid.from_numpy(array)\n"
                f"  for all sites the same: x[{', '.join(['None'] * (len(shape) - ndim))}] * array"
            )
