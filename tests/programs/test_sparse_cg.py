import json

import numpy as np
import pytest
import scipy.io
from scipy import sparse

import canopy
from canopy.lattice import memory
from programs import sparse_cg
from programs.sparse import definiteness, poisson


@pytest.fixture
def solve(tmp_path):
    """Gives the result, x and the report, once SciPy has confirmed the residual."""

    def solve(a, b=None, job=None, **options):
        if sparse.issparse(a):
            scipy.io.mmwrite(tmp_path / "a.mtx", a)
        path = tmp_path / "a.mtx" if sparse.issparse(a) else a
        if b is not None:
            np.save(tmp_path / "b.npy", b)
            options["rhs"] = tmp_path / "b.npy"
        job = job or canopy.Job(nodes=4, engine="compiled")
        result = sparse_cg.main(job, matrix=path, out=tmp_path / "x.npy", **options)
        a, x = scipy.io.mmread(path).tocsr(), np.load(tmp_path / "x.npy")
        b = a @ np.ones(len(x)) if b is None else b
        residual = scipy.linalg.norm(b - a @ x) / (scipy.linalg.norm(b) or 1)
        assert result["residual"] == pytest.approx(residual, rel=1e-3, abs=1e-15)
        assert "iterations" in options or residual <= options.get("tolerance", 1e-8)
        return result, x, job.report()

    return solve


def shuffled(size=(7, 5)):
    a, rng = poisson.matrix(size), np.random.default_rng(9)
    rows = rng.permutation(a.shape[0])
    return a[rows][:, rows] + sparse.diags_array(rng.random(len(rows)))


def arrow(n=60):
    edge = sparse.coo_array((np.linspace(1, 2, n), (np.zeros(n, int), np.arange(n))), (n, n))
    return edge + edge.T + sparse.diags_array(np.arange(n) + 2.0 * n)


def noise(n):
    return np.random.default_rng(10).standard_normal(n)


def test_every_shared_matrix_is_solved_or_refused(shared, solve):
    known = json.loads((shared / "data/expected.json").read_text())
    for path in sorted((shared / "data/mtx").iterdir()):
        facts = known[f"mtx/{path.name}"]["expected"]
        if facts.get("spd"):
            result = solve(path)[0]
            iterations = facts["jacobi_cg_iterations_b_A1_rtol_1e-8"]
            assert result["iterations"] == pytest.approx(iterations, rel=0.05)
            assert (result["entries"], result["definite"]) == (facts["nnz"], "proved")
        else:
            cause = "not positive definite" if facts["symmetric"] else "not symmetric"
            with pytest.raises(canopy.CanopyError, match=cause):
                solve(path)


def test_no_preconditioner_takes_the_known_iterations(shared, solve):
    result = solve(shared / "data/mtx/494_bus.mtx", preconditioner="none")[0]
    assert result["iterations"] == pytest.approx(1139, rel=0.05)


@pytest.mark.parametrize("preconditioner", ["jacobi", "none"])
def test_exactly_n_iterations_reach_scipys_iterate(solve, preconditioner):
    a, b = shuffled(), noise(35)
    m = sparse.diags_array(1 / a.diagonal()) if preconditioner == "jacobi" else None
    result, x, report = solve(a, b, iterations=5, preconditioner=preconditioner)
    np.testing.assert_allclose(x, sparse.linalg.cg(a, b, M=m, maxiter=5)[0], atol=1e-12)
    assert result["iterations"] == report.tasks["turn"].sweeps == 5


def test_iterations_long_past_convergence_do_no_harm(solve):
    result = solve(shuffled(), iterations=600)[0]
    assert result["iterations"] == 600
    assert result["residual"] < 1e-14


@pytest.mark.parametrize("storage", ["ellpack-r", "blocked", "csr"])
def test_a_narrow_band_cuts_the_traffic_and_x_keeps_the_files_order(solve, storage):
    a, b = shuffled((20, 10)), noise(200)
    if storage == "blocked":
        a, b = sparse.kron(a, np.eye(3) + 0.1, format="csr")[:-1, :-1], noise(599)
    wide, _, before = solve(a, b, storage=storage)
    narrow, _, after = solve(a, b, storage=storage, order="rcm")
    assert narrow["bandwidth"] < wide["bandwidth"] / 5
    assert after.bytes < before.bytes / 4  # three cuts of 40 reads each, against ¾ of 740


@pytest.mark.parametrize("storage", ["ellpack-r", "csr"])
def test_complex_systems_are_solved(solve, storage):
    twist = 0.3j * sparse.tril(shuffled(), -1)
    solve(shuffled() + twist + twist.conj().T + sparse.eye_array(35), storage=storage)
    solve(shuffled(), noise(35) * (1 + 1j * np.arange(35)), storage=storage)


