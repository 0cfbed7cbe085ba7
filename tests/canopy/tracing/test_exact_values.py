"""Where a last bit, an overflow on the way or the sign of a zero decides what a task gives."""

import platform

import numpy as np
import pytest

from tests.canopy.backends.test_arithmetic import INTEGERS, corners
from tests.canopy.tracing import edges
from tests.canopy.tracing.harness import Run, evaluate, sample
from tests.canopy.tracing.test_numpy import expressions


def evaluated(text, a, b):
    texts = expressions(text)
    return zip(texts, evaluate(list(map(edges.function_of, texts)), a, b), strict=True)


def assert_equal(text, a, b):
    for text_of_one, (computed, expected) in evaluated(text, a, b):
        np.testing.assert_array_equal(computed, expected, err_msg=text_of_one)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "text",
    [
        "math.log(a, b); math.log(a, 10); math.log(1000, b); math.log(int(a % 2**31) + 1, 2)",
        "math.log(a) / math.log(b); np.log(a) / np.log(b); math.log(a) / math.log(10)",
        "np.floor(np.log(a) * (1 / np.log(b))); np.floor(np.exp(np.log(a) / 2)); np.log(a) > 1",
        "np.log10(a); np.log2(a); np.cbrt(a); math.cbrt(a); a ** (1 / 3); np.power(a, 1 / b)",
    ],
)
def test_logarithms_and_roots_of_exact_powers(text, dtype):
    powers = [(base**n, base) for base in range(2, 30) for n in range(1, 20)]
    assert_equal(text, *np.array(powers, dtype).T)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_ties_of_waves_and_lengths(dtype):
    a, b = (x.ravel().astype(dtype) for x in np.mgrid[-50:51, 0:51])
    assert_equal(
        """
        np.sin(a * np.pi / 6) >= 0.5; int(2 * math.cos(a * math.pi / 3)); np.exp(np.log(b)) == b
        np.hypot(a / 50, b / 50) <= 1; abs(complex(a, b) / 50) < 1; math.hypot(a / 10, b / 10) > 5
        """,
        a,
        b,
    )


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_long_sums_round_as_numpys(dtype):
    a = sample(dtype, (300,), grid=(8,))
    assert_equal(
        "a[:7].sum(); a[:10].sum(); a[::7].sum(); a.sum(); a[:48].reshape(4, 12).sum(1); "
        "a[:48].reshape(12, 4).sum(0); a[:18].reshape(3, 6).sum(); a[:16].mean()",
        a,
        a,
    )


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_a_squared_length_that_overflows_is_infinite_beside_a_nan(dtype):
    a = np.array([800 + 1j, -800 + 2j, 900 - 1j, 1e30 + 1j], dtype)
    text = "1 / (1 + abs(np.exp(a) * b) ** 2); abs(np.cosh(a) * b) ** 2 > 4"
    assert_equal(text, a, a)


def test_whole_lengths_in_three_dimensions():
    a, b = (x.ravel() for x in np.mgrid[0.0:40, 0:40])
    assert_equal(
        "math.hypot(a, b, 6); math.dist((a, b, 1), (0, 1, 3)); math.hypot(a, b, 2, 4)", a, b
    )


@pytest.mark.parametrize(
    "text",
    [
        "np.sqrt(1 - b); np.sqrt(-(a + 0j)); np.sqrt(np.conj(a + 0j)); np.sqrt((a + 0j).conj())",
        "np.log(-1 * b); np.log(b * a + 1); np.log((-1j * a) ** 2); np.log(b / -2)",
        "(a * np.array([-1 - 0j, -(1 + 0j)])) ** 0.5; (-b + 0) ** 1.5",
        "cmath.sqrt(complex(a, -0.0)); cmath.sqrt((-1j * float(a)) ** 2); cmath.phase(-complex(a))",
        "np.angle(np.outer([a, b], [b, -1])); np.angle(np.sum([-b])); np.angle(-np.exp(0j * a))",
        "np.arctan2(0 * a, -1)",
        "math.copysign(1, 0 * a)",
        "np.signbit(-a + 0); np.signbit(a % -1); np.signbit(a // 4); np.signbit(np.sin(-0.0 * a))",
        "np.isnan(0 * (1 / a)); np.fmax(0 / a * 0, -1)",
        "np.tanh(1 / (0 - a))",
    ],
)
def test_the_sign_of_a_zero_picks_the_side_of_a_cut(text):
    a = np.array([-4.0, -1, 0, 2, 9])
    for text_of_one, (computed, expected) in evaluated(text, a, a + 0j):
        np.testing.assert_allclose(computed, expected, atol=1e-14, err_msg=text_of_one)


def test_a_stored_difference_keeps_its_side_of_the_cut():
    async def subtract(site, z):
        site.write(z, 1 - await site.read(z))

    run = Run("compiled", np.full(4, 5 + 0j), grid=(4,))
    run.sweep(subtract)
    assert np.all(np.sqrt(run.arrays()[0]) == 2j)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_a_determinant_does_not_overflow_on_the_way(dtype):
    rng = np.random.default_rng(0)
    sizes = [(1e200, 1e200, 1e200, 1e-300), (1e-200, 1e-200, 1e150, 1e250), (1e300, 1e300, 0, 1)]
    diagonals = np.array([rng.permutation(x) for x in sizes for _ in range(24)], dtype)
    ((_, (computed, expected)),) = evaluated("np.linalg.det(np.diag(a))", diagonals, diagonals)
    np.testing.assert_allclose(computed, expected, rtol=1e-12)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="C leaves these to the processor")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats_beyond_an_integer_type(dtype):
    sizes = [0.9, 2.5, 200, 7e4, 2.0**31, 3e9, 2.0**32, 1e15, 2.0**63, 1e19, 2.0**64, 1e30, np.inf]
    a = edges.signed(sizes, dtype)
    assert_equal("; ".join(f"a.astype(np.{x.__name__})" for x in INTEGERS), a, a)


@pytest.mark.parametrize("dtype", ["i8", "u8", "i4"])
def test_functions_of_the_largest_integers(dtype):
    a = corners(dtype)[corners(dtype) > 1]
    text = "math.log(a, 2); math.log2(a); math.sqrt(a); np.cbrt(a); np.log10(a); a / b"
    assert_equal(text + "; np.float32(a); math.fmod(a, b); np.sign(a); a // 0.5", a, a[::-1])
