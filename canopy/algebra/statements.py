"""The statements of one grid. Each is one sweep of the grid's job."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from canopy.algebra import building, operations
from canopy.algebra.building import Builder
from canopy.algebra.operations import OPERATORS, PAIR
from canopy.algebra.steps import Steps
from canopy.algebra.terms import Term
from canopy.algebra.writing import Ending, task_of
from canopy.base import caching
from canopy.base.errors import CanopyError
from canopy.lattice import slice_sums, values
from canopy.lattice.box import lattice_axes
from canopy.lattice.domain import Domain
from canopy.lattice.handles import Field, view_of
from canopy.lattice.offset import Offset
from canopy.lattice.operand import Axes, Operand
from canopy.task import results
from canopy.task.sweep import Task

_ASSIGNED = "The assigned value"
_WRITE = "site.write(x, {})"
_ASSIGN = Ending(_WRITE, "x = {}")
_UPDATES = {x: Ending(_WRITE, f"x {x}= {{}}", shows_last_operand=True) for x in OPERATORS}
_SITE_AXES = '\nTo sum within each site\'s value, use np.einsum, as in np.einsum("ij->", x).'


class Sweep(Protocol):
    def __call__(
        self, task: Task, args: Any, over: Any, reduce: str, finish: Callable[[], Any] | None, /
    ) -> Any:
        """Its result, or an outcome if a wavefront has put it off. A `finish` gives the result."""


class Statements(Builder):
    """Runs what is assigned, copied or summed on one grid. It keeps their tasks, and no field."""

    def __init__(self, domain: Domain, sweep: Sweep) -> None:
        super().__init__(domain)
        self._sweep = sweep
        self._calls: dict[tuple[Ending, Term], tuple[Task, tuple[Offset, ...]]] = {}
        self._tasks: dict[Any, Task] = {}

    def assign(self, field: Field, value: Any, over: Any) -> None:
        if self._scope.sweeping:
            self._scope.begin_change("field.assign()", "Use site.write().")
        if over is not None:
            building.narrowed(field.grid, None, over)  # before a whole array is copied in
        if not isinstance(value, Operand) and not values.is_one_value(value, field.shape):
            whole, value = value, field.grid.field(field.shape, field.dtype)
            value.assign(whole)
        grid, term, leaves, sites = self.combined(PAIR, (field, value)) or _refuse(value)
        sites = sites if over is None else building.narrowed(grid, sites, over)
        self._run(_ASSIGN, (grid, term, leaves, sites))

    def update(self, field: Field, symbol: str, value: Any) -> Any:
        if (found := self.combined(OPERATORS[symbol], (field, value))) is None:
            return NotImplemented
        self._run(_UPDATES[symbol], found)
        return field

    def copy(self, operand: Operand) -> Field:
        grid = self.parts(operand)[0]
        outside = view_of(operand).outside() if isinstance(operand, Field) else 0
        self.assign(field := grid.field(operand.shape, operand.dtype, outside), operand, None)
        return field

    def total(self, operand: Operand, name: str = "{}", reduce: str = "sum") -> Any:
        """The sum, the maximum or the minimum over its sites. `name` has a place for its text."""
        grid, term, leaves, sites = self.parts(operand)
        over = grid if sites is None else sites  # it may have no field to tell the grid
        total = self._run(Ending("return {}", name), (grid, term, leaves, over), reduce)
        return getattr(total, "value", total)

    def sum(self, operand: Operand, axis: Axes, over: Any, mean: bool) -> Any:
        summed = operand if over is None else self.restrict(operand, over)
        summed = summed.astype(float) if mean and summed.dtype.kind in "iu" else summed
        grid, _, _, sites = self.parts(summed)
        axes = lattice_axes(axis, grid.ndim, "A sum", _SITE_AXES * bool(summed.shape))
        count = math.prod(grid.shape[mu] for mu in axes) if sites is None else len(sites)
        if mean and sites is not None and (len(axes) < grid.ndim or not count):
            raise CanopyError(
                "A mean on a set takes all axes, and at least one site.\n"
                "For slices, divide their sums by those of grid.from_numpy(mask)."
            )
        wide = results.accumulator(summed.dtype, "sum")
        if len(axes) < grid.ndim:
            total = self._slice_sums(summed, axes, wide)
        else:
            total = self.total(summed, "sum({})")
            total = total if count else results.plain(np.zeros(summed.shape, wide))
        return total / count if mean else total

    def _slice_sums(self, summed: Operand, axes: tuple[int, ...], wide: np.dtype[Any]) -> Any:
        """The sweep stores each site's term, so that its code does not grow with the slices."""
        grid, size = self.parts(summed)[0], math.prod(summed.shape)
        stored = grid.field(size, summed.dtype)
        adds = size * {"f": 1, "c": 2}.get(wide.kind, 0)
        code = f"site.write(terms, np.ravel({{}}))\nsite.work({adds})"
        ending = Ending(code, f"sum({{}}, {operations.literal(axes)})", "terms")
        kept = [extent for mu, extent in enumerate(grid.shape) if mu not in axes]

        def finish() -> Any:
            sums = slice_sums.along(view_of(stored).storage, axes, wide)
            return sums.reshape(*kept, *summed.shape)

        return self._run(ending, self.combined(PAIR, (stored, summed)), "sum", finish)

    def _run(self, ending: Ending, parts: Any, reduce: str = "sum", finish: Any = None) -> Any:
        _, term, leaves, sites = parts
        task, offsets = self._calls.get((ending, term)) or self._call(ending, term)
        return self._sweep(task, (*leaves.values(), *offsets), sites, reduce, finish)

    def _call(self, ending: Ending, term: Term) -> tuple[Task, tuple[Offset, ...]]:
        """The task of a new statement, and the offsets that follow the leaves as its arguments."""
        if ending.code == _WRITE:
            target = term.operands[0][0].form
            values.check_shape(term.form.shape, target.shape, f"{_ASSIGNED} at each site")
            values.check_kind(term.form.dtype, target.dtype, _ASSIGNED)
        value = term.operands[1] if term.operation is PAIR else (term, range(term.leaves))
        flat = Steps(*value, geometry := self._domain.geometry)
        key = ending, term.form, *flat.steps  # with the form, each task has few traces to try
        if (task := self._tasks.get(key)) is None:
            task = task_of(list(flat.steps), term.leaves, len(flat.offsets), ending, geometry)
            caching.remember(self._tasks, key, task)
        call = task, tuple(map(Offset, flat.offsets))
        return caching.remember(self._calls, (ending, term), call)


def _refuse(value: Any) -> Any:
    raise CanopyError(
        f"{_ASSIGNED} must be bool, integer, real or complex, not {type(value).__name__}."
    )
