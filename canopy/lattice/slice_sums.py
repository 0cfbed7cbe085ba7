"""Sum a field along some lattice axes, in an order that the emulated nodes do not change."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.base.unknown import Unknown
from canopy.lattice.box import Ints
from canopy.lattice.layout import Layout
from canopy.lattice.storage import Storage

_NUMBERS_AT_ONCE = 1 << 15  # so that what is gathered stays in the cache


def along(storage: Storage, axes: tuple[int, ...], wide: np.dtype[Any]) -> Any:
    """An array with the other axes and then the components, of type `wide`. It is collective.

    The field has one plane, and zeros in the slots that hold no site of this process.
    """
    domain = storage.domain
    kept = tuple(mu for mu in range(domain.ndim) if mu not in axes)
    shape = *(domain.shape[mu] for mu in kept), storage.components
    if domain.scope.predict:
        return Unknown(np.broadcast_to(wide.type(0), shape))
    sums = np.zeros(shape, wide)
    own = _of_held(storage, kept, sums.real.dtype) if domain.held.size else None
    with np.errstate(all="ignore"):
        for rank, part in enumerate(domain.world.gather("a sum over slices", own)):
            if part is not None:
                box = domain.held_by(rank).slices
                sums[tuple(box[mu] for mu in kept)] += part.view(wide)
    return sums


def _of_held(storage: Storage, kept: tuple[int, ...], wide: np.dtype[Any]) -> NDArray[Any]:
    """Blocks are added to blocks, and their lanes are taken apart only then."""
    layout, numbers = storage.domain.layout, storage.arrangement.numbers
    blocks, steps = _blocks_by_slice(layout, kept)
    by_lane = np.zeros((len(blocks), layout.lanes * numbers), wide)

    def add_up(memory: NDArray[Any]) -> None:
        rows = memory[: layout.slots * numbers].reshape(layout.blocks, -1)
        count = max(1, _NUMBERS_AT_ONCE // by_lane.size)
        for first in range(0, blocks.shape[1], count):
            by_lane[...] += rows.take(blocks[:, first : first + count].T, axis=0).sum(0, dtype=wide)

    with np.errstate(all="ignore"):
        storage.buffer.change(storage.part_dtype, add_up)
        halves = by_lane.reshape(len(blocks), -1, numbers, storage.lanes)
        lanes = halves.transpose(1, 3, 0, 2).reshape(layout.lanes, len(blocks), numbers)
        origins = [layout.lane_origins()[mu] - layout.box.start[mu] for mu in kept]
        padded = [int(x.max() + y.max()) + 1 for x, y in zip(origins, steps, strict=True)]
        sums = np.zeros((*padded, numbers), wide)
        for lane, values in enumerate(lanes):
            sums[tuple(x[lane] + y for x, y in zip(origins, steps, strict=True))] += values
    return np.ascontiguousarray(sums[tuple(slice(layout.box.shape[mu]) for mu in kept)])


@functools.lru_cache(maxsize=8)
def _blocks_by_slice(layout: Layout, kept: tuple[int, ...]) -> tuple[Ints, list[Ints]]:
    """A row of blocks for each place on the `kept` axes, and its steps from the lanes' origins."""
    blocks = layout.blocks_at(layout.in_order(np.indices(layout.outer, sparse=True)))
    blocks = np.moveaxis(blocks, kept, range(len(kept)))
    rows = np.sort(blocks.reshape(np.prod(blocks.shape[: len(kept)]), -1))
    steps = layout.steps_of(rows[:, 0])
    return rows, [steps[mu] for mu in kept]
