import json
import os

import numpy as np
import pytest
import scipy.io
from scipy import sparse
from scipy.sparse import csgraph

import canopy
from canopy.cli import main
from programs import graph
from programs.graph import rmat

ALGORITHMS = list(graph.COLUMNS)
N = 60
IDS = 3 + 1000 * np.arange(N) ** 2


def awkward():
    """With a hub, a long path, several components, dead ends, self-loops and repeated edges."""
    rng = np.random.default_rng(3)
    edges = [*rng.integers(0, 30, (50, 2)), *((0, j) for j in range(30)), (4, 4), (4, 4), (59, 59)]
    edges += [(29, 30), (29, 30), *((i, i + 1) for i in [*range(30, 42), *range(43, 58)])]
    return rng.permutation(N)[np.array(edges)]


def matrix_of(edges, n=N, undirected=False):
    a = sparse.csr_array((np.ones(len(edges)), edges.T), (n, n))
    return ((a + a.T if undirected else a) > 0).astype(float)


def power_iteration(a, damping, iterations):
    n, degrees = a.shape[0], a.sum(axis=1)
    walk, x = sparse.diags_array(1 / np.maximum(degrees, 1)) @ a, np.full(n, 1 / n)
    for _ in range(iterations):
        x = damping * (x @ walk + x[degrees == 0].sum() / n) + (1 - damping) / n
    return x


@pytest.fixture
def run(tmp_path):
    """Gives the result, the value of each vertex, and the report."""

    def run(algorithm, edges=None, job=None, **options):
        if edges is not None:
            np.savetxt(options.setdefault("graph", tmp_path / "edges.txt"), IDS[edges], "%d")
        job = job or canopy.Job(nodes=4, engine="compiled")
        result = graph.main(job, algorithm=algorithm, out=tmp_path / "out.npy", **options)
        written = np.load(tmp_path / "out.npy")
        assert edges is None or written["vertex"].tolist() == IDS[np.unique(edges)].tolist()
        return result, written[graph.COLUMNS[algorithm]], job.report()

    return run


@pytest.mark.parametrize(("undirected", "damping"), [(False, 0.85), (True, 0.5), (False, 0.0)])
def test_pagerank_is_scipys(run, undirected, damping):
    a = matrix_of(awkward(), undirected=undirected)
    result, ranks, _ = run("pagerank", awkward(), undirected=undirected, damping=damping)
    expected = power_iteration(a, damping, 400)
    assert result["change"] <= 1e-8
    assert abs(ranks - expected).sum() <= result["change"] * damping / (1 - damping) + 1e-14
    assert (result["vertices"], result["edges"], result["directed"]) == (N, a.nnz, not undirected)
    assert result["dangling"] == np.count_nonzero(a.sum(axis=1) == 0)
    assert result["top_ranks"] == sorted(ranks)[:-6:-1]
    assert result["top_ranks"] == ranks[np.searchsorted(IDS, result["top"])].tolist()


