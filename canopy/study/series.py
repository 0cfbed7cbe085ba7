"""The runs of a scaling study or a scan, as a table, CSV and a plot."""

import csv
import io
import math
import os
from typing import TYPE_CHECKING, Any, Literal

import attrs

from canopy.base.text import Table, duration, energy, printable
from canopy.job.files import atomic_write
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
)
_PANELS = {
    "speedup": "speed-up, in emulated time",
    "efficiency": "efficiency",
    "coalescing_degree": "coalescing degree",
}


@attrs.frozen
class Point:
    """One run of a `Series`."""

    value: Any  # of the parameter that varies
    size: Any  # of the whole problem, in weak scaling
    speedup: float | None  # over the first point; None if either took no emulated time
    run: Run


@attrs.frozen(repr=False)
class Series(Drawn):
    """What `scale` and `scan` return: runs of one program as one parameter varies."""

    title: str
    program: str
    study: str  # "strong", "weak" or "scan"
    parameter: str
    size_option: str | None
    points: list[Point]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {
            "program": self.program,
            "study": self.study,
            "parameter": self.parameter,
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

    def _row(self, point: Point) -> dict[str, Any]:
        report = point.run.report
        return {
            "program": self.program,
            "machine": report.machine,
            "nodes": report.nodes,
            **({self.parameter: point.value} if self.study == "scan" else {}),
            **({"size": point.size} if self.size_option else {}),
            "multithreading": report.multithreading,
            "speedup": point.speedup,
            **{name: getattr(report, name) for name in _FIGURES},
        }

    def _parts(self) -> list[str | Table]:
        size = [self.size_option] if self.size_option else []
        has_energy = any(x.run.report.energy_joules is not None for x in self.points)
        costs = ["emulated time", *(["modelled energy"] if has_energy else [])]
        heading = [self.parameter, *size, *costs, "speed-up", "efficiency", "degree"]
        parts: list[str | Table] = [self.title]
        for mode, points in self._by_mode().items():
            rows = [
                [
                    as_typed(point.value),
                    *(as_typed(point.size) for _ in size),
                    duration(point.run.report.emulated_seconds),
                    *([energy(point.run.report.energy_joules or 0)] if has_energy else []),
                    "-" if point.speedup is None else f"{point.speedup:,.2f}",
                    f"{point.run.report.efficiency:.1%}",
                    f"{point.run.report.coalescing_degree:.1f}",
                    point.run.report.bottleneck,
                ]
                for point in points
            ]
            table = Table([[*heading, "bottleneck"], *rows], left=(len(heading),))
            parts += [f"Multithreading {mode}", table]
        measure = "flop rate" if size else "speed"
        return [*parts, f"Speed-up is emulated {measure}, relative to the first run.", *self.notes]

    def _by_mode(self) -> dict[Literal["off", "on"], list[Point]]:
        modes: dict[Literal["off", "on"], list[Point]] = {}
        for point in self.points:
            modes.setdefault("on" if point.run.report.multithreading else "off", []).append(point)
        return modes

    def _draw(self, figure: "Figure") -> None:
        figure.set_size_inches(13, 4.2)
        figure.suptitle(printable(self.title))
        modes = self._by_mode()
        first = next(iter(modes.values()))
        values = [x.value if self.study == "scan" else x.run.report.nodes for x in first]
        panels = dict(zip(_PANELS, figure.subplots(1, len(_PANELS)), strict=True))
        for name, axes in panels.items():
            xs = _place(axes, values)
            for mode, points in modes.items():
                ys = [math.nan if (y := self._row(x)[name]) is None else y for x in points]
                style = "s--C1" if mode == "off" else "o-C0"
                line = zip(*sorted(zip(xs, ys, strict=True)), strict=True)
                axes.plot(*line, style, markersize=5, label=f"multithreading {mode}")
            axes.set(xlabel=printable(self.parameter), ylabel=_PANELS[name])
            axes.set_ylim(0, 1.05 if name == "efficiency" else 1.05 * axes.get_ylim()[1])
            axes.grid(alpha=0.3)
        if self.study != "scan":
            _add_ideal(panels["speedup"], values, [point.speedup or 0 for point in self.points])
        entries = panels["speedup"].get_legend_handles_labels()
        figure.legend(*entries, loc="outside lower center", ncols=3)


def _place(axes: "Axes", values: list[Any]) -> list[float]:
    """Set up the x axis. Values that a logarithmic one cannot hold are spaced evenly."""
    xs = ticks = list(map(float, range(len(values))))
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


def _cell(value: Any) -> Any:
    if isinstance(value, int | float | None):
        return as_typed(value) if isinstance(value, bool) else value
    text = printable(as_typed(value))
    # A spreadsheet would run such text as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
