"""How a job's costs are spread over its nodes and over its transfers."""

from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base.text import duration
from canopy.lattice.box import Ints

MOST_BINS = 64  # in plain data
_MOST_CLASSES = 4  # in print

Histogram = list[dict[str, int]]


@attrs.frozen(eq=False)
class ByNode:
    """Arrays with a figure for each node, over all sweeps.

    The first six are emulated seconds. On each node they add up to the report's, less its
    collectives.
    """

    compute: NDArray[np.float64]
    switching: NDArray[np.float64]
    communication: NDArray[np.float64]
    waiting_network: NDArray[np.float64]
    waiting_memory: NDArray[np.float64]
    waiting_slower_node: NDArray[np.float64]
    serving: NDArray[np.float64]  # seconds on the others' messages, also while blocked or idle
    transfers: Ints  # its own reads and writes
    bytes: Ints

    def to_dict(self) -> dict[str, Any]:
        """Lists, which on a large job have the mean of each run of `nodes_per_bin` nodes."""
        nodes, columns = len(self.compute), attrs.asdict(self, recurse=False)
        step = -(-nodes // MOST_BINS)
        if step > 1:
            starts = np.arange(0, nodes, step)
            sizes = np.diff(starts, append=nodes)
            columns = {name: np.add.reduceat(x, starts) / sizes for name, x in columns.items()}
        return {"nodes_per_bin": step} | {name: x.tolist() for name, x in columns.items()}


def node_rows(by_node: ByNode, mark: str) -> list[list[str]]:
    """A table of the nodes' extremes. `mark` goes before each time."""

    def row(label: str, values: NDArray[Any]) -> list[str]:
        figures = values.min(), values.mean(), values.max()
        is_time = values.dtype.kind == "f"
        cells = [mark + duration(x) if is_time else f"{x:,.0f}" for x in figures]
        first = (values >= figures[2] * (1 - 1e-9)).argmax()
        return [label, *cells, str(first) if cells[0] != cells[2] else "-"]

    own = by_node.compute + by_node.switching + by_node.communication
    return [
        ["each node's", "least", "mean", "most", "on node"],
        row("own time, emulated", own),
        *[row(name, getattr(by_node, name)) for name in ("transfers", "bytes")],
    ]


def histogram(key: str, labels: Ints, transfers: Ints) -> Histogram:
    used = np.flatnonzero(transfers).tolist()
    return [{key: int(labels[i]), "transfers": int(transfers[i])} for i in used]


def transfers_in_words(sizes: Histogram, hops: Histogram) -> str:
    by_size = [f"up to {x.most:,} ({x.share})" for x in _classes(sizes)]
    by_hops = [
        f"{x.least}" + f" to {x.most}" * (x.most > x.least) + f" ({x.share})"
        for x in _classes(hops)
    ]
    return f"Bytes of a transfer: {', '.join(by_size)}.\nHops of a transfer: {', '.join(by_hops)}."


class _Class(NamedTuple):
    """Some neighbouring bins of a histogram."""

    part: float
    least: int
    most: int

    @property
    def share(self) -> str:
        return "<1%" if self.part < 0.01 else ">99%" if 0.99 < self.part < 1 else f"{self.part:.0%}"


def _classes(bins: Histogram) -> list[_Class]:
    """The smallest neighbours are merged, until few are left."""
    total = sum(x["transfers"] for x in bins)
    classes = [_Class(count / total, label, label) for label, count in map(dict.values, bins)]
    while len(classes) > _MOST_CLASSES:
        i = min(range(len(classes) - 1), key=lambda i: classes[i].part + classes[i + 1].part)
        one, other = classes[i : i + 2]
        classes[i : i + 2] = [_Class(one.part + other.part, one.least, other.most)]
    return classes
