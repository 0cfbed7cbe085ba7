"""Call a kernel's code: fill in its frame, share its chunks out, and collect its totals."""

import operator
import time
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.backends.cpu import copying, heading, pool, tactics
from canopy.backends.cpu.code import Code
from canopy.backends.cpu.frame import Frame
from canopy.backends.cpu.tables import Tables, coordinate_tables
from canopy.backends.cpu.tactics import Tactics
from canopy.backends.cpu.tuning import Tuner
from canopy.backends.interface import NO_FAILURE, Arrival, Launch, Totals, kinds_of_totals
from canopy.backends.llvm.native import NativeCode
from canopy.backends.totals import TotalsByPart
from canopy.ir.inputs import Inputs
from canopy.lattice.box import Ints
from canopy.lattice.domain import Domain
from canopy.lattice.storage import Storage

_OPERATIONS_PER_WORKER = 1 << 17  # less than this does not pay for waking a thread
_OPERATIONS_PER_POLL = 1 << 18  # MPI moves a long message only while it is being called


def between_polls(code: Code, workers: int) -> int:
    """How many chunks may run while messages wait to be moved."""
    return workers * max(1, _OPERATIONS_PER_POLL // code.work // code.chunk)


class Call:
    """One frame for some code on its tables, and the totals that the chunks leave."""

    def __init__(
        self, code: Code, tables: Tables, domain: Domain, beside: "Call | None" = None
    ) -> None:
        """Its chunks are the last of the call that it is `beside`, and leave their totals there."""
        program = code.analysis.program
        self._chunks = len(tables.chunks) - 1
        self._constants = (*(program.graph.value(x.ref) for x in program.totals), NO_FAILURE)
        # From the totals that vary, followed by all constants, to all totals.
        order = {position: column for column, position in enumerate(code.varying)}
        self._arrange: Callable[[Totals], Totals] = operator.itemgetter(
            *(order.get(n, len(order) + n) for n in range(len(self._constants)))
        )
        kinds = kinds_of_totals(program)
        kinds = [kinds[position] for position in code.varying]
        shape = self._chunks or 1, len(kinds)
        self.by_chunk: Ints = (
            np.zeros(shape, np.int64) if beside is None else beside.by_chunk[-shape[0] :]
        )
        self._varying = TotalsByPart(kinds, self.by_chunk) if kinds and self._chunks else None
        arrays: dict[str, Any] = {"runs": tables.runs, "shuffles": tables.shuffles}
        arrays |= {"chunks": tables.chunks, "totals": self.by_chunk}
        arrays["order"] = self.order = np.arange(self._chunks, dtype=np.int32)
        flags = np.zeros(len(program.fields), np.int32) if beside is None else beside.is_backed_up
        self.is_backed_up: NDArray[np.int32] = flags  # by slot
        arrays["backed_up"] = flags
        if code.analysis.needs_coordinates:
            arrays |= coordinate_tables(domain.layout, domain.shape)
        self.frame = Frame(code.signature, arrays)

    def totals(self) -> Totals:
        """Once every chunk has run, in any order."""
        if self._varying is None:
            return self._constants
        return self._arrange(self._varying.combined() + self._constants)


class CpuLaunch(Launch):
    """Machine code with the tables for one set of sites.

    It has one frame, so it runs one sweep at a time, on at most `workers` threads.
    """

    def __init__(
        self,
        code: Code,
        tables: Tables,
        domain: Domain,
        workers: int,
        only: Tactics | None = None,
    ) -> None:
        """It finds the best tactics by itself, unless it is given the `only` ones."""
        self.code, self.tables, self.domain = code, tables, domain
        self._call, self._chunks = Call(code, tables, domain), len(tables.chunks) - 1
        self.is_empty, self.nbytes = not self._chunks, tables.vectors * code.nbytes
        useful = tables.vectors * code.work // _OPERATIONS_PER_WORKER
        self.workers = min(workers, self._chunks, useful) or 1
        self._between_polls = between_polls(code, workers)
        choices = tactics.candidates(
            self.nbytes, code.nbytes, code.may_stream, code.may_inline, code.length
        )
        if tables.listed_bits:
            choices = tactics.for_listed_tables(choices)
        choices = [only] if only else [x.on(tables) for x in choices]
        self._tuner = Tuner(self.name, choices, code.seconds_to_compile)
        self._load(self._tuner.choice)
        self.tune()
        self._heading = None
        if self.nbytes > tactics.NEAR_BYTES and (interior := tables.interior_chunks):
            self._heading = heading.heading_of(domain)
            self._backwards = self._call.order.copy()  # those that wait for ghosts stay last
            nbytes = self.nbytes * interior // self._chunks + 1
            self._backwards[:interior] = heading.backwards(interior, nbytes, self.workers)
            self._orders = self._call.order.ctypes.data, self._backwards.ctypes.data

    @property
    def name(self) -> str:
        """Equal, in any process, for those that the same tactics suit."""
        return repr((self.code.name, self.domain.held.shape, self.tables.vectors, self.workers))

    def halves(self) -> tuple[tuple[Code, Tables], tuple[Code, Tables]]:
        """What runs in the interior, and at the boundary."""
        interior, boundary = self.tables.halves
        return (self.code, interior), (self.code, boundary)

    @property
    def will_compile(self) -> bool:
        return not (self.is_tuned or self.code.has_variant(self._tuner.choice))

    def tune(self) -> None:
        if self._tuner.choice is not self.tactics:
            self._load(self._tuner.choice)
        self.is_tuned = self._tuner.is_settled
        self._is_on_trial = not self.is_tuned

    def _load(self, chosen: Tactics) -> None:
        self._native = self.code.variant(chosen)
        self._run_all = self._native.bound(self._call.frame.address, 0, self._chunks)
        self.tactics = chosen

    def run(
        self,
        inputs: Inputs,
        seed: int,
        epoch: int,
        spared: Collection[int] = (),
        arrival: Arrival | None = None,
    ) -> Totals:
        call, last, done, seconds = self._call, self._heading, 0, 0.0
        call.frame.fill(inputs, seed, epoch, spared)
        if last is not None:
            last.is_backwards = not last.is_backwards
            call.frame.point("order", self._orders[last.is_backwards])
        if arrival is not None:
            interior = self.tables.interior_chunks
            while done < interior and not arrival.advance():
                began = time.perf_counter()
                self._run_chunks(done, done := min(done + self._between_polls, interior))
                seconds += time.perf_counter() - began
            arrival.finish()  # while the messages are in the cache
        began = time.perf_counter()
        self._run_chunks(done, self._chunks)
        self.seconds = seconds + time.perf_counter() - began
        if self._is_on_trial:
            self._is_on_trial = False
            self._tuner.note(self.seconds)
        return call.totals()

    def back_up(self, slots: list[int]) -> None:
        self._call.is_backed_up[slots] = True

    def copy_back(self, storage: Storage, numbers: Ints) -> None:
        copying.copy_back(storage, numbers, self.tables, self.code.lanes)

    def reaches_sweep(self, address: int) -> bool:
        return self.tables.reaches_set[self.code.analysis.followed.index(address)]

    def sample(self, count: int) -> list[int]:
        slots, runs, lanes = set(), self.tables.runs, self.code.lanes
        for fraction in np.linspace(0, 1, count if len(runs) else 0):
            first, length, mask = runs[round(fraction * (len(runs) - 1)), :3].tolist()
            active = [lane for lane in range(lanes) if mask >> lane & 1]
            vector = first + round(fraction * (length - 1))
            slots.add(vector * lanes + active[round(fraction * (len(active) - 1))])
        return sorted(slots)

    def _run_chunks(self, first: int, end: int) -> None:
        if self.workers == 1 and end - first == self._chunks:
            self._run_all()
        else:
            self._run_code(self._native, self._call, first, end)

    def _run_code(self, native: NativeCode, call: Call, first: int, end: int) -> None:
        if self.workers == 1:
            native.run(call.frame.address, first, end)
        else:
            pool.share(native, call.frame.address, range(first, end), self.workers)


class SplitLaunch(CpuLaunch):
    """A launch whose chunks that read ghosts run other code, on tables of its own."""

    def __init__(
        self,
        code: Code,
        tables: Tables,
        domain: Domain,
        workers: int,
        boundary: tuple[Code, Tables],
    ) -> None:
        own, plain = boundary[1], tables.halves[1]
        assert (len(own.chunks), own.vectors) == (len(plain.chunks), plain.vectors)
        self._boundary = boundary
        super().__init__(code, tables, domain, workers)
        self._boundary_call = Call(*boundary, domain, self._call)

    def halves(self) -> tuple[tuple[Code, Tables], tuple[Code, Tables]]:
        return super().halves()[0], self._boundary

    def _load(self, chosen: Tactics) -> None:
        code, tables = self._boundary
        self._boundary_native = code.variant(chosen.on(tables))
        super()._load(chosen)

    def run(
        self,
        inputs: Inputs,
        seed: int,
        epoch: int,
        spared: Collection[int] = (),
        arrival: Arrival | None = None,
    ) -> Totals:
        self._boundary_call.frame.fill(inputs, seed, epoch, spared)
        own = inputs.storages[: len(self.code.analysis.program.fields)]
        return super().run(inputs._replace(storages=own), seed, epoch, spared, arrival)

    def _run_chunks(self, first: int, end: int) -> None:
        interior = self.tables.interior_chunks
        middle = min(max(first, interior), end)
        if first < middle:
            self._run_code(self._native, self._call, first, middle)
        if middle < end:
            self._run_code(
                self._boundary_native, self._boundary_call, middle - interior, end - interior
            )
