"""Share out one sweep's time among its causes. docs/internals/emulation.md states the rules."""

import math
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import DetailedTiming, Schedule
from canopy.lattice.box import Ints

SIZE_CLASSES = 64  # class k has the transfers of more than 2**(k - 1) bytes, up to 2**k

# The fewest waits of one site that count as a chain. A stencil's follow one another too, but only
# reads that send their address can have taken it from a reply.
SHORTEST_CHAIN, SHORTEST_CHAIN_OF_OFFSETS = 4, 32

# Two hops take up to 4 √nodes messages a round, and move most blocks twice.
_MANY_PEERS, _FEW_BLOCKS = 6, 8


class Causes(NamedTuple):
    """Emulated seconds, which add up to those of the sweeps."""

    compute: float
    straggler: float  # the busiest node's own time, beyond the mean
    chain: float  # the overheads that are paid again for each link of a chain
    queues: float
    moving: float
    serving: float  # what the busiest node does for others, beyond the mean
    switching: float
    transfers: float  # their overhead and latency
    handling: float  # packing, and the coalescing's lookups and copies
    starting: float


@attrs.frozen(eq=False)
class Profile:
    """One schedule's timing, and what a report needs to explain it once the schedule is gone."""

    timing: DetailedTiming
    causes: Causes
    busiest: int  # the node with the most time of its own
    chain: int  # the waits of its longest chain; 0 if that is too short to count
    cure: str  # for its many small transfers: "threads", "hops", or "" if neither would help
    sent: Ints  # two rows, by node: its transfers, and their bytes
    sizes: Ints  # transfers, by size class


def profile_of(schedule: Schedule, timing: DetailedTiming, threads: float, waits: float) -> Profile:
    """`threads` is the most sites that a node suspends, and `waits` a site's mean suspensions."""
    times, first = timing.by_node, schedule.first_transfer[schedule.first_round]
    own = times.compute + times.switching + times.communication
    node = int((own >= own.max() * (1 - 1e-9)).argmax())  # so that rounding never decides a tie
    resumed = schedule.resumed[schedule.first_round[node] : schedule.first_round[node + 1]]

    chain, cure = _NO_CHAIN, "hops" * _is_scattered(schedule, node)
    if not cure and 2 * np.count_nonzero(resumed >= threads) > len(resumed):
        cure = "threads"
    if min(len(resumed), timing.most_rounds) >= SHORTEST_CHAIN:
        has_addresses = schedule.addresses[first[node] : first[node + 1]].any()
        shortest = SHORTEST_CHAIN if has_addresses else SHORTEST_CHAIN_OF_OFFSETS
        chain = _chain(resumed, threads, waits, range(shortest, timing.most_rounds + 1))

    payload = np.zeros(len(schedule.peer) + 1, np.int64)
    np.cumsum(schedule.payload, out=payload[1:])
    bounds = np.array([first, payload[first]])
    sent = bounds[:, 1:] - bounds[:, :-1]
    sizes = np.bincount(np.frexp(np.maximum(schedule.payload - 1, 0))[1], minlength=SIZE_CLASSES)
    demand = max(
        float(mine) * schedule.nodes / (whole or 1)
        for mine, whole in zip(sent[:, node].tolist(), bounds[:, -1].tolist(), strict=True)
    )
    causes = _causes(timing, node, float(own[node]), demand, chain)
    return Profile(timing, causes, node, chain.longest, cure, sent, sizes)


def _is_scattered(schedule: Schedule, node: int) -> bool:
    """Whether its rounds send a few blocks each to far more peers than a virtual mesh has."""
    bounds = schedule.first_transfer[
        schedule.first_round[node] : schedule.first_round[node + 1] + 1
    ]
    own, many = slice(bounds[0], bounds[-1]), _MANY_PEERS * math.sqrt(schedule.nodes)
    count = own.stop - own.start
    if count < many or count < many * np.count_nonzero(np.diff(bounds)):
        return False
    return bool(
        len(np.unique(schedule.peer[own])) >= many and schedule.blocks[own].mean() <= _FEW_BLOCKS
    )


class _Chain(NamedTuple):
    """How often the sites of a node wait, at least."""

    longest: int
    mean: float


_NO_CHAIN = _Chain(0, 1.0)


def _chain(resumed: Ints, threads: float, waits: float, lengths: range) -> _Chain:
    """With threads to spare no more sites start, so one waits in every round that is left."""
    tail = resumed[(resumed > 0) & (resumed < threads)]
    mean = max(1.0, waits, float(tail.sum() / resumed.max(initial=1)))
    longest = min(max(len(tail), int(mean)), lengths.stop - 1)
    turns = len(resumed) / longest  # that the sites take at the threads
    return _Chain(longest, mean) if longest in lengths and longest >= turns else _NO_CHAIN


def _causes(timing: DetailedTiming, node: int, own: float, demand: float, chain: _Chain) -> Causes:
    """The busiest `node` has this time of its `own`, and `demand` times the mean's traffic."""
    times, nodes = timing.by_node, len(timing.overheads)
    excess = max(0.0, own - timing.compute - timing.switching - timing.communication)
    serving = _clipped(times.serving[node] - times.serving.sum() / nodes, excess)

    # If it is blocked for longer than its traffic explains, its routes are slow, and not it.
    blocked = timing.communication - timing.starting - float(timing.overheads.sum()) / nodes
    its_blocked = times.communication[node] - timing.starting - timing.overheads[node]
    far = _clipped(its_blocked - serving - max(1.0, demand) * blocked, excess - serving)
    moving = timing.moving + (_clipped(far * timing.moving / blocked, far) if blocked > 0 else 0.0)

    queues, at_stops = max(0.0, timing.seconds - own), 0.0
    if timing.at_stops:
        queued = float((times.waiting_network + times.waiting_memory).max())
        at_stops = queues * timing.at_stops / (timing.at_stops + queued)
    transfers = timing.communication + far + at_stops - moving - timing.handling - timing.starting
    transfers = max(0.0, transfers)
    once, switched_once = transfers / (chain.longest or 1), timing.switching / chain.mean
    return Causes(
        compute=timing.compute,
        straggler=excess - serving - far,
        chain=transfers - once + timing.switching - switched_once,
        queues=queues - at_stops,
        moving=moving,
        serving=serving,
        switching=switched_once,
        transfers=once,
        handling=timing.handling,
        starting=timing.starting,
    )


def _clipped(seconds: float, most: float) -> float:
    return float(min(max(0.0, seconds), most))


def summable(times: NDArray[np.float64], seconds: float) -> NDArray[np.float64]:
    """Round times of a sweep to 2**-36 of its `seconds`, so that 2**17 of them add up exactly.

    Totals then do not depend on how the sweeps were grouped, which differs between the engines.
    """
    offset = math.ldexp(1.0, min(math.frexp(seconds)[1] + 52 - 36, 1022))
    return (times + offset) - offset
