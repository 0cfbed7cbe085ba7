"""Bring constants and parameters into the graph, and convert values once they are there."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from canopy.ir.graph import TRUE
from canopy.ir.operations import BOOL, F64, I64, U64, DType, Lookup, Parameter, UnknownInput
from canopy.ir.primitives import int_range
from canopy.lattice import values
from canopy.lattice.offset import Coords, Offset
from canopy.tracing import causes
from canopy.tracing.signals import Untraceable
from canopy.tracing.tracer import Tracer
from canopy.tracing.values.mixed import Case, Mixed, cases_of
from canopy.tracing.values.symbolic import Symbolic
from canopy.tracing.values.traced import Traced, part_of
from canopy.tracing.values.uniform import Uniform

MAX_ARRAY = 20_000

_NESTED = (tuple, list, dict)
_BRANCHING = (*_NESTED, slice)


def leaves(value: Any) -> Iterator[Any]:
    """Everything inside nested tuples, lists, dicts and slices."""
    if isinstance(value, _NESTED):
        for part in value.values() if isinstance(value, dict) else value:
            if isinstance(part, _BRANCHING):
                yield from leaves(part)
            else:
                yield part
    elif isinstance(value, slice):
        yield from (value.start, value.stop, value.step)
    else:
        yield value


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: map_leaves(function, part) for key, part in value.items()}
    if isinstance(value, list):
        return [map_leaves(function, part) for part in value]
    if isinstance(value, tuple):
        kind = type(value) if isinstance(value, Offset | Coords) else tuple
        return kind(map_leaves(function, part) for part in value)
    if isinstance(value, slice):
        return slice(*map(function, leaves(value)))
    return function(value)


def plain(value: Any) -> Any:
    """`value` with no symbol in it, for an axis, a shape or the like."""

    def known(leaf: Any) -> Any:
        if isinstance(leaf, Traced):
            leaf = leaf.narrowed()
            constant = leaf.constant()
            if constant is None and (leaf.shape or leaf.dtype.kind not in "iu"):
                raise Untraceable(
                    "needs a fixed number, but this one differs from site to site",
                    "Work it out for each fixed value, and choose with np.where.",
                )
            return leaf.__index__() if constant is None else constant
        return leaf.pin() if isinstance(leaf, Uniform) else leaf

    return map_leaves(known, value)


def from_elements(
    tracer: Tracer, elements: list[Any], shape: tuple[int, ...], dtype: DType, weak: bool = False
) -> Traced:
    """The inverse of `Traced.elements` and of `Traced.parts`."""
    refs = np.array(elements, float).reshape(-1)
    refs = refs.view(complex) if dtype.kind == "c" else refs
    return Traced(tracer, refs.reshape(shape), dtype, weak)


def lift(tracer: Tracer, value: Any, what: str = "A value") -> Traced:
    """Any number, array or nested list of them as a `Traced`."""
    if isinstance(value, Traced):
        return value
    if isinstance(value, Uniform):
        return _parameter(value)
    if isinstance(value, tuple | list) and any(isinstance(x, Symbolic) for x in leaves(value)):
        parts = [lift(tracer, part) for part in value]
        dtype = np.result_type(*(x.dtype for part in parts for _, x in cases_of(part, TRUE)))
        return Traced(tracer, np.array([cast(part, dtype).refs for part in parts]), dtype)
    if type(value) is float:
        return Traced(tracer, tracer.graph.const(value, F64), F64, weak=True)
    if type(value) is int and not -(1 << 63) <= value < 1 << 64:
        raise too_wide()
    array = values.numbers(value, what)
    _check(array)
    dtype = np.dtype(array.dtype.name)
    numbers = np.ascontiguousarray(array, dtype).reshape(-1).view(part_of(dtype)).tolist()
    graph = tracer.graph
    refs = [graph.const(x, part_of(dtype)) if x or graph.strict else 0 for x in numbers]
    is_pythons = type(value) in (bool, int, float, complex)
    lifted = from_elements(tracer, refs, array.shape, dtype, is_pythons)
    return lifted.copied_like(value) if isinstance(value, np.ndarray) else lifted


def cast(value: Traced, dtype: DType) -> Traced:
    """Like `astype(dtype, copy=False)`."""
    if (
        isinstance(value, Case)
        and dtype.kind in "fc"
        and value.whole.dtype.kind in "f" + dtype.kind
    ):
        value = value.whole
    if isinstance(value, Mixed) and value.dtype != dtype:
        *others, (_, result) = ((holds, cast(x, dtype)) for holds, x in value.cases)
        for holds, x in reversed(others):
            result = select(holds, x, result)
        return result
    if value.dtype == dtype:
        is_plain = not (value.weak or isinstance(value, Mixed))
        return value if is_plain else Traced(value.tracer, value.refs, dtype)
    _check(np.empty(0, dtype))
    graph, source, target = value.graph, value.part_dtype, part_of(dtype)
    if value.dtype.kind == "c" and dtype.kind != "c":
        if dtype != BOOL:
            raise Untraceable("drops an imaginary part", "Take .real first.")
        pairs = value.elements()
        refs = [graph.either(*(graph.cast(ref, source, BOOL) for ref in pair)) for pair in pairs]
    else:
        refs = [graph.cast(ref, source, target) for ref in value.parts()]
        if dtype.kind == "c" and value.dtype.kind != "c":
            refs = [part for ref in refs for part in (ref, 0)]
    return from_elements(value.tracer, refs, value.shape, dtype)


def convert(value: Traced, dtype: DType) -> Traced:
    """Like `cast`, but a Python number that does not fit is an error, as in NumPy's arithmetic."""
    if value.weak:
        _require_fits(value, dtype)
    return cast(value, dtype)


