"""Copy a read whose lanes are not one whole vector in memory to a buffer in which they are.

So the body of a kernel knows only plain vector loads. Staging serves the sub-boxes' edges, open
edges and irregular maps.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from canopy.backends.llvm.builder import Function, Module, literal, stored_type
from canopy.ir.operations import DType


class FieldLayout(NamedTuple):
    """A field's type, and how many sites lie side by side in its memory."""

    dtype: DType  # of one real number
    outside: tuple[Any, ...]  # one for each real number
    lanes: int


def vector_address(code: Function, field: FieldLayout, base: str, vector: str) -> str:
    """Where the first number of a vector of sites lies. A narrow field holds several abreast."""
    size, numbers = field.dtype.itemsize, len(field.outside)
    if field.lanes == code.lanes:
        return code.offset(base, code.let(f"mul i64 {vector}, {numbers * field.lanes * size}"))
    abreast = field.lanes // code.lanes
    group = code.let(f"ashr i64 {vector}, {abreast.bit_length() - 1}")
    place = code.let(f"and i64 {vector}, {abreast - 1}")
    start = code.offset(base, code.let(f"mul i64 {group}, {numbers * field.lanes * size}"))
    return code.offset(start, code.let(f"mul i64 {place}, {code.lanes * size}"))


def stage_scalars(code: Function, field: FieldLayout, start: str, shuffle: str, lanes: str) -> str:
    """A buffer with one number from each lane's site. For so little, a call would cost too much."""
    element = stored_type(field.dtype)
    vector = code.vector(element)
    value = code.variable(vector, "poison")
    with code.when(code.let(f"icmp sgt i64 {shuffle}, 0")):
        row = code.load(code.vector("i32"), lanes)
        value.set(_permuted(code, element, code.load(vector, start), row))
    with code.when(code.let(f"icmp slt i64 {shuffle}, 0")):
        steps = (code.load_index(lanes, lane) for lane in range(code.lanes))
        value.set(code.gather_each(element, start, steps))
    outside = code.splat(element, literal(field.outside[0], field.dtype))
    buffer = code.scratch(vector)
    code.store(vector, code.select(vector, _beyond(code, lanes), outside, value.get()), buffer)
    return buffer


def _beyond(code: Function, lanes: str) -> str:
    return code.mask(code.load_index(lanes, code.lanes))


def stage(
    code: Function,
    field: FieldLayout,
    numbers: list[int],
    base: str,
    vector: str,
    shuffle: str,
    lanes: str,
) -> str:
    """A buffer that is laid out like one vector of the field, and has these of its numbers."""
    element = stored_type(field.dtype)
    buffer = code.scratch(f"[{(numbers[-1] - numbers[0] + 1) * field.lanes} x {element}]")
    buffer = code.offset(buffer, -numbers[0] * field.lanes, element)
    outside = [literal(value, field.dtype) for value in field.outside]
    code.call(
        _stager(code.module, field),
        "void",
        *(("ptr", buffer), ("ptr", base), ("i64", vector), ("i64", shuffle), ("ptr", lanes)),
        ("ptr", code.module.constant_array("i32", list(map(str, numbers)))),
        ("i64", str(len(numbers))),
        ("ptr", code.module.constant_array(element, outside)),
    )
    return buffer


def _stager(module: Module, field: FieldLayout) -> str:
    """The name of `(buffer, base, vector, shuffle, lanes, numbers, count, outside)` for this field.

    `lanes` is the shuffle's row, `numbers` lists the `count` numbers to copy, and `outside` has
    the field's values past an open edge. See `tables.Tables` for `shuffle`.
    """
    element = stored_type(field.dtype)
    name = f"stage.{element}.{field.lanes}.{len(field.outside)}"
    if name in module.parts:
        return name
    parameters = "ptr %buffer, ptr %base, i64 %vector, i64 %shuffle, ptr %lanes, ptr %numbers"
    code = Function(module, name, f"internal void @{name}({parameters}, i64 %count, ptr %outside)")
    indices, vector = code.vector("i32"), code.vector(element)
    row = code.load(indices, "%lanes")
    beyond = _beyond(code, "%lanes")
    for comparison, prepare in (("sgt", _permuting), ("slt", _gathering)):
        with code.when(code.let(f"icmp {comparison} i64 %shuffle, 0")):
            fetch = prepare(code, field, row)
            with code.count("0", "%count") as position:
                number = code.load_index("%numbers", position)
                place = code.let(f"mul i64 {number}, {field.lanes}")
                outside = code.splat(
                    element, code.load(element, code.offset("%outside", number, element))
                )
                value = code.select(vector, beyond, outside, fetch(place))
                code.store(vector, value, code.offset("%buffer", place, element))
    code.finish()
    return name


def _permuting(code: Function, field: FieldLayout, row: str) -> Callable[[str], str]:
    element, start = stored_type(field.dtype), vector_address(code, field, "%base", "%vector")
    return lambda place: _permuted(
        code, element, code.load(code.vector(element), code.offset(start, place, element)), row
    )


def _permuted(code: Function, element: str, source: str, row: str) -> str:
    vector, result = code.vector(element), "poison"
    for lane in range(code.lanes):  # LLVM sees one permutation in this
        index = code.let(f"extractelement {code.vector('i32')} {row}, i32 {lane}")
        number = code.let(f"extractelement {vector} {source}, i32 {index}")
        result = code.let(f"insertelement {vector} {result}, {element} {number}, i32 {lane}")
    return result


def _gathering(code: Function, field: FieldLayout, row: str) -> Callable[[str], str]:
    element, wide = stored_type(field.dtype), code.vector("i64")
    first = code.splat("i64", code.let(f"mul i64 %vector, {code.lanes}"))
    steps = code.let(f"sext {code.vector('i32')} {row} to {wide}")
    slots = code.let(f"add {wide} {first}, {steps}")
    lane = code.let(f"and {wide} {slots}, splat (i64 {field.lanes - 1})")
    group = code.let(f"sub {wide} {slots}, {lane}")
    spread = code.let(f"mul {wide} {group}, splat (i64 {len(field.outside)})")
    positions = code.let(f"add {wide} {spread}, {lane}")
    return lambda place: code.gather(element, code.offset("%base", place, element), positions)
