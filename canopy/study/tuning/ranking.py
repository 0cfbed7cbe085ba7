"""The best settings that a search found, as a table, JSON and a plot."""

from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from canopy.base.text import Table, counted, duration
from canopy.job.report import cell, plot_title
from canopy.study.loading.readers import as_typed
from canopy.study.plots import breakdown
from canopy.study.plots.display import Drawn
from canopy.study.repeating import differences
from canopy.study.series import UNWRAPPED
from canopy.study.tuning.space import Setting
from canopy.study.tuning.trials import Method, Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WORDS = {
    "nodes": "the layout",
    "threads": "the thread limit",
    "merge_rounds": "the merging of rounds",
    "coalescing": "the policy",
}
_METHODS = {
    "prediction": "The times are predictions. A real run takes the same, unless the program makes "
    "other sweeps when it is predicted.",
    "replay": "The program needs its values, so it ran for real once, and the search predicted "
    "with the results of that run's sweeps. The times shown are those of real runs.",
    "real": "Each setting was run for real.",
}
_USE = "Speed-up is over the start. Add a row's flags to `canopy run`, after your own options."


class Failure(NamedTuple):
    """A setting that was skipped."""

    setting: Setting
    cause: str


@attrs.frozen(repr=False)
class Ranking(Drawn):
    """What `tune` returns: the best few settings that it tried, beside the one it started from."""

    _program: str
    _options: tuple[str, ...]  # the names of the program's own
    _start: Trial
    _best: list[Trial]
    _searched: list[str]
    _method: Method
    _tried: int
    _failures: list[Failure]

    def to_dict(self) -> dict[str, Any]:
        return {
            "program": self._program,
            "searched": self._searched,
            "method": self._method,
            "tried": self._tried,
            "failed": [{"flags": self._flags(x), "cause": cause} for x, cause in self._failures],
            "start": self._entry(self._start),
            "best": list(map(self._entry, self._best)),
            "notes": self._notes(),
        }

    def _entry(self, trial: Trial) -> dict[str, Any]:
        return {
            "flags": self._flags(trial.setting),
            "settings": self._keywords(trial.setting),
            "emulated_seconds": trial.seconds,
            "speedup": self._speedup(trial),
            **trial.run.to_dict(),
        }

    def _keywords(self, setting: Setting) -> dict[str, Any]:
        """Those of `Job` that it adds to the user's own, and always the nodes."""
        found = {"nodes": setting.nodes} | setting.changes(self._start.setting)
        found["nodes"] = list(setting.nodes) if len(setting.nodes) > 1 else setting.nodes[0]
        return {name: str(x) if name == "coalescing" else x for name, x in found.items()}

    def _flags(self, setting: Setting) -> str:
        words = []
        for name, value in self._keywords(setting).items():
            is_taken = name == "coalescing" and name in self._options
            words.append(f"--{'study-' * is_taken}{name.replace('_', '-')}")
            words += [] if value is True else [as_typed(value)]
        return " ".join(words)

    def _speedup(self, trial: Trial) -> float | None:
        before = self._start.seconds
        return before / trial.seconds if before and trial.seconds else None

    def _title(self) -> str:
        report = self._start.run.report
        return f"Tuning {self._program} on {counted(report.nodes, 'node')} of {report.machine}"

    def _listed(self) -> list[tuple[str, Trial]]:
        """The start is among the best, or else after them."""
        ranked = [(str(number + 1), trial) for number, trial in enumerate(self._best)]
        ranked = [(f"{rank}, start" if x is self._start else rank, x) for rank, x in ranked]
        return ranked + [("start", self._start)] * all(x is not self._start for x in self._best)

    def _parts(self) -> list[str | Table]:
        rows = [["rank", "emulated time", "speed-up", "efficiency", "flags"]]
        for rank, trial in self._listed():
            report, gain = trial.run.report, self._speedup(trial)
            time, efficiency = duration(trial.seconds), f"{report.efficiency:.1%}"
            cells = [time, "-" if gain is None else f"{gain:,.3f}", efficiency]
            rows.append([rank, *(cell(x, report) for x in cells), self._flags(trial.setting)])
        table = Table(rows, left=(0, 4), width=UNWRAPPED)
        return [self._title(), table, *[_USE] * bool(self._searched), *self._notes()]

    def _notes(self) -> list[str]:
        best, start = self._best[0], self._start
        notes = [self._extent(), _METHODS[self._method]]
        if self._failures:
            (setting, cause), count = self._failures[0], len(self._failures)
            skipped = f"Skipped {counted(count, 'setting')} that failed, such as"
            notes.append(f"{skipped} {self._flags(setting)}: {cause}")
        report = start.run.report
        if report.nodes == 1:
            notes.append("On one node nothing is remote. Ask for more nodes.")
        elif not report.remote_reads + report.remote_writes:
            notes.append("No task has a remote access, so threads and policies make no difference.")
        if best is start and self._tried > 1:
            notes.append("Nothing that was tried is faster than the start.")
        if best.setting.merge_rounds > start.setting.merge_rounds or (
            best.setting.threads > start.setting.threads
        ):
            notes.append(
                "The best setting keeps more sites suspended than the start. On a real node each "
                "needs memory, which is not counted here."
            )
        own = [best.run.report.limit.sentence, *best.run.report.notes]
        notes += [f"With the best setting: {note}" for note in own if note]
        return notes + differences([trial.run for _, trial in self._listed()])

    def _extent(self) -> str:
        if not self._searched:
            return "There was nothing to search, so only the start was timed."
        *others, last = (_WORDS[name] for name in self._searched)
        return (
            f"Tried {counted(self._tried, 'setting')} of {', '.join(others)}"
            f"{' and ' * bool(others)}{last}. The search is not exhaustive."
        )

    def _draw(self, figure: "Figure") -> None:
        listed = [trial for _, trial in self._listed()]
        reports = [trial.run.report for trial in listed]
        labels = ["start: " * (x is self._start) + self._flags(x.setting) for x in listed]
        figure.set_size_inches(13, breakdown.height(len(listed)) + 0.5)
        figure.suptitle(plot_title(self._title(), *reports))
        breakdown.draw(figure, "flags", labels, {"where the time went": reports}, longest=110)
