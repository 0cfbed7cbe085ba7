"""Watch a job's sweeps, for the page, the costs by line, the pictures and the trace of a run."""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from canopy.base.errors import CanopyError
from canopy.base.text import Table
from canopy.base.turns import Turns
from canopy.job.job import Job, runner_of
from canopy.job.ledger import Ledger
from canopy.job.report import Report, cell, parts_of, title_of
from canopy.lattice.box import whole_number
from canopy.study.page.document import Page, inline
from canopy.study.page.recorded import Recorded
from canopy.study.page.runs import RunsPage
from canopy.study.plots import perfetto, pictures
from canopy.study.plots.display import Drawn, write_page
from canopy.study.tape import Tape

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LISTED_RESOURCES = 5


def record(job: Job) -> "Recording":
    """Record the sweeps that `job` runs from now on. `job.reset_report()` starts it afresh."""
    return recording_of(job, takes_census=True)


def recording_of(job: Job, takes_census: bool) -> "Recording":
    """A plot or a trace needs no census, which looks at every access."""
    if not isinstance(job, Job):
        raise CanopyError(f"record takes a canopy.Job, not {type(job).__name__}.")
    runner = runner_of(job)
    with runner.scope.turns.take():
        if not isinstance(runner.ledger.observer, Tape) and runner.ledger.report().sweeps:
            raise CanopyError(
                "This job has already run sweeps, which were not recorded.\n"
                "Call record(job) before them, or after job.reset_report()."
            )
        tape = tape_of(job)
        if takes_census:
            runner.take_census()
        return Recording(runner.ledger, tape, runner.scope.turns)


def tape_of(job: Job) -> Tape:
    """The one that watches the job, from now on if none does yet."""
    ledger = runner_of(job).ledger
    if not isinstance(ledger.observer, Tape):
        ledger.observer = Tape(job.nodes)
    return ledger.observer


class Recording(Drawn):
    """Where a job's time went, what each line cost, and how busy each resource was."""

    def __init__(self, ledger: Ledger, tape: Tape, turns: Turns) -> None:
        self._ledger, self._tape, self._turns = ledger, tape, turns

    def html(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write the run's page, of less than 5 MB, which needs no network or server."""
        with self._turns.take():
            write_page(path, self._filler(title))

    def trace(self, path: str | os.PathLike[str], *, max_events: int = 200_000) -> None:
        """Write a timeline for Perfetto. If it has to be cut short, say so on standard error."""
        limit = whole_number(max_events, "max_events")
        with self._turns.take():
            report = self._report()
            cut = perfetto.write(path, self._ledger, report, self._tape, limit)
        if cut:
            print(f"canopy: {cut}", file=sys.stderr)

    def to_dict(self) -> dict[str, Any]:
        with self._turns.take():
            report = self._report()
            traffic, lines = self._tape.traffic.copy(), self._tape.lines.rows()
            loads = self._tape.loads(report.emulated_seconds)
        pairs = np.argwhere(traffic)
        step = self._tape.nodes_per_bin
        return {
            "report": report.to_dict(),
            "nodes_per_bin": step,
            "traffic": [
                {"source": i * step, "target": j * step, "bytes": int(traffic[i, j])}
                for i, j in pairs.tolist()
            ],
            "load": [load._asdict() for load in loads],
            "lines": lines,
        }

    def _report(self) -> Report:
        """Call it in a turn. The tape's totals are then those of the report."""
        self._tape.fold()
        return self._ledger.report()

    def _parts(self) -> list[str | Table]:
        with self._turns.take():
            report = self._report()
            loads, lines = self._tape.loads(report.emulated_seconds), self._tape.lines.parts()
        rows = [[x.resource, cell(f"{x.load:.1%}", report)] for x in loads[:_LISTED_RESOURCES]]
        busiest = [Table([["busiest resources", "busy for"], *rows])] if rows else []
        return [*parts_of(report), *busiest, *lines]

    def _draw(self, figure: "Figure") -> None:
        with self._turns.take():
            report = self._report()
            pictures.draw(figure, report, self._tape)

    def _filler(self, title: str | None = None) -> Callable[[Page], None]:
        report = self._report()
        runs = [Recorded("", report, self._ledger, self._tape)]
        name = "A recorded run" if title is None else str(title)
        return RunsPage(name, title_of(report), runs, parts_of(report)[1:]).fill

    def _repr_html_(self) -> str:
        with self._turns.take():
            return super()._repr_html_() + inline(self._filler())
