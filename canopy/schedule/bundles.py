"""Go through a log of accesses once, and add them up by round, direction and owner.

That is several times quicker than listing them, wherever the table of those sums is small.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import bare_jit, plain_if_short
from canopy.ir.tables import KIND_BITS
from canopy.lattice.box import Ints
from canopy.schedule import rounds
from canopy.schedule.accesses import Accesses, Amounts, Rounds
from canopy.schedule.rounds import started
from canopy.schedule.surface import Surface
from canopy.task.demands import LOGGED

WRITES, OPENS, NBYTES, SENDS_ADDRESS, ADDRESS = range(5)  # the columns that describe a kind

_CELLS_AN_ENTRY = 2


class Log(NamedTuple):
    """The log of accesses, with a row of `kinds` for each.

    `owners` has that of each entry's target, unless its address is a fixed one.
    """

    firsts: Ints
    words: Ints
    kinds: Ints
    owners: NDArray[np.int32]


def play(
    log: Log,
    nodes: Ints,
    listed: Surface,
    distances: NDArray[np.int32],
    work: tuple[Amounts, Amounts],
    limit: int,
    peers: int,
) -> tuple[Rounds, Accesses] | None:
    """For all the `listed` sites of some nodes; None if the sums would be too many.

    `distances` are those of the fixed addresses, and the job has so many nodes as `peers`.
    """
    sizes = np.zeros((2, len(nodes)), np.int64)
    _measure(log.firsts, listed.first, listed.places, sizes)
    entries, longest = sizes
    room = int(np.sum(entries // limit + longest + 2))  # for the rounds
    if 2 * peers * room > _CELLS_AN_ENTRY * entries.sum():
        return None
    sums, done = np.zeros((room * 2 * peers, 2), np.int64), np.zeros((room, 2))
    resumed, lengths = np.zeros(room, np.int64), np.zeros_like(nodes)
    (flops, memory_bytes), ending = map(np.atleast_1d, work), rounds.ring(int(longest.max()))
    sites = nodes, listed.first, listed.places, distances, flops, memory_bytes
    _add_up(*log, *sites, limit, peers, ending, sums.reshape(-1), done, resumed, lengths)
    first = np.append(0, np.cumsum(lengths))
    filled = np.flatnonzero(sums[:, 0])
    (counts, nbytes), turn = sums.take(filled, axis=0).T, filled // peers
    blocks, addresses = counts & (1 << 32) - 1, counts >> 32
    when, used = turn >> 1, slice(first[-1])
    node = np.repeat(nodes, lengths).take(when)
    owner = node + filled - turn * peers
    owner -= peers * (owner >= peers)
    played = Rounds(first, done[used, 0], done[used, 1], resumed[used])
    return played, Accesses(when, node, owner, nbytes, turn & 1 == 1, addresses, blocks)


@plain_if_short(lambda firsts, first, places, sizes: len(places))
@bare_jit
def _measure(firsts: Ints, first: Ints, places: Ints, sizes: Ints) -> None:
    """Each node's entries, and the most of any one site."""
    for n in range(len(first) - 1):
        entries = longest = 0
        for site in range(first[n], first[n + 1]):
            place = np.uint64(places[np.uint64(site)])
            count = firsts[place + np.uint64(1)] - firsts[place]
            entries, longest = entries + count, max(longest, count)
        sizes[0, n], sizes[1, n] = entries, longest


@plain_if_short(lambda firsts, words, *_: 3 * len(firsts) + 4 * len(words))
@bare_jit
def _add_up(
    firsts: Ints,
    words: Ints,
    kinds: Ints,
    owners: NDArray[np.int32],
    nodes: Ints,
    first: Ints,
    places: Ints,
    distances: NDArray[np.int32],
    flops: NDArray[Any],
    memory_bytes: NDArray[Any],
    limit: int,
    peers: int,
    ending: Ints,
    sums: Ints,
    done: NDArray[Any],
    resumed: Ints,
    lengths: Ints,
) -> None:
    """The sums are by round, direction, and how many nodes further on the owner is.

    Each has its count of blocks below that of addresses, and then its bytes.
    A site's work is `done` in the round in which it ends. A single amount holds for all.
    """
    last, flops_step, bytes_step = -1, min(1, len(flops) - 1), min(1, len(memory_bytes) - 1)
    for n in range(len(nodes)):
        origin = now = last + 1
        free, node = limit, nodes[n]
        for turn in range(len(ending)):
            ending[turn] = 0
        for site in range(first[n], first[n + 1]):
            place, when, is_waiting = np.uint64(places[np.uint64(site)]), now, 0
            for entry in range(firsts[place], firsts[place + np.uint64(1)]):
                word = words[np.uint64(entry)]
                if word == 0:
                    break
                kind = np.uint64((word & (1 << KIND_BITS) - 1) - 1)
                opens, reads = kinds[kind, OPENS], 1 - kinds[kind, WRITES]
                when, is_waiting = when + (is_waiting & opens), is_waiting & ~opens
                if kinds[kind, ADDRESS] == LOGGED:
                    distance = owners[np.uint64(entry)] - node
                else:
                    distance = np.int64(distances[kinds[kind, ADDRESS], site])
                if distance != 0 and word > 0:
                    cell = 2 * ((2 * when + 1 - reads - (distance >> 63)) * peers + distance)
                    sums[np.uint64(cell)] += 1 + (kinds[kind, SENDS_ADDRESS] << 32)
                    sums[np.uint64(cell + 1)] += kinds[kind, NBYTES]
                    resumed[np.uint64(when + 1)] += reads & ~is_waiting
                    is_waiting |= reads
            when += is_waiting
            done[np.uint64(when), 0] += flops[np.uint64(site * flops_step)]
            done[np.uint64(when), 1] += memory_bytes[np.uint64(site * bytes_step)]
            last = max(last, when)
            now, free = started(when - now, now, free, ending)
        lengths[n] = last + 1 - origin
