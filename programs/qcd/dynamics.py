"""Hybrid Monte Carlo for the Wilson action, with H = ½ Σ pₐ² + S and dU/dt = Σ pₐ Tₐ U."""

import math
from typing import Any

import numpy as np

from canopy import Field, Job, Site
from programs.qcd import forces, links

LAMBDA = 0.1931833275037836  # Omelyan, Mryglod and Folk's, for the least error of second order


async def refresh(site: Site, momenta: Field) -> None:
    site.write(momenta, site.normal(momenta.shape, momenta.dtype))


async def energy(site: Site, u: Field, momenta: Field, beta: float) -> Any:
    p = await site.read(momenta)
    return np.vdot(p, p) / 2 + beta * (len(links.PLANES) - await links.plaquettes(site, u) / 3)


async def choose(site: Site, u: Field, trial: Field, accepted: bool) -> None:
    site.write(u, np.where(accepted, await site.read(trial), await site.read(u)))


def omelyan(job: Job, u: Field, momenta: Field, beta: float, length: float, steps: int) -> None:
    """A step kicks by λ, drifts by ½, kicks by 1 − 2λ, drifts by ½, and kicks by λ."""
    size = length / steps

    def move(kick: float, drift: float) -> None:
        amounts = 1.0, kick * size * beta / 6, drift * size
        job.sweep(forces.kick_and_drift, u, momenta, forces.wilson, *amounts)

    for step in range(steps):
        move(2 * LAMBDA if step else LAMBDA, 0.5)  # with the last kick of the step before
        move(1 - 2 * LAMBDA, 0.5)
    move(LAMBDA, 0.0)


def weight(change: Any) -> Any:
    """exp(−ΔH): 0 for a NaN, and at most e³⁰⁰, whose square is still finite."""
    return np.where(np.isnan(change), 0.0, np.exp(np.minimum(-change, 300.0)))


class HybridMonteCarlo:
    """Updates the links `u` in place. It holds their momenta, and the links on trial."""

    def __init__(self, job: Job, u: Field, beta: float) -> None:
        self._job, self._u, self._beta = job, u, float(beta)
        self._trial, self._momenta = u.grid.field(u.shape, u.dtype), forces.momenta_for(u)

    def trajectory(self, length: float, steps: int) -> tuple[Any, Any]:
        """Gives ΔH, and whether the new links were accepted. The sweeps are the same either way."""
        change = self._propose(length, steps)
        accepted = self._job.random() < weight(change)
        self._job.sweep(choose, self._u, self._trial, accepted)
        return change, accepted

    def melt(self) -> None:
        """Take cold links near equilibrium, by trajectories that are accepted with no test.

        From cold links every mode's error in H has one sign, so the test would reject them all.
        """
        length = math.sqrt(6 / max(self._beta, 6))  # frequencies grow as the root of β
        for _ in range(10):
            self._propose(length, 10)
            self._job.sweep(choose, self._u, self._trial, np.True_)

    def _propose(self, length: float, steps: int) -> Any:
        job, state = self._job, (self._trial, self._momenta, self._beta)
        job.sweep(refresh, self._momenta)
        self._trial.assign(self._u)
        before = job.sweep(energy, *state)
        omelyan(job, *state, length, steps)
        job.sweep(links.reunitarize, self._trial)
        return job.sweep(energy, *state) - before
