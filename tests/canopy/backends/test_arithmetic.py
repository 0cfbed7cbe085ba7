"""Each ufunc and conversion in machine code against NumPy, on all pairs of corner values."""

import itertools
import operator

import numpy as np
import pytest

from canopy.tracing.rules.complex_ufuncs import COMPLEX
from canopy.tracing.rules.real_ufuncs import REAL
from tests.canopy.tracing.harness import evaluate

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float32, np.float64]
COMPLEXES = [np.complex64, np.complex128]
TYPES = [np.bool_, *INTEGERS, *FLOATS, *COMPLEXES]
UFUNCS = [x for x in REAL if isinstance(x, np.ufunc)]


def corners(dtype):
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.array([False, True])
    if kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).bits
        negative = [low, low + 1, -7, -2, -1] if low else []
        return np.array([*negative, 0, 1, 2, 3, 7, bits - 1, bits, high - 1, high], dtype)
    if kind == "c":
        parts = [-2.5, -1, 0, 0.3, 1]
        return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)
    info = np.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        0.1,
        0.5,
        1,
        1.5,
        2.5,
        3,
        1e10,
        info.max,
        np.inf,
    ]
    return np.array([np.nan, *sizes, *(-x for x in sizes)], dtype)


def pairs(first, second):
    return [x.ravel() for x in np.meshgrid(first, second)]


def has_loop(ufunc, dtype):
    """Whether NumPy runs `ufunc` on this type without going to half precision."""
    try:
        loop = ufunc.resolve_dtypes((np.dtype(dtype),) * ufunc.nin + (None,))
    except TypeError:
        return False
    return np.float16 not in loop


def calling(ufunc):
    return lambda a, b: ufunc(*(a, b)[: ufunc.nin])


def check(functions, *arrays, names=None):
    results = evaluate(functions, *arrays)
    for name, (computed, expected) in zip(names or functions, results, strict=True):
        if expected.dtype.kind in "fc":
            info, is_complex = np.finfo(expected.dtype), expected.dtype.kind == "c"
            tolerance = {"rtol": 16 * info.eps, "atol": info.smallest_subnormal}
            if is_complex:  # NumPy's infinities and NaNs are its own
                computed, expected = (x[np.isfinite(expected)] for x in (computed, expected))
            np.testing.assert_allclose(computed, expected, **tolerance, err_msg=str(name))
        else:
            np.testing.assert_array_equal(computed, expected, err_msg=str(name))


@pytest.mark.parametrize("dtype", TYPES)
def test_ufuncs(dtype):
    kind = np.dtype(dtype).kind
    left_out = {"f": [], "c": []}.get(kind, [np.fmod, np.reciprocal, np.power])
    ufuncs = [x for x in (COMPLEX if kind == "c" else UFUNCS) if has_loop(x, dtype)]
    ufuncs = [x for x in ufuncs if x not in left_out]
    a, b = pairs(corners(dtype), corners(dtype))
    kept = (a != -np.inf) | (b != 0.5)  # NumPy's scalars and arrays differ on this power
    check([calling(x) for x in ufuncs], a[kept], b[kept], names=ufuncs)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64])
def test_integer_powers_wrap(dtype):
    values = corners(dtype)
    check([np.power], *pairs(values, values[values >= 0]))


def with_constant(function, constant):
    return [lambda a: function(a, constant), lambda a: function(constant, a)]


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.uint64, *FLOATS])
def test_constants_fold_to_the_same_values(dtype):
    functions = [operator.add, operator.sub, operator.floordiv, operator.mod, operator.truediv]
    functions += [operator.lt, operator.ge, operator.eq, np.maximum, np.minimum]
    if dtype in INTEGERS:
        functions += [operator.mul, operator.and_, operator.xor, operator.lshift, operator.rshift]
    constants = [1, 3, 4] + [0] * (dtype in INTEGERS) + [-1, -4] * (np.dtype(dtype).kind != "u")
    cases = list(itertools.product(functions, constants))
    folded = [function for case in cases for function in with_constant(*case)]
    check(folded, corners(dtype), names=[case for case in cases for _ in range(2)])


def test_known_ranges_decide_no_comparison_wrongly():
    functions = [
        lambda a, b: a % 5 < 4,
        lambda a, b: (a & 6) + (b & 1) == 7,
        lambda a, b: (a & 127) + (b & 127) >= 0,
        lambda a, b: a // (b & 3) <= 126,
        lambda a, b: int(a) // int(b | 1) < 128,
        lambda a, b: (a & 15) << (b & 7) >= 0,
        lambda a, b: a % (b & 3) > 1,
        lambda a, b: np.uint8(a) > 127,
        lambda a, b: (a & 3) ^ (b & 4) != 7,
        lambda a, b: np.where(a > 0, b & 1, -(b & 1)) < 0,
    ]
    check(functions, *pairs(corners(np.int8), corners(np.int8)))


def converting(target):
    return lambda a: a.astype(target)


@pytest.mark.parametrize("source", TYPES)
def test_conversions(source):
    kind, values = np.dtype(source).kind, corners(source)
    exact = {"f": [np.bool_, *FLOATS, *COMPLEXES], "c": [np.bool_, *COMPLEXES]}.get(kind, TYPES)
    check([converting(target) for target in exact], values, names=exact)
    if kind == "f":
        check(list(map(converting, INTEGERS)), values[(values > -1) & (values < 100)])
        check(list(map(converting, INTEGERS[::2])), values[abs(values) < 100])


def promoting(other):
    return lambda a: (a + other) * other


@pytest.mark.parametrize("dtype", TYPES)
def test_promotion(dtype):
    others = [True, 3, 1.5, *(kind(3) for kind in TYPES), np.arange(2, dtype=np.int16)]
    values = corners(dtype)
    check(list(map(promoting, others)), values[abs(values) < 100], names=others)
