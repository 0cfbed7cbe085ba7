"""The graph's arithmetic as vector instructions, with NumPy's results in the corner cases."""

import functools
from typing import Any

import numpy as np

from canopy.backends.llvm import libraries, native, vector_math
from canopy.backends.llvm.builder import Function
from canopy.ir import primitives
from canopy.ir.operations import BOOL, F64, I64, U64, DType
from canopy.task import random

_INTRINSICS = {
    **{name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
    "abs": "fabs",
}
_FLOAT_COMPARISONS = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}
_LONG_AXIS = 64


def apply(code: Function, op: str, dtype: DType, *args: str) -> str:
    """`op` on arguments of type `dtype`."""
    vector, operands = code.vector(dtype), ", ".join(args)
    sign = "s" if dtype.kind == "i" else "u"
    if dtype.kind == "f":
        return _float(code, op, dtype, *args)
    if op in primitives.COMPARISONS:
        return code.let(f"icmp {sign * (op[0] == 'l')}{op} {vector} {operands}")
    if op in ("max", "min"):
        return code.intrinsic(sign + op, dtype, *args)
    if op in ("shl", "shr"):
        return _shift(code, op, dtype, *args)
    if op in ("floordiv", "mod"):
        return _divide(code, op, dtype, *args)
    return code.let(f"{op} {vector} {operands}")


def cast(code: Function, value: str, source: DType, target: DType) -> str:
    def convert(instruction: str, value: str, before: DType, after: DType) -> str:
        return code.let(f"{instruction} {code.vector(before)} {value} to {code.vector(after)}")

    grows = target.itemsize > source.itemsize or source.kind == "b"
    if target.kind == "f":
        by_kind = {"f": "fpext" if grows else "fptrunc", "i": "sitofp"}
        return convert(by_kind.get(source.kind, "uitofp"), value, source, target)
    if source.kind == "f":
        return _truncate(code, value, source, target)
    if grows:
        return convert("sext" if source.kind == "i" else "zext", value, source, target)
    return value if target.itemsize == source.itemsize else convert("trunc", value, source, target)


def _truncate(code: Function, value: str, source: DType, target: DType) -> str:
    """By the steps that NumPy's C takes, so that a value out of range gives the same int."""
    wide = I64 if target.itemsize == 8 or target == np.uint32 else np.dtype(np.int32)

    def signed(real: str) -> str:
        whole = code.let(f"fptosi {code.vector(source)} {real} to {code.vector(wide)}")
        return code.let(f"freeze {code.vector(wide)} {whole}")

    if target != U64:
        return cast(code, signed(value), wide, target)
    half = code.constant(2.0**63, source)
    rest = signed(_float(code, "sub", source, value, half))
    upper = apply(code, "xor", U64, rest, code.constant(1 << 63, U64))
    return code.select(
        code.vector(U64), _float(code, "le", source, half, value), upper, signed(value)
    )


def _float(code: Function, op: str, dtype: DType, *args: str) -> str:
    vector = code.vector(dtype)
    if op in _FLOAT_COMPARISONS:
        return code.let(f"fcmp {_FLOAT_COMPARISONS[op]} {vector} {', '.join(args)}")
    if op in _INTRINSICS:
        return code.intrinsic(_INTRINSICS[op], dtype, *args)
    if op in vector_math.FUNCTIONS:
        return vector_math.vectorized(code, (op, dtype, args[0]))[0]
    if op in primitives.LIBM:
        return libraries.real(code, primitives.LIBM[op], dtype, *args)
    if op == "hypot":
        return _hypot(code, dtype, *args)
    a, b = args
    if op in ("max", "min"):  # a NaN in either wins
        best = code.select(
            vector, code.let(f"fcmp {'ogt' if op == 'max' else 'olt'} {vector} {a}, {b}"), a, b
        )
        return code.select(vector, code.let(f"fcmp uno {vector} {a}, {a}"), a, best)
    return code.let(f"f{op} {vector} {a}, {b}")


def call(code: Function, function: Any, dtype: DType, *args: str) -> str:
    """What the task's own function gives. The C library's `hypot` rounds correctly, but slowly."""
    if function is np.hypot and native.has_fma():
        return _hypot(code, dtype, *args, corrected=True)
    return libraries.real(code, function, dtype, *args)


