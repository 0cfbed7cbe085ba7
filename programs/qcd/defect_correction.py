"""Solve Ax = b with a quicker operator Ã that is only close to A:

r = b − Ax,    Ãe = r roughly,    x ← x + e,    until r is small.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from canopy import Field, Site
from programs.common.stopping import Stop
from programs.qcd.abreast import Solve
from programs.qcd.least_squares import TINY, ConjugateGradient, Operator

ROUNDINGS = 40  # a residual falls to about so many of its type's epsilons, and then drifts
MARGIN = 0.8  # on |r|², so that the true residual seldom just misses the goal


async def rescale(site: Site, r: Field, e: Field, residual: Field, factor: float) -> None:
    site.write(r, factor * await site.read(residual))
    site.write(e, 0)


async def correct(site: Site, x: Field, e: Field, factor: float) -> None:
    site.add(x, factor * (await site.read(e)).astype(x.dtype))


class DefectCorrection(ConjugateGradient):
    """CG whose iterations use a `quick` operator, and whose answer is as good as with A."""

    def __init__(self, operator: Operator, stop: Stop, predict: bool, quick: Operator) -> None:
        super().__init__(operator, stop, predict, quick)
        self._e = quick.vector()

    def improve(
        self, x: Field, rr: Any, goal: Any, done: int, note: Callable[[int, Any], None]
    ) -> Solve[tuple[int, Any]]:
        if goal is not None:
            if rr <= goal:
                return done, rr
            floor = float(ROUNDINGS * np.finfo(self._e.dtype).eps) ** 2
            goal = min(max(MARGIN * goal / rr, floor), 1 / 4)
        length = (rr + TINY) ** 0.5  # with |r| = 1, single precision does not underflow
        self._operator.sweep(rescale, self._r, self._e, self._residual, 1 / length)
        done, part = yield from super().improve(
            self._e, 1.0, goal, done, lambda count, part: note(count, part * rr)
        )
        self._operator.sweep(correct, x, self._e, length)
        return done, part * rr
