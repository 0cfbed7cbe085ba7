"""Second buffers, for the fields that a sweep cannot write in place."""

import weakref
from collections.abc import Collection, Sequence

import numpy as np

from canopy.backends.interface import Launch
from canopy.base.hardware import end_allowance
from canopy.ir.analysis import Analysis
from canopy.lattice.box import Ints
from canopy.lattice.sets import Sites
from canopy.lattice.storage import Storage


class Spares:
    """Lends second buffers to a job's fields.

    A spare stays with its field until another of the same size and arrangement needs it, so there
    are few. A wavefront counts on a slot's being the same bytes of a buffer, whoever has that.
    """

    def __init__(self) -> None:
        self.holders: weakref.WeakSet[Storage] = weakref.WeakSet()

    def provide(self, storage: Storage, written: Collection[Storage]) -> None:
        """Give a field a spare, and take none from those that are `written` with it."""
        size = storage.buffer.nbytes
        for other in self.holders:
            fits = other.spare is not None and other.spare.nbytes == size
            if fits and other.arrangement == storage.arrangement and other not in written:
                storage.spare, other.spare = other.spare, None
                break
        else:
            storage.spare = storage.domain.scope.device.allocate(
                storage.nbytes, size - storage.nbytes
            )
        self.holders.add(storage)

    def free(self) -> None:
        for storage in self.holders:
            storage.spare = None


class Spared(dict[int, Ints | None]):
    """By slot, the fields whose spares a kernel writes to.

    Each has the numbers that it writes there, or None if the two buffers are to be swapped. These
    are the new values, except in the fields that are `backed_up`. Those are written in place, by a
    kernel that may fail, and the spare gets their old values while they are in the cache anyway.
    """

    def __init__(
        self,
        spares: Spares,
        analysis: Analysis,
        sites: Sites,
        written: list[int],
        uncontested: Collection[int],
    ) -> None:
        self._spares, self._written = spares, written
        for slot in sorted({*written} - {*(() if analysis.program.fails else uncontested)}):
            is_whole = analysis.stores_whole(slot) and sites.size == sites.domain.size
            self[slot] = None if is_whole else np.array(analysis.stores[slot])
        self.backed_up = [x for x in self if x in uncontested and self[x] is not None]

    def provide(self, storages: Sequence[Storage]) -> None:
        for slot in self:
            storage = storages[slot]
            if storage.spare is None or storage.spare.nbytes != storage.buffer.nbytes:
                self._spares.provide(storage, [storages[x] for x in self])

    def get_ready(self, storages: Sequence[Storage], launch: Launch) -> None:
        """Allocate the spares and load the code that copies back, ahead of the first sweep."""
        self.provide(storages)
        for slot, numbers in self.items():
            if numbers is not None and slot not in self.backed_up:
                end_allowance(__name__)
                launch.copy_back(storages[slot], numbers[:0])

    def commit(self, storages: Sequence[Storage], launch: Launch) -> None:
        for slot, numbers in self.items():
            storage = storages[slot]
            if numbers is None:
                assert storage.spare is not None
                storage.buffer, storage.spare = storage.spare, storage.buffer
            elif slot not in self.backed_up:
                launch.copy_back(storage, numbers)
        for slot in self._written:
            storages[slot].touch()

    def restore(self, storages: Sequence[Storage], launch: Launch) -> None:
        """In place of `commit`, after a run that has failed."""
        for slot, numbers in self.items():
            if numbers is not None and slot in self.backed_up:
                launch.copy_back(storages[slot], numbers)
