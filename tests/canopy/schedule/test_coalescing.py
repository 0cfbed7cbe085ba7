"""Rules 8 to 10: both engines against independent counts, and against each other."""

import math
import runpy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import canopy
from tests.canopy import oracle
from tests.canopy.common import (
    THREADS,
    boundaries,
    copy,
    counts,
    lattices,
    model_figures,
    noise,
    numbered,
    offsets,
    record_schedules,
    shifted,
    threading,
    value,
)

ENGINES = ("actors", "compiled")


async def stencil(site, u, out, suspensions):
    total = 0
    for wheres in suspensions:
        total = 3 * total + (await site.gather(u, wheres)).sum()
    site.write(out, total)
    return total


def suspensions_of(places):
    return st.lists(st.lists(places, min_size=1, max_size=4), min_size=1, max_size=3)


@pytest.fixture(scope="module")
def count_transfers(shared):
    return runpy.run_path(str(shared / "prototypes" / "count_transfers.py"))["count"]


@given(lattices(), THREADS, st.data())
@settings(max_examples=40)
def test_periodic_stencils_give_the_reference_counts(count_transfers, lattice, threads, data):
    shape, nodes = lattice
    suspensions = data.draw(suspensions_of(offsets(len(shape))))
    for engine in ENGINES:
        job = canopy.Job(engine=engine, nodes=nodes, **threading(threads))
        grid = job.grid(shape)
        job.sweep(stencil, grid.field(), grid.field(), suspensions)
        reads, transfers = count_transfers(shape, nodes, suspensions, threads)
        assert counts(job) == (reads, 0, transfers, 8 * reads)


def assert_follows(schedule, scripts, threads):
    """`scripts` lists each site's owner and steps, in C order."""
    for rank in range(len(schedule["first_round"]) - 1):
        own = [steps for home, steps in scripts if home == rank]
        assert oracle.rounds_of(schedule, rank) == oracle.transfers(rank, own, threads)


@given(lattices(), THREADS, st.integers(0, 99), st.data())
@settings(max_examples=80)
def test_stencils_with_open_edges_on_subsets(lattice, threads, seed, data):
    shape, nodes = lattice
    boundary = data.draw(boundaries(len(shape)))
    suspensions = data.draw(suspensions_of(offsets(len(shape))))
    mask = noise(shape, int, seed) < data.draw(st.sampled_from([100, 60, 10]))
    array, expected = noise(shape, "int32"), 0
    for steps in suspensions:
        expected = 3 * expected + sum(shifted(array, step, boundary, -7) for step in steps)

    def script(site):
        def place(step):
            return oracle.Place(oracle.owner((site + step).tolist(), shape, nodes, boundary), 4)

        return place(0).owner, [("read", [*map(place, steps)]) for steps in suspensions]

    seen = []
    for engine in ENGINES:
        job = canopy.Job(engine=engine, nodes=nodes, **threading(threads))
        grid, schedules = job.grid(shape, boundary), record_schedules(job)
        u, over = grid.from_numpy(array, outside=-7), grid if mask.all() else grid.subset(mask)
        assert job.sweep(stencil, u, u, suspensions, over=over) == expected[mask].sum()
        assert np.array_equal(u.to_numpy(), np.where(mask, expected, array))
        assert_follows(schedules[0], [*map(script, np.argwhere(mask))], threads)
        seen.append((schedules, model_figures(job)))
    assert seen[0] == seen[1]


@given(lattices(), lattices(), THREADS, st.integers(0, 99), st.data())
@settings(max_examples=40)
def test_maps_between_grids_with_different_layouts(first, second, threads, seed, data):
    (shape, nodes), (far_shape, far_nodes) = first, second
    boundary = data.draw(boundaries(len(far_shape)))
    coords = np.random.default_rng(seed).integers(
        -1, np.add(far_shape, 1), (2, *shape, len(far_shape))
    )
    suspensions = data.draw(suspensions_of(st.integers(0, 1)))
    array = noise(far_shape, int)
    padded = array
    for axis, kind in enumerate(boundary):
        widths = [(int(mu == axis),) * 2 for mu in range(array.ndim)]
        padded = np.pad(padded, widths, "wrap" if kind == "periodic" else "constant")
    reached, expected = padded[tuple(np.moveaxis(coords + 1, -1, 0))], 0
    for chosen in suspensions:
        expected = 3 * expected + reached[chosen].sum(axis=0)

    def script(site):
        owners = [oracle.owner(x[site].tolist(), far_shape, far_nodes, boundary) for x in coords]
        steps = [("read", [oracle.Place(owners[n], 8) for n in chosen]) for chosen in suspensions]
        return oracle.owner(site, shape, nodes, ["open"] * len(shape)), steps

    seen = []
    for engine in ENGINES:
        count = max(math.prod(nodes), math.prod(far_nodes))
        job = canopy.Job(engine=engine, nodes=count, **threading(threads))
        near, far = job.grid(shape, nodes=nodes), job.grid(far_shape, boundary, far_nodes)
        maps, out = [near.map(far, x) for x in coords], near.field(dtype=int)
        wheres = [[maps[n] for n in chosen] for chosen in suspensions]
        schedules = record_schedules(job)
        job.sweep(stencil, far.from_numpy(array), out, wheres, over=near)
        assert np.array_equal(out.to_numpy(), expected)
        assert_follows(schedules[0], [*map(script, np.ndindex(shape))], threads)
        seen.append((schedules, model_figures(job)))
    assert seen[0] == seen[1]


