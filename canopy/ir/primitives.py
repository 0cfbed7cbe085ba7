"""What an `Apply` can name: what each primitive computes, and the range of an integer result."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

Range = tuple[int, int]

COMPARISONS = {"lt": np.less, "le": np.less_equal, "eq": np.equal, "ne": np.not_equal}

QUICK = frozenset({"exp", "log", "sin", "cos", "hypot"})  # a back end may miss their last bits

# These have the C library's names.
LIBM: dict[str, Any] = {
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "cbrt": np.cbrt,
    "pow": np.power,
    "fmod": np.fmod,
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
}

ARITHMETIC: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "hypot": np.hypot,
    **LIBM,
}

NUMPY: dict[str, Any] = {
    **ARITHMETIC,
    **COMPARISONS,
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "copysign": np.copysign,
    "max": np.maximum,
    "min": np.minimum,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
}

COMMUTATIVE = frozenset({"add", "mul", "and", "or", "xor", "eq", "ne", "max", "min", "hypot"})

_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "max": max,
    "min": min,
    "floordiv": operator.floordiv,
    "shl": operator.lshift,
    "shr": operator.rshift,
}


@functools.cache
def int_range(dtype: np.dtype[Any]) -> Range:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def identity(dtype: np.dtype[Any], how: str) -> float:
    """The value that leaves a "sum", a "max" or a "min" as it is."""
    low, high = (-math.inf, math.inf) if dtype.kind == "f" else int_range(dtype)
    return {"sum": 0, "max": low, "min": high}[how]


def result_range(op: str, args: list[Range]) -> Range | None:
    """The range of the result if nothing overflows; None where it is not known."""
    if op == "select":
        return min(args[1][0], args[2][0]), max(args[1][1], args[2][1])
    if len(args) != 2:
        return None
    left, right = args
    if op == "mod":
        return (0, max(right[1] - 1, 0)) if right[0] >= 0 else None
    if op == "and":
        limits = [high for low, high in args if low >= 0]
        return (0, min(limits)) if limits else None
    if op in ("or", "xor"):
        top = max(left[1], right[1]).bit_length()
        return (0, (1 << top) - 1) if min(left[0], right[0]) >= 0 else None
    if op == "floordiv" and right[0] <= 0:
        return -max(map(abs, left)), max(map(abs, left))
    if op in ("shl", "shr") and not (right[0] >= 0 and right[1] < 64):
        return None
    if op not in _MONOTONIC:
        return None
    corners = list(itertools.starmap(_MONOTONIC[op], itertools.product(left, right)))
    return min(corners), max(corners)


def compare_ranges(op: str, left: Range, right: Range) -> bool | None:
    """The outcome of a comparison, if the ranges alone decide it."""
    if op in ("eq", "ne"):
        return op == "ne" if left[1] < right[0] or right[1] < left[0] else None
    holds = operator.lt if op == "lt" else operator.le
    best, worst = holds(left[0], right[1]), holds(left[1], right[0])
    return best if best == worst else None
