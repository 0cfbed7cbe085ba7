"""Real and complex numbers with one value in each lane, whose operators emit instructions."""

import contextlib
import functools
from collections.abc import Iterable, Iterator

import numpy as np

from canopy.backends.llvm import arithmetic
from canopy.backends.llvm.builder import Function
from canopy.ir.operations import BOOL, F64, I64, DType

EPSILON = float(np.finfo(F64).eps)

_I32 = np.dtype(np.int32)  # most processors convert only these from and to doubles
_DIGITS, _BIAS = 52, 1023


class Mask:
    """A truth value in each lane."""

    def __init__(self, code: Function, value: str) -> None:
        self.code, self.value = code, value

    def __and__(self, other: "Mask") -> "Mask":
        return Mask(self.code, arithmetic.apply(self.code, "and", BOOL, self.value, other.value))

    def __or__(self, other: "Mask") -> "Mask":
        return Mask(self.code, arithmetic.apply(self.code, "or", BOOL, self.value, other.value))

    def choose(self, yes: "Number | float", no: "Number | float") -> "Number":
        code = self.code
        a, b = (x if isinstance(x, Number) else Number.constant(code, x) for x in (yes, no))
        count = max(len(a.parts), len(b.parts))
        pairs = zip(a.padded(count), b.padded(count), strict=True)
        return a.like(*(code.select(a.kind, self.value, *pair) for pair in pairs))

    @contextlib.contextmanager
    def if_any(self) -> Iterator[None]:
        """Code that may be skipped, and so must leave every bit in the other lanes as it is."""
        with self.code.when(self.code.any(self.value)):
            yield


