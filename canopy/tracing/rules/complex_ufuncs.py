"""Each ufunc on one complex element, which is a pair of refs, as graph operations."""

import functools
from collections.abc import Callable

import numpy as np

from canopy.ir.builder import Builder
from canopy.ir.operations import BOOL, DType
from canopy.tracing.rules.real_ufuncs import REAL, Pair, Rule, by_squaring, is_small_whole


def multiply_add(g: Builder, t: DType, a: Pair, b: Pair, total: Pair = (0, 0)) -> Pair:
    """`total + a * b`, one product at a time, so that each can become a fused multiply-add."""
    real = g.add(t, g.add(t, total[0], g.mul(t, a[0], b[0])), -g.mul(t, a[1], b[1]))
    return real, g.add(t, g.add(t, total[1], g.mul(t, a[0], b[1])), g.mul(t, a[1], b[0]))


def _divide(g: Builder, t: DType, a: Pair, b: Pair) -> Pair:
    if not b[1]:
        return g.apply("div", t, a[0], b[0]), a[1] and g.apply("div", t, a[1], b[0])
    size = _abs(g, t, b)  # dividing twice by |b| cannot overflow as |b|² would
    unit = g.apply("div", t, b[0], size), -g.apply("div", t, b[1], size)
    return _divide(g, t, multiply_add(g, t, a, unit), (size, 0))


def _abs(g: Builder, t: DType, a: Pair) -> int:
    return g.apply("hypot", t, *a) if all(a) else g.apply("abs", t, a[0] or a[1])


def _exp(g: Builder, t: DType, a: Pair) -> Pair:
    size = g.apply("exp", t, a[0])
    return g.mul(t, size, g.apply("cos", t, a[1])), g.mul(t, size, g.apply("sin", t, a[1]))


def _log(g: Builder, t: DType, a: Pair) -> Pair:
    return g.apply("log", t, _abs(g, t, a)), g.apply("atan2", t, a[1], a[0])


def _sqrt(g: Builder, t: DType, a: Pair) -> Pair:
    half = g.const(0.5, t)
    mean = g.mul(t, half, g.add(t, _abs(g, t, a), g.apply("abs", t, a[0])))
    large = g.apply("sqrt", t, mean)
    small = g.mul(t, half, g.apply("div", t, g.apply("abs", t, a[1]), large))
    small = g.select(t, g.apply("eq", t, large, 0), 0, small)
    left = g.apply("lt", t, a[0], 0)
    imag = g.apply("copysign", t, g.select(t, left, large, small), a[1])
    return g.select(t, left, small, large), imag


def _power(g: Builder, t: DType, a: Pair, b: Pair) -> Pair:
    exponent, one = g.value(b[0]), (g.const(1, t), 0)
    if not b[1] and is_small_whole(exponent):
        power: Pair = by_squaring(functools.partial(multiply_add, g, t), one, a, abs(int(exponent)))
        return _divide(g, t, one, power) if exponent < 0 else power
    if not b[1] and exponent == 0.5:
        return _sqrt(g, t, a)
    real, imag = _exp(g, t, multiply_add(g, t, b, _log(g, t, a)))
    at_zero = g.cast(_equal(g, t, b, (0, 0)), BOOL, t)
    is_zero = _equal(g, t, a, (0, 0))
    return g.select(t, is_zero, at_zero, real), g.select(t, is_zero, 0, imag)


def _equal(g: Builder, t: DType, a: Pair, b: Pair) -> int:
    return g.both(g.apply("eq", t, a[0], b[0]), g.apply("eq", t, a[1], b[1]))


def _sign(g: Builder, t: DType, a: Pair) -> Pair:
    size = _abs(g, t, a)
    return _divide(g, t, a, (g.select(t, g.apply("eq", t, size, 0), g.const(1, t), size), 0))


def _hyperbolic(first: str, second: str) -> Rule:
    return lambda g, t, a: (
        g.mul(t, g.apply(first, t, a[0]), g.apply("cos", t, a[1])),
        g.mul(t, g.apply(second, t, a[0]), g.apply("sin", t, a[1])),
    )


def _trigonometric(first: str, second: str, sign: int) -> Rule:
    return lambda g, t, a: (
        g.mul(t, g.apply(first, t, a[0]), g.apply("cosh", t, a[1])),
        sign * g.mul(t, g.apply(second, t, a[0]), g.apply("sinh", t, a[1])),
    )


def _of_parts(test: np.ufunc, join: Callable[[Builder, int, int], int]) -> Rule:
    return lambda g, t, a: join(g, REAL[test](g, t, a[0]), REAL[test](g, t, a[1]))


COMPLEX: dict[np.ufunc, Rule] = {
    np.add: lambda g, t, a, b: (g.add(t, a[0], b[0]), g.add(t, a[1], b[1])),
    np.subtract: lambda g, t, a, b: (g.sub(t, a[0], b[0]), g.sub(t, a[1], b[1])),
    np.multiply: multiply_add,
    np.divide: _divide,
    np.negative: lambda g, t, a: (-a[0], -a[1]),
    np.positive: lambda g, t, a: a,
    np.conjugate: lambda g, t, a: (a[0], -a[1]),
    np.square: lambda g, t, a: multiply_add(g, t, a, a),
    np.absolute: _abs,
    np.exp: _exp,
    np.log: _log,
    np.sqrt: _sqrt,
    np.power: _power,
    np.sin: _trigonometric("sin", "cos", 1),
    np.cos: _trigonometric("cos", "sin", -1),
    np.sinh: _hyperbolic("sinh", "cosh"),
    np.cosh: _hyperbolic("cosh", "sinh"),
    np.sign: _sign,
    np.rint: lambda g, t, a: (g.apply("rint", t, a[0]), g.apply("rint", t, a[1])),
    np.reciprocal: lambda g, t, a: _divide(g, t, (g.const(1, t), 0), a),
    np.equal: _equal,
    np.not_equal: lambda g, t, a, b: g.negate(_equal(g, t, a, b)),
    np.isnan: _of_parts(np.isnan, Builder.either),
    np.isinf: _of_parts(np.isinf, Builder.either),
    np.isfinite: _of_parts(np.isfinite, Builder.both),
}
