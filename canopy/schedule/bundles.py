"""Go through a log of accesses once, and add them up by round, direction and owner.

That is several times quicker than listing them, wherever the table of those sums is small.
"""

from typing import NamedTuple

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


class _Sites(NamedTuple):
    """All sites of some nodes, as in a `Surface`. A single amount of work holds for every one."""

    nodes: Ints
    first: Ints
    places: Ints
    distances: NDArray[np.int32]
    flops: Amounts
    memory_bytes: Amounts


class _Sums(NamedTuple):
    """What a pass adds up. A site's work counts in the round in which it ends."""

    # By round, direction, and how many nodes further on the owner is: the count of blocks below
    # that of addresses, and then the bytes.
    cells: Ints
    flops: Amounts
    memory_bytes: Amounts
    resumed: Ints
    rounds: Ints  # by node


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
    entries, longest = sizes = np.zeros((2, len(nodes)), np.int64)
    _measure(log.firsts, listed.first, listed.places, sizes)
    room = int(np.sum(entries // limit + longest + 2))  # for the rounds
    if 2 * peers * room > _CELLS_AN_ENTRY * entries.sum():
        return None
    cells, resumed = np.zeros((room * 2 * peers, 2), np.int64), np.zeros(room, np.int64)
    sums = _Sums(cells.reshape(-1), np.zeros(room), np.zeros(room), resumed, np.zeros_like(nodes))
    sites = _Sites(nodes, listed.first, listed.places, distances, *map(np.atleast_1d, work))
    _add_up(log, sites, limit, peers, rounds.ring(int(longest.max())), sums)
    first, filled = np.append(0, np.cumsum(sums.rounds)), np.flatnonzero(cells[:, 0] != 0)
    (counts, nbytes), turn = cells.take(filled, axis=0).T, filled // peers
    when, used = turn >> 1, slice(first[-1])
    node = np.repeat(nodes, sums.rounds).take(when)
    owner = node + filled - turn * peers
    owner -= peers * (owner >= peers)
    played = Rounds(first, sums.flops[used], sums.memory_bytes[used], resumed[used])
    blocks, addresses = counts & (1 << 32) - 1, counts >> 32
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


@plain_if_short(lambda log, *_: 3 * len(log.firsts) + 4 * len(log.words))
@bare_jit
def _add_up(log: Log, sites: _Sites, limit: int, peers: int, ending: Ints, sums: _Sums) -> None:
    firsts, words, kinds, owners = log
    nodes, first, places, distances, flops, memory_bytes = sites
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
                    sums.cells[np.uint64(cell)] += 1 + (kinds[kind, SENDS_ADDRESS] << 32)
                    sums.cells[np.uint64(cell + 1)] += kinds[kind, NBYTES]
                    sums.resumed[np.uint64(when + 1)] += reads & ~is_waiting
                    is_waiting |= reads
            when += is_waiting
            sums.flops[np.uint64(when)] += flops[np.uint64(site * flops_step)]
            sums.memory_bytes[np.uint64(when)] += memory_bytes[np.uint64(site * bytes_step)]
            last = max(last, when)
            now, free = started(when - now, now, free, ending)
        sums.rounds[n] = last + 1 - origin
