"""Under a stencil most nodes do the same, shifted. One of each kind stands for the rest."""

from collections.abc import Sequence

import attrs
import numpy as np

from canopy.base.hardware import Schedule
from canopy.lattice.box import Ints
from canopy.lattice.domain import Domain


def patterns(
    domain: Domain, offsets: Sequence[tuple[int, ...]], by_parity: bool
) -> tuple[Ints, Ints]:
    """One rank for each pattern, and for each rank the number of its pattern."""
    label, parity = np.zeros((), np.int64), np.zeros((), np.int64)
    for axis, (extent, count) in enumerate(zip(domain.shape, domain.partition.nodes, strict=True)):
        starts = np.array([-(-n * extent // count) for n in range(count + 1)])
        steps = sorted({0, *(offset[axis] for offset in offsets)})
        views = np.hstack([_view(starts, step, domain.geometry.periodic[axis]) for step in steps])
        kind = np.unique(views, axis=0, return_inverse=True)[1].ravel()
        label, parity = label[..., None] * count + kind, parity[..., None] + starts[:-1]
    label = 2 * label + by_parity * parity % 2
    _, played, pattern_of = np.unique(label.ravel(), return_index=True, return_inverse=True)
    return played, pattern_of


def _view(starts: Ints, step: int, wraps: bool) -> Ints:
    """What each node along an axis reaches with one step, as runs: a length, and how far on the
    owner is (-1 past an edge). A node's sites span only a few owners, however many they are."""
    extent, count = starts[-1], len(starts) - 1
    x, end = starts[:-1] + step, starts[1:] + step
    runs: list[Ints] = []
    while not runs or np.any(x < end):
        owner = np.searchsorted(starts, x % extent, side="right") - 1
        stop, ahead = x - x % extent + starts[owner + 1], (owner - np.arange(count)) % count
        if not wraps:
            stop = np.where(x < 0, 0, np.where(x >= extent, end, stop))
            ahead = np.where((x < 0) | (x >= extent), -1, ahead)
        length = np.minimum(stop, end) - x
        runs += [length, np.where(length > 0, ahead, -1)]
        x = x + length
    return np.column_stack(runs)


def spread(
    played: Schedule,
    ranks: Ints,
    pattern_of: Ints,
    layout: tuple[int, ...],
    nodes: int,
    coalesced: bool,
) -> Schedule:
    """The whole job's schedule, from that of `ranks`. Nodes beyond the layout have no rounds."""
    rounds, first_round = _ranges(played.first_round, pattern_of)
    first_round = np.pad(first_round, (0, nodes - len(pattern_of)), "edge")
    if np.array_equal(ranks, np.arange(len(pattern_of))):
        return attrs.evolve(played, first_round=first_round)
    sent, first_transfer = _ranges(played.first_transfer, rounds)
    sender = np.repeat(np.arange(nodes), np.diff(first_transfer[first_round]))
    model = np.repeat(ranks, np.diff(played.first_transfer[played.first_round]))
    peer = np.zeros(len(sent), np.int64)
    for count, there, origin, here in zip(
        layout,
        *(np.unravel_index(x, layout) for x in (played.peer, model, np.arange(len(pattern_of)))),
        strict=True,
    ):
        peer = peer * count + ((there - origin)[sent] + here[sender]) % count
    if coalesced:  # a shift that wraps changes the order in which the owners are called
        round_of = np.repeat(np.arange(len(rounds)), np.diff(first_transfer))
        turn = (2 * round_of + played.is_write[sent]) * nodes + (peer - sender) % nodes
        order = np.argsort(turn, kind="stable")
        sent, peer = sent[order], peer[order]
    return Schedule(
        first_round=first_round,
        flops=played.flops[rounds],
        memory_bytes=played.memory_bytes[rounds],
        resumed=played.resumed[rounds],
        first_transfer=first_transfer,
        peer=peer.astype(np.int32),
        blocks=played.blocks[sent],
        payload=played.payload[sent],
        is_write=played.is_write[sent],
    )


def _ranges(first: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """The ranges `first[n]:first[n + 1]` for each chosen `n`, end to end, and where each begins."""
    lengths = np.diff(first)[chosen]
    begins = np.append(0, np.cumsum(lengths))
    return np.arange(begins[-1]) + np.repeat(first[chosen] - begins[:-1], lengths), begins
