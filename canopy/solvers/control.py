"""Watch one solve: count its iterations, guard its divisions, and say why it fails."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from canopy.base.errors import ConvergenceError

Monitor = Callable[[int, Any], object]

NOISE = 100  # epsilons of a residual, below which rounding may look like a breakdown
NULL_SPACE = "take its null space out of b, as b - b.mean() does for a periodic Laplacian."


class Stop(NamedTuple):
    """A stopping rule: at most `iterations`, or exactly that many with no tolerance."""

    tolerance: float | None
    iterations: int


class Wording(NamedTuple):
    """How a method's errors speak of it."""

    name: str
    breakdown: str  # with a place for the number that is at fault
    after_breakdown: str
    after_limit: str


class Control:
    """The state of one solve that is no vector. In a prediction it decides nothing."""

    def __init__(
        self,
        stop: Stop,
        wording: Wording,
        advice: Mapping[str, str],
        monitor: Monitor,
        predicts: bool,
    ) -> None:
        (self.tolerance, self.most), self.predicts = stop, predicts
        self._wording, self._advice, self._monitor = wording, advice, monitor
        self.done = 0
        self.size: Any = 1.0  # an |r|² over this is the square of the relative residual
        self.floor = 0.0  # an |r|² beyond which steps would only underflow
        self._noise, self._lowest, self._dtype = 0.0, math.inf, np.dtype(float)
        self._ceiling = math.inf  # an |r|² in whose rounding the whole solution would be lost
        self._sign, self._is_moving = 0.0, True

    def calibrate(self, dtype: np.dtype[Any], rr: Any) -> None:
        """For iterations in this type, on a residual whose square began as `rr`."""
        if not self.predicts:
            epsilon = float(np.finfo(dtype).eps)
            noise = epsilon if self.tolerance is None else (NOISE * epsilon) ** 2
            self.floor, self._noise = epsilon**4 * rr, noise * rr
            self._lowest, self._dtype = math.inf, dtype
            self._ceiling = math.inf if self.tolerance is None else rr / epsilon**2

    def goes_on(self, rr: Any, goal: float | None) -> bool:
        """Whether another iteration is due, which then counts as begun."""
        if self.done == self.most or (goal is not None and (rr <= goal or rr <= self.floor)):
            return False
        self.done += 1
        return True

    def note(self, rr: Any) -> None:
        """At the start, and after each iteration."""
        if not self.predicts:
            if rr < self._lowest:
                self._lowest = rr
            elif not rr < math.inf:
                raise self.overflow()
            elif rr > self._ceiling:
                raise self.diverged(rr)
        self._monitor(self.done, (rr / self.size) ** 0.5)

    def relative(self, rr: Any) -> Any:
        return (rr / self.size) ** 0.5

    def step(self, slope: Any, curvature: Any, rr: Any) -> Any:
        """CG's α. Every curvature must have the sign of the first."""
        if self.predicts or (0 < curvature * self._sign < math.inf and rr > self.floor):
            self._is_moving = True
            return slope / curvature
        if not math.isfinite(curvature):
            raise self.overflow()
        if curvature and not self._sign:
            self._sign = math.copysign(1, curvature)
            return self.step(slope, curvature, rr)
        self.break_down(rr, f"{curvature:.3g}")
        self._is_moving = bool(curvature and rr > self.floor)
        return slope / curvature if self._is_moving else 0 * slope

    def ratio(self, new: Any, old: Any) -> Any:
        """CG's β, which is 0 after a step that could not be taken."""
        return new / old if self.predicts or (self._is_moving and old) else 0 * new

    def break_down(self, rr: float, culprit: str) -> None:
        """Raise, unless an exact number of iterations has only gone on past convergence."""
        if min(rr, self._lowest) > self._noise:
            cause = self._wording.breakdown.format(culprit)
            what = f"broke down in iteration {self.done}: {cause}"
            raise self._error("breakdown", what, self._wording.after_breakdown)
        if self.tolerance is not None:
            raise self.stalled(min(rr, self._lowest), self._dtype)

    def overflow(self) -> ConvergenceError:
        return self._error(
            "overflow",
            f"met a NaN or an overflow in iteration {self.done}",
            "Look for a NaN in x, b and the operator, or scale the operator.",
        )

    def out_of_range(self, dtype: np.dtype[Any]) -> ConvergenceError:
        what = f"cannot hold the solution in {dtype}, whose range is too small"
        return self._error("overflow", what, "Scale b or the operator.")

    def unfinished(self, rr: float) -> ConvergenceError:
        return self._error(
            "limit",
            f"did not converge: the residual is {self.relative(rr):.3g} after {self.most:,} "
            f"iterations, not {self.tolerance:g}",
            self._wording.after_limit,
        )

    def diverged(self, rr: float) -> ConvergenceError:
        what = (
            f"diverged: the residual has grown to {self.relative(rr):.3g} in {self.done:,} "
            "iterations"
        )
        return self._error("breakdown", what, self._wording.after_breakdown)

    def stalled(self, rr: float, dtype: np.dtype[Any], suspicion: str = "") -> ConvergenceError:
        """The `suspicion` is voiced if the residual is large for rounding."""
        residual, advice = self.relative(rr), "Use a larger tolerance"
        if suspicion and residual > np.finfo(dtype).eps ** 0.5:
            what = f"did not converge: the true residual stays at {residual:.3g}"
            return self._error("rounding", what, suspicion)
        advice += "." if np.finfo(dtype).bits == 64 else ", or double precision."
        what = f"did not converge: rounding in {dtype} keeps the residual at {residual:.3g}"
        return self._error("rounding", what, advice)

    def _error(self, cause: str, what: str, advice: str) -> ConvergenceError:
        return ConvergenceError(f"{self._wording.name} {what}.\n{self._advice.get(cause, advice)}")
