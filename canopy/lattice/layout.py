"""Where each site lies in memory.

A box is cut into as many equal sub-boxes as a vector has single-precision lanes. A *block* holds
the sites at the same place in every sub-box, so the neighbours of a block are another whole block,
with its lanes permuted at the sub-boxes' edges. A site's *slot* is `block * lanes + lane`. Even
blocks are stored before odd ones, so a sweep over one parity streams through half of a field.

Doubles fill a vector with half of a block. The sub-boxes take turns between the halves, so that the
neighbours of a half also lie in one vector.

A long line is first cut into *tiles*, and each tile into sub-boxes. Its reads are often irregular
but near, as in a banded matrix, and the lanes of a block then share what they read in the cache.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.box import Box, Coordinates
from canopy.lattice.partition import factorizations

_TILE_BLOCKS = 32
_FEWEST_TILES = 32  # so that padding the last one costs little


class Layout:
    """The slots of the sites in `box`, which are all that this process holds of a grid."""

    def __init__(self, box: Box, vector_bytes: int) -> None:
        self.box = box
        self.lanes = vector_bytes // 4
        shape = tuple(max(1, extent) for extent in box.shape)
        self._split = _choose_split(shape, self.lanes)
        self._outer = self._sub_box = _outer_shape(shape, self._split)
        if len(shape) == 1 and self._outer[0] >= _TILE_BLOCKS * _FEWEST_TILES:
            self._sub_box = (_TILE_BLOCKS,)
            self._outer = (-(-self._outer[0] // _TILE_BLOCKS) * _TILE_BLOCKS,)
        self.blocks = math.prod(self._outer) if box.size else 0
        self.slots = self.blocks * self.lanes
        self._sub_box_in = np.arange(self.lanes).reshape(-1, 2).T.ravel()  # each lane
        self._lane_of = np.argsort(self._sub_box_in)
        self._parities_apart = self._outer[-1] % 2 == 0

    def slots_at(self, coords: Coordinates) -> NDArray[np.int64]:
        """The slots of held sites. The coordinate arrays broadcast against each other."""
        place: NDArray[np.int64] = np.zeros((), np.int64)
        parity = lane = place
        for x, origin, outer, length, split in zip(
            coords, self.box.start, self._outer, self._sub_box, self._split, strict=True
        ):
            sub_box, inner = np.divmod(x - origin, length)
            if length < outer:
                tile, sub_box = np.divmod(sub_box, split)
                inner += tile * length
            place, parity, lane = place * outer + inner, parity + inner, lane * split + sub_box
        return self._block(place, parity) * self.lanes + self._lane_of[lane]

    def visiting_order(self, stretch: int) -> tuple[NDArray[np.int64], Coordinates]:
        """Every block, and how far each one's sites are from the lanes' origins.

        Whole rows, of about `stretch` blocks together, are gone through in the order of memory.
        """
        place, row = np.arange(self.blocks), self._outer[-1]
        inner = np.unravel_index(place, self._outer)
        blocks = self._block(place, np.sum(inner, axis=0))
        length = stretch + stretch % 2 if len(inner) == 1 else row * max(1, stretch // row)
        order = np.lexsort((blocks, place // length))
        return blocks[order], self._steps(tuple(x[order] for x in inner))

    def coordinates(self, inner: Coordinates) -> tuple[Coordinates, NDArray[np.bool_]]:
        """For blocks at these places: each lane's coordinates, and whether it holds a site.

        Padding lanes repeat the coordinates of the box's last site along that axis.
        """
        real = np.ones((len(inner[0]), self.lanes), bool)
        coords = []
        for mu, origin in enumerate(self.lane_origins()):
            x = inner[mu][:, None] + origin
            real &= x < self.box.stop[mu]
            coords.append(np.minimum(x, self.box.stop[mu] - 1))
        return tuple(coords), real

    def lane_origins(self) -> Coordinates:
        """The coordinates of the first site in each lane's sub-box."""
        sub_boxes = np.unravel_index(self._sub_box_in, self._split)
        corners = zip(self.box.start, self._sub_box, sub_boxes, strict=True)
        return tuple(start + outer * sub_box for start, outer, sub_box in corners)

    def place_of(self, block: int) -> Coordinates:
        """As in `visiting_order`, for one block: the inverse of the order in memory."""
        half = self.blocks // 2
        pair = 2 * (block % half) + np.arange(2) if self._parities_apart else np.array([block])
        inner = np.unravel_index(pair, self._outer)
        is_it = self._block(pair, np.sum(inner, axis=0)) == block
        return self._steps(tuple(x[is_it] for x in inner))

    def site_in(self, slot: int) -> tuple[int, ...]:
        coords, _ = self.coordinates(self.place_of(slot // self.lanes))
        return tuple(int(x[0, slot % self.lanes]) for x in coords)

    def _steps(self, inner: Coordinates) -> Coordinates:
        if self._sub_box == self._outer:
            return inner
        tile, within = np.divmod(inner[0], _TILE_BLOCKS)
        return (tile * _TILE_BLOCKS * self.lanes + within,)

    def _block(self, place: NDArray[np.int64], parity: NDArray[np.int64]) -> NDArray[np.int64]:
        if not self._parities_apart:
            return place
        return np.asarray((place >> 1) + (parity & 1) * (self.blocks // 2))


def lanes_for(itemsize: int, block_lanes: int) -> int:
    """How many sites lie side by side in a field of numbers of this size."""
    return block_lanes // 2 if itemsize == 8 else block_lanes


def _outer_shape(shape: tuple[int, ...], split: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(-(-extent // parts) for extent, parts in zip(shape, split, strict=True))


@functools.lru_cache(maxsize=256)
def _choose_split(shape: tuple[int, ...], lanes: int) -> tuple[int, ...]:
    def cost(split: tuple[int, ...]) -> tuple[float, ...]:
        outer = _outer_shape(shape, split)
        cut = [extent for extent, parts in zip(outer, split, strict=True) if parts > 1]
        mixes_parities = any(extent % 2 for extent in cut)
        at_edges = sum(1 / extent for extent in cut)
        # Cutting a slow axis multiplies the data that a stencil must keep in cache.
        return (math.prod(outer), mixes_parities, round(at_edges, 9), *split)

    return min(factorizations(lanes, len(shape)), key=cost)
