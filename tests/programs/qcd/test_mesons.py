import functools
import itertools
import re

import numpy as np
import pytest

import canopy
from programs.qcd import boundaries, dirac, links, mesons, propagators
from programs.qcd.gammas import BASIS
from tests.programs.qcd import dense, dense_quarks
from tests.programs.qcd.test_dirac import LATTICE, LINKS, PHASES, STAGGERED, WILSON, assert_close
from tests.programs.test_cg import CHROMA

ORIGIN = (3, 1, 2, 1)
MOMENTA = mesons.momenta_up_to(3)


def projected(density):
    """By a Fourier transform, with the origin moved to 0."""
    moved = np.roll(density, np.negative(ORIGIN), range(4))
    return np.fft.fftn(moved, axes=range(3))[tuple(np.transpose(MOMENTA))]


def two_propagators(shape, job=None, dtype=complex):
    grid = (job or canopy.Job(nodes=4, engine="compiled")).grid(LATTICE)
    arrays = dense.complex_noise(np.random.default_rng(6), (2, *LATTICE, *shape)).astype(dtype)
    return arrays, [grid.from_numpy(array) for array in arrays]


def test_momenta_come_once_each_and_the_shortest_first():
    assert sorted(MOMENTA) == list(itertools.product((-1, 0, 1), repeat=3))
    assert np.all(np.diff(np.square(mesons.momenta_up_to(5)).sum(1)) >= 0)


@pytest.mark.parametrize(
    ("sink", "source", "engine", "dtype"),
    [
        ("gtg5", "gy", "compiled", np.complex128),
        ("gxgy", "1", "compiled", np.complex64),
        (*dense.complex_noise(np.random.default_rng(7), (2, 4, 4)), "actors", np.complex128),
    ],
)
def test_a_correlator_is_numpys_in_one_sweep(sink, source, engine, dtype, capsys):
    job = canopy.Job(nodes=4, engine=engine)
    (first, second), fields = two_propagators((4, 3, 4, 3), job, dtype)
    found = mesons.correlator(*fields, sink, source, origin=ORIGIN, momenta=MOMENTA)
    a, b, five = (
        np.kron(BASIS[x] if isinstance(x, str) else x, np.eye(3))
        for x in (sink, source, dense.GAMMA5)
    )
    first, second = (x.reshape(*LATTICE, 12, 12) for x in (first, second))
    density = np.einsum("...ii", a @ first @ b @ five @ second.conj().mT @ five)
    assert found.shape == (27, LATTICE[3])
    assert_close(found, projected(density), 1e4 * np.finfo(dtype).eps * np.abs(a).max() ** 2)
    assert job.report().sweeps == 1
    assert not capsys.readouterr().err  # which would hold a notice of widening


def test_the_goldstone_pion_is_numpys():
    (first, second), fields = two_propagators((3, 3))
    expected = projected(np.einsum("...ii", first @ second.conj().mT))
    assert_close(mesons.goldstone(*fields, origin=ORIGIN, momenta=MOMENTA), expected)
    assert mesons.goldstone(*fields, origin=ORIGIN) == pytest.approx(expected[0])


@pytest.mark.parametrize(("kind", "solver"), [(WILSON, "bicgstab"), (STAGGERED, "cg")])
def test_a_propagator_is_columns_of_the_inverse(kind, solver):
    solver = functools.partial(getattr(canopy.solvers, solver), max_iterations=2000)
    found = propagators.propagator(kind.on(LINKS), ORIGIN, solver, tolerance=1e-11).to_numpy()
    size = np.prod(kind.operator.shape)
    expected = np.zeros((*LATTICE, size, size))
    expected[ORIGIN] = np.eye(size)
    matrix = kind.dense(LINKS, PHASES, **kind.parameters)
    assert found.shape == LATTICE + 2 * kind.operator.shape
    assert_close(matrix @ found.reshape(-1, size), expected, 1e-11)


def test_a_point_source_replaces_what_the_field_held():
    eta, value = canopy.Job().grid(LATTICE).from_numpy(WILSON.noise()), WILSON.noise(())
    propagators.point_source(eta, ORIGIN, value)
    expected = np.zeros((*LATTICE, 4, 3), complex)
    expected[ORIGIN] = value
    np.testing.assert_array_equal(eta.to_numpy(), expected)


def test_a_measurement_is_predicted():
    reports = []
    for predict in (False, True):
        operator = STAGGERED.on(LINKS, canopy.Job(nodes=4, predict=predict))
        quark = propagators.propagator(operator, ORIGIN, iterations=2)
        assert mesons.goldstone(quark, quark, origin=ORIGIN, momenta=MOMENTA).shape == (27, 4)
        report = operator.job.report()
        reports.append((report.sweeps, report.flops, report.bytes, report.collectives))
    assert reports[0] == reports[1]


