"""Python's operators on traced values. Between Python's own numbers they keep Python's rules."""

import enum
import functools
import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from canopy.ir.graph import TRUE
from canopy.ir.operations import BOOL, F64, I64, U64, DType
from canopy.ir.primitives import int_range
from canopy.tracing import causes
from canopy.tracing.rules import operators
from canopy.tracing.rules.elementwise import COMPARISONS, apply, refined, weak
from canopy.tracing.signals import place_of, user_frame
from canopy.tracing.tracer import POWERS
from canopy.tracing.values.lifting import cast, lift, require_within, select, too_wide
from canopy.tracing.values.mixed import Mixed
from canopy.tracing.values.symbolic import OPERATORS, Symbolic
from canopy.tracing.values.traced import Traced

_BITWISE = {np.bitwise_and, np.bitwise_or, np.bitwise_xor}
_DIVISIONS = {np.divide, np.floor_divide, np.remainder}
_NEGATING = {np.negative, np.absolute, np.floor_divide}
_GROWING: dict[np.ufunc, Callable[..., Any]] = {
    np.add: np.add,
    np.subtract: np.subtract,
    np.multiply: np.multiply,
    np.power: np.power,
    np.left_shift: lambda a, b: a * np.exp2(b),
}
_SAFE_INT = 1 << 62
EXACT_IN_A_FLOAT = 1 << 53


