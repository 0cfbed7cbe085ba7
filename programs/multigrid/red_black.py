"""Red-black Gauss-Seidel with overrelaxation: the smoother for speed, in place of the thesis's.

    u ← (1 − ω) u + ω (Σ of the six neighbours − h² f) / 6,  on the even points and then the odd

Unlike Jacobi it does not keep the mean of u, which Δ does not see.
"""

import math

from canopy import Field, Site
from programs.multigrid.level import Level
from programs.multigrid.operators import residual

BEFORE, AFTER, OMEGA = 2, 3, 1.3  # with these a cycle cuts the residual about a hundredfold
COARSEST = 8  # relaxing such a grid to the end takes fewer sweeps than the grids below it


async def relax(site: Site, u: Field, f: Field, h: float, omega: float) -> None:
    around = await site.gather(u, site.grid.neighbors)
    old, source = await site.read(u), await site.read(f)
    site.write(u, (1 - omega) * old + omega / 6 * (around.sum() - h**2 * source))


async def even_from_zero(site: Site, u: Field, f: Field, h: float, omega: float) -> None:
    site.write(u, -omega / 6 * h**2 * await site.read(f))


async def odd_from_zero(site: Site, u: Field, f: Field, h: float, omega: float) -> None:
    around = await site.gather(u, site.grid.neighbors)
    site.write(u, omega / 6 * (around.sum() - h**2 * await site.read(f)))


class RedBlackLevel(Level):
    """A level that smooths the even points and then the odd ones. Its side must be even."""

    def presmooth(self) -> None:
        self._from_zero(BEFORE, OMEGA)
        self.job.sweep(residual, self.r, self.u, self.f, self.h)

    def postsmooth(self) -> None:
        self._relax(AFTER, OMEGA)

    def solve_roughly(self) -> None:
        """With Young's optimal ω, the sweeps that n³ points need grow only as n."""
        n = self.grid.shape[0]
        slowest = (2 + math.cos(2 * math.pi / n)) / 3  # what a Jacobi sweep leaves of it
        self._from_zero(math.ceil(3 * n / 4), 2 / (1 + math.sqrt(1 - slowest**2)))

    def _from_zero(self, sweeps: int, omega: float) -> None:
        self.job.sweep(even_from_zero, self.u, self.f, self.h, omega, over=self.grid.even)
        self.job.sweep(odd_from_zero, self.u, self.f, self.h, omega, over=self.grid.odd)
        self._relax(sweeps - 1, omega)

    def _relax(self, sweeps: int, omega: float) -> None:
        for points in sweeps * (self.grid.even, self.grid.odd):
            self.job.sweep(relax, self.u, self.f, self.h, omega, over=points)
