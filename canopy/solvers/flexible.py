"""Flexible conjugate gradients, whose preconditioner M need be neither Hermitian nor linear.

Each iteration takes z = Mr, makes p = z + βp conjugate to the last direction, and goes to the
least error along it: α = p†r / p†Ap, x += αp, r −= αAp.
"""

import math
from typing import Any

import numpy as np

from canopy.lattice.handles import Field
from canopy.solvers import tasks
from canopy.solvers.control import Control
from canopy.solvers.method import Method, Steps, System
from canopy.solvers.operators import value
from canopy.task.site import Site
from canopy.tracing.capture import purity

purity.holds_tasks(__name__)

PATIENCE = 100  # iterations with no new lowest true residual, once it is small


async def dot(site: Site, a: Field, b: Field) -> Any:
    return np.vdot(await site.read(a), await site.read(b))


async def conjugate(site: Site, p: Field, z: Field, beta: complex) -> None:
    site.write(p, await site.read(z) + beta * await site.read(p))


async def advance(site: Site, r: Field, x: Field, p: Field, q: Field, alpha: complex) -> Any:
    await tasks.step(site, x, alpha, p)
    return await tasks.descend(site, r, q, alpha)


class Flexible(Method):
    """It carries the residual along, like the other methods."""

    def __init__(self, system: System, control: Control) -> None:
        super().__init__(system, control)
        self._p, self._q = next(system.vectors), next(system.vectors)

    def iterate(self, x: Field, b: Field, rr: Any, goal: float | None) -> Steps[Any]:
        a, control, r, z, p, q = self.system.a, self.control, self.r, self.spare, self._p, self._q
        beta, curvature = 0j if x.dtype.kind == "c" else 0.0, None
        while control.goes_on(rr, goal):
            self.system.precondition(z, r)
            if curvature is not None:
                beta = -control.ratio(value(a.sweep(dot, q, z)), curvature)
            a.sweep(conjugate, p, z, beta)
            search = a.line_search(q, p, r)
            yield
            slope, curvature = value(search)
            rr = self._advance(x, b, control.step(slope, curvature, rr))
            control.note(rr)
        return rr

    def _advance(self, x: Field, b: Field, alpha: complex) -> Any:
        return value(self.system.a.sweep(advance, self.r, x, self._p, self._q, alpha))


class Recomputing(Flexible):
    """It works out b − Ax in each iteration, which costs little beside a dear preconditioner."""

    keeps_true_residual = True
    _lowest, _lowest_at = math.inf, 0

    def _advance(self, x: Field, b: Field, alpha: complex) -> Any:
        a, control = self.system.a, self.control
        a.sweep(tasks.step, x, alpha, self._p)
        rr = value(a.residual(self.r, x, b, self.spare))
        if control.tolerance is None:
            return rr
        if rr < self._lowest:
            self._lowest, self._lowest_at = rr, control.done
        is_small = self._lowest < float(np.finfo(x.dtype).eps) * control.size
        if is_small and control.done - self._lowest_at >= PATIENCE:
            raise control.stalled(self._lowest, x.dtype)
        return rr
