import numpy as np
import pytest
import scipy.io
from scipy import sparse

import canopy
from programs import graph, sparse_cg
from programs.sparse.csr import CsrMatrix
from programs.sparse.matrix import Matrix
from tests.canopy.lattice.test_metis import cut, scrambled_mesh
from tests.programs.sparse.test_matrix import uneven
from tests.programs.test_sparse_cg import arrow

NODES = 5


def expected_owners(a, partition):
    return np.arange(a.shape[0]) % NODES if partition == "cyclic" else canopy.partition(a, NODES)


@pytest.mark.parametrize("partition", ["cyclic", "metis"])
@pytest.mark.parametrize("kind", [Matrix, CsrMatrix])
def test_only_the_entries_between_two_nodes_are_remote(kind, partition):
    """So tails and CSR entries lie with their rows."""
    a, job = uneven(), canopy.Job(nodes=NODES, engine="compiled")
    stored, vector = kind(job, a, partition=partition), np.arange(101.0)
    stored.apply(y := stored.vector(), stored.from_numpy(vector))
    np.testing.assert_allclose(stored.to_numpy(y), a @ vector, atol=1e-10)
    assert job.report().remote_reads == cut(a, expected_owners(a, partition))
    assert job.report().remote_writes == 0
    assert stored.tails or kind is CsrMatrix


def test_a_matrix_with_no_entries_can_be_dealt_out():
    stored = CsrMatrix(canopy.Job(nodes=2), sparse.csr_array((5, 5)), partition="cyclic")
    stored.apply(y := stored.from_numpy(np.ones(5)), stored.from_numpy(np.ones(5)))
    assert not y.to_numpy().any()


def remote_accesses(main, out, **options):
    """By partition, once all have given the same result and the same file."""
    found, remote = [], {}
    for partition in ("block", "cyclic", "metis"):
        job = canopy.Job(nodes=NODES, engine="compiled")
        found.append((main(job, partition=partition, out=out, **options), out.read_bytes()))
        remote[partition] = job.report().remote_reads + job.report().remote_writes
    assert found[0] == found[1] == found[2]
    return remote


@pytest.mark.parametrize(
    "options", [{}, {"storage": "csr"}, {"storage": "blocked", "order": "rcm"}], ids=str
)
def test_sparse_cg_gives_the_same_bits_on_any_partition(tmp_path, options):
    scipy.io.mmwrite(path := tmp_path / "a.mtx", sparse.block_diag([scrambled_mesh(20), arrow()]))
    remote = remote_accesses(sparse_cg.main, tmp_path / "x.npy", matrix=path, **options)
    gain = 1 if "order" in options else 3  # a block joins three rows that lie far apart
    assert gain * remote["metis"] < min(remote["block"], remote["cyclic"])


@pytest.mark.parametrize("algorithm", graph.COLUMNS)
def test_graph_gives_the_same_bits_on_any_partition(tmp_path, algorithm):
    scipy.io.mmwrite(path := tmp_path / "a.mtx", scrambled_mesh(14))
    remote = remote_accesses(graph.main, tmp_path / "out.npy", graph=path, algorithm=algorithm)
    assert remote["metis"] < min(remote["block"], remote["cyclic"])


def test_pagerank_reads_once_for_each_edge_between_two_nodes(tmp_path):
    scipy.io.mmwrite(path := tmp_path / "a.mtx", a := uneven())
    remote = remote_accesses(graph.main, tmp_path / "out.npy", graph=path, iterations=1)
    assert all(remote[x] == cut(a, expected_owners(a, x)) for x in ("cyclic", "metis"))


def test_an_unknown_partition_is_refused():
    with pytest.raises(canopy.CanopyError, match="block, cyclic or metis, not 'best'"):
        sparse_cg.main(canopy.Job(), size=(3,), partition="best")
