"""The Wilson operator with the time axis collapsed into the site, which makes transfers longer.

A site of the 3-D grid holds a whole line in time, as two halves: t = 2k + half. So a spinor has
shape (half, k, spin, colour), and the links have shape (half, mu, k, 3, 3).
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import canopy
from canopy import collectives
from programs.qcd import wilson

Halves = tuple[canopy.Field, canopy.Field, int]  # this half, the other half, and which this is


async def hopping(site: canopy.Site, links: canopy.Field, halves: Halves, sign: int) -> Any:
    psi, other_psi, half = halves
    in_space = await wilson.hopping(site, links[half], psi, sign)
    link, other_link = await site.gather([links[half, 3], links[1 - half, 3]])
    other = await site.read(other_psi)
    ahead = wilson.transport(3, sign, link, np.roll(other, -half, axis=0))
    behind = wilson.transport(3, -sign, other_link.conj().mT, other)
    return in_space + ahead + np.roll(behind, 1 - half, axis=0)


async def point_source(site: canopy.Site, eta: canopy.Field, where: Any, value: Any) -> None:
    times = np.arange(2 * eta.shape[1]).reshape(-1, 2).T
    is_source = np.all(np.array(site.coords) == where[:3]) & (times == where[3])
    site.write(eta, is_source[:, :, None, None] * value)


async def time_slices(site: canopy.Site, psi: canopy.Field) -> Any:
    return np.sum(abs(await site.read(psi)) ** 2, axis=(2, 3)).T.ravel()


class CollapsedWilson(wilson.Wilson):
    """`Wilson` on a 3-D grid, each of whose sites holds a whole line in time.

    Its links are zero until `update_links` copies them from the 4-D field. It is for use inside a
    wavefront.
    """

    def __init__(self, job: canopy.Job, links: canopy.Field, kappa: float) -> None:
        *space, time = links.grid.shape
        super().__init__(job, job.grid(space).field((2, 4, time // 2, 3, 3), links.dtype), kappa)
        self._uncollapsed = links

    def update_links(self) -> None:
        if self.original is not None:
            super().update_links()
        elif not self.job.predict:
            _copy_to_lines(self.job, self._uncollapsed, self.links)

    def spinor(self) -> canopy.Field:
        return self.links.grid.field((2, self.links.shape[2], 4, 3), self.links.dtype)

    def set_point(self, eta: canopy.Field, where: tuple[int, ...], value: Any) -> None:
        self.job.sweep(point_source, eta, np.array(where), value)

    def time_slices(self, psi: canopy.Field) -> Any:
        return self.job.sweep(time_slices, psi)

    def sweep(self, parity: int, task: Callable[..., Any], *args: Any) -> Any:
        totals = [
            self.job.sweep(task, *_views(args, half), over=sites)
            for half, sites in self._halves(parity)
        ]
        return _Total(totals)

    def _hop(self, parity: int, task: Callable[..., Any], psi: canopy.Field, *args: Any) -> Any:
        totals = []
        for half, sites in self._halves(parity):
            halves, views = (psi[half], psi[1 - half], half), _views(args, half)
            totals.append(self.job.sweep(task, self.links, halves, *views, hopping, over=sites))
        return _Total(totals)

    def _halves(self, parity: int) -> Iterator[tuple[int, Any]]:
        """One parity has the first half of some lines, and the second half of the rest."""
        return enumerate((self._sites[parity], self._sites[1 - parity]))


def _copy_to_lines(job: canopy.Job, links: canopy.Field, lines: canopy.Field) -> None:
    grid, time = lines.grid, links.grid.shape[3]
    if job.ranks > 1:  # each must first get all times of its own lines
        uncut = job.grid(links.grid.shape, nodes=(*grid.nodes, 1)).field(links.shape, links.dtype)
        collectives.all_to_all(job, links, uncut)
        links = uncut
    # Both fields' sites come in C order, but their pieces may end at different places.
    pieces = (values.reshape(-1, 4, 3, 3) for _, values in links.local_pieces())
    waiting = np.empty((0, 4, 3, 3), links.dtype)

    def next_lines(x: Any, *_: Any) -> Any:
        nonlocal waiting
        while len(waiting) < x.size * time:
            waiting = np.concatenate([waiting, next(pieces)])
        taken, waiting = np.split(waiting, [x.size * time])
        return np.moveaxis(taken.reshape(*x.shape, time // 2, 2, 4, 3, 3), 3, 5)

    lines.assign(next_lines)


def _views(args: tuple[Any, ...], half: int) -> list[Any]:
    return [arg[half] if isinstance(arg, canopy.Field) else arg for arg in args]


class _Total(NamedTuple):
    """The outcome of a sweep that was made in two halves."""

    halves: list[Any]

    @property
    def value(self) -> Any:
        return sum(half.value for half in self.halves)
