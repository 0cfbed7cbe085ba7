"""Indexing of traced arrays and of run-time tables, with fixed or traced indices."""

import itertools
import math
import operator
from typing import Any

import numpy as np

from canopy.ir.graph import TRUE
from canopy.ir.operations import BOOL, I64, Pick
from canopy.tracing.rules import python_numbers
from canopy.tracing.signals import Untraceable
from canopy.tracing.tracer import ALIASES, Tracer
from canopy.tracing.values import arrays
from canopy.tracing.values.lifting import (
    cast,
    convert,
    from_elements,
    leaves,
    lift,
    look_up,
    packed,
    plain,
    require_within,
    select,
)
from canopy.tracing.values.symbolic import Symbolic
from canopy.tracing.values.traced import Traced
from canopy.tracing.values.uniform import Uniform

SHORT_AXIS = 8  # a parameter that indexes no more than this is worth a trace for each value
_MOST_SELECTS = 16  # an array with more to choose from is put in memory


def get_item(tracer: Tracer, array: Any, index: Any) -> Traced:
    parts = _parts(tracer, array, index)
    if not any(isinstance(part, Traced) for part in parts):
        return _at(lift(tracer, array), parts)
    if any(isinstance(part, Traced) and part.dtype == BOOL for part in parts):
        raise Untraceable("selects by a mask that differs from site to site", "Use np.where.")
    if isinstance(array, Traced) and _is_table(array, parts):
        constant = array.constant()
        array = Uniform(tracer, constant, tracer.guards.constant(constant))
    indices = [part for part in parts if isinstance(part, Traced)]
    shape = np.broadcast_shapes(*(part.shape for part in indices))
    is_view = isinstance(array, Traced) and not shape and _gives_an_array(array, parts)
    if is_view and ALIASES in tracer.forked and array.may_change:
        return _at(array, plain(parts))
    if shape and not all(isinstance(part, Traced) for part in parts[: len(indices)]):
        raise Untraceable(
            "has an array of computed indices after a slice or a fixed index", "Index in two steps."
        )
    picks = []
    for position in np.ndindex(shape):
        one = tuple(_element(part, shape, position) for part in parts)
        picks.append(_from_table(array, one) if isinstance(array, Uniform) else _choose(array, one))
    refs = np.reshape([pick.refs for pick in picks], shape + picks[0].shape)
    return Traced(tracer, refs, picks[0].dtype)


def set_item(tracer: Tracer, array: Any, index: Any, value: Any) -> None:
    if isinstance(array, Uniform) and array.is_argument:
        raise ValueError("assignment destination is read-only")
    if not isinstance(array, Symbolic):
        raise Untraceable(
            "changes an array that it did not make with a NumPy function",
            "Change a copy, made with np.array.",
        )
    if not array.is_array:
        raise TypeError("a scalar does not support item assignment")
    parts = _parts(tracer, array, index)
    array = lift(tracer, array)
    if isinstance(value, tuple | list) or not any(map(np.ndim, parts)):
        value = packed(tracer, value, array.dtype)
    else:
        value = convert(lift(tracer, value), array.dtype)
    traced = [part for part in parts if isinstance(part, Traced)]
    if not traced:
        cases = [(TRUE, parts)]
    elif len(parts) == 1 and traced[0].dtype == BOOL and not value.shape:
        if traced[0].shape != array.shape[: traced[0].ndim]:
            raise IndexError("the mask does not match the array")
        cases = list(zip(traced[0].elements(), np.ndindex(traced[0].shape), strict=True))
    elif len(parts) == 1 and traced[0].dtype != BOOL and traced[0].shape:
        _set_each(array, traced[0], value)
        return
    elif any(part.shape or part.dtype == BOOL for part in traced):
        raise Untraceable(
            "assigns through an array of computed indices",
            "Assign through one index at a time, or use np.where.",
        )
    elif tracer.path.nest and array.size >= arrays.LARGE and _choices(array, parts) > _MOST_SELECTS:
        _put(array, _positions(array, parts), value)
        return
    else:
        cases = _cases(array, parts)
    for condition, place in cases:
        condition = tracer.graph.both(tracer.active, condition)
        old = Traced(tracer, array.refs[place], array.dtype)
        array.overwrite(place, (value if condition == TRUE else select(condition, value, old)).refs)


