"""Paths, and the forces, smearings and loops that are made of them."""

import numpy as np
import pytest
from scipy import linalg

import canopy
from programs.qcd import forces, links, loops, paths, smearing
from tests.programs.qcd import dense
from tests.programs.qcd import whole_fields as whole
from tests.programs.qcd.whole_fields import AXES, T, X, Y, Z, dagger

LATTICE = (3, 1, 2, 5)
U = whole.random_links(LATTICE)
G = dense.random_su3(np.random.default_rng(1), LATTICE)


def field(array=U, engine="actors", dtype=complex):
    job = canopy.Job(nodes=2, engine=engine)
    return job, job.grid(LATTICE).from_numpy(array.astype(dtype))


async def evaluate(site, out, piece, u, *args):
    site.write(out, await piece(site, u, *args))


def values(piece, *args, array=U, engine="actors", dtype=complex):
    job, u = field(array, engine, dtype)
    job.sweep(evaluate, out := u.grid.field((3, 3), dtype), piece, u, *args)
    return out.to_numpy()


def clover(a, b):
    return sum(whole.rectangle(U, *pair) for pair in [(a, b), (b, -a), (-a, -b), (-b, a)])


def stout(mu, rho, directions=4):
    u = U[..., mu, :, :]
    return linalg.expm(rho * whole.algebra_part(whole.staples(U, mu, directions) @ dagger(u))) @ u


def ape(mu, alpha, directions=4):
    staples = whole.staples(U, mu, directions) / (2 * directions - 2)
    m = (1 - alpha) * U[..., mu, :, :] + alpha * staples
    unitary = m @ np.linalg.inv(np.vectorize(linalg.sqrtm, signature="(n,n)->(n,n)")(dagger(m) @ m))
    return unitary / np.linalg.det(unitary)[..., None, None] ** (1 / 3)


PATH = [(2, 0, 0, 0), (0, 0, 0, -2), (0, 0, 0, 0), (0, 0, 1, 0), (-1, 0, 0, 0)]
HERE, BEND, END = 0 * X, 2 * X - 2 * T, X - 2 * T + Z
# Each piece, its arguments, its value, and the offsets at which its paths begin and end.
PIECES = {
    "product": (paths.product, [PATH], whole.along(U, X, X, -T, -T, Z, -X), HERE, END),
    "later": (
        paths.product,
        [PATH[3:], PATH[:3]],
        whole.ahead(whole.along(U, Z, -X), BEND),
        BEND,
        END,
    ),
    "staples": (paths.staples, [2], dagger(whole.staples(U, 2)), Z, HERE),
    "clover": (paths.clover_leaf, [3, 0], clover(T, X), HERE, HERE),
    "strength": (paths.field_strength, [1, 3], whole.algebra_part(clover(Y, T)) / 4, HERE, HERE),
    "stout": (smearing.stout_link, [3, 0.1], stout(3, 0.1), HERE, T),
    "ape": (smearing.ape_link, [0, 0.6, True], ape(0, 0.6, 3), HERE, X),
}


@pytest.mark.parametrize("name", PIECES)
def test_a_piece_equals_numpy_and_is_gauge_covariant(name):
    piece, args, expected, begin, end = PIECES[name]
    np.testing.assert_allclose(values(piece, *args), expected, atol=1e-11)
    turned = whole.ahead(G, begin) @ expected @ dagger(whole.ahead(G, end))
    found = values(piece, *args, array=whole.transformed(U, G))
    np.testing.assert_allclose(found, turned, atol=1e-11)


@pytest.mark.parametrize("name", ["product", "strength", "stout", "ape"])
def test_a_piece_compiles_in_single_precision_without_widening(name, capsys):
    piece, args, expected, *_ = PIECES[name]
    found = values(piece, *args, engine="compiled", dtype=np.complex64)
    np.testing.assert_allclose(found, expected, atol=3e-5)
    assert not capsys.readouterr().err


def test_a_path_with_no_step_gives_one():
    assert (values(paths.product, []) == np.eye(3)).all()


@pytest.mark.parametrize("engine", ["actors", "compiled"])
@pytest.mark.parametrize(
    ("piece", "args", "cause"),
    [
        (paths.product, [[(1, 1, 0, 0)]], "along one of the 4 axes"),
        (paths.product, [[(1, 0)]], "along one of the 4 axes"),
        (paths.product, [[(0.5, 0, 0, 0)]], "A path is a list"),
        (paths.product, [[1, 2, -1, -2]], "A path is a list"),
        (paths.product, [None], "A path is a list"),
        (paths.staples, [-1], "from 0 to 3, not -1"),
        (paths.clover_leaf, [0, 4], "from 0 to 3, not 4"),
        (paths.clover_leaf, [2, 2], "both are 2"),
    ],
)
def test_a_bad_path_is_refused(engine, piece, args, cause):
    with pytest.raises(canopy.CanopyError, match=cause):
        values(piece, *args, engine=engine)


def test_a_gauge_transformation_equals_numpy():
    job, u = field()
    job.sweep(links.gauge_transform, u, u.grid.from_numpy(G))
    np.testing.assert_allclose(u.to_numpy(), whole.transformed(U, G), atol=1e-14)


@pytest.mark.parametrize(("force", "rectangles"), [(forces.wilson, 0), (forces.symanzik, -1 / 12)])
def test_a_force_is_minus_the_derivative_of_its_action(force, rectangles):
    job, u = field()
    momenta = forces.momenta_for(u)
    job.sweep(forces.kick_and_drift, u, momenta, force, 0.0, 1.0, 0.1)
    found = momenta.to_numpy()
    for direction in np.random.default_rng(2).standard_normal((3, *found.shape)):
        assert np.vdot(found, direction) == pytest.approx(
            -whole.slope(U, direction, rectangles), abs=1e-6
        )
    moved = linalg.expm(0.1 * np.tensordot(found, whole.GENERATORS, 1)) @ U
    np.testing.assert_allclose(u.to_numpy(), moved, atol=1e-14)


@pytest.mark.parametrize("directions", [3, 4])
@pytest.mark.parametrize(("smear", "reference"), [(smearing.stout, stout), (smearing.ape, ape)])
def test_smearing_replaces_all_links_at_once(smear, reference, directions):
    job, u = field()
    smear(job, u, 0.2, spatial=directions == 3)
    expected = U.copy()
    for mu in range(directions):
        expected[..., mu, :, :] = reference(mu, 0.2, directions)
    np.testing.assert_allclose(u.to_numpy(), expected, atol=1e-12)


def test_wilson_loops_equal_numpy_in_another_gauge():
    def mean(r, t):
        return np.mean([whole.trace(whole.rectangle(U, x, T, r, t)).real for x in AXES[:3]]) / 3

    found = loops.wilson_loops(*field(whole.transformed(U, G), "compiled"), 2, 3)
    np.testing.assert_allclose(found, [[mean(r, t) for t in (1, 2, 3)] for r in (1, 2)], atol=1e-14)


def test_bad_sizes_are_refused():
    for function, args, cause in [
        (loops.wilson_loops, (0, 1), "r must be at least 1"),
        (smearing.stout, (np.nan,), "must be finite"),
        (smearing.ape, (0.5, -1), "cannot be negative"),
    ]:
        with pytest.raises(canopy.CanopyError, match=cause):
            function(*field(), *args)
