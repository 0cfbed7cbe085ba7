"""Solve (1 − κH) ψ = η through its Schur complement on the odd sites:

(1 − κ² H H) ψ_odd = η_odd + κ H η_even,      ψ_even = η_even + κ H ψ_odd.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import canopy
from programs.common.stopping import Stop
from programs.qcd import abreast, least_squares
from programs.qcd.abreast import Solve, result_of
from programs.qcd.defect_correction import DefectCorrection
from programs.qcd.wilson import EVEN, ODD, Wilson


class Schur:
    """The operator 1 − κ² H H on the odd sites. It leaves the even sites of `out` holding Hψ."""

    def __init__(self, wilson: Wilson) -> None:
        self._wilson = wilson

    def vector(self) -> canopy.Field:
        return self._wilson.spinor()

    def sweep(self, task: Callable[..., Any], *args: Any) -> Any:
        return self._wilson.sweep(ODD, task, *args)

    def apply(self, out: canopy.Field, psi: canopy.Field, dagger: bool = False) -> Any:
        wilson, kappa = self._wilson, self._wilson.kappa
        with wilson.job.wavefront():
            wilson.hop(EVEN, out, psi, dagger)
            return wilson.hop_add(ODD, out, psi, -kappa * kappa, out, dagger)


class Solver:
    """A solver of Mψ = η for one Wilson operator. It makes its fields once, for any source.

    A `quick` operator, which need only be close to that one, does the iterations.
    """

    def __init__(self, wilson: Wilson, stop: Stop, quick: Wilson | None = None) -> None:
        self._wilson, self._scratch = wilson, wilson.spinor()
        problem = Schur(wilson), stop, wilson.job.predict
        self._odd = (
            least_squares.ConjugateGradient(*problem)
            if quick is None
            else DefectCorrection(*problem, Schur(quick))
        )

    def __call__(
        self, psi: canopy.Field, eta: canopy.Field, advance: Callable[[float], None]
    ) -> tuple[int, float]:
        """Set ψ. Returns the iterations, and |η − Mψ| / |η| worked out afresh."""
        return abreast.run(self._wilson.job, [self.solve(psi, eta, advance)])[0]

    def solve(
        self, psi: canopy.Field, eta: canopy.Field, advance: Callable[[float], None]
    ) -> Solve[tuple[int, float]]:
        """The same, to be run abreast of other solvers."""
        wilson, scratch, kappa = self._wilson, self._scratch, self._wilson.kappa
        even, odd = (wilson.sweep(parity, norm_squared, eta) for parity in (EVEN, ODD))
        wilson.hop_add(ODD, scratch, eta, kappa, eta)
        size = (yield from result_of(even)) + odd.value
        iterations = yield from self._odd.solve(psi, scratch, size, advance)
        wilson.hop_add(EVEN, psi, eta, kappa, psi)
        even, odd = (self._misfit(parity, psi, eta) for parity in (EVEN, ODD))
        return iterations, (((yield from result_of(even)) + odd.value) / size) ** 0.5

    def _misfit(self, parity: int, psi: canopy.Field, eta: canopy.Field) -> Any:
        wilson, scratch = self._wilson, self._scratch
        wilson.hop_add(parity, scratch, psi, -wilson.kappa, psi)
        return wilson.sweep(parity, least_squares.subtract, scratch, eta, scratch)


async def norm_squared(site: canopy.Site, psi: canopy.Field) -> Any:
    value = await site.read(psi)
    return np.vdot(value, value).real
