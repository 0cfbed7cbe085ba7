"""The Wilson-Dirac operator M = 1 − κH, with the hopping term

    Hψ(x) = Σμ (1 − γμ) Uμ(x) ψ(x+μ) + (1 + γμ) Uμ†(x−μ) ψ(x−μ).

H links even sites to odd ones, and H† is H with γμ → −γμ. A spinor has shape (spin, colour).
"""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from canopy import Field, Job, Site
from programs.qcd import gammas

EVEN, ODD = 0, 1

# Single precision holds these exactly, and so they never widen a spinor.
GAMMA, ONE = gammas.GAMMA.astype(np.complex64), gammas.ONE.astype(np.complex64)


def transport(mu: int, sign: int, link: Any, psi: Any) -> Any:
    """(1 − sign γμ) link ψ. The projector has rank 2, so only two spins meet the link."""
    projector = ONE - sign * GAMMA[mu]
    return projector[:, :2] @ ((projector[:2] @ psi) @ link.mT)


async def hopping(site: Site, links: Field, psi: Field, sign: int) -> Any:
    """Hψ for `sign` 1, and H†ψ for −1."""
    total = 0
    for mu, step in enumerate(site.grid.axes):
        link, ahead = await site.read(links[mu]), await site.read(psi, step)
        total += transport(mu, sign, link, ahead)
        link, behind = await site.gather([links[mu], psi], [-step, -step])
        total += transport(mu, -sign, link.conj().mT, behind)
    return total


async def hop(
    site: Site, links: Field, psi: Field, out: Field, dagger: bool = False, term: Any = hopping
) -> None:
    site.write(out, await term(site, links, psi, -1 if dagger else 1))


async def hop_add(
    site: Site,
    links: Field,
    psi: Field,
    out: Field,
    base: Field,
    factor: float,
    dagger: bool = False,
    term: Any = hopping,
) -> Any:
    hopped = await term(site, links, psi, -1 if dagger else 1)
    result = await site.read(base) + factor * hopped
    site.write(out, result)
    return np.vdot(result, result).real


async def convert(site: Site, out: Field, links: Field) -> None:
    site.write(out, await site.read(links))


async def point_source(site: Site, eta: Field, where: Any, value: Any) -> None:
    site.write(eta, np.all(np.array(site.coords) == where) * value)


async def time_slices(site: Site, psi: Field) -> Any:
    value = await site.read(psi)
    return np.vdot(value, value).real * (np.arange(site.grid.shape[3]) == site.coords[3])


class Wilson:
    """The operator on one gauge field. Inside a wavefront, its sweeps give outcomes."""

    def __init__(self, job: Job, links: Field, kappa: float) -> None:
        self.job, self.links, self.kappa = job, links, kappa
        self.original: Field | None = None  # of which `links` is a copy in single precision
        self._sites = links.grid.even, links.grid.odd

    def in_single(self) -> Self:
        """The same operator, with links of its own in single precision."""
        single = copy.copy(self)
        single.links = self.links.grid.field(self.links.shape, np.complex64)
        single.original = self.links
        return single

    def update_links(self) -> None:
        """Call it once the gauge field has its values, for an operator that keeps its own copy."""
        if self.original is not None:
            self.job.sweep(convert, self.links, self.original)

    def spinor(self) -> Field:
        return self.links.grid.field((4, 3), self.links.dtype)

    def set_point(self, eta: Field, where: tuple[int, ...], value: Any) -> None:
        """Set η to `value` at one point, and to 0 elsewhere."""
        self.job.sweep(point_source, eta, np.array(where), value)

    def time_slices(self, psi: Field) -> Any:
        """|ψ|², summed over each time slice."""
        return self.job.sweep(time_slices, psi)

    def sweep(self, parity: int, task: Callable[..., Any], *args: Any) -> Any:
        """Run a task on the points of one parity. It reads and writes spinors there only."""
        return self.job.sweep(task, *args, over=self._sites[parity])

    def hop(self, parity: int, out: Field, psi: Field, dagger: bool = False) -> None:
        """out = Hψ on one parity."""
        self._hop(parity, hop, psi, out, dagger)

    def hop_add(
        self, parity: int, out: Field, base: Field, factor: float, psi: Field, dagger: bool = False
    ) -> Any:
        """out = base + factor Hψ on one parity. Its result is |out|² there."""
        return self._hop(parity, hop_add, psi, out, base, factor, dagger)

    def _hop(self, parity: int, task: Callable[..., Any], psi: Field, *args: Any) -> Any:
        return self.sweep(parity, task, self.links, psi, *args)
