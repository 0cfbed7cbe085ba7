"""A run's timeline in the Trace Event format, which Perfetto opens.

Each node is a process. Its threads are its processor, its rounds, the transfers that it starts, and
marks for those that others start with it. An arrow joins each transfer to its mark.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from canopy.base.text import counted, duration, printable
from canopy.job.files import atomic_write
from canopy.job.ledger import Ledger
from canopy.job.report import Report, marked, plot_title, title_of
from canopy.study.tape import Kept, Tape

if TYPE_CHECKING:
    from canopy.base.hardware import Timeline

Event = dict[str, Any]

_JOB = 1  # a process for the sweeps. Perfetto keeps the number 0 for the idle task.
_FIRST_NODE = 2
_PROCESSOR, _ROUNDS, _MARKS, _FIRST_TRANSFERS = range(4)  # a node's threads
_THREADS = "processor", "rounds", "for other nodes", "transfers"
_MARK_OF = {"read": "serves", "write": "receives", "request": "is asked", "reply": "receives"}
_CATEGORY = "transfer"
_NANOSECONDS = 1e9


def write(
    path: str | os.PathLike[str], ledger: Ledger, report: Report, tape: Tape, max_events: int
) -> str | None:
    """Returns a notice if the trace ends before the run does."""
    tracks = _Tracks()
    for sweep in tape.opening:
        if not tracks.add_sweep(ledger, sweep, max_events):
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
    timed = sorted(tracks.events + tracks.arrows, key=lambda event: event["ts"])
    events = ",\n".join(_compact(event) for event in (*tracks.names(), *timed))
    with atomic_write(path) as file:
        file.write(f'{{"traceEvents":[\n{events}\n],"otherData":{_compact(about)}}}\n'.encode())
    return notice


class _Tracks:
    """The events of a timeline so far, and the time at which it ends."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.arrows: list[Event] = []
        self.now = 0.0
        self.whole_sweeps = 0
        self._threads: set[tuple[int, int]] = set()

    def add_sweep(self, ledger: Ledger, sweep: Kept, max_events: int) -> bool:
        """False if there was room only for its beginning, or for none of it."""
        room = max_events - len(self.events) - 2  # the sweep and its sum take one event each
        if room <= 0:
            return False
        timing = ledger.retimed(sweep.schedule, sweep.bill)
        spans = timing.timeline
        assert spans is not None
        starts = np.concatenate([spans.start, spans.rounds.start, spans.start[spans.peer >= 0]])
        is_whole = len(starts) <= room
        end = timing.seconds if is_whole else float(np.partition(starts, room)[room])
        self.add(_JOB, 0, printable(sweep.task), self.now, self.now + end)
        self._add_rounds(spans, end)
        self._add_spans(spans, end)
        self.now += end
        if is_whole and sweep.summed_bytes:
            summing = ledger.sum_seconds(sweep.bill, sweep.summed_bytes)
            self.add(_JOB, 0, "global sum", self.now, self.now + summing, bytes=sweep.summed_bytes)
            self.now += summing
        self.whole_sweeps += is_whole
        return is_whole

    def add(
        self, process: int, lane: int, name: str, start: float, end: float, **args: int | str
    ) -> Event:
        # Round both ends to Perfetto's nanoseconds, so that neighbours never overlap.
        first, last = round(start * _NANOSECONDS), round(end * _NANOSECONDS)
        event = {"ph": "X", "name": name, "ts": first / 1000, "dur": (last - first) / 1000}
        self.events.append(event | _thread(process, lane) | ({"args": args} if args else {}))
        self._threads.add((process, lane))
        return self.events[-1]

    def names(self) -> Iterator[Event]:
        for process, lane in sorted(self._threads):
            common = {"ph": "M", **_thread(process, lane)}
            thread = "sweeps" if process == _JOB else _THREADS[min(lane, _FIRST_TRANSFERS)]
            yield common | {"name": "thread_name", "args": {"name": thread}}
        for process in sorted({process for process, _ in self._threads}):
            common = {"ph": "M", **_thread(process, 0)}
            name = "job" if process == _JOB else f"node {process - _FIRST_NODE}"
            yield common | {"name": "process_name", "args": {"name": name}}
            yield common | {"name": "process_sort_index", "args": {"sort_index": process}}

    def _add_rounds(self, spans: "Timeline", end: float) -> None:
        shown = np.flatnonzero(spans.rounds.start < end)
        for node, number, start, stop in _rows(spans.rounds, shown):
            times = self.now + start, self.now + min(stop, end)
            self.add(_FIRST_NODE + node, _ROUNDS, "round", *times, round=number + 1)

    def _add_spans(self, spans: "Timeline", end: float) -> None:
        columns = spans.node, spans.kind, spans.start, spans.end
        details = spans.peer, spans.bytes, spans.blocks, spans.role, spans.round
        free_at: dict[int, list[float]] = defaultdict(list)
        for node, kind, start, stop, peer, size, blocks, role, number in _rows(
            (*columns, *details), np.flatnonzero(spans.start < end)
        ):
            name, times = spans.KINDS[kind], (self.now + start, self.now + min(stop, end))
            if name != "transfer":
                self.add(_FIRST_NODE + node, _PROCESSOR, name, *times)
                continue
            lane = _FIRST_TRANSFERS + _free_lane(free_at[node], start, stop)
            args = {"bytes": size, "blocks": blocks, "role": spans.ROLES[role], "round": number + 1}
            transfer = self.add(_FIRST_NODE + node, lane, name, *times, peer=peer, **args)
            is_read = args["role"] == "read"
            at = times[0] if is_read else times[1]
            mark = self.add(_FIRST_NODE + peer, _MARKS, _MARK_OF[args["role"]], at, at, peer=node)
            self._join(*((mark, transfer) if is_read else (transfer, mark)))

    def _join(self, source: Event, target: Event) -> None:
        """An arrow, the way that the data goes.

        Its two events share a category, a name and an id, and each binds to the slice that is open
        on its thread at its time. So they lie inside a slice, and not where it meets the next.
        """
        common = {"cat": _CATEGORY, "name": "data", "id": len(self.arrows) // 2 + 1}
        for span, phase in (source, {"ph": "s"}), (target, {"ph": "f", "bp": "e"}):
            middle = round(span["ts"] + span["dur"] / 2, 3)
            self.arrows.append(
                phase | common | {"ts": middle, "pid": span["pid"], "tid": span["tid"]}
            )


def _rows(columns: Iterable[NDArray[Any]], shown: NDArray[np.intp]) -> Iterator[tuple[Any, ...]]:
    return zip(*(column[shown].tolist() for column in columns), strict=True)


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
