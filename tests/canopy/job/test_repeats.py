"""A compiled sweep that repeats finds its executable by a short cut. Nothing may show it."""

import gc
import weakref

import numpy as np
import pytest

import canopy
from canopy.job.job import runner_of
from canopy.lattice.handles import view_of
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
