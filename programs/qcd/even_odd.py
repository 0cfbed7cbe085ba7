"""Solve (1 − κH) ψ = η through its Schur complement on the odd sites:

(1 − κ² H H) ψ_odd = η_odd + κ H η_even,      ψ_even = η_even + κ H ψ_odd.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import canopy
from programs.common.stopping import Stop
from programs.qcd import least_squares
from programs.qcd.wilson import EVEN, ODD, Wilson


class Schur:
    """The operator 1 − κ² H H on the odd sites. It leaves the even sites of `out` holding Hψ."""

    def __init__(self, wilson: Wilson) -> None:
        self._wilson = wilson

    def vector(self) -> canopy.Field:
        return self._wilson.spinor()

    def sweep(self, task: Callable[..., Any], *args: Any) -> Any:
        return self._wilson.sweep(ODD, task, *args)

    def apply(self, out: canopy.Field, psi: canopy.Field, dagger: bool = False) -> float:
        wilson, kappa = self._wilson, self._wilson.kappa
        wilson.hop(EVEN, out, psi, dagger)
        return wilson.hop_add(ODD, out, psi, -kappa * kappa, out, dagger)


class Solver:
    """A solver of Mψ = η for one Wilson operator. It makes its fields once, for any source."""

    def __init__(self, wilson: Wilson, stop: Stop) -> None:
        self._wilson, self._scratch = wilson, wilson.spinor()
        self._solve_odd = least_squares.ConjugateGradient(Schur(wilson), stop, wilson.job.predict)

    def __call__(
        self, psi: canopy.Field, eta: canopy.Field, advance: Callable[[float], None]
    ) -> tuple[int, float]:
        """Set ψ. Returns the iterations, and |η − Mψ| / |η| worked out afresh."""
        wilson, scratch, kappa = self._wilson, self._scratch, self._wilson.kappa
        size = sum(wilson.sweep(parity, norm_squared, eta) for parity in (EVEN, ODD))
        wilson.hop_add(ODD, scratch, eta, kappa, eta)
        iterations = self._solve_odd(psi, scratch, size, advance)
        wilson.hop_add(EVEN, psi, eta, kappa, psi)
        misfit = 0.0
        for parity in (EVEN, ODD):
            wilson.hop_add(parity, scratch, psi, -kappa, psi)
            misfit += wilson.sweep(parity, least_squares.subtract, scratch, eta, scratch)
        return iterations, (misfit / size) ** 0.5


async def norm_squared(site: canopy.Site, psi: canopy.Field) -> Any:
    value = await site.read(psi)
    return np.vdot(value, value).real
