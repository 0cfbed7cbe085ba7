"""A sparse matrix with one row, or one row of dense blocks, on each site.

The form is ELLPACK-R: every site has room for the same number of entries, and a length that says
how many it uses. What a long row has beyond that is cut into *tails*, which lie on a grid of their
own and add their products to their row. So memory follows the entries, not the longest row. Tails
lie in the order of their first columns, so that neighbours read near each other. They are
spread in blocks if the rows are, and else lie on their rows' nodes.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

import canopy
from canopy import Field, Site
from programs.sparse import ordering, partitions

MAX_BLOCK = 8
MAX_WIDTH = 32  # each entry of a site is an address to compile and to keep
MAX_TAIL = 12  # a short tail's columns lie close together
MAX_NUMBERS = 512  # in the blocks of one site
TAIL_COST = 15  # of finding a tail's row and adding to it, in entries
SECOND_SWEEP = 1.2  # tails must save this factor of the work, to be worth a sweep of their own
ROW_BYTES, ENTRY_BYTES = 100, 65  # of the host's memory at the peak of a solve, with SciPy's copies
NOWHERE = -1  # past the open edge: a read there gives 0 and moves nothing


async def row_product(site: Site, values: Field, columns: Field, length: Field, x: Field) -> Any:
    used = np.arange(columns.shape[0]) < await site.read(length)
    xs = await site.gather(x, at=np.where(used, await site.read(columns), NOWHERE))
    return np.einsum("kij,kj->i", await site.read(values), xs)


async def multiply(site: Site, y: Field, rows: tuple[Field, Field, Field], x: Field) -> None:
    site.write(y, await row_product(site, *rows, x))


async def multiply_tails(
    site: Site, y: Field, tails: tuple[Field, Field, Field], row: Field, x: Field
) -> None:
    site.add(y, await row_product(site, *tails, x), at=await site.read(row))


class _Tails(NamedTuple):
    """The tails of the long rows: their values, columns and lengths, and the row of each."""

    entries: tuple[Field, Field, Field]
    row: Field


class Matrix:
    """A square matrix on a job's nodes. With `block` above 1 its entries are dense blocks.

    `reorder` narrows the band. Arrays go in and come out in the order of `a` all the same.
    """

    def __init__(
        self,
        job: canopy.Job,
        a: sparse.csr_array,
        block: int = 1,
        reorder: bool = False,
        partition: partitions.Partition = "block",
    ) -> None:
        self.job, self.size, self._block = job, a.shape[0], block
        padded = sparse.csr_array(a, copy=True)
        padded.resize((self.size + -self.size % block,) * 2)
        self._order = np.arange(padded.shape[0])
        if reorder:
            self._order = ordering.reverse_cuthill_mckee(padded, block)
            padded = ordering.permuted(padded, self._order)
        real = np.flatnonzero(self._order < self.size)  # reordering may move padding inwards
        is_padded = len(real) < len(self._order)
        self.bandwidth = ordering.bandwidth(padded[real][:, real] if is_padded else padded)
        if block > 1:
            _check_blocks_fit(padded, block)
        blocks = padded.tobsr((block, block))
        blocks.sort_indices()
        starts, lengths = blocks.indptr[:-1], np.diff(blocks.indptr)
        owners = partitions.owners(job, partition, blocks)
        self.grid = job.grid(len(lengths), boundary="open", owners=owners)
        self.width, tail = _widths(lengths, min(MAX_WIDTH, MAX_NUMBERS // block**2))
        self._rows = _stored(self.grid, blocks, starts, lengths, self.width)

        counts = _tail_counts(lengths, self.width, tail)
        row = np.repeat(np.arange(len(lengths), dtype=np.int32), counts)
        skipped = self.width + tail * (np.arange(len(row)) - (np.cumsum(counts) - counts)[row])
        by_column = np.argsort(blocks.indices[starts[row] + skipped], kind="stable")
        row, skipped = row[by_column], skipped[by_column]
        self.tails, self._tails = len(row), None
        if self.tails:
            grid = job.grid(self.tails, "open", owners=None if owners is None else owners[row])
            entries = _stored(grid, blocks, starts[row] + skipped, lengths[row] - skipped, tail)
            self._tails = _Tails(entries, grid.from_numpy(row))

    def apply(self, y: Field, x: Field) -> None:
        """y = Ax"""
        self.job.sweep(multiply, y, self._rows, x)
        if self._tails is not None:
            self.job.sweep(multiply_tails, y, *self._tails, x, over=self._tails.row.grid)

    def vector(self, dtype: DTypeLike = float) -> Field:
        return self.grid.field(self._block, dtype)

    def from_numpy(self, vector: NDArray[Any]) -> Field:
        padded = np.pad(vector, (0, -self.size % self._block))
        return self.grid.from_numpy(padded[self._order].reshape(-1, self._block))

    def to_numpy(self, vector: Field) -> NDArray[Any]:
        return vector.to_numpy().ravel()[np.argsort(self._order)[: self.size]]

    def local_rows(self, vector: Field) -> Iterator[tuple[NDArray[np.intp], NDArray[Any]]]:
        """Pieces `(rows, to_numpy(vector)[rows])` of what this process holds. The rows ascend."""
        for sites, values in partitions.held(vector):
            rows = self._order.reshape(-1, self._block)[sites].ravel()
            ascending = np.argsort(rows)[: np.count_nonzero(rows < self.size)]
            yield rows[ascending], values.ravel()[ascending]


def check_memory(rows: int, entries: int, remedy: str = "Use a smaller matrix.") -> None:
    """Refuse a real matrix of this size if the host has no room to solve with it."""
    needed = ROW_BYTES * rows + ENTRY_BYTES * entries
    canopy.check_memory(needed, f"A solve with {entries:,} entries", remedy)


def _check_blocks_fit(a: sparse.csr_array, block: int) -> None:
    """One entry takes a whole block, in SciPy's copy and again in the field."""
    links = np.ones(a.nnz, bool), a.indices // block, a.indptr[::block].copy()
    pattern = sparse.csr_array(links, (a.shape[0] // block,) * 2)
    pattern.sum_duplicates()
    needed = pattern.nnz * (2 * block**2 * a.dtype.itemsize + ENTRY_BYTES) + ROW_BYTES * a.shape[0]
    what = f"A solve with {pattern.nnz:,} blocks of {block} × {block}"
    canopy.check_memory(needed, what, "Use a smaller --block, or a smaller matrix.")


def _widths(lengths: NDArray[Any], widest: int) -> tuple[int, int]:
    """The entries of a row and of a tail that leave the least work, padding included."""
    distinct, rows = np.unique(lengths, return_counts=True)

    def work(widths: tuple[int, int]) -> float:
        width, tail = widths
        tails = int(rows @ _tail_counts(distinct, width, tail))
        return (len(lengths) * width + tails * (tail + TAIL_COST)) * (SECOND_SWEEP if tails else 1)

    choices = range(1, widest + 1)
    return min(itertools.product(choices, choices[:MAX_TAIL]), key=work)


def _tail_counts(lengths: NDArray[Any], width: int, tail: int) -> NDArray[Any]:
    return np.asarray(-(-np.maximum(lengths - width, 0) // tail))


def _stored(
    grid: canopy.Grid,
    blocks: sparse.bsr_array,
    starts: NDArray[Any],
    lengths: NDArray[Any],
    width: int,
) -> tuple[Field, Field, Field]:
    """The values, columns and length of each site: up to `width` entries from its start."""
    values = grid.field((width, *blocks.blocksize), blocks.dtype)
    columns = grid.field(width, np.int32)

    def used(site: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.arange(width) < lengths[site, None])

    def entries(site: NDArray[Any]) -> NDArray[Any]:
        return np.where(used(site), starts[site, None] + np.arange(width), 0)

    values.assign(lambda site: blocks.data[entries(site)] * used(site)[..., None, None])
    columns.assign(lambda site: blocks.indices[entries(site)])
    return values, columns, grid.from_numpy(np.minimum(lengths, width).astype(np.int32))
