"""Pure SU(3) gauge theory with the Wilson action, by heat bath and overrelaxation."""

import math
from pathlib import Path
from typing import Any

import numpy as np

import canopy
from programs.common import checks, ranks
from programs.qcd import autocorrelation, history_plot, links, updates
from programs.qcd.chain import Chain

MACHINE = "acpmaps"

DEFAULTS = {"beta": 6.0, "overrelax": 0, "precision": "double", "warmup": 20, "sweeps": 100}


def main(
    job: canopy.Job,
    *,
    lattice: tuple[int, ...] | None = None,
    beta: float | None = None,
    start: str | None = None,
    warmup: int | None = None,
    sweeps: int | None = None,
    overrelax: int | None = None,
    precision: links.Precision | None = None,
    save: Path | None = None,
    plot: Path | None = None,
    checkpoint: Path | None = None,
    resume: bool = False,
) -> dict[str, Any]:
    """Generate SU(3) gauge fields, and measure the plaquette and the Polyakov loop.

    Args:
        lattice: The extents x, y, z, t; by default 8x8x8x8, or those of the start file.
        beta: The coupling, 6.0 by default.
        start: cold, hot, or a gauge file; cold by default.
        warmup: Sweeps that the averages leave out, 20 by default.
        sweeps: Sweeps that are averaged, 100 by default.
        overrelax: Overrelaxation steps after each heat bath, 0 by default.
        precision: Of the links, double by default.
        save: Write the last field: as ILDG if the name ends in .ildg or .lime, or else as NERSC.
        plot: Draw the history of the plaquette and of the Polyakov loop.
        checkpoint: Save the chain in this file as it goes.
        resume: Continue the checkpoint's chain. Options that are left out keep their saved values.
    """
    given: dict[str, Any] = {"beta": beta, "overrelax": overrelax, "precision": precision}
    given |= {"warmup": warmup, "sweeps": sweeps, "lattice": lattice}
    given |= {"start": None if start is None else str(start)}
    given = {name: value for name, value in given.items() if value is not None}
    _check(DEFAULTS | given)
    checks.outputs(job, save=save, plot=plot, checkpoint=checkpoint)
    _check_files(save, plot, checkpoint, resume)
    if checkpoint is not None and resume:
        chain = Chain.resume(job, checkpoint, given)
    else:
        settings: dict[str, Any] = {"start": "cold"} | DEFAULTS | given
        u = _first_field(job, settings["start"], lattice, settings["precision"])
        chain = Chain(job, u, settings | {"lattice": u.grid.shape}, checkpoint)
    u, settings = chain.links, chain.settings
    links.check_even(u.grid.shape, "The checkerboard of the heat bath")
    first_slice = u.grid.subset(lambda x, y, z, t: t == 0)

    job.reset_report()
    with canopy.progress("heat bath") as advance:
        while len(chain) < chain.goal:
            updates.update(job, updates.heat_bath, u, settings["beta"])
            for _ in range(settings["overrelax"]):
                updates.update(job, updates.overrelax, u)
            loop = job.sweep(links.polyakov_line, u[3], over=first_slice) / len(first_slice)
            chain.record(links.plaquette(job, u), loop)
            advance(len(chain) / chain.goal)

    if job.predict:
        return {}
    kept = slice(settings["warmup"], None)
    plaquette = autocorrelation.estimate(chain.plaquettes[kept])
    loop = autocorrelation.estimate(np.abs(chain.loops[kept]))
    result = {
        "plaquette": plaquette.mean,
        "plaquette_error": plaquette.error,
        "autocorrelation_time": plaquette.autocorrelation_time,
        "polyakov_loop": loop.mean,
        "polyakov_loop_error": loop.error,
    }
    if save is not None:
        links.save(job, u, save, None, settings["precision"])
    if plot is not None:
        ranks.once(job, lambda: history_plot.draw(plot, chain, plaquette))
    return result


def _first_field(
    job: canopy.Job, start: str, lattice: tuple[int, ...] | None, precision: links.Precision
) -> canopy.Field:
    if start in ("cold", "hot"):
        make = links.cold if start == "cold" else links.hot
        return make(job, lattice or links.DEFAULT_LATTICE, precision)
    if not Path(start).exists():
        raise canopy.CanopyError(f"start is cold, hot or a gauge file; {start!r} is none of them.")
    u, file = links.load(job, Path(start), precision)
    if lattice is not None and tuple(lattice) != file.lattice:
        raise canopy.CanopyError(f"{start} has the lattice {file.lattice}, not {lattice}.")
    return u


def _check(settings: dict[str, Any]) -> None:
    for name, least in (("beta", 0), ("overrelax", 0), ("warmup", 0), ("sweeps", 1)):
        if not least <= settings[name] < math.inf:
            raise canopy.CanopyError(f"{name} must be at least {least}, not {settings[name]}.")


def _check_files(
    save: Path | None, plot: Path | None, checkpoint: Path | None, resume: bool
) -> None:
    outputs = [Path(path) for path in (save, plot, checkpoint) if path is not None]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise canopy.CanopyError("save, plot and checkpoint must be different files.")
    if plot is not None:
        history_plot.format_of(plot)
    if resume and checkpoint is None:
        raise canopy.CanopyError("--resume needs --checkpoint FILE.")
    if checkpoint is not None and not resume and Path(checkpoint).exists():
        raise canopy.CanopyError(
            f"The checkpoint {checkpoint} exists already.\n"
            "Add --resume to continue its chain, or remove it to start a new one."
        )
