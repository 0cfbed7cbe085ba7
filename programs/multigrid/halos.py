"""The thesis's chapter 6: three exchanges on a level in place of four, for the same values.

A node gets copies of the points up to two steps outside its block, and can then make two sweeps
with no exchange between them. The copies are the sites of a padded grid, so each is asked for once.
They arrive one axis after another, and later messages carry the edges that earlier ones brought:
read directly, the edges would triple the number of messages.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import canopy
from programs.multigrid.level import Level
from programs.multigrid.operators import jacobi, jacobi_from_zero, residual

WIDTH = 2
WIDEST_BLOCK = 8  # beyond this, QPACE's exchanges are bound by their bytes and not their number


async def copy(site: canopy.Site, target: canopy.Field, source: canopy.Field, where: Any) -> None:
    site.write(target, await site.read(source, where))


def suits(grid: canopy.Grid) -> bool:
    """Whether the blocks are small, yet thick enough for a halo to lie on the next node."""
    sides = [extent / n for extent, n in zip(grid.shape, grid.nodes, strict=True) if n > 1]
    return bool(sides) and min(sides) >= WIDTH and max(sides) <= WIDEST_BLOCK


class PaddedAxis:
    """An axis on which each node's stretch has room for a halo at both ends."""

    def __init__(self, extent: int, nodes: int) -> None:
        starts = -(-np.arange(nodes + 1) * extent // nodes)
        halo = WIDTH if nodes > 1 else 0
        stretch = starts[1] + 2 * halo  # the first node's is the longest
        node, step = np.divmod(np.arange(nodes * stretch), stretch)
        x = starts[node] + step - halo
        # For each padded coordinate: what it stands for, and how far outside its block that is.
        self.point: NDArray[Any] = x % extent
        self.depth: NDArray[Any] = np.maximum(starts[node] - x, x + 1 - starts[node + 1]).clip(0)
        self.home: NDArray[Any] = np.flatnonzero(self.depth == 0)  # of each point


class WideLevel(Level):
    """A level that smooths on a padded grid with wide halos, and gives the values of `Level`."""

    def __init__(self, job: canopy.Job, grid: canopy.Grid) -> None:
        super().__init__(job, grid)
        axes = list(map(PaddedAxis, grid.shape, grid.nodes))
        padded = job.grid([len(axis.point) for axis in axes], nodes=grid.nodes)
        self._u, self._f, self._r = padded.field(), padded.field(), padded.field()
        self._point = padded.map(grid, _mesh([axis.point for axis in axes]))
        self._home = grid.map(padded, _mesh([axis.home for axis in axes]))

        depths = _mesh([axis.depth for axis in axes])
        depth = depths.sum(axis=-1)
        self._block, self._block_and_faces = padded.subset(depth == 0), padded.subset(depth <= 1)
        self._stages = []
        for mu, axis in enumerate(axes):
            arrives = (depth <= WIDTH) & (depths[..., mu] > 0) & ~depths[..., mu + 1 :].any(axis=-1)
            if arrives.any():
                lines = [np.arange(extent) for extent in padded.shape]
                lines[mu] = axis.home[axis.point]
                self._stages.append((padded.subset(arrives), padded.map(padded, _mesh(lines))))

    def presmooth(self) -> None:
        sweep, u, f, r = self.job.sweep, self._u, self._f, self._r
        sweep(copy, f, self.f, self._point, over=self._block_and_faces)
        sweep(jacobi_from_zero, u, f, self.h, over=self._block)
        self._exchange()
        sweep(jacobi, u, f, self.h, over=self._block_and_faces)
        sweep(residual, r, u, f, self.h, over=self._block)
        sweep(copy, self.u, u, self._home)
        sweep(copy, self.r, r, self._home)

    def postsmooth(self) -> None:
        sweep, u, f = self.job.sweep, self._u, self._f
        sweep(copy, u, self.u, self._point, over=self._block)
        self._exchange()
        sweep(jacobi, u, f, self.h, over=self._block_and_faces)
        sweep(jacobi, u, f, self.h, over=self._block)
        sweep(copy, self.u, u, self._home)

    def _exchange(self) -> None:
        for halo, on_next_node in self._stages:
            self.job.sweep(copy, self._u, self._u, on_next_node, over=halo)


def _mesh(lines: list[NDArray[Any]]) -> NDArray[Any]:
    return np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
