"""Which node owns which row of a matrix, or which vertex of a graph."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import canopy

Partition = Literal["block", "cyclic", "metis"]
Owners = NDArray[np.int64] | None  # None for blocks

ROWS_AT_ONCE = 1 << 16


def owners(job: canopy.Job, partition: Partition, a: sparse.csr_array | sparse.bsr_array) -> Owners:
    """The node of each row of `a`, or of each row of its blocks."""
    rows = len(a.indptr) - 1
    if partition == "block":
        return None
    if partition == "cyclic":
        return np.arange(rows) % job.nodes
    if partition != "metis":
        raise canopy.CanopyError(f"The partition is block, cyclic or metis, not {partition!r}.")
    pattern = sparse.csr_array((np.ones(len(a.indices), bool), a.indices, a.indptr), (rows, rows))
    return canopy.partition(pattern, job.nodes)


def held(vector: canopy.Field) -> Iterator[tuple[NDArray[np.intp], NDArray[Any]]]:
    """This process's sites of a line, and their values. Short runs of them come together."""
    runs: list[int] = []
    values: list[NDArray[Any]] = []
    for (sites,), piece in vector.local_pieces():
        runs.append(sites.start)
        values.append(piece)
        if sites.stop - runs[0] >= ROWS_AT_ONCE:
            yield _joined(runs, values)
            runs, values = [], []
    if runs:
        yield _joined(runs, values)


def _joined(starts: list[int], values: list[NDArray[Any]]) -> tuple[NDArray[np.intp], NDArray[Any]]:
    lengths = np.array(list(map(len, values)))
    gaps = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return gaps + np.arange(len(gaps)), np.concatenate(values)
