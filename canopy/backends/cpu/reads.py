"""Code that reads the fields for one vector of sites, as a run of the tables says."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from canopy.backends.cpu import bulk, staging, tables
from canopy.backends.cpu.addressing import FieldLayout, vector_address
from canopy.backends.cpu.gathering import ListedRow
from canopy.backends.cpu.prefetching import Loads, prefetch
from canopy.backends.cpu.setting import Edges
from canopy.backends.llvm.body import from_memory
from canopy.backends.llvm.builder import Function, scalar_type, stored_type
from canopy.backends.llvm.permuting import permuted
from canopy.ir.analysis import Analysis
from canopy.ir.operations import DType, Load
from canopy.ir.program import Shift

_MANY_READS = 32  # of one kind; LLVM's time grows as the square of the sources that wait


class Run:
    """A row of the tables' runs, as code sees it. `shuffles` is the address of that table.

    The `unshuffled` addresses have the shuffle 0 in every row.
    """

    def __init__(
        self,
        code: Function,
        analysis: Analysis,
        row: str,
        shuffles: str,
        listed: ListedRow | None,
        unshuffled: Container[int],
    ) -> None:
        self._code, self._row, self._shuffles = code, row, shuffles
        self._followed, self._listed, self.is_listed = analysis.followed, listed, bool(listed)
        self.unshuffled = unshuffled
        shuffled = [] if listed else analysis.followed
        self._columns = {x: tables.run_width(n) for n, x in enumerate(shuffled)}
        self.count, self.mask = (code.load_index(row, column) for column in (1, 2))

    def starts(self, wanted: Container[int | None] | None = None) -> dict[int | None, str]:
        """The first vector, by address: the site's own, and the others that are `wanted`."""
        columns = [x for x in self._columns.items() if wanted is None or x[0] in wanted]
        return {x: self._code.load_index(self._row, column) for x, column in (*columns, (None, 0))}

    def listed(self, field: FieldLayout, base: str, address: int) -> str:
        assert self._listed is not None
        return self._listed.staged(field, base, self._followed.index(address))

    def shuffle(self, address: int) -> str:
        return self._code.load_index(self._row, self._columns[address] + 1)

    @contextlib.contextmanager
    def each(self, addresses: Sequence[int], own: str) -> Iterator[tuple[str, str, str]]:
        """A loop that counts them, and gives the vector and the shuffle that serve vector `own`."""
        code, row = self._code, self._row
        columns = code.module.constant_array("i32", [str(self._columns[x]) for x in addresses])
        step = code.let(f"sub i64 {own}, {code.load_index(row, 0)}")
        with code.count("0", str(len(addresses))) as n:
            pair = code.offset(row, code.load_index(columns, n), "i32")
            yield (
                n,
                code.let(f"add i64 {code.load_index(pair, 0)}, {step}"),
                code.load_index(pair, 1),
            )

    def lanes(self, position: str) -> str:
        """A row of the shuffles."""
        return self._code.offset(self._shuffles, position, f"[{self._code.lanes + 1} x i32]")

    def is_plain(self) -> str:
        """Whether every lane is active, and every read is one vector as it lies."""
        code = self._code
        faults = code.let(f"xor i64 {self.mask}, {(1 << code.lanes) - 1}")
        for address in self._columns:
            faults = code.let(f"or i64 {faults}, {self.shuffle(address)}")
        return code.let(f"icmp eq i64 {faults}, 0")


class _Kind(NamedTuple):
    """What the reads share that differ only in their address."""

    slot: int
    numbers: tuple[int, ...]  # in one plane
    is_offset: bool


