"""Emit a kernel: the loops over the tables' chunks, runs and vectors, around a program's body."""

from canopy.backends.cpu import listing, tables
from canopy.backends.cpu.batching import Batches, vectors_in_a_batch
from canopy.backends.cpu.frame import Signature
from canopy.backends.cpu.gathering import ListedRow
from canopy.backends.cpu.prefetching import (
    TABLE_BYTES_AHEAD,
    Prefetcher,
    Streams,
    pieces,
    prefetch,
)
from canopy.backends.cpu.reads import Reads, Run
from canopy.backends.cpu.setting import Setting, streamed, varying
from canopy.backends.cpu.storing import Lanes, Stores
from canopy.backends.cpu.summing import Sums
from canopy.backends.cpu.tactics import SEGMENT, Tactics
from canopy.backends.interface import kinds_of_totals
from canopy.backends.llvm import bulky
from canopy.backends.llvm.body import Surroundings
from canopy.backends.llvm.builder import Function, Lane, Module
from canopy.backends.llvm.native import SCALAR_CODE, vector_registers
from canopy.backends.llvm.regions import LoopingBody
from canopy.ir import fission, passes
from canopy.ir.analysis import Analysis, loads_among
from canopy.ir.fission import Cell, Segment
from canopy.ir.operations import BOOL, I64, Load
from canopy.ir.program import Shift
from canopy.ir.remote import remote_parts
from canopy.lattice.memory import CACHE_LINE

_SHORT_BODY = 256  # operations, beside which the tests for edges would take a noticeable time


