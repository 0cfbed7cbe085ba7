"""Emit the operations of a program, for one vector of sites. `regions` adds its loops."""

import abc
import contextlib
import functools
import random
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from canopy.backends.llvm import arithmetic, bulky, libraries, routines, vector_math
from canopy.backends.llvm.builder import Function, scalar_type, stored_type
from canopy.ir import operations as ir
from canopy.ir import primitives
from canopy.ir.analysis import PER_SITE, in_step, scopes
from canopy.ir.arrays import heirs
from canopy.ir.fission import Cell, Segment
from canopy.ir.graph import FALSE, TRUE
from canopy.ir.operations import BOOL, I64, DType
from canopy.ir.ordering import abreast, ordered
from canopy.ir.program import Program
from canopy.ir.remote import RemotePart

_STORED_AT_ONCE = 32  # in an array; LLVM would take seconds to compare thousands of stores
_ALIGNED_AT_ONCE = 3  # values: few enough to stay in registers, and enough to hide a branch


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
    With a `jitter`, each rounded result is also off by up to that fraction of itself.
    """

    def __init__(
        self,
        code: Function,
        program: Program,
        outer: Surroundings,
        remote: Mapping[int, RemotePart],
        jitter: float,
        is_patient: bool,
    ) -> None:
        self._jitter, self._noise = jitter, random.Random(0)
        self._code, self._graph, self._outer = code, program.graph, outer
        self._roots = program.roots
        self._values: MutableMapping[int, str] = {}
        self._unaligned: dict[int, str] = {}
        # Since the last branch: the loads, and the values that nothing has used, with their types.
        self._loaded: dict[int, str] = {}
        self._unused: dict[int, tuple[str, str]] = {}
        self._remote = {ref for part in remote.values() for ref in part.refs}
        self._batches = {
            ref: (address, part.results[n - n % _ALIGNED_AT_ONCE :][:_ALIGNED_AT_ONCE])
            for address, part in remote.items()
            for n, ref in enumerate(part.results)
        }
        self._blocks: dict[int, bulky.Block] = {}
        self._called: dict[ir.Call, list[str]] = {}  # the parts of a result
        self._active = ""
        live = self._graph.live(self._roots)
        self._scope = scopes(self._graph, live)
        self._needed: set[int] = set()  # by the present segment
        self._to_come: set[int] = set()  # of those; none while a loop is being emitted
        self._count = 0  # of what was to come at first
        self._taken: dict[int, Cell] = {}
        self._to_leave: dict[int, Cell] = {}
        self._heirs = heirs(self._graph, live)
        self._in_step = functools.cache(lambda: in_step(self._graph, live))
        self._shares_bulky = bulky.are_shared((self._graph.ops[ref] for ref in live), is_patient)

    def emit_invariants(self) -> None:
        self._emit_all(self._roots, 0)
        if any(type(self._graph.ops[x]) is ir.Draw for x in self._scope):
            words = (self._outer.word(x, "i64") for x in ("seed", "epoch"))
            self._stream = bulky.Stream(self._code, *words)

    @contextlib.contextmanager
    def emitted(self, active: str, segment: Segment) -> Iterator[None]:
        """A segment's values for one vector, within a block. The `active` lanes hold sites."""
        with self._region():
            self._needed = refs = {*self._graph.live(segment.roots, known=segment.takes)}
            self._active, self._to_come = active, {x for x in refs if self._scope[x] == PER_SITE}
            self._taken, self._to_leave = dict(segment.takes), dict(segment.leaves)
            self._count = len(self._to_come)
            self._emit_all(segment.roots, PER_SITE)
            for ref in [*self._to_leave]:
                self._leave(ref)
            self._to_come.clear()
            self._outer.note_progress(1)
            yield

    def value(self, ref: int, dtype: DType) -> str:
        constant = self._graph.value(ref)
        if constant is not None:
            return self._code.constant(constant, dtype)
        value = self._values.get(abs(ref)) or self._fetch(abs(ref))
        self._unused.pop(abs(ref), None)
        return value if ref > 0 else self._code.let(f"fneg {self._code.vector(dtype)} {value}")

    def array(self, dtype: DType, refs: list[int]) -> str:
        """These values side by side, in memory that is no field's."""
        source = routines.stretch(self._graph, refs)
        if source is None or source[0] in self._heirs or source[0] not in self._values:
            return self._emit_array(ir.Array(dtype, tuple(refs)))
        return self._code.offset(self.value(source[0], dtype), source[1], self._code.vector(dtype))

    def results_from(self, part: RemotePart, load: Callable[[ir.Load], str]) -> dict[int, str]:
        """What a remote part gives, by ref, if its loads give other values."""
        ops = {ref: self._graph.ops[ref] for ref in part.refs}
        loads = {ref: load(op) for ref, op in ops.items() if type(op) is ir.Load}
        return self._remotely(part.results, loads)

    @contextlib.contextmanager
    def _region(self) -> Iterator[None]:
        """Code whose values cannot be used after it."""
        values = dict(self._values), dict(self._unaligned), dict(self._loaded)
        others = dict(self._blocks), dict(self._called), self._active, self._to_come
        self._to_come = set()
        yield
        self._values, self._unaligned, self._loaded = values
        self._blocks, self._called, self._active, self._to_come = others
        self._unused.clear()

    def _fetch(self, ref: int) -> str:
        """A load waits for its first use, and is made again after a branch, to spare registers."""
        op = self._graph.ops[ref]
        if ref in self._taken:
            return self._loaded.get(ref) or self._loaded.setdefault(ref, self._take(ref))
        if ref in self._remote:
            address, batch = self._batches[ref]
            unaligned = self._remotely([x for x in batch if x in self._needed], self._unaligned)
            for kind, value in self._unused.values():
                self._code.pin(kind, value)
            self._values.update(self._outer.align(address, unaligned))
            self._loaded.clear()
            self._unused.clear()
        elif self._is_load(op):
            return self._loaded.get(ref) or self._loaded.setdefault(ref, self._emit(ref))
        else:
            self._values[ref] = self._emit(ref)
        return self._values[ref]

    def _take(self, ref: int) -> str:
        code, cell = self._code, self._taken[ref]
        loaded = code.load(code.vector(stored_type(cell.dtype)), self._outer.cell(cell))
        return from_memory(code, loaded, cell.dtype)

    def _leave(self, ref: int) -> None:
        code, cell = self._code, self._to_leave.pop(ref)
        value = to_memory(code, self.value(ref, cell.dtype), cell.dtype)
        code.store(code.vector(stored_type(cell.dtype)), value, self._outer.cell(cell))

    def _is_load(self, op: ir.Operation) -> bool:
        is_element = type(op) is ir.Pick and self._graph.value(op.args[1]) is not None
        return is_element or type(op) is ir.Load

    def _remotely(self, refs: list[int], known: dict[int, str]) -> dict[int, str]:
        own = self._values, self._remote, self._taken, self._to_leave
        self._taken, self._to_leave = {}, {}  # cells hold aligned values
        self._values, self._remote = ChainMap(known, self._values), set()
        self._emit_all(refs, PER_SITE)
        found = {ref: self.value(ref, self._graph.ops[ref].dtype) for ref in refs}
        self._values, self._remote, self._taken, self._to_leave = own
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
                self._values[ref], op = value, graph.ops[ref]
                if scope == PER_SITE and op.dtype.kind == "f" and not graph.size(ref):
                    self._unused[ref] = self._code.vector(op.dtype), value
                if ref in self._to_leave:
                    self._leave(ref)

    def _family_of(self, op: ir.Operation) -> str | None:
        """Operations of one family can go abreast."""
        if type(op) is ir.Draw:
            return op.name
        is_written_out = op.name in vector_math.FUNCTIONS and not self._shares_bulky
        return "function" if is_written_out and not self._jitter else None

    def _emit_abreast(self, refs: list[int]) -> list[str]:
        code, ops = self._code, [self._graph.ops[ref] for ref in refs]
        if draws := [op for op in ops if type(op) is ir.Draw]:
            values = self._emit_draws(draws)
            for op, value in zip(draws, values, strict=True):
                code.pin(code.vector(op.dtype), value)
        else:
            calls = [(op.name, op.dtype, self.value(op.args[0], op.dtype)) for op in ops]
            values = vector_math.vectorized(code, *calls)
        for ref in refs:
            self._note_done(ref)
        return values

    def _emit(self, ref: int) -> str:
        value = self._emit_operation(ref, self._graph.ops[ref])
        self._note_done(ref)
        return value

    def _note_done(self, ref: int) -> None:
        if ref in self._to_come:
            args = map(abs, self._graph.ops[ref].args)
            self._to_come.difference_update((ref, *args))  # some need no code
            self._outer.note_progress(1 - len(self._to_come) / self._count)

    def _emit_operation(self, ref: int, op: ir.Operation) -> str:
        code = self._code
        match op:
            case ir.MultiplyAdd():
                return code.intrinsic(
                    "fmuladd", op.dtype, *[self.value(x, op.dtype) for x in op.args]
                )
            case ir.Apply():
                return self._emit_apply(op)
            case ir.Call():
                return self._emit_call(op)
            case ir.Refined():
                return self.value(op.args[0], op.dtype)
            case ir.Select():
                condition, yes, no = map(self.value, op.args, (BOOL, op.dtype, op.dtype))
                return code.select(code.vector(op.dtype), condition, yes, no)
            case ir.Cast():
                return arithmetic.cast(code, self.value(op.args[0], op.source), op.source, op.dtype)
            case ir.Coordinate():
                return self._outer.coordinate(op.axis)
            case ir.Parameter():
                element = scalar_type(op.dtype)
                return code.splat(element, self._outer.word("scalar", element, op.slot))
            case ir.Lookup():
                return self._emit_lookup(op)
            case ir.Draw():
                return self._emit_draws([op])[0]
            case ir.Load():
                return self._outer.load(op)
            case ir.Array():
                loads = [x for ref in op.args if type(x := self._graph.ops[max(ref, 0)]) is ir.Load]
                is_read = len(loads) == len(op.args) and not self._jitter
                return (is_read and self._outer.array(loads)) or self._emit_array(op)
            case ir.Routine():
                operands = [self.value(x, op.dtype) for x in op.args]
                return routines.emit(code, op, operands, self._jitter)
            case ir.Pick():
                return self._emit_pick(op)
            case ir.Position():
                return self._outer.position()
        return self._emit_other(ref, op)

    @abc.abstractmethod
    def _emit_other(self, ref: int, op: ir.Operation) -> str:
        """One that has to do with loops, and so with the lanes that are active."""

    def _emit_apply(self, op: ir.Apply) -> str:
        dtype, values = op.operands, [self.value(x, op.operands) for x in op.args]
        if not (self._jitter and dtype.kind == "f" and op.name in primitives.ARITHMETIC):
            return self._emit_primitive(op, values)
        values[0] = self._jittered(values[0], dtype)  # so that `x - x` strays too
        return self._jittered(self._emit_primitive(op, values), dtype)

    def _jittered(self, value: str, dtype: DType) -> str:
        factor = self._code.constant(1 + self._jitter * self._noise.uniform(-1, 1), dtype)
        return arithmetic.apply(self._code, "mul", dtype, value, factor)

    def _emit_primitive(self, applied: ir.Apply, values: list[str]) -> str:
        code, op, dtype = self._code, applied.name, applied.operands
        divisor = self._graph.value(applied.args[-1]) or 0
        if op in ("floordiv", "mod") and divisor > 0:
            return arithmetic.divide_by_constant(code, op, dtype, values[0], divisor)
        if self._shares_bulky and op in bulky.NAMES:
            vector = code.vector(dtype)
            return code.call_shared(
                f"{op}.{code.suffix(dtype)}",
                vector,
                lambda body, *x: arithmetic.apply(body, op, dtype, *x),
                *((vector, x) for x in values),
            )
        return arithmetic.apply(code, op, dtype, *values)

    def _emit_call(self, op: ir.Call) -> str:
        code, quick = self._code, self.value(op.quick, op.dtype)
        if op.where == FALSE:
            return quick
        where, whole = self.value(op.where, BOOL), op._replace(args=(op.where, 0, *op.inputs))
        whole = whole if op.part is None else whole._replace(part=0)
        if whole not in self._called:
            self._called[whole] = self._emit_function(whole, where)
        value = code.select(code.vector(op.dtype), where, self._called[whole][op.part or 0], quick)
        return self._jittered(value, op.dtype) if self._jitter else value

    def _emit_function(self, op: ir.Call, where: str) -> list[str]:
        code, inputs = self._code, [self.value(x, op.dtype) for x in op.inputs]
        if self._jitter:
            inputs[0] = self._jittered(inputs[0], op.dtype)

        def called() -> list[str]:
            if op.part is None:
                return [arithmetic.call(code, op.function, op.dtype, *inputs)]
            return libraries.complex_parts(code, op.function, op.dtype, *inputs)

        if op.where == TRUE:
            return called()
        parts = [code.variable(code.vector(op.dtype), "zeroinitializer") for _ in range(2)]
        with code.when(code.any(where), rarely=True):
            for part, value in zip(parts, called(), strict=False):
                part.set(value)
        return [part.get() for part in parts]

    def _emit_lookup(self, op: ir.Lookup) -> str:
        code, parts, element = self._code, op.parts, stored_type(op.dtype)
        start = code.offset(self._outer.word("table", "ptr", op.slot), op.part, element)
        fixed = self._graph.value(op.args[0])
        if fixed is not None:
            loaded = code.splat(
                element, code.load(element, code.offset(start, fixed * parts, element))
            )
        else:
            position, stride = self.value(op.args[0], I64), code.constant(parts, I64)
            loaded = code.gather(
                element, start, arithmetic.apply(code, "mul", I64, position, stride)
            )
        return from_memory(code, loaded, op.dtype)

    def _emit_array(self, op: ir.Array) -> str:
        code, vector = self._code, self._code.vector(stored_type(op.dtype))
        array = code.scratch(f"[{len(op.args)} x {vector}]")
        for position, ref in enumerate(op.args):
            value = to_memory(code, self.value(ref, op.dtype), op.dtype)
            if self._jitter and op.dtype.kind == "f":
                value = self._jittered(value, op.dtype)
            code.store(vector, value, code.offset(array, position, vector))
            if position % _STORED_AT_ONCE == _STORED_AT_ONCE - 1:
                code.keep_order()
        return array

    def _emit_pick(self, op: ir.Pick) -> str:
        code, element = self._code, stored_type(op.dtype)
        array, fixed = self.value(op.args[0], op.dtype), self._common(op.args[1])
        if fixed is not None:
            vector = code.vector(element)
            return from_memory(code, code.load(vector, code.offset(array, fixed, vector)), op.dtype)
        picked = code.pick(element, array, self.value(op.args[1], I64))
        return from_memory(code, picked, op.dtype)

    def _common(self, position: int) -> str | int | None:
        """As one number, if all active lanes have the same."""
        code, fixed = self._code, self._graph.value(position)
        if fixed is not None or position not in self._in_step():
            return fixed  # type: ignore[no-any-return]
        lane = code.first_lane(self._active) if self._active else "0"
        return code.let(
            f"extractelement {code.vector(I64)} {self.value(position, I64)}, i64 {lane}"
        )

    def _emit_draws(self, ops: list[ir.Draw]) -> list[str]:
        site, counts = (
            self._outer.coordinate(None),
            {x.args[0]: self.value(x.args[0], I64) for x in ops},
        )
        if self._shares_bulky:
            return self._stream.called(ops, site, counts)
        return self._stream.written_out(ops, site, counts, self._blocks)


def from_memory(code: Function, loaded: str, dtype: DType) -> str:
    return (
        code.let(f"icmp ne {code.vector('i8')} {loaded}, zeroinitializer")
        if dtype == BOOL
        else loaded
    )


def to_memory(code: Function, value: str, dtype: DType) -> str:
    return arithmetic.cast(code, value, BOOL, np.dtype("u1")) if dtype == BOOL else value