def _put(array: Traced, positions: Traced, value: Traced) -> None:
    tracer, planes = array.tracer, arrays.stored(array)
    for n, part in enumerate(_spread(value, positions.shape).parts()):
        at, plane = int(positions.refs.flat[n // len(planes)]), n % len(planes)
        planes[plane] = tracer.graph.put(planes[plane], at, tracer.active, part)
    changed = from_elements(tracer, arrays.parts_of(array, planes), array.shape, array.dtype)
    array.overwrite(..., changed.refs)


def _spread(value: Traced, shape: tuple[int, ...]) -> Traced:
    """A copy, as an assignment to so many elements sees it."""
    refs = np.empty(shape, value.refs.dtype)
    refs[...] = value.refs
    return Traced(value.tracer, refs, value.dtype)


def _set_each(array: Traced, indices: Traced, value: Traced) -> None:
    """Of equal indices the last counts, as in NumPy."""
    values = _spread(value, indices.shape + array.shape[1:]).refs
    indices = Traced(array.tracer, indices.refs.copy(), indices.dtype)
    for at in np.ndindex(indices.shape):
        one = Traced(array.tracer, values[at], array.dtype)
        set_item(array.tracer, array, _element(indices, indices.shape, at), one)


def _at(array: Traced, parts: tuple[Any, ...]) -> Traced:
    refs = array.refs[parts]
    make = Traced.array if isinstance(refs, np.ndarray) else Traced
    return make(array.tracer, refs, array.dtype)


def _gives_an_array(array: Traced, parts: tuple[Any, ...]) -> bool:
    is_kept = (part is None or part is Ellipsis or isinstance(part, slice) for part in parts)
    return len(parts) < array.ndim or any(is_kept)


def _is_table(array: Traced, parts: tuple[Any, ...]) -> bool:
    """Whether a copy in memory can serve: not for a view of an array that may yet change."""
    if array.may_change and _gives_an_array(array, parts):
        return False
    return array.size > SHORT_AXIS and array.is_constant()


def _parts(tracer: Tracer, array: Any, index: Any) -> tuple[Any, ...]:
    """The index as a tuple, in which only what differs between sites or sweeps is `Traced`."""

    def resolve(position: int, part: Any) -> Any:
        is_counter = isinstance(part, Uniform) and not part.shape and part.dtype.kind in "iu"
        if is_counter and position == 0 and array.shape[:1] > (SHORT_AXIS,):
            return lift(tracer, part)
        if isinstance(part, slice):
            return plain(part)
        if any(isinstance(leaf, Traced) and not leaf.is_constant() for leaf in leaves(part)):
            return lift(tracer, part)
        return plain(part)

    return tuple(
        itertools.starmap(resolve, enumerate(index if isinstance(index, tuple) else (index,)))
    )


def _element(part: Any, shape: tuple[int, ...], position: tuple[int, ...]) -> Any:
    if not isinstance(part, Traced):
        return part
    return Traced(part.tracer, np.broadcast_to(part.refs, shape)[position], part.dtype)


def _axes(array: Symbolic, parts: tuple[Any, ...]) -> dict[int, tuple[int, int]]:
    """For each traced part: the axis that it indexes, and its ref, checked and made positive."""
    tracer, graph = array.tracer, array.tracer.graph
    if any(np.ndim(part) or isinstance(part, bool | np.bool_) for part in parts):
        raise Untraceable("mixes a computed index with an array of indices", "Index in two steps.")
    skipped = array.ndim - sum(part is not None and part is not Ellipsis for part in parts)
    found, axis = {}, 0
    for position, part in enumerate(parts):
        if isinstance(part, Traced):
            if part.dtype.kind not in "iu":
                raise IndexError("only integers are valid indices")
            extent, ref = array.shape[axis], cast(part, I64).ref
            require_within(tracer, ref, -extent, extent - 1)
            wrapped = graph.add(I64, ref, graph.const(extent, I64))
            found[position] = axis, graph.select(I64, graph.apply("lt", I64, ref, 0), wrapped, ref)
        axis += skipped if part is Ellipsis else part is not None
    return found


def _cases(array: Traced, parts: tuple[Any, ...]) -> list[tuple[int, tuple[Any, ...]]]:
    """Each fixed index that `parts` can be, with the condition that it is."""
    graph, axes, cases = array.graph, _axes(array, parts), []
    for values in itertools.product(*(range(array.shape[axis]) for axis, _ in axes.values())):
        condition, place = TRUE, list(parts)
        for (position, (_, ref)), value in zip(axes.items(), values, strict=True):
            condition = graph.both(condition, graph.apply("eq", I64, ref, graph.const(value, I64)))
            place[position] = value
        cases.append((condition, tuple(place)))
    return cases


def _choices(array: Traced, parts: tuple[Any, ...]) -> int:
    return math.prod(array.shape[axis] for axis, _ in _axes(array, parts).values())


def _choose(array: Traced, parts: tuple[Any, ...]) -> Traced:
    if _choices(array, parts) > _MOST_SELECTS:
        return _picked(array, _positions(array, parts))
    (_, first), *others = _cases(array, parts)
    chosen = Traced(array.tracer, array.refs[first], array.dtype)
    for condition, place in others:
        chosen = select(condition, Traced(array.tracer, array.refs[place], array.dtype), chosen)
    return chosen


def _picked(array: Traced, positions: Traced) -> Traced:
    graph, dtype, stored = array.graph, array.part_dtype, arrays.stored(array)
    picks = [graph.emit(Pick(dtype, (x, at))) for at in positions.elements() for x in stored]
    return from_elements(array.tracer, picks, positions.shape, array.dtype)


def _from_table(table: Uniform, parts: tuple[Any, ...]) -> Traced:
    positions = _positions(table, parts)
    return look_up(table, positions.elements(), positions.shape)


def _positions(table: Symbolic, parts: tuple[Any, ...]) -> Traced:
    """Those in C order of the elements that are meant."""
    tracer, graph = table.tracer, table.tracer.graph
    axes, start = _axes(table, parts), 0
    for axis, ref in axes.values():
        # Sites that do not come this way load too, so even a wild index must stay inside.
        last = graph.const(table.shape[axis] - 1, I64)
        inside = graph.apply("min", I64, graph.apply("max", I64, ref, 0), last)
        stride = graph.const(math.prod(table.shape[axis + 1 :]), I64)
        start = graph.add(I64, start, graph.mul(I64, inside, stride))
    corner = tuple(0 if position in axes else part for position, part in enumerate(parts))
    fixed = lift(tracer, np.arange(table.size).reshape(table.shape)[corner])
    return python_numbers.apply_operator(
        operator.add, fixed, from_elements(tracer, [start], (), I64)
    )
