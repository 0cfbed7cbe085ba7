"""`canopy.fft`: its checks, and the making of its result."""

import time
from collections.abc import Sequence

import numpy as np

from canopy.base.errors import CanopyError
from canopy.base.interrupts import uninterrupted
from canopy.fourier import arrays
from canopy.fourier.plans import plan_for
from canopy.job.job import job_of, runner_of
from canopy.lattice import memory
from canopy.lattice.handles import Field, Grid, view_of
from canopy.lattice.offset import Offset


def fft(x: Field, axes: int | Sequence[int] | None = None, inverse: bool = False) -> Field:
    """The discrete Fourier transform of `x` over these lattice axes, by default all: a new field.

    It is `np.fft.fftn`, or with `inverse` `np.fft.ifftn`, of each component of a site's value.
    Single precision stays single. Extents and partitions are free, and no node gathers the field.
    If it raises, nothing has changed.
    """
    began = time.perf_counter()
    if not isinstance(x, Field):
        remedy = "\nUse np.fft.fftn, or grid.from_numpy(array)." * isinstance(x, np.ndarray)
        raise CanopyError(f"canopy.fft takes a field, not {type(x).__name__}.{remedy}")
    if not isinstance(inverse, int | np.bool_) or inverse not in (0, 1):
        raise CanopyError(f"inverse is True or False, not {inverse!r}.")
    grid, runner = x.grid, runner_of(job_of(x.grid))
    chosen, scope, world = _lattice_axes(axes, grid), runner.scope, runner.scope.world
    with scope.turns.take():
        scope.begin_change("canopy.fft()")
        view, call = view_of(x), f"fft(axes={chosen}, inverse={bool(inverse)})"
        world.require_same(call, view.identity(), "The ranks call fft with different fields.")
        with world.together(call):
            plan = plan_for(runner.ledger, view, tuple(mu for mu in chosen if grid.shape[mu] > 1))
            if not scope.predict:
                memory.check_room(plan.needed_bytes(view.domain), "The fields and the transform")
        setup, seconds = time.perf_counter() - began, [0.0] * len(plan.steps)
        result = grid.field(x.shape, plan.dtype)
        if not scope.predict:
            with world.in_one_piece():
                values = [arrays.copy_out(view, plan.dtype)]
                seconds = plan.run(values, world, bool(inverse))
                arrays.copy_in(view_of(result), values[0])
        with uninterrupted():
            wall = time.perf_counter() - began
            plan.charge(runner.ledger, runner.engines.label, seconds, wall, setup)
    return result


def _lattice_axes(axes: object, grid: Grid) -> tuple[int, ...]:
    """In ascending order, and counted from the first."""
    if axes is None:
        return tuple(range(grid.ndim))
    if isinstance(axes, np.ndarray):
        axes = axes.tolist()
    is_many = isinstance(axes, Sequence) and not isinstance(axes, str | bytes | Offset)
    found: list[int] = []
    for axis in axes if is_many else [axes]:  # type: ignore[attr-defined]
        if isinstance(axis, bool) or not isinstance(axis, int | np.integer):
            raise CanopyError(
                f"axes is the number of a lattice axis, a sequence of them or None; not {axes!r}."
            )
        if not -grid.ndim <= axis < grid.ndim:
            raise CanopyError(
                f"{grid!r} has no axis {axis}: axes count among the lattice's, "
                f"from {-grid.ndim} to {grid.ndim - 1}."
            )
        if axis % grid.ndim in found:
            raise CanopyError(f"axes={axes!r} names axis {axis % grid.ndim} twice.")
        found.append(int(axis) % grid.ndim)
    return tuple(sorted(found))
