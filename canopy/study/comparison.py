"""One program with multithreading off and on."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

from canopy.base.text import Table, counted
from canopy.job.report import marked, plot_title, summary_rows
from canopy.study.attribution import attributed
from canopy.study.loading.program import MachineLike, Program, ProgramLike, Run
from canopy.study.plots import drawing
from canopy.study.plots.display import Drawn
from canopy.study.repeating import Case, check_job_options, notes_on, run_all

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def compare(
    program: ProgramLike | Program,
    options: Mapping[str, Any] | None = None,
    *,
    machine: MachineLike | None = None,
    nodes: int | Sequence[int] | None = None,
    **job: Any,
) -> "Comparison":
    """Run `program` with multithreading off, and again with it on.

    `program` is a built-in name, a .py file or a function `main(job, **options)`. `machine` is by
    default the program's own. The other keywords are those of `Job`.
    """
    program = Program.load(program)
    values = program.values(options)
    check_job_options(job)
    job |= {"machine": program.machine(machine), "nodes": nodes}
    cases = [
        Case(f"multithreading {word}", job | {"multithreading": word == "on"}, values)
        for word in ("off", "on")
    ]
    off, on = run_all(program, cases)
    return Comparison(program.name, off, on)


@attrs.frozen(repr=False)
class Comparison(Drawn):
    """A program's runs with multithreading `off` and `on`, each with a `result` and a `report`."""

    _WIDTH: ClassVar = 80

    program: str
    off: Run
    on: Run

    @property
    def speedup(self) -> float | None:
        """Emulated time with multithreading off, over that with it on. None if either is zero."""
        off, on = self.off.report.emulated_seconds, self.on.report.emulated_seconds
        return off / on if off and on else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "program": self.program,
            "off": self.off.to_dict(),
            "on": self.on.to_dict(),
            "speedup": self.speedup,
            "flops_estimated": self.off.report.flops_estimated or self.on.report.flops_estimated,
            "notes": self._notes(),
        }

    def _notes(self) -> list[str]:
        return attributed(notes_on([self.off, self.on]), [("", self.off), ("", self.on)])

    def _title(self) -> str:
        report = self.on.report
        return f"{self.program} on {counted(report.nodes, 'node')} of {report.machine}"

    def _parts(self) -> list[str | Table]:
        off, on = self.off.report, self.on.report
        omitted = {"bytes", "flops"} | ({"remote writes"} if not on.remote_writes else set())
        rows = [row for row in summary_rows(off, on) if row[0] not in omitted]
        limit = "rounds merged" if on.merge_rounds else counted(on.threads, "thread")
        heading = ["multithreading", "off", f"on, {limit}"]
        table = Table([heading, *rows], width=self._WIDTH)
        gain = "-" if self.speedup is None else marked(f"{self.speedup:.2f}", off, on)
        verdict = f"Speed-up from multithreading, in emulated time: {gain}"
        return [self._title(), table, verdict, *self._notes()]

    def _draw(self, figure: "Figure") -> None:
        figure.set_size_inches(9, 3)
        figure.suptitle(plot_title(self._title(), self.off.report, self.on.report))
        bars = [
            ("multithreading off", self.off.report.time),
            ("multithreading on", self.on.report.time),
        ]
        drawing.time_bars(figure.subplots(), bars)
