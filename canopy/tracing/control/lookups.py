"""`table[key]` and `key in table`, for a list, tuple, dict or set and a key that is traced."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from canopy.ir.graph import FALSE, TRUE
from canopy.tracing.control import merging
from canopy.tracing.rules import indexing
from canopy.tracing.tracer import ALIASES, Tracer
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
    if all(map(merging.is_number_or_array, items)):
        one, *others = alike = [lift(tracer, item) for item in items]
        are_alike = all(merging.type_of(x) == merging.type_of(one) for x in others)
        if are_alike and not any(x.is_array or isinstance(x, Mixed) for x in alike):
            found = indexing.get_item(tracer, lift(tracer, alike), index)
            return Traced(tracer, found.refs, found.dtype, one.weak).settled()
    position = indexing.get_item(tracer, lift(tracer, np.arange(len(items))), index)
    matches = _matches(tracer, range(len(items)), position)
    return merging.first(tracer, list(zip(matches, items, strict=True)), ALIASES)


def _matches(tracer: Tracer, candidates: Iterable[Any], key: Any) -> list[int]:
    return [_equal(tracer, key, candidate) for candidate in candidates]


def _equal(tracer: Tracer, a: Any, b: Any) -> int:
    if a is b:
        return TRUE  # even for a NaN
    if not (isinstance(a, tuple) or isinstance(b, tuple)):
        return lift(tracer, tracer.call(bool, a == b)).ref
    if not (isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b)):
        return FALSE
    parts = (_equal(tracer, *pair) for pair in zip(a, b, strict=True))
    return functools.reduce(tracer.graph.both, parts, TRUE)


def _any(tracer: Tracer, conditions: Iterable[int]) -> int:
    return functools.reduce(tracer.graph.either, conditions, FALSE)
