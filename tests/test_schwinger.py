"""The manual's Schwinger model, against a dense matrix."""

import runpy

import numpy as np
import pytest

import canopy
from tests.canopy.common import noise
from tests.launching import ROOT

SOURCE = (ROOT / "docs/guide/schwinger.md").read_text().split("```")[1].removeprefix("python\n")
SHAPE, BETA, MASS = (3, 4), 1.7, 0.3
SIGMA = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]])


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    (path := tmp_path_factory.mktemp("schwinger") / "schwinger.py").write_text(SOURCE)
    return runpy.run_path(str(path))


def action(theta, phi):
    d, gauge = np.zeros((*SHAPE, 2) * 2, complex), 0
    for x, t in np.ndindex(SHAPE):
        here, right, up = (x, t), ((x + 1) % SHAPE[0], t), (x, (t + 1) % SHAPE[1])
        gauge += 1 - np.cos(theta[here][0] + theta[right][1] - theta[up][0] - theta[here][1])
        d[*here, :, *here] += (MASS + 2) * np.eye(2)
        for mu, there in enumerate([right, up]):
            link = np.exp(1j * theta[here][mu]) * (-1 if mu and not there[1] else 1)
            d[*here, :, *there] -= (np.eye(2) - SIGMA[mu]) * link / 2
            d[*there, :, *here] -= (np.eye(2) + SIGMA[mu]) / link / 2
    eta = np.linalg.solve(d.reshape(phi.size, -1), phi.ravel())
    return BETA * gauge + np.vdot(eta, eta).real


def test_it_takes_under_100_lines():
    assert len(SOURCE.splitlines()) < 100


def test_its_energy_is_the_action_and_its_force_the_derivative(program):
    model = program["Model"](canopy.Job(engine="compiled").grid(SHAPE), BETA, MASS, None)
    theta, phi = noise((*SHAPE, 2)), noise((*SHAPE, 2), complex, 1)
    model.theta.assign(theta)
    model.phi.assign(phi)
    model.move(0.0)
    assert model.energy() == pytest.approx(action(theta, phi), rel=1e-10)
    steps = 1e-5 * np.eye(theta.size).reshape(-1, *theta.shape)
    slopes = [(action(theta + h, phi) - action(theta - h, phi)) / 2e-5 for h in steps]
    force = np.stack([model.force(0), model.force(1)]).to_numpy()
    np.testing.assert_allclose(-force.ravel(), slopes, atol=1e-7)
