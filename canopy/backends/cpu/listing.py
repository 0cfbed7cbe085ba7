"""Tables that list the slot which each lane reads, for maps that scatter most vectors.

A row of the runs is then one vector: its three usual columns, and for each address a slot for each
lane, or -1 past an open edge. That is less memory than shuffles take, and needs no branch.
Last comes a slot to prefetch, as the hardware cannot foresee what such reads are about to reach.
"""

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.backends.cpu.addressing import FieldLayout
from canopy.backends.cpu.prefetching import prefetch
from canopy.backends.cpu.tables import FIRST_ADDRESS, Tables
from canopy.backends.llvm.builder import Function, literal, stored_type
from canopy.ir.analysis import Analysis
from canopy.ir.program import Shift
from canopy.lattice.box import ranges

_SCATTERED = 1 / 3  # of the reads
_LINE_BITS = 3  # a cache line has at least so many slots of single numbers
_ROWS_AHEAD = 32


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


def width(addresses: int, lanes: int) -> int:
    return _column(addresses, lanes) + 1


def _column(position: int, lanes: int) -> int:
    return FIRST_ADDRESS + lanes * position


def listed(tables: Tables) -> Tables:
    """They lead through the same vectors, in the same chunks."""
    old, lanes = tables.runs, tables.shuffles.shape[1] - 1
    run, lane = np.repeat(np.arange(len(old)), old[:, 1]), np.arange(lanes, dtype=np.int32)
    step = ranges(np.zeros(len(old), np.int64), old[:, 1].astype(np.int64)).astype(np.int32)
    runs = np.ones((len(run), width(len(tables.reaches_set), lanes)), np.int32)
    runs[:, 0], runs[:, 2] = old[run, 0] + step, old[run, 2]
    for n in range(len(tables.reaches_set)):
        source, shuffle = old[run, FIRST_ADDRESS + 2 * n], old[run, FIRST_ADDRESS + 2 * n + 1]
        rows = tables.shuffles[abs(shuffle)]
        slots = (source + step)[:, None] * lanes + np.where(shuffle[:, None], rows[:, :-1], lane)
        runs[:, _column(n, lanes) :][:, :lanes] = np.where(rows[:, -1:] >> lane & 1, -1, slots)
    runs[:, -1] = upcoming(runs[:, FIRST_ADDRESS:-1])
    chunks = np.append(0, np.cumsum(old[:, 1]))[tables.chunks].astype(np.int32)
    return attrs.evolve(
        tables, runs=runs, shuffles=tables.shuffles[:1].copy(), chunks=chunks, is_listed=True
    )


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


def prefetch_upcoming(
    code: Function, field: FieldLayout, base: str, row: str, addresses: int
) -> None:
    slot = code.load_index(row, _column(addresses, code.lanes))
    prefetch(code, code.offset(base, slot, stored_type(field.dtype)), 0, level=2)


def staged(code: Function, field: FieldLayout, base: str, row: str, position: int) -> str:
    """A buffer with what the lanes read at one of a row's addresses. Slot -1 is never a fault."""
    element, first = stored_type(field.dtype), _column(position, code.lanes)
    vector, indices = code.vector(element), code.vector("i32")
    slots = code.load(indices, code.offset(row, first, "i32"))
    value = code.gather_each(
        element, base, (code.load_index(row, first + n) for n in range(code.lanes))
    )
    outside = code.splat(element, literal(field.outside[0], field.dtype))
    is_beyond = code.let(f"icmp slt {indices} {slots}, zeroinitializer")
    code.store(
        vector, code.select(vector, is_beyond, outside, value), buffer := code.scratch(vector)
    )
    return buffer
