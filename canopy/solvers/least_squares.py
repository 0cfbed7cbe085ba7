"""Conjugate gradients on the normal equations A†A x = A†b, for any invertible A.

This form (CGLS) carries r = b − Ax along, so it stops on the residual of the system itself.
With s = A†r, each iteration takes α = |s|² / |Ap|², x += αp, r −= αAp, and p = s + βp.
"""

from typing import Any, cast

import numpy as np

from canopy.lattice.handles import Field
from canopy.solvers import tasks
from canopy.solvers.control import Control, Wording
from canopy.solvers.method import Method, Steps, System, result
from canopy.solvers.operators import Operator, value
from canopy.task.site import Site
from canopy.tracing.capture import purity

purity.holds_tasks(__name__)

WORDING = Wording(
    "CG",
    "|Ap|² is {}, so the operator, its adjoint or the preconditioner is singular or badly scaled",
    "Check that the operator is invertible and of order 1, and that adjoint is its adjoint.",
    "Raise max_iterations, and check that adjoint is the operator's adjoint.",
)


async def slopes(site: Site, z: Field, s: Field, last_s: Field) -> Any:
    direction = await site.read(z)
    return tuple([np.vdot(direction, await site.read(x)).real for x in (s, last_s)])


class LeastSquares(Method):
    """With no preconditioner."""

    def __init__(self, system: System, control: Control) -> None:
        super().__init__(system, control)
        self._p, self._adjoint = next(system.vectors), cast(Operator, system.adjoint)

    def iterate(self, x: Field, b: Field, rr: Any, goal: float | None) -> Steps[Any]:
        a, adjoint, control = self.system.a, self._adjoint, self.control
        r, p, q = self.r, self._p, self.spare
        ss = yield from result(adjoint.apply_norm(p if a.over is None else q, r))
        if a.over is not None:
            a.sweep(tasks.copy, p, q)
        while control.goes_on(rr, goal):
            curvature = a.apply_norm(q, p)
            yield
            alpha = control.step(ss, value(curvature), rr)
            descent, gradient = a.sweep(tasks.descend, r, q, alpha), adjoint.apply_norm(q, r)
            yield
            rr, last_ss, ss = value(descent), ss, value(gradient)
            a.sweep(tasks.turn, x, p, q, None, alpha, control.ratio(ss, last_ss))
            control.note(rr)
        return rr


class PreconditionedLeastSquares(LeastSquares):
    """With z = Ms for s, where M is near (A†A)⁻¹. β is Polak and Ribière's, so M may be inexact."""

    def __init__(self, system: System, control: Control) -> None:
        super().__init__(system, control)
        self._gradients = next(system.vectors), next(system.vectors)

    def iterate(self, x: Field, b: Field, rr: Any, goal: float | None) -> Steps[Any]:
        a, control, p, q = self.system.a, self.control, self._p, self.spare
        zs, _ = yield from result(self._precondition())
        a.sweep(tasks.copy, p, q)
        while control.goes_on(rr, goal):
            alpha = control.step(zs, (yield from result(a.apply_norm(q, p))), rr)
            descent, last_zs = a.sweep(tasks.descend, self.r, q, alpha), zs
            zs, overlap = yield from result(self._precondition())
            a.sweep(tasks.turn, x, p, q, None, alpha, control.ratio(zs - overlap, last_zs))
            control.note(rr := value(descent))
        return rr

    def _precondition(self) -> Any:
        """Set the spare vector to z. Gives z†s, with the new s and with the last."""
        a, z = self.system.a, self.spare
        s, last_s = self._gradients = self._gradients[::-1]
        self._adjoint.apply(s if a.over is None else z, self.r)
        if a.over is not None:
            a.sweep(tasks.copy, s, z)
        self.system.precondition(z, s)
        return a.sweep(slopes, z, s, last_s)
