"""When and where each value of a program is emitted, for one vector of sites.

`instructions` has the code of each kind of operation, and `regions` that of the loops.
"""

import abc
import contextlib
import functools
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from canopy.backends.llvm import arithmetic, bulky
from canopy.backends.llvm.builder import Function, stored_type
from canopy.ir import operations as ir
from canopy.ir.analysis import PER_SITE, scopes
from canopy.ir.fission import Cell, Segment
from canopy.ir.operations import BOOL, DType
from canopy.ir.ordering import abreast, ordered
from canopy.ir.program import Program
from canopy.ir.remote import RemotePart

_ALIGNED_AT_ONCE = 3  # values: few enough to stay in registers, and enough to hide a branch
_ALIGNED_IN_A_STRAND = 6  # of those that are worked out, and so need a register in any case

Sinks = Mapping[int, Callable[[], None]]  # by ref: what to do with the value as soon as it is there


class Surroundings(abc.ABC):
    """Where a body's inputs come from."""

    @abc.abstractmethod
    def note_progress(self, fraction: float) -> None:
        """So much of a vector's code has been emitted, and this point is in none of its loops."""

    @abc.abstractmethod
    def load(self, op: ir.Load) -> str:
        """At an address that has a remote part, the lanes are yet to be aligned."""

    @abc.abstractmethod
    def array(self, loads: list[ir.Load]) -> str | None:
        """Their aligned values as an array that lasts until the stores, or None."""

    @abc.abstractmethod
    def align(self, address: int, values: dict[int, str]) -> dict[int, str]:
        """Put each lane of some results of a remote part, by ref, where its reader is."""

    @abc.abstractmethod
    def cell(self, cell: Cell) -> str:
        """Where it lies, for the present vector."""

    @abc.abstractmethod
    def coordinate(self, axis: int | None) -> str:
        """With no axis, the site's index in C order."""

    @abc.abstractmethod
    def position(self) -> str:
        """The site's place in C order among the held ones."""

    @abc.abstractmethod
    def word(self, name: str, kind: str, slot: int = 0) -> str:
        """One of the kernel's arguments: "seed", "epoch", or the "scalar" or "table" in a slot."""


