"""Code that reads single numbers through a row of listed tables."""

from canopy.backends.cpu import listing
from canopy.backends.cpu.addressing import FieldLayout
from canopy.backends.cpu.prefetching import prefetch
from canopy.backends.cpu.tactics import Tactics
from canopy.backends.llvm.builder import Function, literal, stored_type


class ListedRow:
    """One vector's row, as `listing` lays it out. Its reads need no branch, and never fault."""

    def __init__(self, code: Function, row: str, tactics: Tactics) -> None:
        self._code, self._row, self._tactics = code, row, tactics
        self._entry = f"i{tactics.listed_bits}"
        self._is_narrow = tactics.listed_bits == listing.NARROW

    def prefetch_upcoming(self, field: FieldLayout, base: str) -> None:
        code, slot = self._code, self._code.load_index(self._row, listing.UPCOMING)
        prefetch(code, code.offset(base, slot, stored_type(field.dtype)), 0, level=2)

    def staged(self, field: FieldLayout, base: str, position: int) -> str:
        """A buffer with what the lanes read at one of the addresses."""
        code, element = self._code, stored_type(field.dtype)
        first = listing.column(position, code.lanes, self._tactics.listed_bits)
        start, kind = code.offset(self._row, first, "i32"), code.vector(self._entry)
        entries, vector = code.load(kind, start), code.vector(element)
        reads = code.let(
            f"icmp {'ne' if self._is_narrow else 'sge'} {kind} {entries}, zeroinitializer"
        )
        outside = code.splat(element, literal(field.outside[0], field.dtype))
        if self._tactics.gathers:
            value = code.gather_at_once(field.dtype, base, self._slots(entries), reads, outside)
        else:
            pointers = (self._pointer(element, base, start, n) for n in range(code.lanes))
            value = code.select(vector, reads, code.load_each(element, pointers), outside)
        code.store(vector, value, buffer := code.scratch(vector))
        return buffer

    def _slots(self, entries: str) -> str:
        if not self._is_narrow:
            return entries
        code, kind = self._code, self._code.vector("i32")
        steps = code.let(f"sext {code.vector(self._entry)} {entries} to {kind}")
        high, low = (
            code.splat("i32", code.load("i32", code.offset(self._row, column, "i32")))
            for column in (listing.HIGH, listing.LOW)
        )
        is_down = code.let(f"icmp slt {kind} {steps}, zeroinitializer")
        return code.let(f"add {kind} {steps}, {code.select(kind, is_down, high, low)}")

    def _pointer(self, element: str, base: str, start: str, lane: int) -> str:
        code, entry = self._code, self._entry
        step = code.let(f"sext {entry} {code.load(entry, code.offset(start, lane, entry))} to i64")
        if self._is_narrow:
            high, low = (
                code.offset(base, code.load_index(self._row, column), element)
                for column in (listing.HIGH, listing.LOW)
            )
            is_down = code.let(f"icmp slt i64 {step}, 0")
            base = code.let(f"select i1 {is_down}, ptr {high}, ptr {low}, !unpredictable !{{}}")
        return code.offset(base, step, element)
