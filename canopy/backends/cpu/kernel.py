"""A program as machine code: the loops over a plan's chunks, runs and vectors, around its body."""

import functools
from collections import defaultdict

import numpy as np

from canopy.backends.cpu import staging, tables
from canopy.backends.cpu.prefetching import BYTES_AHEAD, Prefetcher, leading, prefetch
from canopy.backends.llvm import arithmetic, native
from canopy.backends.llvm.body import Body, Surroundings, from_memory
from canopy.backends.llvm.builder import Function, Module, Variable, scalar_type, stored_type
from canopy.ir.builder import BOOL, F32, F64, I64, Node
from canopy.ir.program import Program, Total
from canopy.lattice.memory import CACHE_LINE
from canopy.tracing.assembling import identity

NO_FAILURE = int(identity(I64, "min"))

_CHUNK_OPERATIONS = 1 << 15  # enough to hide the cost of starting a chunk


class Kernel:
    """The code takes a *frame*, an array of 8-byte words whose names are in `words`.

    A kernel with `jitter` exaggerates its rounding errors, to show how much they matter.
    """

    def __init__(self, program: Program, block_lanes: int, jitter: float = 0) -> None:
        graph = program.graph
        nodes = [graph.nodes[ref] for ref in graph.live(program.roots)]
        self.program = program
        self.operations = len(nodes) + len(program.stores) + 1
        self.chunk = max(4, _CHUNK_OPERATIONS // self.operations)
        self.loads: dict[tuple[int, int | None], list[int]] = defaultdict(list)
        for slot, number, route in (node.attr for node in nodes if node.op == "load"):
            self.loads[slot, route].append(number)
        self.stores: dict[int, list[int]] = defaultdict(list)
        for slot, number in program.stores:
            self.stores[slot].append(number)
        # The routes that the code follows. A read that is never used counts, but is not made.
        self.routes = sorted({route for _, route in self.loads if route is not None})
        self.totals = [
            position
            for position, total in enumerate(program.totals)
            if total.how == "sum" or graph.value(total.ref) is None
        ]
        is_located = any(node.op in ("coord", "uniform") for node in nodes)
        self.needs_coordinates = is_located or bool(program.fails)
        used = [program.fields[slot].lanes for slot in {*self.stores, *(s for s, _ in self.loads)}]
        types = [node.dtype for node in nodes]
        is_wide = types.count(F64) > types.count(F32)
        self.lanes = min([block_lanes // 2 if is_wide else block_lanes, *used])
        self.block_lanes = block_lanes
        self.precision = F32 if F32 in types + [x.dtype for x in program.fields] else F64
        writer = _Writer(self, jitter)
        self.words = writer.words
        self.code = native.compile_ir(str(writer.code.module))


class _Writer(Surroundings):
    def __init__(self, kernel: Kernel, jitter: float) -> None:
        self._kernel, self._program = kernel, kernel.program
        header = "void @kernel(ptr noalias %frame, i64 %first, i64 %end)"
        self.code = code = Function(Module(kernel.lanes), "kernel", header)
        self.words: list[str] = []
        self._sources: dict[tuple[int, int | None], str] = {}
        self._body = Body(code, self._program.graph, self._program.roots, self, jitter)
        self._body.emit_invariants()
        self._bases = {slot: self.word(f"source{slot}", "ptr") for slot, _ in kernel.loads}
        totals = [self._program.totals[position] for position in kernel.totals]
        totals += [Total(self._program.fails, I64, "min")] * bool(self._program.fails)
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

    def word(self, name: str, kind: str) -> str:
        if name not in self.words:
            self.words.append(name)
        return self.code.load(kind, self.code.offset("%frame", self.words.index(name), "i64"))

    def load(self, node: Node) -> str:
        code, (slot, number, route) = self.code, node.attr
        field = self._program.fields[slot]
        pointer = code.offset(
            self._sources[slot, route], number * field.lanes * field.dtype.itemsize
        )
        self._prefetcher.before_load()
        return from_memory(
            code, code.load(code.vector(stored_type(node.dtype)), pointer), node.dtype
        )

    def coordinate(self, axis: int | None) -> str:
        code, halves = self.code, self._kernel.block_lanes // self.code.lanes
        name = "index" if axis is None else f"axis{axis}"
        block = code.let(f"udiv i64 {self._vector}, {halves}")
        half = code.let(f"urem i64 {self._vector}, {halves}")
        inner = code.load("i64", code.offset(self.word(f"{name}.blocks", "ptr"), block, "i64"))
        wide = code.vector(I64)
        steps = code.load(wide, code.offset(self.word(f"{name}.lanes", "ptr"), half, wide))
        return code.let(f"add {wide} {code.splat('i64', inner)}, {steps}")

    def _run(self, run: str, totals: list[Total], sums: list[Variable]) -> None:
        code, kernel = self.code, self._kernel
        width = tables.run_width(len(kernel.routes))
        row = code.offset(self.word("runs", "ptr"), code.let(f"mul i64 {run}, {width}"), "i32")
        for line in range(0, 4 * width, CACHE_LINE):
            prefetch(code, row, BYTES_AHEAD + line)
        first, count, mask = (code.load_index(row, column) for column in range(tables.FIRST_ROUTE))
        active, all_lanes = code.mask(mask), (1 << code.lanes) - 1
        with code.count("0", count) as step:
            self._vector = code.let(f"add i64 {first}, {step}")
            self._vectors: dict[int | None, str] = {None: self._vector}  # by route
            for slot, route in kernel.loads:
                self._sources[slot, route] = self._source(slot, route, row, step)
            self._prefetcher = self._plan_prefetches()
            self._body.emit(active)
            for total, so_far in zip(totals, sums, strict=True):
                self._accumulate(
                    total, so_far, active, total is totals[-1] and bool(self._program.fails)
                )
            self._store_fields(active, code.let(f"icmp ne i64 {mask}, {all_lanes}"))

    def _source(self, slot: int, route: int | None, row: str, step: str) -> str:
        code, field, base = self.code, self._program.fields[slot], self._bases[slot]
        if route is None:
            return staging.vector_address(code, field, base, self._vector)
        column = tables.run_width(self._kernel.routes.index(route))
        vector = code.let(f"add i64 {code.load_index(row, column)}, {step}")
        self._vectors[route] = vector
        pattern = code.load_index(row, column + 1)
        source = code.variable("ptr", staging.vector_address(code, field, base, vector))
        with code.when(
            code.let(f"icmp ne i64 {pattern}, 0"),
            rarely=isinstance(self._program.routes[route], tuple),
        ):
            position = code.call("llvm.abs.i64", "i64", ("i64", pattern), ("i1", "0"))
            lanes = code.offset(self.word("patterns", "ptr"), position, f"[{code.lanes + 1} x i32]")
            if not isinstance(self._program.routes[route], tuple):
                prefetch(code, lanes)  # irregular reads have a pattern each, one after the other
            if len(field.outside) == 1:
                source.set(staging.stage_scalars(code, field, source.get(), pattern, lanes))
            else:
                numbers = sorted(self._kernel.loads[slot, route])
                source.set(staging.stage(code, field, numbers, base, vector, pattern, lanes))
        return source.get()

    def _plan_prefetches(self) -> Prefetcher:
        loads, fields = self._kernel.loads, self._program.fields
        prefetcher = Prefetcher(self.code, sum(map(len, loads.values())))
        routes = {slot: [route for x, route in loads if x == slot] for slot, _ in loads}
        for (slot, route), numbers in leading(self._program, loads).items():
            prefetcher.follow(fields[slot], self._bases[slot], self._vectors[route], numbers)
        for slot, numbers in self._kernel.stores.items():
            if routes.get(slot) != [None]:  # that one is written where it was just read
                target = self.word(f"target{slot}", "ptr")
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
        address = functools.partial(staging.vector_address, code)
        values = {}
        for (slot, number), ref in program.stores.items():
            dtype = program.fields[slot].dtype
            value = self._body.value(ref, dtype)
            value = arithmetic.cast(code, value, BOOL, np.dtype("u1")) if dtype == BOOL else value
            values[slot, number] = code.variable(code.vector(stored_type(dtype)), value)
        for slot, numbers in self._kernel.stores.items():
            field = program.fields[slot]
            stride = field.lanes * field.dtype.itemsize
            with code.when(is_partial, rarely=True):
                old = address(field, self.word(f"source{slot}", "ptr"), self._vector)
                for number in numbers:
                    new = values[slot, number]
                    kept = code.load(new.kind, code.offset(old, number * stride))
                    new.set(code.select(new.kind, active, new.get(), kept))
            target = address(field, self.word(f"target{slot}", "ptr"), self._vector)
            for number in numbers:
                new = values[slot, number]
                code.store(new.kind, new.get(), code.offset(target, number * stride))


_COMBINE = {"sum": "add", "max": "max", "min": "min"}
