"""BiCGStab for any invertible A, with a preconditioner M on the right that may be inexact.

With a fixed shadow r̂ and ρ = r̂†r, each iteration takes

    v = AMp,   α = ρ / r̂†v,   s = r − αv,   t = AMs,   ω = t†s / t†t,
    x += αMp + ωMs,   r = s − ωt,   p = r + β(p − ωv),   β = (new ρ / ρ) (α / ω).

Where ρ, r̂†v or ω vanishes, it starts again with r̂ = r.
"""

import math
from typing import Any

import numpy as np

from canopy.lattice.handles import Field
from canopy.solvers import tasks
from canopy.solvers.control import Control, Wording
from canopy.solvers.method import Method, Steps, System, result
from canopy.solvers.operators import Operator
from canopy.solvers.tasks import squared
from canopy.task.site import Site
from canopy.tracing.capture import purity

purity.holds_tasks(__name__)

WORDING = Wording(
    "BiCGStab",
    "{} vanishes, and so starting again does not help",
    "Use cg with adjoint=, which needs only an invertible operator of order 1.",
    "Raise max_iterations, give a preconditioner, or use cg with adjoint=.",
)


async def shadow(site: Site, r_hat: Field, p: Field, r: Field) -> None:
    residual = await site.read(r)
    site.write(r_hat, residual)
    site.write(p, residual)


async def project(site: Site, a: Field, b: Field) -> Any:
    image = await site.read(b)
    return np.vdot(await site.read(a), image), squared(image)


async def stabilize(
    site: Site, r: Field, x: Field, others: tuple[Field, ...], alpha: complex, omega: complex
) -> Any:
    r_hat, mp, ms, t = [await site.read(field) for field in others]
    residual = await site.read(r) - omega * t
    site.add(x, alpha * mp + omega * ms)
    site.write(r, residual)
    return squared(residual), np.vdot(r_hat, residual)


async def redirect(site: Site, p: Field, r: Field, v: Field, beta: complex, omega: complex) -> None:
    site.write(p, await site.read(r) + beta * (await site.read(p) - omega * await site.read(v)))


class Stabilized(Method):
    """s takes the place of r."""

    def __init__(self, system: System, control: Control) -> None:
        super().__init__(system, control)
        self._r_hat, self._p, self._v = (next(system.vectors) for _ in range(3))
        self._mp, self._ms = (
            vector if system.preconditioner is None else next(system.vectors)
            for vector in (self._p, self.r)
        )
        self._epsilon = float(np.finfo(self.r.dtype).eps)

    def iterate(self, x: Field, b: Field, rr: Any, goal: float | None) -> Steps[Any]:
        a, control = self.system.a, self.control
        r, r_hat, p, v, t = self.r, self._r_hat, self._p, self._v, self.spare
        rho = None  # until there is a shadow
        while control.goes_on(rr, goal):
            if is_fresh := rho is None:
                a.sweep(shadow, r_hat, p, r)
                rho = shadow_norm = rr
            self._apply(v, self._mp, p)
            sigma, vv = yield from result(a.sweep(project, r_hat, v))
            is_lost = self._vanishes(sigma, shadow_norm, vv, rr)
            if is_lost and is_fresh:
                control.break_down(rr, "r†Ar")
            alpha = 0 * sigma if is_lost else rho / sigma
            rr = yield from result(a.sweep(tasks.descend, r, v, alpha))
            if goal is not None and rr <= goal:
                a.sweep(tasks.step, x, alpha, self._mp)
                control.note(rr)
                break
            self._apply(t, self._ms, r)
            st, tt = yield from result(a.sweep(project, r, t))
            is_flat = self._vanishes(st, rr, tt, rr)
            omega, last_rho = 0 * st if is_flat else st.conjugate() / tt, rho
            others = r_hat, self._mp, self._ms, t
            rr, rho = yield from result(a.sweep(stabilize, r, x, others, alpha, omega))
            if is_lost or is_flat or self._vanishes(rho, shadow_norm, rr, rr):
                rho = None
            else:
                a.sweep(redirect, p, r, v, rho / last_rho * (alpha / omega), omega)
            control.note(rr)
        return rr

    def _apply(self, out: Field, preconditioned: Field, vector: Field) -> None:
        a, m = self.system.a, self.system.preconditioner
        if isinstance(m, Operator) and a.over is not None:
            self.system.precondition(out, vector)
            a.sweep(tasks.copy, preconditioned, out)
        elif m is not None:
            self.system.precondition(preconditioned, vector)
        a.apply(out, preconditioned)

    def _vanishes(self, product: Any, aa: Any, bb: Any, rr: Any) -> bool:
        """Whether a†b is lost in rounding, or the residual is too small for any step."""
        if self.control.predicts:
            return False
        if not bb < math.inf:
            raise self.control.overflow()
        least = self._epsilon * math.sqrt(aa) * math.sqrt(bb)
        return bool(rr <= self.control.floor or not least or abs(product) <= least)
