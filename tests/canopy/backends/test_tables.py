"""The tables, read as a kernel reads them, against where each site's addresses lead."""

import types

import numpy as np
import pytest

import canopy
from canopy.backends.cpu import listing, runs, strips
from canopy.backends.cpu.tables import FIRST_ADDRESS, boundary_tables, make_tables
from canopy.lattice import layout, values
from canopy.lattice.box import Box
from canopy.lattice.ghosts import NO_GHOSTS, Ghosts
from canopy.lattice.handles import domain_of, site_map_of, sites_of
from canopy.lattice.partition import factorizations
from canopy.lattice.sets import Sites
from tests.canopy.common import regular_positions


@pytest.fixture(autouse=True)
def small_lattices_count_as_large(monkeypatch):
    monkeypatch.setattr(strips, "_FEWEST_BLOCKS", 1)
    monkeypatch.setattr(strips, "_BLOCKS_AT_ONCE", 50)
    monkeypatch.setattr(strips, "_RUNS_AT_ONCE", 50)
    monkeypatch.setattr(layout, "_FEWEST_TILES", 2)
    monkeypatch.setattr(values, "SLAB_NUMBERS", 200)


def random_grid(rng, job, on_a_rank):
    ndim = rng.integers(1, 5)
    shape = rng.integers(1, [9000, 70, 22, 11][ndim - 1], ndim)
    shape = tuple((shape if rng.random() < 0.5 else -(-shape // 8) * 8).tolist())
    grid = job.grid(shape, [str(x) for x in rng.choice(["open", "periodic"], ndim)])
    if on_a_rank:
        domain = domain_of(grid)
        domain.held = domain.partition.box(int(rng.integers(job.nodes)))
        domain.holds_all = domain.held.size == domain.size
        domain.layout = layout.Layout(domain.held, 4 * domain.layout.lanes, domain.shape)
    return grid


def random_case(seed, monkeypatch, on_a_rank=False):
    """A set, and for each address the positions that the grid's sites name on its target."""
    rng = np.random.default_rng(seed)
    monkeypatch.setenv("CANOPY_VECTOR_BYTES", rng.choice(["16", "32", "64"]))
    if seed % 2:

        def any_split(shape, lanes, _):
            splits = list(factorizations(lanes, len(shape)))
            return splits[(seed + sum(shape)) % len(splits)]

        monkeypatch.setattr(layout, "_choose_split", any_split)
    on_a_rank |= rng.random() < 0.3
    job = canopy.Job(nodes=int(rng.choice([2, 3, 4])))
    grid, other = random_grid(rng, job, on_a_rank), random_grid(rng, job, on_a_rank)
    domain, x = domain_of(grid), np.indices(grid.shape)
    parity = int(rng.integers(2))
    masks = [rng.random(grid.shape) < 0.5, (x[0] % 5 > 1) & (x[-1] > 0), x[0] == x[0].max() // 2]
    chosen, sites = [
        (x[0] >= 0, Sites(domain)),
        (x.sum(axis=0) % 2 == parity, Sites(domain, parity=parity)),
        (mask := masks[rng.integers(3)], Sites(domain, mask=mask[domain.held.slices].copy())),
    ][rng.integers(3)]
    wheres, named = [], []
    for _ in range(rng.integers(4)):
        if rng.random() < 0.5:
            step = rng.integers(-1, 2, grid.ndim) * rng.choice([1, 1, 2, 7, 700], grid.ndim)
            wheres.append(tuple(step.tolist()))
            named.append((domain, [y + n for y, n in zip(x, step, strict=True)]))
        else:
            target = grid if rng.random() < 0.5 else other
            positions = regular_positions(rng, grid.shape, target.shape)
            if rng.random() < 0.2:
                positions[tuple(rng.integers(grid.shape))] += 1
            given = positions if rng.random() < 0.5 else lambda *x, table=positions: table[x]
            wheres.append(site_map_of(grid.map(target, given)))
            named.append((domain_of(target), list(np.moveaxis(positions, -1, 0))))
    lanes = domain.layout.lanes // int(rng.choice([1, 2]))
    chunk = int(rng.choice([4, 7, 32, 100, 300, 3000]))
    held = np.zeros(grid.shape, bool)
    held[domain.held.slices] = True
    return types.SimpleNamespace(
        sites=sites, chosen=chosen & held, wheres=wheres, named=named, lanes=lanes, chunk=chunk
    )


def sites_named(target, positions, chosen):
    """C-order indices, with -1 past an open edge."""
    index, inside = 0, True
    for y, extent, wraps in zip(positions, target.shape, target.geometry.periodic, strict=True):
        index = index * extent + y[chosen] % extent
        inside = inside & (wraps | (y[chosen] >= 0) & (y[chosen] < extent))
    return np.where(inside, index, -1)


def walked(tables, lanes):
    """For each active lane: its slot, its chunk, and the slot that each address reads or -1."""
    count = tables.runs[:, 1]
    step = np.concatenate([np.arange(n) for n in [0, *count]])[:, None]
    rows, lane = np.repeat(tables.runs, count, axis=0), np.arange(lanes)
    chunk = np.repeat(np.repeat(np.arange(len(tables.chunks) - 1), np.diff(tables.chunks)), count)
    active, reads = (rows[:, 2:3] >> lane & 1) == 1, []
    assert active.any(axis=1).all() and len(rows) == tables.vectors
    for column in range(FIRST_ADDRESS, rows.shape[1], 2):
        source, shuffle = rows[:, column, None] + step, rows[:, column + 1, None]
        shuffles = tables.shuffles[abs(shuffle[:, 0])]
        steps = np.where(shuffle == 0, lane, shuffles[:, :-1])
        assert np.array_equal(shuffle[:, 0] >= 0, ((steps >= 0) & (steps < lanes)).all(axis=1))
        assert (source >= 0).all()
        reads.append(np.where(shuffles[:, -1:] >> lane & 1, -1, source * lanes + steps)[active])
    slots = (rows[:, :1] + step) * lanes + lane
    return slots[active], np.broadcast_to(chunk[:, None], active.shape)[active], reads


def reads_of(case):
    """For each address, the sites that it reaches and which of them are remote; and the ghosts."""
    reached = [(target, sites_named(target, y, case.chosen)) for target, y in case.named]
    remote = [
        (x >= 0) & ~target.held.holds(np.unravel_index(x.clip(0), target.shape))
        for target, x in reached
    ]
    ghosts = Ghosts((target, x[far]) for (target, x), far in zip(reached, remote, strict=True))
    return reached, remote, ghosts


def check(case):
    domain, (reached, remote, ghosts) = case.sites.domain, reads_of(case)
    tables = make_tables(case.sites, case.wheres, case.lanes, case.chunk, ghosts)
    slots, chunks, reads = walked(tables, case.lanes)
    own = domain.layout.slots_at(np.nonzero(case.chosen))
    assert np.array_equal(np.sort(slots), np.sort(own))
    order = np.argsort(slots)[np.argsort(np.argsort(own))]
    for (target, x), read, reaches in zip(reached, reads, tables.reaches_set, strict=True):
        assert np.array_equal(read[order], np.where(x < 0, -1, ghosts.slots_of(target, x.clip(0))))
        assert reaches == (target is domain and case.chosen.ravel()[x[x >= 0]].any())
    waiting = own[np.any([own < 0, *remote], axis=0)] // case.lanes
    assert np.array_equal(chunks >= tables.interior_chunks, np.isin(slots // case.lanes, waiting))
    sizes = np.add.reduceat(tables.runs[:, 1], tables.chunks[:-1])
    assert sizes.max(initial=0) <= 1.5 * case.chunk + 1
    if not len(waiting):
        plain = walked(make_tables(case.sites, [], case.lanes, case.chunk, ghosts), case.lanes)
        assert np.array_equal(plain[:2], (slots, chunks))
    for n in order[:1]:
        one = make_tables(case.sites, case.wheres, case.lanes, case.chunk, ghosts, int(slots[n]))
        slot, _, read = walked(one, case.lanes)
        assert [x.tolist() for x in (slot, *read)] == [[x[n]] for x in (slots, *reads)]


@pytest.mark.parametrize("seed", range(150))
def test_each_site_is_visited_once_and_reads_where_its_addresses_lead(seed, monkeypatch):
    check(random_case(seed, monkeypatch))


@pytest.mark.parametrize("seed", range(40))
def test_a_side_of_an_address_reads_what_the_whole_does_and_nothing_else(seed, monkeypatch):
    case = random_case(seed, monkeypatch, on_a_rank=True)
    (*_, ghosts), count, walk = reads_of(case), len(case.wheres), (case.lanes, case.chunk)
    whole = walked(make_tables(case.sites, case.wheres, *walk, ghosts).halves[1], case.lanes)
    sides = {n: n >= count for n in range(2 * count)}
    found = walked(boundary_tables(case.sites, 2 * case.wheres, *walk, ghosts, sides), case.lanes)
    assert np.array_equal(found[:2], whole[:2])
    for n, is_ghost in sides.items():
        read, expected = found[2][n], whole[2][n % count]
        held = case.named[n % count][0].layout.slots
        is_needed = (expected >= 0) & ((expected >= held) == is_ghost)
        assert np.array_equal(read[is_needed], expected[is_needed])
        assert np.all(((read >= held) == is_ghost) | (read < case.lanes))


def test_a_run_that_reads_nothing_is_not_carried_on_by_one_that_reads_the_first_vector():
    same, first = np.ones(3, np.int32), np.arange(3, dtype=np.int32)
    merged = runs.Runs(same, first, same, same, first[None] - 1, 0 * first[None]).merged()
    assert (merged.length.tolist(), merged.sources.tolist()) == ([1, 2], [[-1, 0]])


@pytest.mark.parametrize("seed", range(10))
def test_shuffles_with_one_digest_are_told_apart(seed, monkeypatch):
    monkeypatch.setattr(runs, "_MIXER", np.int64(0))
    check(random_case(seed, monkeypatch))


@pytest.mark.parametrize("shape", [(8, 8, 8, 8), (16, 32, 8), (64, 128)])
@pytest.mark.parametrize("abreast", [1, 2])
def test_a_periodic_offset_stays_within_a_vector(shape, abreast):
    grid = canopy.Job().grid(shape)
    domain = domain_of(grid)
    tables = make_tables(
        sites_of(grid), domain.steps, domain.layout.lanes // abreast, 16, NO_GHOSTS
    )
    assert (tables.runs[:, FIRST_ADDRESS + 1 :: 2] >= 0).all()


@pytest.mark.parametrize("chunk", [4, 16, 24, 100, 700])
def test_a_chunk_is_a_box_of_blocks(chunk):
    grid = canopy.Job().grid((16, 32, 64))
    plan = domain_of(grid).layout
    slots, chunks, _ = walked(
        make_tables(sites_of(grid), [], plan.lanes, chunk, NO_GHOSTS), plan.lanes
    )
    assert chunks.max() < 2 * plan.blocks / chunk
    for number in range(0, chunks.max(), 7):
        places = np.array(plan.places_of(np.unique(slots[chunks == number] // plan.lanes)))
        box = Box(tuple(places.min(axis=1)), tuple(places.max(axis=1) + 1))
        assert box.size == places.shape[1] <= chunk
        assert box.shape[-1] == plan.outer[-1] or chunk < plan.outer[-1]


@pytest.mark.parametrize("shape", [(1 << 20,), (1024, 1024), (128, 64, 128)])
def test_few_sites_of_a_large_lattice_are_looked_at(shape, monkeypatch):
    monkeypatch.undo()
    grid, seen, find = canopy.Job().grid(shape, "open"), [], runs.RunFinder.runs
    monkeypatch.setattr(
        runs.RunFinder, "runs", lambda *args: seen.append(len(args[1])) or find(*args)
    )
    domain = domain_of(grid)
    wheres = list(domain.steps)
    if grid.ndim > 1:
        wheres.append(site_map_of(grid.map(grid, lambda *x: [y ^ 4 for y in x])))
    make_tables(sites_of(grid), wheres, domain.layout.lanes, 1000, NO_GHOSTS)
    assert 0 < sum(seen) < domain.layout.blocks / 10


def test_a_line_is_named_for_prefetching_before_it_is_first_read():
    rng = np.random.default_rng(0)
    slots = (4 * np.arange(3000)[:, None] + rng.integers(-1, 400, (3000, 12))).astype(np.int32)
    named, known, late = listing.upcoming(slots), set(), []
    for row, (read, ahead) in enumerate(zip(slots // 8, named // 8, strict=True)):
        late += [row] * len(set(read) - known)
        known |= {*read, ahead}
    assert max(late) < 200
