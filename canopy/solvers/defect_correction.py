"""Solve Ax = b with a sloppy operator Ã that is only close to A, as in single precision:

r = b − Ax,    Ãe = r roughly,    x ← x + e,    until r is small.
"""

from typing import Any

import numpy as np

from canopy.lattice.handles import Field
from canopy.solvers.method import Method, Steps, System
from canopy.task.site import Site
from canopy.tracing.capture import purity

purity.holds_tasks(__name__)

ROUNDINGS = 40  # a residual falls to about so many of its type's epsilons, and then drifts
MARGIN = 0.8  # on |r|², so that the true residual seldom just misses the goal


async def rescale(site: Site, r: Field, e: Field, residual: Field, factor: float) -> None:
    site.write(r, factor * await site.read(residual))
    site.write(e, 0)


async def correct(site: Site, x: Field, e: Field, factor: float) -> None:
    site.add(x, factor * (await site.read(e)).astype(x.dtype))


class DefectCorrection(Method):
    """An `inner` method does the iterations, and the answer is as good as with A."""

    suspicion = (
        "Either sloppy is too far from the operator, or that is too ill-conditioned for single "
        "precision. Leave out sloppy."
    )

    def __init__(self, system: System, inner: Method) -> None:
        super().__init__(system, inner.control)
        self._inner, self._e = inner, next(inner.system.vectors)

    def _spare(self) -> Field:
        return self.r  # which no operator reads

    def iterate(self, x: Field, b: Field, rr: Any, goal: float | None) -> Steps[Any]:
        a, control, inner, e = self.system.a, self.control, self._inner, self._e
        if goal is not None:
            if rr <= goal:
                return rr
            floor = float(ROUNDINGS * np.finfo(e.dtype).eps) ** 2
            goal = min(max(MARGIN * goal / rr, floor), 1 / 4)
        unit, part = (rr, 1.0) if control.predicts or rr else (1.0, 0.0)
        length, size = unit**0.5, control.size  # with |r| = 1, single precision does not underflow
        a.sweep(rescale, inner.r, e, self.r, 1 / length)
        control.calibrate(e.dtype, 1.0)
        control.size = size / unit
        part = yield from inner.iterate(e, b, part, goal)
        control.size = size
        a.sweep(correct, x, e, length)
        return part * unit
