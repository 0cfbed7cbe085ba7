"""Where each site lies in memory.

A box is cut into as many equal sub-boxes as a vector has single-precision lanes. A *block* holds
the sites at the same place in every sub-box, so the neighbours of a block are another whole block,
with its lanes permuted at the sub-boxes' edges. A site's *slot* is `block * lanes + lane`. Even
blocks are stored before odd ones, so a sweep over one parity streams through half of a field.

Doubles fill a vector with half of a block. The sub-boxes take turns between the halves, so that the
neighbours of a half also lie in one vector.

A long line is first cut into *tiles*, and each tile into sub-boxes. Its reads are often irregular
but near, as in a banded matrix, and the lanes of a block then share what they read in the cache.

On a rank, the axes that other ranks share vary slowest, and are the last to be cut into sub-boxes.
Its faces are then few, long stretches of whole vectors, which lie at the ends of a wavefront.
"""

import functools
import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.box import Box, Coordinates, Ints, unravel
from canopy.lattice.partition import factorizations

T = TypeVar("T")

_LONG = 512  # sites, along an axis or on a face
_TILE_BLOCKS = 32
_FEWEST_TILES = 32  # so that padding the last one costs little
_FEW_EDGES = 1 / 16  # of the blocks; to have fewer would gain nothing


