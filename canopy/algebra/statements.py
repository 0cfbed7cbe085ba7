"""The statements of one grid. Each is one sweep of the grid's job."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from canopy.algebra import building, operations
from canopy.algebra.expression import Term, parts_of
from canopy.algebra.operations import OPERATORS
from canopy.algebra.steps import Steps
from canopy.algebra.writing import Ending, task_of
from canopy.base import caching
from canopy.base.errors import CanopyError
from canopy.lattice import slice_sums, values
from canopy.lattice.box import lattice_axes
from canopy.lattice.domain import Domain
from canopy.lattice.handles import Field, Grid, SiteSet, view_of
from canopy.lattice.operand import Axes, Operand
from canopy.task import results
from canopy.task.sweep import Task

_ASSIGNED = "The assigned value"
_ASSIGN = Ending("site.write(x, {})", "x = {}")
_UPDATES = {x: Ending(_ASSIGN.code, f"x {x}= {{}}", shows_last_operand=True) for x in OPERATORS}
_SUM = Ending("return {}", "sum({})")
_SITE_AXES = '\nTo sum within each site\'s value, use np.einsum, as in np.einsum("ij->", x).'


class Sweep(Protocol):
    def __call__(
        self, task: Task, args: Any, over: Any, reduce: str, finish: Callable[[], Any] | None, /
    ) -> Any:
        """Its result, even in a wavefront. If there is a `finish`, that gives the result."""


class Statements:
    """Runs what is assigned, copied or summed on one grid. It keeps their tasks, and no field."""

    def __init__(self, domain: Domain, sweep: Callable[..., Any], sweep_now: Sweep) -> None:
        """`sweep` is the job's own, which a wavefront may put off."""
        self._domain, self._sweep, self._sweep_now = domain, sweep, sweep_now
        self._tasks: dict[Any, Task] = {}

    def assign(self, field: Field, value: Any, over: Any) -> None:
        if self._domain.scope.sweeping:
            self._domain.scope.begin_change("field.assign()", "Use site.write().")
        grid = field.grid
        sites = None if over is None else parts_of(building.restricted(field, over))[2]
        if not isinstance(value, Operand) and not values.is_one_value(value, field.shape):
            whole, value = value, grid.field(field.shape, field.dtype)
            value.assign(whole)
        if isinstance(value, Operand):
            own, term, chosen = building.parts(value)
            if own is not grid:
                raise building.mixed_grids(grid, own)
            sites = building.common(sites, chosen)
        else:
            term = building.constant(value)
        self._store(field, term, sites, _ASSIGN)

    def update(self, field: Field, symbol: str, value: Any) -> Any:
        changed = building.applied(OPERATORS[symbol], (field, value))
        if changed is NotImplemented:
            return changed
        _, term, sites = parts_of(changed)
        self._store(field, term, sites, _UPDATES[symbol])
        return field

    def copy(self, operand: Operand) -> Field:
        grid, term, sites = building.parts(operand)
        outside = view_of(operand).outside() if isinstance(operand, Field) else 0
        field = grid.field(term.form.shape, term.form.dtype, outside)
        self._store(field, term, sites, _ASSIGN)
        return field

    def total(self, operand: Operand, name: str, reduce: str = "sum") -> Any:
        """The sum, the maximum or the minimum over its sites. `name` has a place for its text."""
        grid, term, sites = building.parts(operand)
        task, arguments = self._task(term, None, _SUM._replace(name=name))
        return self._sweep_now(task, arguments, grid if sites is None else sites, reduce, None)

    def sum(self, operand: Operand, axis: Axes, over: Any, mean: bool) -> Any:
        summed = operand if over is None else building.restricted(operand, over)
        grid, term, sites = building.parts(summed)
        axes = lattice_axes(axis, grid.ndim, "A sum", _SITE_AXES * bool(summed.shape))
        count = math.prod(grid.shape[mu] for mu in axes) if sites is None else len(sites)
        if mean and sites is not None and (len(axes) < grid.ndim or not count):
            raise CanopyError(
                "A mean on a set takes all axes, and at least one site.\n"
                "For slices, divide their sums by those of grid.from_numpy(mask)."
            )
        if len(axes) < grid.ndim:
            total = self._slice_sums(grid, term, sites, axes)
        else:
            total = self.total(summed, _SUM.name)
            if not count:
                total = results.plain(
                    np.zeros(summed.shape, results.accumulator(summed.dtype, "sum"))
                )
        return total / count if mean else total

    def _slice_sums(
        self, grid: Grid, term: Term, sites: SiteSet | None, axes: tuple[int, ...]
    ) -> Any:
        """The sweep stores each site's term, so that its code does not grow with the slices."""
        shape, dtype = term.form.shape, term.form.dtype
        terms, wide = grid.field(math.prod(shape), dtype), results.accumulator(dtype, "sum")
        adds = math.prod(shape) * {"f": 1, "c": 2}.get(dtype.kind, 0)
        code = f"site.write(terms, np.ravel({{}}))\nsite.work({adds})"
        axis = operations.literal(axes)
        task, arguments = self._task(term, terms, Ending(code, f"sum({{}}, {axis})", "terms"))
        kept = [extent for mu, extent in enumerate(grid.shape) if mu not in axes]

        def finish() -> Any:
            return slice_sums.along(view_of(terms).storage, axes, wide).reshape(*kept, *shape)

        return self._sweep_now(task, arguments, sites, "sum", finish)

    def _store(self, field: Field, term: Term, sites: SiteSet | None, ending: Ending) -> None:
        view, form = view_of(field), term.form
        if form.shape != view.shape or form.dtype is not view.dtype:
            values.check_shape(form.shape, view.shape, f"{_ASSIGNED} at each site")
            values.check_kind(form.dtype, view.dtype, _ASSIGNED)
        task, arguments = self._task(term, field, ending)
        self._sweep(task, *arguments, over=sites)

    def _task(self, term: Term, target: Field | None, ending: Ending) -> tuple[Task, list[Any]]:
        flat = Steps(self._domain.geometry, target)
        flat.add(term)
        key = ending, term.form, *flat.steps  # with the form, each task has few traces to try
        if (task := self._tasks.get(key)) is None:
            task = task_of(list(flat.steps), flat.arguments, ending, self._domain.geometry)
            caching.remember(self._tasks, key, task)
        return task, flat.arguments
