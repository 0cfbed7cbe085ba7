"""Time the probes, on all ranks at once."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import Machine, Placement, Schedule, allreduce_seconds, simulate
from canopy.job.job import runner_of
from canopy.job.ledger import Bill
from canopy.ranks.world import World
from canopy.study.calibration.probes import Probe

_BURST_SECONDS = 6e-3
_MOST_SWEEPS = 7
_WARM_UPS = 4  # an outer cache takes in a working set only once that has come by a few times
_FEWEST_TURNS = 2
_LONGEST = 3  # medians that a burst counts for: a longer stall is too rare to be sampled
_CALL = "calibrate()"


class Sample(NamedTuple):
    """A probe's measured time, with all that it takes to emulate the same sweep."""

    note: str
    baseline: str | None
    seconds: float
    schedule: Schedule
    bill: Bill
    summed_bytes: int

    def emulated(self, machine: Machine, placement: Placement | None = None) -> float:
        layout, resident, mix = self.bill.layout, self.bill.resident_bytes, self.bill.mix
        timing = simulate(
            machine, layout, self.schedule, resident_bytes=resident, mix=mix, placement=placement
        )
        summing = self.summed_bytes and allreduce_seconds(
            machine, layout, self.summed_bytes, placement
        )
        return timing.seconds + summing

    def in_kernel(self, machine: Machine) -> float:
        """The part of that which the busiest node computes for, less any copying back."""
        bill, mix = self.bill, self.bill.mix and self.bill.mix._replace(copied_back=0)
        timing = simulate(
            machine, bill.layout, self.schedule, resident_bytes=bill.resident_bytes, mix=mix
        )
        return float(timing.by_node.compute.max())


def sampled(probe: Probe) -> Sample:
    """Compile and plan a probe. Its time is not known yet."""
    runner, seen = runner_of(probe.job), []
    runner.stopwatch = lambda _, done, bill, summed, __: seen.append((done.schedule, bill, summed))
    probe.job.sweep(probe.task, *probe.args)
    runner.stopwatch = None
    schedule, bill, summed_bytes = seen[-1]
    if probe.after is not None:  # it is timed as if it ran from that one's tier
        bill = attrs.evolve(bill, resident_bytes=sampled(probe.after).bill.resident_bytes)
    return Sample(probe.note, probe.baseline, np.inf, schedule, bill, summed_bytes)


def typical_times(
    probes: Sequence[Probe], world: World, seconds: float, advance: Callable[[float], None]
) -> list[float]:
    """Each probe's mean burst, on the slowest rank. They take turns, to share any busy spell."""
    turns: list[Any] = []
    began, sweeps = time.perf_counter(), [1] * len(probes)
    while world.any(_CALL, len(turns) < _FEWEST_TURNS or time.perf_counter() < began + seconds):
        turns.append(np.max(world.gather(_CALL, list(map(_burst, probes, sweeps))), axis=0))
        sweeps = np.clip(_BURST_SECONDS // means(turns), 1, _MOST_SWEEPS).astype(int).tolist()
        advance(min(1, (time.perf_counter() - began) / seconds))
    return list(map(float, means(turns)))


def means(turns: Sequence[Any]) -> NDArray[np.float64]:
    """Of each column. A real run adds up its slow sweeps too, so the median would be too short.

    One probe meets too few delays to tell their mean, so all get the same share beyond the median.
    """
    medians = np.median(turns, axis=0)
    return np.asarray(medians * np.minimum(np.divide(turns, medians), _LONGEST).mean())


def _burst(probe: Probe, sweeps: int) -> float:
    """The mean sweep, by the clock that a report's measured time comes from."""
    job, seconds = probe.job, []
    clock = runner_of(job).ledger.running_seconds
    job.reset_report()
    for _ in range(1 if probe.after else (_WARM_UPS if sweeps > 1 else 1) + sweeps):
        if probe.after is not None:  # first itself, so that the other alone cools the caches
            job.sweep(probe.task, *probe.args)
            job.sweep(probe.after.task, *probe.after.args)
            runner_of(job).scope.world.meet(_CALL)
        began = clock()
        job.sweep(probe.task, *probe.args)
        seconds.append(clock() - began)
    return float(np.mean(seconds[-sweeps:]))
