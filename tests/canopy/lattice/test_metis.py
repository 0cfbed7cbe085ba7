import ctypes
import re
import sys
import tomllib
import types

import numpy as np
import pytest
from scipy import sparse

import canopy
from programs.sparse import poisson
from tests.launching import ROOT


def scrambled_mesh(side=32):
    rows = np.random.default_rng(0).permutation(side * side)
    return poisson.matrix((side, side))[rows][:, rows]


def cut(a, owners):
    entries = a.tocoo()
    return np.count_nonzero(owners[entries.row] != owners[entries.col])


@pytest.mark.parametrize("side", [2, 4, 8])
def test_a_scrambled_mesh_is_cut_nearly_as_well_as_by_squares(side):
    a = scrambled_mesh()
    assert cut(a, canopy.partition(a, side * side)) <= 1.4 * 4 * 32 * (side - 1)


def test_separate_parts_are_not_cut():
    a = sparse.block_diag([np.triu(np.ones((9, 9)))] * 4, "csr")
    rows = np.random.default_rng(1).permutation(36)
    assert cut(a[rows][:, rows], canopy.partition(a[rows][:, rows], 4)) == 0


def test_only_the_pattern_matters():
    a = sparse.triu(scrambled_mesh(12), format="coo")
    twice = np.tile(a.row, 2)[::-1], np.tile(a.col, 2)[::-1]
    forms = [
        *(a.asformat(x) for x in ("csr", "csc", "lil", "dok")),
        *(sparse.csr_matrix(a), a.T, 1j * a, a.toarray(), a.toarray().tolist(), a.toarray() != 0),
        sparse.triu(a, 1),
        sparse.coo_array((np.zeros(a.nnz), (a.row, a.col)), a.shape),
        sparse.coo_array((np.repeat([1, -1], a.nnz), twice), a.shape),
    ]
    expected = canopy.partition(a, 6)
    for form in forms:
        np.testing.assert_array_equal(canopy.partition(form, (2, 3)), expected, strict=True)
    assert forms[-1].nnz == 2 * a.nnz  # it is left as it was


def test_any_graph_is_balanced_in_silence(capfd):
    rng = np.random.default_rng(2)
    for trial in range(150):
        nodes = int(rng.integers(1, 70))
        rows = 1 + int(nodes * rng.choice([1, 2, 5, 60]) * rng.random())
        tails = rng.integers(rows, size=int(rows * rng.choice([0, 0.1, 1, 4])))
        heads = (rows * rng.random(len(tails)) ** [1, 6, 99][trial % 3]).astype(int)  # up to a star
        a = sparse.coo_array((np.ones(len(tails)), (tails, heads)), (rows, rows))
        sizes, mean = np.bincount(canopy.partition(a, nodes), minlength=nodes), rows / nodes
        assert (len(sizes), sizes.sum()) == (nodes, rows)
        assert all((abs(sizes - mean) < 1) | (abs(sizes - mean) <= 0.0301 * mean))
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "matrix, nodes, message",
    [
        (sparse.csr_array((3, 4)), 2, "a square matrix, not one of shape (3, 4)"),
        (np.ones(4), 2, "not one of shape (4,)"),
        ("a.mtx", 2, "The matrix must be bool, integer, real or complex, not str"),
        (np.eye(3), 0, "nodes must be a whole number of at least 1, not 0"),
        (np.eye(3), 2.0, "not 2.0"),
        (sparse.coo_array((1 << 40, 1 << 40)), 2, "Partitioning 1,099,511,627,776 rows"),
    ],
)
def test_bad_arguments_are_refused(matrix, nodes, message):
    with pytest.raises(canopy.CanopyError, match=re.escape(message)):
        canopy.partition(matrix, nodes)


@pytest.mark.parametrize(
    "module, cause", [(None, "is not installed"), (types.ModuleType("pymetis"), "is older than")]
)
def test_without_pymetis_the_advice_names_the_extra_that_has_it(monkeypatch, module, cause):
    monkeypatch.setitem(sys.modules, "pymetis", module)
    with pytest.raises(canopy.CanopyError, match=cause) as caught:
        canopy.partition(np.eye(3), 2)
    (extra,) = re.findall(r'pip install "\.\[(\w+)\]"', str(caught.value))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"][extra][0].startswith("pymetis")
