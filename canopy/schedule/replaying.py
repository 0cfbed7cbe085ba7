"""Take a `Replay` of bounded size from the accesses of some nodes."""

from collections.abc import Sequence

import numpy as np

from canopy.lattice.box import Ints
from canopy.lattice.partition import Partition
from canopy.schedule.carrying import Carriage
from canopy.schedule.census import Replay

MOST_NODES = 16
MOST_ROWS = 1 << 15  # of sites, and of accesses

_SITES, _ACCESSES = slice(2, 6), slice(6, 14)  # a replay's columns


def shown_on(partition: Partition) -> Ints:
    """The nodes that a replay has."""
    return np.arange(min(partition.count, MOST_NODES, max(1, MOST_ROWS // partition.fullest)))


def nothing() -> Replay:
    none = np.empty(0, np.int64)
    return Replay._make([none, 0, *[none] * 10, none.astype(bool), none, False])


def replay_of(
    nodes: Ints, carriage: Carriage, sites: tuple[Ints, Ints, Ints, Ints], is_whole: bool
) -> Replay:
    """`sites` has their columns in a replay, and the carriage has the rounds of all `nodes`."""
    asked, first = carriage.asked, carriage.rounds.first
    origin = first[np.searchsorted(nodes, asked.node)]
    moved = carriage.nbytes * carriage.moves, carriage.is_write
    transfer = carriage.transfer - carriage.schedule.first_transfer[origin]
    columns = asked.site, asked.node, asked.round - origin, asked.owner, asked.target, *moved
    order = np.lexsort((carriage.is_write, asked.site, asked.round))
    accesses = (x[order] for x in (*columns, np.where(carriage.moves, transfer, -1)))
    return Replay._make([nodes, int(np.diff(first).max(initial=0)), *sites, *accesses, is_whole])


def bounded(parts: Sequence[Replay], nodes: Ints) -> Replay:
    """The parts' rows for these nodes, in as many rounds as there is room for; in one at least."""
    columns = list(zip(*parts, strict=True))
    sites, accesses = (list(map(np.concatenate, columns[x])) for x in (_SITES, _ACCESSES))
    whole = Replay._make([nodes, 0, *sites, *accesses, True])
    rounds = max((x.rounds for x in parts if np.isin(x.nodes, nodes).any()), default=0)
    rounds = min([rounds, *(x.rounds for x in parts if x.end.max(initial=-1) >= x.rounds)])
    tables = (whole.site_node, whole.start), (whole.node, whole.round)
    for node, when in tables:
        so_far = np.cumsum(np.bincount(when[np.isin(node, nodes)]))
        if len(so_far) and so_far[-1] > MOST_ROWS:
            rounds = min(rounds, max(1, int(np.searchsorted(so_far, MOST_ROWS, "right"))))
    starters, askers = (np.flatnonzero(np.isin(x, nodes) & (y < rounds)) for x, y in tables)
    is_whole = all(x.is_whole for x in parts) and max(len(starters), len(askers)) <= MOST_ROWS
    sites = [x[starters[:MOST_ROWS]] for x in sites]
    if not is_whole:
        askers = askers[np.isin(whole.asker[askers], sites[0])][:MOST_ROWS]
    return Replay._make([nodes, rounds, *sites, *(x[askers] for x in accesses), is_whole])
