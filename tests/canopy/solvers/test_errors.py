import numpy as np
import pytest

import canopy
from canopy import solvers
from tests.canopy.solvers.systems import dense, fields, noise, random_matrix, solver, stencil

A, VALUES = random_matrix(6), noise((1, 6))
CANCELLING = A - 0.99 * np.linalg.eigvalsh(A)[0] * np.eye(6)  # no luck makes its residual 0


@pytest.mark.parametrize(
    ("matrix", "options", "cause"),
    [
        (A, {"max_iterations": 2}, "after 2 iterations, not 1e-10.\nRaise max_iterations"),
        (CANCELLING, {"tolerance": 1e-19}, "rounding in float64 keeps the residual at"),
        (A * np.nan, {}, "NaN or an overflow in iteration 0"),
        (A * np.nan, {"from_zero": True, "iterations": 3}, "NaN or an overflow in iteration 1"),
        (A * 0, {}, "broke down in iteration 1"),
    ],
)
def test_a_failure_names_its_cause(method, matrix, options, cause):
    _, x, b = fields(VALUES)
    with pytest.raises(canopy.ConvergenceError, match=cause):
        solver(method, dense(matrix), dense(matrix))(x, b, **options)


@pytest.mark.parametrize(
    ("name", "matrix", "cause"),
    [("cg", np.diag([1.0, -2.0]), "indefinite"), ("bicgstab", np.array([[0, 1], [-1, 0]]), "r†Ar")],
)
def test_the_advice_after_a_breakdown_works(name, matrix, cause):
    _, x, b = fields(np.array([[2.0, 1.0]]))
    with pytest.raises(canopy.ConvergenceError, match=f"(?s)broke down.*{cause}.*adjoint="):
        getattr(solvers, name)(dense(matrix), x, b)
    solvers.cg(dense(matrix), x, b, adjoint=dense(matrix.T))
    np.testing.assert_allclose(matrix @ x.to_numpy()[0], [2, 1])


