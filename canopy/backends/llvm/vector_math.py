"""exp, log, sin and cos on whole vectors, by argument reduction and a Taylor series.

They are good to a few units in the last place. Lanes outside the reduction's range go to NumPy,
and what a lane gets never depends on its neighbours.
"""

import functools
import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from canopy.backends.llvm import libraries, native
from canopy.backends.llvm.builder import Function
from canopy.ir.operations import DType

_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472")


class _Math:
    """Shorthand for arithmetic on vectors of one float type, and on their bits."""

    def __init__(self, code: Function, dtype: DType) -> None:
        self.code, self.dtype = code, dtype
        self.whole = np.dtype(f"i{dtype.itemsize}")
        self.floats, self.ints = code.vector(dtype), code.vector(self.whole)
        self.digits, self.bias = int(np.finfo(dtype).nmant), int(np.finfo(dtype).maxexp) - 1
        self.is_double = dtype.itemsize == 8

    def number(self, value: float | str) -> str:
        return value if isinstance(value, str) else self.code.constant(value, self.dtype)

    def op(self, name: str, a: float | str, b: float | str) -> str:
        return self.code.let(f"{name} {self.floats} {self.number(a)}, {self.number(b)}")

    def int_op(self, name: str, a: str, b: int | str) -> str:
        b = b if isinstance(b, str) else self.code.constant(b, self.whole)
        return self.code.let(f"{name} {self.ints} {a}, {b}")

    def fma(self, a: float | str, b: float | str, c: float | str) -> str:
        return self.code.intrinsic("fmuladd", self.dtype, *map(self.number, (a, b, c)))

    def bits(self, x: str) -> str:
        return self.code.let(f"bitcast {self.floats} {x} to {self.ints}")

    def from_bits(self, n: str) -> str:
        return self.code.let(f"bitcast {self.ints} {n} to {self.floats}")

    def series(self, x: str, coefficients: list[float]) -> str:
        total = self.number(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            total = self.fma(total, x, coefficient)
        return total

    def reduce(self, x: str, period: Fraction) -> tuple[str, str]:
        """`n` and `r` with `x = n * period + r`. Only the low bits of the integer `n` count."""
        rounder = 1.5 * 2.0**self.digits
        shifted = self.fma(x, float(1 / period), rounder)
        count = self.op("fsub", shifted, rounder)
        for piece in self.pieces(period):
            x = self.fma(count, -piece, x)
        return self.bits(shifted), x

    def pieces(self, value: Fraction) -> list[float]:
        """A sum for `value`, all positive so that -0 is reduced to -0.

        Without FMA each piece is short, so that its products are exact.
        """
        width = self.digits if native.has_fma() else self.digits // 2
        pieces = []
        for _ in range(3 if native.has_fma() else 5):
            unit = Fraction(2) ** (math.frexp(value)[1] - width)
            pieces.append(float(value // unit * unit))
            value -= Fraction(pieces[-1])
        return pieces

    def patched(self, name: str, x: str, result: str, in_range: str) -> str:
        code = self.code
        outside = code.let(f"xor {code.vector('i1')} {in_range}, splat (i1 1)")
        final = code.variable(self.floats, result)
        with code.when(code.any(outside), rarely=True):
            called = libraries.real(code, getattr(np, name), self.dtype, x)
            final.set(code.select(self.floats, outside, called, result))
        return final.get()

    def below(self, x: str, limit: float) -> str:
        return self.op("fcmp olt", self.code.intrinsic("fabs", self.dtype, x), limit)


def _exp(m: _Math, x: str) -> tuple[str, str]:
    count, rest = m.reduce(x, _LN2)
    scale = m.from_bits(m.int_op("shl", m.int_op("add", count, m.bias), m.digits))
    terms = [1 / math.factorial(n) for n in range(14 if m.is_double else 8)]
    result = m.op("fmul", m.series(rest, terms), scale)
    return result, m.below(x, (m.bias - 2) * float(_LN2))


def _log(m: _Math, x: str) -> tuple[str, str]:
    # x = 2**n * f with f within a factor √2 of 1, and log f = 2 atanh((f - 1) / (f + 1)).
    floor = int(m.dtype.type(math.sqrt(0.5)).view(m.whole))
    n = m.int_op("ashr", m.int_op("sub", m.bits(x), floor), m.digits)
    f = m.from_bits(m.int_op("sub", m.bits(x), m.int_op("shl", n, m.digits)))
    s = m.op("fdiv", m.op("fsub", f, 1), m.op("fadd", f, 1))
    terms = [2 / (2 * k + 1) for k in range(11 if m.is_double else 5)]
    log_f = m.op("fmul", s, m.series(m.op("fmul", s, s), terms))
    short = m.code.let(f"trunc {m.ints} {n} to {m.code.vector('i16')}")
    exponent = m.code.let(f"sitofp {m.code.vector('i16')} {short} to {m.floats}")
    is_normal = m.op("fcmp oge", x, float(np.finfo(m.dtype).tiny))
    in_range = m.code.let(f"and {m.code.vector('i1')} {is_normal}, {m.op('fcmp olt', x, math.inf)}")
    return m.fma(exponent, float(_LN2), log_f), in_range


def _wave(quarter_turns: int) -> Callable[[_Math, str], tuple[str, str]]:
    def function(m: _Math, x: str) -> tuple[str, str]:
        count, rest = m.reduce(x, _HALF_PI)
        count, square = m.int_op("add", count, quarter_turns), m.op("fmul", rest, rest)
        terms = [(-1) ** (n // 2) / math.factorial(n) for n in range(18 if m.is_double else 11)]
        sine, cosine = (
            m.op("fmul", rest, m.series(square, terms[1::2])),
            m.series(square, terms[::2]),
        )
        is_odd = m.int_op("icmp ne", m.int_op("and", count, 1), 0)
        sign = m.int_op("shl", m.int_op("and", count, 2), 8 * m.dtype.itemsize - 2)
        unsigned = m.bits(m.code.select(m.floats, is_odd, cosine, sine))
        result = m.from_bits(m.int_op("xor", unsigned, sign))
        return result, m.below(x, 2.0 ** (m.digits // 2))

    return function


# Each gives its value, and the lanes whose argument is in its range.
FUNCTIONS = {"exp": _exp, "log": _log, "sin": _wave(0), "cos": _wave(1)}


def vectorized(code: Function, *calls: tuple[str, DType, str]) -> list[str]:
    """Each call has a name, a type and an argument. Several go abreast."""
    own = [(name, _Math(code, dtype), x) for name, dtype, x in calls]
    found = code.abreast(functools.partial(FUNCTIONS[name], m, x) for name, m, x in own)
    for (_, m, _), (value, _) in zip(own[1:], found[1:], strict=True):
        code.pin(m.floats, value)  # before the first one's branch
    return [m.patched(name, x, *y) for (name, m, x), y in zip(own, found, strict=True)]
