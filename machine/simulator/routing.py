"""A job's resources and routes as flat tables, worked out once and only for the pairs in use."""

import functools

import attrs
import numpy as np
from numpy.typing import NDArray

from ..jit import jit, plain_if_short
from ..schedule import Schedule
from ..spec.tables import Crossbar, Dragonfly, FatTree, Topology, Torus
from ..topology.crossbar import CrossbarNetwork
from ..topology.dragonfly import DragonflyNetwork
from ..topology.fat_tree import FatTreeNetwork
from ..topology.network import Indices, Network
from ..topology.torus import TorusNetwork
from .agenda import NOBODY
from .records import RESOURCE, ROUTE, Records

MOST_CACHED_PAIRS = 2**15  # all-to-all patterns that change every sweep must not fill the memory


@attrs.frozen(eq=False)
class Allocation:
    """The hardware that one job gets: its network, and the resources that messages share.

    `kinds` and `names` list the processors and then those resources.
    """

    network: Network
    resources: Records  # RESOURCE records, all idle
    kinds: tuple[str, ...]
    names: tuple[str, ...]


@attrs.frozen(eq=False)
class Routes:
    """A table of routes: 2p leads from the node of pair p to its peer, and 2p + 1 leads back."""

    table: Records  # ROUTE records
    hops: NDArray[np.int32]  # the routes' resources, one route after another


@functools.lru_cache(maxsize=16)
def allocation_for(topology: Topology, nodes: int) -> Allocation:
    network = _network(topology, nodes)
    kinds = ["processor"] * nodes
    names = [f"processor {rank}" for rank in range(nodes)]
    tables = []
    for kind, costs, group_names, stores in network.groups:
        kinds += [kind] * len(group_names)
        names += group_names
        table = np.zeros(len(group_names), RESOURCE)
        table["message_time"] = costs.message_time
        table["latency"] = costs.latency
        table["byte_time"] = 1 / costs.bandwidth
        table["gap"] = 1 / costs.message_rate
        table["stores"] = stores
        tables.append(table)
    resources = np.concatenate(tables, dtype=RESOURCE)
    resources["holder"] = resources["first_queued"] = NOBODY
    return Allocation(network, resources, tuple(kinds), tuple(names))


def _network(topology: Topology, nodes: int) -> Network:
    match topology:
        case Crossbar():
            return CrossbarNetwork(topology)
        case Torus():
            return TorusNetwork(topology, nodes)
        case FatTree():
            return FatTreeNetwork(topology, nodes)
        case Dragonfly():
            return DragonflyNetwork(topology, nodes)


def find_routes(
    allocation: Allocation, layout: tuple[int, ...], schedule: Schedule, *, circuit: bool
) -> tuple[Routes, NDArray[np.int32]]:
    """The routes that `schedule` uses, and the pair that each of its transfers belongs to."""
    first_of_node = schedule.first_transfer[schedule.first_round]
    pair_of_transfer, pairs = _number_pairs(first_of_node, schedule.peer)
    work_out = _routes if len(pairs) <= MOST_CACHED_PAIRS else _routes.__wrapped__
    return work_out(allocation, layout, pairs.tobytes(), circuit), pair_of_transfer


@plain_if_short(lambda first_of_node, peer: len(first_of_node) + len(peer))
@jit
def _number_pairs(
    first_of_node: Indices, peer: NDArray[np.int32]
) -> tuple[NDArray[np.int32], Indices]:
    nodes = len(first_of_node) - 1
    pair_of_transfer = np.empty(len(peer), np.int32)
    pairs = np.empty(min(len(peer), nodes * nodes), np.int64)
    latest_pair = np.full(nodes, -1)
    count = 0
    for node in range(nodes):
        first_pair = count
        for transfer in range(first_of_node[node], first_of_node[node + 1]):
            other = peer[transfer]
            if other < 0 or other >= nodes or other == node:
                raise ValueError("a transfer's peer must be another node of the schedule")
            if latest_pair[other] < first_pair:
                latest_pair[other] = count
                pairs[count] = node * nodes + other
                count += 1
            pair_of_transfer[transfer] = latest_pair[other]
    return pair_of_transfer, pairs[:count]


@functools.lru_cache(maxsize=32)
def _positions(allocation: Allocation, layout: tuple[int, ...]) -> Indices:
    return allocation.network.place(layout)


@functools.lru_cache(maxsize=32)
def _routes(allocation: Allocation, layout: tuple[int, ...], pairs: bytes, circuit: bool) -> Routes:
    positions = _positions(allocation, layout)
    ends = positions[np.stack(np.divmod(np.frombuffer(pairs, np.int64), len(positions)), axis=1)]
    steps = allocation.network.route(ends.ravel(), ends[:, ::-1].ravel())
    route_of_hop = np.concatenate([step.routes for step in steps])
    hops = np.concatenate([step.resources for step in steps])
    # Circuits that all claim their resources in one order cannot wait for each other in a ring.
    hops = hops[np.lexsort((hops, route_of_hop) if circuit else (route_of_hop,))]

    lengths = np.bincount(route_of_hop, minlength=ends.size)
    table = np.zeros(ends.size, ROUTE)
    table["stop"] = np.cumsum(lengths)
    table["start"] = starts = table["stop"] - lengths
    costs = allocation.resources
    table["delay"] = np.add.reduceat(costs["message_time"][hops] + costs["latency"][hops], starts)
    table["byte_time"] = np.maximum.reduceat(costs["byte_time"][hops], starts)
    # All legs of a stored route are alike, and the data takes its time on each.
    table["byte_time"] *= np.maximum(1, np.add.reduceat(costs["stores"][hops], starts))
    table["gap"] = np.maximum.reduceat(costs["gap"][hops], starts)
    return Routes(table, hops.astype(np.int32))
