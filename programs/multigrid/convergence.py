"""Cycle until the residual is small enough, and say why if it does not fall."""

import math
from collections.abc import Callable, Iterator

import attrs

import canopy
from programs.common.stopping import Stop

PATIENCE = 5  # cycles with no new lowest residual
ROUNDING = 1e-10  # a relative residual below this may rise by chance


@attrs.frozen
class History:
    """A solve's residuals, cycle by cycle, and whether they show that it diverges."""

    residuals: list[float]  # relative; the first is from before any cycle
    is_cg: bool  # whose error falls even while its residual rises

    @property
    def cycles(self) -> int:
        return len(self.residuals) - 1

    @property
    def last(self) -> float:
        return self.residuals[-1]

    @property
    def lowest_cycle(self) -> int:
        return self.residuals.index(min(self.residuals))

    @property
    def diverges(self) -> bool:
        if not math.isfinite(self.last):
            return True
        return not self.is_cg and self.cycles > 0 and self.last > max(self.residuals[-2], ROUNDING)

    def divergence(self) -> str:
        lowest = self.lowest_cycle
        return (
            f"The cycle diverges: the residual grew from {self.residuals[lowest]:.3g} after "
            f"cycle {lowest} to {self.last:.3g} after cycle {self.cycles}.\n"
            "Use --prolongation trilinear, or --cg."
        )


def follow(
    history: History, residuals: Iterator[float], stop: Stop, advance: Callable[[float], None]
) -> None:
    while goes_on(history, stop, advance):
        history.residuals.append(next(residuals))


def goes_on(history: History, stop: Stop, advance: Callable[[float], None]) -> bool:
    """Whether another cycle is due. It raises if the tolerance will not be reached."""
    tolerance, max_cycles = stop
    if tolerance is None:
        advance(history.cycles / max(max_cycles, 1))
        return history.cycles < max_cycles
    if history.last <= tolerance:
        return False
    is_stuck = history.cycles - history.lowest_cycle >= PATIENCE
    if history.diverges and (is_stuck or history.cycles == max_cycles):
        raise canopy.ConvergenceError(history.divergence())
    if is_stuck:
        raise canopy.ConvergenceError(
            f"The residual stopped falling at {min(history.residuals):.3g}, after cycle "
            f"{history.lowest_cycle}. A tolerance of {tolerance:g} is out of reach."
        )
    if history.cycles == max_cycles:
        raise canopy.ConvergenceError(
            f"The residual is {history.last:.3g} after cycle {max_cycles}, and not yet "
            f"{tolerance:g}.\nRaise --max-cycles."
        )
    advance(math.log(min(history.residuals), tolerance))
    return True
