"""How the costs are spread over the nodes and over the transfers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from canopy.base.text import counted, duration
from canopy.job.report import Report, cell
from canopy.job.spread import Histogram
from canopy.lattice.box import Ints
from canopy.study.page import bars
from canopy.study.page.document import Page
from canopy.study.page.markup import Content, aside, columns, legend, table, tag
from canopy.study.page.recorded import Recorded

_MOST_COLUMNS, _MOST_LABELS, _MOST_LISTED, _MOST_BINS = 128, 16, 16, 12
_PARTS = {
    "compute": "compute",
    "switching": "switching",
    "communication": "communication",
    "waiting": "waiting for the network or memory",
    "idle": "waiting for a slower node",
}


def add(page: Page, runs: Sequence[Recorded]) -> None:
    charts = ((_label(x), _chart(page, x.report)) for x in runs)
    tables = (
        tag(
            "details",
            tag("summary", f"The figures by node{x.label and f', with {x.label}'}"),
            _table(page, x.report),
        )
        for x in runs
    )
    page.add("Nodes", "Each node's time", columns(charts), legend(_PARTS.items()), tables)
    if any(run.report.transfer_sizes for run in runs):
        sizes = [(_label(x), _histogram(x.report.transfer_sizes, "bytes")) for x in runs]
        hops = [_histogram(x.report.transfer_hops, "hop") for x in runs]
        about = aside("A hop is a link between two crates, chips or switches.")
        page.add("Transfers", "Transfers by size and by distance", columns([*sizes, *hops]), about)


def _label(run: Recorded) -> Content:
    return tag("h3", run.label) if run.label else None


def _times(report: Report) -> NDArray[np.float64]:
    """A row for each node, and a column for each of `_PARTS`."""
    x = report.by_node
    waiting = x.waiting_network + x.waiting_memory, x.waiting_slower_node
    return np.column_stack([x.compute, x.switching, x.communication, *waiting])


def _busiest_first(report: Report) -> Ints:
    own = _times(report)[:, :3].sum(axis=1)
    return np.argsort(-np.round(own / (own.max() or 1), 9), kind="stable")


def _chart(page: Page, report: Report) -> Content:
    """Of many nodes it has the busiest in each run of them, so that no straggler is lost."""
    times, ranked = _times(report), _busiest_first(report)
    step = -(-len(times) // _MOST_COLUMNS)
    shown = ranked[np.unique(ranked // step, return_index=True)[1]]
    if step > 1:
        page.leave_out(f"From the chart of the nodes, all but the busiest of every {step}.")
    total, every = float(times[0].sum()), -(-len(shown) // (_MOST_LABELS if step == 1 else 8))
    stacks = (
        tag(
            "div",
            (
                tag("i", class_=part, style=f"height: {x / total:.2%}")
                for part, x in zip(_PARTS, times[node].tolist(), strict=True)
                if x > 0
            ),
            tag("span", str(number * step)) if number % every == 0 else None,
            title=f"node {node}",
        )
        for number, node in enumerate(shown.tolist())
    )
    words = (
        f"A column is a node's {cell(duration(total), report)} of emulated time in sweeps. The "
        f"imbalance is {cell(f'{report.imbalance:,.2f}', report)}: the busiest node's own "
        "time over the mean."
    )
    return aside(words), tag(
        "div", stacks, class_="stacks", role="img", aria_label="Each node's time"
    )


def _table(page: Page, report: Report) -> Content:
    times, listed = _times(report), np.sort(_busiest_first(report)[:_MOST_LISTED])
    if len(listed) < len(times):
        page.leave_out(f"From the figures by node, all but the {len(listed)} busiest.")
    heading = ["node", *list(_PARTS)[:3], "in queues", "for slower nodes", "transfers", "bytes"]
    rows = (
        [
            str(node),
            *(cell(duration(x), report) for x in times[node].tolist()),
            f"{report.by_node.transfers[node]:,}",
            f"{report.by_node.bytes[node]:,}",
        ]
        for node in listed.tolist()
    )
    return table([heading, *rows]), aside("The times are emulated.")


def _histogram(bins: Histogram, unit: str) -> Content:
    """Where there are many bins, neighbours are merged."""
    step, rows = max(1, -(-len(bins) // _MOST_BINS)), []
    for first in range(0, len(bins), step):
        labels, counts = zip(*map(dict.values, bins[first : first + step]), strict=True)
        if unit == "bytes":
            name = f"up to {labels[-1]:,} bytes"
        else:
            name = f"{labels[0]} to " * (len(labels) > 1) + counted(labels[-1], unit)
        rows.append((name, sum(counts)))
    return bars.histogram(rows)
