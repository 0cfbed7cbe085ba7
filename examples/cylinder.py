"""Flow past a cylinder by the lattice Boltzmann method (D2Q9, BGK), and a picture of its wake.

    canopy run examples/cylinder.py --picture wake.png
    canopy run examples/cylinder.py --diameter 32 --picture wake.png --nodes 64

Each population moves one site along its velocity, or bounces back if it would come from inside the
cylinder, and then relaxes towards equilibrium. Beyond the edges of the box is the undisturbed
stream. Above a Reynolds number of about 47 the wake sheds vortices: a Kármán street.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import canopy
from canopy import Field, Site

C = np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)])
OPPOSITE = [0, 3, 4, 1, 2, 7, 8, 5, 6]
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
SPEED = 0.1  # of the stream, in sites a step: well below that of sound, 1/√3
BOX, CENTRE = (20, 8), (4, 4)  # in diameters
PASSAGES = 60  # the default length of a run, in the times that the stream takes for a diameter


def equilibrium(density: Any, u: Any) -> Any:
    along = C @ u
    return WEIGHTS * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * (u @ u))


async def stream_and_collide(site: Site, f: Field, solid: Field, omega: float) -> Any:
    """Gives the momentum that this site's populations hand to the cylinder."""
    mine, arrived, force = await site.read(f), np.empty(9), np.zeros(2)
    for q in range(9):
        if await site.read(solid, -C[q]):
            arrived[q] = mine[OPPOSITE[q]]
            force -= 2 * C[q] * arrived[q]
        else:
            arrived[q] = await site.read(f[q], -C[q])
    density = arrived.sum()
    site.write(f, arrived + omega * (equilibrium(density, arrived @ C / density) - arrived))
    return force


def start(job: canopy.Job, diameter: int) -> tuple[Field, NDArray[np.bool_]]:
    """The populations, and the sites of the cylinder."""
    grid = job.grid((BOX[0] * diameter, BOX[1] * diameter), boundary="open")
    x, y = (np.indices(grid.shape) + 0.5) / diameter
    f = grid.field(9, outside=equilibrium(1.0, np.array([SPEED, 0])))
    askew = equilibrium(1.0, np.array([SPEED, SPEED / 2]))  # or the wake would stay symmetric
    f.assign(np.broadcast_to(askew, (*grid.shape, 9)))
    return f, np.hypot(x - CENTRE[0], y - CENTRE[1]) < 0.5


def main(
    job: canopy.Job,
    *,
    diameter: int = 12,
    reynolds: float = 100.0,
    steps: int | None = None,
    picture: Path | None = None,
) -> dict[str, Any]:
    """Give the drag and lift coefficients and the Strouhal number of the run's last third.

    Args:
        diameter: The cylinder's, in sites. The box is 20 by 8 times that.
        reynolds: The stream's speed times the diameter, over the viscosity.
        steps: The length of the run; by default 600 times the diameter.
        picture: Draw the last vorticity in this PNG file.
    """
    steps = round(PASSAGES * diameter / SPEED) if steps is None else steps
    if diameter < 2 or steps < 1 or not 0 < reynolds < math.inf:
        raise canopy.CanopyError(
            "It needs a diameter of at least 2, at least 1 step, and a positive Reynolds number."
        )
    canopy.refuse_prediction(job, "What a site reads depends on where the cylinder is.")
    if picture is not None:
        if picture.suffix.lower() != ".png":
            raise canopy.CanopyError(f"Cannot write {picture}: its name must end in .png.")
        canopy.check_writable(picture)
    f, inside = start(job, diameter)
    solid, fluid = f.grid.from_numpy(inside), f.grid.subset(~inside)
    omega = 1 / (3 * SPEED * diameter / reynolds + 0.5)

    forces = []
    with canopy.progress("Flow") as advance:
        for step in range(1, steps + 1):
            forces.append(job.sweep(stream_and_collide, f, solid, omega, over=fluid))
            if not abs(forces[-1]).max() < diameter:  # a drag coefficient of 200
                raise canopy.ConvergenceError(
                    f"The flow became unstable by step {step:,}.\n"
                    "Use a larger --diameter or a lower --reynolds."
                )
            advance(step / steps)
    drag, lift = np.transpose(forces[2 * steps // 3 :]) / (SPEED**2 * diameter / 2)
    if picture is not None:
        populations = f.to_numpy()
        if job.rank == 0:
            draw(picture, populations, inside, diameter, f"Re = {reynolds:g}, step {steps:,}")
    lift = without_ripple(lift)
    period = shedding_period(lift)
    return {
        "drag": drag.mean(),
        "lift_amplitude": np.ptp(lift) / 2,
        "strouhal": None if period is None else diameter / (SPEED * period),
    }


def without_ripple(force: NDArray[Any]) -> NDArray[Any]:
    """At low viscosity the lattice adds a force that changes its sign in every step."""
    return (force[:-1] + force[1:]) / 2 if len(force) > 1 else force


def shedding_period(lift: NDArray[Any]) -> float | None:
    """In steps, between the lift's first rises to zero after each trough. None if it is steady."""
    steps = np.flatnonzero((lift >= 0) | (lift < -np.ptp(lift) / 4))  # noise makes no trough
    rises = steps[1:][(lift[steps[:-1]] < 0) & (lift[steps[1:]] >= 0)]
    return float(np.diff(rises).mean()) if len(rises) > 1 and np.ptp(lift) > 0.05 else None


def draw(path: Path, f: NDArray[Any], inside: NDArray[np.bool_], diameter: int, title: str) -> None:
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    ux, uy = np.moveaxis(f @ C, -1, 0) / f.sum(axis=-1) * ~inside
    vorticity = (np.gradient(uy, axis=0) - np.gradient(ux, axis=1)) * diameter / SPEED
    figure = Figure(figsize=(10, 4), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(
        np.ma.masked_where(inside, vorticity).T,
        colormaps["RdBu_r"].with_extremes(bad="dimgrey"),
        origin="lower",
        extent=(0, BOX[0], 0, BOX[1]),
        vmin=-2,
        vmax=2,
    )
    axes.set(title=title, xlabel="x / diameter", ylabel="y / diameter")
    figure.colorbar(image, label="vorticity × diameter / speed", shrink=0.8, extend="both")
    with canopy.atomic_write(path) as file:
        figure.savefig(file, format="png")