class Reads:
    """The loads of one turn of a kernel's inner loop. Making it emits the code that finds them.

    An offset's vector is loaded as it lies, and `align` permutes what comes of it, in registers.
    Any other read that is not one whole vector is staged.
    """

    def __init__(
        self,
        code: Function,
        analysis: Analysis,
        loads: Loads,
        fields: Sequence[FieldLayout],
        edges: Edges,
        bases: dict[int, str],
        vectors: dict[int | None, str],
        run: Run | None,
    ) -> None:
        """It has the fields' `bases` by slot, and `vectors` by address. A plain `run` is None.

        The `loads` are a segment's, among those of the `analysis`.
        """
        code.take_back()  # the buffers of the last turn
        self._code, self._fields, self._edges = code, fields, edges
        self._bases, self.vectors, self._run = bases, vectors, run
        self._addresses = analysis.program.addresses
        self._sources: dict[tuple[int, int | None, int], str] = {}  # by slot, address and plane
        self._cells: dict[tuple[int, int | None, int], tuple[str, int]] = {}  # or where it is kept
        crowded = {
            (kind.slot, self._plane(kind), address)
            for kind, addresses in self._kinds(analysis.loads).items()
            if len({*addresses} - {None}) > _MANY_READS
            for address in addresses
        }
        for kind, addresses in self._kinds(loads).items():
            is_crowded = any((kind.slot, self._plane(kind), x) in crowded for x in addresses)
            self._find(kind, addresses, is_crowded)

    def load(self, op: Load) -> str:
        code, field = self._code, self._fields[op.slot]
        source = self._source(op)
        pointer = code.offset(source, field.offset(op.number))
        return from_memory(code, code.load(code.vector(stored_type(op.dtype)), pointer), op.dtype)

    def array(self, loads: Sequence[Load]) -> str | None:
        """An array of their aligned values, if one read brings them all."""
        code, first, field = self._code, loads[0], self._fields[loads[0].slot]
        keys = {(op.slot, op.address, field.order.plane_of(op.number)) for op in loads}
        if len(keys) > 1:
            return None
        numbers = [op.number for op in loads]
        array = bulk.read(code, field, numbers, self._source(first))
        if self._run is None or first.address is None:
            return array
        if not isinstance(self._addresses[first.address], Shift):
            return array
        shuffle = self._run.shuffle(first.address)
        return bulk.aligned(code, field, numbers, array, shuffle, self._run.lanes(shuffle))

    def align(self, address: int, values: Sequence[tuple[DType, str, str | None]]) -> list[str]:
        """Each of `values` comes with its type, and with what it is past an open edge."""
        if self._run is None:
            return [value for _, value, _ in values]
        code, shuffle = self._code, self._run.shuffle(address)
        aligned = [code.variable(code.vector(dtype), value) for dtype, value, _ in values]
        with code.when(code.let(f"icmp sgt i64 {shuffle}, 0"), rarely=True):
            lanes = self._run.lanes(shuffle)
            order = code.load(code.vector("i32"), lanes)
            for variable, (dtype, value, outside) in zip(aligned, values, strict=True):
                value = permuted(code, scalar_type(dtype), value, order)
                if outside is not None:
                    value = code.select(variable.kind, staging.beyond(code, lanes), outside, value)
                variable.set(value)
        return [variable.get() for variable in aligned]

    def _source(self, op: Load) -> str:
        key = op.slot, op.address, self._fields[op.slot].order.plane_of(op.number)
        if key in self._cells:
            return self._code.load("ptr", self._code.offset(*self._cells[key], "ptr"))
        return self._sources[key]

    def _kinds(self, loads: Loads) -> dict[_Kind, list[int | None]]:
        kinds = defaultdict(list)
        for (slot, address), loaded in loads.items():
            is_offset = address is None or isinstance(self._addresses[address], Shift)
            for _, numbers in itertools.groupby(sorted(loaded), self._fields[slot].order.plane_of):
                kinds[_Kind(slot, tuple(numbers), is_offset)].append(address)
        return kinds

    def _plane(self, kind: _Kind) -> int:
        return self._fields[kind.slot].order.plane_of(kind.numbers[0])

    def _find(self, kind: _Kind, addresses: list[int | None], is_crowded: bool) -> None:
        """Where each read's numbers lie as one vector. A loop finds those of a crowded kind."""
        code, run, (slot, _, is_offset) = self._code, self._run, kind
        field, base = self._fields[slot], self._bases[slot]
        plane, others = self._plane(kind), [x for x in addresses if x is not None]
        may_stage = run is not None and (self._edges.are_ragged or not is_offset)
        if run and may_stage and not run.is_listed and is_crowded and others:
            cells = code.scratch(f"[{len(others)} x ptr]")
            with run.each(others, self.vectors[None]) as (n, vector, shuffle):
                source = self._staged(kind, vector, shuffle, staging.Copy(n, len(others)))
                code.store("ptr", source, code.offset(cells, n, "ptr"))
            self._cells |= {(slot, x, plane): (cells, n) for n, x in enumerate(others)}
        for address in (x for x in addresses if (slot, x, plane) not in self._cells):
            if address is None or run is None or not may_stage or address in run.unshuffled:
                source = vector_address(code, field, base, self.vectors[address])
            elif run.is_listed:
                source = run.listed(field, base, address)
            else:
                source = self._staged(kind, self.vectors[address], run.shuffle(address))
            self._sources[slot, address, plane] = source

    def _staged(
        self, kind: _Kind, vector: str, shuffle: str, copy: staging.Copy = staging.ONLY
    ) -> str:
        """The vector itself, unless its shuffle needs a buffer."""
        assert self._run is not None
        code, field, base = self._code, self._fields[kind.slot], self._bases[kind.slot]
        source = code.variable("ptr", start := vector_address(code, field, base, vector))
        test = code.let(f"icmp {'slt' if kind.is_offset else 'ne'} i64 {shuffle}, 0")
        with code.when(test, rarely=kind.is_offset):
            lanes = self._run.lanes(code.call("llvm.abs.i64", "i64", ("i64", shuffle), ("i1", "0")))
            if not kind.is_offset:
                prefetch(code, lanes)  # irregular reads have a shuffle each, one after the other
            buffer = staging.buffer_for(code, field, kind.numbers, copy)
            if len(field.outside) == 1:
                staging.stage_scalars(code, field, buffer, start, shuffle, lanes)
            else:
                staging.stage(code, field, kind.numbers, buffer, base, vector, shuffle, lanes)
            source.set(buffer)
        return source.get()
