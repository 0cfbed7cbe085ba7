"""Conjugate gradients on the normal equations A†A x = A†b.

This form (CGLS) carries r = b − Ax along, so it stops on the residual of the system itself.
"""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

import canopy
from canopy import Field, Site
from programs.common.stopping import Stop

TINY = math.ulp(0)  # so that a residual that has vanished gives a step of 0, not 0/0


class Operator(Protocol):
    """A linear operator A, with all that the solver needs of it and of its vectors."""

    def vector(self) -> Field: ...

    def sweep(self, task: Callable[..., Any], *args: Any) -> Any:
        """Run a task on the sites where the operator's vectors live."""

    def apply(self, out: Field, vector: Field, dagger: bool = False) -> float:
        """Set `out`, and return |out|²."""


async def subtract(site: Site, out: Field, a: Field, b: Field) -> Any:
    difference = await site.read(a) - await site.read(b)
    site.write(out, difference)
    return np.vdot(difference, difference).real


async def descend(site: Site, r: Field, q: Field, alpha: float) -> Any:
    residual = await site.read(r) - alpha * await site.read(q)
    site.write(r, residual)
    return np.vdot(residual, residual).real


async def turn(site: Site, x: Field, p: Field, z: Field, alpha: float, beta: float) -> None:
    direction = await site.read(p)
    site.add(x, alpha * direction)
    site.write(p, await site.read(z) + beta * direction)


async def start(site: Site, x: Field, r: Field, b: Field) -> Any:
    residual = await site.read(b)
    site.write(x, 0)
    site.write(r, residual)
    return np.vdot(residual, residual).real


class ConjugateGradient:
    """A solver of Ax = b for any invertible A. It raises `ConvergenceError` if it fails."""

    def __init__(self, operator: Operator, stop: Stop, predict: bool) -> None:
        self._operator, self._stop, self._predict = operator, stop, predict
        self._r, self._p, self._q = (operator.vector() for _ in range(3))

    def __call__(self, x: Field, b: Field, size: float, advance: Callable[[float], None]) -> int:
        """Solve to |r|² ≤ tolerance² × `size`, and return the number of iterations."""
        a, (tolerance, most), r, p, q = self._operator, self._stop, self._r, self._p, self._q
        rr = last_true_rr = self._finite(a.sweep(start, x, r, b), 0)
        zz, iterations = a.apply(p, r, dagger=True), 0

        def has_converged() -> bool:
            return tolerance is not None and bool(rr <= tolerance**2 * size)

        while not has_converged() and iterations < most:
            iterations += 1
            alpha = zz / (self._finite(a.apply(q, p), iterations) + TINY)
            rr = self._finite(a.sweep(descend, r, q, alpha), iterations)
            last_zz, zz = zz, a.apply(q, r, dagger=True)
            a.sweep(turn, x, p, q, alpha, zz / (last_zz + TINY))
            if has_converged():  # rounding makes r drift from b − Ax: if it has, go on from there
                a.apply(q, x)
                rr = a.sweep(subtract, r, b, q)
                if not has_converged():
                    if rr > last_true_rr / 2:
                        raise _stalled(rr / size, x)
                    last_true_rr, zz = rr, a.apply(p, r, dagger=True)
            advance(self._stop.fraction_done(iterations, rr / size))
        if tolerance is not None and not has_converged():
            raise canopy.ConvergenceError(
                f"CG did not converge: the residual is {math.sqrt(rr / size):.3g} after {most:,} "
                f"iterations, not {tolerance:g}.\nAllow more iterations, or use a smaller kappa."
            )
        return iterations

    def _finite(self, value: float, iteration: int) -> float:
        if not self._predict and not math.isfinite(value):
            raise canopy.ConvergenceError(f"CG met a NaN or an overflow in iteration {iteration}.")
        return value


def _stalled(relative_rr: float, x: Field) -> canopy.ConvergenceError:
    return canopy.ConvergenceError(
        f"CG did not converge: rounding in {x.dtype} keeps the residual at "
        f"{math.sqrt(relative_rr):.3g}.\nUse a larger tolerance, or more precision."
    )
