"""Call a kernel's code: fill in its frame, share its chunks out, and collect its totals."""

import functools
import operator
import struct
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, cast

import numpy as np

from canopy.backends.cpu import pool
from canopy.backends.cpu.buffer import HostBuffer
from canopy.backends.cpu.frame import Frame, Signature
from canopy.backends.cpu.tables import Tables, coordinate_tables, copy_written
from canopy.backends.interface import NO_FAILURE, Arrival, Launch, Totals, kinds_of_totals
from canopy.backends.llvm.native import NativeCode
from canopy.ir.analysis import Analysis
from canopy.ir.inputs import Inputs
from canopy.lattice.box import Ints
from canopy.lattice.domain import Domain
from canopy.lattice.storage import Storage
from canopy.task import results

_OPERATIONS_PER_WORKER = 1 << 17  # less than this does not pay for waking a thread
_OPERATIONS_PER_POLL = 1 << 18  # MPI moves a long message only while it is being called
_STRUCT_CODES = {"f": "d", "i": "q", "u": "Q"}


class Code(NamedTuple):
    """A program's machine code, and how it is to be called."""

    analysis: Analysis
    native: NativeCode
    signature: Signature
    varying: list[int]  # the totals that each chunk works out
    lanes: int
    operations: int  # for one vector
    chunk: int  # vectors


class CpuLaunch(Launch):
    """Machine code with the tables for one set of sites.

    It has one frame, so it runs one sweep at a time, on at most `workers` threads.
    """

    def __init__(self, code: Code, tables: Tables, domain: Domain, workers: int) -> None:
        program = code.analysis.program
        self._code, self._tables, self._chunks = code, tables, len(tables.chunks) - 1
        self.is_empty = not self._chunks
        useful = tables.vectors * code.operations // _OPERATIONS_PER_WORKER
        self._workers = min(workers, self._chunks, useful) or 1
        self._between_polls = workers * max(
            1, _OPERATIONS_PER_POLL // code.operations // code.chunk
        )
        self._constants = (*(program.graph.value(x.ref) for x in program.totals), NO_FAILURE)
        # From the totals that vary, followed by all constants, to all totals.
        order = {position: column for column, position in enumerate(code.varying)}
        self._arrange: Callable[[Totals], Totals] = operator.itemgetter(
            *(order.get(n, len(order) + n) for n in range(len(self._constants)))
        )
        kinds = kinds_of_totals(program)
        self._kinds = [kinds[position] for position in code.varying]
        self._totals = np.zeros((self._chunks or 1, len(self._kinds)), np.int64)
        row = struct.Struct("".join(_STRUCT_CODES[kind.dtype.kind] for kind in self._kinds))
        self._unpack = functools.partial(row.unpack_from, self._totals.data)
        arrays: dict[str, Any] = {"runs": tables.runs, "shuffles": tables.shuffles}
        arrays |= {"chunks": tables.chunks, "totals": self._totals}
        if code.analysis.needs_coordinates:
            arrays |= coordinate_tables(domain.layout, domain.shape)
        self._frame = Frame(code.signature, arrays)

    def run(
        self,
        inputs: Inputs,
        seed: int,
        epoch: int,
        spared: Collection[int] = (),
        arrival: Arrival | None = None,
    ) -> Totals:
        self._frame.fill(inputs, seed, epoch, spared)
        done = 0
        if arrival is not None:
            interior = self._tables.interior_chunks
            while done < interior and not arrival.advance():
                self._run_chunks(done, done := min(done + self._between_polls, interior))
            arrival.finish()  # while the messages are in the cache
        self._run_chunks(done, self._chunks)
        if not (self._chunks and self._kinds):
            return self._constants
        return self._arrange(
            (self._unpack() if self._chunks == 1 else self._combined()) + self._constants
        )

    def copy_back(self, storage: Storage, numbers: Ints) -> None:
        lanes, size = self._code.lanes, storage.part_dtype.itemsize
        word = min(8, lanes * size)
        shape = -1, storage.components * storage.parts, storage.lanes // lanes, lanes * size // word
        buffers = cast("list[HostBuffer]", [storage.spare, storage.buffer])
        source, target = (buffer.raw.view(f"u{word}").reshape(shape) for buffer in buffers)
        copy_written(self._tables.runs, numbers, source, target)

    def reaches_sweep(self, address: int) -> bool:
        return self._tables.reaches_set[self._code.analysis.followed.index(address)]

    def sample(self, count: int) -> list[int]:
        slots, runs, lanes = set(), self._tables.runs, self._code.lanes
        for fraction in np.linspace(0, 1, count if len(runs) else 0):
            first, length, mask = runs[round(fraction * (len(runs) - 1)), :3].tolist()
            active = [lane for lane in range(lanes) if mask >> lane & 1]
            vector = first + round(fraction * (length - 1))
            slots.add(vector * lanes + active[round(fraction * (len(active) - 1))])
        return sorted(slots)

    def _run_chunks(self, first: int, end: int) -> None:
        if self._workers == 1:
            self._code.native.run(self._frame.address, first, end)
        else:
            pool.share(self._code.native, self._frame.address, range(first, end), self._workers)

    def _combined(self) -> Totals:
        with np.errstate(all="ignore"):  # fields may have changed already, so nothing may raise
            return tuple(
                results.UFUNCS[kind.how].reduce(column.view(kind.dtype))
                for column, kind in zip(self._totals.T, self._kinds, strict=True)
            )
