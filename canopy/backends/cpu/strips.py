"""Under offsets and regular maps most rows read alike, shifted. One of a kind stands for all."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.backends.cpu.runs import Runs
from canopy.lattice.box import Ints, kinds_of_rows, models_of, ranges, unravel
from canopy.lattice.sets import Sites, Where, follow_along, is_regular, target_of

_BLOCKS_AT_ONCE = 1 << 11  # so that the temporaries stay in the cache
_RUNS_AT_ONCE = 1 << 15
_FEWEST_BLOCKS = 1 << 7  # with fewer, sorting the strips into kinds costs more than it saves


class Strips:
    """A set's blocks in the order of a sweep: box by box, and in the order of memory within a box.

    A *strip* is the part of one row that lies in one box and one section of memory. Two strips of
    one *kind* have the same runs but for a shift, so only the first, the *model*, is looked at.
    """

    def __init__(self, sites: Sites, wheres: Sequence[Where], lanes: int, chunk: int) -> None:
        self._sites, self._wheres, self._lanes = sites, wheres, lanes
        self._layout = layout = sites.domain.layout
        self._outer = outer = layout.in_order(layout.outer)
        *height, self._width = _box_shape(sites, chunk * lanes // layout.lanes)
        # A strip's *position* is its row's place, and then the number of its box along the row.
        self._shape = shape = (*outer[:-1], -(-outer[-1] // self._width))
        along = np.ix_(*(np.arange(n) // h for n, h in zip(shape, (*height, 1), strict=True)))
        keys = np.ravel_multi_index(along, shape).reshape(-1, 1) * 2 + np.arange(layout.sections)
        order = np.argsort(keys.ravel()[: keys.size * bool(layout.blocks)], kind="stable")
        self._box = (keys.ravel()[order] // 2).astype(np.int32)
        self._position, self._section = np.divmod(order, layout.sections)

        self._bases: list[Ints] = []
        self._models = self._model_of = np.arange(len(order))
        # Where other ranks' sites lie among the held ones, any strip may read a ghost.
        are_regular = (is_regular(x) and target_of(sites.domain, x).owned is None for x in wheres)
        if layout.blocks >= _FEWEST_BLOCKS and all(are_regular):
            kinds = self._kinds()[self._position] * 2 + self._section
            self._models, self._model_of = models_of(kinds)
        self.are_all_models = len(self._models) == len(order)

    def blocks_of_models(self) -> Iterator[tuple[Ints, Ints]]:
        """Some blocks at a time, and for each the number of its model."""
        layout = self._layout
        *row, last = unravel(self._position[self._models], self._shape)
        last = last * self._width
        lengths = np.minimum(self._width, self._outer[-1] - last) // layout.sections
        last += (sum(row) + self._section[self._models]) % layout.sections
        firsts = layout.blocks_at((*row, last))
        for part in _batches(lengths, _BLOCKS_AT_ONCE):
            yield ranges(firsts[part], lengths[part]), np.repeat(np.r_[part], lengths[part])

    def repeated(self, runs: Runs) -> list[Runs]:
        """The runs of all strips, grouped by box, from those of the models."""
        if self.are_all_models or not len(runs.group):
            return [runs._replace(group=self._box[runs.group]).merged()]
        counts = np.bincount(runs.group, minlength=len(self._models))
        starts, lengths = np.cumsum(counts) - counts, counts[self._model_of]
        bases = self._bases_of(self._models)
        parts = []
        for part in _batches(lengths, _RUNS_AT_ONCE):
            model, length = self._model_of[part], lengths[part]
            shifts = np.repeat(self._bases_of(part) - bases[:, model], length, axis=1)
            copies = runs.at(ranges(starts[model], length))
            copies = copies._replace(
                group=np.repeat(self._box[part], length),
                first=copies.first + shifts[0],
                sources=copies.sources + shifts[1:] * (copies.sources >= 0),
            )
            parts.append(copies.merged())
        return parts

    def _bases_of(self, strips: Ints | slice) -> NDArray[np.int32]:
        """Vectors from which the strips' own, and then those of each address, are counted."""
        axes = zip(self._bases, unravel(self._position[strips], self._shape), strict=True)
        return np.array(sum(bases.take(x, axis=1) for bases, x in axes), np.int32)

    def _kinds(self) -> Ints:
        """For each position. A slot is a sum over the axes, so each is classed by itself."""
        kinds: Ints = np.zeros((), np.int64)
        is_alone = np.zeros((), bool)
        for axis in self._layout.axes:
            kind, reads_ghost = self._kinds_along(axis)
            kinds = kinds[..., None] * (kind.max() + 1) + kind
            is_alone = is_alone[..., None] | reads_ghost
        kinds = kinds.ravel()
        if self._sites.mask is not None:
            kinds = kinds * len(kinds) + self._kinds_of_mask(self._sites.mask)
        return np.where(is_alone.ravel(), -1 - np.arange(len(kinds)), kinds)

    def _kinds_along(self, axis: int) -> tuple[Ints, NDArray[np.bool_]]:
        """Each position's kind, and whether it may read a ghost. This also finds its bases."""
        domain = self._sites.domain
        x, real = self._coordinates(axis, whole=False)
        period = max(2, self._layout.tile * self._layout.lanes)  # of the parities, or the tiles
        looks, bases = [], []
        reads_ghost = np.zeros(len(x), bool)
        for where in ((0,) * domain.ndim, *self._wheres):
            target = target_of(domain, where)
            terms, inside = np.zeros_like(x), real
            for mu, y in follow_along(domain, axis, x, where).items():
                terms += target.layout.terms(mu, y)
                inside = inside & (y >= 0)
                if not target.holds_all:
                    is_remote = (y < target.held.start[mu]) | (y >= target.held.stop[mu])
                    reads_ghost |= (inside & is_remote).any(axis=1)
                looks.append((y & (period - 1)).astype(np.int16).view(np.int8))
            base = np.where(inside, terms, 0).max(axis=1, keepdims=True)
            base = base % target.layout.section_slots // self._lanes
            looks += [inside.view(np.int8), (inside * (terms - base * self._lanes)).view(np.int8)]
            bases.append(base[:, 0])
        self._bases.append(np.stack(bases))
        return kinds_of_rows(np.hstack(looks)), reads_ghost

    def _kinds_of_mask(self, mask: NDArray[np.bool_]) -> Ints:
        shape: list[int] = []
        for axis, start in enumerate(self._layout.box.start):
            x, _ = self._coordinates(axis, whole=True)
            if not np.array_equal(x.ravel(), np.arange(start, start + mask.shape[axis])):
                mask = mask.take(x.ravel() - start, axis)
            shape += x.shape
        order = [2 * axis + within for within in (0, 1) for axis in self._layout.axes]
        by_position = mask.reshape(shape).transpose(order).reshape(math.prod(self._shape), -1)
        return kinds_of_rows(np.packbits(by_position, axis=1))

    def _coordinates(self, axis: int, whole: bool) -> tuple[Ints, NDArray[np.bool_]]:
        """As `Layout.coordinates` along one axis, with a row for each position.

        Tiles are alike, and only offsets are regular on a line. So unless the `whole` is asked
        for, the first and the last block of a position stand for those between.
        """
        layout, width = self._layout, self._width if axis == self._layout.axes[-1] else 1
        within = np.arange(width)
        if layout.tile and not whole and width > layout.tile:
            within = within[[0, -1]]
        places = np.arange(self._shape[layout.axes.index(axis)])[:, None] * width + within
        x, stop = layout.sites_along(axis, places), layout.box.stop[axis]
        real = (x < stop) & (places < layout.outer[axis])[..., None]
        return np.minimum(x, stop - 1).reshape(len(x), -1), real.reshape(len(x), -1)


def _box_shape(sites: Sites, blocks: int) -> tuple[int, ...]:
    """The shape of a box with at most about this many of a set's blocks: whole rows, if it can."""
    layout = sites.domain.layout
    parities: Any = sum(layout.lane_origins()) % 2
    if sites.parity is not None and parities.min() == parities.max():
        blocks *= 2  # every other one is empty
    room, shape = max(2, blocks - blocks % 2), []
    for extent in reversed(layout.in_order(layout.outer)):
        shape.append(-(-extent // -(-extent // room)))
        room = max(1, room // extent)
    if layout.tile:
        width = shape[0]
        shape[0] = width - width % layout.tile or 1 << (width.bit_length() - 1)
    elif layout.sections == 2:
        shape[0] += shape[0] % 2
    return tuple(shape[::-1])


def _batches(lengths: Ints, size: int) -> Iterator[slice]:
    """Cut a list into at least one piece, each with lengths that add up to about `size`."""
    cuts = np.flatnonzero(np.diff((np.cumsum(lengths) - lengths) // size)) + 1
    return itertools.starmap(slice, itertools.pairwise([0, *cuts.tolist(), len(lengths)]))
