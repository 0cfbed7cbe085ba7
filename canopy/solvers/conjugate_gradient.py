"""Conjugate gradients for a Hermitian, definite A, with a diagonal preconditioner M or none.

Each iteration takes α = r†Mr / p†Ap, x += αp, r −= αAp, and p = Mr + βp, where β is the ratio of
the new r†Mr to the old.
"""

from typing import Any

import numpy as np

from canopy.lattice.handles import Field
from canopy.solvers.control import NULL_SPACE, Control, Wording
from canopy.solvers.method import Method, Steps, System, result
from canopy.solvers.tasks import preconditioned, squared, turn
from canopy.task.site import Site
from canopy.tracing.capture import purity

purity.holds_tasks(__name__)

WORDING = Wording(
    "CG",
    "p†Ap is {}, so the operator or the preconditioner is indefinite, singular or badly scaled",
    "For an operator that is not Hermitian and definite, give adjoint=, or use bicgstab. "
    f"For a singular one, {NULL_SPACE}",
    "Raise max_iterations, or give a preconditioner. If the operator is not Hermitian, give "
    "adjoint=, or use bicgstab.",
)


async def restart(site: Site, r: Field, p: Field, b: Field, ax: Field, m: Field | None) -> Any:
    source = await site.read(b)
    residual = source - await site.read(ax)
    z = await preconditioned(site, m, residual)
    site.write(r, residual)
    site.write(p, z)
    return squared(residual), np.vdot(residual, z).real, squared(source)


async def first_direction(site: Site, p: Field, r: Field, m: Field | None) -> Any:
    residual = await site.read(r)
    z = await preconditioned(site, m, residual)
    site.write(p, z)
    return np.vdot(residual, z).real


async def descend(site: Site, r: Field, ap: Field, m: Field | None, alpha: float) -> Any:
    residual = await site.read(r) - alpha * await site.read(ap)
    z = await preconditioned(site, m, residual)
    site.write(r, residual)
    return squared(residual), np.vdot(residual, z).real


class ConjugateGradient(Method):
    """The preconditioner is part of the other sweeps, and needs no vector."""

    def __init__(self, system: System, control: Control) -> None:
        super().__init__(system, control)
        self._p = next(system.vectors)
        self._rz: Any = None  # r†Mr, while p = Mr

    def start_from_zero(self, x: Field, b: Field) -> Steps[Any]:
        self._rz = None
        return super().start_from_zero(x, b)

    def start(self, x: Field, b: Field) -> Steps[tuple[Any, Any]]:
        a, m = self.system.a, self.system.preconditioner
        a.apply(self.spare, x)
        rr, self._rz, bb = yield from result(a.sweep(restart, self.r, self._p, b, self.spare, m))
        return rr, bb

    def restart(self, x: Field, b: Field) -> Steps[Any]:
        return (yield from self.start(x, b))[0]

    def iterate(self, x: Field, b: Field, rr: Any, goal: float | None) -> Steps[Any]:
        a, m, control = self.system.a, self.system.preconditioner, self.control
        r, p, q, rz, self._rz = self.r, self._p, self.spare, self._rz, None
        if rz is None:
            rz = yield from result(a.sweep(first_direction, p, r, m))
        while control.goes_on(rr, goal):
            curvature = a.curvature(q, p)
            if a.wavefront:
                curvature = yield from result(curvature)
            alpha, last_rz = control.step(rz, curvature, rr), rz
            descent = a.sweep(descend, r, q, m, alpha)
            rr, rz = (yield from result(descent)) if a.wavefront else descent
            a.sweep(turn, x, p, r, m, alpha, control.ratio(rz, last_rz))
            control.note(rr)
        return rr
