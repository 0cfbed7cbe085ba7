"""Which chunks of several sweeps must wait for which, as they touch the same memory."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from canopy.backends.cpu.tables import Tables, run_width
from canopy.lattice.box import Ints, ranges, unique

Use = tuple[int, int | None]  # a buffer's number; and an address of the tables, or the site itself


class Walk(NamedTuple):
    """What one sweep does to memory. Its vectors have so many `lanes`."""

    tables: Tables
    lanes: int
    reads: frozenset[Use]
    writes: frozenset[int]  # buffers, at the site itself


def spans(walks: Sequence[Walk], places: Sequence[Ints]) -> list[tuple[Ints, Ints]]:
    """For each sweep's chunks, the least and the greatest place of all that must go before them.

    `places` gives each chunk a number, and a chunk counts among its own forerunners. So any order
    by greatest place, and then by sweep, has the results of the separate sweeps.
    """
    kinds = {(walk.tables, walk.lanes) for walk in walks}
    cuts = unique(np.concatenate([stretches(*kind, None)[1:].ravel() for kind in kinds]))
    touched = functools.cache(functools.partial(_cells, cuts))
    ever_written = {buffer for walk in walks for buffer in walk.writes}
    never = functools.partial(np.full, (2, len(cuts) + 1), np.iinfo(np.int64).min)
    read: dict[int, Ints] = defaultdict(never)  # by buffer and cell, as `span` below
    written: dict[int, Ints] = defaultdict(never)
    found = []
    for (tables, lanes, reads, writes), place in zip(walks, places, strict=True):
        span, own = np.stack([-place, place]), touched(tables, lanes, None)
        loads = [(x, touched(tables, lanes, where)) for x, where in reads if x in ever_written]
        for buffer, (chunk, cell) in loads:
            _raise(span, chunk, written[buffer], cell)
        for buffer in writes:
            _raise(span, own[0], np.maximum(read[buffer], written[buffer]), own[1])
        for buffer, (chunk, cell) in loads:
            _raise(read[buffer], cell, span, chunk)
        for buffer in writes:
            _raise(written[buffer], own[1], span, own[0])
        found.append((-span[0], span[1]))
    return found


def deadlines(walks: Sequence[Walk], own: Sequence[Ints]) -> list[Ints]:
    """For each sweep's chunks, the least `own` number of theirs and of all that must follow."""
    return [least for least, _ in spans(walks[::-1], own[::-1])][::-1]


def _raise(rows: Ints, columns: Ints, floors: Ints, theirs: Ints) -> None:
    """Raise these `columns` to at least those columns of the `floors`."""
    for row, floor in zip(rows, floors, strict=True):
        np.maximum.at(row, columns, floor.take(theirs))


def _cells(cuts: Ints, tables: Tables, lanes: int, address: int | None) -> tuple[Ints, Ints]:
    """Each pair of a chunk and a cell that it touches. A *cell* is the slots between two cuts."""
    chunk, start, stop = stretches(tables, lanes, address)
    first = np.searchsorted(cuts, start, "right")
    counts = np.searchsorted(cuts, stop - 1, "right") - first + 1
    return np.repeat(chunk, counts), ranges(first, counts)


def stretches(tables: Tables, lanes: int, address: int | None) -> Ints:
    """Three rows: a chunk, and the start and the stop of some slots that it touches."""
    runs = tables.runs
    chunk = np.repeat(np.arange(len(tables.chunks) - 1), np.diff(tables.chunks))
    column = 0 if address is None else run_width(address)
    start = runs[:, column].astype(np.int64) * lanes
    found = np.stack([chunk, start, start + runs[:, 1] * lanes])
    if address is not None:
        shuffle = runs[:, column + 1]
        is_inside = runs[:, 2] & ~tables.shuffles[abs(shuffle), -1] != 0
        gathered = found[:, shuffle < 0, None].repeat(lanes, axis=2)
        gathered[1:] += tables.shuffles[-shuffle[shuffle < 0], :-1]
        gathered[2] -= lanes - 1
        found = np.hstack([found[:, is_inside & (shuffle >= 0)], gathered.reshape(3, -1)])
    chunk, start, stop = found
    follows = np.zeros(len(chunk) + 1, bool)
    follows[1:-1] = (chunk[1:] == chunk[:-1]) & (start[1:] == stop[:-1])
    return np.stack([chunk[~follows[:-1]], start[~follows[:-1]], stop[~follows[1:]]])
