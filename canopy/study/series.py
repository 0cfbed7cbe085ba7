"""The runs of a scaling study or a scan, as a table, CSV and a plot."""

import csv
import io
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs

from canopy.base.text import Table, duration, energy, printable
from canopy.job.files import atomic_write
from canopy.job.report import Time, cell, plot_title
from canopy.study.loading.plain import plain
from canopy.study.loading.program import Run
from canopy.study.loading.readers import as_typed
from canopy.study.plots import breakdown, curves
from canopy.study.plots.display import Drawn

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIGURES = (
    "efficiency",
    "coalescing_degree",
    "emulated_seconds",
    "remote_reads",
    "remote_writes",
    "transfers",
    "bytes",
    "flops",
    "bottleneck",
    "wall_seconds",
    "energy_joules",
    "flops_estimated",
)
UNWRAPPED = 10_000  # a width of tables, at which no figure or flag is split between lines

_PARTS = {f"{part.name}_seconds": part.name for part in attrs.fields(Time)}
_OWN_KEYS = {
    "limit",
    "program",
    "machine",
    "nodes",
    "multithreading",
    "speedup",
    "result",
    "report",
}


@attrs.frozen
class Point:
    """One run of a `Series`."""

    value: Any  # of the parameter that varies
    size: Any  # of the whole problem, in weak scaling
    speedup: float | None  # over the first point of its problem; None if there is no such ratio
    run: Run
    others: dict[str, Any] = attrs.Factory(dict)  # the further parameters of a scan


