"""A sparse matrix in compressed sparse rows (CSR), with one row on each site.

The entries lie on a grid of their own, and a row's are those from its `start` up to its `stop`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

import canopy
from canopy import Field, Site
from programs.sparse import ordering

PLAN_BYTES = 90  # of the host's memory for each entry, to plan a product on several nodes


class Rows(NamedTuple):
    """Where a matrix has entries: row i has them in `columns[start[i]:stop[i]]`."""

    start: Field
    stop: Field
    columns: Field


async def multiply(site: Site, y: Field, rows: Rows, values: Field, x: Field) -> None:
    total = 0.0
    for k in range(await site.read(rows.start), await site.read(rows.stop)):
        j = await site.read(rows.columns, at=k)
        total += await site.read(values, at=k) * await site.read(x, at=j)
    site.write(y, total)


class CsrMatrix:
    """A square matrix on a job's nodes. The only remote reads of a product are those of x.

    `reorder` narrows the band. Arrays go in and come out in the order of `a` all the same.
    """

    width, tails = None, 0  # no row is padded or cut

    def __init__(self, job: canopy.Job, a: sparse.csr_array, *, reorder: bool = False) -> None:
        self.job, self.size = job, a.shape[0]
        if job.nodes > 1:
            what = f"Planning a product with {a.nnz:,} entries"
            canopy.check_memory(PLAN_BYTES * a.nnz // job.ranks, what, "Use a smaller matrix.")
        self.grid = job.grid(self.size, boundary="open")
        self._order = np.arange(self.size)
        if reorder:
            self._order = ordering.reverse_cuthill_mckee(a)
            a = ordering.permuted(a, self._order).sorted_indices()
        self.bandwidth = ordering.bandwidth(a)
        self._rows, (self._values,) = stored(job, self.grid, a, a.data)

    def apply(self, y: Field, x: Field) -> None:
        """y = Ax"""
        self.job.sweep(multiply, y, self._rows, self._values, x)

    def vector(self, dtype: DTypeLike = float) -> Field:
        return self.grid.field(dtype=dtype)

    def from_numpy(self, vector: NDArray[Any]) -> Field:
        return self.grid.from_numpy(vector[self._order])

    def to_numpy(self, vector: Field) -> NDArray[Any]:
        return vector.to_numpy()[np.argsort(self._order)]

    def local_rows(self, vector: Field) -> Iterator[tuple[NDArray[np.intp], NDArray[Any]]]:
        """Pieces `(rows, to_numpy(vector)[rows])` of what this process holds. The rows ascend."""
        for (sites,), values in vector.local_pieces():
            ascending = np.argsort(rows := self._order[sites])
            yield rows[ascending], values[ascending]


def stored(
    job: canopy.Job, grid: canopy.Grid, a: sparse.csr_array, *data: NDArray[Any]
) -> tuple[Rows, list[Field]]:
    """The rows of `a` on `grid`, and a field for each array that has a value for every entry.

    A row's entries lie on the row's own node. A grid is split evenly, so each node gets as much
    room as the fullest needs, and no row reaches what is left over.
    """
    (size,), (nodes,) = grid.shape, grid.nodes
    firsts = a.indptr[-(-np.arange(nodes + 1) * size // nodes)].astype(np.int64)
    room = max(1, int(np.diff(firsts).max()))
    entry_bytes = 4 + sum(array.itemsize for array in data)
    what = f"Room for {room:,} entries on each node, as the fullest needs,"
    canopy.check_memory(nodes * room * entry_bytes // job.ranks, what, "Use fewer --nodes.")
    entries = job.grid(nodes * room, boundary="open", nodes=grid.nodes)
    shifts = room * np.arange(nodes) - firsts[:-1]

    def of_rows(bounds: NDArray[Any]) -> Field:
        field = grid.field(dtype=np.int32 if nodes * room < 1 << 31 else np.int64)
        field.assign(lambda row: bounds[row] + shifts[row * np.int64(nodes) // size])
        return field

    def of_entries(array: NDArray[Any], dtype: DTypeLike) -> Field:
        field = entries.field(dtype=dtype)
        if a.nnz:
            field.assign(lambda k: array.take(k - shifts[k // room], mode="clip"))
        return field

    rows = Rows(of_rows(a.indptr[:-1]), of_rows(a.indptr[1:]), of_entries(a.indices, np.int32))
    return rows, [of_entries(array, array.dtype) for array in data]
