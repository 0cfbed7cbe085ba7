"""Code that stores one vector of sites' new values in the fields, or in their spares."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from canopy.backends.cpu import bulk
from canopy.backends.cpu.addressing import FieldLayout, vector_address
from canopy.backends.llvm.body import Sinks, to_memory
from canopy.backends.llvm.builder import Function, stored_type
from canopy.backends.llvm.regions import LoopingBody
from canopy.ir.analysis import Analysis
from canopy.ir.program import Program


class Lanes(NamedTuple):
    """A vector of sites, which of its lanes are `active`, and whether some are not."""

    vector: str
    active: str
    is_partial: str


class Stores:
    """A kernel's stores. Lanes that hold no site of the sweep keep their values.

    `word` gives one of its arguments. The fields that are `streamed` go past the caches.
    """

    def __init__(
        self,
        code: Function,
        analysis: Analysis,
        fields: Sequence[FieldLayout],
        word: Callable[[str, str, int], str],
        streamed: Collection[int],
    ) -> None:
        self._code, self._analysis, self._fields, self._word = code, analysis, fields, word
        self.streamed = streamed
        self._buffers: dict[int, str] = {}  # by slot, for the vectors that `sinks` diverts
        self.targets = {slot: word("target", "ptr", slot) for slot in analysis.stores}

    def back_up(self, vector: str) -> dict[int, str]:
        """Save the old values of the fields that are backed up. Gives the buffers for the new."""
        code, targets = self._code, dict(self.targets)
        for slot, spare in self.targets.items() if self._analysis.program.fails else ():
            field, own = self._fields[slot], self._word("source", "ptr", slot)
            flag = code.load_index(self._word("backed_up", "ptr", 0), slot)
            with code.when(is_backed_up := code.let(f"icmp ne i64 {flag}, 0")):
                places = (vector_address(code, field, x, vector) for x in (own, spare))
                bulk.copy(code, field, self._analysis.stores[slot], *places)
            targets[slot] = code.let(f"select i1 {is_backed_up}, ptr {own}, ptr {spare}")
        return targets

    def sinks(
        self, program: Program, body: LoopingBody, targets: dict[int, str], lanes: Lanes
    ) -> Sinks:
        """They store values as soon as those are there. `store` must follow, and does the rest.

        A vector that has idle lanes goes to a buffer at first.
        """
        code, places, self._buffers = self._code, defaultdict(list), {}
        for slot in filter(self._may_store_early, self._analysis.stores):
            field, numbers = self._fields[slot], sorted(self._analysis.stores[slot])
            kind = code.vector(stored_type(field.dtype))
            self._buffers[slot] = buffer = code.scratch(f"[{len(numbers)} x {kind}]")
            own = vector_address(code, field, targets[slot], lanes.vector)
            own = code.offset(own, field.offset(numbers[0]))
            start = code.let(f"select i1 {lanes.is_partial}, ptr {buffer}, ptr {own}")
            for n, number in enumerate(numbers):
                ref = program.stores[slot, number]
                places[abs(ref)].append((ref, slot, start, n))

        def sink(those: list[tuple[int, int, str, int]]) -> None:
            for ref, slot, start, n in those:
                kind, value = self._stored_form(body, slot, ref)
                self._store(slot, kind, value, code.offset(start, n, kind))

        return {ref: functools.partial(sink, those) for ref, those in places.items()}

    def _may_store_early(self, slot: int) -> bool:
        """Its numbers follow each other in memory, and the site reads none of its own."""
        field, numbers = self._fields[slot], sorted(self._analysis.stores[slot])
        is_read = not {*numbers}.isdisjoint(self._analysis.loads.get((slot, None), ()))
        is_bulky = slot in bulk.written(self._analysis)
        return bulk.are_in_a_row(self._code, field, numbers) and not is_read and not is_bulky

    def store(
        self, program: Program, body: LoopingBody, targets: dict[int, str], lanes: Lanes
    ) -> None:
        """After every load, so that a site may overwrite what it has read."""
        code, values, (vector, active, is_partial) = self._code, {}, lanes
        arrays = {
            slot: body.array(self._fields[slot].dtype, refs)
            for slot, refs in bulk.written(self._analysis).items()
        }
        for (slot, number), ref in program.stores.items():
            if slot in arrays or slot in self._buffers:
                continue
            values[slot, number] = code.variable(*self._stored_form(body, slot, ref))
        for slot, numbers in self._analysis.stores.items():
            field = self._fields[slot]
            if slot in arrays:
                self._write(slot, numbers, arrays[slot], targets[slot], lanes)
                continue
            if slot in self._buffers:
                with code.when(is_partial, rarely=True):
                    self._write(slot, sorted(numbers), self._buffers[slot], targets[slot], lanes)
                continue
            with code.when(is_partial, rarely=True):
                old = vector_address(code, field, self._word("source", "ptr", slot), vector)
                for number in numbers:
                    new = values[slot, number]
                    kept = code.load(new.kind, code.offset(old, field.offset(number)))
                    new.set(code.select(new.kind, active, new.get(), kept))
            target = vector_address(code, field, targets[slot], vector)
            for number in numbers:
                new = values[slot, number]
                self._store(slot, new.kind, new.get(), code.offset(target, field.offset(number)))

    def _stored_form(self, body: LoopingBody, slot: int, ref: int) -> tuple[str, str]:
        """The type and the value that go to that field's memory."""
        code, dtype = self._code, self._fields[slot].dtype
        return code.vector(stored_type(dtype)), to_memory(code, body.value(ref, dtype), dtype)

    def _store(self, slot: int, kind: str, value: str, pointer: str) -> None:
        store = self._code.stream if slot in self.streamed else self._code.store
        store(kind, value, pointer)

    def _write(self, slot: int, numbers: list[int], array: str, target: str, lanes: Lanes) -> None:
        code, field = self._code, self._fields[slot]
        bases = self._word("source", "ptr", slot), target
        old, new = (vector_address(code, field, x, lanes.vector) for x in bases)
        bulk.write(code, field, numbers, array, old, new, lanes.active)