def _hypot(code: Function, dtype: DType, a: str, b: str, *, corrected: bool = False) -> str:
    """Scaled by a power of two where the squares would overflow or vanish."""
    do, number = functools.partial(_float, code), functools.partial(code.constant, dtype=dtype)
    exponent = np.finfo(dtype).maxexp
    a, b, vector = do("abs", dtype, a), do("abs", dtype, b), code.vector(dtype)
    is_infinite = apply(code, "or", BOOL, *(do("eq", dtype, x, number(np.inf)) for x in (a, b)))
    size = do("add", dtype, a, b)
    scale = back = number(1)
    for direction in (1, -1):
        limit = number(2.0 ** (direction * exponent * 3 // 8))
        beyond = do("lt", dtype, *(limit, size)[::direction])
        shift = direction * exponent * 3 // 4
        scale = code.select(vector, beyond, number(2.0**-shift), scale)
        back = code.select(vector, beyond, number(2.0**shift), back)
    a, b = do("mul", dtype, a, scale), do("mul", dtype, b, scale)
    squares = code.intrinsic("fmuladd", dtype, a, a, do("mul", dtype, b, b))
    length = do("sqrt", dtype, squares)
    length = do("mul", dtype, _corrected(code, dtype, a, b, length) if corrected else length, back)
    return code.select(vector, is_infinite, number(np.inf), length)  # even beside a NaN


def _corrected(code: Function, dtype: DType, a: str, b: str, length: str) -> str:
    """One Newton step on `length² - a² - b²`, which FMAs give with no cancellation."""
    vector = code.vector(dtype)

    def do(op: str, x: str, y: str) -> str:
        return _float(code, op, dtype, x, y)

    def square_less(x: str, y: str) -> str:
        return code.intrinsic("fma", dtype, x, x, code.let(f"fneg {vector} {y}"))

    is_less = do("lt", a, b)
    a, b = code.select(vector, is_less, b, a), code.select(vector, is_less, a, b)
    whole, larger = do("mul", length, length), do("mul", a, a)
    lost = do("sub", square_less(length, whole), square_less(a, larger))
    excess = do("sub", lost, square_less(b, do("sub", whole, larger)))
    better = do("sub", length, do("div", excess, do("add", length, length)))
    return code.select(vector, do("eq", length, "zeroinitializer"), length, better)


def _shift(code: Function, op: str, dtype: DType, value: str, count: str) -> str:
    vector, last = code.vector(dtype), code.constant(8 * dtype.itemsize - 1, dtype)
    if op == "shr" and dtype.kind == "i":
        return code.let(f"ashr {vector} {value}, {code.intrinsic('umin', dtype, count, last)}")
    shifted = code.let(f"{'shl' if op == 'shl' else 'lshr'} {vector} {value}, {count}")
    return code.select(
        vector, code.let(f"icmp ule {vector} {count}, {last}"), shifted, "zeroinitializer"
    )


def _divide(code: Function, op: str, dtype: DType, a: str, b: str) -> str:
    """Rounds down, and gives 0 for a division by 0, where the hardware would trap."""
    vector, zero, one = code.vector(dtype), "zeroinitializer", code.constant(1, dtype)
    do, mask = functools.partial(apply, code), np.dtype(bool)
    by_zero = do("eq", dtype, b, zero)
    if dtype.kind == "u":
        safe = code.select(vector, by_zero, one, b)
        result = code.let(f"{'urem' if op == 'mod' else 'udiv'} {vector} {a}, {safe}")
        return code.select(vector, by_zero, zero, result)
    trivial = do("or", mask, by_zero, do("eq", dtype, b, code.constant(-1, dtype)))
    safe = code.select(vector, trivial, one, b)
    quotient = code.let(f"sdiv {vector} {a}, {safe}")
    rest = do("sub", dtype, a, do("mul", dtype, quotient, safe))
    opposite = do("lt", dtype, do("xor", dtype, rest, b), zero)
    wraps = do("and", mask, opposite, do("ne", dtype, rest, zero))
    if op == "mod":
        return code.select(vector, wraps, do("add", dtype, rest, b), rest)
    quotient = code.select(vector, wraps, do("sub", dtype, quotient, one), quotient)
    return code.select(vector, trivial, do("mul", dtype, a, b), quotient)


def divide_by_constant(code: Function, op: str, dtype: DType, a: str, b: int) -> str:
    """For `b > 0`. LLVM turns the division into a multiplication."""
    vector, divisor = code.vector(dtype), code.constant(b, dtype)
    if b & (b - 1) == 0:
        if op == "mod":
            return code.let(f"and {vector} {a}, {code.constant(b - 1, dtype)}")
        return apply(code, "shr", dtype, a, code.constant(b.bit_length() - 1, dtype))
    if op != "mod" or b < _LONG_AXIS:
        return _divide(code, op, dtype, a, divisor)
    rest = code.variable(vector, a)  # as a rule it is an address, which needs no wrapping
    with code.when(code.any(code.let(f"icmp uge {vector} {a}, {divisor}")), rarely=True):
        rest.set(_divide(code, op, dtype, a, divisor))
    return rest.get()


class Word:
    """A vector of uint64 on which `random.block` can compute."""

    def __init__(self, code: Function, value: str) -> None:
        self._code, self.value = code, value

    def _apply(self, instruction: str, other: Any) -> "Word":
        code = self._code
        operand = other.value if isinstance(other, Word) else code.constant(other, U64)
        return Word(code, code.let(f"{instruction} {code.vector(U64)} {self.value}, {operand}"))

    def __mul__(self, other: Any) -> "Word":
        return self._apply("and", random.WORD)._apply("mul", other)  # a 32-bit product is cheaper

    __add__ = functools.partialmethod(_apply, "add")
    __and__ = functools.partialmethod(_apply, "and")
    __or__ = functools.partialmethod(_apply, "or")
    __xor__ = functools.partialmethod(_apply, "xor")
    __lshift__ = functools.partialmethod(_apply, "shl")
    __rshift__ = functools.partialmethod(_apply, "lshr")


def uniform(code: Function, words: tuple[Word, ...], half: int, dtype: DType) -> str:
    bits, scale = random.fraction_bits(words[2 * half], words[2 * half + 1], dtype)
    # Below 2**52 an integer is the fraction of a double, which is quicker than a conversion.
    biased = (bits | int(np.float64(2.0**52).view(np.int64))).value
    real = code.let(f"bitcast {code.vector(U64)} {biased} to {code.vector(F64)}")
    centred = _float(code, "sub", F64, real, code.constant(2.0**52 - 0.5, F64))
    result = _float(code, "mul", F64, centred, code.constant(scale, F64))
    return result if dtype == F64 else cast(code, result, F64, dtype)
