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
from programs.qcd.abreast import Solve, result_of

TINY = math.ulp(0)  # so that a residual that has vanished gives a step of 0, not 0/0


class Operator(Protocol):
    """A linear operator A, with all that the solver needs of it and of its vectors.

    It is used inside a wavefront, and so gives the outcomes of its sweeps.
    """

    def vector(self) -> Field: ...

    def sweep(self, task: Callable[..., Any], *args: Any) -> Any:
        """Run a task on the sites where the operator's vectors live."""

    def apply(self, out: Field, vector: Field, dagger: bool = False) -> Any:
        """Set `out`. The outcome is |out|²."""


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

    def __init__(
        self, operator: Operator, stop: Stop, predict: bool, iterated: Operator | None = None
    ) -> None:
        """A subclass may have the iterations use another operator."""
        self._operator, self._stop, self._predict = operator, stop, predict
        self._iterated = iterated or operator
        self._r, self._p, self._q = (self._iterated.vector() for _ in range(3))
        self._residual = self._r if iterated is None else operator.vector()
        self._image = self._q if iterated is None else self._residual

    def solve(self, x: Field, b: Field, size: Any, advance: Callable[[float], None]) -> Solve[int]:
        """Solve to |r|² ≤ tolerance² × `size`, and return the number of iterations."""
        a, (tolerance, most), residual = self._operator, self._stop, self._residual
        goal, done = None if tolerance is None else tolerance**2 * size, 0

        def note(iterations: int, rr: float) -> None:
            advance(self._stop.fraction_done(iterations, rr / size))

        true_rr = self._finite((yield from result_of(a.sweep(start, x, residual, b))), 0)
        while True:
            done, rr = yield from self.improve(x, true_rr, goal, done, note)
            if goal is None or (done == 0 and rr <= goal):
                return done
            if done < most or rr <= goal:  # rounding makes r drift from b − Ax
                a.apply(self._image, x)
                rr = yield from result_of(a.sweep(subtract, residual, b, self._image))
                if rr <= goal:
                    return done
                if not rr <= true_rr / 2:
                    raise _stalled(rr / size, x)
            if done == most:
                raise _unfinished(rr / size, self._stop)
            true_rr = rr

    def improve(
        self, x: Field, rr: Any, goal: Any, done: int, note: Callable[[int, Any], None]
    ) -> Solve[tuple[int, Any]]:
        """Iterate on x and its residual r. Returns the iterations `done` in all, and |r|²."""
        a, r, p, q = self._iterated, self._r, self._p, self._q
        zz = yield from result_of(a.apply(p, r, dagger=True))
        while done < self._stop.iterations and (goal is None or rr > goal):
            done += 1
            alpha = zz / (self._finite((yield from result_of(a.apply(q, p))), done) + TINY)
            descent = a.sweep(descend, r, q, alpha)
            last_zz, zz = zz, (yield from result_of(a.apply(q, r, dagger=True)))
            rr = self._finite(descent.value, done)
            a.sweep(turn, x, p, q, alpha, zz / (last_zz + TINY))
            note(done, rr)
        return done, rr

    def _finite(self, value: float, iteration: int) -> float:
        if not self._predict and not math.isfinite(value):
            raise canopy.ConvergenceError(f"CG met a NaN or an overflow in iteration {iteration}.")
        return value


def _unfinished(relative_rr: float, stop: Stop) -> canopy.ConvergenceError:
    return canopy.ConvergenceError(
        f"CG did not converge: the residual is {math.sqrt(relative_rr):.3g} after "
        f"{stop.iterations:,} iterations, not {stop.tolerance:g}.\n"
        "Allow more iterations, or use a smaller kappa."
    )


def _stalled(relative_rr: float, x: Field) -> canopy.ConvergenceError:
    return canopy.ConvergenceError(
        f"CG did not converge: rounding in {x.dtype} keeps the residual at "
        f"{math.sqrt(relative_rr):.3g}.\nUse a larger tolerance, or more precision."
    )