class Loops(Surroundings):
    """Writes a whole kernel as LLVM's text.

    `code` is `kernel(frame, first_chunk, end_chunk)`, and `signature` says what the frame holds.
    """

    def __init__(self, analysis: Analysis, setting: Setting, tactics: Tactics) -> None:
        program = analysis.program if setting.jitter else passes.tuned(analysis.program)
        self._analysis, self._program, self._tactics = analysis, program, tactics
        self._fields, self._block_lanes, axes, self._edges, jitter, _ = setting
        header = "void @kernel(ptr noalias %frame, i64 %first, i64 %end)"
        code = Function(Module(setting.lanes(analysis)), "kernel", header)
        if code.lanes == 1:
            code = Lane(code, "0")
            code.module.parts[SCALAR_CODE] = SCALAR_CODE
        self.code = code
        self.signature = Signature(analysis)
        count, bits = len(analysis.followed), tactics.listed_bits
        self._width = listing.column(count, code.lanes, bits) if bits else tables.run_width(count)
        # Loops would load these again on each trip.
        self._tables = {slot: self._word("table", "ptr", slot) for slot in self.signature.tables}
        offsets = {n for n, address in enumerate(program.addresses) if isinstance(address, Shift)}
        self._unshuffled = {
            x for n, x in enumerate(analysis.followed) if tactics.unshuffled >> n & 1
        }
        remote = remote_parts(program, offsets - self._unshuffled)
        self._segments, self._loads = [fission.whole(program)], [analysis.loads]
        if tactics.splits and not jitter:
            sizes = SEGMENT, vector_registers() if tactics.strands else None
            self._segments = fission.segments(program, remote.values(), bulky.length_of, *sizes)
            live = (program.graph.live(x.roots, x.takes) for x in self._segments)
            self._loads = [loads_among(map(program.graph.ops.__getitem__, x)) for x in live]
        self._batches = Batches(
            code, self._segments, vectors_in_a_batch(self._block_lanes), self._row_of
        )
        self._body = LoopingBody(code, program, self, remote, jitter, tactics.inlines)
        self._body.emit_invariants()
        self._outside: dict[int, str] = {}  # what the remote parts give past an open edge
        for part in remote.values() if self._edges.are_open else ():
            self._outside |= self._body.results_from(part, self._past_the_edge)
        self._streams = Streams(analysis, axes, tactics.is_close)
        self._bases = {slot: self.word("source", "ptr", slot) for slot, _ in analysis.loads}
        streams = streamed(analysis, self._fields, code.lanes) if tactics.streams else []
        self._stores = Stores(code, analysis, self._fields, self.word, streams)
        kinds = kinds_of_totals(program)
        totals = [kinds[position] for position in varying(analysis)]
        with code.count("%first", "%end") as turn:
            chunk = code.load_index(self.word("order", "ptr"), turn)
            self._sums = Sums(code, totals)
            limits = code.offset(self.word("chunks", "ptr"), chunk, "i32")
            if tactics.is_fed:
                start = code.load("ptr", code.offset(self.word("feed", "ptr"), chunk, "ptr"))
                self._feed = code.variable("ptr", start)
            walk = self._run_by_run if len(self._segments) == 1 else self._batch_by_batch
            walk(code.load_index(limits, 0), code.load_index(limits, 1))
            self._sums.store(self.word("totals", "ptr"), chunk)
        if streams:
            code.do("fence seq_cst")  # other threads would else see such stores late
        code.finish()

    def word(self, name: str, kind: str, slot: int = 0) -> str:
        return self._tables[slot] if name == "table" else self._word(name, kind, slot)

    def _word(self, name: str, kind: str, slot: int) -> str:
        position = self.signature.positions[name, slot]
        return self.code.load(kind, self.code.offset("%frame", position, "i64"))

    def note_progress(self, fraction: float) -> None:
        if self._tactics.strands and self._prefetcher.due(fraction):
            self._body.settle()
        self._prefetcher.keep_pace(fraction)

    def load(self, op: Load) -> str:
        return self._reads.load(op)

    def array(self, loads: list[Load]) -> str | None:
        return self._reads.array(loads)

    def align(self, address: int, values: dict[int, str]) -> dict[int, str]:
        ops = self._program.graph.ops
        typed = [(ops[ref].dtype, value, self._outside.get(ref)) for ref, value in values.items()]
        return dict(zip(values, self._reads.align(address, typed), strict=True))

    def cell(self, cell: Cell) -> str:
        return self._batches.address(cell)

    def coordinate(self, axis: int | None) -> str:
        return self._sum_of_terms("index" if axis is None else f"axis{axis}")

    def position(self) -> str:
        return self._sum_of_terms("position")

    def _sum_of_terms(self, name: str) -> str:
        code, halves = self.code, self._block_lanes // self.code.lanes
        block = code.let(f"udiv i64 {self._vector}, {halves}")
        half = code.let(f"urem i64 {self._vector}, {halves}")
        inner = code.load("i64", code.offset(self.word(f"{name}.blocks", "ptr"), block, "i64"))
        wide = code.vector(I64)
        steps = code.load(wide, code.offset(self.word(f"{name}.lanes", "ptr"), half, wide))
        return code.let(f"add {wide} {code.splat('i64', inner)}, {steps}")

    def _past_the_edge(self, op: Load) -> str:
        return self.code.constant(self._fields[op.slot].outside[op.number], op.dtype)

    def _row_of(self, run: str) -> str:
        runs = self.word("runs", "ptr")
        return self.code.offset(runs, self.code.let(f"mul i64 {run}, {self._width}"), "i32")

    def _run(self, row: str, is_new: bool = True) -> Run:
        code, bits = self.code, self._tactics.listed_bits
        self._row = row, 4 * self._width
        for line in range(0, 4 * self._width, CACHE_LINE) if is_new and not bits else ():
            prefetch(code, row, TABLE_BYTES_AHEAD + line)
        listed = ListedRow(code, row, self._tactics) if bits else None
        run = Run(code, self._analysis, row, self.word("shuffles", "ptr"), listed, self._unshuffled)
        if listed and is_new:
            for slot in dict.fromkeys(slot for slot, x in self._analysis.loads if x is not None):
                listed.prefetch_upcoming(self._fields[slot], self._bases[slot])
        return run

    def _batch_by_batch(self, first: str, end: str) -> None:
        with self._batches.each(first, end):
            for part, loads in enumerate(self._loads):
                wanted = {address for _, address in (*loads, *self._streams.leading)}
                with self._batches.vectors() as (row, step):
                    run = self._run(row, is_new=part == 0)
                    self._turn(run, run.starts(wanted), step, part)

    def _run_by_run(self, first: str, end: str) -> None:
        code, analysis = self.code, self._analysis
        with code.count(first, end) as number:
            row = self._row_of(number)
            if code.lanes == 1:
                self._turn(None, {None: code.load_index(row, 0)}, "0")
                return
            run = self._run(row)
            if run.is_listed:
                self._turn(run, run.starts(), "0")
                return
            is_short = analysis.followed and len(analysis.ops) <= _SHORT_BODY
            is_plain = run.is_plain() if is_short else "false"
            if is_short:
                with code.when(is_plain):
                    starts = run.starts()
                    with code.count("0", run.count) as step:
                        self._turn(None, starts, step)
            with code.count("0", code.let(f"select i1 {is_plain}, i64 0, i64 {run.count}")) as step:
                self._turn(run, run.starts(), step)

    def _turn(
        self, run: Run | None, starts: dict[int | None, str], step: str, part: int = 0
    ) -> None:
        """A segment for one vector of a run, which is None if it is known to be plain."""
        code, everyone, segment = self.code, str((1 << self.code.lanes) - 1), self._segments[part]
        vectors = {x: code.let(f"add i64 {start}, {step}") for x, start in starts.items()}
        where = self._edges, self._bases, vectors, run
        self._reads = Reads(code, self._analysis, self._loads[part], self._fields, *where)
        self._vector, mask = vectors[None], everyone if run is None else run.mask
        self._prefetcher = self._plan_prefetches(part)
        active = code.constant(True, BOOL) if run is None else code.mask(mask)
        if segment is self._segments[-1]:
            self._finish(
                segment, Lanes(self._vector, active, code.let(f"icmp ne i64 {mask}, {everyone}"))
            )
        else:
            with self._body.emitted(active, segment, {}):
                pass

    def _finish(self, segment: Segment, lanes: Lanes) -> None:
        given = self._program, self._body, self._stores.back_up(lanes.vector), lanes
        sinks = self._stores.sinks(*given) if segment.strands else {}
        with self._body.emitted(lanes.active, segment, sinks):
            self._accumulate(lanes.active)
            self._stores.store(*given)

    def _plan_prefetches(self, part: int) -> Prefetcher:
        """Each segment makes its share of them, whichever needs the data; or, if close, its own."""
        fields, parts, are_own = self._fields, len(self._segments), self._tactics.is_close
        lead = 0 if are_own or parts == 1 else self._batches.size
        prefetcher = Prefetcher(self.code, self._tactics, lead)
        loads = self._loads[part] if are_own else self._analysis.loads
        for (slot, address), uses in self._streams.read(loads):
            prefetcher.follow(fields[slot], self._bases[slot], self._reads.vectors[address], uses)
        for slot, uses in self._streams.written() if part == parts - 1 or not are_own else ():
            if slot not in self._stores.streamed:
                prefetcher.follow(fields[slot], self._stores.targets[slot], self._vector, uses)
        if self._tactics.listed_bits:
            prefetcher.weave_in(*self._row)
        if not are_own:
            prefetcher.keep_share(part, parts)
        if self._tactics.is_fed:
            cursor, count = self._feed.get(), len(range(part, pieces(self._analysis), parts))
            self._feed.set(self.code.offset(cursor, count, "ptr"))
            prefetcher.feed(cursor, count)
        return prefetcher

    def _accumulate(self, active: str) -> None:
        code, totals = self.code, self._sums.totals
        for position, total in enumerate(totals):
            if total is totals[-1] and self._program.fails:
                fails = self._body.value(total.ref, BOOL)
                failing = code.let(f"and {code.vector(BOOL)} {active}, {fails}")
                self._sums.add(position, self.coordinate(None), failing)
            else:
                self._sums.add(position, self._body.value(total.ref, total.dtype), active)
