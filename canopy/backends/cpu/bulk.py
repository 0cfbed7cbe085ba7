"""Move many numbers between a field and an array by a loop, which LLVM compiles only once."""

import contextlib
from collections.abc import Iterator, Sequence

from canopy.backends.cpu import staging
from canopy.backends.cpu.addressing import FieldLayout
from canopy.backends.llvm.builder import Function, literal, stored_type
from canopy.backends.llvm.permuting import permuted
from canopy.ir.analysis import Analysis

_MANY_STORES = 256  # in a kernel; LLVM's time grows as the square of the values that wait
_WIDE = 64  # stores to one field


def written(analysis: Analysis) -> dict[int, list[int]]:
    """The refs that go to each field that is to get them from an array, by slot."""
    stores = analysis.program.stores
    return {
        slot: [stores[slot, number] for number in numbers]
        for slot, numbers in analysis.stores.items()
        if len(stores) > _MANY_STORES and len(numbers) >= _WIDE
    }


def are_in_a_row(code: Function, field: FieldLayout, numbers: Sequence[int]) -> bool:
    """Whether these numbers of a vector of sites lie as an array's elements do."""
    first, places = field.order.steps(numbers[0]), map(field.order.steps, numbers)
    return all(place == first + n * code.lanes for n, place in enumerate(places))


def read(code: Function, field: FieldLayout, numbers: Sequence[int], source: str) -> str:
    """An array of these numbers of a vector of sites. It may be the field's own memory."""
    vector = code.vector(stored_type(field.dtype))
    if are_in_a_row(code, field, numbers):
        return code.offset(source, field.offset(numbers[0]))

    def fetch(body: Function, array: str, source: str, *table: str) -> str:
        with _each(body, field, array, *table) as (element, place):
            body.store(vector, body.load(vector, body.offset(source, place)), element)
        return array

    arguments = ("ptr", code.scratch(f"[{len(numbers)} x {vector}]")), ("ptr", source)
    name = f"read.{stored_type(field.dtype)}"
    return code.call_shared(name, "ptr", fetch, *arguments, *_table(code, field, numbers))


def aligned(
    code: Function, field: FieldLayout, numbers: Sequence[int], array: str, shuffle: str, lanes: str
) -> str:
    """What `read` gave for an offset, with each lane where its reader is. Mostly it is so already.

    `lanes` is the `shuffle`'s row.
    """
    element = stored_type(field.dtype)
    vector = code.vector(element)

    def align(body: Function, array: str, copy: str, shuffle: str, lanes: str, *rest: str) -> str:
        (outside, count), result = rest, body.variable("ptr", array)
        with body.when(body.let(f"icmp sgt i64 {shuffle}, 0")):
            order, past = body.load(body.vector("i32"), lanes), staging.beyond(body, lanes)
            with body.count("0", count) as n:
                value = body.load(vector, body.offset(array, n, vector))
                other = body.splat(element, body.load(element, body.offset(outside, n, element)))
                value = body.select(vector, past, other, permuted(body, element, value, order))
                body.store(vector, value, body.offset(copy, n, vector))
            result.set(copy)
        return result.get()

    outside = [literal(field.outside[number], field.dtype) for number in numbers]
    return code.call_shared(
        f"align.{element}",
        "ptr",
        align,
        *(("ptr", array), ("ptr", code.scratch(f"[{len(numbers)} x {vector}]"))),
        *(("i64", shuffle), ("ptr", lanes)),
        *(("ptr", code.module.constant_array(element, outside)), ("i64", str(len(numbers)))),
    )


def write(
    code: Function,
    field: FieldLayout,
    numbers: Sequence[int],
    array: str,
    old: str,
    target: str,
    active: str,
) -> None:
    """Store an array as these numbers of a vector of sites. Other lanes keep their `old` values."""
    vector = code.vector(stored_type(field.dtype))
    is_partial = code.any(code.let(f"xor {code.vector('i1')} {active}, splat (i1 1)"))
    source = code.let(f"select i1 {is_partial}, ptr {old}, ptr {target}")  # spares a stream
    table = (value for _, value in _table(code, field, numbers))
    with _each(code, field, array, *table) as (element, place):
        kept = code.load(vector, code.offset(source, place))
        value = code.select(vector, active, code.load(vector, element), kept)
        code.store(vector, value, code.offset(target, place))


def copy(code: Function, field: FieldLayout, numbers: Sequence[int], source: str, to: str) -> None:
    """These numbers of a vector of sites, from one of the field's buffers to the other."""
    vector = code.vector(stored_type(field.dtype))
    (_, offsets), (_, count) = _table(code, field, numbers)
    with code.count("0", count) as n:
        place = code.load_index(offsets, n)
        code.store(vector, code.load(vector, code.offset(source, place)), code.offset(to, place))


def _table(code: Function, field: FieldLayout, numbers: Sequence[int]) -> list[tuple[str, str]]:
    offsets = code.module.constant_array("i32", [str(field.offset(x)) for x in numbers])
    return [("ptr", offsets), ("i64", str(len(numbers)))]


@contextlib.contextmanager
def _each(
    code: Function, field: FieldLayout, array: str, offsets: str, count: str
) -> Iterator[tuple[str, str]]:
    """A loop that gives each element's address, and its number's offset in the field."""
    with code.count("0", count) as n:
        element = code.offset(array, n, code.vector(stored_type(field.dtype)))
        yield element, code.load_index(offsets, n)
