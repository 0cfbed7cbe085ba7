"""The rounds of some nodes, played as their schedulers would play them but with no values."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import jit, plain_if_short
from canopy.lattice.box import Ints


class Walk(NamedTuple):
    """The sites of a sweep. A site's *place* is its number in the held box, in C order."""

    shape: Ints  # of the grid
    held: Ints  # that box's start, and its shape
    parity: int  # or -1
    mask: NDArray[np.bool_]  # by place; or empty


class Owners(NamedTuple):
    """The node that each address leads to; negative for none."""

    terms: Ints  # for an offset, a sum with one term for each axis and coordinate
    map_of_address: Ints  # a row of `by_map`, or -1
    by_map: NDArray[np.int32]  # by place


class Patterns(NamedTuple):
    """Pattern `p` has the rows `first_step[p]:first_step[p + 1]` of `steps`."""

    choices: NDArray[np.int32]  # each place's pattern; or empty if there is one
    first_step: Ints
    steps: Ints  # whether it writes, and where its accesses start and end
    addresses: Ints  # by access
    flops: NDArray[np.float64]  # by pattern
    memory_bytes: float
    merged: bool  # whether a site makes all of its accesses before it waits


class Log(NamedTuple):
    """Room for what happens, a column for each round and for each remote access."""

    first_round: Ints
    rounds: NDArray[np.float64]  # flops, memory bytes, sites resumed, accesses so far
    accesses: Ints  # its owner, its number among the patterns' accesses, its site's place


def _microseconds(
    nodes: Ints, boxes: Ints, walk: Walk, owners: Owners, patterns: Patterns, *_: object
) -> float:
    sites = (boxes[:, 1] - boxes[:, 0]).prod(axis=1, dtype=float).sum()
    return float(sites * (2 + len(walk.shape)) * (2 + len(patterns.addresses) / 2))


@plain_if_short(_microseconds)
@jit
def play(
    nodes: Ints, boxes: Ints, walk: Walk, owners: Owners, patterns: Patterns, limit: int, log: Log
) -> tuple[int, int]:
    """Fill the `log` as far as it reaches, and return how many rounds and accesses there are.

    Each node visits its box in C order, and keeps at most `limit` sites suspended.
    """
    shape, held, parity, mask = walk
    terms, map_of_address, by_map = owners
    choices, first_step, steps, addresses, site_flops, site_bytes, merged = patterns
    first_round, rounds, accesses = log
    ndim = len(shape)
    threads = np.empty((limit, ndim + 3), np.int64)  # coordinates, place, pattern, next step
    cursor = np.empty(ndim, np.int64)
    round_count = access_count = 0
    for number, node in enumerate(nodes):
        start, end = boxes[number, 0], boxes[number, 1]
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
                    place = total = 0
                    for axis in range(ndim):
                        threads[row, axis] = cursor[axis]
                        place = place * held[1, axis] + cursor[axis] - held[0, axis]
                        total += cursor[axis]
                    unvisited -= 1
                    for axis in range(ndim - 1, -1, -1):
                        cursor[axis] += 1
                        if cursor[axis] < end[axis]:
                            break
                        cursor[axis] = start[axis]
                    if (parity >= 0 and total % 2 != parity) or (len(mask) and not mask[place]):
                        continue
                    pattern = choices[place] if len(choices) else 0
                    threads[row, ndim], threads[row, ndim + 1] = place, pattern
                    threads[row, ndim + 2] = first_step[pattern]
                ran, waits = True, False
                pattern, step = threads[row, ndim + 1], threads[row, ndim + 2]
                while (merged or not waits) and step < first_step[pattern + 1]:
                    for access in range(steps[step, 1], steps[step, 2]):
                        address, owner, base = addresses[access], 0, 0
                        if map_of_address[address] >= 0:
                            owner = by_map[map_of_address[address], threads[row, ndim]]
                        else:
                            for axis in range(ndim):
                                owner += terms[address, base + threads[row, axis]]
                                base += shape[axis]
                        if owner < 0 or owner == node:
                            continue
                        waits = waits or not steps[step, 0]
                        if access_count < accesses.shape[1]:
                            accesses[0, access_count], accesses[1, access_count] = owner, access
                            accesses[2, access_count] = threads[row, ndim]
                        access_count += 1
                    step += 1
                threads[row, ndim + 2] = step
                if waits:
                    suspended += 1
                else:
                    flops += site_flops[pattern]
                    memory_bytes += site_bytes
            if ran and round_count < rounds.shape[1]:
                rounds[0, round_count], rounds[1, round_count] = flops, memory_bytes
                rounds[2, round_count], rounds[3, round_count] = resumed, access_count
            round_count += ran
        first_round[number + 1] = round_count
    return round_count, access_count
