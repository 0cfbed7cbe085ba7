"""The global sum that ends a sweep, timed as transfers on the simulator."""

import functools
import math

import numpy as np

from ..schedule import Schedule
from ..simulator.simulation import simulate
from ..spec.machine import Machine
from ..topology.network import Indices, Placement

BYTES_PER_TERM = 8


@functools.lru_cache(maxsize=1024)
def allreduce_seconds(
    machine: Machine, layout: tuple[int, ...], nbytes: int, placement: Placement | None = None
) -> float:
    """Emulated seconds to sum `nbytes` up a binomial tree of ranks and send the result back down.

    A level of the tree starts when the one before it has ended.
    """
    nodes = math.prod(layout)
    machine.check_nodes(nodes)
    flops = nbytes / BYTES_PER_TERM if machine.spec.transfers.sums == "node" else 0.0
    seconds = machine.spec.transfers.sum_overhead if nodes > 1 else 0.0
    timed = functools.partial(simulate, machine, layout, placement=placement)
    for level in range((nodes - 1).bit_length()):
        children = np.arange(2**level, nodes, 2 ** (level + 1))
        parents = children - 2**level
        seconds += timed(_writes(nodes, children, parents, nbytes)).seconds
        seconds += flops / machine.spec.node.flop_rate
        seconds += timed(_writes(nodes, parents, children, nbytes)).seconds
    return seconds


def _writes(nodes: int, senders: Indices, targets: Indices, nbytes: int) -> Schedule:
    """One write from each of `senders`, which are in order."""
    count = len(senders)
    return Schedule(
        first_round=np.searchsorted(senders, np.arange(nodes + 1)),
        flops=np.zeros(count),
        memory_bytes=np.zeros(count),
        resumed=np.zeros(count, np.int64),
        first_transfer=np.arange(count + 1),
        peer=targets.astype(np.int32),
        blocks=np.ones(count, np.int32),
        payload=np.full(count, nbytes, np.int64),
        is_write=np.ones(count, np.bool_),
    )
