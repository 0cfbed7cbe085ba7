"""Copy a read whose lanes are not one whole vector in memory to a buffer in which they are.

So the body of a kernel knows only plain vector loads. Staging serves irregular maps, ghosts, and
extents that the sub-boxes do not divide.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from canopy.backends.cpu.addressing import FieldLayout, positions, vector_address
from canopy.backends.llvm.builder import Function, Module, literal, stored_type
from canopy.backends.llvm.permuting import permuted


class Copy(NamedTuple):
    """Which of so many buffers a turn of a loop gets."""

    position: str
    among: int


ONLY = Copy("0", 1)


def buffer_for(code: Function, field: FieldLayout, numbers: Sequence[int], copy: Copy) -> str:
    """One that is laid out like a vector of the field, and has room for these of its numbers."""
    element, first = stored_type(field.dtype), field.order.steps(numbers[0])
    count = field.order.steps(numbers[-1]) - first + field.order.lanes
    buffers = code.lend(copy.among * count * field.dtype.itemsize)
    own = code.offset(buffers, copy.position, f"[{count} x {element}]")
    return code.offset(own, -first, element)


def stage_scalars(
    code: Function, field: FieldLayout, buffer: str, start: str, shuffle: str, lanes: str
) -> None:
    """One number from each lane's site. For so little, a call would cost too much."""
    element = stored_type(field.dtype)
    vector = code.vector(element)
    value = code.variable(vector, "poison")
    with code.when(code.let(f"icmp sgt i64 {shuffle}, 0")):
        row = code.load(code.vector("i32"), lanes)
        value.set(permuted(code, element, code.load(vector, start), row))
    with code.when(code.let(f"icmp slt i64 {shuffle}, 0")):
        steps = (code.load_index(lanes, lane) for lane in range(code.lanes))
        value.set(code.gather_each(element, start, steps))
    outside = code.splat(element, literal(field.outside[0], field.dtype))
    code.store(vector, code.select(vector, beyond(code, lanes), outside, value.get()), buffer)


def beyond(code: Function, lanes: str) -> str:
    """Those of a shuffle's lanes that are past an open edge."""
    return code.mask(code.load_index(lanes, code.lanes))


def stage(
    code: Function,
    field: FieldLayout,
    numbers: Sequence[int],
    buffer: str,
    base: str,
    vector: str,
    shuffle: str,
    lanes: str,
) -> None:
    element, steps = stored_type(field.dtype), [field.order.steps(number) for number in numbers]
    outside = [literal(field.outside[number], field.dtype) for number in numbers]
    code.call(
        _stager(code.module, field),
        "void",
        *(("ptr", buffer), ("ptr", base), ("i64", vector), ("i64", shuffle), ("ptr", lanes)),
        ("ptr", code.module.constant_array("i32", list(map(str, steps)))),
        ("i64", str(len(numbers))),
        ("ptr", code.module.constant_array(element, outside)),
    )


def _stager(module: Module, field: FieldLayout) -> str:
    """The name of `(buffer, base, vector, shuffle, lanes, steps, count, outside)` for this field.

    `lanes` is the shuffle's row, `steps` lead to the `count` numbers to copy, and `outside` has
    their values past an open edge. See `tables.Tables` for `shuffle`.
    """
    element = stored_type(field.dtype)
    name = ".".join(map(str, ("stage", element, *field.order)))
    if name in module.parts:
        return name
    parameters = "ptr %buffer, ptr %base, i64 %vector, i64 %shuffle, ptr %lanes, ptr %steps"
    code = Function(module, name, f"internal void @{name}({parameters}, i64 %count, ptr %outside)")
    indices, vector = code.vector("i32"), code.vector(element)
    row = code.load(indices, "%lanes")
    past = beyond(code, "%lanes")
    for comparison, prepare in (("sgt", _permuting), ("slt", _gathering)):
        with code.when(code.let(f"icmp {comparison} i64 %shuffle, 0")):
            fetch = prepare(code, field, row)
            with code.count("0", "%count") as position:
                place = code.load_index("%steps", position)
                outside = code.splat(
                    element, code.load(element, code.offset("%outside", position, element))
                )
                value = code.select(vector, past, outside, fetch(place))
                code.store(vector, value, code.offset("%buffer", place, element))
    code.finish()
    return name


def _permuting(code: Function, field: FieldLayout, row: str) -> Callable[[str], str]:
    element, start = stored_type(field.dtype), vector_address(code, field, "%base", "%vector")
    return lambda place: permuted(
        code, element, code.load(code.vector(element), code.offset(start, place, element)), row
    )


def _gathering(code: Function, field: FieldLayout, row: str) -> Callable[[str], str]:
    element, wide = stored_type(field.dtype), code.vector("i64")
    first = code.splat("i64", code.let(f"mul i64 %vector, {code.lanes}"))
    steps = code.let(f"sext {code.vector('i32')} {row} to {wide}")
    starts = positions(code, field.order, code.let(f"add {wide} {first}, {steps}"))
    return lambda place: code.gather(element, code.offset("%base", place, element), starts)
