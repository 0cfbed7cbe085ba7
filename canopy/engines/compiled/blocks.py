"""The remote values that a rank needs, and the transfers in which they come."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.box import Ints
from canopy.lattice.domain import Domain
from canopy.lattice.storage import Storage
from canopy.task.demands import Part

# In place of a transfer: another block fills the same ghost, or none has to; a kept copy does.
SHARED, HELD = -1, -2

Piece = tuple[Part, Ints, Ints]  # the indices and the transfers of some values of a part


class Blocks(NamedTuple):
    """Remote values. Those with one owner and one `transfer` make up one message's size."""

    parts: list[Part]
    part: Ints
    site: Ints  # its index in C order
    transfer: Ints

    def sites(self, storages: Sequence[Storage]) -> list[tuple[Domain, Ints]]:
        domains = (storages[part.slot].domain for part in self.parts)
        return [(domain, self.site[self.part == number]) for number, domain in enumerate(domains)]

    def only(self, chosen: NDArray[Any]) -> "Blocks":
        return Blocks(self.parts, self.part[chosen], self.site[chosen], self.transfer[chosen])

    @staticmethod
    def joined(pieces: Sequence[Piece]) -> "Blocks":
        """A part may repeat."""
        parts, none = list(dict.fromkeys(piece[0] for piece in pieces)), np.empty(0, np.int64)
        rows = [(np.full(len(index), parts.index(x)), index, turn) for x, index, turn in pieces]
        return Blocks(parts, *map(np.concatenate, zip((none,) * 3, *rows, strict=True)))
