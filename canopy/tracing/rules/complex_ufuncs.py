"""Each ufunc on one complex element, which is a pair of refs, as graph operations.

A function is its textbook formula, and NumPy is called where that would overflow or lose digits.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from canopy.ir.builder import Builder
from canopy.ir.operations import BOOL, DType
from canopy.tracing.rules.real_ufuncs import REAL, Pair, Rule, by_squaring, is_small_whole

_ROOT_RANGE = 2.0**8  # beyond it and its inverse, NumPy's `z ** 0.5` strays from the root


def multiply_add(g: Builder, t: DType, a: Pair, b: Pair, total: Pair | None = None) -> Pair:
    """`total + a * b`, one product at a time, so that each can become a fused multiply-add."""

    def part(n: int) -> int:
        first = g.mul(t, a[0], b[n])
        first = first if total is None else g.add(t, total[n], first)
        return (g.add if n else g.sub)(t, first, g.mul(t, a[1], b[1 - n]))

    return part(0), part(1)


def chosen(g: Builder, t: DType, condition: int, yes: Pair, no: Pair) -> Pair:
    return g.select(t, condition, yes[0], no[0]), g.select(t, condition, yes[1], no[1])


def refined(g: Builder, t: DType, careful: Pair, textbook: Pair) -> Pair:
    return g.refined(t, careful[0], textbook[0]), g.refined(t, careful[1], textbook[1])


def textbook_quotient(g: Builder, t: DType, a: Pair, b: Pair) -> Pair:
    if not b[1]:
        return g.apply("div", t, a[0], b[0]), a[1] and g.apply("div", t, a[1], b[0])
    size = _abs(g, t, b)
    unit = g.apply("div", t, b[0], size), -g.apply("div", t, b[1], size)
    return textbook_quotient(g, t, multiply_add(g, t, a, unit), (size, 0))


def real_denominator(g: Builder, t: DType, a: Pair, b: Pair) -> tuple[Pair, int]:
    """`a / b` as a complex number over a real one, by Smith's method, as in NumPy and Python."""
    if not b[1] and not g.strict:
        return a, b[0]
    is_wide, ratio, denominator = _slope(g, t, b)
    first, second = chosen(g, t, is_wide, a, a[::-1])
    turned = g.mul(t, first, ratio)
    imag = g.select(t, is_wide, g.sub(t, second, turned), g.sub(t, turned, second))
    real, is_zero = g.add(t, first, g.mul(t, second, ratio)), _equal(g, t, b, (0, 0))
    return chosen(g, t, is_zero, a, (real, imag)), g.select(t, is_zero, 0, denominator)


def _slope(g: Builder, t: DType, a: Pair) -> tuple[int, int, int]:
    """Whether the real part is the larger; the smaller over the larger; |a|² over the larger."""
    is_wide = g.apply("le", t, g.apply("abs", t, a[1]), g.apply("abs", t, a[0]))
    larger, smaller = chosen(g, t, is_wide, a, a[::-1])
    ratio = g.apply("div", t, smaller, larger)
    return is_wide, ratio, g.add(t, larger, g.mul(t, smaller, ratio))


def _divide(g: Builder, t: DType, a: Pair, b: Pair) -> Pair:
    (real, imag), denominator = real_denominator(g, t, a, b)
    scale = g.apply("div", t, g.const(1, t), denominator)
    quotient = g.mul(t, real, scale), g.mul(t, imag, scale)
    return refined(g, t, quotient, textbook_quotient(g, t, a, b))


def _reciprocal(g: Builder, t: DType, a: Pair) -> Pair:
    one, (is_wide, ratio, denominator) = g.const(1, t), _slope(g, t, a)
    numerator = chosen(g, t, is_wide, (one, ratio), (ratio, one))
    real, imag = (g.apply("div", t, part, denominator) for part in numerator)
    return refined(g, t, (real, g.neg(t, imag)), textbook_quotient(g, t, (one, 0), a))


def _abs(g: Builder, t: DType, a: Pair) -> int:
    return g.apply("hypot", t, *a) if all(a) else g.apply("abs", t, a[0] or a[1])


def _reaches(g: Builder, t: DType, a: int, limit: float) -> int:
    """Whether the size of `a` is at least `limit`, or NaN."""
    return g.negate(g.apply("lt", t, g.apply("abs", t, a), g.const(limit, t)))


def _is_extreme(g: Builder, t: DType, size: int, limit: float | None = None) -> int:
    """Whether a length other than 0 is beyond `limit` or its inverse, or the normal floats."""
    limit = limit or 0.25 / float(np.finfo(t).tiny)
    is_tiny = g.both(g.apply("lt", t, 0, size), g.apply("lt", t, size, g.const(1 / limit, t)))
    return g.either(is_tiny, _reaches(g, t, size, limit))


def _growing_wave(ufunc: np.ufunc, real: str, imag: str, sign: int = 1, axis: int = 0) -> Rule:
    """Each part is a function of `a[axis]` that grows, times a wave in the other part of `a`."""

    def rule(g: Builder, t: DType, a: Pair) -> Pair:
        parts = [
            g.mul(t, *(g.apply(name, t, x) for name, x in zip(text.split(), a, strict=True)))
            for text in (real, imag)
        ]
        product = parts[0], parts[1] if sign > 0 else g.neg(t, parts[1])
        if not all(a) and not g.strict:
            return product
        overflows = _reaches(g, t, a[axis], math.log(np.finfo(t).max) - 1)
        where = g.either(overflows, _reaches(g, t, a[1 - axis], math.inf))
        return g.call_complex(t, ufunc, a, product, where)

    return rule


