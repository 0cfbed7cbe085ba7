"""Make one value out of those that the arms of an `if` leave."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from canopy.ir.operations import F32, I64, DType
from canopy.tracing.tracer import PRECISIONS, TYPES, Tracer
from canopy.tracing.values.lifting import cast, lift, select
from canopy.tracing.values.symbolic import Symbolic
from canopy.tracing.values.traced import Boxed, Traced, part_of

ABSENT = object()  # a value that the sites which hold it never use

NUMERIC = (Symbolic, np.number, np.bool_, int, float, complex)


def merged(tracer: Tracer, condition: int, yes: Any, no: Any, branch: Hashable = None) -> Any:
    """`yes` where `condition` holds and `no` elsewhere; NotImplemented if they are too unlike."""
    if yes is no or no is ABSENT:
        return yes
    if yes is ABSENT:
        return no
    if isinstance(yes, tuple) and type(yes) is type(no) and len(yes) == len(no):
        parts = [merged(tracer, condition, *pair, branch) for pair in zip(yes, no, strict=True)]
        failed = any(part is NotImplemented for part in parts)
        return NotImplemented if failed else tuple.__new__(type(yes), parts)
    alike = made_alike(tracer, [yes, no])
    if alike is None or Boxed in (type(yes), type(no)):
        return NotImplemented
    result = select(condition, *alike)
    for array in (*alike, result) if result.shape else ():
        array.entangle(branch)
    return result.settled()


def made_alike(tracer: Tracer, values: list[Any]) -> list[Traced] | None:
    """The values in one type, if that changes nothing but rounding: `0` may become `0.0`."""
    if not all(map(_is_number_or_array, values)):
        return None
    arrays = [lift(tracer, value) for value in values]
    if len({array.shape for array in arrays}) > 1:
        return None
    if len({(array.dtype, array.weak) for array in arrays}) == 1:
        return arrays
    dtype = np.result_type(*(x.kind(0) if x.weak else x.dtype for x in arrays))
    if TYPES in tracer.forked or not all(_may_pass_as(array, dtype) for array in arrays):
        return None
    if not tracer.may_mix_precisions and any(_rounds_otherwise(x, dtype) for x in arrays):
        tracer.insist_on_paths(PRECISIONS)
        return None
    tracer.has_mixed_types = True
    weak = all(array.weak for array in arrays)
    return [Traced(tracer, cast(array, dtype).refs, dtype, weak) for array in arrays]


def pick(tracer: Tracer, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no` for two scalars."""
    if isinstance(condition, Traced) and not condition.shape:
        result = merged(tracer, condition.ref, yes, no)
        if result is not NotImplemented:
            return result
    return yes if condition else no


def _is_number_or_array(value: Any) -> bool:
    """A member of an `IntEnum` is more than its number: `is` and `.name` would tell."""
    is_subclassed = isinstance(value, int | float) and hasattr(value, "__dict__")
    return isinstance(value, NUMERIC) and not is_subclassed


def _rounds_otherwise(value: Traced, dtype: DType) -> bool:
    """Whether as `dtype` it loses digits, or gains some in the arithmetic that follows."""
    if not value.weak:
        return value.dtype != dtype
    if part_of(dtype) != F32 or value.dtype.kind == "b":
        return False
    constant = value.constant()
    if constant is None:
        return value.dtype != I64 or max(map(abs, value.graph.bounds(value.ref))) > 1 << 24
    return bool(dtype.type(constant).item() != constant)


def _may_pass_as(value: Traced, dtype: DType) -> bool:
    if dtype.kind not in "fc" and dtype != I64:
        return False  # Python's ints do not wrap as short ones do, and its bools add as ints
    if value.dtype == dtype:
        return True
    return not value.shape and (value.weak or value.dtype.kind == dtype.kind == "f")
