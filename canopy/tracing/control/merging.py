"""Make one value out of those that the arms of an `if` leave."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from canopy.ir.graph import FALSE, TRUE
from canopy.ir.operations import BOOL, DType
from canopy.tracing.tracer import ALIASES, IDENTITIES, NUMBERS, Tracer
from canopy.tracing.values.lifting import cast, lift, select
from canopy.tracing.values.mixed import Mixed, cases_of
from canopy.tracing.values.stand_ins import Refused
from canopy.tracing.values.strides import lie_alike
from canopy.tracing.values.symbolic import Symbolic
from canopy.tracing.values.traced import Traced

ABSENT = object()  # a value that the sites which hold it never use

NUMERIC = (Symbolic, np.number, np.bool_, int, float, complex)


class Unbound(Refused):
    """A variable that has no one value, as when only one arm of a merged `if` has set it."""

    __slots__ = ()


def merged(
    tracer: Tracer, condition: int, yes: Any, no: Any, branch: Hashable, are_new: bool = False
) -> Any:
    """`yes` where `condition` holds and `no` elsewhere; NotImplemented if they are too unlike.

    An array that comes of it is a copy. So a write to it, or to either of the two, forks `branch`,
    unless they `are_new` and nothing else holds them.
    """
    if yes is no or no is ABSENT:
        return yes
    if yes is ABSENT:
        return no
    if isinstance(yes, tuple) and IDENTITIES in tracer.forked:
        return NotImplemented
    if isinstance(yes, tuple) and type(yes) is type(no) and len(yes) == len(no):
        parts = [merged(tracer, condition, *pair, branch) for pair in zip(yes, no, strict=True)]
        failed = any(part is NotImplemented for part in parts)
        return NotImplemented if failed else tuple.__new__(type(yes), parts)
    if not (is_number_or_array(yes) and is_number_or_array(no)):
        return NotImplemented
    yes, no = lift(tracer, yes), lift(tracer, no)
    if yes.shape != no.shape or (yes.shape and yes.dtype != no.dtype):
        return NotImplemented
    sides = [{type_of(x): (holds, x) for holds, x in cases_of(side, TRUE)} for side in (yes, no)]
    types = sides[0] | sides[1]
    parting = {NUMBERS, *((branch, IDENTITIES) if yes.may_be_array or no.may_be_array else ())}
    if not are_new and parting & tracer.forked:
        return NotImplemented
    cases = []
    for key, (_, value) in types.items():
        (in_yes, a), (in_no, b) = (side.get(key, (FALSE, value)) for side in sides)
        holds = tracer.graph.select(BOOL, condition, in_yes, in_no)
        if holds != FALSE:
            cases.append((holds, _selected(condition, a, b, branch, are_new)))
    if len(cases) == 1:
        return cases[0][1].settled()
    dtype = promoted_type([x for _, x in types.values()])
    return Mixed(select(condition, cast(yes, dtype), cast(no, dtype)), cases).settled()


def first(
    tracer: Tracer, options: Sequence[tuple[int, Any]], branch: Hashable, are_new: bool = False
) -> Any:
    """The first value whose condition holds, or else the last. If need be the path forks."""
    result = merged_options(tracer, options, branch, are_new)
    if result is NotImplemented:
        *others, (_, last) = options
        result = next((value for holds, value in others if tracer.decide(holds)), last)
    return result.alone() if isinstance(result, Traced) else result


def merged_options(
    tracer: Tracer, options: Sequence[tuple[int, Any]], branch: Hashable, are_new: bool = False
) -> Any:
    *others, (_, result) = options
    for holds, value in reversed(others):
        result = merged(tracer, holds, value, result, branch, are_new)
    return result


def pick(tracer: Tracer, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no` for two scalars."""
    if isinstance(condition, Traced) and not condition.shape:
        return first(tracer, [(condition.ref, yes), (TRUE, no)], ALIASES)
    return yes if condition else no


def type_of(value: Traced) -> tuple[DType, bool, bool]:
    return value.dtype, value.weak, value.is_array


def is_number_or_array(value: Any) -> bool:
    """A member of an `IntEnum` is more than its number: `is` and `.name` would tell."""
    is_subclassed = isinstance(value, int | float) and hasattr(value, "__dict__")
    return isinstance(value, NUMERIC) and not is_subclassed


def _selected(condition: int, yes: Traced, no: Traced, branch: Hashable, are_new: bool) -> Traced:
    if yes is no or not yes.is_array:
        return yes.alone() if yes is no else select(condition, yes, no)
    result, are_alike = select(condition, yes, no), lie_alike(yes.refs, no.refs)
    result = result.copied_like(yes.refs if are_alike else result.refs)
    for array in () if are_new else (yes, no, result):
        array.entangle(branch)
    doubts = [x.order_depends_on for x in (yes, no) if x.order_depends_on is not None]
    if doubts or not are_alike:
        result.let_order_depend_on(doubts[0] if doubts else branch)
    return result


def promoted_type(values: list[Traced]) -> DType:
    """Python's floats give way to NumPy's, as they do in the arithmetic that follows."""
    dtype = np.result_type(*(x.kind(0) if x.weak else x.dtype for x in values))
    return dtype if dtype.kind in "fc" else np.result_type(*(x.dtype for x in values))
