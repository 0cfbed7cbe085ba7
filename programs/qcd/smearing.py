"""Stout and APE smearing. C is the sum of a link's staples, each from its site to its far end.

With `spatial`, the links along the last axis stay as they are and enter no staple, so that each
time slice is smeared by itself.
"""

import math
from collections.abc import Callable
from typing import Any

import canopy
from canopy import Field, Job, Site
from programs.qcd import su3
from programs.qcd.paths import staples
from programs.qcd.su3 import Matrix, dagger


async def stout_link(
    site: Site, links: Field, mu: int, rho: float, spatial: bool = False
) -> Matrix:
    """exp(ρ [C U†]) U, where [ ] is the traceless anti-Hermitian part (Morningstar and Peardon)."""
    u, a = await site.read(links[mu]), await staples(site, links, mu, spatial)
    smeared: Matrix = su3.exp(su3.algebra(-rho * su3.components(u @ a))) @ u
    return smeared


async def ape_link(
    site: Site, links: Field, mu: int, alpha: float, spatial: bool = False
) -> Matrix:
    """The projection of (1 − α) U + α C / n onto SU(3), where n counts the staples."""
    u, a = await site.read(links[mu]), await staples(site, links, mu, spatial)
    count = 2 * (site.grid.ndim - spatial - 1)
    return su3.project((1 - alpha) * u + alpha / count * dagger(a))


async def smear(
    site: Site, links: Field, smeared: Callable[..., Any], weight: float, spatial: bool
) -> None:
    new = await site.read(links)
    for mu in range(site.grid.ndim - spatial):
        new[mu] = await smeared(site, links, mu, weight, spatial)
    site.write(links, new)


def stout(job: Job, links: Field, rho: float, steps: int = 1, spatial: bool = False) -> None:
    """Replace all links at once by their `stout_link`, `steps` times."""
    _repeat(job, links, stout_link, rho, steps, spatial)


def ape(job: Job, links: Field, alpha: float, steps: int = 1, spatial: bool = False) -> None:
    """Replace all links at once by their `ape_link`, `steps` times."""
    _repeat(job, links, ape_link, alpha, steps, spatial)


def _repeat(
    job: Job, links: Field, smeared: Callable[..., Any], weight: float, steps: int, spatial: bool
) -> None:
    if not math.isfinite(weight):
        raise canopy.CanopyError(f"The weight of the staples must be finite, not {weight}.")
    if steps < 0:
        raise canopy.CanopyError(f"A number of steps cannot be negative, as {steps} is.")
    if links.grid.ndim - spatial < 2:
        raise canopy.CanopyError("A staple needs two directions, and there is only one to smear.")
    for _ in range(steps):
        job.sweep(smear, links, smeared, float(weight), bool(spatial))
