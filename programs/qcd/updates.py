"""Monte Carlo updates for the Wilson action S = −(β/3) Σ Re Tr U(x, μ, ν).

A link is updated through its three SU(2) subgroups (Cabibbo and Marinari). In a subgroup, its
product with the staples is k·V with V in SU(2), and the new X = R·V has weight exp((2βk/3) x0),
where x0 = Tr X / 2.
"""

import math
from typing import Any

import numpy as np

import canopy
from programs.qcd.paths import staples
from programs.qcd.su3 import Matrix, dagger, reunitarize

SUBGROUPS = ([0, 1], [1, 2], [0, 2])
WEAK = 0.75  # below this coupling a flat proposal is accepted more often than Kennedy-Pendleton's


def su2(p: Any, q: Any) -> Matrix:
    return np.array([[p, q], [-np.conj(q), np.conj(p)]])


def su2_part(w: Matrix) -> tuple[Any, Matrix]:
    """k and V such that Re Tr (R w) = k Re Tr (R V) for every R in SU(2)."""
    p, q = w[0, 0] + np.conj(w[1, 1]), w[0, 1] - np.conj(w[1, 0])
    length = np.sqrt(abs(p) ** 2 + abs(q) ** 2)
    return length / 2, su2(p, q) * (1 / length)


def draw_su2(site: canopy.Site, coupling: Any) -> Matrix:
    """X in SU(2), with weight exp(coupling x0)."""

    def kennedy_pendleton() -> tuple[Any, Any]:
        r = site.random(4, coupling.dtype)
        delta = -(np.log(r[0]) + np.cos(2 * math.pi * r[1]) ** 2 * np.log(r[2])) / coupling
        return r[3] ** 2 <= 1 - delta / 2, delta

    def flat() -> tuple[Any, Any]:
        r = site.random(2, coupling.dtype)
        delta = 2 * r[0]
        return r[1] <= np.sqrt(delta * (2 - delta)) * np.exp(-coupling * delta), delta

    delta = site.retry(kennedy_pendleton) if coupling > WEAK else site.retry(flat)  # 1 − x0
    r = site.random(2, coupling.dtype)
    radius, cosine = np.sqrt(delta * (2 - delta)), 2 * r[0] - 1
    around = radius * np.sqrt(1 - cosine**2) * np.exp(2j * math.pi * r[1])
    return su2(1 - delta + 1j * radius * cosine, around)


async def heat_bath(site: canopy.Site, links: canopy.Field, mu: int, beta: float) -> None:
    u, a = await site.read(links[mu]), await staples(site, links, mu)
    for rows in SUBGROUPS:
        k, v = su2_part(u[rows] @ a[:, rows])
        u[rows] = (draw_su2(site, 2 * beta / 3 * k) @ dagger(v)) @ u[rows]
    site.write(links[mu], reunitarize(u))


async def overrelax(site: canopy.Site, links: canopy.Field, mu: int) -> None:
    """Reflect the link in each subgroup, which leaves the action as it is."""
    u, a = await site.read(links[mu]), await staples(site, links, mu)
    for rows in SUBGROUPS:
        _, v = su2_part(u[rows] @ a[:, rows])
        u[rows] = dagger(v @ v) @ u[rows]
    site.write(links[mu], reunitarize(u))


def update(job: canopy.Job, task: Any, links: canopy.Field, *args: float) -> None:
    """Visit every link once. Links of one direction and parity share no plaquette."""
    for mu in range(4):
        for sites in (links.grid.even, links.grid.odd):
            job.sweep(task, links, mu, *args, over=sites)
