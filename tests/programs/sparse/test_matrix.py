import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import canopy
from programs.sparse import ordering, poisson
from programs.sparse.matrix import MAX_TAIL, Matrix


def uneven(n=101, dtype=float):
    """Not symmetric, with an empty row, a full one, and lengths between."""
    rng = np.random.default_rng(6)
    density = np.append(np.full(n - 2, 0.03), [0, 1])[rng.permutation(n), None]
    real, imag = rng.standard_normal((2, n, n)) * (rng.random((n, n)) < density)
    return sparse.csr_array(real + 1j * imag if dtype is complex else real)


def checked_product(job, a, block=1):
    stored = Matrix(job, a, block)
    vector = np.random.default_rng(7).standard_normal(a.shape[0]).astype(a.dtype)
    y = stored.from_numpy(vector)  # the product must replace what is there
    stored.apply(y, stored.from_numpy(vector))
    np.testing.assert_allclose(stored.to_numpy(y), a @ vector, atol=1e-10)
    return stored


@pytest.mark.parametrize(("block", "dtype"), [(1, float), (1, complex), (3, float)])
def test_the_product_is_scipys(block, dtype):
    checked_product(canopy.Job(nodes=3, engine="compiled"), uneven(dtype=dtype), block)


def test_only_entries_that_cross_nodes_are_remote():
    job, a = canopy.Job(nodes=4, engine="compiled"), poisson.matrix((7, 5)).tocoo()
    assert checked_product(job, a.tocsr()).tails == 0
    assert job.report().remote_reads == np.count_nonzero(a.row * 4 // 35 != a.col * 4 // 35)


@pytest.mark.parametrize("block", [1, 2])
def test_an_arrow_takes_memory_by_its_entries(block):
    n = 20_000
    edge = sparse.coo_array((np.ones(n), (np.zeros(n, int), np.arange(n))), (n, n))
    arrow = sparse.csr_array(edge + edge.T + sparse.eye_array(n))
    job = canopy.Job(nodes=4, engine="compiled")
    stored = checked_product(job, arrow, block)
    assert stored.width == 2
    assert stored.tails == -(-(n // block - 2) // MAX_TAIL)
    tracemalloc.start()
    Matrix(job, arrow, block)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * arrow.nnz


def test_the_poisson_matrix_is_the_stencil_in_c_order():
    u = np.random.default_rng(8).standard_normal((4, 1, 3))
    padded = np.pad(u, 1)
    around = sum(np.roll(padded, step, axis) for axis in range(3) for step in (1, -1))
    expected = 6 * u - around[1:-1, 1:-1, 1:-1]
    np.testing.assert_allclose(poisson.matrix(u.shape) @ u.ravel(), expected.ravel())


def test_reordering_keeps_blocks_whole():
    rows = ordering.reverse_cuthill_mckee(uneven(99), 3)
    assert sorted(rows) == list(range(99))
    assert (rows.reshape(-1, 3) == rows[::3, None] // 3 * 3 + np.arange(3)).all()
