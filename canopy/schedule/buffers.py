"""Under `buffer_bytes`: cut the transfers that are too long."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import Schedule
from canopy.lattice import memory
from canopy.lattice.box import Ints, ranges

_BYTES_A_PIECE = 128  # of the host's memory


def pieces(payload: Ints, blocks: NDArray[Any], most: int) -> tuple[Ints, Ints, Ints]:
    """Which transfer each piece is of, and where in that one's payload it starts and stops.

    A piece has as many whole blocks of the transfer's mean size as fit. If none does, it is full.
    """
    long, counts = np.flatnonzero(payload > most), np.ones(len(payload), np.int64)
    size = -(-payload[long] // np.maximum(blocks[long], 1))
    room = np.where(size <= most, most - most % size, most)
    cuts = (payload[long] - 1) // room
    counts[long] += cuts
    remedy = "Use a larger buffer_bytes."
    memory.check_fits(_BYTES_A_PIECE * int(counts.sum()), "Timing so many transfers", remedy)
    whole = np.repeat(np.arange(len(counts)), counts)
    start, stop = np.zeros_like(whole), payload[whole]
    before = np.repeat(long, cuts) + np.arange(cuts.sum())  # the piece before each cut
    start[before + 1] = stop[before] = ranges(np.ones_like(cuts), cuts) * np.repeat(room, cuts)
    return whole, start, stop


def within(schedule: Schedule, most: int) -> Schedule:
    """A block counts in the piece in which it ends."""
    if schedule.payload.max(initial=0) <= most:
        return schedule
    whole, start, stop = pieces(schedule.payload, schedule.blocks, most)
    before = np.flatnonzero(start[1:])  # the piece before each cut
    cut, payload = stop[before], schedule.payload[whole[before]]

    def share(column: NDArray[Any]) -> NDArray[Any]:
        parts = column[whole]
        parts[before] = so_far = parts[before] * cut // payload
        parts[before + 1] -= so_far
        return np.asarray(parts)

    forwarded = schedule.forwarded
    return attrs.evolve(
        schedule,
        first_transfer=np.append(np.flatnonzero(start == 0), len(whole))[schedule.first_transfer],
        peer=schedule.peer[whole],
        blocks=share(schedule.blocks),
        payload=stop - start,
        is_write=schedule.is_write[whole],
        addresses=share(schedule.addresses),
        wave=schedule.wave[whole],
        leg=None if schedule.leg is None else schedule.leg[whole],
        forwarded=None if forwarded is None else share(forwarded),
    )
