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
    size = np.maximum(1, -(-payload // np.maximum(blocks, 1)))
    room = np.where(size <= most, most - most % size, most)
    counts = np.where(payload <= most, 1, -(-payload // room))
    remedy = "Use a larger buffer_bytes."
    memory.check_fits(_BYTES_A_PIECE * int(counts.sum()), "Timing so many transfers", remedy)
    whole = np.repeat(np.arange(len(counts)), counts)
    start = ranges(np.zeros_like(counts), counts) * room[whole]
    is_last = np.diff(whole, append=-1) != 0
    return whole, start, np.where(is_last, payload[whole], start + room[whole])


def within(schedule: Schedule, most: int) -> Schedule:
    """A block counts in the piece in which it ends."""
    if schedule.payload.max(initial=0) <= most:
        return schedule
    whole, start, stop = pieces(schedule.payload, schedule.blocks, most)
    payload = schedule.payload[whole]

    def share(column: NDArray[Any]) -> Ints:
        if not column.any():
            return np.zeros(len(whole), np.int64)
        total = column[whole].astype(np.int64)
        before, after = (total * x // np.maximum(payload, 1) for x in (start, stop))
        return np.asarray(np.where(stop == payload, total, after) - before)

    forwarded = schedule.forwarded
    return attrs.evolve(
        schedule,
        first_transfer=np.searchsorted(whole, schedule.first_transfer),
        peer=schedule.peer[whole],
        blocks=share(schedule.blocks).astype(np.int32),
        payload=stop - start,
        is_write=schedule.is_write[whole],
        addresses=share(schedule.addresses).astype(np.int32),
        wave=schedule.wave[whole],
        leg=None if schedule.leg is None else schedule.leg[whole],
        forwarded=None if forwarded is None else share(forwarded),
    )