@given(lattices(), THREADS, st.data())
@settings(max_examples=40)
def test_remote_adds_leave_with_their_round(lattice, threads, data):
    async def scatter(site, u, steps):
        for verb, step in steps:
            if verb == "read":
                await site.read(u[0], step)
            else:
                site.add(u, 1, step)

    shape, nodes = lattice
    boundary = data.draw(boundaries(len(shape)))
    verbs = st.sampled_from(["write", "read"])
    steps = data.draw(st.lists(st.tuples(verbs, offsets(len(shape))), min_size=1, max_size=5))

    def script(site):
        def owner(step):
            return oracle.owner(np.add(site, step).tolist(), shape, nodes, boundary)

        sizes = {"read": 8, "write": 24}
        return owner(0), [(verb, [oracle.Place(owner(x), sizes[verb])]) for verb, x in steps]

    job = canopy.Job(engine="actors", nodes=nodes, **threading(threads))
    u, schedules = job.grid(shape, boundary).field(3), record_schedules(job)
    job.sweep(scatter, u, steps)
    arriving = [np.negative(step) for verb, step in steps if verb == "write"]
    expected = sum((shifted(np.ones(shape), x, boundary) for x in arriving), np.zeros(shape))
    assert np.array_equal(u[2].to_numpy(), expected)
    assert_follows(schedules[0], [*map(script, np.ndindex(shape))], threads)


@given(lattices(), THREADS, st.data())
@settings(max_examples=25)
def test_reads_and_work_under_an_if_on_values(lattice, threads, data):
    async def choosy(site, u, first, second):
        here = await site.read(u)
        if here > 0:
            site.work(0.1)
            if await site.read(u, first) > 0:
                here = here + await site.read(u, second)
        else:
            here = (await site.gather(u, [second, second])).sum()
        return here

    shape, nodes = lattice
    steps, periodic = data.draw(st.tuples(*[offsets(len(shape))] * 2)), ["periodic"] * len(shape)
    arrays = [noise(shape, seed=seed) for seed in (0, 1, 1, 0)]

    def script(site, array):
        home, first, second = (
            oracle.Place(oracle.owner(np.add(site, x).tolist(), shape, nodes, periodic), 8)
            for x in (0, *steps)
        )
        if array[site] <= 0:
            return home.owner, [("read", [second, second])]
        goes_on = bool(shifted(array, steps[0])[site] > 0)
        return home.owner, [("read", [first])] + [("read", [second])] * goes_on

    seen = []
    for engine in ENGINES:
        job = canopy.Job(engine=engine, nodes=nodes, **threading(threads))
        u, schedules = job.grid(shape).field(), record_schedules(job)
        for array in arrays:
            u.assign(array)
            job.sweep(choosy, u, *steps)
            assert_follows(schedules[-1], [script(x, array) for x in np.ndindex(shape)], threads)
        figures = model_figures(job)
        seen.append((schedules, figures["emulated_seconds"], figures["flops"]))
    assert seen[0][0] == seen[1][0]
    assert seen[0][1:] == pytest.approx(seen[1][1:], rel=1e-12)


@pytest.mark.parametrize("threads", [None, 1])
def test_a_schedule_of_thousands_of_rounds(threads):
    seen = []
    for engine in ENGINES:
        job = canopy.Job(engine=engine, nodes=2, **threading(threads))
        seen.append(record_schedules(job))
        job.sweep(value, job.grid(1200).field(), (600,))
    assert seen[0] == seen[1] and len(seen[0][0]["peer"]) == 1200


def test_repeated_and_unused_reads_are_blocks(job):
    async def wasteful(site, u):
        await site.gather(u, [(1,), (1,), (0,)])

    job.sweep(wasteful, job.grid(4).field())
    assert counts(job) == (8, 0, 4, 64)
    assert job.report().coalescing_degree == 2


@pytest.mark.parametrize(("threads", "resumed"), [(2, [0, 2, 1]), (None, [0, 0, 0, 0])])
def test_work_is_charged_in_the_round_in_which_a_site_ends(engine, threads, resumed):
    async def work(site, u):
        site.work(100)
        site.write(u, await site.read(u, (3,)) * 3 + 1.5)

    job = canopy.Job(engine=engine, nodes=2, **threading(threads))
    schedules = record_schedules(job)
    job.sweep(work, job.grid(8).field())
    (schedule,), rounds = schedules, len(resumed)
    assert schedule["resumed"][:rounds] == resumed
    assert schedule["flops"][:rounds] == ([102, 204, 102] if threads else [102] * 4)
    assert job.report().flops == 8 * 102
    assert (job.report().time.switching > 0) == bool(threads)


def test_only_a_sweep_that_returns_a_value_pays_for_a_global_sum(job):
    u, _ = numbered(job.grid(8))
    job.sweep(copy, u, u)
    assert job.report().time.collectives == 0
    job.sweep(value, u)
    report = job.report()
    assert report.time.collectives > 0
    assert counts(job) == (0, 0, 0, 0) and report.coalescing_degree == 1


def test_a_sweep_lasts_as_long_as_its_slowest_node(job):
    async def work(site):
        site.work(1e6)

    grid, figures = job.grid(4), []
    for over in (grid, grid.subset(lambda x: x == 2)):
        job.reset_report()
        job.sweep(work, over=over)
        figures.append((job.report().emulated_seconds, job.report().efficiency))
    assert figures == [(figures[0][0], pytest.approx(1)), pytest.approx((figures[0][0], 0.25))]
