"""Code that stores one vector of sites' new values in the fields, or in their spares."""

from collections.abc import Callable, Collection, Sequence

from canopy.backends.cpu import bulk
from canopy.backends.cpu.addressing import FieldLayout, vector_address
from canopy.backends.llvm.body import to_memory
from canopy.backends.llvm.builder import Function, stored_type
from canopy.backends.llvm.regions import LoopingBody
from canopy.ir.analysis import Analysis
from canopy.ir.program import Program
from canopy.lattice.memory import CACHE_LINE


def streamed(analysis: Analysis, fields: Sequence[FieldLayout], lanes: int) -> list[int]:
    """The slots of the fields whose cache lines a kernel fills whole, and need not read first."""
    slots = []
    for slot, numbers in analysis.stores.items():
        dtype, _, order = fields[slot]
        is_whole = len(numbers) == order.numbers or lanes * dtype.itemsize == CACHE_LINE
        is_in_place = [address for x, address in analysis.loads if x == slot] == [None]
        if is_whole and not is_in_place and order.lanes == lanes and dtype.itemsize >= 4:
            slots.append(slot)
    return slots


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

    def store(
        self,
        program: Program,
        body: LoopingBody,
        targets: dict[int, str],
        vector: str,
        active: str,
        is_partial: str,
    ) -> None:
        """After every load, so that a site may overwrite what it has read."""
        code, values = self._code, {}
        arrays = {
            slot: body.array(self._fields[slot].dtype, refs)
            for slot, refs in bulk.written(self._analysis).items()
        }
        for (slot, number), ref in program.stores.items():
            if slot in arrays:
                continue
            dtype = self._fields[slot].dtype
            value = to_memory(code, body.value(ref, dtype), dtype)
            values[slot, number] = code.variable(code.vector(stored_type(dtype)), value)
        for slot, numbers in self._analysis.stores.items():
            field = self._fields[slot]
            if slot in arrays:
                bases = self._word("source", "ptr", slot), targets[slot]
                old, target = (vector_address(code, field, x, vector) for x in bases)
                bulk.write(code, field, numbers, arrays[slot], old, target, active)
                continue
            store = code.stream if slot in self.streamed else code.store
            with code.when(is_partial, rarely=True):
                old = vector_address(code, field, self._word("source", "ptr", slot), vector)
                for number in numbers:
                    new = values[slot, number]
                    kept = code.load(new.kind, code.offset(old, field.offset(number)))
                    new.set(code.select(new.kind, active, new.get(), kept))
            target = vector_address(code, field, targets[slot], vector)
            for number in numbers:
                new = values[slot, number]
                store(new.kind, new.get(), code.offset(target, field.offset(number)))
