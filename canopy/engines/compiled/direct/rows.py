"""Copies of fields in C order, in which a kernel finds a site by its index alone."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.lattice import memory
from canopy.lattice.box import Ints, unique
from canopy.lattice.domain import Domain
from canopy.lattice.ghosts import Ghosts
from canopy.lattice.storage import Storage

_AT_ONCE = 1 << 15  # sites

_slots: weakref.WeakKeyDictionary[Domain, NDArray[np.int32]] = weakref.WeakKeyDictionary()


def held_slots(domain: Domain) -> NDArray[np.int32]:
    """By position."""
    if domain not in _slots:
        held = domain.held
        slots = np.empty(held.shape, np.int32)
        for slab in held.slabs(_AT_ONCE):
            slots[slab.within(held)] = domain.layout.slots_at(slab.coordinates())
        _slots[domain] = slots.ravel()
    return _slots[domain]


def copy_rows(
    storage: Storage, slots: NDArray[Any], out: NDArray[Any] | None = None
) -> NDArray[Any]:
    """The real numbers in these slots, as `[site, number]`."""
    order, dtype = storage.arrangement, storage.part_dtype
    out = np.empty((len(slots), order.numbers), dtype) if out is None else out
    storage.buffer.copy_rows(order, slots, out)
    return out


def _blank(storage: Storage, sites: int, outside: int) -> NDArray[Any]:
    """Rows for so many sites, after some that have what lies past an open edge."""
    nbytes = (outside + sites) * storage.site_bytes
    memory.check_room(nbytes, "The fields, and a copy of one that is read at computed addresses")
    rows = memory.allocate(nbytes).view(storage.part_dtype)
    rows = rows.reshape(outside + sites, storage.arrangement.numbers)
    rows[:outside] = storage.outside.view(storage.part_dtype)
    return rows


class Copies:
    """The rows of a job's fields in one process. Each is made again when its field has changed."""

    def __init__(self) -> None:
        self._rows: weakref.WeakKeyDictionary[Storage, tuple[int, NDArray[Any]]] = (
            weakref.WeakKeyDictionary()
        )

    def tables(self, storage: Storage) -> tuple[NDArray[Any], ...]:
        known = self._rows.pop(storage) if storage in self._rows else None  # in case of Ctrl-C
        stamp, rows = known or (-1, _blank(storage, storage.domain.size, 1))
        if stamp != storage.stamp:
            copy_rows(storage, held_slots(storage.domain), rows[1:])
        self._rows[storage] = storage.stamp, rows
        return (rows,)


class RankRows:
    """One field's rows on a rank: those of its own sites, and of any others that it is given.

    The directory takes memory only for the pages that are used.
    """

    def __init__(self, storage: Storage, ghosts: Ghosts | None = None) -> None:
        domain = storage.domain
        indices = domain.partition.indices(domain.world.rank)
        self._slots: NDArray[Any] = held_slots(domain)
        if domain.owned is not None:
            self._slots = self._slots[domain.owned.ravel()]
        if ghosts is not None:
            theirs, slots = ghosts.copies(domain)
            indices, self._slots = np.append(indices, theirs), np.append(self._slots, slots)
        self._rows = _blank(storage, len(indices), 2)
        self._directory = np.zeros(domain.size + 1, np.int32)
        self._directory[0], self._directory[indices + 1] = 1, np.arange(2, len(self._rows))

    @property
    def tables(self) -> tuple[NDArray[Any], ...]:
        return self._rows, self._directory

    def refresh(self, storage: Storage) -> "RankRows":
        copy_rows(storage, self._slots, self._rows[2 : 2 + len(self._slots)])
        return self

    def missing(self, indices: Ints) -> Ints:
        return unique(indices[self._directory[indices + 1] == 0])

    def add(self, indices: Ints, rows: NDArray[Any]) -> None:
        self._directory[indices + 1] = len(self._rows) + np.arange(len(indices))
        self._rows = np.concatenate([self._rows, rows])
