"""The runs of a scaling study or a scan, as a table, CSV and a plot."""

import csv
import io
import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import attrs

from canopy.base.text import Table, duration, energy, printable
from canopy.job.files import atomic_write
from canopy.job.report import cell, plot_title
from canopy.study.loading.plain import plain
from canopy.study.loading.program import Run
from canopy.study.loading.readers import as_typed
from canopy.study.plots import drawing
from canopy.study.plots.display import Drawn

if TYPE_CHECKING:
    from matplotlib.axes import Axes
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
_PANELS = {
    "speedup": "speed-up, in emulated time",
    "efficiency": "efficiency",
    "coalescing_degree": "coalescing degree",
}
_STYLES = {"off": "s--", "on": "o-"}
_COLOURS = {"off": "C1", "on": "C0"}  # where they need not tell a scan's curves apart
_LEGEND_WIDTH = 170  # characters


@attrs.frozen
class Point:
    """One run of a `Series`."""

    value: Any  # of the parameter that varies
    size: Any  # of the whole problem, in weak scaling
    speedup: float | None  # over the first point; None if either took no emulated time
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

    def to_dict(self) -> dict[str, Any]:
        return {
            "program": self.program,
            "study": self.study,
            "parameter": self.parameter,
            "parameters": self._parameters,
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

    def _row(self, point: Point) -> dict[str, Any]:
        report = point.run.report
        return {
            "program": self.program,
            "machine": report.machine,
            "nodes": report.nodes,
            **({self.parameter: point.value} if self.study == "scan" else {}),
            **point.others,
            **({"size": point.size} if self.size_option else {}),
            "multithreading": report.multithreading,
            "speedup": point.speedup,
            **{name: getattr(report, name) for name in _FIGURES},
        }

    def _parts(self) -> list[str | Table]:
        size = [self.size_option] if self.size_option else []
        has_energy = any(x.run.report.energy_joules is not None for x in self.points)
        costs = ["emulated time", *(["modelled energy"] if has_energy else [])]
        heading = [*self._parameters, *size, *costs, "speed-up", "efficiency", "degree"]
        parts: list[str | Table] = [self.title]
        for mode, points in self._by_mode().items():
            rows = [
                [
                    as_typed(point.value),
                    *map(as_typed, point.others.values()),
                    *(as_typed(point.size) for _ in size),
                    *self._timing_cells(point, has_energy),
                    f"{point.run.report.coalescing_degree:.1f}",
                    point.run.report.bottleneck,
                ]
                for point in points
            ]
            table = Table([[*heading, "bottleneck"], *rows], left=(len(heading),))
            parts += [f"Multithreading {mode}", table]
        measure = "flop rate" if size else "speed"
        return [*parts, f"Speed-up is emulated {measure}, relative to the first run.", *self.notes]

    def _timing_cells(self, point: Point, has_energy: bool) -> list[str]:
        report, first = point.run.report, self.points[0].run.report
        return [
            cell(duration(report.emulated_seconds), report),
            *([cell(energy(report.energy_joules or 0), report)] if has_energy else []),
            "-" if point.speedup is None else cell(f"{point.speedup:,.2f}", report, first),
            cell(f"{report.efficiency:.1%}", report),
        ]

    def _by_mode(self) -> dict[Literal["off", "on"], list[Point]]:
        modes: dict[Literal["off", "on"], list[Point]] = {}
        for point in self.points:
            modes.setdefault("on" if point.run.report.multithreading else "off", []).append(point)
        return modes

    def _draw(self, figure: "Figure") -> None:
        figure.suptitle(plot_title(self.title, *(point.run.report for point in self.points)))
        modes = self._by_mode()
        first = next(iter(modes.values()))
        values = [x.value if self.study == "scan" else x.run.report.nodes for x in first]
        curves: dict[str, list[int]] = {}  # for each setting of the other parameters, its points
        for number, point in enumerate(first):
            curves.setdefault(as_settings(point.others), []).append(number)
        colours = drawing.colours(list(curves)) if first[0].others else {}
        panels = dict(zip(_PANELS, figure.subplots(1, len(_PANELS)), strict=True))
        for name, axes in panels.items():
            xs = _place(axes, values)
            for mode, points in modes.items():
                ys = [math.nan if (y := self._row(x)[name]) is None else y for x in points]
                for curve, numbers in curves.items():
                    line = zip(*sorted((xs[n], ys[n]) for n in numbers), strict=True)
                    colour = colours.get(curve, _COLOURS[mode])
                    axes.plot(*line, _STYLES[mode], color=colour, markersize=5)
            axes.set(xlabel=printable(self.parameter), ylabel=_PANELS[name])
            axes.set_ylim(0, 1.05 if name == "efficiency" else 1.05 * axes.get_ylim()[1])
            axes.grid(alpha=0.3)
        keyed = panels["speedup"]
        for mode in modes:
            colour, label = "black" if colours else _COLOURS[mode], f"multithreading {mode}"
            keyed.plot([], _STYLES[mode], color=colour, markersize=5, label=label)
        for curve, colour in colours.items():
            keyed.plot([], color=colour, linewidth=5, label=drawing.label(curve, _LEGEND_WIDTH))
        if self.study != "scan":
            _add_ideal(keyed, values, [point.speedup or 0 for point in self.points])
        _add_legend(figure, keyed)


def as_settings(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {as_typed(value)}" for key, value in values.items())


def _place(axes: "Axes", values: list[Any]) -> list[float]:
    """Set up the x axis. Values that a logarithmic one cannot hold are spaced evenly."""
    distinct = [x for number, x in enumerate(values) if values.index(x) == number]
    xs = [float(distinct.index(x)) for x in values]
    ticks = sorted(set(xs))
    if all(isinstance(x, int | float) and 0 < x < float("inf") for x in values):
        xs, ticks = values, drawing.log_ticks(values)
        axes.set_xscale("log")
        axes.minorticks_off()
    labels = [drawing.label(as_typed(values[xs.index(x)]), 14) for x in ticks]
    axes.set_xticks(ticks, labels, rotation=45 if sum(map(len, labels)) > 30 else 0)
    return xs


def _add_ideal(axes: "Axes", nodes: list[int], speedups: list[float]) -> None:
    ideal = [count / nodes[0] for count in sorted(nodes)]
    axes.plot(sorted(nodes), ideal, ":", color="grey", label="ideal")
    shown = [x for x in ideal + speedups if x > 0]
    axes.set_ylim(min(shown) / 1.3, max(shown) * 1.3)
    axes.set_yscale("log", base=2)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def _add_legend(figure: "Figure", axes: "Axes") -> None:
    """Below the panels. The figure grows with it."""
    lines, labels = axes.get_legend_handles_labels()
    columns = min(len(labels), max(1, _LEGEND_WIDTH // (10 + max(map(len, labels)))))
    figure.legend(lines, labels, loc="outside lower center", ncols=columns)
    figure.set_size_inches(13, 4 + 0.22 * math.ceil(len(labels) / columns))


def _cell(value: Any) -> Any:
    if isinstance(value, int | float | None):
        return as_typed(value) if isinstance(value, bool) else value
    text = printable(as_typed(value))
    # A spreadsheet would run such text as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
