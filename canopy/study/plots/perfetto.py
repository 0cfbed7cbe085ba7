"""A run's timeline in the Trace Event format, which Perfetto opens.

Each node is a process. One of its threads is the processor, and the others hold its transfers.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from canopy.base.hardware import Machine, allreduce_seconds, simulate
from canopy.base.text import counted, duration, printable
from canopy.job.files import atomic_write
from canopy.job.report import Report, marked, plot_title, title_of
from canopy.study.plots.tape import Kept, Tape

Event = dict[str, Any]

_JOB = 1  # a process for the sweeps. Perfetto keeps the number 0 for the idle task.
_FIRST_NODE = 2
_NANOSECONDS = 1e9


def write(
    path: str | os.PathLike[str], machine: Machine, report: Report, tape: Tape, max_events: int
) -> str | None:
    """Returns a notice if the trace ends before the run does."""
    tracks = _Tracks()
    for sweep in tape.opening:
        if not tracks.add_sweep(machine, sweep, max_events):
            break
    notice = None
    if tracks.whole_sweeps < tape.steps:
        step = "sweep" if tape.steps == report.sweeps else "step"  # a collective's stage is one too
        notice = (
            f"The trace is cut short, to bound its size. It has the first {duration(tracks.now)} "
            f"of {marked(duration(report.emulated_seconds), report)} of emulated time: "
            f"{tracks.whole_sweeps:,} of {counted(tape.steps, step)} in full."
        )
        tracks.add(_JOB, 0, "the trace is cut here", tracks.now, tracks.now)
    about = {"run": plot_title(title_of(report), report), "clock": "emulated", "cut": notice}
    events = ",\n".join(_compact(event) for event in (*tracks.names(), *tracks.events))
    with atomic_write(path) as file:
        file.write(f'{{"traceEvents":[\n{events}\n],"otherData":{_compact(about)}}}\n'.encode())
    return notice


class _Tracks:
    """The events of a timeline so far, and the time at which it ends."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.now = 0.0
        self.whole_sweeps = 0
        self._threads: set[tuple[int, int]] = set()

    def add_sweep(self, machine: Machine, sweep: Kept, max_events: int) -> bool:
        """False if there was room only for its beginning, or for none of it."""
        room = max_events - len(self.events) - 2  # the sweep and its sum take one event each
        if room <= 0:
            return False
        bill = sweep.bill
        timing = simulate(
            machine,
            bill.layout,
            sweep.schedule,
            resident_bytes=bill.resident_bytes,
            timeline=True,
            mix=bill.mix,
        )
        spans = timing.timeline
        assert spans is not None
        is_whole = len(spans.start) <= room
        end = timing.seconds if is_whole else float(np.partition(spans.start, room)[room])
        self.add(_JOB, 0, printable(sweep.task), self.now, self.now + end)

        shown = np.flatnonzero(spans.start < end)
        columns = spans.node, spans.kind, spans.start, spans.end, spans.peer, spans.bytes
        free_at: dict[int, list[float]] = defaultdict(list)
        for node, kind, start, stop, peer, size in zip(
            *(column[shown].tolist() for column in columns), strict=True
        ):
            name, times = spans.KINDS[kind], (self.now + start, self.now + min(stop, end))
            if name == "transfer":
                lane = _free_lane(free_at[node], start, stop)
                self.add(_FIRST_NODE + node, 1 + lane, name, *times, peer=peer, bytes=size)
            else:
                self.add(_FIRST_NODE + node, 0, name, *times)
        self.now += end
        if is_whole and sweep.summed_bytes:
            summing = allreduce_seconds(machine, bill.layout, sweep.summed_bytes)
            self.add(_JOB, 0, "global sum", self.now, self.now + summing, bytes=sweep.summed_bytes)
            self.now += summing
        self.whole_sweeps += is_whole
        return is_whole

    def add(
        self, process: int, lane: int, name: str, start: float, end: float, **args: int
    ) -> None:
        # Round both ends to Perfetto's nanoseconds, so that neighbours never overlap.
        first, last = round(start * _NANOSECONDS), round(end * _NANOSECONDS)
        event = {"ph": "X", "name": name, "ts": first / 1000, "dur": (last - first) / 1000}
        self.events.append(event | _thread(process, lane) | ({"args": args} if args else {}))
        self._threads.add((process, lane))

    def names(self) -> Iterator[Event]:
        for process, lane in sorted(self._threads):
            common = {"ph": "M", **_thread(process, lane)}
            thread = "sweeps" if process == _JOB else "transfers" if lane else "processor"
            yield common | {"name": "thread_name", "args": {"name": thread}}
            if lane == 0:
                name = "job" if process == _JOB else f"node {process - _FIRST_NODE}"
                yield common | {"name": "process_name", "args": {"name": name}}
                yield common | {"name": "process_sort_index", "args": {"sort_index": process}}


def _free_lane(free_at: list[float], start: float, end: float) -> int:
    """The events of one thread may not overlap, but the transfers of one node may."""
    lane = next((i for i, time in enumerate(free_at) if time <= start), len(free_at))
    free_at[lane : lane + 1] = [end]
    return lane


def _thread(process: int, lane: int) -> Event:
    """Perfetto takes a thread's number to be unique across processes, as it is on Linux."""
    return {"pid": process, "tid": process + (lane << 20)}


def _compact(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"))
