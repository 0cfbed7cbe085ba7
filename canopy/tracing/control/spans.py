"""What a `for` can go through without being unrolled: ranges and slices, and what wraps them."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from canopy.ir.operations import I64
from canopy.tracing import causes
from canopy.tracing.control import lookups, merging
from canopy.tracing.obstacles import varying_span
from canopy.tracing.tracer import Tracer
from canopy.tracing.values.lifting import lift, require_within
from canopy.tracing.values.stand_ins import Refused
from canopy.tracing.values.symbolic import Symbolic
from canopy.tracing.values.traced import Traced

_WIDEST = 1 << 61  # of a range's ends, so that its length cannot overflow


class Span(NamedTuple):
    """So many items, of which any can be had by its position. `plain` gives the real iterable."""

    length: int  # a ref
    item: Callable[[int], Any]  # from a ref
    plain: Callable[[], Iterable[Any]]


class Deferred(Refused):
    """A range or a slice whose length differs from site to site. Only a `for` can use it."""

    __slots__ = ("span",)
    span: Span

    def __init__(self, span: Span) -> None:
        super().__init__(varying_span)
        object.__setattr__(self, "span", span)


def span_of(tracer: Tracer, items: Any) -> Span | None:
    if isinstance(items, Span | Deferred):
        return items if isinstance(items, Span) else items.span
    if isinstance(items, range):
        is_narrow = max(map(abs, (items.start, items.stop, items.step))) <= _WIDEST
        return _range(tracer, items.start, items.stop, items.step) if is_narrow else None
    if isinstance(items, tuple | list):
        has_span = len(items) > 1 and all(map(merging.is_number_or_array, items))
    else:
        has_span = isinstance(items, Symbolic) and bool(items.shape)
    if not has_span:
        return None
    length = tracer.graph.const(len(items), I64)
    return Span(length, lambda n: lookups.item(items, _int(tracer, n)), lambda: items)


def plain(items: Any) -> Any:
    span = items.span if isinstance(items, Deferred) else items
    return span.plain() if isinstance(span, Span) else items


def called(tracer: Tracer, in_a_for: bool, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call of what may be `range`, `enumerate`, `zip` or `reversed`."""
    if function is range and not kwargs and 0 < len(args) < 4 and _vary(args, in_a_for):
        span = _range(tracer, *(args if len(args) > 1 else (0, *args)))
        return span if in_a_for else Deferred(span)

    def real() -> Any:
        sizes = [len(x) for x in args if type(x) in (tuple, list)]
        if function is zip and sizes and not kwargs.get("strict"):
            return zip(*(_cut_short(tracer, x, min(sizes)) for x in args), **kwargs)  # noqa: B905
        return function(*map(plain, args), **kwargs)

    wrapped = _wrapped(tracer, function, args, kwargs) if in_a_for else None
    return real() if wrapped is None else Span(*wrapped, real)


def sliced(tracer: Tracer, in_a_for: bool, items: Any, start: Any, stop: Any, step: Any) -> Any:
    """`items[start:stop:step]`"""
    ends = [x for x in (start, stop) if x is not None]
    items = list(items) if type(items) is list else items  # a slice of one is a copy
    has_step = step is None or (type(step) is int and 0 < abs(step) < _WIDEST)
    varies = _vary(ends, in_a_for) or (isinstance(items, Deferred) and all(map(_is_int, ends)))
    if not (has_step and varies):
        return items[start:stop:step]
    whole = span_of(tracer, items)
    if whole is None and type(items) in (tuple, list):
        bounds = _clipped(tracer, tracer.graph.const(len(items), I64), start, stop, step or 1)
        return type(items)(items[n] for n in range(*bounds))  # each length gets a path
    if whole is None:
        return items[start:stop:step]
    positions = _range(tracer, *_clipped(tracer, whole.length, start, stop, step or 1))
    span = Span(
        positions.length,
        lambda n: whole.item(_ref(tracer, positions.item(n))),
        lambda: items[start:stop:step],
    )
    return span if in_a_for else Deferred(span)