def test_the_wilson_pion_is_chromas(shared):
    job, origin = canopy.Job(engine="compiled"), (0, 0, 0, 1)
    u, _ = links.load(job, shared / "data/gauge/chroma_gfix.cfg1", "double")
    operator = dirac.WilsonOperator(job, u, kappa=0.11, phases=boundaries.DIRICHLET)
    quark = propagators.propagator(operator, origin)
    found = mesons.correlator(quark, quark, origin=origin)
    assert found == pytest.approx(np.roll(CHROMA, -1), rel=1e-5)


def test_clover_mesons_are_milcs(shared):
    """MILC's clover_invert2/test/su3_clov.clov.2.corrfile.sample-out, at 1e11e121.

    It has a Gaussian source in Coulomb gauge, inverts 2κD, and averages cos(p·x) over directions.
    """
    milc = {
        ("g5", 0): [282.1280, 17.83301, 3.974405, 16.84038],
        ("g5", 1): [113.2146, 5.398233, 0.8120558, 4.695981],
        ("1", 0): [257.9199, 2.702611, 2.826722, 2.770272],
    }
    job, kappa = canopy.Job(engine="compiled"), 0.1
    u, _ = links.load(job, shared / "data/gauge/milc_lat.sample.l4444", "double")
    u.assign(dense_quarks.in_coulomb_gauge(u.to_numpy()))
    *x, t = np.indices(u.grid.shape)
    gaussian = np.exp(-sum(np.minimum(n, 4 - n) ** 2 for n in x) / 1.5**2) * (t == 0)
    operator = dirac.CloverOperator(job, u, kappa=kappa, c_sw=1.2, phases=boundaries.PERIODIC)
    quark = propagators.propagator(operator, u.grid.from_numpy(gaussian / (2 * kappa)))
    for (gamma, n), expected in milc.items():
        momenta = n * np.eye(3)
        found = mesons.correlator(quark, quark, gamma, gamma, origin=(0, 0, 0, 0), momenta=momenta)
        assert found.real.mean(0) == pytest.approx(expected, rel=1e-4)


def test_the_staggered_pion_is_milcs(shared):
    """From MILC's ks_spectrum_naive at 1e11e121, which inverts 2D and sums with exp(+ip·x)."""
    at_rest = [0.4590454, 0.2820379, 0.1493714, 0.3063182]
    moving = [0.2105706 + 0.01078395j, 0.1277154 + 0.0075828j, 0.04100679 + 0.001709393j]
    job, origin = canopy.Job(engine="compiled"), (1, 0, 2, 1)
    u, _ = links.load(job, shared / "data/gauge/milc_lat.sample.l4444", "double")
    quark = propagators.propagator(dirac.StaggeredOperator(job, u, mass=0.1), origin)
    found = mesons.goldstone(quark, quark, origin=origin, momenta=[(0, 0, 0), (-1, 0, 0)]) / 4
    assert [*found[0], *found[1, :3]] == pytest.approx([*at_rest, *moving], rel=2e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sink": "pion"}, "one of 1, gx, gy"),
        ({"source": np.eye(3)}, "a 4 × 4 matrix"),
        ({"origin": (0, 0, 0)}, "is not a site"),
        ({"origin": (0, 2, 0, 0)}, "is not a site"),
        ({"origin": (0, 0, 0.5, 0)}, "is not a site"),
        ({"origin": 0}, "is not a site"),
        ({"momenta": [(0, 0, 0, 1)]}, "three integers"),
        ({"momenta": [(np.pi / 2, 0, 0)]}, "three integers"),
        ({"momenta": [(1, 0, 0), (1, 0)]}, "three integers"),
        ({"momenta": []}, "three integers"),
    ],
)
def test_bad_choices_are_refused(options, message):
    _, fields = two_propagators((4, 3, 4, 3))
    with pytest.raises(canopy.CanopyError, match=re.escape(message)):
        mesons.correlator(*fields, **{"origin": ORIGIN, **options})


def test_fields_that_do_not_fit_are_refused():
    operator = STAGGERED.on(LINKS)
    (_, (one, _)), (_, (other, _)) = two_propagators((3, 3)), two_propagators((3, 3))
    for message, call in {
        "use goldstone": lambda: mesons.correlator(one, one, origin=ORIGIN),
        "grids of two jobs": lambda: mesons.goldstone(one, other, origin=ORIGIN),
        "A density has one number": lambda: mesons.project(one, origin=ORIGIN),
        "A source is a site": lambda: propagators.propagator(operator, operator.field()),
        "on the links' grid": lambda: propagators.propagator(operator, one[0, 0]),
        "is not a site": lambda: propagators.propagator(operator, (0, 0, 0, -1)),
        "from_numpy": lambda: propagators.propagator(operator, np.ones(LATTICE)),
        "options by name": lambda: propagators.propagator(operator, ORIGIN, 1e-8),
        "one site's value": lambda: propagators.point_source(one, ORIGIN, np.ones(4)),
    }.items():
        with pytest.raises(canopy.CanopyError, match=message):
            call()
