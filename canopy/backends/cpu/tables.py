"""The tables that lead a kernel through a set of sites and to the sites that they read."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import jit, plain_if_short
from canopy.lattice.ghosts import Ghosts
from canopy.lattice.layout import Layout
from canopy.lattice.sets import Sites, Where, follow, target_of

FIRST_ADDRESS = 3

_BLOCKS_AT_ONCE = 1 << 12
_SHUFFLE_CACHE = 1 << 10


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


def make_tables(
    sites: Sites,
    wheres: Sequence[Where],
    lanes: int,
    chunk: int,
    ghosts: Ghosts,
    only: int | None = None,
) -> Tables:
    """`only` restricts them to the site in that slot."""
    domain, layout = sites.domain, sites.domain.layout
    if only is None:
        blocks, inner = layout.visiting_order(chunk * lanes // layout.lanes)
    else:
        blocks, inner = np.array([only // layout.lanes]), layout.place_of(only // layout.lanes)
    draft = _Draft(len(wheres), lanes, chunk)
    reaches_set = np.zeros(len(wheres), bool)
    for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
        part = slice(start, start + _BLOCKS_AT_ONCE)
        coords, active = layout.coordinates(tuple(x[part] for x in inner))
        slots = blocks[part, None] * layout.lanes + np.arange(layout.lanes)
        active &= sites.contains(coords) if only is None else slots == only
        active = active.reshape(-1, lanes)
        used = active.any(axis=1)
        coords, active = tuple(x.reshape(-1, lanes)[used] for x in coords), active[used]
        sources = np.empty((len(wheres), *active.shape), np.int64)
        waits = np.zeros(len(active), bool)
        for address, where in enumerate(wheres):
            target = target_of(domain, where)
            reached, inside = follow(domain, coords, where)
            sources[address] = np.where(inside, ghosts.slots_at(target, reached), -1)
            is_ghost = sources[address] >= target.layout.slots
            waits |= (is_ghost & active).any(axis=1)
            if target is domain and not reaches_set[address]:
                is_own = (sources[address] >= 0) & ~is_ghost & active
                reaches_set[address] = sites.contains(tuple(x[is_own] for x in reached)).any()
        draft.add(slots.reshape(-1, lanes)[used, 0] // lanes, active, sources, waits)
    return draft.finished(tuple(reaches_set.tolist()))


class _Draft:
    """Tables in the making."""

    def __init__(self, addresses: int, lanes: int, chunk: int) -> None:
        self._addresses, self._lanes, self._chunk = addresses, lanes, chunk
        none = np.empty((0, run_width(addresses)), np.int32)
        self._interior, self._boundary = [none], [none]
        self._shuffles = [np.zeros((1, lanes + 1), np.int32)]

    def add(
        self,
        vectors: NDArray[np.int64],
        active: NDArray[np.bool_],
        sources: NDArray[np.int64],
        waits: NDArray[np.bool_],
    ) -> None:
        if not waits.any():
            self._interior.append(self._runs(vectors, active, sources))
            return
        for runs, chosen in ((self._interior, ~waits), (self._boundary, waits)):
            runs.append(self._runs(vectors[chosen], active[chosen], sources.compress(chosen, 1)))

    def finished(self, reaches_set: tuple[bool, ...]) -> Tables:
        interior, boundary = map(np.concatenate, (self._interior, self._boundary))
        early, late = self._chunk_starts(interior), self._chunk_starts(boundary) + len(interior)
        table = np.concatenate([interior, boundary])
        return Tables(
            runs=table,
            shuffles=np.concatenate(self._shuffles),
            chunks=np.concatenate([early, late, [len(table)]]).astype(np.int32),
            interior_chunks=len(early),
            vectors=int(table[:, 1].sum()),
            reaches_set=reaches_set,
        )

    def _runs(
        self, vectors: NDArray[np.int64], active: NDArray[np.bool_], sources: NDArray[np.int64]
    ) -> NDArray[np.int32]:
        found = np.empty((len(vectors), run_width(self._addresses)), np.int32)
        rows = np.empty((len(vectors) * self._addresses + 1, self._lanes + 1), np.int32)
        known = sum(map(len, self._shuffles))
        count, row_count = _find_runs(vectors, active, sources, self._chunk, known, found, rows)
        self._shuffles.append(rows[:row_count].copy())
        return found[:count].copy()

    def _chunk_starts(self, runs: NDArray[np.int32]) -> NDArray[np.int64]:
        before = np.cumsum(runs[:, 1]) - runs[:, 1]
        return np.flatnonzero(np.diff(before // self._chunk, prepend=-1))


@functools.lru_cache(maxsize=16)
def coordinate_tables(layout: Layout, shape: tuple[int, ...]) -> dict[str, NDArray[np.int64]]:
    """Each coordinate, and the C-order index, as a term for the block plus a term for the lane."""
    _, by_block = layout.visiting_order(2 * layout.blocks + 2)
    tables: dict[str, NDArray[np.int64]] = {}
    for kind, terms in (("blocks", by_block), ("lanes", layout.lane_origins())):
        tables |= {f"axis{axis}.{kind}": term for axis, term in enumerate(terms)}
        index = np.zeros_like(terms[0])
        for term, extent in zip(terms, shape, strict=True):
            index = index * extent + term
        tables[f"index.{kind}"] = index
    return {name: np.ascontiguousarray(table, np.int64) for name, table in tables.items()}


@plain_if_short(lambda vectors, active, sources, *_: active.size + 2 * sources.size)
@jit
def _find_runs(
    vectors: NDArray[np.int64],
    active: NDArray[np.bool_],
    sources: NDArray[np.int64],
    longest: int,
    first_shuffle: int,
    runs: NDArray[np.int32],
    rows: NDArray[np.int32],
) -> tuple[int, int]:
    """Fill `runs` and `rows` from the slots that each lane reads, and return how many of each."""
    lanes = active.shape[1]
    recent = np.full(_SHUFFLE_CACHE, -1, np.int64)
    count = row_count = 0
    for v in range(len(vectors)):
        run, mask = runs[count], 0
        for lane in range(lanes):
            mask |= int(active[v, lane]) << lane
        run[0], run[1], run[2] = vectors[v], 1, mask
        for address in range(len(sources)):
            source = 0
            for lane in range(lanes):
                if active[v, lane] and sources[address, v, lane] >= 0:
                    source = sources[address, v, lane] // lanes
            is_direct = is_within = True
            digest = beyond = 0
            for lane in range(lanes):
                slot = sources[address, v, lane]
                step = slot - source * lanes if active[v, lane] and slot >= 0 else lane
                beyond |= int(active[v, lane] and slot < 0) << lane
                rows[row_count, lane] = step
                is_direct &= step == lane
                is_within &= 0 <= step < lanes
                digest = (digest * 31 + step) % 1_000_003
            rows[row_count, lanes], digest, shuffle = beyond, digest + beyond, 0
            if beyond or not is_direct:
                known = recent[digest % _SHUFFLE_CACHE]
                is_known = known >= 0
                for lane in range(lanes + 1):
                    is_known = is_known and rows[known, lane] == rows[row_count, lane]
                if not is_known:
                    known = recent[digest % _SHUFFLE_CACHE] = row_count
                    row_count += 1
                shuffle = (first_shuffle + known) * (1 if is_within else -1)
            run[FIRST_ADDRESS + 2 * address], run[FIRST_ADDRESS + 2 * address + 1] = source, shuffle
        last = runs[max(count - 1, 0)]
        continues = (
            count > 0 and last[1] < longest and run[0] == last[0] + last[1] and run[2] == last[2]
        )
        for column in range(FIRST_ADDRESS, len(run), 2):
            continues &= (
                run[column] == last[column] + last[1] and run[column + 1] == last[column + 1]
            )
        if continues:
            last[1] += 1
        else:
            count += 1
    return count, row_count
