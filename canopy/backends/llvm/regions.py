"""Emit a program's loops, and what only the lanes that are still in them may do."""

import contextlib
from collections.abc import Iterator
from typing import Any

from canopy.backends.llvm import arithmetic, tables
from canopy.backends.llvm.arrays import Stored
from canopy.backends.llvm.body import Sinks, from_memory, to_memory
from canopy.backends.llvm.builder import Lane, Variable, stored_type
from canopy.backends.llvm.instructions import StraightBody
from canopy.ir import operations as ir
from canopy.ir.analysis import loop_depth, within
from canopy.ir.fission import Segment
from canopy.ir.operations import BOOL, I64, DType
from canopy.ir.program import Program

_JITTERED_TRIPS = 1 << 20  # of all loops together: with its errors, a loop might never end


class LoopingBody(StraightBody):
    """Runs a loop until no lane is left in it. Each lane keeps the values of its own last trip."""

    def __init__(self, code: Any, program: Program, *others: Any) -> None:
        super().__init__(code, program, *others)
        self._program = program
        self._carried: dict[ir.Nest, dict[int, str]] = {}  # by position, as are the outcomes
        self._outcomes: dict[int, dict[int, str]] = {}
        ops = map(self._graph.ops.__getitem__, self._scope)
        self._may_stall = any(type(op) is ir.Fetch and op.stalls for op in ops)
        self._fuel = code.variable("i64", str(_JITTERED_TRIPS)) if self._jitter else None
        self._unstalled: Variable | None = None

    @contextlib.contextmanager
    def emitted(self, active: str, segment: Segment, sinks: Sinks) -> Iterator[None]:
        if self._may_stall:
            self._unstalled = self._code.variable(self._code.vector(BOOL), active)
        with super().emitted(active, segment, sinks):
            yield

    def _emit_other(self, ref: int, op: ir.Operation) -> str:
        match op:
            case ir.Loop():
                self._emit_all((op.again, *op.nexts), within(len(op.nest) - 1))
                return self._emit_loop(ref, op)
            case ir.Carried():
                return self._carried[op.nest].get(op.position, "zeroinitializer")
            case ir.Outcome():
                return self._outcomes[op.args[0]].get(op.position, "zeroinitializer")
            case ir.Put():
                return self._emit_put(ref, op)
            case ir.Fetch():
                return self._emit_fetch(op)
            case ir.Append():
                return self._emit_append(op)
        raise ValueError(f"t{ref} has no value outside a prediction")

    def _emit_loop(self, ref: int, loop: ir.Loop) -> str:
        code, kept, size = self._code, _kept(loop), self._graph.size
        lasts = {n: kept.pop(n) for n, (_, start, _) in [*kept.items()] if size(start)}
        arrays = {n: self._changeable(start, ref) for n, (_, start, _) in lasts.items()}
        addresses = {n: x.address for n, x in arrays.items()}
        state = {
            n: code.variable(code.vector(dtype), self.value(start, dtype))
            for n, (dtype, start, _) in kept.items()
        }
        running = code.variable(code.vector(BOOL), self._of_the_active(loop.enters))
        tries = None if loop.limit is None else code.variable("i64", str(min(loop.limit, 1 << 62)))
        with code.when(code.any(running.get())), self._region():
            top, after = code.label(), code.label()
            code.begin(top)
            self._active = "true" if isinstance(code, Lane) else running.get()
            old = {n: x.get() for n, x in state.items()}
            self._carried[loop.nest] = old | addresses
            self._emit_all((loop.again, *loop.nexts), within(len(loop.nest)))
            for n, (dtype, _, new) in kept.items():
                state[n].set(
                    code.select(state[n].kind, self._active, self.value(new, dtype), old[n])
                )
            running.set(again := self._of_the_active(loop.again))
            self._hand_on({x: self._stored(lasts[n][2]) for n, x in arrays.items()})
            for condition in code.any(again), *self._allowances(tries, loop):
                further = code.label()
                code.do(f"br i1 {condition}, label %{further}, label %{after}\n{further}:")
            code.do(f"br label %{top}\n{after}:")
        self._outcomes[ref] = {n: x.get() for n, x in state.items()} | addresses
        return running.get()

    def _hand_on(self, nexts: dict[Stored, Stored]) -> None:
        """Each array of a loop gets what the trip has left for it, which may lie in another."""
        moved = {x: new.copy() if new in nexts else new for x, new in nexts.items() if new != x}
        for array, new in moved.items():
            array.fill(new, self._active)

    def _stored(self, array: int) -> Stored:
        dtype = self._graph.ops[array].dtype
        return Stored(self._code, dtype, self._graph.size(array), self.value(array, dtype))

    def _changeable(self, array: int, user: int) -> Stored:
        """A copy, unless the user is its heir."""
        heir, stored = self._heirs.get(array), self._stored(array)
        if heir is None or heir.ref != user:
            return stored.copy()
        if self._scope[user] and not self._needed.issuperset(heir.readers):
            return stored.copy()  # a loop in another segment shares what this one carries
        self._emit_all(heir.readers, within(loop_depth(self._scope[user])))
        self._values.update({x: self._emit(x) for x in heir.readers if x not in self._values})
        return stored

    def _emit_put(self, ref: int, op: ir.Put) -> str:
        code, (array, position, where, new) = self._code, op.args
        value, mask = to_memory(code, self.value(new, op.dtype), op.dtype), self.value(where, BOOL)
        if self._active:  # the array may be one that a loop carries, for lanes that have left too
            mask = arithmetic.apply(code, "and", BOOL, self._active, mask)
        fixed, positions = self._common(position), self.value(position, I64)
        stored = self._changeable(array, ref)
        if fixed is None:
            stored.scatter(positions, value, mask)
        else:
            stored.set(str(fixed), value, mask)
        return stored.address

    def _allowances(self, tries: Variable | None, loop: ir.Loop) -> Iterator[str]:
        """What must hold for any lane to make another trip."""
        code = self._code
        for left in filter(None, (tries, self._fuel if loop.trips is None else None)):
            left.set(fewer := code.let(f"sub i64 {left.get()}, 1"))
            yield code.let(f"icmp sgt i64 {fewer}, 0")
        if self._program.halt is not None:
            word = self._outer.word("table", "ptr", self._program.halt)
            yield code.let(f"icmp eq i64 {code.let(f'load volatile i64, ptr {word}')}, 0")

    def _of_the_active(self, condition: int) -> str:
        lanes = arithmetic.apply(self._code, "and", BOOL, self._active, self.value(condition, BOOL))
        if self._unstalled is None:
            return lanes
        return arithmetic.apply(self._code, "and", BOOL, lanes, self._unstalled.get())

    def _in_memory(self, ref: int, dtype: DType) -> str:
        code = self._code
        vector = code.vector(stored_type(dtype))
        code.store(
            vector, to_memory(code, self.value(ref, dtype), dtype), at := code.scratch(vector)
        )
        return at

    def _emit_fetch(self, op: ir.Fetch) -> str:
        code, (rows, *directory) = self._code, self._tables(op)
        # An idle lane need not keep to the bounds from which its index was known to be safe.
        index, nowhere = self.value(op.args[0], I64), code.constant(-1, I64)
        index = code.select(code.vector(I64), self._active, index, nowhere)
        row = tables.row(code, index, *directory)
        if op.stalls and self._unstalled is not None:
            stalls = arithmetic.apply(code, "eq", I64, row, "zeroinitializer")
            unstalled = self._unstalled
            unstalled.set(code.select(unstalled.kind, stalls, "zeroinitializer", unstalled.get()))
        width = len(self._program.fields[op.slot].outside)
        return from_memory(code, tables.number(code, op, rows, row, width), op.dtype)

    def _emit_append(self, op: ir.Append) -> str:
        code, logs = self._code, self._program.logs
        dtype = I64 if op.log is None else self._program.fields[op.log].dtype
        width = next((log.width for log in logs if log.slot == op.log), 0)
        typed = [(x, I64) for x in (op.before, op.position, op.target)]
        typed += [(x, dtype) for x in op.values]
        arrays, where = self._tables(op), self.value(op.where, BOOL)
        if isinstance(code, Lane):
            numbers = [to_memory(code, self.value(*x), x[1]) for x in typed]
            with code.when(where):
                tables.append(code, op, arrays, stored_type(dtype), width, *numbers)
        else:
            places = [(stored_type(x[1]), self._in_memory(*x)) for x in typed]
            with code.each_lane(arithmetic.apply(code, "and", BOOL, self._active, where)) as lane:
                numbers = [lane.gather(*place, lane.lane) for place in places]
                tables.append(lane, op, arrays, stored_type(dtype), width, *numbers)
        added = arithmetic.cast(code, where, BOOL, I64)
        return arithmetic.apply(code, "add", I64, self.value(op.before, I64), added)

    def _tables(self, op: ir.Fetch | ir.Append) -> list[str]:
        return [self._outer.word("table", "ptr", slot) for slot in op.tables]


def _kept(loop: ir.Loop) -> dict[int, tuple[DType, int, int]]:
    """By position: the type, the start and the next of each value that is not always 0."""
    values = enumerate(zip(loop.types, loop.starts, loop.nexts, strict=True))
    return {n: value for n, value in values if any(value[1:])}
