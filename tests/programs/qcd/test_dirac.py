import re
from typing import Any, NamedTuple

import numpy as np
import pytest

import canopy
from programs.qcd import boundaries, clover, dirac, staggered, wilson
from programs.qcd.gammas import SIGMA
from programs.qcd.links import PLANES
from tests.programs.qcd import dense, dense_quarks

LATTICE = (4, 2, 4, 4)
PHASES = (np.exp(0.7j), -1, 0, np.exp(-2j))
COORDS = np.moveaxis(np.indices(LATTICE), 0, -1)
LINKS = dense.random_su3(np.random.default_rng(1), (*LATTICE, 4))
FREE = np.broadcast_to(np.eye(3) + 0j, LINKS.shape)


class Kind(NamedTuple):
    operator: Any
    parameters: dict[str, float]
    dense: Any
    flops: int

    def on(self, links, job=None, **options):
        job = job or canopy.Job(nodes=4, engine="compiled")
        field = job.grid(links.shape[:4]).from_numpy(links)
        return self.operator(job, field, **{**self.parameters, "phases": PHASES, **options})

    def noise(self, lattice=LATTICE, seed=2):
        return dense.complex_noise(np.random.default_rng(seed), lattice + self.operator.shape)


WILSON = Kind(dirac.WilsonOperator, {"kappa": 0.13}, dense_quarks.wilson, 1320 + 48)
CLOVER = Kind(dirac.CloverOperator, {"kappa": 0.13, "c_sw": 1.7}, dense_quarks.clover, 1320 + 528)
STAGGERED = Kind(dirac.StaggeredOperator, {"mass": 0.2}, dense_quarks.staggered, 570 + 12)


@pytest.fixture(params=[WILSON, CLOVER, STAGGERED], ids=["wilson", "clover", "staggered"])
def kind(request):
    return request.param


def applied(operator, psi, method="__call__"):
    out = operator.field()
    getattr(operator, method)(out, operator.grid.from_numpy(psi))
    return out.to_numpy()


def assert_close(found, expected, tolerance=1e-12):
    np.testing.assert_allclose(found, np.reshape(expected, found.shape), atol=tolerance, rtol=0)


@pytest.mark.parametrize(("engine", "lattice"), [("compiled", LATTICE), ("actors", (2, 2, 2, 4))])
def test_an_operator_is_its_dense_matrix(kind, engine, lattice):
    links, psi = LINKS[tuple(map(slice, lattice))], kind.noise(lattice)
    operator = kind.on(links, canopy.Job(nodes=4, engine=engine))
    matrix = kind.dense(links, PHASES, **kind.parameters)
    assert_close(applied(operator, psi), matrix @ psi.ravel())
    assert_close(applied(operator, psi, "adjoint"), matrix.conj().T @ psi.ravel())
    assert_close(applied(operator, psi, "normal"), matrix.conj().T @ (matrix @ psi.ravel()))


def test_gauge_covariance(kind):
    g, psi = dense.random_su3(np.random.default_rng(3), LATTICE), kind.noise()
    rotated = kind.on(dense_quarks.transformed(LINKS, g))

    def rotate(psi):
        return np.einsum("xyztij,xyzt...j->xyzt...i", g, psi)

    assert_close(applied(rotated, rotate(psi)), rotate(applied(kind.on(LINKS), psi)))


def test_gamma5_or_epsilon_hermiticity(kind):
    def flip(psi):
        return (-1) ** COORDS.sum(-1)[..., None] * psi if kind is STAGGERED else dense.GAMMA5 @ psi

    operator, phi, psi = kind.on(LINKS), kind.noise(seed=4), kind.noise()
    adjoint = flip(applied(operator, flip(phi)))
    assert np.vdot(phi, applied(operator, psi)) == pytest.approx(np.vdot(adjoint, psi), rel=1e-12)
    assert_close(applied(operator, phi, "adjoint"), adjoint)


def test_a_plane_wave_takes_its_momentum_from_the_twist(kind):
    angles = np.array([0.7, 0, -2, np.pi])
    p = (2 * np.pi * np.array([1, 1, -1, 0]) + angles) / LATTICE
    psi = np.multiply.outer(np.exp(1j * COORDS @ p), kind.noise(()))
    if kind is STAGGERED:
        eta = (-1) ** (COORDS.cumsum(-1) - COORDS)
        expected = (kind.parameters["mass"] + 1j * eta @ np.sin(p))[..., None] * psi
    else:
        mass = 1 / (2 * kind.parameters["kappa"]) - 4
        slash = np.tensordot(np.sin(p), dense.GAMMA, 1)
        expected = (mass + sum(1 - np.cos(p))) * psi + 1j * slash @ psi
    assert_close(applied(kind.on(FREE, phases=np.exp(1j * angles)), psi), expected)


@pytest.mark.parametrize(("mu", "nu"), PLANES)
def test_the_clover_term_in_a_constant_field_is_paulis(mu, nu):
    """With Fμν = iB, it is −σμν sin(B)/2 on every slice, whatever the quarks' boundary."""
    b = 2 * np.pi / (LATTICE[mu] * LATTICE[nu]) * np.array([1, 1, -2])
    angles = np.zeros((*LATTICE, 4))
    angles[..., nu] = COORDS[..., mu]
    angles[..., mu] = -LATTICE[mu] * COORDS[..., nu] * (COORDS[..., mu] == LATTICE[mu] - 1)
    links, psi = np.exp(1j * angles[..., None] * b)[..., None] * np.eye(3), CLOVER.noise()
    term = applied(CLOVER.on(links), psi) - applied(WILSON.on(links), psi)
    assert_close(term, -CLOVER.parameters["c_sw"] / 2 * (SIGMA[mu, nu] @ psi) * np.sin(b))


