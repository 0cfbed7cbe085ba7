"""The code of each kind of operation, but for those that have to do with loops."""

import abc
import contextlib
import functools
import random
from collections.abc import Iterator, Mapping

from canopy.backends.llvm import arithmetic, bulky, libraries, routines, vector_math
from canopy.backends.llvm.body import Body, Surroundings, from_memory, to_memory
from canopy.backends.llvm.builder import Function, scalar_type, stored_type
from canopy.ir import operations as ir
from canopy.ir import primitives
from canopy.ir.analysis import in_step
from canopy.ir.arrays import heirs
from canopy.ir.graph import FALSE, TRUE
from canopy.ir.operations import BOOL, I64, DType
from canopy.ir.program import Program
from canopy.ir.remote import RemotePart

_STORED_AT_ONCE = 32  # in an array; LLVM would take seconds to compare thousands of stores


class StraightBody(Body):
    """Emits operations whose code is the same whichever lanes are active.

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
        super().__init__(code, program, outer, remote)
        live = self._live
        self._jitter, self._noise = jitter, random.Random(0)
        self._blocks: dict[int, bulky.Block] = {}
        self._called: dict[ir.Call, list[str]] = {}  # the parts of a result
        self._heirs = heirs(self._graph, live)
        self._in_step = functools.cache(lambda: in_step(self._graph, live))
        self._shares_bulky = bulky.are_shared((self._graph.ops[ref] for ref in live), is_patient)

    def emit_invariants(self) -> None:
        super().emit_invariants()
        if any(type(self._graph.ops[x]) is ir.Draw for x in self._scope):
            words = (self._outer.word(x, "i64") for x in ("seed", "epoch"))
            self._stream = bulky.Stream(self._code, *words)

    def array(self, dtype: DType, refs: list[int]) -> str:
        """These values side by side, in memory that is no field's."""
        source = routines.stretch(self._graph, refs)
        if source is None or source[0] in self._heirs or source[0] not in self._values:
            return self._emit_array(ir.Array(dtype, tuple(refs)))
        return self._code.offset(self.value(source[0], dtype), source[1], self._code.vector(dtype))

    @contextlib.contextmanager
    def _region(self) -> Iterator[None]:
        before = dict(self._blocks), dict(self._called)
        with super()._region():
            yield
        self._blocks, self._called = before

    def _family_of(self, op: ir.Operation) -> str | None:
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
        site = self._outer.coordinate(None)
        counts = {x.args[0]: self.value(x.args[0], I64) for x in ops}
        if self._shares_bulky:
            return self._stream.called(ops, site, counts)
        return self._stream.written_out(ops, site, counts, self._blocks)
