"""The benchmarks of the irregular programs."""

import numpy as np
from scipy import sparse, spatial

import canopy
from programs import histogram, index_gather
from programs.sparse import ordering, poisson
from programs.sparse.matrix import Matrix
from tests.benchmarks.measuring import Row, at_least, best_of, in_turns, settled, timer


def mesh_matrix(rows):
    """Random points in a cube, each joined to its ten nearest, in reverse Cuthill-McKee order."""
    rng = np.random.default_rng(0)
    points = rng.random((rows, 3))
    nearest = spatial.KDTree(points).query(points, 11)[1].astype(np.int32)
    places = np.repeat(np.arange(rows, dtype=np.int32), 11), nearest.ravel()
    a = sparse.csr_array((rng.random(nearest.size), places))
    a = a + a.T
    return ordering.permuted(a, ordering.reverse_cuthill_mckee(a))


def sparse_product(side=128, mesh_rows=500_000):
    yield _beside_scipy(f"Poisson, {side}³", poisson.matrix((side,) * 3))
    yield _beside_scipy(f"irregular mesh, {mesh_rows:,} rows", mesh_matrix(mesh_rows))


def _beside_scipy(name, a):
    """SciPy gets its fastest form."""
    a.sort_indices()
    a.indices, a.indptr = a.indices.astype(np.int32), a.indptr.astype(np.int32)
    stored = Matrix(canopy.Job(machine="ideal", engine="compiled", workers=1), a)
    vector = np.random.default_rng(1).random(a.shape[0])
    x, y = stored.from_numpy(vector), stored.vector()
    stored.apply(y, x)
    np.testing.assert_allclose(stored.to_numpy(y), a @ vector, atol=1e-12)
    own = settled(timer(stored.apply, y, x))
    times = in_turns(best_of(5, own), best_of(5, timer(a.dot, vector)))
    ours, theirs = (2 * a.nnz / best / 1e9 for best in times)
    what, ratio = f"Sparse product, {name}, Gflop/s ÷ SciPy's CSR", ours / theirs
    return Row(what, f"{ratio:.2f} ({ours:.2f})", f"SciPy {theirs:.2f}", *at_least(ratio, 1))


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
