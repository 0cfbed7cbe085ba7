"""Number the pairs of nodes that exchange messages, so that each route is worked out once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..jit import bare_jit
from ..schedule import Schedule
from .records import NOBODY


class Pairs(NamedTuple):
    """The pairs so far, as the nodes take their turns. Route 2p goes one way, and 2p + 1 back."""

    found: NDArray[np.int64]  # how many; one number
    ends: NDArray[np.int32]  # by pair: the node that came first, and its peer
    earlier: NDArray[np.int32]  # by pair: another with the same peer
    latest: NDArray[np.int32]  # by peer: the start of that list
    route: NDArray[np.int32]  # by peer: the route to it from `sender`
    sender: NDArray[np.int32]  # by peer
    uses: NDArray[np.int32]  # by route: the transfers whose data takes it


def empty_pairs(schedule: Schedule) -> Pairs:
    most = min(len(schedule.peer), schedule.nodes**2 // 2)
    latest, route, sender = (np.full(schedule.nodes, NOBODY, np.int32) for _ in range(3))
    by_pair = np.empty((most, 2), np.int32), np.empty(most, np.int32)
    uses = np.empty(2 * most, np.int32)
    return Pairs(np.zeros(1, np.int64), *by_pair, latest, route, sender, uses)


@bare_jit
def begin_node(pairs: Pairs, node: int) -> None:
    """It knows the way back to those that have sent to it."""
    pair = pairs.latest[node]
    while pair != NOBODY:
        other = pairs.ends[pair, 0]
        pairs.route[other], pairs.sender[other] = 2 * pair + 1, node
        pair = pairs.earlier[pair]


@bare_jit
def route_to(pairs: Pairs, node: int, peer: int) -> int:
    """`node` is the one that was last begun."""
    if peer < 0 or peer >= len(pairs.route) or peer == node:
        raise ValueError("a transfer's peer must be another node of the schedule")
    if pairs.sender[peer] != node:
        pair = pairs.found[0]
        pairs.found[0] += 1
        pairs.ends[pair, 0], pairs.ends[pair, 1] = node, peer
        pairs.uses[2 * pair] = pairs.uses[2 * pair + 1] = 0
        pairs.earlier[pair], pairs.latest[peer] = pairs.latest[peer], pair
        pairs.route[peer], pairs.sender[peer] = 2 * pair, node
    return int(pairs.route[peer])
