"""Repeat V-cycles on the residual, alone or as the preconditioner of conjugate gradients."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from canopy import Field, Site
from programs.multigrid.cycle import VCycle
from programs.multigrid.operators import laplacian
from programs.multigrid.sources import subtract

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


async def dot(site: Site, a: Field, b: Field) -> Any:
    return await site.read(a) * await site.read(b)


async def conjugate(site: Site, p: Field, z: Field, beta: float) -> None:
    site.write(p, await site.read(z) + beta * await site.read(p))


async def line_search(site: Site, q: Field, p: Field, r: Field, h: float) -> Any:
    """q = Δp. Gives p·r and p·q."""
    curved, direction = await laplacian(site, p, h), await site.read(p)
    site.write(q, curved)
    return direction * await site.read(r), direction * curved


class Solver:
    """The outer iteration round a V-cycle. Make one for a grid, and use it for any source."""

    def __init__(self, cycle: VCycle, cg: bool = False) -> None:
        self._job, self._cycle, finest = cycle.job, cycle, cycle.finest
        self._r, self._z, self._h = finest.f, finest.u, finest.h  # the cycle solves Δz ≈ r
        self._directions = (finest.grid.field(), finest.grid.field()) if cg else None
        self._curvature: float | None = None  # p·Δp of the last direction

    def start(self, u: Field, f: Field) -> Iterator[float]:
        """Set u = 0. Each `next` then makes one cycle, and gives |f − Δu| / |f|."""
        self._curvature = None
        with self._job.phase("outer iteration"):
            norm = self._job.sweep(begin, self._r, u, f) + TINY
        return ((self._iterate(u, f) / norm) ** 0.5 for _ in itertools.count())

    def finish(self, u: Field) -> None:
        """After the last cycle: take out the mean that the smoother may have left in u."""
        if not self._cycle.keeps_mean:
            with self._job.phase("outer iteration"):
                self._job.sweep(subtract, u, self._job.sweep(total, u) * self._h**3)

    def _iterate(self, u: Field, f: Field) -> float:
        self._cycle()
        with self._job.phase("outer iteration"):
            if self._directions is None:
                self._job.sweep(step, u, 1.0, self._z)
            else:
                self._conjugate_step(u, *self._directions)
            norm: float = self._job.sweep(residual_norm, self._r, u, f, self._h)
            return norm

    def _conjugate_step(self, u: Field, p: Field, q: Field) -> None:
        """The flexible form, since a cycle with trilinear prolongation is not symmetric."""
        sweep = self._job.sweep
        beta = 0.0 if self._curvature is None else -sweep(dot, self._z, q) / self._curvature
        sweep(conjugate, p, self._z, beta)
        slope, curvature = sweep(line_search, q, p, self._r, self._h)
        self._curvature = curvature - TINY
        sweep(step, u, slope / self._curvature, p)
