"""The periodic Poisson problem Δu = f on the unit cube, with h = 1/size, by V(2,2) cycles.

After Brinkers, Multigrid algorithms on QPACE (2010). Of the solutions, u is that with mean zero.
"""

from pathlib import Path
from typing import Any

import numpy as np

import canopy
from programs.common import checks, ranks, stopping
from programs.formats import npy_files
from programs.multigrid import convergence, krylov, sources
from programs.multigrid.cycle import Prolongation, Smoother, VCycle, check_size
from programs.multigrid.halos import WIDEST_BLOCK, WIDTH, WideLevel
from programs.multigrid.solver import Solver

MACHINE = "qpace"
THREADS = 1 << 20  # more than a node's surface, so that a sweep is one halo exchange
SIDES = {"size": 3}

DEFAULT_SIZE = 64
DEFAULT_TOLERANCE = 1e-8
POINT_BYTES = 80  # of the host's memory at the peak, for the leanest cycle


def main(
    job: canopy.Job,
    *,
    size: int | None = None,
    source: Path | None = None,
    tolerance: float | None = None,
    cycles: int | None = None,
    max_cycles: int = 200,
    prolongation: Prolongation = "trilinear",
    smoother: Smoother = "jacobi",
    cg: bool = False,
    wide_halos: bool = False,
    out: Path | None = None,
) -> dict[str, Any]:
    """Solve the periodic Poisson problem on a cube by multigrid.

    Args:
        size: Points along each axis, for a source of seeded noise; 64 if no file is given.
        source: An .npy file with the right-hand side: a real cube whose mean is zero.
        tolerance: The relative residual to reach; 1e-8 by default.
        cycles: Make exactly this many V-cycles, with no test of convergence.
        max_cycles: Give up after this many.
        prolongation: The thesis's is constant. Without --cg, that diverges at 32³, 64³ and so on.
        smoother: The thesis's is jacobi. red-black, in V(2,3) cycles, needs a quarter as many.
        cg: Use the cycle as the preconditioner of conjugate gradients.
        wide_halos: Exchange two layers at once on coarse grids: the same values, fewer messages.
        out: Write the solution to this .npy file.
    """
    stop = stopping.from_options(job, tolerance, cycles, max_cycles, DEFAULT_TOLERANCE, "cycles")
    _check_method(prolongation, smoother, wide_halos)
    checks.outputs(job, out=out)
    stored = None if source is None else sources.open_cube(source)

    # All fields are made before any sweep, so that a size that cannot fit is refused at once.
    grid = _cube(job, size, source, stored)
    f, u = grid.field(), grid.field()
    cycle = VCycle(job, grid, prolongation, wide_halos, smoother)
    solver, laplacian = Solver(cycle), krylov.Laplacian(cycle) if cg else None
    exponent, is_zero = _set_source(job, f, source, stored)
    if wide_halos and not any(isinstance(level, WideLevel) for level in cycle.levels):
        _notice(
            job,
            "--wide-halos changes nothing here. It acts on grids that are cut into blocks of "
            f"{WIDTH} to {WIDEST_BLOCK} points a side.",
        )

    history = convergence.History([0.0 if is_zero else 1.0], cg)
    with canopy.progress("V-cycles") as advance:
        if laplacian is None:
            residuals = solver.start(u, f)
            job.reset_report()
            convergence.follow(history, residuals, stop, advance)
        else:

            def note(cycles: int, residual: float) -> None:
                if cycles:
                    history.residuals.append(residual)
                else:
                    job.reset_report()
                convergence.goes_on(history, stop, advance)

            krylov.solve(laplacian, u, f, stop, note)
    solver.finish(u)
    diverged = None if job.predict else history.diverges
    if diverged:
        _notice(job, history.divergence())
    if out is not None:
        npy_files.save_field(job, out, u, lambda values: np.ldexp(values, exponent))
    return {
        "size": f.grid.shape[0],
        "levels": len(cycle.levels),
        "cycles": history.cycles,
        "residual": history.last,
        "diverged": diverged,
    }


def _check_method(prolongation: str, smoother: str, wide_halos: bool) -> None:
    if prolongation not in ("trilinear", "constant"):
        raise canopy.CanopyError(f"prolongation is trilinear or constant, not {prolongation!r}.")
    if smoother not in ("jacobi", "red-black"):
        raise canopy.CanopyError(f"smoother is jacobi or red-black, not {smoother!r}.")
    if wide_halos and smoother != "jacobi":
        raise canopy.CanopyError("--wide-halos is for the jacobi smoother. Leave one of them out.")


def _cube(job: canopy.Job, size: int | None, source: Path | None, stored: Any) -> canopy.Grid:
    side = DEFAULT_SIZE if size is None else size
    if source is not None:
        side = len(stored)
        if size not in (None, side):
            raise canopy.CanopyError(f"The size is {size}, but {source} has {side}³ points.")
    check_size(side)
    checks.room_for_maps(job, side**3, POINT_BYTES)
    return job.grid((side, side, side))


def _set_source(
    job: canopy.Job, f: canopy.Field, source: Path | None, stored: Any
) -> tuple[int, bool]:
    """Set f to the source over 2^exponent. Gives that exponent, and whether f is all zeros."""
    if source is None:
        sources.fill_with_noise(job, f)
        return 0, False
    values, exponent = sources.normalised(stored, source)
    f.assign(values)
    return exponent, not values.any()


def _notice(job: canopy.Job, text: str) -> None:
    ranks.notice(job, f"multigrid: {text}")
