"""The run sweep by sweep, and some sweeps node by node, for `assets/timeline.js`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.base.text import clipped, counted
from canopy.study.page.document import Page
from canopy.study.page.markup import aside, legend, tag
from canopy.study.page.recorded import Recorded
from canopy.study.tape import Kept

_MOST_SWEEPS = 2000
_MOST_ROWS = 16  # of all runs together
_MOST_SPANS, _MOST_TRANSFERS, _BINS = 1000, 400, 150  # in a row
_MOST_RETIMED = 1_500_000  # rounds and transfers, in each run
_MOST_RETIMED_FIRST = 3_000_000
_TICKS = 1_000_000  # in the part of a row that is exact
_KINDS = "compute", "switching", "communication", "waiting"

Floats = NDArray[np.float64]


class _Row(NamedTuple):
    """One node in one sweep."""

    node: int
    ends: Floats  # of its processor's spans
    kinds: NDArray[np.int64]
    transfers: Floats  # a start and an end for each
    rounds: Floats  # their starts


class Timelines:
    """Times the sweeps of one run again, each only once, for as long as that stays quick."""

    def __init__(self, run: Recorded, runs: int) -> None:
        self._run, self._most_rows, self._room = run, _MOST_ROWS // runs, _MOST_RETIMED
        self._rows: dict[Kept, list[_Row] | None] = {}

    def of(self, page: Page, kept: Kept | None) -> dict[str, Any] | None:
        if kept is not None and kept not in self._rows:
            is_due = kept.size <= (self._room if self._rows else _MOST_RETIMED_FIRST)
            self._rows[kept] = self._retimed(kept) if is_due else None
            self._room -= kept.size * is_due
        if kept is None or (rows := self._rows[kept]) is None:
            page.leave_out("The timelines of some sweeps with very many transfers.")
            return None
        if len(rows) < kept.schedule.nodes:
            page.leave_out(
                f"From the timeline, all but {len(rows)} nodes: the one that is last to finish its "
                "rounds, and an even sample."
            )
        seconds = kept.bill.timing.seconds
        return {"seconds": seconds, "rows": [_data(page, row, seconds) for row in rows]}

    def _retimed(self, kept: Kept) -> list[_Row]:
        spans = self._run.ledger.retimed(kept.schedule, kept.bill).timeline
        assert spans is not None
        rounds, count = spans.rounds, kept.schedule.nodes
        nodes = np.unique(
            np.linspace(0, count - 1, min(count, self._most_rows)).round().astype(int)
        )
        if len(rounds.node):
            last = rounds.node[rounds.end.argmax()]
            nodes[abs(nodes - last).argmin()] = last
        rows = []
        for node in nodes.tolist():
            own = np.arange(*np.searchsorted(spans.node, [node, node + 1]))
            work, sent = own[spans.kind[own] < len(_KINDS)], own[spans.kind[own] == len(_KINDS)]
            times = np.column_stack([spans.start[sent], spans.end[sent]])
            starts = rounds.start[rounds.node == node]
            rows.append(_Row(node, spans.end[work], spans.kind[work], times, starts))
        return rows


def add(page: Page, runs: Sequence[Recorded]) -> None:
    tasks: dict[str, int] = {}
    page.data["strips"] = [_strip(page, run, tasks) for run in runs]
    page.data["tasks"] = [clipped(task) for task in tasks]
    marks = [
        ("transfer", "a transfer in flight"),
        ("round", "a round begins"),
        ("averaged", "averaged"),
    ]
    page.add(
        "Timeline",
        "The timeline",
        tag("canvas", role="img", aria_label="The run's sweeps, in emulated time"),
        tag("div", class_="controls"),
        tag("p", class_="caption", aria_live="polite"),
        tag("canvas", role="img", aria_label="What each node does in the sweep, in emulated time"),
        legend([*zip(_KINDS, _KINDS, strict=True), *marks]),
        aside(
            "The strip is the run, with the chosen task in orange. A split bar shows the shares of "
            "short spans. Keys: +, -, ← and →."
        ),
        aside("The times rest on estimated flops.") if runs[-1].report.flops_estimated else None,
        script="timeline",
    )


def _strip(page: Page, run: Recorded, tasks: dict[str, int]) -> dict[str, Any]:
    shown = run.tape.opening[: page.most(_MOST_SWEEPS)]
    if len(shown) < run.tape.steps:
        page.leave_out(
            f"From the timeline's strip{run.label and f' with {run.label}'}, all but the first "
            f"{len(shown):,} of {counted(run.tape.steps, 'step')} (sweeps, and stages of "
            "collectives)."
        )
    seconds = (
        x.bill.timing.seconds + run.ledger.sum_seconds(x.bill, x.summed_bytes) for x in shown
    )
    return {
        "tasks": [tasks.setdefault(x.task, len(tasks)) for x in shown],
        "seconds": [float(f"{x:.5g}") for x in seconds],
        "more": run.tape.steps - len(shown),
        "total": run.report.emulated_seconds,
    }


def _data(page: Page, row: _Row, seconds: float) -> dict[str, Any]:
    """The first spans as they are, and the rest as each kind's percentage of equal bins."""
    ends = row.ends[: page.most(_MOST_SPANS)]
    exact = float(ends[-1]) if len(ends) else 0.0
    transfers = row.transfers[row.transfers[:, 0] < exact][: page.most(_MOST_TRANSFERS)]
    bins = np.empty((0, len(_KINDS)))
    if len(ends) < len(row.ends) and exact < seconds:
        edges, times = np.linspace(exact, seconds, page.most(_BINS) + 1), np.append(0, row.ends)
        spent = (np.append(0, np.diff(times) * (row.kinds == n)) for n in range(len(_KINDS)))
        totals = np.column_stack([np.interp(edges, times, np.cumsum(x)) for x in spent])
        bins = 100 * np.diff(totals, axis=0) / (edges[1] - edges[0])
    if len(bins) or len(transfers) < len(row.transfers):
        page.leave_out(
            "From a node's timeline, the later spans, rounds and transfers if it has very many. "
            "Only the shares of their time are shown. A trace has more."
        )
    tick = exact / _TICKS or 1.0

    def ticks(times: Floats) -> Any:
        return np.rint(times / tick).astype(np.int64).tolist()

    return {
        "node": row.node,
        "tick": tick,
        "ends": ticks(ends),
        "kinds": row.kinds[: len(ends)].tolist(),
        "bins": np.rint(bins).astype(int).tolist(),
        "transfers": ticks(transfers),
        "rounds": ticks(row.rounds[row.rounds < exact][: page.most(_MOST_SPANS)]),
    }
