"""Lay each axis of a grid of nodes along a closed path through whole axes of a torus."""

import math
from collections.abc import Sequence

import numpy as np

from .network import Indices

AxisGroups = Sequence[Sequence[int]]

_SQUARE = np.array([[0, 1], [3, 2]])  # a ring of four is also a torus of 2 × 2


def embed(layout: tuple[int, ...], box: tuple[int, ...]) -> Indices | None:
    """Each rank's position in the torus `box`, with all neighbours adjacent; None if none fits."""
    if (groups := _share_out(layout, box)) is not None:
        return along_rings(box, groups)
    parts = [_SQUARE if extent == 4 else np.arange(extent) for extent in box]
    finer = tuple(extent for part in parts for extent in part.shape)
    if (groups := _share_out(layout, finer)) is None:
        return None
    positions = np.arange(math.prod(box)).reshape(box)[np.ix_(*(x.ravel() for x in parts))]
    return np.asarray(positions.ravel()[along_rings(finer, groups)])


def along_rings(box: tuple[int, ...], groups: AxisGroups) -> Indices:
    """The positions in `box`, in the C order of a grid with one axis for each group of its axes."""
    positions = np.zeros(1, np.int64)
    for group in groups:
        ring = np.zeros(1, np.int64)
        for axis in group:
            ring = _join(ring, np.arange(box[axis]) * math.prod(box[axis + 1 :]))
        positions = np.add.outer(positions, ring).ravel()
    return positions


def _join(first: Indices, second: Indices) -> Indices:
    """One ring through the product of two.

    Each row is walked once round, forwards or backwards, and so ends one step from its start.
    Those steps must cancel, or add up to a whole turn.
    """
    rows, row = sorted((first, second), key=lambda ring: (len(ring) % 2, -len(ring)))
    ways = np.resize([1, -1], len(rows))
    if len(rows) % 2:
        ways[: len(row)] = 1
    starts = ways - np.cumsum(ways)
    columns = (starts[:, None] + ways[:, None] * np.arange(len(row))) % len(row)
    return np.asarray((rows[:, None] + row[columns]).ravel())


def _share_out(layout: tuple[int, ...], box: tuple[int, ...]) -> list[list[int]] | None:
    """For each extent of `layout`, axes of `box` whose extents multiply to it."""
    if math.prod(layout) != math.prod(box):
        return None
    if not box:
        return [[] for _ in layout]
    tried = set()
    for axis in reversed(range(len(layout))):
        if layout[axis] % box[-1] == 0 and layout[axis] not in tried:
            tried.add(layout[axis])
            rest = (*layout[:axis], layout[axis] // box[-1], *layout[axis + 1 :])
            if (groups := _share_out(rest, box[:-1])) is not None:
                groups[axis].append(len(box) - 1)
                return groups
    return None
