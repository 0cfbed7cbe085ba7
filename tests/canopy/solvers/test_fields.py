"""Every kind of x and b."""

import numpy as np
import pytest

from canopy import solvers
from tests.canopy.solvers.systems import (
    chain,
    chain_matrix,
    dense,
    distance,
    fields,
    noise,
    random_matrix,
    solver,
)

A, VALUES = random_matrix(3), noise((1, 3))
EXPECTED = np.linalg.solve(A, VALUES[0])


@pytest.mark.parametrize("guess", [0, 1])
@pytest.mark.parametrize(
    ("dtype", "scale"), [("f8", 1e-200), ("f8", 1e200), ("f4", 1e-25), ("f4", 1e25), ("f8", 1e-40)]
)
def test_the_size_of_b_does_not_matter(dtype, scale, guess):
    _, x, b = fields((scale * VALUES).astype(dtype))
    x.assign(guess)
    assert solvers.cg(dense(A), x, b).iterations == 3
    assert distance(x.to_numpy()[0].astype(float) / scale, EXPECTED) < 1e-5
    assert solvers.cg(dense(A), x, b).iterations == 0


@pytest.mark.parametrize("sloppy", [False, True])
def test_a_b_of_zeros_gives_zeros(method, sloppy):
    _, x, b = fields(0 * VALUES)
    apply = dense(A)
    solve = solver(method, apply, apply)
    options = {"sloppy": (apply, apply) if method == "normal" else apply} if sloppy else {}
    x.assign(1)
    assert solve(x, b, **options) == (0, 0) and not x.to_numpy().any()
    assert solve(x, b, iterations=2, **options) == (2, 0) and not x.to_numpy().any()


def test_x_may_be_b_or_a_view_beside_it():
    _, _, psi = fields(np.stack([VALUES, VALUES], axis=1))
    solvers.cg(dense(A), psi[0], psi[1])
    assert np.array_equal(psi[1].to_numpy(), VALUES)
    solvers.cg(dense(A), psi[1], psi[1])
    assert distance(psi.to_numpy()[0], np.array([EXPECTED] * 2)) < 1e-12


@pytest.mark.parametrize(
    ("of_x", "of_b"), [("c16", "f8"), ("f8", "i1"), ("f4", "f8"), ("f8", "f4")]
)
def test_b_may_have_another_type(of_x, of_b):
    _, _, b = fields(values := np.array([[100, -20, 3]], of_b))
    solvers.cg(dense(A), x := b.grid.field(3, of_x), b)
    assert distance(x.to_numpy()[0], np.linalg.solve(A, values[0])) < 100 * np.finfo(of_x).eps


@pytest.mark.parametrize("options", [{}, {"from_zero": True}, {"iterations": 4}])
@pytest.mark.parametrize("scale", [0, 1])
def test_the_outside_of_x_is_a_boundary_value(scale, options):
    job, x, b = fields(values := scale * noise(3), boundary="open", outside=2.0)
    solvers.cg(chain(job), x, b, **options)
    expected = np.linalg.solve(chain_matrix(3, periodic=False), values + np.array([2, 0, 2]))
    assert distance(x.to_numpy(), expected) < 1e-9


@pytest.mark.parametrize(("scale", "is_preconditioned"), [(0, False), (1, False), (1, True)])
def test_the_sites_beyond_a_set_are_left_alone(method, scale, is_preconditioned):
    """The operators read and write all sites, so those of x are boundary values."""
    a, inner = random_matrix(4, hermitian=method == "cg"), np.arange(4) > 0
    _, x, b = fields(values := scale * noise(4))
    x.assign(guess := noise(4, seed=3))
    m = dense(random_matrix(4)) if is_preconditioned else None
    solve = solver(method, dense(a), dense(a.T))
    assert solve(x, b, over=b.grid.subset(inner), preconditioner=m).iterations <= 3
    expected = np.linalg.solve(a[1:, 1:], values[1:] - a[1:, 0] * guess[0])
    assert x.to_numpy()[0] == guess[0] and distance(x.to_numpy()[1:], expected) < 1e-9


def test_an_empty_set_has_nothing_to_solve():
    job, x, b = fields(noise(3))
    assert solvers.bicgstab(chain(job), x, b, over=b.grid.subset(np.zeros(3, bool))) == (0, 0)


def test_several_systems_give_what_each_does_alone(method):
    _, x, b = fields(VALUES)
    solve, y, c = solver(method, dense(A), dense(A)), x.grid.field(3), x.grid.field(3)
    c.assign(np.linalg.eigh(A)[1][None, :, 0])
    together, values = solve([x, y], [b, c]), [x.to_numpy(), y.to_numpy()]
    x.assign(0), y.assign(0)
    assert together == [solve(x, b), solve(y, c)] and together[1].iterations == 1
    assert np.array_equal(values, [x.to_numpy(), y.to_numpy()])


def test_a_residual_may_be_relative_to_another_norm():
    _, x, b = fields(1e6 * VALUES)
    solution = solvers.cg(dense(A), x, b, relative_to=1, tolerance=4e5)
    assert 0 < solution.iterations < 3
    assert solution.residual == pytest.approx(np.linalg.norm(1e6 * VALUES - x.to_numpy() @ A))


def test_statements_and_expressions_serve_as_operator_source_and_preconditioner():
    job, x, b = fields(values := noise(3), boundary="open")
    x.assign(1)

    def apply(out, x):
        out.assign(2.5 * x - x.shift((1,)))
        out -= x.shift((-1,))

    with job.wavefront():
        solvers.cg(apply, x, 2 * b + x, preconditioner=1 / (1 + b * b))
    expected = np.linalg.solve(chain_matrix(3, periodic=False), 2 * values + 1)
    assert distance(x.to_numpy(), expected) < 1e-9