@pytest.mark.parametrize("iterations", [0, 3])
def test_pagerank_reads_only_the_ranks_of_neighbours_from_other_nodes(run, iterations):
    a = matrix_of(awkward())
    _, ranks, report = run("pagerank", awkward(), iterations=iterations)
    np.testing.assert_allclose(ranks, power_iteration(a, 0.85, iterations), rtol=1e-13)
    crossing = np.count_nonzero(np.diff(np.array(a.nonzero()) * 4 // N, axis=0))
    assert (report.remote_reads, report.remote_writes) == (iterations * crossing, 0)


def test_a_tolerance_that_rounding_keeps_out_of_reach_writes_nothing(run, tmp_path):
    star = np.array([(0, j) for j in range(1, 7)])  # its last bits swing to and fro
    with pytest.raises(canopy.ConvergenceError, match="larger tolerance"):
        run("pagerank", star, undirected=True, tolerance=1e-20)
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("source", [None, 0, 17])
def test_distances_are_scipys(run, source, undirected):
    a, its_id = matrix_of(awkward(), undirected=undirected), None if source is None else IDS[source]
    result, distances, _ = run("bfs", awkward(), source=its_id, undirected=undirected)
    source = a.sum(axis=1).argmax() if source is None else source
    expected = csgraph.shortest_path(a, unweighted=True, indices=source)
    reached = np.isfinite(expected)
    np.testing.assert_array_equal(distances, np.where(reached, expected, -1))
    assert (result["source"], result["reached"]) == (IDS[source], reached.sum())
    assert (result["depth"], result["traversed_edges"]) == (distances.max(), a[reached].nnz)


def test_components_are_scipys(run):
    count, labels = csgraph.connected_components(matrix_of(awkward()), connection="weak")
    result, found, _ = run("components", awkward())
    np.testing.assert_array_equal(found, [IDS[labels == label].min() for label in labels])
    assert (result["components"], result["largest"]) == (count, np.bincount(labels).max())


def test_integer_work_is_charged_for_each_vertex_and_edge(run):
    result, _, report = run("bfs", awkward())
    assert report.flops == N * report.sweeps + result["traversed_edges"]
    result, _, report = run("components", awkward(), undirected=True)
    assert report.flops == N * report.sweeps + (result["iterations"] + 1) * result["edges"]


@pytest.mark.parametrize("order", [np.arange(N), np.random.default_rng(4).permutation(N)])
def test_a_long_path_takes_few_sweeps(run, order):
    result, _, report = run("components", np.c_[order[:-1], order[1:]])
    assert result["components"] == 1
    assert report.sweeps < N / 3


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_both_engines_give_the_same_values_and_counts(run, algorithm):
    options = {"iterations": 3} if algorithm == "pagerank" else {}
    (_, slow, on_actors), (_, fast, compiled) = (
        run(algorithm, awkward(), canopy.Job(nodes=4, threads=5, engine=engine), **options)
        for engine in ("actors", "compiled")
    )
    np.testing.assert_allclose(slow, fast, rtol=1e-14)
    assert compiled.transfers > 0
    for figure in ("sweeps", "remote_reads", "remote_writes", "transfers", "bytes", "flops"):
        assert getattr(on_actors, figure) == getattr(compiled, figure), figure


@pytest.mark.parametrize(
    ("algorithm", "expected"),
    [("pagerank", [1 / 3] * 3), ("bfs", [0, -1, -1]), ("components", [1, 2, 3])],
)
def test_a_graph_with_no_edges(run, tmp_path, algorithm, expected):
    scipy.io.mmwrite(tmp_path / "a.mtx", sparse.coo_array((3, 3)))
    np.testing.assert_allclose(run(algorithm, graph=tmp_path / "a.mtx")[1], expected)


def test_the_shared_matrices_have_scipys_components(shared, run):
    for name in ("bcspwr01.mtx", "west0067.mtx"):
        a = scipy.io.mmread(path := shared / "data/mtx" / name)
        assert run("components", graph=path)[0]["components"] == csgraph.connected_components(a)[0]


def drawn(scale, edge_factor=16, **job_options):
    edges = rmat.edges(canopy.Job(**job_options), scale, edge_factor, False)
    return np.c_[edges.tails, edges.heads]


def test_the_drawn_graph_follows_from_the_seed_alone():
    edges = drawn(4, engine="compiled")
    np.testing.assert_array_equal(drawn(4, nodes=7, engine="actors"), edges)
    assert not np.array_equal(drawn(4, seed=1), edges)


def test_an_edge_falls_into_each_quarter_with_graph_500s_chance():
    edges = drawn(2, 25_000)
    counts = np.bincount(edges @ [4, 1]).reshape(4, 4)
    order = np.argsort(-counts.sum(axis=1))  # undoes the shuffle, up to two vertices that are alike
    quarters = np.array([[0.57, 0.19], [0.19, 0.05]])
    expected = np.kron(quarters, quarters) * len(edges)
    assert (abs(counts[order][:, order] - expected) < 4 * np.sqrt(expected)).all()


def test_the_drawn_graph_is_the_one_that_is_searched(run):
    result, distances, _ = run("bfs", scale=6, edge_factor=2)
    a = matrix_of(drawn(6, 2), 64)
    expected = csgraph.shortest_path(a, unweighted=True, indices=result["source"])
    np.testing.assert_array_equal(distances, np.nan_to_num(expected, posinf=-1))


def test_long_ids_come_out_as_they_went_in(tmp_path, capsys):
    long = 116374117927631468606
    (tmp_path / "edges").write_text(f"{long} 5\n5 {long + 1}\n")
    for name in ("a.txt", "a.csv", "a.npy"):
        words = ["--graph", tmp_path / "edges", "--source", long, "--out", tmp_path / name]
        assert main(["run", "graph", "--algorithm", "bfs", "--json", *map(str, words)]) == 0
        assert json.loads(capsys.readouterr().out)["result"]["source"] == long
    rows = f"vertex,distance\n5,1\n{long},0\n{long + 1},2\n"
    assert (tmp_path / "a.csv").read_text() == rows
    assert (tmp_path / "a.txt").read_text() == "# " + rows.replace(",", "\t")
    assert np.load(tmp_path / "a.npy").tolist() == [("5", 1), (f"{long}", 0), (f"{long + 1}", 2)]


def test_a_study_says_that_its_first_run_emptied_a_pipe(capsys):
    reading, writing = os.pipe()
    os.write(writing, b"1 2\n")
    os.close(writing)
    assert main(["compare", "graph", "--graph", f"/dev/fd/{reading}"]) == 2
    os.close(reading)
    assert "is a pipe, which only the first run can read" in capsys.readouterr().err


def test_it_scales_without_a_prediction():
    series = canopy.study.scale("graph", {"scale": 4, "algorithm": "bfs"}, nodes=[1, 4])
    assert len({str(point.run.result) for point in series.points}) == 1
    assert not any(point.run.predicted for point in series.points)


@pytest.mark.parametrize("weak", [True, "scale"])
def test_weak_scaling_keeps_the_vertices_of_a_node(weak):
    options = {"scale": 3, "iterations": 1}
    series = canopy.study.scale("graph", options, nodes=[1, 2, 8], weak=weak, multithreading=True)
    assert [point.run.result["vertices"] for point in series.points] == [8, 16, 64]
    with pytest.raises(canopy.CanopyError, match="powers of two"):
        canopy.study.scale("graph", options, nodes=[1, 2, 3], weak=weak)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"graph": "a.txt", "scale": 4}, "not both"),
        ({"graph": "a.txt", "edge_factor": 4}, "not both"),
        ({"graph": "missing.txt"}, "No such file"),
        ({"scale": 0}, "from 1 to 30"),
        ({"scale": 1_000_000}, "from 1 to 30"),
        ({"scale": 30, "edge_factor": 1000}, r"(?s)GiB.*smaller --scale"),
        ({"edge_factor": 0}, "at least 1"),
        ({"damping": 1.0}, "below 1"),
        ({"damping": float("nan")}, "below 1"),
        ({"tolerance": 0.0}, "between 0 and 1"),
        ({"tolerance": 0.1, "iterations": 2}, "not both"),
        ({"source": 1}, "--source is for --algorithm bfs"),
        ({"algorithm": "bfs", "damping": 0.5}, "--damping is for --algorithm pagerank"),
    ],
)
def test_bad_options_are_refused_before_the_work(options, cause):
    with pytest.raises(canopy.CanopyError, match=cause):
        graph.main(job := canopy.Job(), **options)
    assert job.report().sweeps == 0


@pytest.mark.parametrize("source", [-1, 4, 10**30])
def test_a_source_that_is_no_vertex_is_refused(run, source):
    with pytest.raises(canopy.CanopyError, match=f"no vertex {source}. Its 60 ids lie between 3"):
        run("bfs", awkward(), source=source)


def test_a_header_that_claims_too_many_vertices_allocates_nothing(run, tmp_path, monkeypatch):
    monkeypatch.setattr("canopy.lattice.memory.limit", lambda: (1 << 33, "this host has"))
    size = 2**31 - 1
    path = tmp_path / "a.mtx"
    path.write_text(f"%%MatrixMarket matrix coordinate pattern general\n{size} {size} 1\n1 2\n")
    with pytest.raises(canopy.CanopyError, match="2,147,483,647 vertices"):
        run("components", graph=path)