def without_subclasses(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """Beside one of Python's numbers, a member of an `IntEnum` is a plain int. NumPy differs."""
    if any(isinstance(x, Symbolic) and not x.weak for x in operands):
        return operands
    return tuple(x.value if isinstance(x, enum.Enum) else x for x in operands)


def apply_operator(function: Callable[..., Any], *operands: Traced) -> Traced:
    ufunc = OPERATORS[function]
    if not (operands[0].weak and _is_pythons(function, *(x.kind for x in operands))):
        return apply(ufunc, *operands, rule=operators.rule_for(ufunc, *operands))
    operands = tuple(x if x.weak else weak(x) for x in operands)
    if ufunc in COMPARISONS:
        return weak(_compared(ufunc, *operands))
    if any(x.dtype == U64 for x in operands) and all(x.dtype.kind in "biu" for x in operands):
        raise too_wide()
    if not (ufunc in _BITWISE and all(x.dtype == BOOL for x in operands)):
        operands = tuple(weak(cast(x, I64)) if x.dtype == BOOL else x for x in operands)
    if ufunc is np.power and operands[1].dtype == I64 and (operands[1].constant() or 0) < 0:
        operands = operands[0], weak(cast(operands[1], F64))
    if ufunc is np.power and _may_give_a_float(*operands):
        return _power_of_either_sign(*operands)
    if ufunc in _DIVISIONS:
        _require_nonzero(operands[1])
    if ufunc in (np.left_shift, np.right_shift):
        require_within(operands[1].tracer, operands[1].ref, 0, _SAFE_INT)
    result = apply(ufunc, *operands, rule=operators.rule_for(ufunc, *operands))
    if ufunc is np.divide and all(x.dtype == I64 for x in operands):
        result = _whole_where_it_is(result, *operands)
    elif result.dtype == I64:
        _require_no_overflow(ufunc, result, *operands)
    elif function is operator.pow and result.dtype.kind == "c":
        result.tracer.require(apply(np.isfinite, result).ref, causes.ODD_POWER)
    elif function is operator.pow:
        require_finite(result, *operands, cause=causes.ODD_POWER)
    elif (function, operands[0].kind) == (operator.abs, complex):
        require_finite(result, *operands)
    return weak(result)


def _may_give_a_float(base: Traced, exponent: Traced) -> bool:
    is_allowed = base.dtype == exponent.dtype == I64 and POWERS not in base.tracer.forked
    may_be_negative = is_allowed and base.graph.bounds(exponent.ref)[0] < 0
    return may_be_negative and _this_power() not in base.tracer.forked


def _this_power() -> Hashable:
    return POWERS, place_of(user_frame())


def _power_of_either_sign(base: Traced, exponent: Traced) -> Traced:
    """Of two ints: an int, but a float where the exponent is negative."""
    graph, zero = base.graph, lift(base.tracer, 0)

    def power(whole: Traced, dtype: DType) -> Traced:
        return apply_operator(operator.pow, base, weak(cast(whole, dtype)))

    if base.constant() in (1, -1):  # only the parity matters
        whole = power(apply(np.bitwise_and, exponent, lift(base.tracer, 1)), I64)
        real = weak(cast(whole, F64))
    else:
        whole = power(apply(np.maximum, exponent, zero), I64)
        real = power(apply(np.minimum, exponent, zero), F64)
    is_negative = graph.apply("lt", I64, exponent.ref, 0)
    if is_negative == TRUE:
        return real
    base.tracer.powers.setdefault(is_negative, set()).add(_this_power())
    cases = [(is_negative, real), (graph.negate(is_negative), whole)]
    return Mixed(select(is_negative, real, cast(whole, F64)), cases)


def require_finite(result: Traced, *operands: Traced, cause: causes.Cause = causes.CAUGHT) -> None:
    """Python raises where NumPy would make a new NaN, or an infinity out of finite numbers."""
    graph = result.graph
    fine, is_number = apply(np.isfinite, result).ref, graph.negate(apply(np.isnan, result).ref)
    for operand in operands:
        passed_on = graph.both(apply(np.isinf, operand).ref, is_number)
        fine = graph.either(fine, graph.either(passed_on, apply(np.isnan, operand).ref))
    result.tracer.require(fine, cause)


@functools.cache
def _is_pythons(function: Callable[..., Any], *kinds: type) -> bool:
    """Python is asked: its complex takes a `np.float64` for a float, and has no order."""
    if np.ndarray in kinds:
        return False
    return not isinstance(function(*(kind(1) for kind in kinds)), np.generic)


def _compared(ufunc: np.ufunc, a: Traced, b: Traced) -> Traced:
    """Python compares an int with a float exactly, where NumPy would first round the int."""
    if U64 in (a.dtype, b.dtype) and I64 in (a.dtype, b.dtype):
        raise too_wide()
    rounded = apply(ufunc, a, b)
    whole, other = (a, b) if a.dtype.kind in "iu" else (b, a)
    if whole.dtype.kind not in "iu" or other.dtype.kind not in "fc":
        return rounded
    graph, real = whole.graph, other.parts()[0]
    fixed = graph.value(real)
    if fits_a_float(whole) or (fixed is not None and abs(fixed) < EXACT_IN_A_FLOAT):
        return rounded
    # Only a tie is in doubt, and there the float is whole. It may be just past the last int.
    is_past = graph.apply("eq", F64, real, graph.const(int_range(whole.dtype)[1] + 1, F64))
    as_int = cast(Traced(whole.tracer, real, F64), whole.dtype)
    exact = apply(ufunc, *((whole, as_int) if whole is a else (as_int, whole)))
    below = lift(whole.tracer, ufunc(*((0, 1) if whole is a else (1, 0))))
    return select(apply(np.equal, a, b).ref, select(is_past, below, exact), rounded)


def _whole_where_it_is(quotient: Traced, a: Traced, b: Traced) -> Traced:
    """Python divides ints before it rounds them."""
    is_scaling = b.is_constant() and abs(b.constant()).bit_count() == 1
    if is_scaling or fits_a_float(a):
        return quotient
    divides = a.graph.negate(cast(apply(np.remainder, a, b), BOOL).ref)
    whole = cast(apply(np.floor_divide, a, b), F64)
    return refined(select(divides, apply(np.copysign, whole, quotient), quotient), quotient)


def fits_a_float(whole: Traced) -> bool:
    return max(map(abs, whole.graph.bounds(whole.ref, whole.dtype))) <= EXACT_IN_A_FLOAT


def _require_nonzero(divisor: Traced) -> None:
    """The host checks a parameter, so that the kernel cannot fail, and needs no spare."""
    parameter, _ = divisor.tracer.origins.get(divisor.parts()[0], (None, ()))
    is_real_scalar = parameter is not None and parameter.kind in (int, float, np.float64)
    if not (is_real_scalar and parameter.is_known and parameter):
        divisor.tracer.require(cast(divisor, BOOL).ref)


def _require_no_overflow(ufunc: np.ufunc, result: Traced, *operands: Traced) -> None:
    tracer, graph = result.tracer, result.graph
    if ufunc in _GROWING and max(map(abs, graph.bounds(result.ref))) > _SAFE_INT:
        is_a_step = any(max(map(abs, graph.bounds(x.ref))) < _SAFE_INT for x in operands)
        if ufunc in (np.add, np.subtract) and is_a_step:  # if it wraps, it lands beyond these too
            require_within(tracer, result.ref, 1 - _SAFE_INT, _SAFE_INT - 1, causes.WIDE_INT)
            return
        estimate = _GROWING[ufunc](*(cast(x, F64) for x in operands))
        tracer.require(lift(tracer, abs(estimate) < _SAFE_INT).ref, causes.WIDE_INT)
    elif ufunc in _NEGATING:  # the least int has no negative
        fatal = zip(operands, (int_range(I64)[0], -1), strict=False)
        matches = (graph.apply("eq", I64, x.ref, graph.const(value, I64)) for x, value in fatal)
        tracer.require(graph.negate(functools.reduce(graph.both, matches, TRUE)), causes.WIDE_INT)
