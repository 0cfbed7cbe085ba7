"""The rounds of some nodes, as their schedulers would play them.

A node starts its sites in C order, whenever fewer than a `limit` are suspended. A site that waits
is resumed in the next round. So all follows from how often each site waits.
"""

import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import jit, plain_if_short
from canopy.lattice.box import Ints
from canopy.schedule.accesses import Amounts, Rounds
from canopy.schedule.surface import Surface

_TERMS_AT_ONCE = 1 << 18


def play(
    surface: Surface, waits: Ints, limit: int, flops: Amounts, memory_bytes: Amounts
) -> tuple[Rounds, Ints]:
    """The rounds, and the one in which each site of the surface starts.

    The work is that of each of those, or a single number that holds for all sites.
    """
    first, _, totals, ordinals = surface
    counts = np.diff(first)
    listed = np.flatnonzero(counts)
    heads, tails = first[listed], first[listed + 1] - 1
    following = _next_starts(first, waits, limit)
    starts = np.roll(following, 1)
    starts[heads] = 0
    lengths = np.minimum(totals, 1)
    lengths[listed] = np.maximum.reduceat(starts + waits, heads) + 1
    first_round = np.append(0, np.cumsum(lengths))
    origin, total = np.repeat(first_round[:-1], counts), first_round[-1]
    starts += origin
    ends = starts + waits
    ended = np.bincount(ends, minlength=total)
    resumed = np.roll(np.cumsum(np.bincount(starts, minlength=total) - ended), 1)
    if ordinals is not None:  # the other sites never wait
        leading, between = totals.copy(), np.diff(ordinals, append=0)[: len(ordinals)] - 1
        leading[listed], between[tails] = ordinals[heads], totals[listed] - ordinals[tails] - 1
        ended[first_round[:-1][totals > 0]] += leading[totals > 0]
        np.add.at(ended, origin + following, between)
    work = (
        np.bincount(ends, x, total).astype(float) if x.ndim else _added_up(float(x), ended)
        for x in (flops, memory_bytes)
    )
    return Rounds(first_round, next(work), next(work), resumed), starts


def _next_starts(first: Ints, waits: Ints, limit: int) -> Ints:
    """For each site, the round of its node in which the site after it starts."""
    longest = int(waits.max(initial=0))
    if not longest or np.diff(first).max() < limit:
        return np.zeros_like(waits)
    if limit == 1:
        return _running_sums(first, waits)
    if waits.sum() == longest * np.count_nonzero(waits):  # they come and go in full batches
        return _running_sums(first, waits) // (longest * limit) * longest
    following = np.empty_like(waits)
    _take_turns(first, waits, limit, ring(longest), following)
    return following


def _running_sums(first: Ints, terms: Ints) -> Ints:
    """They begin again at each node."""
    sums = np.zeros(len(terms) + 1, np.int64)
    np.cumsum(terms, out=sums[1:])
    return sums[1:] - np.repeat(sums[first[:-1]], np.diff(first))


@plain_if_short(lambda first, waits, limit, ending, _: 2 * len(waits) + len(first) * len(ending))
@jit
def _take_turns(first: Ints, waits: Ints, limit: int, ending: Ints, following: Ints) -> None:
    for node in range(len(first) - 1):
        now, free = 0, limit
        for turn in range(len(ending)):
            ending[turn] = 0
        for site in range(first[node], first[node + 1]):
            now, free = started(waits[site], now, free, ending)
            following[site] = now


@jit
def started(waits: int, now: int, free: int, ending: Ints) -> tuple[int, int]:
    """The round, and the threads that are `free` in it, after a site that waits so often."""
    if waits:
        free -= 1
        ending[(now + waits) & len(ending) - 1] += 1
    while not free:
        now += 1
        free, ending[now & len(ending) - 1] = ending[now & len(ending) - 1], 0
    return now, free


def ring(longest: int) -> Ints:
    """For the number of sites that end in each of the coming rounds."""
    return np.zeros(1 << longest.bit_length(), np.int64)


def _added_up(term: float, counts: Ints) -> NDArray[np.float64]:
    """Sums of so many terms, rounded as they are on the actors, which add one after the other."""
    most = int(counts.max(initial=0))
    if not np.isfinite(term) or term.as_integer_ratio()[0] * most <= 1 << 53:
        return np.asarray(counts * term, float)
    sums, so_far = np.zeros(len(counts)), 0.0
    for done in range(0, most, _TERMS_AT_ONCE):
        running = np.cumsum(np.append(so_far, np.full(min(_TERMS_AT_ONCE, most - done), term)))
        here = (counts > done) & (counts <= done + _TERMS_AT_ONCE)
        sums[here], so_far = running[counts[here] - done], running[-1]
    return sums
