"""List the memory that a wavefront is about to need, for all of its kernels to prefetch.

Left to themselves, the first sweep would wait for main memory, and the later ones would leave it
idle. A core can await only so many lines at once, so the requests are spread over all the work.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.backends.cpu.addressing import FieldLayout
from canopy.backends.cpu.code import Code
from canopy.backends.cpu.dependences import stretches
from canopy.backends.cpu.prefetching import PIECE, pieces
from canopy.backends.cpu.tables import Tables
from canopy.lattice.box import Ints, ranges

RETAINED_BYTES = 1 << 23  # after so much other traffic, a line may have left the cache
_LEAD = 64  # addresses by which a request comes before its chunk
_HASTE = 0.85  # the share of the mean gap between two requests, so that a busy stretch is caught up
_BUFFER, _CALL = 29, 40  # the lowest bits of these in a need, whose last are the piece


class Stream(NamedTuple):
    """A sweep's use of a buffer: these numbers, at an address of its tables or at the site."""

    buffer: int
    field: FieldLayout
    address: int | None
    numbers: Sequence[int]


class Demand(NamedTuple):
    """All that one sweep needs from memory."""

    code: Code
    tables: Tables
    streams: Sequence[Stream]


class Feed:
    """The addresses that each chunk of an interleaving is to prefetch. It changes no result."""

    def __init__(self, sweeps: Sequence[Demand], calls: NDArray[np.int32]) -> None:
        """`calls` is the interleaving's."""
        vectors = [_vectors(x.tables) for x in sweeps]
        order = np.lexsort(calls.T[::-1])  # each chunk's call, sweep after sweep

        def before_each(per_vector: Sequence[int]) -> Ints:
            amounts = np.zeros(len(order) + 1, np.int64)
            amounts[order + 1] = np.concatenate(list(map(np.multiply, vectors, per_vector)))
            return np.cumsum(amounts)

        entries = before_each([pieces(x.code.analysis) for x in sweeps])
        traffic = before_each([x.code.nbytes for x in sweeps])
        when = np.split(order, np.cumsum(list(map(len, vectors)))[:-1])
        needs = np.concatenate(list(_needs(sweeps, when, traffic)))
        needs.sort()
        gap = max(1, _HASTE * entries[-1] / len(needs))
        even = (gap * np.arange(len(needs))).astype(np.int64)
        place = entries.take(needs >> _CALL, mode="clip") - _LEAD - even
        np.minimum.accumulate(place[::-1], out=place[::-1])
        place += even
        late = np.searchsorted(place, 0)  # these are needed before they could be asked for
        self._list, self._buffers = np.zeros(entries[-1], np.int64), np.zeros(entries[-1], np.int16)
        self._list[place[late:]] = needs[late:] % (1 << _BUFFER) * PIECE
        self._buffers[place[late:]] = needs[late:] % (1 << _CALL) >> _BUFFER
        self._bases: list[int] = [0]
        self.starts = [self._list.ctypes.data + 8 * entries[x] for x in when]  # by sweep and chunk

    def aim(self, addresses: list[int]) -> None:
        """At the buffers with these addresses."""
        bases = [self._list.ctypes.data, *addresses]  # the first is for the idle entries
        if bases != self._bases:
            self._list += np.subtract(bases, self._bases)[self._buffers]
            self._bases = bases


class NoFeed:
    """One that asks for nothing. It serves a pass that may well never be repeated."""

    def __init__(self, sweeps: Sequence[Demand]) -> None:
        most = max(_vectors(x.tables).max() * pieces(x.code.analysis) for x in sweeps)
        self._list = np.empty(most, np.int64)
        self._list[:] = address = self._list.ctypes.data
        self.starts = [np.full(len(x.tables.chunks), address) for x in sweeps]

    def aim(self, addresses: list[int]) -> None:
        pass


def _vectors(tables: Tables) -> Ints:
    """In each chunk."""
    return np.add.reduceat(tables.runs[:, 1], tables.chunks[:-1], dtype=np.int64)


def _needs(sweeps: Sequence[Demand], when: Sequence[Ints], traffic: Ints) -> Iterator[Ints]:
    """For each plane of a buffer: the pieces that a call lacks, as numbers that sort by call."""
    touches, found = defaultdict(list), functools.cache(stretches)
    for (code, tables, used), calls in zip(sweeps, when, strict=True):
        for buffer, field, address, numbers in used:
            chunk, start, stop = found(tables, code.lanes, address)
            first = start // field.order.lanes
            counts = (stop - 1) // field.order.lanes - first + 1
            keys = ranges(first, counts) * len(traffic) + np.repeat(calls[chunk], counts)
            for plane in set(map(field.order.plane_of, numbers)):
                touches[buffer, plane, field.order, field.dtype.itemsize].append(keys)
    for (buffer, plane, order, size), keys in touches.items():
        group, call = np.divmod(np.sort(np.concatenate(keys)), len(traffic))
        is_new = np.r_[True, (np.diff(group) != 0) | (np.diff(traffic[call]) > RETAINED_BYTES)]
        start = order.starts(group[is_new] * order.lanes) + plane * order.groups * order.group_step
        first, stop = (-(-x * size // PIECE) for x in (start, start + order.group_step))
        owner = call[is_new] << _CALL | (buffer + 1) << _BUFFER
        yield ranges(owner + first, stop - first)
