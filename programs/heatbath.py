"""Pure SU(3) gauge theory with the Wilson action, by heat bath and overrelaxation."""

from pathlib import Path
from typing import Any

import canopy
from programs.qcd import links, sampling, updates
from programs.qcd.chain import Algorithm

MACHINE = "acpmaps"

DEFAULTS = {"beta": 6.0, "overrelax": 0, "precision": "double", "warmup": 20, "sweeps": 100}
HEAT_BATH = Algorithm("heatbath", "heat bath", "sweep", "sweeps", DEFAULTS)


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
    given: dict[str, Any] = {"lattice": lattice, "beta": beta, "overrelax": overrelax}
    given |= {"precision": precision, "start": start, "warmup": warmup, "sweeps": sweeps}
    sampling.at_least(0, overrelax=overrelax)
    run = sampling.Run(job, HEAT_BATH, given, save, plot, checkpoint, resume)
    u, settings = run.chain.links, run.chain.settings
    links.check_even(u.grid.shape, "The checkerboard of the heat bath")

    def update() -> dict[str, Any]:
        updates.update(job, updates.heat_bath, u, settings["beta"])
        for _ in range(settings["overrelax"]):
            updates.update(job, updates.overrelax, u)
        return {}

    run.start()
    return run.finish(update)
