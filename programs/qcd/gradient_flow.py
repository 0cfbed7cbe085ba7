"""The gradient flow of a gauge field, and what is measured along it.

See M. Lüscher, "Properties and uses of the Wilson flow in lattice QCD" (2010).
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import canopy
from programs.qcd import forces, paths, su3

Action = Literal["wilson", "symanzik"]

FORCES: dict[Action, forces.Force] = {"wilson": forces.wilson, "symanzik": forces.symanzik}
# Lüscher's third-order scheme with one register: what each stage keeps of it, and its weight.
STAGES = ((0.0, 1 / 4), (-17 / 32, 8 / 9), (-32 / 27, 3 / 4))
# The scheme damps a mode if step × rate < 2.5127. A smooth field's fastest have 16 and 80/3.
STABLE_STEP: dict[Action, float] = {"wilson": 0.157, "symanzik": 0.094}
REFERENCE = 0.3  # the value that defines both scales


class Observables(NamedTuple):
    """From the clover's F: the site's mean of −Σ Tr F² over three planes each, and the total Q."""

    energy_temporal: float
    energy_spatial: float
    charge: float


class Flow:
    """Flows `links` in place. It holds a register of less than half their size."""

    def __init__(self, job: canopy.Job, links: canopy.Field, action: Action = "wilson") -> None:
        if action not in FORCES:
            raise canopy.CanopyError(f"The action is {' or '.join(FORCES)}, not {action!r}.")
        self._job, self._force = job, FORCES[action]
        self._fields = links, forces.momenta_for(links)

    def step(self, size: float) -> None:
        for keep, weight in STAGES:
            self._job.sweep(
                forces.kick_and_drift, *self._fields, self._force, keep, float(size), weight
            )


async def densities(site: canopy.Site, links: canopy.Field) -> Any:
    """A site's `Observables`. In components, −Tr F G is half the dot product."""

    async def field_strength(mu: int, nu: int) -> Any:
        return su3.components(await paths.clover_leaf(site, links, mu, nu)) / 4

    electric = np.array([await field_strength(k, 3) for k in range(3)])
    magnetic = np.array([await field_strength((k + 1) % 3, (k + 2) % 3) for k in range(3)])
    charge = np.vdot(electric, magnetic) / (8 * math.pi**2)
    return np.vdot(electric, electric) / 2, np.vdot(magnetic, magnetic) / 2, charge


def measure(job: canopy.Job, links: canopy.Field) -> Observables:
    temporal, spatial, charge = job.sweep(densities, links)
    volume = math.prod(links.grid.shape)
    return Observables(temporal / volume, spatial / volume, charge)


def spline(times: ArrayLike, energies: ArrayLike) -> Any:
    """The cubic spline of t²E, through two or more `times` that ascend from 0."""
    from scipy.interpolate import CubicSpline

    flat_start = ((1, 0.0), "not-a-knot")
    return CubicSpline(times, np.square(times) * energies, bc_type=flat_start)


def scales(times: Sequence[float], energies: Sequence[float]) -> tuple[float | None, float | None]:
    """t₀ and w₀, or None: t²E first reaches 0.3 at t₀, and t d(t²E)/dt does at w₀²."""
    if len(times) != len(energies) or any(times[:1]) or not np.all(np.diff(times) > 0):
        raise canopy.CanopyError("The times must ascend from 0, and have an energy each.")
    if len(times) < 2:
        return None, None
    curve = spline(times, energies)
    t0, w0_squared = (_crossing(f, times) for f in (curve, lambda t: t * curve(t, 1)))
    return t0, None if w0_squared is None else math.sqrt(w0_squared)


def _crossing(function: Callable[[Any], Any], times: Sequence[float]) -> float | None:
    from scipy.optimize import brentq

    reached = np.flatnonzero(function(np.array(times)) >= REFERENCE)
    if not reached.size:
        return None
    return float(brentq(lambda t: function(t) - REFERENCE, *times[reached[0] - 1 :][:2]))
