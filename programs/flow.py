"""The gradient flow of a gauge field: its energy, its topological charge, and the scales."""

import itertools
import math
from pathlib import Path
from typing import Any

import canopy
from programs.common import checks, figures, ranks
from programs.gauge_files import open_gauge
from programs.qcd import flow_plot, gradient_flow, links
from programs.qcd.gradient_flow import STABLE_STEP, Action, Flow

MACHINE = "acpmaps"

MOST_STEPS = 1_000_000


def main(
    job: canopy.Job,
    *,
    gauge: Path | None = None,
    lattice: tuple[int, ...] | None = None,
    action: Action = "wilson",
    step: float = 0.0625,
    time: float = 1.0,
    save: Path | None = None,
    plot: Path | None = None,
) -> dict[str, Any]:
    """Flow a gauge field, and measure its energy and its topological charge after each step.

    Args:
        gauge: A gauge file: NERSC, ILDG, SciDAC, MILC or openQCD.
        lattice: The extents x, y, z, t of a field of random links; 8x8x8x8 if no file is given.
        action: The one whose gradient drives the flow.
        step: Of the integrator, in flow time. The last is shorter if the time needs that.
        time: The flow time to reach, in lattice units.
        save: Write the last field: as ILDG if the name ends in .ildg or .lime, or else as NERSC.
        plot: Draw t²E, its slope and the charge.
    """
    times = _times(step, time)
    if gauge is not None and lattice is not None:
        raise canopy.CanopyError("Give a gauge file or a lattice, not both.")
    checks.outputs(job, save=save, plot=plot)
    checks.different(gauge=gauge, save=save, plot=plot)  # a flow cannot be undone
    if plot is not None:
        figures.format_of(plot)
    file = None if gauge is None else open_gauge(gauge, job)
    u = links.blank(job, file.lattice if file else lattice or links.DEFAULT_LATTICE, "double")
    flow = Flow(job, u, action)
    links.fill(job, u, file)
    job.sweep(links.reunitarize, u)

    watch = _Watch(job, u, action, min(step, time))
    job.reset_report()
    history = [gradient_flow.measure(job, u)]
    with canopy.progress("flow") as advance:
        for before, after in itertools.pairwise(times):
            flow.step(after - before)
            watch.check(after)
            history.append(gradient_flow.measure(job, u))
            advance(after / time)

    result: dict[str, Any] = {"time": times}
    result["energy_temporal"], result["energy_spatial"], result["charge"] = map(
        list, zip(*history, strict=True)
    )
    if job.predict:
        return result | {"t0": None, "w0": None}
    energies = [x.energy_temporal + x.energy_spatial for x in history]
    result["t0"], result["w0"] = gradient_flow.scales(times, energies)
    if save is not None:
        links.save(job, u, save, None, "double")
    if plot is not None:
        title = f"{action.title()} flow on {'×'.join(map(str, u.grid.shape))}"
        ranks.once(job, lambda: flow_plot.draw(plot, title, result))
    return result


def _times(step: float, time: float) -> list[float]:
    if not 0 < step < math.inf:
        raise canopy.CanopyError(f"step must be a positive number, not {step}.")
    if not 0 <= time < math.inf:
        raise canopy.CanopyError(f"time must be 0 or a positive number, not {time}.")
    if time / step > MOST_STEPS:
        raise canopy.CanopyError(
            f"A time of {time:g} in steps of {step:g} takes more than {MOST_STEPS:,} of them.\n"
            "Use a larger --step, or a shorter --time."
        )
    count = math.ceil(time / step * (1 - 1e-12))  # 0.07 / 0.01 is just above 7
    # Rounded, so that three steps of 0.1 read 0.3.
    return [float(f"{n * step:.15g}") for n in range(count)] + [float(time)]


class _Watch:
    """Stops a flow that roughens the field. It costs nothing if the step is surely stable."""

    def __init__(self, job: canopy.Job, u: canopy.Field, action: Action, step: float) -> None:
        self._job, self._u, self._plaquette = job, u, None
        self._advice = f"Use a --step of at most {STABLE_STEP[action]}."
        if step > STABLE_STEP[action]:
            ranks.notice(job, f"A step of {step:g} is unstable on a smooth field. {self._advice}")
            self._plaquette = links.plaquette(job, u)

    def check(self, time: float) -> None:
        if self._plaquette is not None:
            before, self._plaquette = self._plaquette, links.plaquette(self._job, self._u)
            if not self._job.predict and not self._plaquette > before - 1e-12:
                raise canopy.ConvergenceError(
                    f"The flow is unstable: at time {time:g} the plaquette fell from "
                    f"{before:.6f} to {self._plaquette:.6f}.\n{self._advice}"
                )