class Body(abc.ABC):
    """Emits each value once, outside every loop in which it does not change.

    The `remote` parts, by address, are worked out in the lanes in which their loads lie.
    An array's value is its address.
    """

    def __init__(
        self,
        code: Function,
        program: Program,
        outer: Surroundings,
        remote: Mapping[int, RemotePart],
    ) -> None:
        self._code, self._graph, self._outer = code, program.graph, outer
        self._roots = program.roots
        self._values: MutableMapping[int, str] = {}
        self._unaligned: dict[int, str] = {}
        # Since the last branch: the loads, and the values that nothing has used, with their types.
        self._loaded: dict[int, str] = {}
        self._unused: dict[int, tuple[str, str]] = {}
        self._remote = {ref for part in remote.values() for ref in part.refs}
        self._parts = remote
        self._batches: dict[int, tuple[int, list[int]]] = {}  # those of the present segment
        self._active = ""
        self._live = self._graph.live(self._roots)
        self._scope = scopes(self._graph, self._live)
        self._needed: set[int] = set()  # by the present segment
        self._to_come: set[int] = set()  # of those; none while a loop is being emitted
        self._count = 0  # of what was to come at first
        self._taken: dict[int, Cell] = {}
        self._sinks: dict[int, Callable[[], None]] = {}

    def emit_invariants(self) -> None:
        self._emit_all(self._roots, 0)

    @contextlib.contextmanager
    def emitted(self, active: str, segment: Segment, sinks: Sinks) -> Iterator[None]:
        """A segment's values for one vector, within a block. The `active` lanes hold sites."""
        with self._region():
            self._needed = refs = {*self._graph.live(segment.roots, known=segment.takes)}
            self._active, self._to_come = active, {x for x in refs if self._scope[x] == PER_SITE}
            self._taken = dict(segment.takes)
            self._count, self._sinks = len(self._to_come), dict(sinks)
            self._sinks |= {
                x: functools.partial(self._leave, x, y) for x, y in segment.leaves.items()
            }
            computed = _ALIGNED_IN_A_STRAND if segment.strands else _ALIGNED_AT_ONCE
            self._batches = self._batches_of(computed)
            for strand in segment.strands:
                self._emit_strand(strand)
            self._emit_all(segment.roots, PER_SITE)
            while self._sinks:
                self._sinks.pop(next(iter(self._sinks)))()
            self._to_come.clear()
            self._outer.note_progress(1)
            yield

    def settle(self) -> None:
        """Have all that has been emitted worked out by now, so that its loads need not wait."""
        for kind, value in self._unused.values():
            self._code.pin(kind, value)
        self._unused.clear()

    def value(self, ref: int, dtype: DType) -> str:
        constant = self._graph.value(ref)
        if constant is not None:
            return self._code.constant(constant, dtype)
        value = self._values.get(abs(ref)) or self._fetch(abs(ref))
        self._unused.pop(abs(ref), None)
        return value if ref > 0 else self._code.let(f"fneg {self._code.vector(dtype)} {value}")

    def results_from(self, part: RemotePart, load: Callable[[ir.Load], str]) -> dict[int, str]:
        """What a remote part gives, by ref, if its loads give other values."""
        ops = {ref: self._graph.ops[ref] for ref in part.refs}
        loads = {ref: load(op) for ref, op in ops.items() if type(op) is ir.Load}
        return self._remotely(part.results, loads)

    @contextlib.contextmanager
    def _region(self) -> Iterator[None]:
        """Code whose values cannot be used after it."""
        values = dict(self._values), dict(self._unaligned), dict(self._loaded)
        others = self._active, self._to_come
        self._to_come = set()
        yield
        self._values, self._unaligned, self._loaded = values
        self._active, self._to_come = others
        self._unused.clear()

    def _fetch(self, ref: int) -> str:
        """A load waits for its first use, and is made again after a branch, to spare registers."""
        op = self._graph.ops[ref]
        if ref in self._taken:
            return self._loaded.get(ref) or self._loaded.setdefault(ref, self._take(ref))
        if ref in self._remote:
            address, batch = self._batches[ref]
            unaligned = self._remotely([x for x in batch if x in self._needed], self._unaligned)
            self.settle()
            self._values.update(self._outer.align(address, unaligned))
            self._loaded.clear()
        elif self._is_load(op):
            return self._loaded.get(ref) or self._loaded.setdefault(ref, self._emit(ref))
        else:
            self._values[ref] = self._emit(ref)
        return self._values[ref]

    def _take(self, ref: int) -> str:
        code, cell = self._code, self._taken[ref]
        loaded = code.load(code.vector(stored_type(cell.dtype)), self._outer.cell(cell))
        return from_memory(code, loaded, cell.dtype)

    def _leave(self, ref: int, cell: Cell) -> None:
        code = self._code
        value = to_memory(code, self.value(ref, cell.dtype), cell.dtype)
        code.store(code.vector(stored_type(cell.dtype)), value, self._outer.cell(cell))

    def _batches_of(self, computed: int) -> dict[int, tuple[int, list[int]]]:
        """For each result: its address, and those that are aligned with it."""
        batches: dict[int, tuple[int, list[int]]] = {}
        for address, (_, results) in self._parts.items():
            are_loads = any(self._is_load(self._graph.ops[ref]) for ref in results)
            size = _ALIGNED_AT_ONCE if are_loads else computed
            batches |= {x: (address, results[n - n % size :][:size]) for n, x in enumerate(results)}
        return batches

    def _is_load(self, op: ir.Operation) -> bool:
        is_element = type(op) is ir.Pick and self._graph.value(op.args[1]) is not None
        return is_element or type(op) is ir.Load

    def _remotely(self, refs: list[int], known: dict[int, str]) -> dict[int, str]:
        own = self._values, self._remote, self._taken, self._sinks
        self._taken, self._sinks = {}, {}  # cells hold aligned values
        self._values, self._remote = ChainMap(known, self._values), set()
        self._emit_all(refs, PER_SITE)
        found = {ref: self.value(ref, self._graph.ops[ref].dtype) for ref in refs}
        self._values, self._remote, self._taken, self._sinks = own
        return found

    def _emit_all(self, roots: Iterable[int], scope: int) -> None:
        graph, known = self._graph, self._values
        needed = graph.live(roots, ChainMap[int, Any](known, self._taken) if self._taken else known)
        late = {x: self._batches[x][1] for x in needed if x in self._remote and x in self._batches}
        refs = [
            ref
            for ref in needed
            if not (type(graph.ops[ref]) is ir.Const or self._is_load(graph.ops[ref]))
            and not (ref in self._remote or self._scope[ref] & ~scope)
        ]
        for group in abreast(graph, ordered(graph, refs, late), self._family_of, bulky.ABREAST):
            group = [ref for ref in group if ref not in self._values]
            values = self._emit_abreast(group) if len(group) > 1 else map(self._emit, group)
            for ref, value in zip(group, values, strict=True):
                self._keep(ref, value, scope)

    def _emit_strand(self, refs: list[int]) -> None:
        args = {abs(arg) for ref in refs for arg in self._graph.ops[ref].args}
        self._emit_all(args - {*refs} - self._remote, PER_SITE)
        for ref in refs:
            if ref not in self._remote and ref not in self._values:
                self._keep(ref, self._emit(ref), PER_SITE)
        self.settle()
        self._loaded.clear()
        self._code.keep_order()  # or LLVM would keep the loads for the next strand

    def _keep(self, ref: int, value: str, scope: int) -> None:
        self._values[ref], op = value, self._graph.ops[ref]
        if scope == PER_SITE and op.dtype.kind == "f" and not self._graph.size(ref):
            self._unused[ref] = self._code.vector(op.dtype), value
        if ref in self._sinks:
            self._sinks.pop(ref)()

    def _emit(self, ref: int) -> str:
        value = self._emit_operation(ref, self._graph.ops[ref])
        self._note_done(ref)
        return value

    def _note_done(self, ref: int) -> None:
        if ref in self._to_come:
            args = map(abs, self._graph.ops[ref].args)
            self._to_come.difference_update((ref, *args))  # some need no code
            self._outer.note_progress(1 - len(self._to_come) / self._count)

    @abc.abstractmethod
    def _emit_operation(self, ref: int, op: ir.Operation) -> str: ...

    @abc.abstractmethod
    def _family_of(self, op: ir.Operation) -> str | None:
        """Operations of one family can go abreast."""

    @abc.abstractmethod
    def _emit_abreast(self, refs: list[int]) -> list[str]: ...


def from_memory(code: Function, loaded: str, dtype: DType) -> str:
    return (
        code.let(f"icmp ne {code.vector('i8')} {loaded}, zeroinitializer")
        if dtype == BOOL
        else loaded
    )


def to_memory(code: Function, value: str, dtype: DType) -> str:
    return arithmetic.cast(code, value, BOOL, np.dtype("u1")) if dtype == BOOL else value
