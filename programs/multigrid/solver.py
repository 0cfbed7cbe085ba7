"""Repeat V-cycles on the residual."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from canopy import Field, Site
from programs.multigrid.cycle import VCycle
from programs.multigrid.operators import laplacian
from programs.multigrid.sources import subtract

PHASE = "outer iteration"
TINY = math.ulp(0)  # so that a residual that has vanished gives 0, not 0/0


async def begin(site: Site, r: Field, u: Field, f: Field) -> Any:
    source = await site.read(f)
    site.write(u, 0.0)
    site.write(r, source)
    return source**2


async def residual_norm(site: Site, r: Field, u: Field, f: Field, h: float) -> Any:
    left = await site.read(f) - await laplacian(site, u, h)
    site.write(r, left)
    return left**2


async def step(site: Site, u: Field, alpha: float, p: Field) -> None:
    site.write(u, await site.read(u) + alpha * await site.read(p))


async def total(site: Site, u: Field) -> Any:
    return await site.read(u)


class Solver:
    """The outer iteration round a V-cycle. Make one for a grid, and use it for any source."""

    def __init__(self, cycle: VCycle) -> None:
        self._job, self._cycle, finest = cycle.job, cycle, cycle.finest
        self._r, self._z, self._h = finest.f, finest.u, finest.h  # the cycle solves Δz ≈ r

    def start(self, u: Field, f: Field) -> Iterator[float]:
        """Set u = 0. Each `next` then makes one cycle, and gives |f − Δu| / |f|."""
        with self._job.phase(PHASE):
            norm = self._job.sweep(begin, self._r, u, f) + TINY
        return ((self._iterate(u, f) / norm) ** 0.5 for _ in itertools.count())

    def finish(self, u: Field) -> None:
        """After the last cycle: take out the mean that the smoother may have left in u."""
        if not self._cycle.keeps_mean:
            with self._job.phase(PHASE):
                self._job.sweep(subtract, u, self._job.sweep(total, u) * self._h**3)

    def _iterate(self, u: Field, f: Field) -> float:
        self._cycle()
        with self._job.phase(PHASE):
            self._job.sweep(step, u, 1.0, self._z)
            norm: float = self._job.sweep(residual_norm, self._r, u, f, self._h)
            return norm
