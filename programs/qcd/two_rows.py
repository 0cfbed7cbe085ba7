"""The Wilson operator on links of which only two rows are stored. A hop then moves fewer bytes.

The third row follows from the others in SU(3), so the boundary's phase is kept out of the links.
"""

from collections.abc import Callable
from typing import Any

from canopy import Field, Job, Site
from programs.qcd import su3, wilson

TIME = 3


async def hopping(site: Site, links: tuple[Field, float], psi: Field, sign: int) -> Any:
    (rows, phase), t, total = links, site.coords[TIME], 0
    for mu, step in enumerate(site.grid.axes):
        link, ahead = await site.read(rows[mu]), await site.read(psi, step)
        forward = wilson.transport(mu, sign, su3.completed(link), ahead)
        total += forward * _phase(site, t, phase) if mu == TIME else forward
        link, behind = await site.gather([rows[mu], psi], [-step, -step])
        backward = wilson.transport(mu, -sign, su3.dagger(su3.completed(link)), behind)
        total += backward * _phase(site, t - 1, phase) if mu == TIME else backward
    return total


async def compress(site: Site, rows: Field, links: Field, phase: float) -> None:
    u = await site.read(links)
    u[TIME] *= _phase(site, site.coords[TIME], phase)  # it is its own inverse, or leaves zeros
    site.write(rows, u[:, :2])


def _phase(site: Site, t: Any, phase: float) -> float:
    """That of the link from time t to the next."""
    return phase if t in (-1, site.grid.shape[TIME] - 1) else 1.0


class TwoRowWilson(wilson.Wilson):
    """`Wilson` on links that have the `phase` 1, −1 or 0 from the last time to the first.

    Its rows, of this `dtype`, are zero until `update_links` copies them.
    """

    def __init__(self, job: Job, links: Field, kappa: float, phase: float, dtype: Any) -> None:
        super().__init__(job, links.grid.field((4, 2, 3), dtype), kappa)
        self._whole, self._phase = links, phase

    def update_links(self) -> None:
        self.job.sweep(compress, self.links, self._whole, self._phase)

    def _hop(self, parity: int, task: Callable[..., Any], psi: Field, *args: Any) -> Any:
        return self.sweep(parity, task, (self.links, self._phase), psi, *args, hopping)
