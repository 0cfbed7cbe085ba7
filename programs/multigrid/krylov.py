"""The V-cycle as the preconditioner of conjugate gradients.

A cycle with trilinear prolongation is not symmetric, which the solver's flexible form allows.
"""

from collections.abc import Callable, Iterator
from typing import Any

from canopy import Field, Site, solvers
from programs.common.stopping import Stop
from programs.multigrid.cycle import VCycle
from programs.multigrid.operators import laplacian
from programs.multigrid.solver import PHASE, residual_norm

ADVICE = dict.fromkeys(
    ("rounding", "breakdown"), "The tolerance is out of reach. Use a larger one."
)


async def line_search(site: Site, q: Field, p: Field, r: Field, h: float) -> Any:
    """q = Δp. Gives p·r and p·q."""
    curved, direction = await laplacian(site, p, h), await site.read(p)
    site.write(q, curved)
    return direction * await site.read(r), direction * curved


class Laplacian(solvers.Operator):
    """Δ on a cycle's finest grid, as the two fused products that `solve` takes of it."""

    advice = ADVICE

    def __init__(self, cycle: VCycle) -> None:
        self.cycle, self._h, finest = cycle, cycle.finest.h, cycle.finest
        self._vectors = [finest.f, finest.u, finest.grid.field(), finest.grid.field()]

    def line_search(self, out: Field, p: Field, r: Field) -> Any:
        return self.cycle.job.sweep(line_search, out, p, r, self._h)

    def residual(self, out: Field, x: Field, b: Field, spare: Field) -> Any:
        return self.cycle.job.sweep(residual_norm, out, x, b, self._h)

    def vectors(self, *like: Any) -> Iterator[Field]:
        yield from self._vectors
        yield from super().vectors(*like)


class Preconditioner(solvers.Operator):
    """One cycle, which works in the solver's own vectors."""

    def __init__(self, cycle: VCycle) -> None:
        self._cycle = cycle

    def apply(self, out: Field, x: Field) -> None:
        self._cycle.finest.u, self._cycle.finest.f = out, x
        self._cycle()


def solve(
    a: Laplacian, u: Field, f: Field, stop: Stop, monitor: Callable[[int, float], None]
) -> None:
    """Solve Δu = f from u = 0. `monitor` gets the cycles and |f − Δu| / |f|, from 0 cycles on."""
    with a.cycle.job.phase(PHASE):
        solvers.cg(
            a,
            u,
            f,
            preconditioner=Preconditioner(a.cycle),
            from_zero=True,
            recompute="each",
            monitor=monitor,
            **stop.keywords,
        )
