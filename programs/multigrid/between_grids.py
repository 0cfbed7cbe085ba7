"""Restriction and prolongation. A point is a cell, and a coarse cell joins 2³ fine ones."""

import itertools
from collections.abc import Callable
from typing import Any

from canopy import Field, Grid, Site
from programs.multigrid.level import Level


async def restrict(site: Site, f: Field, fine_r: Field, children: list[Any]) -> None:
    site.write(f, (await site.gather(fine_r, children)).mean())


async def prolong_constant(site: Site, u: Field, coarse_u: Field, parent: Any) -> None:
    site.write(u, await site.read(u) + await site.read(coarse_u, parent))


async def linear(site: Site, coarse: Field, nearest: list[Any]) -> Any:
    """A cell's centre lies a quarter of the way from its parent's to the next one's."""
    parent, beside = await site.gather(coarse, nearest)
    return 3 / 4 * parent + 1 / 4 * beside


async def interpolate(site: Site, finer: Field, coarse: Field, nearest: list[Any]) -> None:
    site.write(finer, await linear(site, coarse, nearest))


async def prolong_linear(site: Site, u: Field, coarse: Field, nearest: list[Any]) -> None:
    site.write(u, await site.read(u) + await linear(site, coarse, nearest))


class Restriction:
    """From a fine level to a coarse one: a call sets the coarse f to the mean of the fine r."""

    def __init__(self, fine: Level, coarse: Level) -> None:
        self._fine, self._coarse = fine, coarse
        corners = itertools.product((0, 1), repeat=3)
        self._children = [_child(fine.grid, coarse.grid, *corner) for corner in corners]

    def __call__(self) -> None:
        self._fine.job.sweep(restrict, self._coarse.f, self._fine.r, self._children)


class ConstantProlongation:
    """From a coarse level to a fine one: a call adds each coarse u to its 2³ fine cells."""

    def __init__(self, fine: Level, coarse: Level) -> None:
        self._fine, self._coarse = fine, coarse
        self._parent = fine.grid.map(coarse.grid, lambda x, y, z: (x // 2, y // 2, z // 2))

    def __call__(self) -> None:
        self._fine.job.sweep(prolong_constant, self._fine.u, self._coarse.u, self._parent)


class TrilinearProlongation:
    """From a coarse level to a fine one: a call adds the coarse u, interpolated, to the fine u.

    It goes along z, then y, then x. In one step it would read across edges and corners too.
    """

    def __init__(self, fine: Level, coarse: Level) -> None:
        self._job, n, half = fine.job, fine.grid.shape[0], coarse.grid.shape[0]
        fine_in_z = fine.job.grid((half, half, n), nodes=fine.grid.nodes).field()
        fine_in_yz = fine.job.grid((half, n, n), nodes=fine.grid.nodes).field()
        self._fine, self._between = fine, (coarse.u, fine_in_z, fine_in_yz)
        self._nearest = [
            _nearest(fine_in_z.grid, coarse.grid, axis=2),
            _nearest(fine_in_yz.grid, fine_in_z.grid, axis=1),
            _nearest(fine.grid, fine_in_yz.grid, axis=0),
        ]

    def __call__(self) -> None:
        (coarse, fine_in_z, fine_in_yz), (z, y, x) = self._between, self._nearest
        self._job.sweep(interpolate, fine_in_z, coarse, z)
        self._job.sweep(interpolate, fine_in_yz, fine_in_z, y)
        self._job.sweep(prolong_linear, self._fine.u, fine_in_yz, x)


PROLONGATIONS: dict[str, Callable[[Level, Level], Callable[[], None]]] = {
    "trilinear": TrilinearProlongation,
    "constant": ConstantProlongation,
}


def _child(fine: Grid, coarse: Grid, i: int, j: int, k: int) -> Any:
    return coarse.map(fine, lambda x, y, z: (2 * x + i, 2 * y + j, 2 * z + k))


def _nearest(fine: Grid, coarse: Grid, axis: int) -> list[Any]:
    """Maps to the two nearest cells of a grid that is coarser along one axis."""

    def along(move: Callable[[Any], Any]) -> Any:
        return fine.map(coarse, lambda *x: (*x[:axis], move(x[axis]), *x[axis + 1 :]))

    return [along(lambda x: x // 2), along(lambda x: x // 2 + 2 * (x % 2) - 1)]
