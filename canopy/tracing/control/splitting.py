"""A call on numbers whose types differ from site to site: once for each way that they can be."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.ir.graph import FALSE, TRUE
from canopy.ir.operations import DType
from canopy.tracing.control import merging
from canopy.tracing.rules import dispatch
from canopy.tracing.tracer import TYPES, Arm, Tracer
from canopy.tracing.values.lifting import cast, leaves, lift, map_leaves
from canopy.tracing.values.mixed import Case, Mixed, cases_of
from canopy.tracing.values.traced import Traced

MAX_WAYS = 16


def call(tracer: Tracer, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """The results are merged again, or else the path forks."""
    if not _mixed_in((args, kwargs)):
        return dispatch.call(tracer, function, args, kwargs)
    once = functools.partial(dispatch.call, tracer, function)
    if _ways((args, kwargs)) > MAX_WAYS:
        args = tuple(_promoted(tracer, x) if isinstance(x, tuple | list) else x for x in args)
    given = args, kwargs
    if TYPES in tracer.forked or _ways(given) > MAX_WAYS:
        return once(*map_leaves(lambda x: x.narrowed() if isinstance(x, Mixed) else x, given))
    mixed, outcomes, errors = _mixed_in(given), [], []
    for way in itertools.product(*(x.cases for x in mixed)):
        conditions = [holds for holds, _ in way]
        if len(way) > 1 and any(tracer.graph.negate(x) in conditions for x in conditions):
            continue
        holds = functools.reduce(tracer.graph.both, conditions, TRUE)
        chosen = {
            id(whole): x if x.is_array else Case(x, whole)
            for whole, (_, x) in zip(mixed, way, strict=True)
        }
        tracer.path.arms.append(Arm(TYPES, tracer.graph.both(tracer.active, holds)))
        try:
            outcomes.append((holds, once(*_replaced(given, chosen))))
        except Exception as error:
            tracer.require(FALSE)
            errors.append(error)
        tracer.path.arms.pop()
    if not outcomes:
        raise errors[0]
    operands = [x for x in leaves(given) if isinstance(x, Traced)]
    are_new = all(_is_new(result, operands) for _, result in outcomes)
    return merging.first(tracer, outcomes, TYPES, are_new)


def _mixed_in(value: Any) -> list[Mixed]:
    return list({id(x): x for x in leaves(value) if isinstance(x, Mixed)}.values())


def _ways(value: Any) -> int:
    return math.prod(len(x.cases) for x in _mixed_in(value))


def _replaced(value: Any, by_id: dict[int, Traced]) -> Any:
    return map_leaves(lambda x: by_id.get(id(x), x), value)


def _is_new(result: Any, operands: list[Traced]) -> bool:
    if not (isinstance(result, Traced) and result.is_array):
        return False
    cases = (case for x in operands for _, case in cases_of(x, TRUE))
    return result.is_own and not any(x.memory is result.memory for x in cases)


def _promoted(tracer: Tracer, items: Any) -> Any:
    """NumPy gives a list the type of its widest number, which spares trying every way."""
    mixed = _mixed_in(items)
    if not mixed or not all(isinstance(x, merging.NUMERIC) for x in leaves(items)):
        return items
    cases = [case for x in leaves(items) for case in cases_of(lift(tracer, x), TRUE)]
    dtypes = sorted({x.dtype for _, x in cases}, key=lambda x: ("cfiub".index(x.kind), -x.itemsize))
    common = None
    for dtype in dtypes:
        if common is None or not np.can_cast(dtype, common):
            holds = (condition for condition, x in cases if x.dtype == dtype)
            is_only = common is None and dtype == dtypes[-1]
            if is_only or tracer.decide(functools.reduce(tracer.graph.either, holds)):
                common = dtype if common is None else np.promote_types(common, dtype)
    assert common is not None
    return _replaced(items, {id(x): _widened(x, common) for x in mixed})


def _widened(number: Mixed, dtype: DType) -> Any:
    """On a path on which none of its wider cases holds."""
    if number.dtype == dtype:
        return cast(number, dtype)
    fitting = [(c, cast(x, dtype)) for c, x in number.cases if np.can_cast(x.dtype, dtype)]
    return merging.first(number.tracer, fitting or number.cases[:1], TYPES, are_new=True)
