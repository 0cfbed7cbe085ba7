"""Orders of the rows. A narrow band keeps the values that a row reads near that row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph


def reverse_cuthill_mckee(a: sparse.csr_array, block: int = 1) -> NDArray[Any]:
    """The rows in their new order. Each run of `block` rows stays together."""
    blocks, entries = a.shape[0] // block, a.tocoo()
    links = np.ones(entries.nnz, bool), (entries.row // block, entries.col // block)
    order = csgraph.reverse_cuthill_mckee(sparse.csr_array(links, (blocks, blocks)))
    return np.ravel(order[:, None] * block + np.arange(block))


def permuted(a: sparse.csr_array, rows: NDArray[Any]) -> sparse.csr_array:
    return a[rows][:, rows]


def bandwidth(a: sparse.csr_array) -> int:
    """The largest |i − j| of an entry."""
    entries = a.tocoo()
    return int(abs(entries.row - entries.col).max(initial=0))
