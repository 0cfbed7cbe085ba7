"""Conjugate gradients for Ax = b, with a diagonal preconditioner M.

Each iteration takes α = r†Mr / p†Ap, x += αp, r −= αAp, and p = Mr + βp, where β is the ratio of
the new r†Mr to the old.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import canopy
from canopy import Field, Site
from programs.common.stopping import Stop
from programs.sparse import definiteness
from programs.sparse.csr import CsrMatrix
from programs.sparse.matrix import Matrix

VANISHED = 1e-60  # an |r|² beyond which steps would only underflow


async def preconditioned(site: Site, m: Field | None, residual: Any) -> Any:
    return residual if m is None else await site.read(m) * residual


async def restart(site: Site, r: Field, p: Field, b: Field, ax: Field, m: Field | None) -> Any:
    residual = await site.read(b) - await site.read(ax)
    z = await preconditioned(site, m, residual)
    site.write(r, residual)
    site.write(p, z)
    return np.vdot(residual, residual).real, np.vdot(residual, z).real


async def dot(site: Site, a: Field, b: Field) -> Any:
    return np.vdot(await site.read(a), await site.read(b)).real


async def descend(site: Site, r: Field, ap: Field, m: Field | None, alpha: float) -> Any:
    residual = await site.read(r) - alpha * await site.read(ap)
    z = await preconditioned(site, m, residual)
    site.write(r, residual)
    return np.vdot(residual, residual).real, np.vdot(residual, z).real


async def turn(
    site: Site, x: Field, p: Field, r: Field, m: Field | None, alpha: float, beta: float
) -> None:
    direction = await site.read(p)
    site.add(x, alpha * direction)
    site.write(p, await preconditioned(site, m, await site.read(r)) + beta * direction)


def solve(
    a: Matrix | CsrMatrix,
    x: Field,
    b: Field,
    m: Field | None,
    stop: Stop,
    advance: Callable[[float], None],
) -> tuple[int, float]:
    """From x = 0, for a b of order 1. Gives the iterations, and |b − Ax| / |b| worked out anew."""
    sweep, (tolerance, most) = a.job.sweep, stop
    r, p, q = (a.vector(x.dtype) for _ in range(3))

    def true_residual() -> Any:
        a.apply(q, x)
        return sweep(restart, r, p, b, q, m)

    rr, rz = true_residual()
    bb, last_true_rr, iterations = rr or 1.0, rr, 0
    goal = -1.0 if tolerance is None else tolerance**2 * bb
    while rr > goal and iterations < most:
        iterations += 1
        a.apply(q, p)
        curvature, moving = sweep(dot, p, q), rr > VANISHED
        if moving and curvature <= 0:
            definiteness.refuse(f"p†Ap is {curvature:.3g} in iteration {iterations}")
        alpha, last_rz = rz / curvature if moving else 0.0, rz
        rr, rz = sweep(descend, r, q, m, alpha)
        sweep(turn, x, p, r, m, alpha, rz / last_rz if moving and last_rz else 0.0)
        if not math.isfinite(curvature + rr + rz):
            raise canopy.ConvergenceError(
                f"CG met an overflow in iteration {iterations}. Scale the matrix."
            )
        if iterations == most or (tolerance is not None and rr <= max(goal, VANISHED)):
            rr, rz = true_residual()  # rounding makes r drift: if it has, go on from the true one
            if rr > max(goal, last_true_rr / 2) and iterations < most:
                raise canopy.ConvergenceError(
                    f"CG did not converge: rounding keeps the residual at {math.sqrt(rr / bb):.3g}."
                    "\nUse a larger tolerance."
                )
            last_true_rr = rr
        advance(stop.fraction_done(iterations, rr / bb))
    if tolerance is not None and not rr <= goal:
        remedy = ", or use the Jacobi preconditioner" if m is None else ""
        raise canopy.ConvergenceError(
            f"CG did not converge: the residual is {math.sqrt(rr / bb):.3g} after {most:,} "
            f"iterations, not {tolerance:g}.\nAllow more iterations{remedy}."
        )
    return iterations, math.sqrt(rr / bb)