class Layout:
    """The slots of the sites in `box`, which are all that this process holds of a grid.

    The blocks form a box too, of shape `outer`. A block's *place* is its coordinates in that.
    They follow each other in the order of the `axes`, of which the last varies fastest.
    """

    def __init__(self, box: Box, vector_bytes: int, whole: Sequence[int] = ()) -> None:
        """`whole` is the grid's shape, if that may be larger."""
        self.box = box
        self.lanes = vector_bytes // 4
        shape = tuple(max(1, extent) for extent in box.shape)
        shared = [mu for mu, n in enumerate(whole) if shape[mu] < n and not _is_rod(shape, mu)]
        self.axes = (*shared, *(mu for mu in range(len(shape)) if mu not in shared))
        self._split = self._by_axis(_choose_split(self.in_order(shape), self.lanes, len(shared)))
        self.outer = self._sub_box = _outer_shape(shape, self._split)
        self.tile = 0  # its blocks, if the box is cut into tiles
        if len(shape) == 1 and self.outer[0] >= _TILE_BLOCKS * _FEWEST_TILES:
            self.tile, self._sub_box = _TILE_BLOCKS, (_TILE_BLOCKS,)
            self.outer = (-(-self.outer[0] // _TILE_BLOCKS) * _TILE_BLOCKS,)
        self.blocks = math.prod(self.outer) if box.size else 0
        self.slots = self.blocks * self.lanes
        self._sub_box_in = np.arange(self.lanes).reshape(-1, 2).T.ravel()  # each lane
        self._lane_of = np.argsort(self._sub_box_in)
        self.sections = 2 - self.outer[self.axes[-1]] % 2  # one for each parity, or one for both
        self.section_slots = math.prod(self.outer) * self.lanes // self.sections

    @property
    def mixes_parities(self) -> bool:
        """Whether a block has both even and odd sites."""
        return _mixes_parities(self._sub_box, self._split)

    def in_order(self, by_axis: Sequence[T]) -> tuple[T, ...]:
        """From the slowest axis to the fastest."""
        return tuple(by_axis[mu] for mu in self.axes)

    def slots_at(self, coords: Coordinates) -> Ints:
        """The slots of held sites. The coordinate arrays broadcast against each other."""
        slots = functools.reduce(np.add, (self.terms(*along) for along in enumerate(coords)))
        if len(coords) > 1 and self.sections == 2:
            slots -= slots // (2 * self.section_slots) * (2 * self.section_slots)
        return np.asarray(slots)

    def terms(self, axis: int, x: Ints) -> Ints:
        """What a coordinate adds to a site's slot, which is the sum modulo the number of slots."""
        inner, extent = x - np.int64(self.box.start[axis]), self.box.shape[axis]
        if self.tile and self._tile_terms.size < inner.size:  # every tile is like the first
            within = inner & (self._tile_terms.size - 1)
            inner -= within
            inner >>= self.sections - 1
            inner += self._tile_terms.take(within)
            return inner
        if 0 < 2 * extent < inner.size:
            return self._terms(axis, np.arange(extent)).take(inner, mode="clip")
        return self._terms(axis, inner)

    def blocks_at(self, places: Coordinates) -> Ints:
        """The blocks at places whose coordinates are `in_order`."""
        section = sum(places) & (self.sections - 1)
        within = np.ravel_multi_index(places, self.in_order(self.outer)) // self.sections
        return np.asarray(within + section * (self.blocks // self.sections))

    def places_of(self, blocks: Ints) -> Coordinates:
        """The inverse of `blocks_at`."""
        outer = self.in_order(self.outer)
        if self.sections == 1:
            return unravel(blocks, outer)
        is_odd = blocks >= self.blocks // 2
        *row, last = unravel(2 * blocks - is_odd * self.blocks, outer)
        return (*row, last + ((sum(row) + is_odd) & 1))

    def steps_of(self, blocks: Ints) -> Coordinates:
        """How far the sites of these blocks are from their lanes' origins."""
        return self._by_axis([*map(self._steps, self.places_of(blocks))])

    def sites_along(self, axis: int, places: Ints) -> Ints:
        """The coordinates, padding's too, of the blocks at these places: a new last axis."""
        origins = self.box.start[axis] + self._sub_box[axis] * np.arange(self._split[axis])
        return self._steps(places)[..., None] + origins

    def coordinates(self, blocks: Ints) -> tuple[Coordinates, NDArray[np.bool_]]:
        """As arrays `[lane, block]`: the coordinates, and whether there is a site.

        Padding lanes repeat the coordinates of the box's last site along that axis.
        """
        real = np.ones((self.lanes, len(blocks)), bool)
        coords = []
        axes = zip(self.lane_origins(), self.steps_of(blocks), self.box.stop, strict=True)
        for origins, steps, stop in axes:
            x = origins[:, None] + steps
            real &= x < stop
            coords.append(np.minimum(x, stop - 1, out=x))
        return tuple(coords), real

    def lane_origins(self) -> Coordinates:
        """The coordinates of the first site in each lane's sub-box."""
        sub_boxes = np.unravel_index(self._sub_box_in, self._split)
        corners = zip(self.box.start, self._sub_box, sub_boxes, strict=True)
        return tuple(start + outer * sub_box for start, outer, sub_box in corners)

    def site_in(self, slot: int) -> tuple[int, ...]:
        coords, _ = self.coordinates(np.array([slot // self.lanes]))
        return tuple(int(x[slot % self.lanes, 0]) for x in coords)

    @functools.cached_property
    def _tile_terms(self) -> Ints:
        return self._terms(0, np.arange(self.tile * self.lanes))

    def _terms(self, axis: int, inner: Ints) -> Ints:
        sub_box = inner // self._sub_box[axis]
        inner -= sub_box * self._sub_box[axis]
        if self.tile:
            inner += sub_box // self.lanes * self.tile
            sub_box &= self.lanes - 1
        # The order of the lanes only permutes bits, so it too is a sum over the axes.
        terms = self._lane_of.take(sub_box * math.prod(self._split[axis + 1 :]), mode="clip")
        faster = self.in_order(self.outer)[self.axes.index(axis) + 1 :]
        terms += inner * math.prod(faster) // self.sections * self.lanes
        if self.sections == 2:
            terms += (inner & 1) * self.section_slots
        return terms

    def _by_axis(self, in_order: Sequence[T]) -> tuple[T, ...]:
        return tuple(in_order[self.axes.index(mu)] for mu in range(len(in_order)))

    def _steps(self, places: Ints) -> Ints:
        return places + places // self.tile * self.tile * (self.lanes - 1) if self.tile else places


def lanes_for(itemsize: int, block_lanes: int) -> int:
    """How many sites lie side by side in a field of numbers of this size."""
    return block_lanes // 2 if itemsize == 8 else block_lanes


def _is_rod(shape: tuple[int, ...], axis: int) -> bool:
    """Few of a rod's sites lie at its ends, and the rows across it would be short."""
    return math.prod(shape) // shape[axis] < _LONG <= shape[axis]


def _outer_shape(shape: tuple[int, ...], split: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(-(-extent // parts) for extent, parts in zip(shape, split, strict=True))


def _mixes_parities(sub_box: tuple[int, ...], split: tuple[int, ...]) -> bool:
    return any(extent % 2 and parts > 1 for extent, parts in zip(sub_box, split, strict=True))


@functools.lru_cache(maxsize=256)
def _choose_split(shape: tuple[int, ...], lanes: int, shared: int) -> tuple[int, ...]:
    """The first few axes are `shared` with other ranks."""

    def cost(split: tuple[int, ...]) -> tuple[float, ...]:
        outer = _outer_shape(shape, split)
        cut = [extent for extent, parts in zip(outer, split, strict=True) if parts > 1]
        mixes_parities = _mixes_parities(outer, split)
        at_edges = max(round(sum(1 / extent for extent in cut), 9), _FEW_EDGES)
        # Cutting a slow axis multiplies the data that a stencil must keep in cache.
        return (math.prod(outer), mixes_parities, math.prod(split[:shared]), at_edges, *split)

    return min(factorizations(lanes, len(shape)), key=cost)
