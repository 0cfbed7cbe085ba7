"""Panels of a series' figures against its first parameter."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from canopy.base.text import printable
from canopy.study.plots import drawing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import SubFigure

TITLES = {
    "speedup": "speed-up, in emulated time",
    "emulated_seconds": "emulated time (s)",
    "efficiency": "efficiency",
    "coalescing_degree": "coalescing degree",
}
_STYLES = {"off": ("s", "--"), "on": ("o", "-")}
_COLOURS = {"off": "C1", "on": "C0"}  # where they need not tell a scan's curves apart
_LEGEND_WIDTH = 170  # characters
_LONGEST_TICK = 24
_WIDEST_RATIO = 100  # on a linear axis


class Setting(NamedTuple):
    """Where the runs of one setting go: one for each mode of multithreading."""

    value: Any  # a number has its place on the axis; all else is spaced evenly
    label: str
    curve: str  # the setting of the other parameters
    ideal: float | None  # speed-up


def draw(
    figure: "SubFigure",
    parameter: str,
    settings: Sequence[Setting],
    panels: Mapping[str, Mapping[str, Sequence[float | None]]],
) -> None:
    """`panels` has for each of some `TITLES`, and each mode, a figure for each setting."""
    curves: dict[str, list[int]] = {}
    for number, setting in enumerate(settings):
        curves.setdefault(setting.curve, []).append(number)
    colours = drawing.colours(list(curves)) if settings[0].curve else {}
    is_joined = all(_is_number(x.value) for x in settings) and not _has_ties(settings)
    row = figure.subplots(1, len(panels))
    for axes, (name, modes) in zip(row, panels.items(), strict=True):
        xs = _place(axes, settings)
        for mode, found in modes.items():
            ys = [math.nan if y is None else y for y in found]
            for place, (curve, numbers) in enumerate(curves.items()):
                aside = 0 if is_joined else 0.5 * (place + 0.5) / len(curves) - 0.25
                line = zip(*sorted((xs[n] + aside, ys[n]) for n in numbers), strict=True)
                axes.plot(*line, **_style(mode, colours.get(curve, _COLOURS[mode]), is_joined))
        axes.set(xlabel=printable(parameter), ylabel=TITLES[name])
        axes.set_ylim(0, 1.05 if name == "efficiency" else 1.05 * axes.get_ylim()[1])
        axes.grid(alpha=0.3)
    keyed, modes = row[0], next(iter(panels.values()))
    for mode in modes:
        style = _style(mode, "black" if colours else _COLOURS[mode], is_joined)
        keyed.plot([], **style | {"clip_on": True}, label=f"multithreading {mode}")
    for curve, colour in colours.items():
        keyed.plot([], color=colour, linewidth=5, label=drawing.label(curve, _LEGEND_WIDTH))
    ideal = sorted((x, at.ideal) for x, at in zip(xs, settings, strict=True) if at.ideal)
    shown = [y for ys in [*modes.values(), [y for _, y in ideal]] for y in ys if y]
    if ideal:
        keyed.plot(*zip(*ideal, strict=True), ":", color="grey", label="ideal")
    if ideal or (shown and max(shown) > _WIDEST_RATIO * min(shown)):
        keyed.set_ylim(min(shown) / 1.3, max(shown) * 1.3)
        keyed.set_yscale("log", base=2 if ideal else 10)
        keyed.yaxis.set_major_formatter("{x:g}")
        keyed.minorticks_off()
    lines, labels = keyed.get_legend_handles_labels()
    figure.legend(lines, labels, loc="outside lower center", ncols=_legend_columns(labels))


def height(settings: Sequence[Setting]) -> float:
    """In inches. It grows with the legend, and with labels that are turned."""
    labels = ["multithreading off", "multithreading on", *{x.curve for x in settings}]
    longest = min(max(len(x.label) for x in settings), _LONGEST_TICK)
    return 3.7 + 0.04 * longest + 0.22 * math.ceil(len(labels) / _legend_columns(labels))


def _style(mode: str, colour: Any, is_joined: bool) -> dict[str, Any]:
    marker, line = _STYLES[mode]
    style = {"marker": marker, "linestyle": line if is_joined else "", "color": colour}
    style["clip_on"] = False  # a marker on the axis shows whole
    is_hollow = mode == "off" and not is_joined
    return style | {"markersize": 5 if is_joined else 7, "fillstyle": "none" if is_hollow else None}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _has_ties(settings: Sequence[Setting]) -> bool:
    """Whether numbers with different labels are equal, as for two layouts of one count."""
    return len({x.value for x in settings}) < len({x.label for x in settings})


def _place(axes: "Axes", settings: Sequence[Setting]) -> list[float]:
    """Set up the x axis. Values that a logarithmic one cannot hold are spaced evenly."""
    values, names = [x.value for x in settings], [x.label for x in settings]
    if all(_is_number(x) and 0 < x < math.inf for x in values) and not _has_ties(settings):
        xs, ticks = values, drawing.log_ticks(values)
        axes.set_xscale("log")
        axes.minorticks_off()
    else:
        distinct = list(dict.fromkeys(names))
        xs, ticks = [distinct.index(name) for name in names], list(range(len(distinct)))
        axes.set_xlim(-0.5, len(distinct) - 0.5)
    labels = [drawing.label(names[xs.index(x)], _LONGEST_TICK) for x in ticks]
    if len(labels) * max(map(len, labels)) > 36:
        axes.set_xticks(ticks, labels, rotation=40, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(ticks, labels)
    return xs


def _legend_columns(labels: Sequence[str]) -> int:
    return min(len(labels), max(1, _LEGEND_WIDTH // (10 + max(map(len, labels)))))