@attrs.frozen(repr=False)
class Series(Drawn):
    """What `scale` and `scan` return: runs of one program as some parameters vary."""

    title: str
    program: str
    study: str  # "strong", "weak" or "scan"
    parameter: str  # the first, of a scan that has several
    size_option: str | None
    points: list[Point]
    notes: list[str]
    options: tuple[str, ...] = ()  # the parameters that are the program's
    is_one_problem: bool = True  # else each setting of those has its own baseline
    idle: tuple[str, ...] = ()  # those that make no difference with multithreading off

    def to_dict(self) -> dict[str, Any]:
        return {
            "program": self.program,
            "study": self.study,
            "parameter": self._key(self.parameter),
            "parameters": list(map(self._key, self._parameters)),
            "points": [plain(self._row(x)) | x.run.to_dict() for x in self.points],
            "notes": self.notes,
        }

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write a heading, and one line for each point."""
        rows = [self._row(point) for point in self.points]
        text = io.StringIO()
        lines = [list(rows[0]), *(list(row.values()) for row in rows)]
        csv.writer(text).writerows(map(_cell, line) for line in lines)
        with atomic_write(path) as file:
            file.write(text.getvalue().encode())

    @property
    def _parameters(self) -> list[str]:
        return [self.parameter, *self.points[0].others]

    @property
    def _has_speedups(self) -> bool:
        return self.is_one_problem or any(point.speedup is not None for point in self.points)

    def _key(self, parameter: str) -> str:
        """A program's option must not hide a figure of the same name."""
        is_taken = parameter in self.options and parameter in {*_OWN_KEYS, *_FIGURES, *_PARTS}
        return f"option.{parameter}" if is_taken else parameter

    def _setting(self, point: Point) -> dict[str, Any]:
        return {self.parameter: point.value, **point.others}

    def _row(self, point: Point) -> dict[str, Any]:
        report, is_scan = point.run.report, self.study == "scan"
        return {
            "program": self.program,
            "machine": report.machine,
            "nodes": report.nodes,
            **{self._key(key): x for key, x in self._setting(point).items() if is_scan},
            **({"size": point.size} if self.size_option else {}),
            "multithreading": report.multithreading,
            "speedup": point.speedup,
            **{name: getattr(report, name) for name in _FIGURES},
            **{key: report.time[part] for key, part in _PARTS.items()},
            "limit": report.limit.name,
            **({} if is_scan else {"layout": str(point.value)}),
        }

    def _parts(self) -> list[str | Table]:
        parts: list[str | Table] = [self.title]
        for mode, points in self._by_mode().items():
            rows = list(map(self._cells, points))
            table = [[name for name, _ in rows[0]], *([text for _, text in row] for row in rows)]
            parts += [
                f"Multithreading {mode}",
                Table(table, left=(len(table[0]) - 1,), width=UNWRAPPED),
            ]
        if self._has_speedups:
            measure = "flop rate" if self.size_option else "speed"
            same = f" with the same {' and '.join(self.options)}" if not self.is_one_problem else ""
            parts.append(f"Speed-up is emulated {measure}, relative to the first run{same}.")
        heading = "Where the emulated time went, averaged over the nodes"
        return [*parts, heading, self._breakdown(), *self.notes]

    def _cells(self, point: Point) -> list[tuple[str, str]]:
        """Each with its heading."""
        report, first = point.run.report, self.points[0].run.report
        cells = [(key, as_typed(value)) for key, value in self._setting(point).items()]
        if self.size_option:
            cells.append((self.size_option, as_typed(point.size)))
        cells.append(("emulated time", cell(duration(report.emulated_seconds), report)))
        if any(x.run.report.energy_joules is not None for x in self.points):
            joules = report.energy_joules
            cells.append(
                ("modelled energy", "-" if joules is None else cell(energy(joules), report))
            )
        if self._has_speedups:
            gain = "-" if point.speedup is None else cell(f"{point.speedup:,.2f}", report, first)
            cells.append(("speed-up", gain))
        return [
            *cells,
            ("efficiency", cell(f"{report.efficiency:.1%}", report)),
            ("degree", f"{report.coalescing_degree:.1f}"),
            ("limit", report.limit.name),
        ]

    def _breakdown(self) -> Table:
        """A run that several settings share has one row."""
        rows = {}
        for mode, points in self._by_mode().items():
            for point in points:
                report = point.run.report
                rows[id(point.run)] = [
                    mode,
                    *(
                        "any" if mode == "off" and key in self.idle else as_typed(value)
                        for key, value in self._setting(point).items()
                    ),
                    *(cell(duration(seconds), report) for seconds in attrs.astuple(report.time)),
                ]
        table = [["multithreading", *self._parameters, *_PARTS.values()], *rows.values()]
        if self.study == "scan" and len(self._by_mode()) == 1:  # its keys need the room
            return Table([row[1:] for row in table], left=(), width=UNWRAPPED)
        return Table(table, width=UNWRAPPED)

    def _by_mode(self) -> dict[str, list[Point]]:
        modes: dict[str, list[Point]] = {}
        for point in self.points:
            modes.setdefault("on" if point.run.report.multithreading else "off", []).append(point)
        return modes

    def _draw(self, figure: "Figure") -> None:
        figure.suptitle(plot_title(self.title, *(point.run.report for point in self.points)))
        modes = self._by_mode()
        first = next(iter(modes.values()))
        settings = list(map(self._on_axis, first))
        heights = [curves.height(settings), breakdown.height(len(first))]
        figure.set_size_inches(13, sum(heights) + 0.3)
        rows = figure.add_gridspec(2, 1, height_ratios=heights)
        names = (
            "speedup" if self.is_one_problem else "emulated_seconds",
            "efficiency",
            "coalescing_degree",
        )
        panels = {
            name: {mode: [self._row(x)[name] for x in points] for mode, points in modes.items()}
            for name in names
        }
        curves.draw(figure.add_subfigure(rows[0]), self.parameter, settings, panels)
        breakdown.draw(
            figure.add_subfigure(rows[1]),
            ", ".join(self._parameters),
            [", ".join(map(as_typed, self._setting(point).values())) for point in first],
            {f"multithreading {mode}": [x.run.report for x in xs] for mode, xs in modes.items()},
        )

    def _on_axis(self, point: Point) -> curves.Setting:
        nodes, is_scan = point.run.report.nodes, self.study == "scan"
        is_count = self.parameter == "nodes" and "nodes" not in self.options
        ideal = None if is_scan else nodes / self.points[0].run.report.nodes
        value = nodes if is_count else point.value
        return curves.Setting(value, as_typed(point.value), as_settings(point.others), ideal)


def as_settings(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {as_typed(value)}" for key, value in values.items())


def _cell(value: Any) -> Any:
    if isinstance(value, int | float | None):
        return as_typed(value) if isinstance(value, bool) else value
    text = printable(as_typed(value))
    # A spreadsheet would run such text as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
