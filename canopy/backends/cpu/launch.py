"""Call a kernel on a plan: fill in its frame, and collect its totals."""

import functools
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from canopy.backends.cpu import pool
from canopy.backends.cpu.kernel import NO_FAILURE, Kernel
from canopy.backends.cpu.tables import Plan, coordinate_tables
from canopy.engines.compiled.halo import Halo
from canopy.ir.builder import F64, I64
from canopy.ir.program import Program, Total
from canopy.lattice.domain import Domain
from canopy.ranks.world import World
from canopy.task import results
from canopy.task.sweep import Sweep
from canopy.tracing.assembling import identity
from canopy.tracing.guards import Inputs

if TYPE_CHECKING:
    from canopy.ranks.mpi import MpiWorld

_OPERATIONS_PER_WORKER = 1 << 17  # less than this does not pay for waking a thread
_OPERATIONS_PER_POLL = 1 << 18  # MPI moves a long message only while it is being called
_WORDS = {
    "source": "storages[{}].buffer.address",
    "target": "storages[{}].buffer.address",
    "scalar": "scalars[{}]",
    "table": "tables[{}].ctypes.data",
}
_STRUCT_CODES = {"f": "d", "i": "q", "u": "Q"}
_PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


class Launch:
    def __init__(
        self, kernel: Kernel, plan: Plan, domain: Domain, halo: Halo | None = None
    ) -> None:
        program = kernel.program
        self.kernel, self.plan, self.halo = kernel, plan, halo
        self._chunks = len(plan.chunks) - 1
        self._useful_workers = (
            min(self._chunks, plan.vectors * kernel.operations // _OPERATIONS_PER_WORKER) or 1
        )
        self._kinds = [*program.totals, Total(program.fails, I64, "min")]
        self._constants = [*(program.graph.value(x.ref) for x in program.totals), NO_FAILURE]
        self._varying = kernel.totals + [len(program.totals)] * bool(program.fails)
        self._totals = np.zeros((self._chunks or 1, len(self._varying)), np.int64)
        codes = (_STRUCT_CODES[self._kinds[position].dtype.kind] for position in self._varying)
        self._unpack = functools.partial(
            struct.Struct("".join(codes)).unpack_from, self._totals.data
        )
        self._arrays: dict[str, Any] = {
            "runs": plan.runs,
            "patterns": plan.patterns,
            "chunks": plan.chunks,
        }
        self._arrays |= {"totals": self._totals}
        if kernel.needs_coordinates:
            self._arrays |= coordinate_tables(domain.layout, domain.shape)
        self._frame = np.zeros(len(kernel.words) + 1, np.int64)
        self._address = self._frame.ctypes.data
        nodes = program.graph.nodes
        reals = {f"scalar{n.attr[0]}" for n in nodes if n.op == "param" and n.dtype == F64}
        formats = ("d" if x in reals else "Q" if x == "seed" else "q" for x in kernel.words)
        self.pack = functools.partial(
            struct.Struct("".join(formats)).pack_into, self._frame.data, 0
        )

    def run(self, sweep: Sweep, inputs: Inputs, targets: dict[int, int], workers: int) -> None:
        """`targets` has an address for each field that is not written in place."""
        if self.halo is not None:
            self.halo.exchange.reserve(inputs.storages)
        self.pack(*self._words(*inputs, targets, sweep.seed, sweep.epoch))
        if self.halo is None:
            self.run_chunks(workers)
            return
        traffic = self.halo.exchange.start(inputs.storages)
        done, interior = 0, self.plan.interior_chunks
        step = workers * max(1, _OPERATIONS_PER_POLL // self.kernel.operations // self.kernel.chunk)
        while done < interior and not traffic.advance():
            self.run_chunks(workers, range(done, done := min(done + step, interior)))
        self.halo.exchange.finish(traffic, inputs.storages)  # while the messages are in the cache
        self.run_chunks(workers, range(done, self._chunks))

    def totals(self) -> list[Any]:
        """The program's totals, and last the first site at which the graph did not hold."""
        totals = self._constants.copy()
        if self._chunks == 1:
            for position, value in zip(self._varying, self._unpack(), strict=True):
                totals[position] = value
        elif self._chunks and self._varying:
            with np.errstate(all="ignore"):  # fields may have changed already, so nothing may raise
                for column, position in enumerate(self._varying):
                    totals[position] = _reduced(self._totals[:, column], self._kinds[position])
        return totals

    def shared_totals(self, world: World) -> list[Any]:
        """As `totals`, over all ranks."""
        row = np.empty(len(self._kinds), np.int64)
        for position, (own, kind) in enumerate(zip(self.totals(), self._kinds, strict=True)):
            row.view(kind.dtype)[position] = own if self._chunks else identity(kind.dtype, kind.how)
        rows = cast("MpiWorld", world).gather_rows(row)
        with np.errstate(all="ignore"):
            return list(map(_reduced, rows.T, self._kinds))

    def run_chunks(self, workers: int, chunks: range | None = None) -> None:
        """With the frame as it was last packed."""
        if workers == 1 or self._useful_workers == 1:
            first, end = (0, self._chunks) if chunks is None else (chunks.start, chunks.stop)
            self.kernel.code.run(self._address, first, end)
        else:
            chunks = range(self._chunks) if chunks is None else chunks
            pool.share(self.kernel.code, self._address, chunks, min(workers, self._useful_workers))

    def frame_source(self, targets: dict[int, str]) -> str:
        """The arguments of `pack`, as Python in terms of the inputs, `seed` and `epoch`."""
        words = []
        for word in self.kernel.words:
            kind = word.rstrip("0123456789")
            number = int(word[len(kind) :] or 0)
            if word in self._arrays:
                words.append(str(self._arrays[word].ctypes.data))
            elif kind == "target" and number in targets:
                words.append(targets[number])
            else:
                words.append(_WORDS.get(kind, kind).format(number))
        return ", ".join(words)

    @functools.cached_property
    def _words(self) -> Callable[..., tuple[Any, ...]]:
        targets = {
            n: f"targets.get({n}) or storages[{n}].buffer.address" for n in self.kernel.stores
        }
        parameters = "storages, maps, scalars, tables, targets, seed, epoch"
        return eval(f"lambda {parameters}: ({self.frame_source(targets)},)")  # type: ignore[no-any-return]


def result_of(program: Program, totals: list[Any], how: str) -> Any:
    return _assemble(program.result, totals, how) if totals[program.returns] else None


def _assemble(form: Any, totals: list[Any], how: str) -> Any:
    if isinstance(form, list):
        return tuple(_assemble(part, totals, how) for part in form)
    if form is None or not totals[form.given]:
        return results.nothing(how)
    numbers, kind = totals[form.totals.start : form.totals.stop], form.dtype.kind
    if not form.shape:
        return _PYTHON_TYPES[kind](*numbers)
    array = np.array(numbers, float).view(complex) if kind == "c" else np.array(numbers, form.dtype)
    return array.reshape(form.shape)


def _reduced(words: NDArray[np.int64], kind: Total) -> Any:
    return results.UFUNCS[kind.how].reduce(words.view(kind.dtype))
