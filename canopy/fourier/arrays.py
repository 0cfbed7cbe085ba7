"""Copy the held sites of a field to a complex array in C order, and back.

`View.copy_out` would take longer than the transform. These go through the field in the order of its
memory, a chunk at a time, and every chunk has its numbers in the same places.
"""

import functools
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.arrangement import Arrangement
from canopy.lattice.box import Ints
from canopy.lattice.domain import Domain
from canopy.lattice.view import View

_AT_ONCE = 1 << 14  # sites or numbers, which stay in the cache

_positions: weakref.WeakKeyDictionary[Domain, NDArray[np.int32]] = weakref.WeakKeyDictionary()


def copy_out(view: View, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The array has the held box's axes, and then one for the components."""
    storage, held = view.storage, view.domain.held
    rows = np.empty((held.size + 1, view.components.size), dtype)  # the last takes the padding
    sites = _as_items(rows)
    for positions, places, shift in _chunks(view):
        values = storage.buffer.take(storage.part_dtype, places, shift).view(view.dtype)
        sites[positions] = _as_items(values.astype(dtype, copy=False))
    return rows[:-1].reshape(*held.shape, rows.shape[1])


def copy_in(view: View, array: NDArray[Any]) -> None:
    """The inverse, for a field of the array's type. Padding gets some site's value."""
    storage = view.storage
    rows = np.ascontiguousarray(array).reshape(-1, view.components.size)
    storage.touch()
    for positions, places, shift in _chunks(view):
        values = rows.take(positions, axis=0, mode="clip").view(storage.part_dtype)
        storage.buffer.put(storage.part_dtype, places, values, shift)


def _as_items(rows: NDArray[Any]) -> NDArray[np.void]:
    """NumPy scatters single items much faster than short rows."""
    return rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]


def _chunks(view: View) -> Iterator[tuple[NDArray[np.int32], Ints, int]]:
    """For some slots: their sites' positions, and where their numbers lie after a shift."""
    storage, positions = view.storage, _positions_by_slot(view.domain)
    order = storage.arrangement
    places = _places(order, storage.parts, view.components.astype(np.int64).tobytes())
    for first in range(0, len(positions), len(places)):
        chunk = positions[first : first + len(places)]
        yield chunk, places[: len(chunk)], int(order.starts(first))


@functools.lru_cache(maxsize=16)
def _places(order: Arrangement, parts: int, components: bytes) -> Ints:
    """As `[slot, number]`, for a chunk of whole stretches."""
    numbers = np.add.outer(np.frombuffer(components, np.int64) * parts, np.arange(parts)).ravel()
    slots = np.arange(order.room(max(1, _AT_ONCE // len(numbers))))
    return np.asarray(np.add.outer(order.starts(slots), order.steps(numbers)))


def _positions_by_slot(domain: Domain) -> NDArray[np.int32]:
    """Each slot's place in the C order of the held box; for padding, the first beyond that."""
    if domain not in _positions:
        held, layout, done = domain.held, domain.layout, 0
        positions = np.full(layout.slots, held.size, np.int32)
        for slab in held.slabs(_AT_ONCE):
            slots = layout.slots_at(slab.coordinates()).ravel()
            positions[slots] = np.arange(done, done := done + slab.size)
        _positions[domain] = positions
    return _positions[domain]
