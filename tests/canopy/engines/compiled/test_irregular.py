"""Computed addresses and writes to other sites, against NumPy and the actors."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import canopy
from canopy.schedule import symmetry
from tests.canopy import common
from tests.canopy.tracing.harness import COUNTS, sample


async def chase(site, pointers, table, out):
    first = await site.read(pointers)
    second = await site.read(pointers, at=first)
    site.write(out, (await site.gather(table, at=[second, first + second])).sum(axis=0))


async def deposit(site, pointers, table, out):
    value, place = await site.read(table), await site.read(pointers)
    site.add(out, value, at=place)
    site.write(out[0], 1)
    if value[0].real > 0:
        site.add(out[1], await site.read(table[0], at=-place), at=site.coords + tuple(place))
    site.add(out, 2 * value, site.grid.axes[0])


async def hand_on(site, pointers, table, out):
    value, step = await site.read(table), site.grid.axes[-1]
    site.write(out, 0, step)
    ahead = await site.read(table, step)
    if site.random() < 0.5:
        site.write(out[1], ahead[0], step)
        return 1
    site.add(out, value, at=[int(5 * site.random())] * site.grid.ndim)
    return (await site.read(pointers, -step))[0]


@settings(max_examples=60)
@given(st.data(), common.lattices(), common.THREADS, st.sampled_from([chase, deposit, hand_on]))
def test_the_engines_agree_on_values_and_transfers(data, lattice, threads, task):
    (shape, nodes), results = lattice, []
    boundary = data.draw(common.boundaries(len(shape)))
    dtype = data.draw(st.sampled_from(["int32", "float32", "complex128"]))
    rng = np.random.default_rng(data.draw(st.integers(0, 9)))
    places = rng.integers(-2, max(shape) + 2, (*shape, len(shape)))
    mask = rng.random(shape) < data.draw(st.sampled_from([0.6, 1.1]))
    for engine in ("actors", "compiled"):
        job = canopy.Job(engine=engine, nodes=nodes, **common.threading(threads))
        grid, schedules = job.grid(shape, boundary), common.record_schedules(job)
        table = grid.from_numpy(common.noise((*shape, 2), dtype), outside=3)
        pointers, out, sites = grid.from_numpy(places), grid.field(2, dtype), grid.subset(mask)
        totals = [job.sweep(task, pointers, table, out, over=sites) for _ in range(2)]
        results.append((totals, out.to_numpy().tolist(), schedules, common.model_figures(job)))
    assert results[0] == results[1]


async def look_up(site, index, table, out, shift=0):
    site.write(out, await site.read(table, at=await site.read(index) + shift))


async def tally(site, index, counts):
    site.add(counts, 1, at=await site.read(index))


@pytest.fixture
def tables():
    job = canopy.Job(engine="compiled", nodes=5)
    grid, where = job.grid(3000), np.random.default_rng(0).integers(0, 777, 3000)
    table = job.grid(777).from_numpy(np.arange(777.0))
    return job, grid.from_numpy(where), table, grid.field(), where


def test_a_gather_and_a_histogram_equal_numpy(tables):
    job, index, table, out, where = tables
    job.sweep(look_up, index, table, out)
    assert np.array_equal(out.to_numpy(), where)
    job.sweep(tally, index, table)
    assert np.array_equal(table.to_numpy(), np.arange(777) + np.bincount(where, minlength=777))


def test_the_schedule_is_rebuilt_only_when_the_addresses_change(tables):
    job, index, table, out, where = tables
    other = index.grid.from_numpy(where[::-1])

    def rebuilds(*args):
        with mock.patch.object(symmetry, "spread", wraps=symmetry.spread) as inspect:
            job.sweep(look_up, *args)
        return inspect.call_count

    assert rebuilds(index, table, out, 1) == rebuilds(other, table, out, 1) == 1
    table.assign(np.arange(777.0) + 1)
    assert rebuilds(index, table, out, 1) == rebuilds(other, table, out, 1) == 0
    assert rebuilds(index, table, out, 2) == 1


async def bump(site, index):
    site.add(index, 1)


async def bump_next(site, index):
    site.add(index, 1, (1,))


@pytest.mark.parametrize(
    "change",
    [
        lambda job, index, where: index.assign(where + 1),
        lambda job, index, where: index.assign(lambda x: where[x] + 1),
        lambda job, index, where: job.sweep(bump, index),
        lambda job, index, where: job.sweep(bump_next, index),
        lambda job, index, where: job.sweep(common.copy, index.grid.from_numpy(where + 1), index),
    ],
)
def test_every_way_to_change_an_address_is_noticed(tables, change):
    job, index, table, out, where = tables
    job.sweep(look_up, index, table, out)
    change(job, index, where)
    job.sweep(look_up, index, table, out)
    assert np.array_equal(out.to_numpy(), (where + 1) % 777)


def test_pointer_jumping_reads_the_field_as_the_sweep_found_it():
    job, successor = canopy.Job(engine="compiled"), np.random.default_rng(1).permutation(500)
    pointers = job.grid(500).from_numpy(successor)
    for _ in range(4):
        job.sweep(look_up, pointers, pointers, pointers)
        successor = successor[successor]
    assert np.array_equal(pointers.to_numpy(), successor)


def test_two_writers_are_an_error_only_while_their_addresses_meet(job):
    async def send(site, index, out, own):
        site.write(own, 1)
        site.write(out, site.coords[0], at=await site.read(index))

    grid = job.grid(4)
    index, out, own = grid.from_numpy([2, 0, 2, 1]), grid.field(), grid.field()
    with pytest.raises(
        canopy.CanopyError, match=r"Sites \(0,\) and \(2,\) both write .* at \(2,\)"
    ):
        job.sweep(send, index, out, own)
    assert not own.to_numpy().any()
    index.assign([2, 0, 3, 1])
    job.sweep(send, index, out, own)
    assert out.to_numpy().tolist() == [1, 3, 0, 2]


def test_the_graph_shows_addresses_and_sends(tables):
    job, index, table, out, _ = tables
    assert "load(field1[0], at=t" in job.graph(look_up, index, table, out)
    assert "add(field1[0], at=t" in job.graph(tally, index, table)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
@pytest.mark.parametrize("boundary", ["periodic", "open"])
def test_an_offset_may_come_from_field_values(dtype, boundary):
    async def follow(site, x, steps, y):
        step = await site.read(steps)
        around = await site.gather(x, [step, (0, step[1]), (1, 0)])
        site.add(y, around.sum() + await site.read(x, (step[0], 1)), step)

    shape, outcomes = (3, 140), []
    for engine in ("compiled", "actors"):
        job = canopy.Job(engine=engine, nodes=4, threads=8)
        grid = job.grid(shape, boundary=boundary)
        x, y = grid.from_numpy(sample(int, grid=shape)), grid.field(dtype=int)
        job.sweep(follow, x, grid.from_numpy(sample(dtype, (2,), grid=shape) // 4), y)
        outcomes.append([y.to_numpy().tolist(), *(getattr(job.report(), n) for n in COUNTS)])
    assert outcomes[0] == outcomes[1]
