"""The runtime's side of a field: some components of a storage, and copies of them in and out."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.base.interrupts import uninterrupted
from canopy.lattice import memory, values
from canopy.lattice.box import Box, Ints, unravel
from canopy.lattice.storage import Storage

_ASSIGNED = "The assigned value"


class View:
    """Some components of a storage, at every site: the runtime's side of a field.

    `components` has the shape of one site's value, and numbers each element in the storage.
    """

    __slots__ = (
        "components",
        "domain",
        "dtype",
        "nbytes",
        "scalar",
        "shape",
        "signature",
        "storage",
    )

    def __init__(self, storage: Storage, components: NDArray[np.int64] | None = None) -> None:
        """With no `components` it is all of them, in a row."""
        components = np.arange(storage.components) if components is None else components
        self.storage, self.domain, self.components = storage, storage.domain, components
        self.shape: tuple[int, ...] = components.shape
        self.dtype = storage.dtype
        self.nbytes = components.size * storage.dtype.itemsize  # of one site's value
        self.scalar = None if components.ndim else int(components)  # quicker to index with
        # Two views with one signature can stand in for each other in compiled code.
        outside = storage.outside.tobytes(), storage.arrangement.planes
        self.signature = self.domain, self.dtype, outside, self.shape, components.tobytes()

    def part(self, components: NDArray[np.int64]) -> "View":
        return View(self.storage, components)

    def is_same(self, other: "View") -> bool:
        return self.storage is other.storage and self.signature == other.signature

    def identity(self) -> int:
        """The same on every rank."""
        return hash((self.storage.serial, *self.components.ravel().tolist()))

    def outside(self) -> NDArray[Any]:
        return np.array(self.storage.outside[self.components])

    def slabs(self, box: Box) -> Iterator[Box]:
        return values.slabs(box, self.shape)

    def get(self, slab: Box) -> NDArray[Any]:
        """The values in one of the `slabs` of the held sites."""
        found = self.storage.get(self._slots(slab), self.components)
        return found.transpose(np.argsort(self._axes()))

    def put(self, slab: Box, piece: NDArray[Any]) -> None:
        self.storage.put(self._slots(slab), self.components, piece.transpose(self._axes()))

    def rows(self, indices: Ints) -> NDArray[Any]:
        """The values of the held sites with these C-order indices."""
        rows = self.empty(line := Box((0,), indices.shape))
        for part in self.slabs(line):
            slots = self._slots_of(indices[part.slices])
            rows[part.slices] = self.storage.get(slots, self.components)
        return rows

    def put_rows(self, indices: Ints, rows: NDArray[Any]) -> None:
        for part in self.slabs(Box((0,), indices.shape)):
            slots = self._slots_of(indices[part.slices])
            self.storage.put(slots, self.components, rows[part.slices])

    def empty(self, box: Box) -> NDArray[Any]:
        memory.check_room(math.prod(box.shape) * self.nbytes, "The fields and a copy of one")
        return np.empty(box.shape + self.shape, self.dtype)

    def copy_out(self, box: Box) -> NDArray[Any]:
        """The values in any part of the held box."""
        array = self.empty(box)
        for slab in self.slabs(box):
            array[slab.within(box)] = self.get(slab)
        return array

    def held_pieces(self, order: str) -> Iterator[tuple[tuple[slice, ...], NDArray[Any]]]:
        """The held sites as boxes. Those among other ranks' are runs along the fastest axis."""
        held, owned = self.domain.held, self.domain.owned
        slabs = self.slabs(held) if order == "C" else map(Box.reversed, self.slabs(held.reversed()))
        for slab in slabs:
            if owned is None or (mask := owned[slab.within(held)]).all():
                yield slab.slices, self.copy_out(slab)
            elif mask.any():
                piece = self.copy_out(slab)
                for where, within in slab.runs(mask, order):
                    yield where, piece[within]

    def copy_in(self, source: values.WholeGrid) -> None:
        """Fill the held sites. A function that fails may leave some filled; `assign` never does."""
        for slab, piece in self._pieces(source, self.domain.held):
            self.put(slab, piece)

    def whole(self) -> NDArray[Any]:
        """The values at all sites, whoever holds them. It is collective."""
        domain, world = self.domain, self.domain.world
        with world.in_one_piece():
            fault = "The ranks call to_numpy() on different fields."
            world.require_same("field.to_numpy()", self.identity(), fault)
            array = self.empty(domain.geometry.box)
            for rank in range(world.size):
                (self._share_box if domain.has_boxes else self._share_rows)(rank, array)
        return array

    def check_assignable(self, source: values.WholeGrid) -> None:
        """Raise what `copy_in` would at the grid's first site, whoever holds it."""
        list(self._pieces(source, Box((0,) * self.domain.ndim, (1,) * self.domain.ndim)))

    def assign(self, source: values.WholeGrid) -> None:
        """Fill the held sites of all ranks, or else change nothing. It is collective."""
        storage, staged = self.storage, None
        with self.domain.world.together("field.assign()"):
            if callable(source):  # it may fail halfway, or look at the old values
                staged = storage.blank()
                if np.unique(self.components).size < storage.components:
                    staged.buffer.copy_from(storage.buffer, storage.nbytes)
                View(staged, self.components).copy_in(source)
            else:
                source = values.numbers(source, _ASSIGNED)
                self.check_assignable(source)
        with uninterrupted():
            if staged is None:
                self.copy_in(source)
            else:
                storage.adopt(staged.buffer)

    def _share_box(self, rank: int, array: NDArray[Any]) -> None:
        world = self.domain.world
        for slab in self.slabs(self.domain.held_by(rank)):
            piece = self.get(slab) if rank == world.rank else array[slab.slices]
            piece = np.ascontiguousarray(piece)
            world.broadcast(piece, rank)
            array[slab.slices] = piece

    def _share_rows(self, rank: int, array: NDArray[Any]) -> None:
        world, theirs = self.domain.world, self.domain.partition.indices(rank)
        rows = array.reshape(self.domain.size, *self.shape)
        for part in self.slabs(Box((0,), theirs.shape)):
            indices = theirs[part.slices]
            piece = self.rows(indices) if rank == world.rank else rows[indices]
            world.broadcast(piece, rank)
            rows[indices] = piece

    def _pieces(self, source: values.WholeGrid, box: Box) -> Iterator[tuple[Box, NDArray[Any]]]:
        for slab, piece in values.pieces(source, self.domain.shape, self.shape, box, _ASSIGNED):
            values.check_kind(piece.dtype, self.dtype, _ASSIGNED)
            yield slab, piece

    def _axes(self) -> list[int]:
        """Those of a slab's values, in the order in which a copy is kindest to the cache."""
        ndim = self.domain.ndim
        return [*self.domain.layout.axes, *range(ndim, ndim + len(self.shape))]

    def _slots(self, slab: Box) -> NDArray[np.int64]:
        """With the layout's order of the axes, and shaped to broadcast against the components."""
        layout = self.domain.layout
        slots = layout.slots_at(tuple(x.transpose(layout.axes) for x in slab.coordinates()))
        return slots.reshape(slots.shape + (1,) * len(self.shape))

    def _slots_of(self, indices: Ints) -> Ints:
        slots = self.domain.layout.slots_at(unravel(indices, self.domain.shape))
        return slots.reshape(slots.shape + (1,) * len(self.shape))
