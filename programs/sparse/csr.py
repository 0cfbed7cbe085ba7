"""A sparse matrix in compressed sparse rows (CSR), with one row on each site.

The entries lie on a grid of their own, and a row's are those from its `start` up to its `stop`.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

import canopy
from canopy import Field, Site
from programs.sparse import ordering, partitions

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

    def __init__(
        self,
        job: canopy.Job,
        a: sparse.csr_array,
        *,
        reorder: bool = False,
        partition: partitions.Partition = "block",
    ) -> None:
        self.job, self.size = job, a.shape[0]
        if job.nodes > 1:
            what = f"Planning a product with {a.nnz:,} entries"
            canopy.check_memory(PLAN_BYTES * a.nnz // job.ranks, what, "Use a smaller matrix.")
        self._order = np.arange(self.size)
        if reorder:
            self._order = ordering.reverse_cuthill_mckee(a)
            a = ordering.permuted(a, self._order).sorted_indices()
        self.bandwidth = ordering.bandwidth(a)
        self._rows, (self._values,) = stored(job, a, partitions.owners(job, partition, a), a.data)
        self.grid = self._rows.start.grid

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
        for sites, values in partitions.held(vector):
            ascending = np.argsort(rows := self._order[sites])
            yield rows[ascending], values[ascending]


class _Spread(NamedTuple):
    """A grid for a matrix's entries, and how far on it they lie from their places in the matrix."""

    entries: canopy.Grid
    shift_of_row: Callable[[NDArray[Any]], NDArray[Any]]
    shift_of_site: Callable[[NDArray[Any]], NDArray[Any]]


def stored(
    job: canopy.Job, a: sparse.csr_array, owners: partitions.Owners, *data: NDArray[Any]
) -> tuple[Rows, list[Field]]:
    """The rows of `a` on a new grid, and a field for each array that has a value for every entry.

    A row's entries lie on the row's own node.
    """
    grid = job.grid(a.shape[0], boundary="open", owners=owners)
    entry_bytes = 4 + sum(array.itemsize for array in data)
    entries, shift_of_row, shift_of_site = (
        _in_blocks(job, a, entry_bytes) if owners is None else _by_owner(job, a, owners)
    )

    def of_rows(bounds: NDArray[Any]) -> Field:
        field = grid.field(dtype=np.int32 if entries.shape[0] < 1 << 31 else np.int64)
        field.assign(lambda row: bounds[row] + shift_of_row(row))
        return field

    def of_entries(array: NDArray[Any], dtype: DTypeLike) -> Field:
        field = entries.field(dtype=dtype)
        if a.nnz:
            field.assign(lambda k: array.take(k - shift_of_site(k), mode="clip"))
        return field

    rows = Rows(of_rows(a.indptr[:-1]), of_rows(a.indptr[1:]), of_entries(a.indices, np.int32))
    return rows, [of_entries(array, array.dtype) for array in data]


def _in_blocks(job: canopy.Job, a: sparse.csr_array, entry_bytes: int) -> _Spread:
    """Blocks are even, so each node gets the room that the fullest needs. No row uses the rest."""
    size, nodes = a.shape[0], job.nodes
    firsts = a.indptr[-(-np.arange(nodes + 1) * size // nodes)].astype(np.int64)
    room = max(1, int(np.diff(firsts).max()))
    what = f"Room for {room:,} entries on each node, as the fullest needs,"
    canopy.check_memory(nodes * room * entry_bytes // job.ranks, what, "Use fewer --nodes.")
    shifts = room * np.arange(nodes) - firsts[:-1]
    return _Spread(
        job.grid(nodes * room, boundary="open"),
        lambda row: shifts[row * np.int64(nodes) // size],
        lambda k: shifts[k // room],
    )


def _by_owner(job: canopy.Job, a: sparse.csr_array, owners: NDArray[np.int64]) -> _Spread:
    """Node after node, with no gaps. So a rank needs memory only for its own entries."""
    order = np.argsort(owners, kind="stable")
    stops = np.cumsum(np.diff(a.indptr)[order], dtype=np.int64)
    shifts = stops[np.argsort(order)] - a.indptr[1:]

    def row_at(k: NDArray[Any]) -> NDArray[Any]:
        return order.take(np.searchsorted(stops, k, "right"), mode="clip")

    entries = job.grid(max(1, a.nnz), boundary="open", owners=lambda k: owners[row_at(k)])
    return _Spread(entries, shifts.take, lambda k: shifts[row_at(k)])
