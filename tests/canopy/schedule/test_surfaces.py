"""Schedules that are found from the nodes' surfaces, against the oracle and the actors."""

import numpy as np
import pytest

import canopy
from canopy.lattice import maps, values
from canopy.lattice.handles import site_map_of
from canopy.schedule import inspector, rounds
from tests.canopy import oracle
from tests.canopy.common import record_schedules, regular_positions, threading


async def visit(site, out, steps, work):
    site.work(work)
    for field, wheres in steps:
        await site.gather(field, wheres)
    site.write(out, 1.0)


def random_grid(rng, job, ndim):
    shape = tuple(rng.integers(1, [60, 17, 9][ndim - 1], ndim).tolist())
    return job.grid(shape, kinds := rng.choice(["open", "periodic"], ndim).tolist()), kinds


def random_sweep(seed, engine):
    """Its schedule, the limit on threads, and each site's owner and script for the oracle."""
    rng = np.random.default_rng(seed)
    ndim, threads = int(rng.integers(1, 4)), [None, 1, 2, 3, 7, 500][rng.integers(6)]
    nodes = tuple(rng.integers(1, 6 - ndim // 2 * 2, ndim).tolist())
    job = canopy.Job(engine=engine, nodes=nodes, **threading(threads))
    grid, kinds = random_grid(rng, job, ndim)
    other = random_grid(rng, job, ndim if rng.random() < 0.7 else int(rng.integers(1, 4)))
    x, steps, named = np.moveaxis(np.indices(grid.shape), 0, -1), [], []
    for count in rng.integers(1, 3, rng.integers(1, 4)):
        target, edges = (grid, kinds) if rng.random() < 0.7 else other
        if target is grid and rng.random() < 0.7:
            offsets = rng.choice([0, 0, 1, -1, 1, -2, 9], (count, ndim))
            wheres, positions = list(map(tuple, offsets.tolist())), [x + n for n in offsets]
        else:
            positions = [regular_positions(rng, grid.shape, target.shape) for _ in range(count)]
            wheres = [grid.map(target, table) for table in positions]
        steps.append((target.field(), wheres))
        named.append((positions, (target.shape, target.nodes, edges)))
    chosen, over = x[..., 0] >= 0, grid
    if (choice := rng.random()) < 0.25:
        over = grid.subset(chosen := rng.random(grid.shape) < 0.6)
    elif choice < 0.7 and all(
        n % 2 == 0 or y == "open" for n, y in zip(grid.shape, kinds, strict=True)
    ):
        chosen, over = x.sum(axis=-1) % 2 == seed % 2, grid.odd if seed % 2 else grid.even
    schedules = record_schedules(job)
    job.sweep(visit, grid.field(), steps, [3.0, 0.1][rng.integers(2)], over=over)

    def script(site):
        return [
            ("read", [oracle.Place(oracle.owner(y[site].tolist(), *far), 8) for y in positions])
            for positions, far in named
        ]

    sites = map(tuple, np.argwhere(chosen).tolist())
    scripts = [(oracle.owner(site, grid.shape, grid.nodes, kinds), script(site)) for site in sites]
    return schedules[0], threads, scripts


@pytest.mark.parametrize("seed", range(60))
def test_offsets_and_regular_maps(seed, monkeypatch):
    monkeypatch.setattr(rounds, "_TERMS_AT_ONCE", 7)
    monkeypatch.setattr(inspector, "AT_ONCE", [1, 1000][seed // 2 % 2])
    schedule, threads, scripts = random_sweep(seed, "compiled")
    for node in range(len(schedule["first_round"]) - 1):
        own = [steps for home, steps in scripts if home == node]
        assert oracle.rounds_of(schedule, node) == oracle.transfers(node, own, threads)
    assert schedule == random_sweep(seed, "actors")[0]


def test_a_lattice_with_too_many_sites_to_visit():
    job = canopy.Job(nodes=(4, 4), predict=True)
    grid = job.grid((1 << 18, 1 << 18), "open")
    job.sweep(visit, grid.field(), [(grid.field(), grid.neighbors)], 3.0)
    assert (job.report().remote_reads, job.report().flops) == (12 << 18, 3 << 36)


@pytest.mark.parametrize(
    ("move", "is_regular"),
    [
        (lambda x, y: (y, x), True),
        (lambda x, y: (x ^ 2, 3), True),
        (lambda x, y: np.stack([2 * x - 1, x // 2], axis=-1), True),
        (lambda x, y: (x + y, y), False),
        (lambda x, y: (x - (x * y == 8 * 6), y), False),
    ],
)
@pytest.mark.parametrize("slab", [3, 14, 1000])
def test_a_map_is_regular_only_if_all_of_it_is(move, is_regular, slab, monkeypatch):
    monkeypatch.setattr(values, "SLAB_NUMBERS", 2 * slab)  # two coordinates a site
    job = canopy.Job()
    made = site_map_of(job.grid((9, 7)).map(job.grid((8, 8), ("open", "periodic")), move))
    assert (made.lines is not None) == is_regular
    for site in np.ndindex(9, 7):
        x, y = move(*site)
        assert made.indices[site] == (8 * x + y % 8 if 0 <= x < 8 else -1)
    computed = maps.from_indices(made.domain, made.target, made.indices.astype(np.int32))
    assert (computed.lines is not None) == is_regular
    assert np.array_equal(computed.indices_in(made.domain.held), made.indices)
