"""The Ising model on a periodic square lattice, by Swendsen and Wang's cluster update.

    canopy run examples/swendsen_wang.py --size 64 --nodes 16

An update bonds equal neighbours with chance 1 − exp(−2β), and gives each cluster of bonded sites a
new random spin. It decorrelates the spins in a few steps even at the critical point, where single
flips need about size² sweeps.

The clusters are found by union-find. Each site has the index of a parent, and the root of its tree
is the site that is its own parent.
"""

import math
from typing import Any

import numpy as np

import canopy
from canopy import Field, Site

CRITICAL_BETA = math.log(1 + math.sqrt(2)) / 2
BINS = 20
STEP_FLOPS = 1  # assumed for each parent that a search reads: integer work is otherwise free


def place(site: Site, index: int) -> tuple[int, int]:
    return divmod(index, site.grid.shape[1])


async def find_root(site: Site, parent: Field, index: int) -> int:
    site.work(STEP_FLOPS)
    while (up := await site.read(parent, at=place(site, index))) != index:
        site.work(STEP_FLOPS)
        index = up
    return index


async def draw_bonds(
    site: Site, spin: Field, bonds: Field, coin: Field, parent: Field, chance: float
) -> None:
    """Any site may become a root, so each tosses a coin."""
    is_equal = await site.gather(spin, site.grid.axes) == await site.read(spin)
    site.write(bonds, is_equal & (site.random(2) < chance))
    site.write(coin, 1 if site.random() < 0.5 else -1)
    site.write(parent, site.index)


async def unite(site: Site, bonds: Field, parent: Field) -> int:
    """Hangs the greater root of a bond under the lesser. Gives the bonds that joined two trees."""
    mine, joined = await find_root(site, parent, await site.read(parent)), 0
    site.minimum(parent, mine)  # so that the next search is short
    for mu, axis in enumerate(site.grid.axes):
        if await site.read(bonds[mu]):
            theirs = await find_root(site, parent, await site.read(parent, axis))
            if theirs != mine:
                site.minimum(parent, min(mine, theirs), at=place(site, max(mine, theirs)))
                joined += 1
    return joined


async def follow_root(site: Site, spin: Field, coin: Field, parent: Field) -> None:
    root = await find_root(site, parent, site.index)
    site.write(spin, await site.read(coin, at=place(site, root)))


async def measure(site: Site, spin: Field) -> tuple[int, int]:
    mine = await site.read(spin)
    return -mine * (await site.gather(spin, site.grid.axes)).sum(), mine


def main(
    job: canopy.Job,
    *,
    size: int = 32,
    beta: float = CRITICAL_BETA,
    warmup: int = 50,
    updates: int = 400,
) -> dict[str, Any]:
    """Give the energy and the absolute magnetization of a site, with errors from 20 bins.

    Args:
        size: The side of the lattice.
        beta: The inverse temperature.
        warmup: The updates before the first measurement.
        updates: The updates that are measured.
    """
    if size < 2 or not beta >= 0 or warmup < 0 or updates < BINS:
        raise canopy.CanopyError(
            f"It needs a size of at least 2, at least {BINS} updates, "
            "and a beta and a warmup that are not negative."
        )
    canopy.refuse_prediction(job, "Where a site reads depends on its cluster.")
    grid = job.grid((size, size))
    spin, coin, parent = (grid.field(dtype=int) for _ in range(3))
    bonds, history = grid.field(2, bool), []
    spin.assign(1)
    with canopy.progress("Updates") as advance:
        for update in range(warmup + updates):
            job.sweep(draw_bonds, spin, bonds, coin, parent, -math.expm1(-2 * beta))
            while job.sweep(unite, bonds, parent):
                pass  # of two hooks on one root, only the lesser holds
            job.sweep(follow_root, spin, coin, parent)
            energy, magnetization = job.sweep(measure, spin)
            history.append((energy / size**2, abs(magnetization) / size**2))
            advance((update + 1) / (warmup + updates))

    result = {}
    for name, series in zip(
        ("energy", "magnetization"), np.transpose(history[warmup:]), strict=True
    ):
        means = [part.mean() for part in np.array_split(series, BINS)]
        result[name] = series.mean()
        result[f"{name}_error"] = np.std(means, ddof=1) / math.sqrt(BINS)
    return result