class Number:
    """A real part and perhaps an imaginary one. Comparisons and functions are for real numbers."""

    def __init__(self, code: Function, dtype: DType, *parts: str) -> None:
        self.code, self.dtype, self.parts, self.kind = code, dtype, parts, code.vector(dtype)

    @staticmethod
    def constant(code: Function, value: float, dtype: DType = F64) -> "Number":
        return Number(code, dtype, code.constant(value, dtype))

    def like(self, *parts: str) -> "Number":
        return Number(self.code, self.dtype, *parts)

    def padded(self, count: int) -> tuple[str, ...]:
        return self.parts + ("zeroinitializer",) * (count - len(self.parts))

    @property
    def is_complex(self) -> bool:
        return len(self.parts) == 2

    @property
    def real(self) -> "Number":
        return self.like(self.parts[0])

    @property
    def imag(self) -> "Number":
        return self.like(self.padded(2)[1])

    def conj(self) -> "Number":
        return self.like(self.parts[0], *(-self.imag).parts) if self.is_complex else self

    def __neg__(self) -> "Number":
        return self.like(*(self.code.let(f"fneg {self.kind} {x}") for x in self.parts))

    def __add__(self, other: "Number | float") -> "Number":
        a, b = self.parts, self._lifted(other).parts
        sums = [self._apply("add", x, y) for x, y in zip(a, b, strict=False)]
        return self.like(*sums, *a[len(sums) :], *b[len(sums) :])

    def __sub__(self, other: "Number | float") -> "Number":
        return self + -other

    def __mul__(self, other: "Number | float") -> "Number":
        other = self._lifted(other)
        if self.is_complex and other.is_complex:
            return (self.real * other).plus(self.imag, other.times_i())
        return self.like(*(self._apply("mul", x, y) for x in self.parts for y in other.parts))

    def __truediv__(self, other: "Number | float") -> "Number":
        other = self._lifted(other)
        if other.is_complex:  # scaled, so that its square neither overflows nor vanishes
            scale = other.size().normalizer()
            other = other * scale
            return self * scale * other.conj() / other.square()
        return self.like(*(self._apply("div", x, other.parts[0]) for x in self.parts))

    def plus(self, a: "Number", b: "Number | float") -> "Number":
        """`self + a * b`, by fused multiply-adds."""
        b = self._lifted(b)
        if a.is_complex and b.is_complex:
            return self.plus(a.real, b).plus(a.imag, b.times_i())
        factors = [(x, y) for x in a.parts for y in b.parts]
        terms = zip(factors, self.padded(len(factors)), strict=False)
        sums = [self.code.intrinsic("fmuladd", self.dtype, *pair, z) for pair, z in terms]
        return self.like(*sums, *self.parts[len(sums) :])

    def square(self) -> "Number":
        """Of its modulus."""
        total = self.real * self.real
        return total.plus(self.imag, self.imag) if self.is_complex else total

    def size(self) -> "Number":
        """|re| + |im|, which is within a factor √2 of the modulus."""
        sizes = (self.like(self._apply("abs", x)) for x in self.parts)
        return functools.reduce(Number.__add__, sizes)

    def sqrt(self) -> "Number":
        return self.like(self._apply("sqrt", *self.parts))

    def with_sign_of(self, other: "Number") -> "Number":
        return self.like(self._apply("copysign", *self.parts, *other.parts))

    def at_least(self, other: "Number | float") -> "Number":
        return (self < other).choose(other, self)

    def at_most(self, other: "Number | float") -> "Number":
        return (self > other).choose(other, self)

    def __lt__(self, other: "Number | float") -> Mask:
        return Mask(self.code, self._apply("lt", *self.parts, *self._lifted(other).parts))

    def __gt__(self, other: "Number | float") -> Mask:
        return self._lifted(other) < self

    def equals(self, other: "Number | float") -> Mask:
        return Mask(self.code, self._apply("eq", *self.parts, *self._lifted(other).parts))

    def exponent(self) -> "Number":
        """The floor of a double's binary logarithm, kept to where 2 ** ±that is normal."""
        code, ints = self.code, self.code.vector(I64)
        bits = code.let(f"bitcast {self.kind} {self.size().parts[0]} to {ints}")
        field = code.let(f"lshr {ints} {bits}, {code.constant(_DIGITS, I64)}")
        biased = self.like(
            arithmetic.cast(code, arithmetic.cast(code, field, I64, _I32), _I32, F64)
        )
        return (biased - _BIAS).at_least(1 - _BIAS).at_most(_BIAS - 1)

    def power_of_two(self) -> "Number":
        """For a whole double in the range of `exponent`."""
        code, ints = self.code, self.code.vector(I64)
        shifted = self + (_BIAS + 2.0**_DIGITS)  # which leaves the biased exponent in the low bits
        bits = code.let(f"bitcast {self.kind} {shifted.parts[0]} to {ints}")
        field = code.let(f"shl {ints} {bits}, {code.constant(_DIGITS, I64)}")
        return self.like(code.let(f"bitcast {ints} {field} to {self.kind}"))

    def normalizer(self) -> "Number":
        """The power of two that takes it near 1."""
        return (-self.exponent()).power_of_two()

    def times_i(self) -> "Number":
        return self.like(*(-self.imag).parts, self.parts[0])

    def _lifted(self, other: "Number | float") -> "Number":
        return other if isinstance(other, Number) else self.constant(self.code, other, self.dtype)

    def _apply(self, op: str, *args: str) -> str:
        return arithmetic.apply(self.code, op, self.dtype, *args)


class Cell:
    """A `Number` that may change in a loop or a branch. It keeps its first value's type."""

    def __init__(self, first: Number) -> None:
        self._first = first
        self._parts = [first.code.variable(first.kind, x) for x in first.parts]

    def get(self) -> Number:
        return self._first.like(*(part.get() for part in self._parts))

    def set(self, number: Number) -> None:
        for part, value in zip(self._parts, number.padded(len(self._parts)), strict=True):
            part.set(value)


def dot(pairs: Iterable[tuple[Number, Number]]) -> Number:
    """The sum of their products, written out."""
    (a, b), *rest = pairs
    return functools.reduce(lambda total, pair: total.plus(*pair), rest, a * b)
