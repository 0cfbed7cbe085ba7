"""The parts that several pictures share."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from canopy.base.text import duration, printable
from canopy.job.report import Time

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TIME_COLOURS = {  # Okabe and Ito's, which colour-blind readers can tell apart
    "compute": "#009E73",
    "switching": "#F0E442",
    "communication": "#0072B2",
    "waiting": "#D55E00",
    "collectives": "#CC79A7",
}
_MOST_TICKS = 11


def label(text: str, longest: int = 100) -> str:
    text = printable(text)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def colours(names: Sequence[str]) -> dict[str, Any]:
    """One for each name: distinct ones while they last, and else a scale."""
    from matplotlib import colormaps

    distinct = colormaps["tab10"]
    palette = distinct if len(names) <= distinct.N else colormaps["turbo"].resampled(len(names))
    return {name: palette(number) for number, name in enumerate(names)}


def time_bars(axes: "Axes", bars: Sequence[tuple[str, Time]]) -> None:
    """One bar for each time, split by where it went."""
    longest = max((sum(time[part] for part in TIME_COLOURS) for _, time in bars), default=0.0)
    unit = duration(longest).split()[1]
    size = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}[unit]
    places, ends = range(len(bars)), [0.0] * len(bars)
    for part, colour in TIME_COLOURS.items():
        lengths = [time[part] / size for _, time in bars]
        axes.barh(places, lengths, height=0.6, left=ends, color=colour, label=part)
        ends = [end + length for end, length in zip(ends, lengths, strict=True)]
    axes.set_yticks(places, [label(name, 28) for name, _ in bars])
    axes.set_ylim(max(len(bars), 1) - 0.5, -0.5)
    axes.set_xlim(0, 1.02 * longest / size or 1)
    axes.set_xlabel(f"emulated time ({unit})")
    if bars:
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(TIME_COLOURS))


def log_ticks(values: Sequence[float]) -> list[float]:
    """Those of `values` whose labels have room on a logarithmic axis."""
    ordered = sorted(set(values))
    gap = math.log(ordered[-1] / ordered[0]) / _MOST_TICKS
    ticks = ordered[:1]
    for value in ordered[1:]:
        if math.log(value / ticks[-1]) >= gap:
            ticks.append(value)
    return ticks
