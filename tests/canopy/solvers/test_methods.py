"""The recurrences, against NumPy's solutions and SciPy's iterates."""

import numpy as np
import pytest
from scipy.sparse import linalg

from canopy import solvers
from tests.canopy.solvers.systems import dense, distance, fields, noise, random_matrix, solver

SHAPE, N = (2, 4, 3), 24


def system(method, dtype=complex):
    a, values = random_matrix(N, dtype, method == "cg"), noise(SHAPE, dtype)
    return a, values.ravel(), solver(method, dense(a), dense(a.conj().T)), *fields(values)[1:]


@pytest.mark.parametrize(("dtype", "tolerance"), [(complex, 1e-10), (np.float32, 1e-5)])
def test_the_solution_is_numpys_and_the_residual_is_true(method, dtype, tolerance):
    a, values, solve, x, b = system(method, dtype)
    solution, found = solve(x, b), x.to_numpy().ravel()
    assert distance(found, np.linalg.solve(a, values)) < 10 * tolerance
    assert solution.residual == pytest.approx(distance(a @ found, values), abs=tolerance / 50)
    assert solution.residual <= tolerance
    assert np.array_equal(b.to_numpy().ravel(), values)
    assert solve(x, b) == (0, solution.residual) and np.array_equal(x.to_numpy().ravel(), found)


@pytest.mark.parametrize("kind", [None, "field", "function"])
def test_three_iterations_from_a_guess_reach_scipys_iterate(method, kind):
    a, values, solve, x, b = system(method)
    diagonal = np.ones(N) if kind is None else 1 / a.diagonal().real
    m = {"field": b.grid.from_numpy(diagonal.reshape(SHAPE)), "function": dense(np.diag(diagonal))}
    x.assign(guess := noise(SHAPE, complex, seed=2))
    assert solve(x, b, iterations=3, preconditioner=m.get(kind)).iterations == 3
    if method == "normal":
        a, values = a.conj().T @ a, a.conj().T @ values
    peer = linalg.bicgstab if method == "bicgstab" else linalg.cg
    expected = peer(a, values, guess.ravel(), M=np.diag(diagonal), maxiter=3)[0]
    assert distance(x.to_numpy().ravel(), expected) < 1e-12


@pytest.mark.parametrize("name", ["cg", "bicgstab"])
def test_it_takes_scipys_number_of_iterations(name):
    a, values, solve, x, b = system(name)
    theirs, own = [], []
    getattr(linalg, name)(a, values, rtol=1e-8, callback=theirs.append)
    solution = solve(x, b, tolerance=1e-8, monitor=lambda *state: own.append(state))
    assert solution.iterations - len(theirs) in (0, name == "bicgstab")  # SciPy omits a last half
    assert [count for count, _ in own] == list(range(solution.iterations + 1))
    assert (own[0][1], own[-1][1]) == pytest.approx((1, solution.residual), rel=1e-4)


def test_a_rough_solver_serves_as_a_preconditioner(method):
    a, values, solve, x, b = system(method)
    inner = dense(a.conj().T @ a if method == "normal" else a)

    def rough(out, r):
        assert not out.to_numpy().any()
        solvers.bicgstab(inner, out, r, tolerance=0.02)

    assert solve(x, b, preconditioner=rough, tolerance=1e-6).iterations <= 4
    assert distance(a @ x.to_numpy().ravel(), values) <= 1e-6


def test_single_precision_does_the_iterations_of_a_double_solve(method):
    a, values, _, x, b = system(method)
    calls = []

    def watched(matrix):
        return lambda out, x: (calls.append(x.dtype), dense(matrix)(out, x))

    apply, adjoint = watched(a), watched(a.conj().T)
    sloppy = (apply, adjoint) if method == "normal" else apply
    solution = solver(method, apply, adjoint)(x, b, sloppy=sloppy, tolerance=1e-13)
    assert distance(a @ x.to_numpy().ravel(), values) <= 1e-13
    assert calls.count(np.complex128) <= 4 < solution.iterations <= calls.count(np.complex64)


def test_iterations_long_past_convergence_do_no_harm(method):
    a, values = random_matrix(2, hermitian=method == "cg"), noise((1, 2), np.float32)
    _, x, b = fields(values)
    solution = solver(method, dense(a), dense(a.T))(x, b, iterations=25)
    assert solution.iterations == 25 and solution.residual < 1e-6


def test_a_negative_definite_operator_is_solved():
    a, values, _, x, b = system("cg")
    solvers.cg(dense(-a), x, b, tolerance=1e-4, recompute="each")
    assert distance(-a @ x.to_numpy().ravel(), values) <= 1e-4


def test_bicgstab_starts_again_where_rho_vanishes():
    """As with a point source of Wilson quarks, no two hops lead back to it."""
    a, values = np.eye(5) - 0.5 * np.roll(np.eye(5), 1, axis=0), np.eye(5)[:1]
    _, x, b = fields(values)
    assert linalg.bicgstab(a, values[0])[1] < 0
    solvers.bicgstab(dense(a), x, b)
    assert distance(x.to_numpy()[0], np.linalg.solve(a, values[0])) < 1e-9
