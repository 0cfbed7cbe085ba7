"""Quark propagators S = D⁻¹, and their sources.

At each site S has the sink's indices and then the source's: (4, 3, 4, 3), or (3, 3) if staggered.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import canopy
from programs.qcd.dirac import DiracOperator


def point_source(eta: canopy.Field, where: Sequence[int], value: ArrayLike) -> None:
    """Set η to `value` at one site, and to 0 elsewhere."""
    if not isinstance(eta, canopy.Field) or np.shape(value) != eta.shape:
        raise canopy.CanopyError(
            f"A point source takes a field and one site's value, not {eta!r} and a value of "
            f"shape {np.shape(value)}."
        )
    apart = eta.grid.coords - checked_site(where, eta.grid)
    eta.assign(np.where(apart @ apart == 0, value, 0))


def propagator(
    operator: DiracOperator,
    source: Sequence[int] | canopy.Field,
    solver: Callable[..., Any] | None = None,
    **options: Any,
) -> canopy.Field:
    """Solve Dψ = η for each spin and colour, with CG on the normal equations by default.

    `source` is a site, or a field of numbers that multiplies each unit spinor, such as a wall.
    Each solve is `solver(operator, psi, eta, **options)`.
    """
    if not isinstance(operator, DiracOperator):
        raise canopy.CanopyError(f"A propagator needs a Dirac operator first, not {operator!r}.")
    if not (solver is None or callable(solver)):
        raise canopy.CanopyError(
            f"solver is a function such as canopy.solvers.bicgstab, not {solver!r}.\n"
            "Give its options by name, as in tolerance=1e-8."
        )
    solver = solver or canopy.solvers.cg
    if getattr(solver, "func", solver) is canopy.solvers.cg:  # or a partial of it
        options = {"adjoint": operator.adjoint, **options}
        if isinstance(sloppy := options.get("sloppy"), DiracOperator):
            options["sloppy"] = sloppy, sloppy.adjoint
    shape, profile = operator.shape, _profile(operator, source)
    found = operator.grid.field(shape + shape, operator.dtype)
    psi, eta = operator.field(), operator.field()
    units = np.eye(math.prod(shape), dtype=operator.dtype)
    with canopy.progress("Propagator") as advance:
        for column, index in enumerate(np.ndindex(shape)):
            # A flat unit is a parameter, so all columns share one kernel.
            eta.assign(np.reshape(profile * units[column], shape))
            psi.assign(0)
            solver(operator, psi, eta, **options)
            found[(..., *index)].assign(psi)
            advance((column + 1) / len(units))
    return found


def checked_site(where: Any, grid: canopy.Grid) -> NDArray[Any]:
    """Its coordinates as an array."""
    coords = where.tolist() if isinstance(where, np.ndarray) else where
    fits = isinstance(coords, Sequence) and len(coords) == grid.ndim
    if not fits or not all(x in range(n) for x, n in zip(coords, grid.shape, strict=True)):
        raise canopy.CanopyError(f"{where!r} is not a site x, y, z, t of the lattice {grid.shape}.")
    return np.array(where, int)


def _profile(operator: DiracOperator, source: Any) -> Any:
    if isinstance(source, np.ndarray) and source.ndim > 1:
        raise canopy.CanopyError("A source is no array. Give operator.grid.from_numpy(array).")
    if getattr(source, "grid", None) is None:
        point = operator.grid.field(dtype=np.float32)
        point_source(point, source, 1)
        return point
    if source.shape or source.grid is not operator.grid:
        raise canopy.CanopyError(
            f"A source is a site, or a field of numbers on the links' grid; not {source!r}."
        )
    return source