def _clipped(tracer: Tracer, length: int, start: Any, stop: Any, step: int) -> tuple[Any, Any, int]:
    """As `slice.indices`."""
    graph = tracer.graph
    low = graph.const(-(step < 0), I64)
    high = graph.add(I64, length, low)

    def clipped(end: Any, default: int) -> Any:
        if end is None:
            return _int(tracer, default)
        ref = _ref(tracer, end)
        ref = graph.select(I64, graph.apply("lt", I64, ref, 0), graph.add(I64, ref, length), ref)
        return _int(tracer, graph.apply("min", I64, graph.apply("max", I64, ref, low), high))

    first, last = (low, high) if step > 0 else (high, low)
    return clipped(start, first), clipped(stop, last), step


def _cut_short(tracer: Tracer, items: Any, most: int) -> Iterable[Any]:
    """The first few of them, with a path for each number."""
    span, graph = span_of(tracer, items), tracer.graph
    if span is None or graph.value(span.length) is not None:
        return plain(items)  # type: ignore[no-any-return]
    count = _int(tracer, graph.apply("min", I64, span.length, graph.const(most, I64)))
    return [span.item(graph.const(n, I64)) for n in range(count)]


def _wrapped(
    tracer: Tracer, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[int, Callable[[int], Any]] | None:
    graph, first = tracer.graph, 0
    if function is enumerate and len(args) + len(kwargs) == 2:
        args, first = args[:1], kwargs.get("start", args[-1])
    elif kwargs and (function is not zip or kwargs.keys() != {"strict"}):
        return None
    is_known = function is zip or (function in (enumerate, reversed) and len(args) == 1)
    spans = [x for x in (span_of(tracer, arg) for arg in args if is_known) if x is not None]
    if not spans or len(spans) < len(args) or type(first) is not int:
        return None
    length, item = spans[0].length, spans[0].item
    if function is enumerate:
        return length, lambda n: (_int(tracer, n) + first, item(n))
    if function is reversed:
        last = graph.sub(I64, length, graph.const(1, I64))
        return length, lambda n: item(graph.sub(I64, last, n))
    if kwargs.get("strict") and any(x.length != length for x in spans):
        if None not in (graph.value(x.length) for x in spans):
            return None
        for other in spans:
            tracer.require(graph.apply("eq", I64, length, other.length))
    shortest = functools.reduce(
        functools.partial(graph.apply, "min", I64), (x.length for x in spans)
    )
    return shortest, lambda n: tuple(x.item(n) for x in spans)


def _range(tracer: Tracer, *given: Any) -> Span:
    graph, (start, stop, step) = tracer.graph, [*(_ref(tracer, x) for x in (*given, 1))][:3]
    for ref in start, stop, step:
        require_within(tracer, ref, -_WIDEST, _WIDEST, causes.WIDE_INT)
    tracer.require(graph.apply("ne", I64, step, 0))
    length = graph.sub(I64, stop, start)
    if graph.value(step) != 1:
        length = graph.neg(I64, graph.apply("floordiv", I64, graph.sub(I64, start, stop), step))
    return Span(
        graph.apply("max", I64, length, 0),
        lambda n: _int(tracer, graph.add(I64, start, graph.mul(I64, n, step))),
        lambda: range(*given),
    )


def _vary(ends: Iterable[Any], in_a_for: bool) -> bool:
    """Outside a `for`, an int with few values gets a path for each, and so serves any use."""
    traced = [x for x in ends if isinstance(x, Traced)]
    are_ints = all(x.is_index if isinstance(x, Traced) else _is_int(x) for x in ends)
    varying: Iterator[Traced] = (x for x in traced if x.ref not in x.tracer.origins)
    return are_ints and any(
        not x.is_constant() and (in_a_for or x.has_many_values) for x in varying
    )


def _is_int(value: Any) -> bool:
    if isinstance(value, Symbolic):
        return not value.shape and value.dtype.kind in "iu"
    return merging.is_number_or_array(value) and hasattr(value, "__index__")


def _ref(tracer: Tracer, value: Any) -> int:
    return lift(tracer, tracer.call(int, value) if isinstance(value, Symbolic) else int(value)).ref


def _int(tracer: Tracer, ref: int) -> Any:
    return Traced(tracer, ref, I64, weak=True).settled()
