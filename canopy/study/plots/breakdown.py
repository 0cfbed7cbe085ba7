"""Labelled bars that show where the time of each of many runs went."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from canopy.base.text import duration
from canopy.job.report import Report, cell
from canopy.study.plots import drawing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

MOST_BARS = 64
_WIDEST_RATIO = 20  # of the longest time to the shortest, beyond which the bars are shares
_LONGEST_LABEL = 60


def height(bars: int) -> float:
    """In inches."""
    return 1.5 + 0.27 * min(bars, MOST_BARS)


def draw(
    figure: "Figure | SubFigure",
    heading: str,
    labels: Sequence[str],
    panels: Mapping[str, Sequence[Report]],
    longest: int = _LONGEST_LABEL,
) -> None:
    """Panels side by side, each on its own scale, and with a report for each of the `labels`."""
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    shown = [drawing.label(text, longest) for text in labels[:MOST_BARS]]
    some = f" (the first {len(shown)} of {len(labels)})" * (len(shown) < len(labels))
    for axes, (title, reports) in zip(row, panels.items(), strict=True):
        axes.set_title(title + some)
        _bars(axes, reports[:MOST_BARS])
    row[0].set_yticks(range(len(shown)), shown)
    row[0].set_ylim(len(shown) - 0.5, -0.5)
    corner = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "right"}
    row[0].annotate(
        drawing.label(heading, _LONGEST_LABEL), (0, 1), (-7, 6), style="italic", **corner
    )
    handles, parts = row[0].get_legend_handles_labels()
    figure.legend(handles, parts, loc="outside lower center", ncols=len(parts))


def _bars(axes: "Axes", reports: Sequence[Report]) -> None:
    totals = [report.emulated_seconds for report in reports]
    longest = max(totals)
    if longest > _WIDEST_RATIO * min(filter(None, totals), default=0):
        units, end = [total / 100 or 1 for total in totals], 100.0
        axes.set_xlabel("share of the emulated time (%)")
        axes.set_xticks(range(0, 101, 20))
    else:
        unit = duration(longest).split()[1]
        size = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}[unit]
        units, end = [size] * len(totals), longest / size
        axes.set_xlabel(f"emulated time ({unit})")
    ends = [0.0] * len(reports)
    for part, colour in drawing.TIME_COLOURS.items():
        lengths = [x.time[part] / size for x, size in zip(reports, units, strict=True)]
        bars = axes.barh(range(len(ends)), lengths, 0.65, ends, color=colour, label=part)
        ends = [start + length for start, length in zip(ends, lengths, strict=True)]
    times = [cell(duration(report.emulated_seconds), report) for report in reports]
    axes.bar_label(bars, times, padding=3, fontsize="small")
    axes.set_xlim(0, 1.18 * end or 1)
