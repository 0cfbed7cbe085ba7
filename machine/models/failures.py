"""Section 4.2: the expected cost of restarting after a failure, against that of spare cores."""

import math
from collections.abc import Callable
from typing import Literal

from ..errors import CanopyError
from . import inputs
from .inputs import Result, given_or

HOUR, DAY, YEAR = 3600.0, 86_400.0, 365.25 * 86_400


def restart(
    *,
    cores: int = 100_000,
    seconds: float = HOUR,
    lifetime: float = 10 * YEAR,
    spare_share: float | None = None,
    distribution: Literal["normal", "exponential"] = "normal",
    deviation: float | None = None,
) -> Result:
    """The core-seconds that a run loses to one restart, or to spare cores.

    The first failure comes after lifetime / cores on average. The defaults are the report's.
    `first_break_even_cores` is the fewest cores on which a restart costs more. On far more it may
    be cheaper again, because a run that fails at once loses little.

    Args:
        cores: Those that the run needs.
        seconds: The length of the run.
        lifetime: A core's mean time to failure, in seconds.
        spare_share: Spare cores over needed ones: by default, one for each core-day of the run.
        distribution: Of the time of the first failure.
        deviation: The normal distribution's, in seconds: by default, one hour.
    """
    inputs.check_counts(cores=cores)
    inputs.check_positive(seconds=seconds, lifetime=lifetime, deviation=deviation)
    inputs.check_amounts(spare_share=spare_share)
    if distribution not in ("normal", "exponential"):
        raise CanopyError(f'distribution is "normal" or "exponential", not {distribution!r}.')
    if distribution == "exponential" and deviation is not None:
        raise CanopyError("An exponential distribution takes no deviation: it equals the mean.")
    share = given_or(spare_share, seconds / DAY)

    def lost(count: int) -> float:
        """The integral of t f(t) over the run: what each core computes in vain."""
        if distribution == "exponential":
            return _lost_if_exponential(lifetime / count, seconds)
        return _lost_if_normal(lifetime / count, given_or(deviation, HOUR), seconds)

    return {
        "restart_core_seconds": cores * lost(cores),
        "spare_core_seconds": cores * share * seconds,
        "first_break_even_cores": _first(lambda count: lost(count) > share * seconds),
        "spare_share": share,
    }


def _lost_if_exponential(mean: float, run: float) -> float:
    return max(0.0, -(mean + run) * math.expm1(-run / mean) - run) if mean else 0.0


def _lost_if_normal(mean: float, deviation: float, run: float) -> float:
    start, end = ((time - mean) / deviation / math.sqrt(2) for time in (0, run))
    chance = (math.erfc(-end) - math.erfc(-start)) / 2
    skew = (math.exp(-start * start) - math.exp(-end * end)) / math.sqrt(2 * math.pi)
    return max(0.0, mean * chance + deviation * skew)


def _first(holds: Callable[[int], bool]) -> int | None:
    """The least count for which `holds`. It may fail again further on, so the steps are small."""
    low, high = 0, 1
    while not holds(high):
        if high > 2**53:
            return None
        low, high = high, high + high // 64 + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
