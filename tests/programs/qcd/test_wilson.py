import numpy as np
import pytest

import canopy
from programs.common.stopping import Stop
from programs.qcd import even_odd, wilson
from tests.programs.qcd import dense

LATTICE = (4, 2, 2, 6)


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def hop(links, psi, dagger=False, engine="compiled"):
    job = canopy.Job(nodes=4, engine=engine)
    grid = job.grid(links.shape[:4])
    out = grid.field((4, 3), psi.dtype)
    job.sweep(wilson.hop, grid.from_numpy(links), grid.from_numpy(psi), out, dagger)
    return out.to_numpy(), job.report()


@pytest.mark.parametrize("engine", ["actors", "compiled"])
def test_the_hopping_term_is_the_dense_matrix_and_costs_1320_flops(rng, engine):
    links, psi = dense.random_su3(rng, (*LATTICE, 4)), dense.complex_noise(rng, (*LATTICE, 4, 3))
    result, report = hop(links, psi, engine=engine)
    np.testing.assert_allclose(
        result.ravel(), dense.hopping_matrix(links) @ psi.ravel(), atol=1e-13
    )
    assert report.flops == 1320 * np.prod(LATTICE)


def test_gauge_covariance(rng):
    links, psi = dense.random_su3(rng, (*LATTICE, 4)), dense.complex_noise(rng, (*LATTICE, 4, 3))
    g = dense.random_su3(rng, LATTICE)
    g_ahead = np.stack([np.roll(g, -1, mu) for mu in range(4)], axis=4)
    rotated = g[..., None, :, :] @ links @ g_ahead.conj().mT
    np.testing.assert_allclose(hop(rotated, psi @ g.mT)[0], hop(links, psi)[0] @ g.mT, atol=1e-12)


def test_gamma5_hermiticity(rng):
    links = dense.random_su3(rng, (*LATTICE, 4))
    phi, psi = dense.complex_noise(rng, (2, *LATTICE, 4, 3))
    adjoint = dense.GAMMA5 @ hop(links, dense.GAMMA5 @ phi)[0]
    assert np.vdot(phi, hop(links, psi)[0]) == pytest.approx(np.vdot(adjoint, psi), rel=1e-12)
    np.testing.assert_allclose(hop(links, phi, dagger=True)[0], adjoint, atol=1e-13)


def test_single_precision_is_never_widened():
    job = canopy.Job()
    grid = job.grid(LATTICE)
    links, psi, out = (grid.field(shape, np.complex64) for shape in ((4, 3, 3), (4, 3), (4, 3)))
    assert "float64" not in job.graph(wilson.hop, links, psi, out)


def test_the_free_propagator_is_the_inverse_in_momentum_space(rng):
    lattice, kappa = (4, 4, 6, 8), 0.11
    job = canopy.Job(nodes=6, engine="compiled")
    links = job.grid(lattice).from_numpy(np.broadcast_to(np.eye(3) + 0j, (*lattice, 4, 3, 3)))
    operator = wilson.Wilson(job, links, kappa)
    psi, eta, source = operator.spinor(), operator.spinor(), dense.complex_noise(rng, (4, 3))
    operator.set_point(eta, (0, 0, 0, 0), source)
    even_odd.Solver(operator, Stop(1e-12, 500))(psi, eta, lambda done: None)

    momenta = np.meshgrid(*(2 * np.pi * np.fft.fftfreq(n) for n in lattice), indexing="ij")
    in_momentum = np.eye(4) - 2 * kappa * sum(
        np.multiply.outer(np.cos(p), np.eye(4)) - 1j * np.multiply.outer(np.sin(p), gamma)
        for p, gamma in zip(momenta, dense.GAMMA, strict=True)
    )
    expected = np.fft.ifftn(np.linalg.inv(in_momentum) @ source, axes=range(4))
    np.testing.assert_allclose(psi.to_numpy(), expected, atol=1e-11)
