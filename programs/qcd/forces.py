"""The forces of gauge actions, and the sweep that moves links by one.

A force is the eight numbers −∂ₐS, where ∂ₐ is the derivative by s of S at exp(s Tₐ) Uμ(x). It is
that of β = 6, which makes it the right-hand side of the gradient flow too.
"""

from collections.abc import Awaitable, Callable
from typing import Any

import numpy as np

from canopy import Field, Site
from programs.qcd import su3
from programs.qcd.paths import product, staples

Force = Callable[[Site, Field, int], Awaitable[Any]]

PLAQUETTE, RECTANGLE = 5 / 3, -1 / 12  # their weights in the tree-level Symanzik action


async def wilson(site: Site, links: Field, mu: int) -> Any:
    """Of S = −2 Σ Re Tr of the plaquettes."""
    return -su3.components(await site.read(links[mu]) @ await staples(site, links, mu))


async def symanzik(site: Site, links: Field, mu: int) -> Any:
    """Of S = −2 Σ Re Tr (5/3 of the plaquettes − 1/12 of the 1 × 2 rectangles)."""
    x, total = site.grid.axes[mu], 0
    for y in (step for step in site.grid.neighbors if not step[mu]):
        # A rectangle's staple is a plaquette's, with one of its three sides bulging outwards.
        down = await product(site, links, [-y], start=[y])
        back = await product(site, links, [-x], start=[x, y])
        up = await product(site, links, [y], start=[x])
        round_down = await product(site, links, [-x, -y, x], start=[y])
        round_back = await product(site, links, [y, -x, -y], start=[x, y])
        round_up = await product(site, links, [x, y, -x], start=[x])
        total += (PLAQUETTE / RECTANGLE * up + round_up) @ (back @ down)
        total += up @ (round_back @ down + back @ round_down)
    return -RECTANGLE * su3.components(await site.read(links[mu]) @ total)


async def kick_and_drift(
    site: Site, links: Field, momenta: Field, force: Force, keep: float, kick: float, drift: float
) -> None:
    """P becomes keep P + kick F(U), and then U becomes exp(drift P) U."""
    new_links, new_momenta = [], []
    for mu in range(site.grid.ndim):
        p = keep * await site.read(momenta[mu]) + kick * await force(site, links, mu)
        new_links.append(su3.exp(su3.algebra(drift * p)) @ await site.read(links[mu]))
        new_momenta.append(p)
    site.write(links, np.stack(new_links))
    site.write(momenta, np.stack(new_momenta))


def momenta_for(links: Field) -> Field:
    """Zeros: the eight components of an element of the algebra for each link."""
    return links.grid.field((links.grid.ndim, 8), np.finfo(links.dtype).dtype)
