"""How early each access can leave, if it waits only for the replies that it needs.

What needs no reply is in *wave* 0. All else is one wave after the latest reply that it needs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import Schedule, jit, plain_if_short
from canopy.lattice.box import Ints
from canopy.schedule.accesses import Accesses, Amounts, Rounds
from canopy.task.demands import Pattern


class Made(NamedTuple):
    """Remote accesses, each as one `call` in a stretch of `kinds` that has all of its site's."""

    kinds: Ints  # -1 for none
    place: Ints
    first: Ints  # where that stretch begins
    call: Ints


class Needs:
    """The `after` of some patterns' accesses, as tables. A *kind* is an access's number in them."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        rows = [x for pattern in patterns for x in enumerate(pattern.accesses)]
        self._position = np.array([position for position, _ in rows], np.int64)
        self._first = np.cumsum([0, *(len(access.after) for _, access in rows)])
        self._after = np.array([x for _, access in rows for x in access.after], np.int64)

    def made(self, kind: Ints, place: Ints) -> Made:
        """For sites that follow the patterns."""
        return Made(np.arange(len(self._position)), place, kind - self._position[kind], kind)

    def __bool__(self) -> bool:
        return bool(self._after.size)

    def waves(self, made: Made, transfer: Ints) -> NDArray[np.int32]:
        """Each transfer's wave, given that of each remote access.

        A site's accesses come in the order of its calls, and a transfer's before any that need it.
        One that only shares the block of another has `~transfer`, and does not hold that up.
        """
        _, first, row = np.unique(made.place, return_index=True, return_inverse=True)
        shape = len(first), self._position.max() + 1
        wave = np.zeros(transfer.max(initial=-1) + 1, np.int32)
        tables = made.first[first], np.zeros(shape, np.int32), np.full(shape, -1)
        given = made.kinds, self._position, self._first, self._after
        _fill(wave, made.call, row, transfer, *given, *tables)
        return wave


@plain_if_short(lambda wave, call, row, transfer, kinds, *_: 2 * len(call) * len(kinds))
@jit
def _fill(
    wave: NDArray[np.int32],
    call: Ints,
    row: Ints,
    transfer: Ints,
    kinds: Ints,
    position: Ints,
    first: Ints,
    after: Ints,
    passed: Ints,
    earliest: NDArray[np.int32],
    carrier: Ints,
) -> None:
    """A local read has no `carrier`, but what needs it must still wait for what it needed.

    What needs a read in a loop waits for all of its trips so far.
    """
    for access in range(len(call)):
        site, own = row[access], 0
        for kind in kinds[passed[site] : call[access] + 1]:
            if kind < 0:
                continue
            own, column = 0, position[kind]
            for read in after[first[kind] : first[kind + 1]]:
                sent = carrier[site, read]
                own = max(own, earliest[site, read], 0 if sent < 0 else wave[sent] + 1)
            sent, carrier[site, column] = carrier[site, column], -1
            earliest[site, column] = max(
                own, earliest[site, column], 0 if sent < 0 else wave[sent] + 1
            )
        passed[site] = call[access] + 1
        sent = transfer[access]
        carrier[site, position[kinds[call[access]]]] = max(sent, ~sent)
        if sent >= 0:
            wave[sent] = max(wave[sent], own)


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
    flops: Amounts,
    memory_bytes: Amounts,
) -> tuple[Rounds, Accesses]:
    """Give each wave a round of its own, where all accesses were in their node's first round.

    Each access has its `wave`, and its site's `place` and work. A site ends with its last reply.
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
        np.bincount(ends, np.broadcast_to(flops, place.shape)[last], total).astype(float),
        np.bincount(ends, np.broadcast_to(memory_bytes, place.shape)[last], total).astype(float),
        np.cumsum(np.bincount(begins + 1, minlength=total) - ending) + ending,
    )
    work.flops[first[busy]] = merged.flops[merged.first[busy]]
    work.memory_bytes[first[busy]] = merged.memory_bytes[merged.first[busy]]
    return work, accesses._replace(round=first[node] + wave)
