"""Where `/` and `**` do not compute as their ufuncs do: each kind of operand has its own code."""

import math

import numpy as np

from canopy.ir.builder import Builder
from canopy.ir.graph import FALSE, TRUE
from canopy.ir.operations import BOOL, I64, DType
from canopy.tracing.rules import complex_ufuncs
from canopy.tracing.rules.complex_ufuncs import COMPLEX, chosen, multiply_add, refined
from canopy.tracing.rules.real_ufuncs import REAL, Pair, Rule, float_power
from canopy.tracing.values.traced import Traced

_MAX_PYTHON_SQUARED_POWER = 100


def rule_for(ufunc: np.ufunc, *operands: Traced) -> Rule | None:
    """For the operator that stands for `ufunc`. None if the ufunc's own rule holds."""
    is_complex = any(x.dtype.kind == "c" for x in operands)
    if is_complex and all(x.weak for x in operands):
        return _PYTHON_COMPLEX.get(ufunc)
    if ufunc is not np.power:
        return None
    base, exponent = operands
    if not base.is_array and not exponent.is_array:
        return None if is_complex else _scalar_power
    is_root = is_complex and exponent.kind is float and exponent.constant() == 0.5
    return (lambda g, t, a, b: COMPLEX[np.sqrt](g, t, a)) if is_root else None


def _scalar_power(g: Builder, t: DType, a: int, b: int) -> int:
    if t.kind != "f":
        return int(REAL[np.power](g, t, a, b))
    power = float_power(g, t, a, b, math.pow)
    if g.value(b) != 0.5:
        return power
    infinity = g.const(math.inf, t)  # C's `pow`, unlike a root, is positive at -0 and -inf
    careful = g.select(t, g.apply("eq", t, a, -infinity), infinity, g.apply("abs", t, power))
    return g.refined(t, careful, power)


def _python_quotient(g: Builder, t: DType, a: Pair, b: Pair) -> Pair:
    numerator, denominator = complex_ufuncs.real_denominator(g, t, a, b)
    real, imag = (g.apply("div", t, part, denominator) for part in numerator)
    return refined(g, t, (real, imag), complex_ufuncs.textbook_quotient(g, t, a, b))


def _python_power(g: Builder, t: DType, a: Pair, b: Pair) -> Pair:
    is_small = g.apply("le", t, g.apply("abs", t, b[0]), g.const(_MAX_PYTHON_SQUARED_POWER, t))
    squares = g.both(is_small, COMPLEX[np.equal](g, t, b, (g.apply("floor", t, b[0]), 0)))
    whole = (0, 0) if squares == FALSE else _squared_power(g, t, a, b[0])
    polar = (0, 0) if squares == TRUE else _polar_power(g, t, a, b)
    return refined(g, t, chosen(g, t, squares, whole, polar), COMPLEX[np.power](g, t, a, b))


def _squared_power(g: Builder, t: DType, a: Pair, exponent: int) -> Pair:
    count = g.cast(g.apply("abs", t, exponent), t, I64)
    power = one = g.const(1, t), 0
    for bit in range(min(g.bounds(count)[1], _MAX_PYTHON_SQUARED_POWER).bit_length()):
        is_set = g.cast(g.apply("and", I64, count, g.const(1 << bit, I64)), I64, BOOL)
        power, a = (
            chosen(g, t, is_set, multiply_add(g, t, power, a), power),
            multiply_add(g, t, a, a),
        )
    inverts = g.apply("lt", t, exponent, 0)
    return chosen(g, t, inverts, _python_quotient(g, t, one, power), power) if inverts else power


def _polar_power(g: Builder, t: DType, a: Pair, b: Pair) -> Pair:
    def call(name: str, *args: int) -> int:
        return g.call(t, getattr(math, name), args, g.apply(name, t, *args))

    size, angle = call("hypot", *a), call("atan2", a[1], a[0])
    length, phase = call("pow", size, b[0]), g.mul(t, angle, b[0])
    if b[1]:
        spirals = g.apply("ne", t, b[1], 0)
        shrunk = g.apply("div", t, length, call("exp", g.mul(t, angle, b[1])))
        length = g.select(t, spirals, shrunk, length)
        phase = g.select(t, spirals, g.add(t, phase, g.mul(t, b[1], call("log", size))), phase)
    power = g.mul(t, length, call("cos", phase)), g.mul(t, length, call("sin", phase))
    vanishes = g.both(g.apply("eq", t, size, 0), g.apply("eq", t, length, 0))
    return chosen(g, t, g.both(vanishes, g.apply("eq", t, b[1], 0)), (0, 0), power)


_PYTHON_COMPLEX: dict[np.ufunc, Rule] = {np.divide: _python_quotient, np.power: _python_power}
