"""Each ufunc on one real element, as graph operations."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.ir import primitives
from canopy.ir.builder import Builder
from canopy.ir.operations import BOOL, DType
from canopy.tracing.signals import Untraceable

Pair = tuple[int, int]
Rule = Callable[..., Any]  # (graph, the type of the arguments or of their parts, *arguments)

MAX_UNROLLED_POWER = 64
_MAX_SQUARED_POWER = 12  # each squaring doubles the error


def _direct(op: str) -> Rule:
    return lambda g, t, *args: g.apply(op, t, *args)


def _swapped(op: str) -> Rule:
    return lambda g, t, a, b: g.apply(op, t, b, a)


def _logical(op: str) -> Rule:
    return lambda g, t, a, b: g.apply(op, BOOL, g.cast(a, t, BOOL), g.cast(b, t, BOOL))


def _rounding(op: str) -> Rule:
    return lambda g, t, a: g.apply(op, t, a) if t.kind == "f" else a


def _scaled(above: float, below: float) -> Rule:
    return lambda g, t, a: g.mul(t, a, g.const(t.type(above) / t.type(below), t))


def _subtract(g: Builder, t: DType, a: int, b: int) -> int:
    if a or t.kind != "f":
        return g.sub(t, a, b)
    return g.refined(t, g.apply("add", t, 0, g.neg(t, b)), -b) if b else 0  # 0 - 0 is not -0


def _extreme(op: str) -> Rule:
    logical = "or" if op == "max" else "and"
    return lambda g, t, a, b: g.apply(logical if t == BOOL else op, t, a, b)


def _skipping_nan(op: str) -> Rule:
    def rule(g: Builder, t: DType, a: int, b: int) -> int:
        best = g.select(t, _is_nan(g, t, b), a, _extreme(op)(g, t, a, b))
        return g.select(t, _is_nan(g, t, a), b, best)

    return rule


def _is_nan(g: Builder, t: DType, a: int) -> int:
    return g.apply("ne", t, a, a) if t.kind == "f" else 0


def _against_infinity(op: str) -> Rule:
    def rule(g: Builder, t: DType, a: int) -> int:
        if t.kind != "f":
            return int(op == "lt")
        return g.apply(op, t, g.apply("abs", t, a), g.const(math.inf, t))

    return rule


def _absolute(g: Builder, t: DType, a: int) -> int:
    if t.kind == "i":
        return g.select(t, g.apply("lt", t, a, 0), g.sub(t, 0, a), a)
    return g.apply("abs", t, a) if t.kind == "f" else a


def _sign(g: Builder, t: DType, a: int) -> int:
    rest = g.apply("abs", t, a) if t.kind == "f" else a  # 0 or NaN
    not_positive = a if t.kind == "u" else g.select(t, g.apply("lt", t, a, 0), g.const(-1, t), rest)
    return g.select(t, g.apply("lt", t, 0, a), g.const(1, t), not_positive)


def _invert(g: Builder, t: DType, a: int) -> int:
    return g.negate(a) if t == BOOL else g.apply("xor", t, a, g.const(~t.type(0), t))


def _float_divmod(g: Builder, t: DType, a: int, b: int) -> Pair:
    rest = g.apply("fmod", t, a, b)
    opposite = g.apply("xor", BOOL, g.apply("lt", t, rest, 0), g.apply("lt", t, b, 0))
    wraps = g.both(g.apply("ne", t, rest, 0), opposite)
    nearly, ratio = g.apply("div", t, g.sub(t, a, rest), b), g.apply("div", t, a, b)
    nearly = g.select(t, wraps, g.sub(t, nearly, g.const(1, t)), nearly)
    below = g.apply("floor", t, nearly)  # to the nearest whole number, with halves down
    is_far = g.apply("lt", t, g.const(0.5, t), g.sub(t, nearly, below))
    whole = g.select(t, is_far, g.add(t, below, g.const(1, t)), below)
    whole = g.refined(t, g.apply("copysign", t, whole, ratio), below)
    whole = g.select(t, g.apply("eq", t, b, 0), ratio, whole)
    return whole, g.apply("copysign", t, g.select(t, wraps, g.add(t, rest, b), rest), b)


def _division(op: str, part: int) -> Rule:
    return lambda g, t, a, b: (
        _float_divmod(g, t, a, b)[part] if t.kind == "f" else g.apply(op, t, a, b)
    )


def by_squaring(multiply: Callable[[Any, Any], Any], one: Any, base: Any, exponent: int) -> Any:
    result = one
    while exponent:
        if exponent & 1:
            result = multiply(result, base)
        exponent >>= 1
        base = multiply(base, base) if exponent else base
    return result


def is_small_whole(value: Any) -> bool:
    return value is not None and abs(value) <= MAX_UNROLLED_POWER and value == int(value)


def float_power(g: Builder, t: DType, a: int, b: int, function: Any = np.power) -> int:
    """As `function` gives it, which is NumPy's or the C library's."""
    exponent, one = g.value(b), g.const(1, t)
    if exponent == 0.5:
        return g.apply("sqrt", t, a)
    if not is_small_whole(exponent):
        return g.call(t, function, (a, b), g.apply("pow", t, a, b))
    product: int = by_squaring(functools.partial(g.mul, t), one, a, abs(int(exponent)))
    result = g.apply("div", t, one, product) if exponent < 0 else product
    if abs(exponent) > _MAX_SQUARED_POWER:
        return g.call(t, function, (a, b), result)
    if exponent < -1:  # the product may overflow where its inverse is subnormal
        return g.call(t, function, (a, b), result, REAL[np.isinf](g, t, product))
    return result


def _power(g: Builder, t: DType, a: int, b: int) -> int:
    if t.kind == "f":
        return float_power(g, t, a, b)
    exponent, one = g.value(b), g.const(1, t)
    if is_small_whole(exponent):
        result: int = by_squaring(functools.partial(g.mul, t), one, a, abs(exponent))
        return result
    if g.value(a) == -1:
        return g.select(t, g.cast(g.apply("and", t, b, one), t, BOOL), a, one)
    result = one
    for bit in range(max(g.bounds(b, t)[1], 0).bit_length()):
        is_set = g.cast(g.apply("and", t, b, g.const(1 << bit, t)), t, BOOL)
        result, a = g.select(t, is_set, g.mul(t, result, a), result), g.mul(t, a, a)
    return result


def _fmod(g: Builder, t: DType, a: int, b: int) -> int:
    if t.kind != "f":
        raise Untraceable("calls numpy.fmod on integers", "Use the % operator.")
    return g.apply("fmod", t, a, b)


def _reciprocal(g: Builder, t: DType, a: int) -> int:
    if t.kind != "f":
        raise Untraceable("calls numpy.reciprocal on integers", "Use the / operator.")
    return g.apply("div", t, g.const(1, t), a)


def _heaviside(g: Builder, t: DType, a: int, at_zero: int) -> int:
    return g.select(t, g.apply("eq", t, a, 0), at_zero, g.apply("max", t, _sign(g, t, a), 0))


def _log_add_exp(g: Builder, t: DType, a: int, b: int) -> int:
    gap = g.select(t, g.apply("eq", t, a, b), 0, g.apply("abs", t, g.sub(t, a, b)))
    larger, excess = g.apply("max", t, a, b), g.apply("log1p", t, g.apply("exp", t, -gap))
    total = g.add(t, larger, excess)
    cancels = g.apply("lt", t, g.apply("abs", t, total), excess)
    return g.call(t, np.logaddexp, (a, b), total, cancels)


REAL: dict[np.ufunc, Rule] = {
    **{ufunc: _direct(op) for op, ufunc in primitives.NUMPY.items()},
    np.add: Builder.add,
    np.subtract: _subtract,
    np.multiply: Builder.mul,
    np.negative: Builder.neg,
    np.positive: lambda g, t, a: a,
    np.conjugate: lambda g, t, a: a,
    np.square: lambda g, t, a: g.mul(t, a, a),
    np.absolute: _absolute,
    np.fabs: _absolute,
    np.sign: _sign,
    np.signbit: lambda g, t, a: g.apply("lt", t, g.apply("copysign", t, g.const(1, t), a), 0),
    np.reciprocal: _reciprocal,
    np.heaviside: _heaviside,
    np.logaddexp: _log_add_exp,
    np.invert: _invert,
    np.power: _power,
    np.float_power: _power,
    np.fmod: _fmod,
    np.floor_divide: _division("floordiv", 0),
    np.remainder: _division("mod", 1),
    np.floor: _rounding("floor"),
    np.ceil: _rounding("ceil"),
    np.trunc: _rounding("trunc"),
    np.greater: _swapped("lt"),
    np.greater_equal: _swapped("le"),
    np.maximum: _extreme("max"),
    np.minimum: _extreme("min"),
    np.fmax: _skipping_nan("max"),
    np.fmin: _skipping_nan("min"),
    np.logical_and: _logical("and"),
    np.logical_or: _logical("or"),
    np.logical_xor: _logical("xor"),
    np.logical_not: lambda g, t, a: g.negate(g.cast(a, t, BOOL)),
    np.isnan: _is_nan,
    np.isinf: _against_infinity("eq"),
    np.isfinite: _against_infinity("lt"),
    np.deg2rad: _scaled(math.pi, 180),
    np.radians: _scaled(math.pi, 180),
    np.rad2deg: _scaled(180, math.pi),
    np.degrees: _scaled(180, math.pi),
}
