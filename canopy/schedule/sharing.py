"""Find the accesses that one block can serve, and how that shortens the sites' waits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import jit, plain_if_short
from canopy.lattice.box import Ints

_NOT_ASKED = 1 << 62


def first_alike(*columns: NDArray[Any]) -> Ints:
    """For each row, the first that equals it in all columns. No entry is negative."""
    key, room = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        if (span := int(column.max(initial=0)) + 1) > len(key) and room * span >> 62:
            column, span = first_alike(column), len(key)
        if room * span >> 62:
            key, room = first_alike(key), len(key)
        key, room = key * span + column, room * span
    _, firsts, alike = np.unique(key, return_index=True, return_inverse=True)
    return np.asarray(firsts[alike])


def waits_with_sharing(
    first: Ints, site: Ints, step: Ints, block: Ints, limit: int
) -> tuple[Ints, Ints]:
    """How often each site waits, and how often it has done so before each of its accesses.

    Node `n` has the sites `first[n]:first[n + 1]`. Accesses come by site and call. Each read needs
    a `block`, which is numbered below the count of accesses; -1 is for one that never waits. A site
    waits at an `await` unless all of its blocks were asked for in earlier rounds.
    """
    sites = int(first[-1])
    limits = np.append(0, np.cumsum(np.bincount(site, minlength=sites)))
    waits, waited = np.zeros(sites, np.int64), np.zeros(len(site), np.int64)
    asked_in, line = np.full(len(site), _NOT_ASKED), np.empty(min(limit, sites), np.int64)
    _play(first, limits, limits.copy(), step, block, asked_in, line, waits, waited)
    return waits, waited


@plain_if_short(lambda first, limits, reached, step, *_: len(limits) + 2 * len(step))
@jit
def _play(
    first: Ints,
    limits: Ints,
    reached: Ints,
    step: Ints,
    block: Ints,
    asked_in: Ints,
    line: Ints,
    waits: Ints,
    waited: Ints,
) -> None:
    """`line` has room for the suspended sites of a node, which go on in their order."""
    for node in range(len(first) - 1):
        unstarted, end, suspended, now = first[node], first[node + 1], 0, 0
        while suspended or unstarted < end:
            waiting, turn, suspended = suspended, 0, 0
            while turn < waiting or (unstarted < end and suspended < len(line)):
                if turn < waiting:
                    site, turn = line[turn], turn + 1
                else:
                    site, unstarted = unstarted, unstarted + 1
                access, stop, must_wait = reached[site], limits[site + 1], False
                while access < stop and not (must_wait and step[access] != step[access - 1]):
                    needed = block[access]
                    if needed >= 0 and asked_in[needed] >= now:
                        asked_in[needed], must_wait = now, True
                    waited[access] = waits[site]
                    access += 1
                reached[site] = access
                if must_wait:
                    waits[site] += 1
                    line[suspended] = site
                    suspended += 1
            now += 1
