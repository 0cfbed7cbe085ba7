"""Ufuncs and Python's operators on traced values, with NumPy's and Python's own typing."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.ir import primitives
from canopy.ir.operations import BOOL, F64, I64, U64, DType
from canopy.tracing.rules import operators
from canopy.tracing.rules.complex_ufuncs import COMPLEX
from canopy.tracing.rules.real_ufuncs import REAL, Rule
from canopy.tracing.signals import Untraceable
from canopy.tracing.values.lifting import (
    cast,
    convert,
    from_elements,
    lift,
    require_within,
    too_wide,
)
from canopy.tracing.values.symbolic import OPERATORS
from canopy.tracing.values.traced import Traced, part_of

_COMPARISONS = {*primitives.COMPARISONS.values(), np.greater, np.greater_equal}
_BITWISE = {np.bitwise_and, np.bitwise_or, np.bitwise_xor}
_DIVISIONS = {np.divide, np.floor_divide, np.remainder}
_GROWING: dict[np.ufunc, Callable[..., Any]] = {
    np.add: np.add,
    np.subtract: np.subtract,
    np.multiply: np.multiply,
    np.power: np.power,
    np.left_shift: lambda a, b: a * np.exp2(b),
}
_SAFE_INT = 1 << 62


def apply(ufunc: np.ufunc, *operands: Traced, rule: Rule | None = None) -> Traced:
    *loop, result = _loop_types(ufunc, operands)
    rules = COMPLEX if loop[0].kind == "c" else REAL
    if ufunc not in rules or len(set(loop)) > 1:
        types = " and ".join(dict.fromkeys(str(dtype) for dtype in loop))
        raise Untraceable(
            f"calls numpy.{ufunc.__name__} on {types}, which does not compile",
            "Convert to another type, or write it with arithmetic.",
        )
    tracer, shapes = operands[0].tracer, {x.shape for x in operands}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else operands[0].shape
    columns = [convert(x, loop[0]).elements(shape) for x in operands]
    if ufunc is np.power and result.kind == "i":
        for exponent in columns[1]:
            tracer.require(tracer.graph.apply("le", result, 0, exponent))
    rule, dtype = rule or rules[ufunc], part_of(loop[0])
    elements = [rule(tracer.graph, dtype, *args) for args in zip(*columns, strict=True)]
    return from_elements(tracer, elements, shape, result)


def apply_operator(function: Callable[..., Any], *operands: Traced) -> Traced:
    ufunc = OPERATORS[function]
    if not all(x.weak for x in operands):
        return apply(ufunc, *operands, rule=operators.rule_for(ufunc, *operands))
    tracer = operands[0].tracer
    if {x.dtype.kind for x in operands} in ({"u", "i"}, {"u", "b"}):
        raise too_wide()
    if ufunc not in _BITWISE:
        operands = tuple(weak(cast(x, I64)) if x.dtype == BOOL else x for x in operands)
    if ufunc is np.power and operands[1].dtype == I64 and (operands[1].constant() or 0) < 0:
        operands = operands[0], weak(cast(operands[1], F64))
    if ufunc in _DIVISIONS:
        _require_nonzero(operands[1])
    if ufunc in (np.left_shift, np.right_shift):
        require_within(tracer, operands[1].ref, 0, _SAFE_INT)
    result = apply(ufunc, *operands, rule=operators.rule_for(ufunc, *operands))
    if result.dtype == I64 and ufunc in _GROWING and _may_overflow(result):
        estimate = _GROWING[ufunc](*(cast(x, F64) for x in operands))
        tracer.require(lift(tracer, abs(estimate) < _SAFE_INT).ref)
    elif function is operator.pow and result.dtype.kind == "c":
        tracer.require(apply(np.isfinite, result).ref)
    elif (function, operands[0].kind) == (operator.abs, complex) or (
        function is operator.pow and result.dtype != I64
    ):
        require_finite(result, *operands)
    return weak(result)


def weak(value: Traced) -> Traced:
    """`value`, a 64-bit scalar, as a Python number."""
    return Traced(value.tracer, value.refs, value.dtype, weak=True)


def refined(careful: Traced, textbook: Traced) -> Traced:
    """The values of `careful`, with the type and the cost of `textbook`."""
    pairs = zip(careful.parts(textbook.shape), textbook.parts(), strict=True)
    refs = [textbook.graph.refined(textbook.part_dtype, *pair) for pair in pairs]
    return from_elements(textbook.tracer, refs, textbook.shape, textbook.dtype, textbook.weak)


def require_finite(result: Traced, *operands: Traced) -> None:
    """Python raises where NumPy would make a new NaN, or an infinity out of finite numbers."""
    graph = result.graph
    fine, is_number = apply(np.isfinite, result).ref, graph.negate(apply(np.isnan, result).ref)
    for operand in operands:
        passed_on = graph.both(apply(np.isinf, operand).ref, is_number)
        fine = graph.either(fine, graph.either(passed_on, apply(np.isnan, operand).ref))
    result.tracer.require(fine)


def _require_nonzero(divisor: Traced) -> None:
    """The host checks a parameter, so that the kernel cannot fail and may write in place."""
    parameter, _ = divisor.tracer.origins.get(divisor.parts()[0], (None, ()))
    is_real_scalar = parameter is not None and parameter.kind in (int, float)
    if not (is_real_scalar and parameter.is_known and parameter):
        divisor.tracer.require(cast(divisor, BOOL).ref)


def _may_overflow(result: Traced) -> bool:
    low, high = result.graph.bounds(result.ref)
    return max(-low, high) > _SAFE_INT


def _loop_types(ufunc: np.ufunc, operands: tuple[Traced, ...]) -> tuple[DType, ...]:
    if ufunc.nout != 1:
        raise Untraceable(
            f"calls numpy.{ufunc.__name__}, which does not compile", "Write it with arithmetic."
        )
    integers = all(x.dtype.kind in "biu" for x in operands)
    if ufunc in _COMPARISONS and integers and any(x.weak for x in operands):
        wide = U64 if any(x.dtype == U64 for x in operands) else I64
        return wide, wide, BOOL
    if all(x.weak for x in operands):
        return tuple(ufunc.resolve_dtypes((*(x.dtype for x in operands), None)))
    given = (x.kind if x.weak and x.dtype != BOOL else x.dtype for x in operands)
    return tuple(ufunc.resolve_dtypes((*given, None)))
