"""Time one sweep twice over: on the emulated machine, and on the host."""

import time
from collections.abc import Callable

import canopy
from programs.common import ranks


def emulated_seconds(job: canopy.Job, action: Callable[[], object]) -> float:
    before = job.report().emulated_seconds
    action()
    return job.report().emulated_seconds - before


def measured_seconds(job: canopy.Job, action: Callable[[], object]) -> float:
    """On ranks, the slowest one's time. 0 in a prediction, where the host does none of the work."""
    ranks.on_each(job, lambda: None)  # so that all begin together
    began = time.perf_counter()
    action()
    seconds = time.perf_counter() - began
    return 0.0 if job.predict else max(ranks.on_each(job, lambda: seconds))


def rate(amount: float, seconds: float) -> float | None:
    """To four figures. None if the work took no time."""
    return float(f"{amount / seconds:.4g}") if seconds else None
