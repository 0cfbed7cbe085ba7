import numpy as np
import pytest
from scipy import sparse

import canopy
from canopy.lattice import memory
from programs.sparse.csr import CsrMatrix
from tests.programs.sparse.test_matrix import uneven


def checked_product(job, a, **options):
    stored = CsrMatrix(job, a, **options)
    vector = np.random.default_rng(7).standard_normal(a.shape[0]).astype(a.dtype)
    y = stored.from_numpy(vector)  # the product must replace what is there
    stored.apply(y, stored.from_numpy(vector))
    np.testing.assert_allclose(stored.to_numpy(y), a @ vector, atol=1e-10)
    return job.report()


@pytest.mark.parametrize("reorder", [False, True])
@pytest.mark.parametrize("dtype", [float, complex])
def test_the_product_is_scipys(dtype, reorder):
    checked_product(canopy.Job(nodes=3, engine="compiled"), uneven(dtype=dtype), reorder=reorder)


def test_a_matrix_with_no_entries_gives_zeros():
    checked_product(canopy.Job(nodes=2, engine="compiled"), sparse.csr_array((5, 5)))


@pytest.mark.parametrize("nodes", [1, 4, 7, 128])  # the last leaves some nodes empty
def test_only_x_is_read_from_other_nodes(nodes):
    a = uneven(101)
    report, entries = checked_product(canopy.Job(nodes=nodes, engine="compiled"), a), a.tocoo()
    crossing = entries.row * nodes // 101 != entries.col * nodes // 101
    assert report.remote_reads == np.count_nonzero(crossing)


def test_room_for_a_full_row_on_every_node_is_refused_if_it_cannot_fit(monkeypatch):
    n = 5000
    a = sparse.csr_array((np.ones(n), (np.zeros(n, int), np.arange(n))), (n, n))
    monkeypatch.setattr(memory, "limit", lambda: (1 << 22, "this host has"))
    monkeypatch.setattr(memory, "_held", type(memory._held)())
    with pytest.raises(canopy.CanopyError, match=r"(?s)5,000 entries on each node.*fewer --nodes"):
        CsrMatrix(canopy.Job(nodes=512), a)
    CsrMatrix(canopy.Job(nodes=16), a)