def test_single_precision_agrees_and_is_never_widened(kind, monkeypatch):
    graphs, sweep = [], canopy.Job.sweep

    def watched(job, *args):
        graphs.append(job.graph(*args))
        sweep(job, *args)

    psi = kind.noise()
    expected = applied(kind.on(LINKS), psi)
    narrowed = applied(kind.on(LINKS, dtype=np.complex64), psi.astype(np.complex64))
    monkeypatch.setattr(canopy.Job, "sweep", watched)
    numpy_doubles = {name: np.float64(value) for name, value in kind.parameters.items()}
    single = applied(kind.on(LINKS.astype(np.complex64), **numpy_doubles), psi.astype(np.complex64))
    for found in (narrowed, single):
        assert found.dtype == np.complex64
        assert_close(found, expected, 1e-5)
    assert graphs
    assert not re.search(r"float64(?! = param)", "".join(graphs))  # a Python float may come in


def test_one_sweep_has_the_least_flops_and_is_predicted(kind):
    reports = []
    for predict in (False, True):
        operator = kind.on(LINKS, canopy.Job(nodes=4, predict=predict))
        operator.job.reset_report()
        operator(operator.field(), operator.field())
        report = operator.job.report()
        assert (report.sweeps, report.flops) == (1, kind.flops * np.prod(LATTICE))
        reports.append((report.bytes, report.transfers, report.emulated_seconds))
    assert reports[0] == reports[1]


@pytest.mark.parametrize("method", ["__call__", "normal"])
def test_out_may_be_psi(method):
    operator, values = STAGGERED.on(LINKS), STAGGERED.noise()
    psi = operator.grid.from_numpy(values)
    getattr(operator, method)(psi, psi)
    assert_close(psi.to_numpy(), applied(operator, values, method))


def test_the_links_are_left_alone_and_taken_up_by_update(kind):
    job, psi = canopy.Job(nodes=4), kind.noise()
    links = job.grid(LATTICE).from_numpy(FREE)
    operator = kind.operator(job, links, **kind.parameters, phases=PHASES)
    np.testing.assert_array_equal(links.to_numpy(), FREE)
    links.assign(LINKS)
    assert_close(applied(operator, psi), applied(kind.on(FREE), psi))
    operator.update()
    assert_close(applied(operator, psi), applied(kind.on(LINKS), psi))


def test_a_task_of_ones_own_calls_the_pieces():
    async def pieces(site, out, links, phased, psi):
        pauli = clover.times(await clover.term(site, links), await site.read(psi))
        site.write(out[:4], 1.7 * pauli - await wilson.hopping(site, phased, psi, 1) / 2)
        site.write(out[4], await staggered.hopping(site, phased, psi[0]) / 2)

    job, psi = canopy.Job(engine="compiled"), CLOVER.noise()
    grid = job.grid(LATTICE)
    out, links, phased = grid.field((5, 3), complex), grid.from_numpy(LINKS), grid.from_numpy(LINKS)
    boundaries.impose(job, phased, PHASES)
    job.sweep(pieces, out, links, phased, grid.from_numpy(psi))
    assert_close(out[:4].to_numpy(), applied(CLOVER.on(LINKS, kappa=0.5), psi) - psi)
    assert_close(out[4].to_numpy(), applied(STAGGERED.on(LINKS, mass=0), psi[..., 0, :]))


@pytest.mark.parametrize(
    ("kind", "links", "options", "message"),
    [
        (WILSON, LINKS, {"kappa": 0}, "kappa must be a positive number"),
        (WILSON, LINKS, {"kappa": np.nan}, "kappa must be a finite real number"),
        (CLOVER, LINKS, {"c_sw": "1"}, "c_sw must be a finite real number"),
        (STAGGERED, LINKS, {"mass": 1j}, "mass must be a finite real number"),
        (STAGGERED, LINKS[:3], {}, "needs even extents, not 3x2x4x4"),
        (WILSON, LINKS, {"phases": -1}, "one number for each of the 4 axes"),
        (WILSON, LINKS, {"phases": "antiperiodic"}, "one number for each of the 4 axes"),
        (WILSON, LINKS, {"phases": (0, 0, 0, np.pi)}, "np.exp(1j * theta)"),
        (WILSON, LINKS, {"phases": (1, 1, 1, np.nan)}, "0 or has modulus 1"),
        (WILSON, LINKS, {"dtype": float}, "dtype must be np.complex64 or"),
        (WILSON, LINKS, {"dtype": "half precision"}, "dtype must be np.complex64 or"),
        (WILSON, LINKS.real, {}, "must be a complex field"),
        (CLOVER, LINKS[..., 0, :, :], {}, "of shape (4, 3, 3)"),
    ],
)
def test_bad_parameters_are_refused_before_any_sweep(kind, links, options, message):
    job = canopy.Job()
    with pytest.raises(canopy.CanopyError, match=re.escape(message)):
        kind.on(links, job, **options)
    assert job.report().sweeps == 0


def test_fields_that_do_not_fit_are_refused():
    operator = STAGGERED.on(LINKS)
    good, elsewhere = operator.field(), operator.job.grid(LATTICE).field(3, complex)
    for apply in (operator, operator.adjoint, operator.normal):
        with pytest.raises(canopy.CanopyError, match=r"out must be a field of shape \(3,\)"):
            apply(operator.grid.field((4, 3), complex), good)
        with pytest.raises(canopy.CanopyError, match="psi must be a field"):
            apply(good, good.to_numpy())
        with pytest.raises(canopy.CanopyError, match="psi is on another grid"):
            apply(good, elsewhere)
