"""How long a round's work takes, given the memory that its data comes from."""

import numpy as np
from numpy.typing import NDArray

from ..schedule import Schedule
from ..spec.tables import MemoryTier, Node

Times = NDArray[np.float64]


def shared_tiers(node: Node) -> list[str]:
    return [name for name, tier in node.memory if tier.shared]


def working_time(schedule: Schedule, flop_rate: float, tier: MemoryTier) -> tuple[Times, Times]:
    """Each round's seconds on a node that runs alone, and what it loses to the other nodes."""
    computing, moving = schedule.flops / flop_rate, schedule.memory_bytes / tier.bandwidth
    alone = _overlapped(computing, moving, tier.buffers)
    if not tier.shared:
        return alone, np.zeros_like(alone)
    return alone, _overlapped(computing, moving * _slowdown(schedule), tier.buffers) - alone


def _overlapped(computing: Times, moving: Times, buffers: int | None) -> Times:
    longer = np.maximum(computing, moving)
    return longer if buffers is None else longer + np.minimum(computing, moving) / buffers


def _slowdown(schedule: Schedule) -> Times:
    """For each round, how many nodes share the bandwidth while its node has data to move.

    Shares are equal, so while a node moves b bytes, each other node moves b or all that it has.
    """
    node_of_round = np.repeat(np.arange(schedule.nodes), np.diff(schedule.first_round))
    own = np.bincount(node_of_round, schedule.memory_bytes, schedule.nodes)
    ordered = np.sort(own)
    smaller = np.searchsorted(ordered, own)
    moved = np.concatenate([[0], np.cumsum(ordered)])[smaller] + (len(own) - smaller) * own
    return np.asarray(np.divide(moved, own, out=np.ones(len(own)), where=own > 0)[node_of_round])
