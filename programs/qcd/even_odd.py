"""Solve (1 − κH) ψ = η through its Schur complement on the odd sites:

(1 − κ² H H) ψ_odd = η_odd + κ H η_even,      ψ_even = η_even + κ H ψ_odd.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from canopy import Field, Site, solvers
from programs.common.stopping import Stop
from programs.qcd.wilson import EVEN, ODD, Wilson

ADVICE = {
    "limit": "Allow more iterations, or use a smaller kappa.",
    "rounding": "Use a larger tolerance, or more precision.",
    "breakdown": "Use a smaller kappa.",
    "overflow": "Use a smaller kappa.",
}


class Schur(solvers.Operator):
    """The operator 1 − κ² H H on the odd sites. It leaves the even sites of `out` holding Hx.

    It makes `vectors` work vectors for the solver at once.
    """

    wavefront, advice = True, ADVICE

    def __init__(self, wilson: Wilson, dagger: bool = False, vectors: int = 0) -> None:
        self._wilson, self._dagger = wilson, dagger
        self._vectors = [wilson.spinor() for _ in range(vectors)]

    def apply(self, out: Field, x: Field) -> Any:
        wilson, kappa = self._wilson, self._wilson.kappa
        wilson.hop(EVEN, out, x, self._dagger)
        return wilson.hop_add(ODD, out, x, -kappa * kappa, out, self._dagger)

    apply_norm = apply

    def sweep(self, task: Callable[..., Any], *args: Any) -> Any:
        return self._wilson.sweep(ODD, task, *args)

    def vectors(self, *_: Any) -> Iterator[Field]:
        yield from self._vectors
        yield from iter(self._wilson.spinor, None)


class Solver:
    """A solver of Mψ = η for one Wilson operator, by CG on the Schur complement's normal equations.

    It makes its fields once, for as many `sources` at a time. A `quick` operator, which need only
    be close to that one, does the iterations.
    """

    def __init__(
        self, wilson: Wilson, stop: Stop, quick: Wilson | None = None, sources: int = 1
    ) -> None:
        self._wilson, self._stop = wilson, stop
        self._scratch = [wilson.spinor() for _ in range(sources)]
        self._schur = Schur(wilson, vectors=sources * (1 if quick else 3))
        self._adjoint = Schur(wilson, dagger=True)
        self._sloppy: tuple[Schur, Schur] | None = None
        if quick is not None:
            self._sloppy = Schur(quick, vectors=4 * sources), Schur(quick, dagger=True)

    def __call__(
        self, psi: Field, eta: Field, advance: Callable[[float], None]
    ) -> tuple[int, float]:
        """Set ψ. Returns the iterations, and |η − Mψ| / |η| worked out afresh."""
        return self.abreast([(psi, eta)], advance)[0]

    def abreast(
        self, pairs: Sequence[tuple[Field, Field]], advance: Callable[[float], None]
    ) -> list[tuple[int, float]]:
        """The same for pairs (ψ, η), whose sweeps share each pass through the links."""
        wilson, stop = self._wilson, self._stop
        systems = list(zip(pairs, self._scratch[: len(pairs)], strict=True))

        def note(iterations: int, residual: float) -> None:
            if iterations:
                advance(stop.fraction_done(iterations, residual))

        with wilson.job.wavefront():
            parts = [self._reduce(eta, b) for (_, eta), b in systems]
            sizes = [even.value + odd.value for even, odd in parts]
            solutions = solvers.cg(
                self._schur,
                [psi for psi, _ in pairs],
                [b for _, b in systems],
                adjoint=self._adjoint,
                sloppy=self._sloppy,
                from_zero=True,
                relative_to=[size**0.5 for size in sizes],
                recompute="never" if stop.tolerance is None else "end",
                monitor=note,
                **stop.keywords,
            )
            misfits = [self._complete(psi, eta, scratch) for (psi, eta), scratch in systems]
        return [
            (solution.iterations, ((even.value + odd.value) / size) ** 0.5)
            for solution, (even, odd), size in zip(solutions, misfits, sizes, strict=True)
        ]

    def _reduce(self, eta: Field, b: Field) -> list[Any]:
        """Set the odd sites' source b. The outcomes are |η|² on each parity."""
        wilson = self._wilson
        parts = [wilson.sweep(parity, norm_squared, eta) for parity in (EVEN, ODD)]
        wilson.hop_add(ODD, b, eta, wilson.kappa, eta)
        return parts

    def _complete(self, psi: Field, eta: Field, scratch: Field) -> list[Any]:
        """Set the even sites of ψ. The outcomes are |η − Mψ|² on each parity."""
        wilson, misfits = self._wilson, []
        wilson.hop_add(EVEN, psi, eta, wilson.kappa, psi)
        for parity in (EVEN, ODD):
            wilson.hop_add(parity, scratch, psi, -wilson.kappa, psi)
            misfits.append(wilson.sweep(parity, subtract, scratch, eta))
        return misfits


async def norm_squared(site: Site, psi: Field) -> Any:
    value = await site.read(psi)
    return np.vdot(value, value).real


async def subtract(site: Site, image: Field, eta: Field) -> Any:
    difference = await site.read(eta) - await site.read(image)
    site.write(image, difference)
    return np.vdot(difference, difference).real
