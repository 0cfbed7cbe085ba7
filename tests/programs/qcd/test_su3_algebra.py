import numpy as np
import pytest
from scipy import linalg, stats

import canopy
from programs.qcd import su3
from tests.programs.qcd import dense
from tests.programs.qcd.whole_fields import GENERATORS, algebra_part, dagger

COUNT = 400
SPECTRA = [(1, 1, -2), (-1, -1, 2), (1, 1 + 1e-7, -2 - 1e-7), (1, 0, -1), (0.3, 0.9, -1.2)]


@pytest.fixture(params=[np.complex128, np.complex64])
def dtype(request):
    return request.param


async def apply(site, out, function, m):
    value = function(await site.read(m))
    if value.dtype != out.dtype:
        raise TypeError(f"It has become {value.dtype}.")
    site.write(out, value)


def compiled(function, matrices, dtype):
    job = canopy.Job(engine="compiled")
    m = job.grid(COUNT).from_numpy(matrices.astype(dtype))
    job.sweep(apply, m, function, m)
    return m.to_numpy()


def noise(seed=0):
    return dense.complex_noise(np.random.default_rng(seed), (COUNT, 3, 3))


def test_the_exponential_is_right_to_rounding_at_any_size_and_spectrum(dtype):
    v, eps = dense.random_su3(np.random.default_rng(1), (COUNT,)), np.finfo(dtype).eps
    v[: len(SPECTRA)] = np.eye(3)
    off_diagonal = ~np.eye(3, dtype=bool)
    for size in (0, 1e-25, 1e-15, 1e-8, 1e-3, 1, 30, 1000):
        phases = 1j * size * np.resize(SPECTRA, (COUNT, 1, 3))
        found = compiled(su3.exp, v * phases @ dagger(v), dtype)
        error = np.abs(found - np.eye(3) - v * np.expm1(phases) @ dagger(v))
        assert error.max() <= 20 * eps * max(size, 1), size
        assert error[:, off_diagonal].max() <= 20 * eps * size, size
    x = algebra_part(noise())
    np.testing.assert_allclose(compiled(su3.exp, x, dtype), linalg.expm(x), atol=40 * eps)


def test_the_algebra_is_that_of_gell_manns_matrices(dtype):
    def both(m):
        return su3.traceless_antihermitian(m) + 2 * su3.algebra(su3.components(m))

    expected = 3 * algebra_part(noise())
    np.testing.assert_allclose(
        compiled(both, noise(), dtype), expected, atol=40 * np.finfo(dtype).eps
    )
    np.testing.assert_allclose([su3.algebra(c) for c in np.eye(8)], GENERATORS, atol=1e-15)


def test_the_projection_is_the_polar_factor_and_is_covariant(dtype):
    m, tolerance = noise(), 2000 * np.finfo(dtype).eps
    polar = np.array([linalg.polar(x)[0] for x in m])
    found = compiled(su3.project, m, dtype)
    expected = polar / np.linalg.det(polar)[:, None, None] ** (1 / 3)
    np.testing.assert_allclose(found, expected, atol=tolerance)
    g, h = dense.random_su3(np.random.default_rng(2), (2, COUNT))
    turned = compiled(su3.project, g @ m @ h, dtype)
    np.testing.assert_allclose(turned, g @ found @ h, atol=tolerance)


def test_a_singular_matrix_is_projected_into_the_group_too():
    m = noise()
    m[0], m[1, 2], m[2, 1:] = 0, m[1, 0], 0
    found = compiled(su3.project, m, complex)
    assert np.abs(found @ dagger(found) - np.eye(3)).max() < 1e-13
    np.testing.assert_allclose(np.linalg.det(found), 1, atol=1e-13)


async def draw(site, out):
    site.write(out, su3.gaussian(site, out.dtype))


def test_gaussian_elements_have_independent_components_of_unit_variance(dtype, capsys):
    job = canopy.Job(engine="compiled")
    job.sweep(draw, out := job.grid(5000).field((3, 3), dtype))
    x = out.to_numpy()
    np.testing.assert_allclose(algebra_part(x), x, atol=1e-6)
    components = -2 * np.einsum("aij,nji->an", GENERATORS, x).real
    np.testing.assert_allclose(np.cov(components), np.eye(8), atol=0.07)
    assert stats.kstest(components.ravel(), "norm").pvalue > 1e-3
    assert not capsys.readouterr().err  # no notice of widening