@pytest.mark.parametrize(
    ("scale", "matrix", "options", "cause"),
    [
        (np.nan, A, {}, "NaN"),
        (np.inf, A, {}, "NaN"),
        (1e300, 1e-20 * A, {}, "cannot hold the solution in float64"),
        (1e-300, 1e30 * A, {}, "cannot hold the solution in float64"),
        (1, A, {"sloppy": dense(A / 3)}, "sloppy is too far"),
        (1, CANCELLING, {"tolerance": 1e-19, "recompute": "each"}, "rounding"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_no_wrong_answer_passes(monkeypatch, scale, matrix, options, cause):
    monkeypatch.setattr("canopy.solvers.flexible.PATIENCE", 3)
    _, x, b = fields(scale * VALUES)
    with pytest.raises(canopy.ConvergenceError, match=cause):
        solvers.cg(dense(matrix), x, b, **options)


def test_a_solve_that_ran_out_of_iterations_leaves_its_iterate():
    _, x, b = fields(1e-200 * VALUES)
    solvers.cg(dense(A), y := x.grid.field(6), b, iterations=2)
    with pytest.raises(canopy.ConvergenceError):
        solvers.cg(dense(A), x, b, max_iterations=2)
    assert x.to_numpy().all() and np.array_equal(x.to_numpy(), y.to_numpy())


def test_an_operator_must_write_out():
    _, x, b = fields(VALUES)
    with pytest.raises(canopy.CanopyError, match=r"apply\(out, x\) did not write to out"):
        solvers.cg(lambda out, x: x, x, b)
    with pytest.raises(canopy.CanopyError, match=r"preconditioner\(out, x\) did not write"):
        solvers.cg(dense(A), x, b, preconditioner=lambda out, r: r)


def test_bad_arguments_are_refused_before_any_sweep():
    job, x, b = fields(VALUES)
    grid, other, apply = x.grid, job.grid(1), dense(A)
    in_wavefront = type("Fused", (solvers.Operator,), {"wavefront": True})()
    for cause, options in [
        ("x must be a field", {"x": VALUES}),
        ("real or complex field, not one of int64", {"x": grid.field(6, int)}),
        ("b must be a field", {"b": VALUES}),
        ("different grids", {"b": other.field(6)}),
        (r"\(6,\) in x, but \(5,\) in b", {"b": grid.field(5)}),
        ("b is complex, but x is real", {"b": grid.field(6, complex)}),
        ("two lists", {"x": [x]}),
        ("overlap", {"x": [x, x], "b": [b, b]}),
        ("like the first", {"x": [x, grid.field(5)], "b": [b, b]}),
        ("not a task", {"apply": stencil}),
        ("must be a function", {"apply": A}),
        ("must define the method apply", {"apply": solvers.Operator()}),
        ("its own sites", {"apply": solvers.Operator(), "over": grid.even}),
        ("same `over` and `wavefront`", {"sloppy": in_wavefront}),
        ("x's own grid", {"over": other.even}),
        ("set of sites", {"over": np.ones(1, bool)}),
        ("positive number", {"tolerance": np.nan}),
        ("below 1", {"tolerance": 1}),
        ("not both", {"tolerance": 0.1, "iterations": 2}),
        ("iterations", {"iterations": -1}),
        ("max_iterations", {"max_iterations": 2.5}),
        ("relative_to", {"relative_to": 0}),
        ("For a matrix, give a function", {"preconditioner": grid.field((6, 6))}),
        ("a function, a field", {"preconditioner": 2.0}),
        ("pair", {"adjoint": apply, "sloppy": apply}),
        ("Give iterations", {"recompute": "never"}),
        ("neither adjoint nor sloppy", {"recompute": "each", "adjoint": apply}),
        ("recompute is", {"recompute": True}),
        ("monitor", {"monitor": []}),
    ]:
        with pytest.raises(canopy.CanopyError, match=cause) as caught:
            solvers.cg(**{"apply": apply, "x": x, "b": b} | options)
        assert not isinstance(caught.value, canopy.ConvergenceError)
    assert job.report().sweeps == 0


def laplacian(out, x):
    out.assign(4 * x - sum(x.shift(step) for step in x.grid.neighbors))


@pytest.mark.parametrize("from_zero", [False, True])
@pytest.mark.parametrize(("dtype", "source"), [("f8", 1e-7), ("f4", 1e-3), ("f4", 1e-7)])
def test_a_small_source_beside_boundary_values_is_no_failure(dtype, source, from_zero):
    grid = canopy.Job(engine="compiled").grid((8, 8), "open")
    x, b = grid.field(dtype=dtype, outside=300), grid.from_numpy(np.full((8, 8), source, dtype))
    x.assign(200)
    residual = solvers.cg(laplacian, x, b, from_zero=from_zero).residual
    norms = []
    for inside in x.to_numpy(), np.zeros((8, 8)):
        u = np.pad(inside.astype(float), 1, constant_values=300)
        image = 4 * u[1:-1, 1:-1] - u[2:, 1:-1] - u[:-2, 1:-1] - u[1:-1, 2:] - u[1:-1, :-2]
        norms.append(np.linalg.norm(source - image))
    assert residual == pytest.approx(norms[0] / norms[1], abs=10 * float(np.finfo(dtype).eps))


def test_a_near_miss_is_no_stall():
    grid = canopy.Job(engine="compiled").grid((20, 20), "open")
    for seed in range(16):
        b = grid.from_numpy(np.random.default_rng(seed).random((20, 20)).astype("f4"))
        assert solvers.bicgstab(laplacian, np.zeros_like(b), b).residual <= 1e-5


def test_a_singular_operator_is_suspected_and_the_advice_works():
    grid = canopy.Job(engine="compiled").grid((8, 8))
    b = grid.from_numpy(np.random.default_rng(0).random((8, 8)))
    with pytest.raises(canopy.ConvergenceError, match=r"singular.*b - b\.mean\(\)"):
        solvers.cg(laplacian, grid.field(), b)
    assert solvers.cg(laplacian, grid.field(), b - b.mean()).residual <= 1e-10
    with pytest.raises(canopy.ConvergenceError, match=r"diverged|stays at|broke down"):
        solvers.bicgstab(laplacian, grid.field(), b)


def test_a_function_of_one_field_is_refused():
    _, x, b = fields(VALUES)
    with pytest.raises(canopy.CanopyError, match="must take two fields"):
        solvers.cg(lambda x: 2 * x, x, b)
