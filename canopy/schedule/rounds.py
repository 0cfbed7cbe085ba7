"""The rounds of some nodes, played as their schedulers would play them but with no values."""

import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import jit

Ints = NDArray[np.int64]

READ, WRITE = 0, 1


@jit
def play(
    shape: Ints,
    held: Ints,
    ranks: Ints,
    boxes: Ints,
    parity: int,
    mask: NDArray[np.bool_],
    taken: NDArray[np.int32],
    map_of_route: Ints,
    owner_terms: Ints,
    map_owners: NDArray[np.int32],
    first_stop: Ints,
    stops: Ints,
    values: Ints,
    site_flops: NDArray[np.float64],
    site_bytes: float,
    nodes: int,
    limit: int,
    coalesce: bool,
    first_round: Ints,
    rounds: NDArray[np.float64],
    sent: Ints,
    asked: Ints,
) -> tuple[int, int, int]:
    """Fill `rounds`, `sent` and `asked` as far as they reach, and return how many each needs.

    A site's index counts within the box whose start and shape are `held`. A column of `asked` is a
    remote value: its round, its site's index and its row of `values`.
    A row of `stops` is a kind and a range of `values`; a row of `values` is a route and its bytes.
    """
    ndim = len(shape)
    threads = np.empty((limit, ndim + 3), np.int64)  # coordinates, index, itinerary, next stop
    pending = np.zeros((2, nodes, 2), np.int64)  # by kind and owner: blocks and bytes
    called = np.empty((2, nodes), np.int64)  # how far ahead of this node each owner is, in order
    owners = np.zeros(2, np.int64)
    lone_writes = [(0, 0)][:0]  # without coalescing they wait, one by one, for the round's end
    cursor = np.empty(ndim, np.int64)
    round_count = sent_count = asked_count = 0
    for node, rank in enumerate(ranks):
        start, end = boxes[node, 0], boxes[node, 1]
        unvisited = 1
        for axis in range(ndim):
            cursor[axis] = start[axis]
            unvisited *= end[axis] - start[axis]
        suspended = 0
        while suspended or unvisited:
            resumed, suspended, position, ran = suspended, 0, 0, False
            flops = memory_bytes = 0.0
            while position < resumed or (unvisited and suspended < limit):
                row = suspended
                if position < resumed:
                    for column in range(ndim + 3):
                        threads[row, column] = threads[position, column]
                    position += 1
                else:
                    index = total = 0
                    for axis in range(ndim):
                        threads[row, axis] = cursor[axis]
                        index = index * held[1, axis] + cursor[axis] - held[0, axis]
                        total += cursor[axis]
                    unvisited -= 1
                    for axis in range(ndim - 1, -1, -1):
                        cursor[axis] += 1
                        if cursor[axis] < end[axis]:
                            break
                        cursor[axis] = start[axis]
                    if (parity >= 0 and total % 2 != parity) or (len(mask) and not mask[index]):
                        continue
                    itinerary = taken[index] if len(taken) else 0
                    threads[row, ndim], threads[row, ndim + 1] = index, itinerary
                    threads[row, ndim + 2] = first_stop[itinerary]
                ran, waits = True, False
                itinerary, stop = threads[row, ndim + 1], threads[row, ndim + 2]
                while not waits and stop < first_stop[itinerary + 1]:
                    kind = stops[stop, 0]
                    for value in range(stops[stop, 1], stops[stop, 2]):
                        route, size, owner, base = values[value, 0], values[value, 1], 0, 0
                        if map_of_route[route] >= 0:
                            owner = map_owners[map_of_route[route], threads[row, ndim]]
                        else:
                            for axis in range(ndim):
                                owner += owner_terms[route, base + threads[row, axis]]
                                base += shape[axis]
                        if owner < 0 or owner == rank:
                            continue
                        waits = kind == READ
                        if asked_count < asked.shape[1]:
                            asked[0, asked_count], asked[2, asked_count] = round_count, value
                            asked[1, asked_count] = threads[row, ndim]
                        asked_count += 1
                        if coalesce:
                            if not pending[kind, owner, 0]:
                                called[kind, owners[kind]] = (owner - rank) % nodes
                                owners[kind] += 1
                            pending[kind, owner, 0] += 1
                            pending[kind, owner, 1] += size
                        elif waits:
                            sent_count = _send(sent, sent_count, owner, 1, size, READ)
                        else:
                            lone_writes.append((owner, size))
                    stop += 1
                threads[row, ndim + 2] = stop
                if waits:
                    suspended += 1
                else:
                    flops += site_flops[itinerary]
                    memory_bytes += site_bytes
            for kind in range(2):
                _sort(called[kind], owners[kind])
                for turn in range(owners[kind]):
                    owner = (rank + called[kind, turn]) % nodes
                    blocks, size = pending[kind, owner, 0], pending[kind, owner, 1]
                    sent_count = _send(sent, sent_count, owner, blocks, size, kind)
                    pending[kind, owner, 0] = pending[kind, owner, 1] = 0
                owners[kind] = 0
            for owner, size in lone_writes:
                sent_count = _send(sent, sent_count, owner, 1, size, WRITE)
            lone_writes.clear()
            if ran and round_count < rounds.shape[1]:
                rounds[0, round_count], rounds[1, round_count] = flops, memory_bytes
                rounds[2, round_count], rounds[3, round_count] = resumed * coalesce, sent_count
            round_count += ran
        first_round[node + 1] = round_count
    return round_count, sent_count, asked_count


@jit
def _send(sent: Ints, count: int, peer: int, blocks: int, payload: int, kind: int) -> int:
    if count < sent.shape[1]:
        sent[0, count], sent[1, count] = peer, blocks
        sent[2, count], sent[3, count] = payload, kind
    return count + 1


@jit
def _sort(items: Ints, length: int) -> None:
    """Shell's sort: numba takes seconds to compile NumPy's."""
    gap = length
    while gap > 1:
        gap = gap // 3 + 1
        for end in range(gap, length):
            item, place = items[end], end
            while place >= gap and items[place - gap] > item:
                items[place] = items[place - gap]
                place -= gap
            items[place] = item
