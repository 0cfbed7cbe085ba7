"""Tables that list the slot which each lane reads, for maps that scatter most vectors.

That is less memory than shuffles take, and needs no branch. A row of the runs is then one vector.
After its three usual columns come a slot to prefetch, as the hardware cannot foresee such reads, a
*low* and a *high* slot, and for each address an entry for each lane.

A *wide* entry is the slot, or -1 for none. Where the reads are near each other, as in a banded
matrix, all entries are *narrow*: a step up from the low slot, a step down from the high one, or 0
for none. There are two to start from because even and odd blocks lie far apart.
"""

from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.backends.cpu.tables import FIRST_ADDRESS, Tables
from canopy.ir.analysis import Analysis
from canopy.ir.program import Shift
from canopy.lattice.box import ranges
from canopy.lattice.sets import SiteMap, Where

UPCOMING, LOW, HIGH, _FIRST_ENTRY = range(FIRST_ADDRESS, FIRST_ADDRESS + 4)
NARROW, WIDE = 16, 32  # bits

_SCATTERED = 1 / 3  # of the reads
_LINE_BITS = 3  # a cache line has at least so many slots of single numbers
_ROWS_AHEAD = 32
_FARTHEST = np.iinfo(np.int16).max


def may_list(analysis: Analysis) -> bool:
    """Whether a kernel reads only single numbers from other sites, and those through maps."""
    program = analysis.program
    return bool(analysis.followed) and all(
        len(program.fields[slot].outside) == 1 and not isinstance(program.addresses[x], Shift)
        for slot, x in analysis.loads
        if x is not None
    )


def pays(tables: Tables) -> bool:
    is_scattered = tables.runs[:, FIRST_ADDRESS + 1 :: 2] < 0
    reads = tables.vectors * is_scattered.shape[1]
    return bool(tables.runs[:, 1] @ is_scattered.sum(axis=1) > _SCATTERED * reads)


def column(position: int, lanes: int, bits: int) -> int:
    """Where the entries of an address begin. A row ends where one more would."""
    return _FIRST_ENTRY + position * lanes * bits // WIDE


def listed(tables: Tables, maps: Sequence[Where], fewest_bits: int = NARROW) -> Tables:
    """They lead through the same vectors, in the same chunks."""
    old, lanes = tables.runs, tables.shuffles.shape[1] - 1
    run, lane = np.repeat(np.arange(len(old)), old[:, 1]), np.arange(lanes, dtype=np.int32)
    step = ranges(np.zeros(len(old), np.int64), old[:, 1].astype(np.int64)).astype(np.int32)
    head, slots = (np.ones((len(run), n), np.int32) for n in (_FIRST_ENTRY, len(maps) * lanes))
    head[:, 0], head[:, 2] = old[run, 0] + step, old[run, 2]
    for n, own in enumerate(np.hsplit(slots, len(maps))):
        source, shuffle = old[run, FIRST_ADDRESS + 2 * n], old[run, FIRST_ADDRESS + 2 * n + 1]
        rows = tables.shuffles[abs(shuffle)]
        own[:] = (source + step)[:, None] * lanes + np.where(shuffle[:, None], rows[:, :-1], lane)
        own[(rows[:, -1:] | ~head[:, 2:3]) >> lane & 1 == 1] = -1
    # A lane with no read loads the low slot, so that must lie in every field.
    room = min(x.target.layout.slots for x in maps if isinstance(x, SiteMap))
    head[:, UPCOMING] = upcoming(slots)
    head[:, LOW] = slots.min(axis=1, where=slots >= 0, initial=room) - 1
    head[:, HIGH] = slots.max(axis=1) + 1
    steps = _narrowed(slots, head[:, [LOW]], head[:, [HIGH]]) if fewest_bits == NARROW else None
    return attrs.evolve(
        tables,
        runs=np.hstack([head, slots if steps is None else steps.view(np.int32)]),
        shuffles=tables.shuffles[:1].copy(),
        chunks=np.append(0, np.cumsum(old[:, 1]))[tables.chunks].astype(np.int32),
        listed_bits=WIDE if steps is None else NARROW,
    )


def _narrowed(
    slots: NDArray[np.int32], low: NDArray[np.int32], high: NDArray[np.int32]
) -> NDArray[np.int16] | None:
    steps = slots - low
    np.subtract(slots, high, out=steps, where=steps > _FARTHEST)
    steps[slots < 0] = 0
    return steps.astype(np.int16) if steps.min(initial=0) >= -_FARTHEST else None


def upcoming(slots: NDArray[np.int32]) -> NDArray[np.int32]:
    """One slot for each row, so that each cache line is named before the first row that reads it.

    Those that the first rows read may find no place.
    """
    rows, highest = len(slots), int(slots.max(initial=0))
    first = np.full((highest >> _LINE_BITS) + 2, rows)  # slot -1 has the last
    for column in slots.T:
        np.minimum.at(first, column >> _LINE_BITS, np.arange(rows))
    lines = np.argsort(first[:-1], kind="stable")[: np.count_nonzero(first[:-1] < rows)]
    turn = np.arange(len(lines))
    row = np.minimum.accumulate((first[lines] - _ROWS_AHEAD - turn)[::-1])[::-1] + turn
    named = np.zeros(rows, np.int32)
    named[row[row >= 0]] = lines[row >= 0] << _LINE_BITS
    return named
