"""Code that finds a vector of sites in a field's memory."""

from typing import Any, NamedTuple

from canopy.backends.llvm.builder import Function
from canopy.ir.operations import DType
from canopy.lattice.arrangement import Arrangement


class FieldLayout(NamedTuple):
    """A field's type, and the order of its numbers in memory."""

    dtype: DType  # of one real number
    outside: tuple[Any, ...]  # one for each real number
    order: Arrangement

    def offset(self, number: int) -> int:
        """The bytes from a site's first number to this one."""
        return int(self.order.steps(number)) * self.dtype.itemsize


def vector_address(code: Function, field: FieldLayout, base: str, vector: str) -> str:
    """Where the first number of a vector of sites lies. A narrow field holds several abreast."""
    order, size = field.order, field.dtype.itemsize
    steps = [(order.lanes // code.lanes, code.lanes), (order.groups, order.group_step)]
    for count, step in steps:
        if count > 1:
            place = code.let(f"and i64 {vector}, {count - 1}")
            base = code.offset(base, code.let(f"mul i64 {place}, {step * size}"))
            vector = code.let(f"ashr i64 {vector}, {count.bit_length() - 1}")
    return code.offset(base, code.let(f"mul i64 {vector}, {order.stretch_step * size}"))


def positions(code: Function, order: Arrangement, slots: str) -> str:
    """`Arrangement.starts` of a vector of slots."""
    wide = code.vector("i64")
    found = code.let(f"and {wide} {slots}, splat (i64 {order.lanes - 1})")
    groups = code.let(f"ashr {wide} {slots}, splat (i64 {order.lanes.bit_length() - 1})")
    within = code.let(f"and {wide} {groups}, splat (i64 {order.groups - 1})")
    stretches = code.let(f"ashr {wide} {groups}, splat (i64 {order.groups.bit_length() - 1})")
    for count, step in (within, order.group_step), (stretches, order.stretch_step):
        further = code.let(f"mul {wide} {count}, splat (i64 {step})")
        found = code.let(f"add {wide} {found}, {further}")
    return found
