"""What a field needs of the memory that it lies in. A back end provides it."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.arrangement import Arrangement

Places = NDArray[np.int64]

ABREAST = 4  # the most sites in a tile of a message
LISTED = -1


class Tiles(NamedTuple):
    """Where a message has some sites of a field. In a tile they lie abreast, number by number.

    For each tile, `rows` has its place in the message, its count of sites, and its place in the
    field. That is `LISTED` unless it is full and its sites are adjacent; `listed` then has theirs.
    """

    rows: Places
    listed: Places

    @staticmethod
    def of(places: Places, firsts: Places, starts: Places) -> "Tiles":
        """By site: its place in the field, and where its tile `starts`. `firsts` begin a tile."""
        counts = np.diff(firsts, append=len(places))
        breaks = np.diff(places, prepend=0) != 1
        breaks[firsts] = False
        is_vector = (counts == ABREAST) & ~np.logical_or.reduceat(breaks, firsts)
        rows = np.column_stack(
            [starts[firsts], counts, np.where(is_vector, places[firsts], LISTED)]
        )
        return Tiles(rows, places[~np.repeat(is_vector, counts)])


class Buffer(abc.ABC):
    """Bytes that a back end's kernels can reach. Nothing else may assume that the host can.

    A *place* counts numbers of the given type, from `shift` numbers into the buffer.
    """

    __slots__ = ("address", "nbytes")
    address: int  # as kernels see it
    nbytes: int

    @abc.abstractmethod
    def take(self, dtype: np.dtype[Any], places: Places, shift: int = 0) -> NDArray[Any]:
        """A copy on the host of the numbers at `places`."""

    @abc.abstractmethod
    def put(self, dtype: np.dtype[Any], places: Places, values: Any, shift: int = 0) -> None:
        """Store numbers from the host."""

    @abc.abstractmethod
    def fill(self, byte: int) -> None: ...

    @abc.abstractmethod
    def copy_from(self, source: Self, nbytes: int) -> None: ...

    @abc.abstractmethod
    def scatter(
        self, dtype: np.dtype[Any], places: Places, source: Self, of: Places, shift: int, add: bool
    ) -> None:
        """Store or add the numbers at `of` in `source`, one after the other."""

    @abc.abstractmethod
    def copy_rows(self, order: Arrangement, slots: NDArray[Any], out: NDArray[Any]) -> None:
        """Fill `out[site, number]`, on the host, from these slots of a field."""

    @abc.abstractmethod
    def change(self, dtype: np.dtype[Any], action: Callable[[NDArray[Any]], None]) -> None:
        """Let `action` change all the numbers, as an array on the host."""

    @abc.abstractmethod
    def pack(
        self, width: int, tiles: Tiles, numbers: Places, message: NDArray[np.uint8], out: bool
    ) -> None:
        """Copy numbers of `width` bytes `out` to a message on the host, or in from one.

        `numbers` are the steps in the field from a site's first number.
        """


class Device(abc.ABC):
    """Where fields lie."""

    @abc.abstractmethod
    def vector_bytes(self) -> int:
        """The width that a new grid's layout is to suit."""

    @abc.abstractmethod
    def allocate(self, nbytes: int, room: int = 0) -> Buffer:
        """Zeros. `room` is more at the end, which may well stay untouched."""
