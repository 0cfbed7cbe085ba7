"""Wilson quark propagators, by even-odd preconditioned conjugate gradients."""

import math
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

import canopy
from programs.common import stopping
from programs.gauge_files import GaugeFile, open_gauge
from programs.qcd import boundaries, even_odd, links
from programs.qcd.collapsed import CollapsedWilson
from programs.qcd.two_rows import TwoRowWilson
from programs.qcd.wilson import Wilson

MACHINE = "acpmaps"

DEFAULT_TOLERANCE = {"double": 1e-10, "single": 1e-6, "mixed": 1e-10}
SPINS_AND_COLOURS = 12
TIME_PHASE = {"antiperiodic": -1.0, "periodic": 1.0, "dirichlet": 0.0}


class Column(NamedTuple):
    """One column of the propagator, and its source."""

    psi: canopy.Field
    eta: canopy.Field


def main(
    job: canopy.Job,
    *,
    gauge: Path | None = None,
    lattice: tuple[int, ...] | None = None,
    kappa: float = 0.12,
    time_boundary: Literal["antiperiodic", "periodic", "dirichlet"] = "antiperiodic",
    source: tuple[int, ...] = (0, 0, 0, 0),
    tolerance: float | None = None,
    iterations: int | None = None,
    max_iterations: int = 10_000,
    precision: Literal["double", "single", "mixed"] = "double",
    pion: bool = False,
    collapse: bool = False,
    two_rows: bool = False,
    sources: int = 1,
) -> dict[str, Any]:
    """Solve the Wilson-Dirac equation for a point source.

    Args:
        gauge: A gauge file: NERSC, ILDG, SciDAC, MILC or openQCD.
        lattice: The extents x, y, z, t of a field of random links; 8x8x8x8 if no file is given.
        kappa: The hopping parameter.
        time_boundary: The quarks' boundary condition in time.
        source: The site x,y,z,t of the point source.
        tolerance: The relative residual to reach: 1e-10, or 1e-6 in single precision.
        iterations: Take exactly this many iterations, with no test of convergence.
        max_iterations: Give up after this many.
        precision: Of the links and the spinors. Mixed iterates in single, and corrects in double.
        pion: Solve for all 12 spins and colours, and give the pion correlator.
        collapse: Make each line in time one site, so that a remote read moves more at once.
        two_rows: Iterate on two rows of each link, and rebuild the third.
        sources: With --pion, solve for this many of the 12 at once. Each needs its own spinors.
    """
    most = max_iterations if iterations is None else iterations
    stop = stopping.from_options(job, tolerance, iterations, most, DEFAULT_TOLERANCE[precision])
    if not (math.isfinite(kappa) and kappa > 0):
        raise canopy.CanopyError(f"kappa must be a positive number, not {kappa}.")
    if gauge is not None and lattice is not None:
        raise canopy.CanopyError("Give a gauge file or a lattice, not both.")
    _check_choices(sources, pion, two_rows and collapse)
    file = None if gauge is None else open_gauge(gauge, job)

    # All fields are made before any sweep, so that a lattice that cannot fit is refused at once.
    extents, phase = file.lattice if file else lattice, TIME_PHASE[time_boundary]
    kept: links.Precision = "single" if precision == "single" else "double"
    u = links.blank(job, extents or links.DEFAULT_LATTICE, kept)
    _check_geometry(u.grid.shape, source)
    wilson = (CollapsedWilson if collapse else Wilson)(job, u, kappa)
    quick: Wilson | None = None
    if two_rows:
        dtype = np.complex64 if precision == "mixed" else u.dtype
        quick = TwoRowWilson(job, u, kappa, phase, dtype)
    elif precision == "mixed":
        quick = wilson.in_single()
    solver = even_odd.Solver(wilson, stop, quick, sources)
    columns = [Column(wilson.spinor(), wilson.spinor()) for _ in range(sources)]
    plaquette = _set_links(job, u, file, phase)
    for operator in filter(None, (wilson, quick)):
        operator.update_links()

    job.reset_report()
    solves, correlator = _propagate(wilson, solver, columns, source, pion)
    return {
        "plaquette": plaquette,
        "iterations": max(count for count, _ in solves),
        "residual": None if job.predict else max(residual for _, residual in solves),
        "pion": ((2 * kappa) ** 2 * correlator).tolist() if pion else None,
    }


def _propagate(
    wilson: Wilson,
    solver: even_odd.Solver,
    columns: list[Column],
    source: tuple[int, ...],
    pion: bool,
) -> tuple[list[tuple[int, float]], Any]:
    """Each solve's iterations and residual; and for a `pion`, |ψ|² on each time slice, summed."""
    values = np.eye(SPINS_AND_COLOURS).reshape(-1, 4, 3)[: None if pion else 1]
    solves: list[tuple[int, float]] = []
    correlator = 0
    with canopy.progress("CG") as advance:

        def note(part: float) -> None:
            advance((len(solves) + len(batch) * part) / len(values))

        while batch := columns[: len(values) - len(solves)]:
            for column, value in zip(batch, values[len(solves) :], strict=False):
                wilson.set_point(column.eta, source, value)
            solves.extend(solver.abreast(batch, note))
            for column in batch if pion else ():
                correlator = correlator + wilson.time_slices(column.psi)
    return solves, correlator


def _set_links(
    job: canopy.Job, u: canopy.Field, file: GaugeFile | None, time_phase: float
) -> float | None:
    """From the file or at random, with the boundary's phase. Gives the plaquette without it."""
    links.fill(job, u, file)
    if job.predict:
        return None
    plaquette = links.plaquette(job, u)
    boundaries.impose(job, u, (1, 1, 1, time_phase))
    return plaquette


def _check_choices(sources: int, pion: bool, collapses_rows: bool) -> None:
    if not 1 <= sources <= SPINS_AND_COLOURS:
        raise canopy.CanopyError(f"sources must be from 1 to {SPINS_AND_COLOURS}, not {sources}.")
    if sources > 1 and not pion:
        raise canopy.CanopyError("Without --pion there is one source. Add it, or drop --sources.")
    if collapses_rows:
        raise canopy.CanopyError("Give --two-rows or --collapse, not both.")


def _check_geometry(lattice: tuple[int, ...], source: tuple[int, ...]) -> None:
    links.check_even(lattice, "Even-odd preconditioning")
    if len(source) != 4 or not all(0 <= x < n for x, n in zip(source, lattice, strict=True)):
        raise canopy.CanopyError(f"The source {source} is not a site x,y,z,t of {lattice}.")
