"""Where a file keeps its links, and how to fetch some of them without reading the rest."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from programs.formats.errors import Refusal
from programs.formats.gauge import su3
from programs.formats.gauge.sites import Coordinates, Indices, Lattice, batches, spelled, x_fastest

# The stored form of some sites, one a row.
Slab = NDArray[np.uint8]

# Mapped pages count as the process's memory, so only this many links are mapped at a time.
WINDOW_LINKS = 1 << 16


@dataclasses.dataclass(frozen=True)
class Storage:
    """One unbroken run of links, each of `rows` rows of three complex numbers."""

    lattice: Lattice
    offset: int
    precision: int
    byte_order: str = ">"
    rows: int = 3
    places: Callable[[Lattice, Coordinates], Indices] = x_fastest

    @property
    def dtype(self) -> np.dtype[np.complexfloating]:
        return np.dtype(f"{self.byte_order}c{self.precision // 4}")

    @property
    def link_bytes(self) -> int:
        return self.rows * 3 * self.dtype.itemsize

    @property
    def size(self) -> int:
        return math.prod(self.lattice) * 4 * self.link_bytes

    def require_size(self, available: int) -> None:
        """Refuse a file that has other than `size` bytes of links."""
        if available != self.size:
            cause = "is cut short" if available < self.size else "has extra bytes"
            raise Refusal(
                f"a {spelled(self.lattice)} lattice of {self.precision}-bit links takes "
                f"{self.size:,} bytes, but it has {available:,}. "
                f"The file {cause}, or its header is wrong."
            )

    def slabs(self, file: BinaryIO, share: range) -> Iterator[tuple[Indices, Slab]]:
        """The numbers and the stored bytes of the sites in `share`."""
        size = 4 * self.link_bytes
        for numbers in batches(share):
            stored = read_exactly(file, self.offset + int(numbers[0]) * size, len(numbers) * size)
            yield numbers, np.frombuffer(stored, np.uint8).reshape(-1, size)

    def links(self, file: BinaryIO, sites: Coordinates) -> su3.Links:
        """The links of `sites`, with shape (sites, 4, 3, 3)."""
        places = self.places(self.lattice, sites).ravel()
        links = np.empty((len(places), 3, 3), np.complex128)
        order = np.argsort(places, kind="stable")
        ascending = places[order]
        start = 0
        while start < len(places):
            stop = int(np.searchsorted(ascending, ascending[start] + WINDOW_LINKS))
            links[order[start:stop]] = self._from_one_window(file, ascending[start:stop])
            start = stop
        return links.reshape(-1, 4, 3, 3)

    def _from_one_window(self, file: BinaryIO, ascending: Indices) -> NDArray[np.complexfloating]:
        first, last = int(ascending[0]), int(ascending[-1])
        offset = self.offset + first * self.link_bytes
        window = np.memmap(file, np.uint8, "r", offset, (last + 1 - first, self.link_bytes))
        stored = np.asarray(window).take(ascending - first, axis=0)
        rows = stored.view(self.dtype).reshape(-1, self.rows, 3)
        if self.rows == 3:
            return rows
        links = np.empty((len(rows), 3, 3), np.complex128)
        links[:, :2] = rows
        links[:, 2] = su3.third_row(links[:, 0].T, links[:, 1].T).T
        return links


def starts_unitary(
    file: BinaryIO, offset: int, dtype: np.dtype[np.complexfloating], shape: tuple[int, int]
) -> bool:
    """Whether the first site has unitary links when read so. Settles what headers leave open."""
    size = 4 * math.prod(shape) * dtype.itemsize
    file.seek(offset)
    stored = file.read(size)
    if len(stored) < size:
        return False
    links = np.frombuffer(stored, dtype).reshape(4, *shape)
    return su3.has_orthonormal_rows(links.astype(np.complex128))


def read_exactly(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    stored = file.read(size)
    if len(stored) < size:
        raise Refusal(f"it is cut short at byte {offset + len(stored):,}.")
    return stored
