"""Emit a kernel: the loops over the tables' chunks, runs and vectors, around a program's body."""

import functools

import numpy as np

from canopy.backends.cpu import staging, tables
from canopy.backends.cpu.frame import Signature
from canopy.backends.cpu.prefetching import BYTES_AHEAD, Prefetcher, leading, prefetch
from canopy.backends.cpu.staging import FieldLayout
from canopy.backends.interface import kinds_of_totals
from canopy.backends.llvm import arithmetic
from canopy.backends.llvm.body import Body, Surroundings, from_memory
from canopy.backends.llvm.builder import Function, Module, Variable, scalar_type, stored_type
from canopy.ir import passes
from canopy.ir.analysis import Analysis
from canopy.ir.operations import BOOL, I64, Load
from canopy.ir.primitives import identity
from canopy.ir.program import Shift, Total
from canopy.lattice.layout import lanes_for
from canopy.lattice.memory import CACHE_LINE


class Loops(Surroundings):
    """Writes a whole kernel as LLVM's text.

    `code` is `kernel(frame, first_chunk, end_chunk)`, for vectors of `lanes` sites.

    `signature` says what the frame holds.
    """

    def __init__(
        self, analysis: Analysis, fields: list[FieldLayout], block_lanes: int, jitter: float
    ) -> None:
        program = analysis.program
        self._analysis, self._program, self._block_lanes = analysis, program, block_lanes
        self._fields = fields
        used = {*analysis.stores, *(slot for slot, _ in analysis.loads)}
        widest = lanes_for(8 if analysis.doubles > analysis.singles else 4, block_lanes)
        self.lanes = min([widest, *(self._fields[slot].lanes for slot in used)])
        header = "void @kernel(ptr noalias %frame, i64 %first, i64 %end)"
        self.code = code = Function(Module(self.lanes), "kernel", header)
        self.signature = Signature(analysis)
        self._sources: dict[tuple[int, int | None], str] = {}
        self._body = Body(code, program if jitter else passes.tuned(program), self, jitter)
        self._body.emit_invariants()
        self._bases = {slot: self.word("source", "ptr", slot) for slot, _ in analysis.loads}
        # The positions among the `Totals` that each chunk works out.
        self.varying = analysis.varying_totals + [len(program.totals)] * bool(program.fails)
        kinds = kinds_of_totals(program)
        totals = [kinds[position] for position in self.varying]
        with code.count("%first", "%end") as chunk:
            start = (code.constant(identity(x.dtype, x.how), x.dtype) for x in totals)
            sums = [
                code.variable(code.vector(x.dtype), first)
                for x, first in zip(totals, start, strict=True)
            ]
            limits = code.offset(self.word("chunks", "ptr"), chunk, "i32")
            with code.count(code.load_index(limits, 0), code.load_index(limits, 1)) as run:
                self._run(run, totals, sums)
            self._store_totals(chunk, totals, sums)
        code.finish()

    def word(self, name: str, kind: str, slot: int = 0) -> str:
        position = self.signature.position(name, slot)
        return self.code.load(kind, self.code.offset("%frame", position, "i64"))

    def load(self, op: Load) -> str:
        code, slot, number, address = self.code, op.slot, op.number, op.address
        field = self._fields[slot]
        pointer = code.offset(
            self._sources[slot, address], number * field.lanes * field.dtype.itemsize
        )
        self._prefetcher.before_load()
        return from_memory(code, code.load(code.vector(stored_type(op.dtype)), pointer), op.dtype)

    def coordinate(self, axis: int | None) -> str:
        code, halves = self.code, self._block_lanes // self.code.lanes
        name = "index" if axis is None else f"axis{axis}"
        block = code.let(f"udiv i64 {self._vector}, {halves}")
        half = code.let(f"urem i64 {self._vector}, {halves}")
        inner = code.load("i64", code.offset(self.word(f"{name}.blocks", "ptr"), block, "i64"))
        wide = code.vector(I64)
        steps = code.load(wide, code.offset(self.word(f"{name}.lanes", "ptr"), half, wide))
        return code.let(f"add {wide} {code.splat('i64', inner)}, {steps}")

    def _run(self, run: str, totals: list[Total], sums: list[Variable]) -> None:
        code, analysis = self.code, self._analysis
        width = tables.run_width(len(analysis.followed))
        row = code.offset(self.word("runs", "ptr"), code.let(f"mul i64 {run}, {width}"), "i32")
        for line in range(0, 4 * width, CACHE_LINE):
            prefetch(code, row, BYTES_AHEAD + line)
        first, count, mask = (
            code.load_index(row, column) for column in range(tables.FIRST_ADDRESS)
        )
        active, all_lanes = code.mask(mask), (1 << code.lanes) - 1
        with code.count("0", count) as step:
            self._vector = code.let(f"add i64 {first}, {step}")
            self._vectors: dict[int | None, str] = {None: self._vector}  # by address
            for slot, address in analysis.loads:
                self._sources[slot, address] = self._source(slot, address, row, step)
            self._prefetcher = self._plan_prefetches()
            self._body.emit(active)
            for total, so_far in zip(totals, sums, strict=True):
                self._accumulate(
                    total, so_far, active, total is totals[-1] and bool(self._program.fails)
                )
            self._store_fields(active, code.let(f"icmp ne i64 {mask}, {all_lanes}"))

    def _source(self, slot: int, address: int | None, row: str, step: str) -> str:
        code, field, base = self.code, self._fields[slot], self._bases[slot]
        if address is None:
            return staging.vector_address(code, field, base, self._vector)
        column = tables.run_width(self._analysis.followed.index(address))
        vector = code.let(f"add i64 {code.load_index(row, column)}, {step}")
        self._vectors[address] = vector
        shuffle = code.load_index(row, column + 1)
        source = code.variable("ptr", staging.vector_address(code, field, base, vector))
        with code.when(
            code.let(f"icmp ne i64 {shuffle}, 0"),
            rarely=isinstance(self._program.addresses[address], Shift),
        ):
            position = code.call("llvm.abs.i64", "i64", ("i64", shuffle), ("i1", "0"))
            lanes = code.offset(self.word("shuffles", "ptr"), position, f"[{code.lanes + 1} x i32]")
            if not isinstance(self._program.addresses[address], Shift):
                prefetch(code, lanes)  # irregular reads have a shuffle each, one after the other
            if len(field.outside) == 1:
                source.set(staging.stage_scalars(code, field, source.get(), shuffle, lanes))
            else:
                numbers = sorted(self._analysis.loads[slot, address])
                source.set(staging.stage(code, field, numbers, base, vector, shuffle, lanes))
        return source.get()

    def _plan_prefetches(self) -> Prefetcher:
        loads, fields = self._analysis.loads, self._fields
        prefetcher = Prefetcher(self.code, sum(map(len, loads.values())))
        addresses = {slot: [address for x, address in loads if x == slot] for slot, _ in loads}
        for (slot, address), numbers in leading(self._program, loads).items():
            prefetcher.follow(fields[slot], self._bases[slot], self._vectors[address], numbers)
        for slot, numbers in self._analysis.stores.items():
            if addresses.get(slot) != [None]:  # that one is written where it was just read
                target = self.word("target", "ptr", slot)
                prefetcher.follow(fields[slot], target, self._vector, numbers)
        return prefetcher

    def _accumulate(self, total: Total, so_far: Variable, active: str, is_failure: bool) -> None:
        code = self.code
        if is_failure:
            active = code.let(
                f"and {code.vector(BOOL)} {active}, {self._body.value(total.ref, BOOL)}"
            )
        value = self.coordinate(None) if is_failure else self._body.value(total.ref, total.dtype)
        before = so_far.get()
        after = arithmetic.apply(code, _COMBINE[total.how], total.dtype, before, value)
        so_far.set(code.select(so_far.kind, active, after, before))

    def _store_totals(self, chunk: str, totals: list[Total], sums: list[Variable]) -> None:
        code = self.code
        for position, (total, so_far) in enumerate(zip(totals, sums, strict=True)):
            value, span = so_far.get(), code.lanes
            while span := span // 2:
                order = ", ".join(f"i32 {lane ^ span}" for lane in range(code.lanes))
                shuffle = (
                    f"{so_far.kind} {value}, {so_far.kind} poison, {code.vector('i32')} <{order}>"
                )
                other = code.let(f"shufflevector {shuffle}")
                value = arithmetic.apply(code, _COMBINE[total.how], total.dtype, value, other)
            row = code.offset(self.word("totals", "ptr"), chunk, f"[{len(totals)} x i64]")
            first = code.let(f"extractelement {so_far.kind} {value}, i32 0")
            code.store(scalar_type(total.dtype), first, code.offset(row, position, "i64"))

    def _store_fields(self, active: str, is_partial: str) -> None:
        """After every load, so that a site may overwrite what it has read."""
        code, program = self.code, self._program
        locate = functools.partial(staging.vector_address, code)
        values = {}
        for (slot, number), ref in program.stores.items():
            dtype = self._fields[slot].dtype
            value = self._body.value(ref, dtype)
            value = arithmetic.cast(code, value, BOOL, np.dtype("u1")) if dtype == BOOL else value
            values[slot, number] = code.variable(code.vector(stored_type(dtype)), value)
        for slot, numbers in self._analysis.stores.items():
            field = self._fields[slot]
            stride = field.lanes * field.dtype.itemsize
            with code.when(is_partial, rarely=True):
                old = locate(field, self.word("source", "ptr", slot), self._vector)
                for number in numbers:
                    new = values[slot, number]
                    kept = code.load(new.kind, code.offset(old, number * stride))
                    new.set(code.select(new.kind, active, new.get(), kept))
            target = locate(field, self.word("target", "ptr", slot), self._vector)
            for number in numbers:
                new = values[slot, number]
                code.store(new.kind, new.get(), code.offset(target, number * stride))


_COMBINE = {"sum": "add", "max": "max", "min": "min"}
