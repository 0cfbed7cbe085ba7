"""Watch a job's sweeps, for the pictures and the trace of a run."""

import os
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from canopy.base.errors import CanopyError
from canopy.base.hardware import Machine
from canopy.base.text import Table
from canopy.base.turns import Turns
from canopy.job.job import Job, runner_of
from canopy.job.ledger import Ledger
from canopy.job.report import cell, parts_of
from canopy.lattice.box import whole_number
from canopy.study.plots import perfetto, pictures
from canopy.study.plots.display import Drawn
from canopy.study.plots.tape import Load, Tape

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LISTED_RESOURCES = 5


def record(job: Job) -> "Recording":
    """Record the sweeps that `job` runs from now on. `job.reset_report()` starts it afresh."""
    if not isinstance(job, Job):
        raise CanopyError(f"record takes a canopy.Job, not {type(job).__name__}.")
    ledger, turns = runner_of(job).ledger, runner_of(job).scope.turns
    with turns.take():
        if not isinstance(ledger.observer, Tape):
            if ledger.report().sweeps:
                raise CanopyError(
                    "This job has already run sweeps, which were not recorded.\n"
                    "Call record(job) before them, or after job.reset_report()."
                )
            ledger.observer = Tape(job.nodes)
        return Recording(job.machine, ledger, ledger.observer, turns)


class Recording(Drawn):
    """Where a job's time went, who sent what to whom, and how busy each resource was."""

    def __init__(self, machine: Machine, ledger: Ledger, tape: Tape, turns: Turns) -> None:
        self._machine, self._ledger, self._tape, self._turns = machine, ledger, tape, turns

    def trace(self, path: str | os.PathLike[str], *, max_events: int = 200_000) -> None:
        """Write a timeline for Perfetto. If it has to be cut short, say so on standard error."""
        limit = whole_number(max_events, "max_events")
        with self._turns.take():
            cut = perfetto.write(path, self._machine, self._ledger.report(), self._tape, limit)
        if cut:
            print(f"canopy: {cut}", file=sys.stderr)

    def to_dict(self) -> dict[str, Any]:
        with self._turns.take():
            report, traffic, loads = self._ledger.report(), self._tape.traffic.copy(), self._loads()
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
        }

    def _loads(self) -> list[Load]:
        return self._tape.loads(self._ledger.report().emulated_seconds)

    def _parts(self) -> list[str | Table]:
        with self._turns.take():
            report, loads = self._ledger.report(), self._loads()
        rows = [[x.resource, cell(f"{x.load:.1%}", report)] for x in loads[:_LISTED_RESOURCES]]
        busiest = [Table([["busiest resources", "busy for"], *rows])] if rows else []
        return [*parts_of(report), *busiest]

    def _draw(self, figure: "Figure") -> None:
        with self._turns.take():
            pictures.draw(figure, self._ledger.report(), self._tape)
