"""Take one method from the first residual to a true one that is small enough."""

import math
from typing import Any, NamedTuple

import numpy as np

from canopy.base.errors import ConvergenceError
from canopy.lattice.handles import Field, domain_of, view_of
from canopy.solvers import tasks
from canopy.solvers.method import Method, Steps, result
from canopy.solvers.operators import value

# By the bits of a real number: the |b|² for which no square in a solve leaves the type's range.
SAFE = {32: (1e-8, 1e16), 64: (1e-100, 1e100)}
NEAR_MISS = 16  # times the |r|² that is asked for


class Solution(NamedTuple):
    """What a solver returns. The `residual` is |b − Ax| / |b|, worked out afresh from x.

    Any boundary values count as part of b.
    """

    iterations: int
    residual: Any


class Solve(NamedTuple):
    """One system's method, and the caller's choices about it."""

    method: Method
    from_zero: bool
    recomputes: bool
    relative_to: Any

    def run(self, x: Field, b: Field) -> Steps[Solution]:
        method, whole = self.method, None
        joins = self.relative_to is None and self._has_boundary_values(x)
        if joins and not self.from_zero:
            whole = yield from result(
                self._whole_source(method.r, x, b, next(method.system.vectors))
            )
        rr, bb = yield from self._start(x, b, self.from_zero)
        if joins:
            bb = rr if whole is None else whole
        least, most = SAFE[np.finfo(x.dtype).bits]
        if method.control.predicts or least < bb < most:
            return (yield from self.converge(x, b, rr, bb))
        return (yield from self._rescaled(x, b, rr))

    def _whole_source(self, out: Field, x: Field, b: Field, guess: Field) -> Any:
        """Set `out` to b less what the operator makes of the boundary values alone.

        Gives |out|². Meanwhile x is kept in `guess`.
        """
        a = self.method.system.a
        a.sweep(tasks.copy, guess, x)
        try:
            a.sweep(tasks.clear, x)
            return a.residual(out, x, b, self.method.spare)
        finally:
            a.sweep(tasks.copy, x, guess)

    def _start(self, x: Field, b: Field, from_zero: bool) -> Steps[tuple[Any, Any]]:
        """Set the method's residual. Gives |r|² and |b|²."""
        if from_zero and not self._has_boundary_values(x):
            bb = yield from self.method.start_from_zero(x, b)
            return bb, bb
        if from_zero:
            self.method.system.a.sweep(tasks.clear, x)
        return (yield from self.method.start(x, b))

    def _has_boundary_values(self, x: Field) -> bool:
        """Whether the operator may read more of x than the unknowns, and find it not 0."""
        if self.method.system.a.over is not None:
            return True
        return not all(domain_of(x.grid).geometry.periodic) and bool(view_of(x).outside().any())

    def converge(self, x: Field, b: Field, rr: Any, bb: Any) -> Steps[Solution]:
        """From the method's residual, which is the true one, and has the square `rr`."""
        method, control = self.method, self.method.control
        size = bb if self.relative_to is None else self.relative_to * self.relative_to
        control.size = size if control.predicts or size else math.ulp(0) if bb else 1.0
        tolerance = control.tolerance
        goal = None if tolerance is None else tolerance * tolerance * control.size
        if goal is not None and rr * float(np.finfo(x.dtype).eps) ** 2 > max(bb, goal):
            rr, _ = yield from self._start(x, b, True)  # b is lost in the rounding of this Ax
        control.note(rr)
        aim = goal
        while True:
            last_rr, last_done = rr, control.done
            control.calibrate(x.dtype, rr + bb)
            rr = yield from method.iterate(x, b, rr, aim)
            if not self.recomputes:
                return Solution(control.done, None)
            if control.done == last_done:
                rr = last_rr
            elif not method.keeps_true_residual:  # rounding makes r drift from b − Ax
                rr = yield from method.restart(x, b)
            if not (control.predicts or rr < math.inf):
                raise control.overflow()
            if goal is None or rr <= goal:
                return Solution(control.done, control.relative(rr))
            if control.done == control.most:
                raise control.unfinished(rr)
            if rr > last_rr / 2:
                if aim != goal or last_rr > NEAR_MISS * goal:
                    raise control.stalled(rr, x.dtype, method.suspicion)
                aim = goal / NEAR_MISS  # it was never asked to halve the residual

    def _rescaled(self, x: Field, b: Field, rr: float) -> Steps[Solution]:
        """For a b that is 0, or whose squares are out of range. Boundary values then join it."""
        method, control = self.method, self.method.control
        a, vectors = method.system.a, method.system.vectors
        if has_boundary_values := self._has_boundary_values(x):
            guess, source = next(vectors), next(vectors)
            self._whole_source(source, x, b, guess)
            b = source
        magnitude = yield from result(a.sweep(tasks.magnitude, b))
        if math.isnan(magnitude):
            raise control.overflow()
        if not magnitude and control.tolerance is not None:
            a.sweep(tasks.clear, x)
            control.note(0.0)
            return Solution(0, 0.0)
        if has_boundary_values:
            return (yield from self._in_units(x, b, magnitude, guess, source))
        if magnitude:
            return (yield from self._in_units(x, b, magnitude, next(vectors), next(vectors)))
        return (yield from self.converge(x, b, rr, 0.0))

    def _in_units(
        self, x: Field, b: Field, magnitude: float, e: Field, source: Field
    ) -> Steps[Solution]:
        """Solve for e = x / unit. The unit is a power of two near b, so dividing is exact."""
        a, control, limits = self.method.system.a, self.method.control, np.finfo(x.dtype)
        near = min(max(magnitude or 1.0, float(limits.tiny)), 1 / float(limits.tiny))
        unit, epsilon = math.ldexp(0.5, math.frexp(near)[1]), float(limits.eps)
        is_useless = 0 < magnitude < epsilon**2 * value(a.sweep(tasks.magnitude, x))
        a.sweep(tasks.scale, source, b, 1 / unit)
        if not is_useless:
            a.sweep(tasks.scale, e, x, 1 / unit)
        rr, bb = yield from self._start(e, source, is_useless or self.from_zero)
        if magnitude and bb < epsilon**2:
            raise control.out_of_range(x.dtype)
        scaled = self._replace(relative_to=self.relative_to and self.relative_to / unit)
        try:
            solution = yield from scaled.converge(e, source, rr, bb)
        except ConvergenceError:
            a.sweep(tasks.scale, x, e, unit)
            raise
        a.sweep(tasks.scale, x, e, unit)
        lost, whole = yield from result(a.sweep(tasks.misfit, e, x, 1 / unit))
        if not lost <= epsilon**2 * whole:
            raise control.out_of_range(x.dtype)
        return solution
