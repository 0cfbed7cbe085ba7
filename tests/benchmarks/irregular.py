"""The benchmarks of the irregular programs."""

import numpy as np
from scipy import sparse, spatial

import canopy
from canopy.base.text import counted
from programs import histogram, index_gather
from programs.graph import rmat
from programs.sparse import ordering, poisson
from programs.sparse.csr import CsrMatrix
from programs.sparse.matrix import Matrix
from tests.benchmarks.measuring import (
    Row,
    at_least,
    at_most,
    best_of,
    check_same,
    command,
    in_turns,
    milliseconds,
    seconds,
    settled,
    timer,
)


def mesh_matrix(rows):
    """Random points in a cube, each joined to its ten nearest, in reverse Cuthill-McKee order."""
    rng = np.random.default_rng(0)
    points = rng.random((rows, 3))
    nearest = spatial.KDTree(points).query(points, 11)[1].astype(np.int32)
    places = np.repeat(np.arange(rows, dtype=np.int32), 11), nearest.ravel()
    a = sparse.csr_array((rng.random(nearest.size), places))
    a = a + a.T
    return ordering.permuted(a, ordering.reverse_cuthill_mckee(a))


def power_law_matrix(scale):
    """The graph of `canopy run graph --scale`, with its repeated edges added up."""
    edges = rmat.edges(canopy.Job(), scale, 16, both_ways=False)
    places = edges.tails, edges.heads
    return sparse.csr_array((np.ones(len(edges.tails)), places), (1 << scale,) * 2)


def sparse_product(side=128, mesh_rows=500_000, scale=18):
    yield _beside_scipy(f"Poisson, {side}³", poisson.matrix((side,) * 3), Matrix, 1)
    mesh = mesh_matrix(mesh_rows)
    yield _beside_scipy(f"irregular mesh, {mesh_rows:,} rows", mesh, Matrix, 1.2)
    yield _beside_scipy("the same, as CSR rows", mesh, CsrMatrix)
    graph = power_law_matrix(scale)
    yield _beside_scipy(f"power-law graph, {1 << scale:,} rows", graph, Matrix, 1)
    yield _beside_scipy("the same, as CSR rows", graph, CsrMatrix)


def _beside_scipy(name, a, storage, target=None):
    """Each product takes the last one's result, as in a solver. SciPy gets its fastest form."""
    a = sparse.csr_array(a / np.maximum(abs(a).sum(axis=1), 1e-9)[:, None])
    a.sort_indices()
    a.indices, a.indptr = a.indices.astype(np.int32), a.indptr.astype(np.int32)
    stored = storage(canopy.Job(machine="ideal", engine="compiled", workers=1), a)
    vector = np.random.default_rng(1).random(a.shape[0])
    x, y, z = stored.from_numpy(vector), stored.vector(), stored.vector()
    start = stored.to_numpy(x)

    def own():
        x.assign(x.to_numpy())  # so that no copy of it is at hand
        return seconds(lambda: (stored.apply(y, x), stored.apply(z, y))) / 2

    for _ in range(4):  # until its addresses are planned
        own()
    check_same(stored.to_numpy(z), a @ (a @ start), 1e-12, name)
    times = in_turns(
        best_of(3, settled(own)), best_of(3, lambda: seconds(lambda: a @ (a @ start)) / 2)
    )
    ours, theirs = (2 * a.nnz / best / 1e9 for best in times)
    what, ratio = f"Sparse product, {name}, Gflop/s ÷ SciPy's CSR", ours / theirs
    met = at_least(ratio, target) if target else ()
    return Row(what, f"{ratio:.2f} ({ours:.2f})", f"SciPy {theirs:.2f}", *met)


async def jump(site, parent):
    site.write(parent, await site.read(parent, at=await site.read(parent)))


def pointer_jumping(size=1_000_000):
    """On a random permutation, which stays one. Each sweep has new addresses, and a new timing."""
    for nodes, target in (1, 2), (64, 10):
        job, held = canopy.Job(nodes=nodes, engine="compiled", workers=1), {}
        held["parent"] = np.random.default_rng(0).permutation(size)
        parent = job.grid(size).from_numpy(held["parent"])

        def gather(held=held):
            held["parent"] = held["parent"][held["parent"]]

        timers = timer(job.sweep, jump, parent), timer(gather)
        ours, theirs = in_turns(*timers)
        assert np.array_equal(parent.to_numpy(), held["parent"])
        what = f"Pointer jumping, {size:,} sites, {counted(nodes, 'node')}: time ÷ NumPy's gather"
        measured = f"{ours / theirs:.1f} ({milliseconds(ours)})"
        yield Row(what, measured, f"NumPy {milliseconds(theirs)}", *at_most(ours / theirs, target))


def histogram_memory(size=1 << 24):
    """The growth of a whole process's peak, from a quarter of the updates to all of them."""
    for nodes in 1, 64:
        words = "run", "histogram", "--machine", "ideal", "--nodes", str(nodes), "--size"
        command(*words, str(size // 4))  # so that neither compiles
        few, many = (command(*words, str(n))[1] for n in (size // 4, size))
        each = (many - few) / (size - size // 4)
        what = f"`histogram`, {counted(nodes, 'node')}: bytes for each update"
        yield Row(what, f"{each:.0f}", "", *at_most(each, 60))


def aggregation(size=1 << 18, limits=(1, 8, 64, 512, 4096)):
    for name, program in (("index-gather", index_gather), ("histogram", histogram)):
        for threads in (None, *limits):
            setting = {"threads": threads} if threads else {"multithreading": False}
            job = canopy.Job(nodes=16, engine="compiled", **setting)
            program.main(job, size=size)
            report = job.report()
            how = f"`threads={threads}`" if threads else "multithreading off"
            figures = f"{report.coalescing_degree:.1f}, {report.efficiency:.1%} (emulated)"
            yield Row(f"`{name}`, 16 ACPMAPS nodes, {how}: degree, efficiency", figures)