@pytest.mark.parametrize("scale", [0, 1e-200, 1e200])
def test_the_size_of_b_does_not_matter(solve, scale):
    assert (solve(shuffled(), scale * noise(35))[0]["iterations"] > 0) == (scale > 0)


@pytest.mark.parametrize("storage", ["ellpack-r", "blocked", "csr"])
def test_both_engines_solve_alike_with_the_same_transfers(solve, storage):
    (result, slow, on_actors), (_, fast, compiled) = (
        solve(arrow(), job=canopy.Job(nodes=4, threads=4, engine=e), iterations=2, storage=storage)
        for e in ("actors", "compiled")
    )
    assert (result["tails"] > 0) == (storage != "csr")
    np.testing.assert_allclose(slow, fast, rtol=1e-12)
    assert on_actors.transfers == compiled.transfers > 0
    assert on_actors.bytes == compiled.bytes
    assert on_actors.emulated_seconds == compiled.emulated_seconds


def test_every_machine_gives_the_same_bits(solve):
    expected = solve(arrow(), job=canopy.Job(), iterations=2)[1]
    for machine in canopy.Machine.presets():
        job = canopy.Job(machine=machine, nodes=8, engine="compiled")
        np.testing.assert_array_equal(solve(arrow(), job=job, iterations=2)[1], expected)


def test_with_no_file_it_solves_poisson_for_all_ones(tmp_path):
    sparse_cg.main(canopy.Job(), size=(6, 5), out=tmp_path / "x.npy")
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), np.ones(30), rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"max_iterations": 3}, "after 3 iterations"), ({"tolerance": 1e-20}, "rounding")],
)
def test_a_failure_to_converge_writes_nothing(solve, tmp_path, options, cause):
    with pytest.raises(canopy.ConvergenceError, match=cause):
        solve(shuffled(), noise(35), **options)
    assert not (tmp_path / "x.npy").exists()


def test_the_solve_refuses_negative_curvature_that_the_checks_missed(solve, monkeypatch):
    monkeypatch.setattr(definiteness, "check", lambda matrix: False)
    with pytest.raises(canopy.CanopyError, match="not positive definite: p†Ap"):
        solve(shuffled() - 3 * sparse.eye_array(35), noise(35))


@pytest.mark.parametrize("entry", [1.0, 2.0])
def test_the_first_curvature_must_be_positive_too(solve, monkeypatch, entry):
    monkeypatch.setattr(definiteness, "check", lambda matrix: False)
    with pytest.raises(canopy.CanopyError, match=r"not positive definite: p†Ap .* iteration 1\."):
        solve(sparse.coo_array([[1, -entry], [-entry, 1]]), np.ones(2))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"matrix": "a.mtx", "size": (4,)}, "not both"),
        ({"iterations": 3, "tolerance": 0.1}, "not both"),
        ({"tolerance": float("nan")}, "between 0 and 1"),
        ({"iterations": -1}, "negative"),
        ({"block": 2}, "--storage blocked"),
        ({"storage": "csr", "block": 2}, "CSR has no blocks"),
        ({"storage": "blocked", "block": 9}, "from 1 to 8"),
        ({"size": (4, 0)}, "positive extents"),
        ({"size": (10**5,) * 3}, "GiB"),
        ({"matrix": "missing.mtx", "out": "no/folder.npy"}, "Cannot write"),
    ],
)
def test_bad_options_are_refused_before_the_work(options, cause):
    with pytest.raises(canopy.CanopyError, match=cause):
        sparse_cg.main(canopy.Job(), **options)


def test_a_prediction_is_refused():
    with pytest.raises(canopy.CanopyError, match="predict"):
        sparse_cg.main(canopy.Job(predict=True), size=(4, 4), iterations=2)


def test_padding_does_not_count_in_the_bandwidth():
    options = {"size": (3,), "storage": "blocked", "block": 2, "order": "rcm"}
    assert sparse_cg.main(canopy.Job(), **options)["bandwidth"] <= 2


def test_a_matrix_or_its_blocks_that_cannot_fit_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "a.mtx"
    scipy.io.mmwrite(path, poisson.matrix((16, 16, 16)), symmetry="general")
    for most, options, cause in [
        (1 << 20, {"matrix": path}, "Reading the first 27,136 of 27,136 entries"),
        (5 << 19, {"size": (16, 16, 16), "storage": "blocked", "block": 8}, "2,944 blocks of 8"),
    ]:
        monkeypatch.setattr(memory, "limit", lambda most=most: (most, "this host has"))
        monkeypatch.setattr(memory, "_held", type(memory._held)())
        with pytest.raises(canopy.CanopyError, match=cause):
            sparse_cg.main(canopy.Job(), **options)
