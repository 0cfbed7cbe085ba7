"""A compiled sweep that repeats finds its executable by a short cut. Nothing may show it."""

import gc
import weakref
from unittest import mock

import numpy as np
import pytest

import canopy
from canopy.job.job import runner_of
from canopy.lattice.handles import site_map_of, view_of
from tests.canopy.common import model_figures, noise

GAIN = 2.0


async def stir(site, u, weight):
    around = await site.gather(u, site.grid.neighbors)
    site.write(u, GAIN * weight * around.sum() / 4 + site.random())
    return around[0]


async def several(site, u):
    value = await site.read(u)
    return value > 0, None, np.array([value, 1j]), 1


async def count(site, unused):
    return 1


def history(job, monkeypatch):
    grid, other = job.grid((6, 4)), job.grid((2, 2))
    u, v, w = grid.from_numpy(noise((6, 4))), grid.from_numpy(noise((6, 4), seed=1)), other.field()
    calls = [
        (stir, (u, 0.3), {}),
        (stir, (v, 0.4), {}),
        (stir, (u, 0.3), {"over": grid.even}),
        (stir, (u, 0.3), {"over": grid.odd, "reduce": "max"}),
        (stir, (u, 0.3), {"over": grid.odd}),
        (several, (u,), {}),
        (count, ([u],), {}),
        (count, ([w],), {}),
    ]
    found = []
    for turn in range(8):
        monkeypatch.setitem(globals(), "GAIN", 2.0 if turn < 5 else -1.0)
        job.random_epoch += turn == 4
        with job.phase(str(turn // 3)):
            found += [job.sweep(task, *args, **options) for task, args, options in calls]
    flat = [np.ravel(part) for x in found for part in (x if isinstance(x, tuple) else [x])]
    return np.concatenate([*flat, u.to_numpy().ravel(), v.to_numpy().ravel()]), found


def test_repeated_sweeps_do_what_the_actors_do(monkeypatch):
    jobs = [canopy.Job(nodes=4, engine=engine) for engine in ("compiled", "actors")]
    (ours, kinds), (theirs, their_kinds) = (history(job, monkeypatch) for job in jobs)
    assert len(runner_of(jobs[0]).engines.repeats) == 3
    np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-12)
    assert list(map(type, kinds)) == list(map(type, their_kinds))
    assert jobs[0].random_epoch == jobs[1].random_epoch
    for figures in (compiled := model_figures(jobs[0]), actors := model_figures(jobs[1])):
        for phase in figures["phases"].values():
            del phase["wall_seconds"]
    assert compiled == actors


def test_a_repeat_still_refuses_a_field_of_another_job():
    job = canopy.Job()
    u = job.grid(4).field()
    assert [job.sweep(count, u) for _ in range(4)] == [4] * 4
    with pytest.raises(canopy.CanopyError, match="another job"):
        job.sweep(count, canopy.Job().grid(4).field())


def test_a_repeat_keeps_no_field_or_set_alive():
    job = canopy.Job()
    grid = job.grid((4, 4))
    u, sites = grid.field(), grid.subset(lambda x, y: x < 1)
    for _ in range(4):
        job.sweep(stir, u, 0.5, over=sites)
    gone = weakref.ref(view_of(u).storage), weakref.ref(sites)
    del u, sites
    gc.collect()
    assert [ref() for ref in gone] == [None, None]
    v = grid.field()
    job.sweep(stir, v, 0.5)
    assert v.to_numpy().all()


def test_a_repeated_sweep_that_raises_on_new_values_changes_nothing():
    async def invert(site, u):
        site.write(u, 1 / float(await site.read(u)))

    job = canopy.Job(engine="compiled")
    u = job.grid(40).from_numpy(np.full(40, 2.0))
    for _ in range(3):
        job.sweep(invert, u)
    u.assign(lambda x: x - 7)
    with pytest.raises(ZeroDivisionError):
        job.sweep(invert, u)
    assert np.array_equal(u.to_numpy(), np.arange(40) - 7) and job.report().sweeps == 3


async def follow(site, out, u, where):
    site.write(out, await site.read(u, where))


async def look_up(site, out, u, step):
    site.write(out, await site.read(u, at=site.index * step % 11))


async def draw_from(site, out, u):
    site.write(out, (await site.read(u, at=int(11 * site.random()))).sum())


def long_ways(job, monkeypatch):
    runner = runner_of(job)
    monkeypatch.setattr(runner, "describe", describe := mock.Mock(wraps=runner.describe))
    return describe


def test_each_map_has_a_short_cut_of_its_own_that_does_not_keep_it_alive(monkeypatch):
    job = canopy.Job(nodes=2, engine="compiled")
    grid, describe = job.grid(11), long_ways(job, monkeypatch)
    out, u = grid.field(dtype=int), grid.from_numpy(np.arange(11))
    for first in 2, 4, 6:  # a new map may get the memory of an old one
        orders = [np.arange(11) * step % 11 for step in (first, first + 1)]
        maps = [grid.map(grid, order[:, None]) for order in orders]
        for n in [0, 1] * 3:
            job.sweep(follow, out, u, maps[n])
            assert np.array_equal(out.to_numpy(), orders[n])
        assert describe.call_count == 2
        gone = [weakref.ref(site_map_of(x)) for x in maps]
        describe.reset_mock()
        del maps
        gc.collect()
        assert [ref() for ref in gone] == [None, None]


def test_computed_addresses_take_the_short_cut_only_while_they_stay_the_same(monkeypatch):
    job = canopy.Job(nodes=2, engine="compiled")
    grid, describe = job.grid(11), long_ways(job, monkeypatch)
    out, u = grid.field(dtype=int), grid.from_numpy(np.arange(11))
    taken = []
    for step in 2, 3, 3, 3, 5, 3, 3:
        job.sweep(look_up, out, u, step)
        assert np.array_equal(out.to_numpy(), np.arange(11) * step % 11)
        taken.append(describe.call_count)
    assert taken == [1, 2, 2, 2, 3, 4, 4]


def test_addresses_that_are_drawn_are_never_repeated():
    found = []
    for engine in "compiled", "actors":  # a sweep that offloads is always planned
        job = canopy.Job(nodes=2, engine=engine, coalescing="offload")
        out, u = (
            (grid := job.grid(11)).field(dtype=int),
            grid.from_numpy(np.arange(33).reshape(11, 3)),
        )
        found.append([job.sweep(draw_from, out, u) or out.to_numpy() for _ in range(6)])
    assert np.array_equal(*found) and len(np.unique(found[0], axis=0)) == 6
