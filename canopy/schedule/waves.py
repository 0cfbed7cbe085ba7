"""How early each access can leave, if it waits only for the replies that it needs.

What needs no reply is in *wave* 0. All else is one wave after the latest reply that it needs.
"""

from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import Schedule, jit, plain_if_short
from canopy.lattice.box import Ints
from canopy.schedule.accesses import Accesses, Rounds
from canopy.task.demands import Pattern


class Needs:
    """The `after` of some patterns' accesses, as tables. A *kind* is an access's number in them."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        rows = [x for pattern in patterns for x in enumerate(pattern.accesses)]
        self._position = np.array([position for position, _ in rows], np.int64)
        self._first = np.cumsum([0, *(len(access.after) for _, access in rows)])
        self._after = np.array([x for _, access in rows for x in access.after], np.int64)

    def __bool__(self) -> bool:
        return bool(self._after.size)

    def waves(self, kind: Ints, place: Ints, transfer: Ints) -> NDArray[np.int32]:
        """Each transfer's wave, from the kind, the site and the transfer of each remote access.

        A site's accesses come in the order of its calls, and a transfer's before any that need it.
        """
        sites, row = np.unique(place, return_inverse=True)
        shape = len(sites), self._position.max() + 1
        wave = np.zeros(transfer.max(initial=-1) + 1, np.int32)
        tables = np.zeros(len(sites), np.int64), np.zeros(shape, np.int32), np.full(shape, -1)
        _fill(wave, kind, row, transfer, self._position, self._first, self._after, *tables)
        return wave


@plain_if_short(
    lambda wave, kind, row, transfer, position, first, after, passed, *_: (
        2 * len(kind) + len(passed) * (len(position) + len(after))
    )
)
@jit
def _fill(
    wave: NDArray[np.int32],
    kind: Ints,
    row: Ints,
    transfer: Ints,
    position: Ints,
    first: Ints,
    after: Ints,
    passed: Ints,
    earliest: NDArray[np.int32],
    carrier: Ints,
) -> None:
    """A local read has no `carrier`, but what needs it must still wait for what it needed."""
    for access in range(len(kind)):
        site, own = row[access], position[kind[access]]
        for call in range(passed[site], own + 1):
            number = kind[access] - own + call
            for read in after[first[number] : first[number + 1]]:
                sent = carrier[site, read]
                arrived = earliest[site, read] if sent < 0 else wave[sent] + 1
                earliest[site, call] = max(earliest[site, call], arrived)
        passed[site], carrier[site, own] = own + 1, transfer[access]
        wave[transfer[access]] = max(wave[transfer[access]], earliest[site, own])


def by_round(schedule: Schedule) -> Schedule:
    """The schedule with each round taken to need the one before it."""
    first = schedule.first_round
    own = np.arange(first[-1]) - np.repeat(first[:-1], np.diff(first))
    wave = np.repeat(own, np.diff(schedule.first_transfer))
    return attrs.evolve(schedule, wave=wave.astype(np.int32))


def same_transfers(one: Schedule, other: Schedule) -> bool:
    names = "first_round", "first_transfer", "peer", "blocks", "is_write"
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in names)


def in_rounds(
    merged: Rounds,
    accesses: Accesses,
    wave: NDArray[np.int32],
    place: Ints,
    flops: NDArray[np.float64],
    memory_bytes: float,
) -> tuple[Rounds, Accesses]:
    """Give each wave a round of its own, where all accesses were in their node's first round.

    Each access has its `wave`, and its site's `place` and `flops`. A site ends with its last reply.
    """
    reads = np.flatnonzero(~accesses.is_write)
    reads = reads[np.lexsort((wave[reads], place[reads]))]
    last = reads[np.diff(place[reads], append=-1) != 0]  # one for each site that waits
    node = np.searchsorted(merged.first, accesses.round, "right") - 1
    counts = np.minimum(np.diff(merged.first), 1)
    busy = np.flatnonzero(counts)
    np.maximum.at(counts, node[last], wave[last] + 2)
    first = np.append(0, np.cumsum(counts))
    begins, total = first[node[last]], first[-1]
    ends = begins + wave[last] + 1
    ending = np.bincount(ends, minlength=total)
    work = Rounds(
        first,
        np.bincount(ends, flops[last], total).astype(float),
        ending.astype(float) * memory_bytes,
        np.cumsum(np.bincount(begins + 1, minlength=total) - ending) + ending,
    )
    work.flops[first[busy]] = merged.flops[merged.first[busy]]
    work.memory_bytes[first[busy]] = merged.memory_bytes[merged.first[busy]]
    return work, accesses._replace(round=first[node] + wave)