_exp = _growing_wave(np.exp, "exp cos", "exp sin")


def _log(g: Builder, t: DType, a: Pair) -> Pair:
    size = _abs(g, t, a)
    parts = g.apply("log", t, size), g.apply("atan2", t, a[1], a[0])
    is_near_one = g.negate(_reaches(g, t, parts[0], 0.5)) if a[1] else 0
    where = g.either(is_near_one, _is_extreme(g, t, size))
    return g.call_complex(t, np.log, a, parts, where)[0], parts[1]


def _textbook_root(g: Builder, t: DType, a: Pair) -> Pair:
    half = g.const(0.5, t)
    mean = g.mul(t, half, g.add(t, _abs(g, t, a), g.apply("abs", t, a[0])))
    large = g.apply("sqrt", t, mean)
    small = g.mul(t, half, g.apply("div", t, g.apply("abs", t, a[1]), large))
    small = g.select(t, g.apply("eq", t, large, 0), 0, small)
    left = g.apply("lt", t, a[0], 0)
    imag = g.apply("copysign", t, g.select(t, left, large, small), a[1])
    return g.select(t, left, small, large), imag


def _sqrt(g: Builder, t: DType, a: Pair) -> Pair:
    where = _is_extreme(g, t, _abs(g, t, a))
    return g.call_complex(t, np.sqrt, a, _textbook_root(g, t, a), where)


def _whole_power(g: Builder, t: DType, a: Pair, exponent: int) -> Pair:
    """NumPy starts from 1 but for the first three, which the sign of a zero can tell."""
    multiply, one = functools.partial(multiply_add, g, t), (g.const(1, t), 0)
    is_short = 0 < exponent <= 3
    power: Pair = by_squaring(multiply, a if is_short else one, a, abs(exponent) - is_short)
    if exponent > 0 and g.strict:
        return chosen(g, t, _equal(g, t, a, (0, 0)), (0, 0), power)
    return _divide(g, t, one, power) if exponent < 0 else power


def _power(g: Builder, t: DType, a: Pair, b: Pair) -> Pair:
    exponent = None if b[1] else g.value(b[0])
    if exponent is not None and is_small_whole(exponent):
        return _whole_power(g, t, a, int(exponent))
    if exponent == 0.5:
        where = g.either(_is_extreme(g, t, _abs(g, t, a), _ROOT_RANGE), g.apply("eq", t, a[1], 0))
        return g.call_complex(t, np.power, (*a, *b), _textbook_root(g, t, a), where)
    power = _exp(g, t, multiply_add(g, t, b, _log(g, t, a)))
    at_zero = g.cast(_equal(g, t, b, (0, 0)), BOOL, t), 0
    textbook = chosen(g, t, _equal(g, t, a, (0, 0)), at_zero, power)
    return g.call_complex(t, np.power, (*a, *b), textbook)  # `exp` magnifies a last bit of `log`


def _equal(g: Builder, t: DType, a: Pair, b: Pair) -> int:
    return g.both(g.apply("eq", t, a[0], b[0]), g.apply("eq", t, a[1], b[1]))


def _sign(g: Builder, t: DType, a: Pair) -> Pair:
    size = _abs(g, t, a)
    is_zero = g.apply("eq", t, size, 0)
    unit = chosen(g, t, is_zero, (0, 0), textbook_quotient(g, t, a, (size, 0)))
    return g.call_complex(t, np.sign, a, unit, _is_extreme(g, t, size))


def _by_parts(ufunc: np.ufunc) -> Rule:
    return lambda g, t, *args: tuple(REAL[ufunc](g, t, *parts) for parts in zip(*args, strict=True))


def _of_parts(test: np.ufunc, join: Callable[[Builder, int, int], int]) -> Rule:
    return lambda g, t, a: join(g, REAL[test](g, t, a[0]), REAL[test](g, t, a[1]))


COMPLEX: dict[np.ufunc, Rule] = {
    np.add: _by_parts(np.add),
    np.subtract: _by_parts(np.subtract),
    np.multiply: multiply_add,
    np.divide: _divide,
    np.negative: _by_parts(np.negative),
    np.positive: lambda g, t, a: a,
    np.conjugate: lambda g, t, a: (a[0], g.neg(t, a[1])),
    np.square: lambda g, t, a: multiply_add(g, t, a, a),
    np.absolute: _abs,
    np.exp: _exp,
    np.log: _log,
    np.sqrt: _sqrt,
    np.power: _power,
    np.sin: _growing_wave(np.sin, "sin cosh", "cos sinh", axis=1),
    np.cos: _growing_wave(np.cos, "cos cosh", "sin sinh", sign=-1, axis=1),
    np.sinh: _growing_wave(np.sinh, "sinh cos", "cosh sin"),
    np.cosh: _growing_wave(np.cosh, "cosh cos", "sinh sin"),
    np.sign: _sign,
    np.rint: _by_parts(np.rint),
    np.reciprocal: _reciprocal,
    np.equal: _equal,
    np.not_equal: lambda g, t, a, b: g.negate(_equal(g, t, a, b)),
    np.isnan: _of_parts(np.isnan, Builder.either),
    np.isinf: _of_parts(np.isinf, Builder.either),
    np.isfinite: _of_parts(np.isfinite, Builder.both),
}