def packed(tracer: Tracer, value: Any, dtype: DType) -> Traced:
    """A number or a list, as NumPy stores it in an array: for a signed type, by way of `int`."""
    if isinstance(value, tuple | list) and value:
        return Traced(tracer, np.array([packed(tracer, x, dtype).refs for x in value]), dtype)
    number = lift(tracer, value)
    if not number.is_array and (number.weak or dtype.kind == "i"):
        _require_fits(number, dtype)
    return cast(number, dtype)


def _require_fits(number: Traced, dtype: DType) -> None:
    if dtype.kind not in "iu" or number.dtype.kind == "c" or np.can_cast(number.dtype, dtype):
        return
    tracer, graph, (low, high) = number.tracer, number.graph, int_range(dtype)
    if number.dtype.kind == "f":
        real = cast(number, F64).ref
        tracer.require(graph.apply("lt", F64, graph.const(low - 1, F64), real))
        tracer.require(graph.apply("lt", F64, real, graph.const(high + 1, F64)))
    elif number.dtype == U64:
        tracer.require(graph.apply("le", U64, number.ref, graph.const(high, U64)))
    else:
        require_within(tracer, cast(number, I64).ref, low, high)


def require_within(
    tracer: Tracer, ref: int, low: int, high: int, cause: causes.Cause = causes.CAUGHT
) -> None:
    graph = tracer.graph
    tracer.require(graph.apply("le", I64, graph.const(low, I64), ref), cause)
    tracer.require(
        graph.apply("le", I64, ref, graph.const(min(high, int_range(I64)[1]), I64)), cause
    )


def select(condition: int, yes: Traced, no: Traced) -> Traced:
    """`yes` at the sites where `condition` holds and `no` elsewhere. Both have one type."""
    shape = np.broadcast_shapes(yes.shape, no.shape)
    pairs = zip(yes.parts(shape), no.parts(shape), strict=True)
    refs = [yes.graph.select(yes.part_dtype, condition, a, b) for a, b in pairs]
    return from_elements(yes.tracer, refs, shape, yes.dtype, yes.weak and no.weak)


def look_up(table: Uniform, positions: list[int], shape: tuple[int, ...]) -> Traced:
    """The elements of a run-time array at these flat positions, which must lie inside it."""
    tracer, dtype = table.tracer, np.dtype(table.dtype.name)
    _check(np.empty(0, dtype))
    guards = tracer.guards
    name = guards.let(
        f"{guards.constant(np.ascontiguousarray)}({table.name}, {guards.constant(dtype)})"
    )
    if name not in tracer.tables:
        tracer.tables.append(name)
    parts = 2 if dtype.kind == "c" else 1
    slot = tracer.tables.index(name)
    refs = [
        _input(table, Lookup(part_of(dtype), (position,), slot, parts, part))
        for position in positions
        for part in range(parts)
    ]
    return from_elements(tracer, refs, shape, dtype)


def _parameter(uniform: Uniform) -> Traced:
    tracer, dtype = uniform.tracer, uniform.dtype
    if isinstance(uniform.value, np.ndarray):
        _check(uniform.value)
        positions = [tracer.graph.const(position, I64) for position in range(uniform.size)]
        array = look_up(uniform, positions, uniform.shape).copied_like(uniform.value).frozen()
        for ref, index in zip(array.elements(), np.ndindex(array.shape), strict=True):
            tracer.origins[ref] = uniform, index
        return array
    if uniform.kind is int and not -(1 << 63) <= uniform.value < 1 << 63:
        return lift(tracer, uniform.pin())
    _check(np.empty(0, dtype))
    bounds = _int_class(uniform) if uniform.kind is int else None
    passed = F64 if dtype.kind in "fc" else I64
    names = (
        [f"{uniform.name}.real", f"{uniform.name}.imag"] if dtype.kind == "c" else [uniform.name]
    )
    refs = []
    for name in names:
        if passed == I64 and not uniform.weak:  # two's complement, so that a large uint64 fits
            name = f"(int({name}) + {1 << 63}) % {1 << 64} - {1 << 63}"
        if name not in tracer.scalars:
            tracer.scalars.append(name)
        ref = _input(uniform, Parameter(passed, tracer.scalars.index(name), bounds))
        refs.append(tracer.graph.cast(ref, passed, part_of(dtype)))
    tracer.origins[refs[0]] = uniform, ()
    return from_elements(tracer, refs, (), dtype, uniform.weak)


def _input(uniform: Uniform, op: Parameter | Lookup) -> int:
    return uniform.tracer.graph.emit(
        op if uniform.is_known else UnknownInput(op.dtype, op.args, op)
    )


def _int_class(uniform: Uniform) -> tuple[int, int]:
    """A guarded range for a Python int, narrow enough to rule out most overflows."""
    classes = (0, 1 << 31), (-(1 << 31), -1), int_range(I64)
    low, high = next(x for x in classes if x[0] <= uniform.value <= x[1])
    uniform.tracer.guards.check(f"{low} <= {uniform.name} <= {high}")
    return low, high


def too_wide() -> Untraceable:
    return Untraceable("computes with an int of more than 64 bits", "Use a float, or np.uint64.")


def _check(array: Any) -> None:
    if not values.is_numeric(array.dtype) or array.dtype.char in "egG":
        raise Untraceable(f"computes in {array.dtype}", "Use 32-bit or 64-bit floats.")
    if array.size > MAX_ARRAY:
        raise Untraceable(
            f"computes with an array of {array.size:,} numbers at each site",
            "Make it a field, or index it first.",
        )
