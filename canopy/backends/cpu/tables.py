"""The tables that lead a kernel through a set of sites and to the sites that they read."""

import functools
from collections.abc import Iterable, Mapping, Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.backends.cpu.runs import RunFinder, Runs
from canopy.backends.cpu.strips import Strips
from canopy.lattice.box import Ints
from canopy.lattice.ghosts import Ghosts
from canopy.lattice.layout import Layout
from canopy.lattice.sets import Sites, Where, reaches_itself

FIRST_ADDRESS = 3


def run_width(addresses: int) -> int:
    return FIRST_ADDRESS + 2 * addresses


@attrs.frozen(eq=False)
class Tables:
    """What leads a kernel through its sites, in runs, and shares them out in chunks.

    A *run* is a row of vectors that follow each other in memory, as do the vectors they read.

    A row of `runs` holds the first vector, the count and the mask of active lanes; then, for each
    address, the first source vector and a shuffle. Shuffle 0 takes the source vector as it is.
    Otherwise `shuffles[abs(shuffle)]` gives each lane's slot, counted from the source vector, and
    last a mask of the lanes that are past an open edge. A positive shuffle stays within the vector.

    Chunk `n` has the runs `chunks[n]:chunks[n + 1]`. Sums are taken chunk by chunk, in an order
    that depends on neither the nodes nor the workers.
    """

    runs: NDArray[np.int32]
    shuffles: NDArray[np.int32]
    chunks: NDArray[np.int32]
    interior_chunks: int  # these come first, and read no other rank's sites
    vectors: int
    reaches_set: tuple[bool, ...]  # for each address: whether it leads to a site of the sweep
    listed_bits: int = 0  # if it has any, the runs are as `listing` says

    @functools.cached_property
    def unshuffled(self) -> int:
        """A bit for each address, which is set if all of its vectors are read as they lie."""
        shuffles = () if self.listed_bits else self.runs[:, FIRST_ADDRESS + 1 :: 2].T
        return sum(1 << n for n, column in enumerate(shuffles) if not column.any())

    @functools.cached_property
    def halves(self) -> tuple["Tables", "Tables"]:
        """Those of the interior, and those of the boundary. Each numbers its chunks from 0."""

        def of(chunks: NDArray[np.int32], interior: int) -> Tables:
            runs = self.runs[chunks[0] : chunks[-1]]
            chunks, vectors = chunks - chunks[0], int(runs[:, 1].sum())
            return attrs.evolve(
                self, runs=runs, chunks=chunks, interior_chunks=interior, vectors=vectors
            )

        middle = self.interior_chunks
        return of(self.chunks[: middle + 1], middle), of(self.chunks[middle:], 0)


def make_tables(
    sites: Sites,
    wheres: Sequence[Where],
    lanes: int,
    chunk: int,
    ghosts: Ghosts,
    only: int | None = None,
) -> Tables:
    """`only` restricts them to the site in that slot.

    A chunk is a box of the layout's blocks, with at most about `chunk` vectors; or several boxes,
    where the set has few in each. The addresses move no chunk's ends, unless they lead to ghosts.
    """
    finder = RunFinder(sites, wheres, lanes, ghosts, only, {})
    if only is None:
        strips = Strips(sites, wheres, lanes, chunk)
        models = [finder.runs(*blocks) for blocks in strips.blocks_of_models()]
        interior, boundary = (strips.repeated(Runs.joined(x)) for x in zip(*models, strict=True))
    else:
        block = np.array([only // sites.domain.layout.lanes])
        interior, boundary = ([x] for x in finder.runs(block, np.zeros_like(block)))
    reaches_set = finder.reaches_set
    if only is None and sites.mask is not None and not strips.are_all_models:
        reaches_set = [
            x or reaches_itself(sites, y) for x, y in zip(reaches_set, wheres, strict=True)
        ]
    early = _chunk_starts(interior, 1 if sites.mask is None else _half(chunk))
    late = _chunk_starts(boundary, _half(chunk))
    table = _rows([*interior, *boundary], len(wheres))
    late += sum(len(x.group) for x in interior)
    return Tables(
        runs=table,
        shuffles=np.concatenate(finder.shuffles),
        chunks=np.concatenate([early, late, [len(table)]]).astype(np.int32),
        interior_chunks=len(early),
        vectors=int(table[:, 1].sum()),
        reaches_set=tuple(reaches_set),
    )


def boundary_tables(
    sites: Sites,
    wheres: Sequence[Where],
    lanes: int,
    chunk: int,
    ghosts: Ghosts,
    sides: Mapping[int, bool],
) -> Tables:
    """The second of the `halves` of `make_tables`, with `sides` as a `RunFinder` takes them."""
    finder = RunFinder(sites, wheres, lanes, ghosts, None, sides)
    strips = Strips(sites, wheres, lanes, chunk)
    runs = strips.repeated(Runs.joined([finder.runs(*x)[1] for x in strips.blocks_of_models()]))
    table = _rows(runs, len(wheres))
    chunks = np.append(_chunk_starts(runs, _half(chunk)), len(table)).astype(np.int32)
    return Tables(table, np.concatenate(finder.shuffles), chunks, 0, int(table[:, 1].sum()), ())


def _half(chunk: int) -> int:
    return max(1, chunk // 2)


def _chunk_starts(parts: list[Runs], least: int) -> Ints:
    """Each group of runs is a box. One with at `least` so many vectors ends its chunk."""
    group, count = (
        np.concatenate(x) for x in zip(*((x.group, x.length) for x in parts), strict=True)
    )
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    sizes = np.add.reduceat(count, starts, dtype=np.int64)
    before = np.cumsum(sizes) - sizes
    return starts[np.flatnonzero(np.diff(before // least, prepend=-1))]


def _rows(parts: list[Runs], addresses: int) -> NDArray[np.int32]:
    table = np.empty((sum(len(x.group) for x in parts), run_width(addresses)), np.int32)
    end = 0
    for runs in parts:
        rows = table[end : (end := end + len(runs.group))]
        rows[:, 0], rows[:, 1], rows[:, 2] = runs.first, runs.length, runs.mask
        rows[:, FIRST_ADDRESS::2] = np.maximum(runs.sources, 0).T
        rows[:, FIRST_ADDRESS + 1 :: 2] = runs.shuffles.T
    return table


@functools.lru_cache(maxsize=16)
def coordinate_tables(layout: Layout, shape: tuple[int, ...]) -> dict[str, NDArray[np.int64]]:
    """Each coordinate, the index and the position: a term for the block plus one for the lane."""
    by_block = layout.steps_of(np.arange(layout.blocks))
    tables: dict[str, NDArray[np.int64]] = {}
    for kind, terms in (("blocks", by_block), ("lanes", layout.lane_origins())):
        tables |= {f"axis{axis}.{kind}": term for axis, term in enumerate(terms)}
        corner = layout.box.start if kind == "lanes" else [0] * len(shape)
        tables[f"index.{kind}"] = _in_c_order(terms, shape)
        tables[f"position.{kind}"] = _in_c_order(map(np.subtract, terms, corner), layout.box.shape)
    return {name: np.ascontiguousarray(table, np.int64) for name, table in tables.items()}


def _in_c_order(coordinates: Iterable[Ints], shape: tuple[int, ...]) -> Ints:
    index = np.zeros((), np.int64)
    for x, extent in zip(coordinates, shape, strict=True):
        index = index * extent + x
    return index
