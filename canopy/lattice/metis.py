"""Owners for the rows of a sparse matrix, or the vertices of a graph, from METIS."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from canopy.base.errors import CanopyError
from canopy.lattice import memory, values
from canopy.lattice.box import Ints, node_counts

_SLACK = 0.03  # of the mean: how far a node's rows may be from it
# Of the host's memory: to make the graph from the entries, and for METIS to cut it.
_ROW_BYTES, _ENTRY_BYTES, _EDGE_BYTES = 150, 60, 150
_FEW_NODES, _FEW_ROWS = 8, 32  # up to these, in all and on each node, bisection does better


def partition(matrix: Any, nodes: int | Sequence[int]) -> Ints:
    """A node for each row of a square `matrix`, such that few entries join two nodes.

    Give the result to `job.grid` as `owners`. Each node gets the mean number of rows, to within 3%
    or one row. Only the pattern matters: what a SciPy matrix stores, or what is not zero in a dense
    one. The same pattern gives the same owners, also on every rank.
    """
    count, metis = math.prod(node_counts(nodes)), _library()
    graph = _graph_of(matrix)
    rows = graph.shape[0]
    if count == 1 or rows <= count or not graph.nnz:  # METIS mishandles these
        return np.asarray(np.arange(rows) * min(count, rows) // max(rows, 1))
    _check_room(rows, _EDGE_BYTES * graph.nnz)
    starts, ends, weights = (
        x.astype(metis.zero_copy_dtype()) for x in (graph.indptr, graph.indices, graph.data)
    )
    # Rows get no weights: with uneven ones METIS leaves nodes empty, and prints complaints.
    _, owners = metis.part_graph(
        count,
        metis.CSRAdjacency(starts, ends),
        eweights=weights,
        recursive=count <= _FEW_NODES or rows <= _FEW_ROWS * count,
        options=metis.Options(seed=1),
    )
    return _balanced(np.array(owners, np.int64), graph, count)


def _library() -> Any:
    try:
        import pymetis
    except ImportError as error:
        cause = "is not installed" if error.name == "pymetis" else f"does not load: {error}"
    else:
        if hasattr(pymetis, "CSRAdjacency"):
            return pymetis
        cause = "is older than 2025.2"
    raise CanopyError(
        f"A partition from METIS needs pymetis, which {cause}.\n"
        'Install it with `pip install ".[metis]"` in Canopy\'s folder.'
    )


def _graph_of(matrix: Any) -> sparse.csr_array:
    """Symmetric and with no loops, as METIS needs. An edge weighs as many entries as it has."""
    is_sparse = sparse.issparse(matrix)
    matrix = matrix if is_sparse else values.numbers(matrix, "The matrix")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise CanopyError(f"partition needs a square matrix, not one of shape {matrix.shape}.")
    rows, stored = matrix.shape[0], int(matrix.nnz if is_sparse else np.count_nonzero(matrix))
    _check_room(rows, _ENTRY_BYTES * stored)
    entries = matrix.tocoo() if is_sparse else sparse.coo_array(matrix != 0)
    apart = entries.row != entries.col
    links = np.ones(np.count_nonzero(apart), bool), (entries.row[apart], entries.col[apart])
    pattern = sparse.csr_array(links, (rows, rows)).astype(np.int8)
    return sparse.csr_array(pattern + pattern.T).sorted_indices()


def _check_room(rows: int, more: int) -> None:
    what = f"Partitioning {rows:,} rows"
    memory.check_memory(_ROW_BYTES * rows + more, what, "Use a smaller matrix.")


def _balanced(owners: Ints, graph: sparse.csr_array, count: int) -> Ints:
    """METIS may miss its bound. A node with too many rows gives up those least tied to it."""
    sizes = np.bincount(owners, minlength=count)
    surplus = sizes - _fair_sizes(sizes)
    if not surplus.any():
        return owners
    entries = graph.tocoo()
    inner = entries.data * (owners[entries.row] == owners[entries.col])
    order = np.lexsort((np.bincount(entries.row, inner, len(owners)), owners))
    turn = np.arange(len(owners)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    leaving = order[turn < np.repeat(surplus, sizes)]
    owners[leaving] = np.repeat(np.arange(count), np.maximum(-surplus, 0))
    return owners


def _fair_sizes(sizes: Ints) -> Ints:
    """Sizes near these and with their sum, all within the slack."""
    mean = sizes.mean()
    least = min(math.floor(mean), math.ceil(mean * (1 - _SLACK)))
    most = max(math.ceil(mean), math.floor(mean * (1 + _SLACK)))
    fair = np.clip(sizes, least, most)
    missing = int(sizes.sum() - fair.sum())
    room = most - fair if missing > 0 else fair - least
    before = np.cumsum(room) - room
    return np.asarray(fair + np.sign(missing) * np.clip(abs(missing) - before, 0, room))
