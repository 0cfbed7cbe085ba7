"""One program with multithreading off and on."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

from canopy.base.errors import CanopyError
from canopy.base.text import Table, counted
from canopy.job.job import Job, runner_of
from canopy.job.ledger import Ledger
from canopy.job.report import marked, plot_title, summary_rows
from canopy.study.attribution import attributed
from canopy.study.loading.program import MachineLike, Program, ProgramLike, Run
from canopy.study.page.document import Page, inline
from canopy.study.page.recorded import Recorded
from canopy.study.page.runs import RunsPage
from canopy.study.plots import drawing
from canopy.study.plots.display import Drawn, in_notebook
from canopy.study.recording import record, tape_of
from canopy.study.repeating import Case, check_job_options, notes_on, run_all
from canopy.study.tape import Tape

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def compare(
    program: ProgramLike | Program,
    options: Mapping[str, Any] | None = None,
    *,
    machine: MachineLike | None = None,
    nodes: int | Sequence[int] | None = None,
    explain: bool | None = None,
    **job: Any,
) -> "Comparison":
    """Run `program` with multithreading off, and again with it on.

    `program` is a built-in name, a .py file or a function `main(job, **options)`. `machine` is by
    default the program's own. `explain` records the runs site by site, which takes longer and gives
    the result's page its replay; by default that is done only in a notebook. With False, the page
    has only the table and the plot. The other keywords are those of `Job`.
    """
    program = Program.load(program)
    values = program.values(options)
    check_job_options(job)
    job |= {"machine": program.machine(machine), "nodes": nodes}
    cases = [
        Case("multithreading off", job | {"multithreading": False, "coalescing": None}, values),
        Case("multithreading on", job | {"multithreading": True}, values),
    ]
    if explain is not None and not isinstance(explain, bool):
        raise CanopyError(f"explain is True or False, not {explain!r}.")
    recordings = _Recordings()
    watch = functools.partial(recordings.add, by_site=explain or in_notebook())
    off, on = run_all(program, cases, None if explain is False else watch)
    return Comparison(program.name, off, on, recordings)


class _Recordings:
    """Those of a comparison's runs. They stay in this process: a pickle or a copy has none."""

    def __init__(self) -> None:
        self._kept: list[tuple[Ledger, Tape]] = []

    def add(self, job: Job, by_site: bool) -> None:
        if by_site:
            record(job)
        self._kept.append((runner_of(job).ledger, tape_of(job)))

    def of(self, runs: Mapping[str, Run]) -> list[Recorded]:
        for _, tape in self._kept:
            tape.fold()
        pairs = zip(runs.items(), self._kept, strict=False)
        return [Recorded(label, run.report, *kept) for (label, run), kept in pairs]

    def __bool__(self) -> bool:
        return bool(self._kept)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Recordings, ()


@attrs.frozen(repr=False)
class Comparison(Drawn):
    """A program's runs with multithreading `off` and `on`, each with a `result` and a `report`."""

    _WIDTH: ClassVar = 80

    program: str
    off: Run
    on: Run
    _recordings: _Recordings = attrs.field(factory=_Recordings, eq=False)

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

    def _settings(self) -> str:
        on = self.on.report
        limit = "rounds merged" if on.merge_rounds else counted(on.threads, "thread")
        return limit + f", {on.coalescing}" * (on.coalescing != "default")

    def _parts(self) -> list[str | Table]:
        off, on = self.off.report, self.on.report
        omitted = {"flops"} | ({"remote writes"} if not on.remote_writes else set())
        omitted |= {"bytes"} if on.bytes == off.bytes else set()
        rows = [row for row in summary_rows(off, on) if row[0] not in omitted]
        heading = ["multithreading", "off", f"on, {self._settings()}"]
        table = Table([heading, *rows], width=self._WIDTH)
        gain = "-" if self.speedup is None else marked(f"{self.speedup:.2f}", off, on)
        verdict = f"Speed-up from multithreading, in emulated time: {gain}"
        limits = [
            f"Multithreading {word}. {x.limit.sentence}"
            for word, x in (("off", off), ("on", on))
            if x.emulated_seconds
        ]
        return [self._title(), table, verdict, *limits, *self._notes()]

    def _draw(self, figure: "Figure") -> None:
        figure.set_size_inches(9, 3)
        figure.suptitle(plot_title(self._title(), self.off.report, self.on.report))
        bars = [
            ("multithreading off", self.off.report.time),
            ("multithreading on", self.on.report.time),
        ]
        drawing.time_bars(figure.subplots(), bars)

    def _filler(self) -> Callable[[Page], None]:
        runs = self._recordings.of({"multithreading off": self.off, "multithreading on": self.on})
        if not runs:
            return super()._filler()
        subtitle = f"Multithreading off, and on with {self._settings()}"
        return RunsPage(self._title(), subtitle, runs, self._parts()[1:]).fill

    def _repr_html_(self) -> str:
        return super()._repr_html_() + (inline(self._filler()) if self._recordings else "")
