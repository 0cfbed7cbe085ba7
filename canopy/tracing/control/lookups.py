"""`table[key]` and `key in table`, for a list, tuple, dict or set and a key that is traced."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from canopy.ir.graph import FALSE, TRUE
from canopy.tracing import causes
from canopy.tracing.control import merging
from canopy.tracing.rules import indexing
from canopy.tracing.tracer import ALIASES, NUMBERS, Tracer
from canopy.tracing.values import symbolic
from canopy.tracing.values.lifting import lift
from canopy.tracing.values.mixed import Mixed
from canopy.tracing.values.traced import Traced

_NO_DEFAULT = object()


def item(table: Any, key: Any) -> Any:
    tracer = tracer_of(key)
    if tracer is not None and isinstance(table, dict) and table:
        return from_dict(tracer, table, key)
    is_index = isinstance(key, Traced) and key.is_index
    if tracer is not None and isinstance(table, tuple | list) and is_index and table:
        return from_sequence(tracer, list(table), key)
    return table[key]


def contains(table: Any, key: Any) -> Any:
    tracer = tracer_of(key)
    if tracer is None or not isinstance(table, tuple | list | range | set | frozenset | dict):
        return key in table
    return tracer.call(bool, Traced.truth(tracer, _any(tracer, _matches(tracer, table, key))))


def tracer_of(key: Any) -> Tracer | None:
    """The tracer, if `key` is a traced scalar or a tuple that holds one."""
    parts = key if isinstance(key, tuple) else (key,)
    return next((x.tracer for x in parts if isinstance(x, Traced) and not x.shape), None)


def from_dict(tracer: Tracer, table: dict[Any, Any], key: Any, default: Any = _NO_DEFAULT) -> Any:
    options = list(zip(_matches(tracer, table, key), table.values(), strict=True))
    if default is _NO_DEFAULT:
        tracer.require(_any(tracer, (condition for condition, _ in options)))
        return merging.first(tracer, options, ALIASES)
    return merging.first(tracer, [*options, (TRUE, default)], ALIASES)


def from_sequence(tracer: Tracer, items: list[Any], index: Traced) -> Any:
    index = lift(tracer, tracer.call(int, index))
    if all(map(merging.is_number_or_array, items)) and NUMBERS not in tracer.forked:
        numbers = [lift(tracer, item) for item in items]
        if not any(x.is_array or isinstance(x, Mixed) for x in numbers):
            types = dict.fromkeys(map(merging.type_of, numbers))
            options = [_of_type(tracer, numbers, one, index) for one in types]
            return merging.first(tracer, options, ALIASES, are_new=True)
    position = indexing.get_item(tracer, lift(tracer, np.arange(len(items))), index)
    matches = _matches(tracer, range(len(items)), position)
    return merging.first(tracer, list(zip(matches, items, strict=True)), ALIASES)


def _of_type(tracer: Tracer, numbers: list[Traced], wanted: Any, index: Traced) -> tuple[int, Any]:
    """Where the index picks a number of this type, and that number."""
    dtype, weak, _ = wanted
    has_it = np.array([merging.type_of(x) == wanted for x in numbers])
    table = Traced(tracer, [x.refs * flag for x, flag in zip(numbers, has_it, strict=True)], dtype)
    holds = TRUE if has_it.all() else indexing.get_item(tracer, lift(tracer, has_it), index).ref
    found = indexing.get_item(tracer, table, index)
    return holds, Traced(tracer, found.refs, dtype, weak).settled()


def _matches(tracer: Tracer, candidates: Iterable[Any], key: Any) -> list[int]:
    is_hashed = isinstance(candidates, dict | set | frozenset)
    return [_equal(tracer, key, candidate, is_hashed) for candidate in candidates]


def _equal(tracer: Tracer, a: Any, b: Any, is_hashed: bool) -> int:
    if a is b:
        return TRUE  # even for a NaN
    if isinstance(a, tuple) or isinstance(b, tuple):
        if not (isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b)):
            return FALSE
        parts = (_equal(tracer, x, y, is_hashed) for x, y in zip(a, b, strict=True))
        return functools.reduce(tracer.graph.both, parts, TRUE)
    if all(merging.is_number_or_array(x) and not np.ndim(x) for x in (a, b)):
        if is_hashed:  # a hash goes by the exact value, as Python's own numbers compare
            a, b = (tracer.call(symbolic.item, x) if _is_numpys(x) else x for x in (a, b))
        are_nans = (lift(tracer, x != x).ref for x in (a, b))
        tracer.require(tracer.graph.negate(tracer.graph.both(*are_nans)), causes.NAN_KEY)
    return lift(tracer, tracer.call(bool, a == b)).ref


def _is_numpys(number: Any) -> bool:
    return isinstance(number, symbolic.Symbolic | np.generic)


def _any(tracer: Tracer, conditions: Iterable[int]) -> int:
    return functools.reduce(tracer.graph.either, conditions, FALSE)
