"""The three pictures of a run."""

import math
from typing import TYPE_CHECKING

import numpy as np

from canopy.job.report import Report, Time, plot_title, title_of
from canopy.study.plots import drawing
from canopy.study.tape import Load, Tape

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_TASKS = 10
_MOST_CELLS = 256  # along a side of the traffic matrix, so that each is at least a pixel


def draw(figure: "Figure", report: Report, tape: Tape) -> None:
    tasks = sorted(report.tasks.items(), key=lambda item: -item[1].emulated_seconds)[:_MOST_TASKS]
    bars = [(name, task.time) for name, task in tasks]
    apart = report.time.collectives - math.fsum(x.time.collectives for x in report.tasks.values())
    if report.collectives > sum(task.collectives for task in report.tasks.values()):
        bars.append(("collectives", Time(0, 0, 0, 0, max(apart, 0))))
    heights = [1.4 + 0.28 * len(bars), 4.8]
    figure.set_size_inches(12, sum(heights) + 0.3)
    figure.suptitle(plot_title(title_of(report), report), fontweight="bold")
    rows = figure.add_gridspec(2, 1, height_ratios=heights)
    top, bottom = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    some = f", in the {len(tasks)} longest tasks" if len(tasks) < len(report.tasks) else ""
    limit = f" (limit: {report.limit.name})" * bool(report.emulated_seconds)
    top.suptitle(f"Where the time went{some}{limit}", fontsize="medium")
    drawing.time_bars(top.subplots(), bars)
    left, right = bottom.subplots(1, 2)
    _traffic(left, tape, report.nodes)
    _load(right, tape.loads(report.emulated_seconds))


def _traffic(axes: "Axes", tape: Tape, nodes: int) -> None:
    from matplotlib import ticker

    axes.set_title("Traffic between nodes")
    if not tape.traffic.any():
        return _say(axes, "No value was remote.")
    merged = -(-len(tape.traffic) // _MOST_CELLS)
    starts = np.arange(0, len(tape.traffic), merged)
    cells = np.add.reduceat(np.add.reduceat(tape.traffic, starts, axis=0), starts, axis=1)
    step = merged * tape.nodes_per_bin
    edge = len(cells) * step - 0.5
    image = axes.imshow(
        np.where(cells > 0, cells, np.nan),
        cmap="viridis_r",
        vmin=0,
        interpolation="nearest",
        extent=(-0.5, edge, edge, -0.5),
    )
    axes.set(xlabel="to node", ylabel="from node", xlim=(-0.5, nodes - 0.5))
    axes.spines[:].set_visible(True)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(ticker.MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))
    label = "payload" if step == 1 else f"payload between groups of {step} nodes"
    axes.figure.colorbar(image, ax=axes, label=label, format=ticker.EngFormatter("B"))
    return None


def _load(axes: "Axes", loads: list[Load]) -> None:
    """The kinds side by side, each with its resources from the busiest to the least busy."""
    from matplotlib import ticker

    axes.set_title("Load on each resource, the busiest first")
    if not loads:
        return _say(axes, "Nothing was busy.")
    kinds = list(dict.fromkeys(load.kind for load in loads))
    labels = []
    for place, kind in enumerate(kinds):
        shares = [load.load for load in loads if load.kind == kind]
        axes.stairs(shares, np.linspace(place - 0.45, place + 0.45, len(shares) + 1), fill=True)
        labels.append(f"{kind}\n({len(shares):,} in use)")
    axes.set_xticks(range(len(kinds)), labels, fontsize="small")
    axes.set(ylabel="share of the emulated time", ylim=(0, 1.1))
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.grid(axis="y", alpha=0.3)
    busiest = loads[0]
    axes.annotate(f"busiest: {busiest.resource}", (-0.45, busiest.load + 0.02))
    return None


def _say(axes: "Axes", text: str) -> None:
    axes.text(0.5, 0.5, text, ha="center", color="grey")
    axes.set_axis_off()
