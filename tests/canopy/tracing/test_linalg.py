"""Compiled `det`, `inv` and `solve` are as accurate as NumPy's, and fail where NumPy's do."""

import itertools

import numpy as np
import pytest

from tests.canopy.tracing.harness import Run, evaluate, sample

FUNCTIONS = [lambda a, b: np.linalg.det(a), lambda a, b: np.linalg.inv(a), np.linalg.solve]


def assert_near(a, b, tolerance, functions=FUNCTIONS):
    for computed, expected in evaluate(functions, a, b):
        errors, sizes = (abs(x).reshape(len(a), -1).max(1) for x in (computed - expected, expected))
        assert np.all(errors <= tolerance * sizes)


@pytest.mark.parametrize(
    ("dtype", "size", "shift", "tolerance"),
    [
        ("f8", 3, 1e-8, 1e-6),
        ("f8", 4, 1e-6, 1e-8),
        ("c16", 3, 1e-6, 1e-8),
        ("f4", 4, 1e-2, 2e-7),
        ("c8", 2, 1e-3, 2e-7),
    ],
)
def test_the_error_grows_only_as_the_condition_number(dtype, size, shift, tolerance):
    v = sample(dtype, (size,), grid=(64,))
    a = v[:, :, None] * v[:, None].conj() + shift * np.eye(size)
    assert_near(a.astype(dtype), v, tolerance)


def test_each_site_picks_its_own_pivots():
    a = np.array([np.diag([1.0, 2, 3, 4])[list(x)] for x in itertools.permutations(range(4))])
    assert_near(a + 1e-18, sample(float, (4, 2), grid=(24,)), 1e-14)


@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e10), ("c8", 1e-14), ("f8", 1e150), ("f8", [[1e-30], [1], [1e30]])]
)
def test_scale_does_not_matter(dtype, scale):
    a = (sample(dtype, (3, 3), grid=(16,)) * scale).astype(dtype)
    assert_near(a, sample(dtype, (3,), grid=(16,)), 1e-6, FUNCTIONS[1:])


def test_stacks_broadcast_and_types_promote():
    a, b = sample("f4", (2, 1, 2, 2), grid=(8,)), sample("c16", (3, 2, 1), grid=(8,))
    assert_near(a, b, 1e-6, [*FUNCTIONS, lambda a, b: np.linalg.solve(a, b[0, :, 0])])


def test_constants_may_be_mixed_in():
    functions = [
        lambda a, b: np.linalg.solve(np.array([[0, 2], [1, 1j]]), b),
        lambda a, b: np.linalg.solve(a, [1, 0]),
        lambda a, b: np.linalg.inv(np.array([[0, 1, 0], [b[0], 0, 0], [0, 3, b[1]]])),
        lambda a, b: np.linalg.det(np.array([[0, b[0], 1], [0, 1, b[1]], [2, 0, 0]])),
    ]
    assert_near(sample(float, (2, 2), grid=(8,)), sample(float, (2,), grid=(8,)), 1e-12, functions)


def test_a_singular_matrix_has_a_determinant_of_zero():
    a = np.array([np.zeros((3, 3)), np.full((3, 3), 0.1), np.diag([1.0, 0, 1])])
    ((computed, _),) = evaluate([np.linalg.det], a)
    assert not computed.any()


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_matrix_that_numpy_finds_singular_raises_its_error(size, dtype):
    async def invert(site, a):
        site.write(a, np.linalg.inv(await site.read(a)))

    left = sample(int, (size, size - 1), grid=(40,))
    right = sample(int, (size - 1, size), seed=1, grid=(40,))
    candidates = np.array([np.full((size, size), 0.1), *(left @ right)], dtype)
    matrices = np.tile(np.eye(size, dtype=dtype), (100, 1, 1))
    run = Run("compiled", matrices, grid=(100,))
    run.sweep(invert)
    singular = [a for a in candidates if np.linalg.slogdet(a).sign == 0]
    assert singular
    for matrices[37] in singular:
        run.fields[0].assign(matrices)
        with pytest.raises(np.linalg.LinAlgError):
            run.sweep(invert)
