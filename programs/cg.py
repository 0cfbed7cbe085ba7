"""Wilson quark propagators, by even-odd preconditioned conjugate gradients."""

import math
from pathlib import Path
from typing import Any, Literal

import numpy as np

import canopy
from programs.common import stopping
from programs.gauge_files import GaugeFile, open_gauge
from programs.qcd import even_odd, links
from programs.qcd.collapsed import CollapsedWilson
from programs.qcd.wilson import Wilson

MACHINE = "acpmaps"

DEFAULT_TOLERANCE = {"double": 1e-10, "single": 1e-6}
TIME_PHASE = {"antiperiodic": -1.0, "periodic": 1.0, "dirichlet": 0.0}


async def scale(site: canopy.Site, link: canopy.Field, factor: float) -> None:
    site.write(link, factor * await site.read(link))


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
    precision: links.Precision = "double",
    pion: bool = False,
    collapse: bool = False,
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
        precision: Of the links and the spinors.
        pion: Solve for all 12 spins and colours, and give the pion correlator.
        collapse: Make each line in time one site, so that a remote read moves more at once.
    """
    most = max_iterations if iterations is None else iterations
    stop = stopping.from_options(job, tolerance, iterations, most, DEFAULT_TOLERANCE[precision])
    if not (math.isfinite(kappa) and kappa > 0):
        raise canopy.CanopyError(f"kappa must be a positive number, not {kappa}.")
    if gauge is not None and lattice is not None:
        raise canopy.CanopyError("Give a gauge file or a lattice, not both.")
    file = None if gauge is None else open_gauge(gauge, job)

    # All fields are made before any sweep, so that a lattice that cannot fit is refused at once.
    u = links.blank(job, file.lattice if file else lattice or links.DEFAULT_LATTICE, precision)
    _check_geometry(u.grid.shape, source)
    wilson = (CollapsedWilson if collapse else Wilson)(job, u, kappa)
    solve, psi, eta = even_odd.Solver(wilson, stop), wilson.spinor(), wilson.spinor()
    plaquette = _set_links(job, u, file, TIME_PHASE[time_boundary])
    wilson.update_links()

    columns = np.eye(12).reshape(12, 4, 3)[: 12 if pion else 1]
    solves: list[tuple[int, float]] = []
    correlator = np.zeros(u.grid.shape[3])
    job.reset_report()
    with canopy.progress("CG") as advance:
        for column in columns:
            wilson.set_point(eta, source, column)
            solves.append(
                solve(psi, eta, lambda part: advance((len(solves) + part) / len(columns)))
            )
            if pion:
                correlator = correlator + (2 * kappa) ** 2 * wilson.time_slices(psi)
    return {
        "plaquette": plaquette,
        "iterations": max(count for count, _ in solves),
        "residual": None if job.predict else max(residual for _, residual in solves),
        "pion": correlator.tolist() if pion else None,
    }


def _set_links(
    job: canopy.Job, u: canopy.Field, file: GaugeFile | None, time_phase: float
) -> float | None:
    """From the file or at random, with the boundary's phase. Gives the plaquette without it."""
    links.fill(job, u, file)
    if job.predict:
        return None
    plaquette = links.plaquette(job, u)
    last_slice = u.grid.subset(lambda x, y, z, t: t == u.grid.shape[3] - 1)
    job.sweep(scale, u[3], time_phase, over=last_slice)
    return plaquette


def _check_geometry(lattice: tuple[int, ...], source: tuple[int, ...]) -> None:
    links.check_even(lattice, "Even-odd preconditioning")
    if len(source) != 4 or not all(0 <= x < n for x, n in zip(source, lattice, strict=True)):
        raise canopy.CanopyError(f"The source {source} is not a site x,y,z,t of {lattice}.")
