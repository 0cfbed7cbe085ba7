"""Second buffers, for the fields that a sweep cannot write in place."""

import weakref
from collections.abc import Collection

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
