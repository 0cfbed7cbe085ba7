import asyncio

import numpy as np
import pytest
import trio

import canopy
from canopy import CanopyError
from tests.canopy.common import copy, counts, numbered, value


async def test_it_is_the_same_sweep(job):
    u, array = numbered(job.grid(8))
    assert await job.sweep_async(value, u, where=(1,), over=u.grid.odd, reduce="max") == 7
    await job.sweep_async(copy, u, u, (1,))
    assert np.array_equal(u.to_numpy(), np.roll(array, -1))
    assert counts(job) == (8, 0, 8, 64)


async def test_concurrent_sweeps_take_turns(job):
    async def bump(site, u, v):
        site.write(u, await site.read(u, (1,)) + 1)
        site.add(v, site.random())

    grid = job.grid(8)
    u, v = grid.field(), grid.field()
    async with trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(job.sweep_async, bump, u, v)
    assert np.all(u.to_numpy() == 5)
    assert job.random_epoch == 5


async def test_a_sweep_in_a_cancelled_scope_does_not_start(job):
    u, array = numbered(job.grid(8))
    with trio.CancelScope() as scope:
        scope.cancel()
        await job.sweep_async(copy, u, u, (1,))
    assert scope.cancelled_caught
    assert np.array_equal(u.to_numpy(), array)


@pytest.mark.parametrize("multithreading", [True, False])
async def test_a_cancelled_sweep_changes_nothing(autojump_clock, multithreading):
    async def stall(site, u):
        site.write(u, await site.read(u, (2,)) + site.random())
        if site.coords == (5,):
            await trio.sleep_forever()
        await site.read(u, (2,))

    job = canopy.Job(nodes=4, multithreading=multithreading)
    u, array = numbered(job.grid(8))
    with trio.move_on_after(1) as scope:
        await job.sweep_async(stall, u)
    assert scope.cancelled_caught
    assert (job.random_epoch, job.report().sweeps) == (0, 0)
    assert await job.sweep_async(value, u) == array.sum()


async def test_an_error_is_no_group(job):
    async def fail(site, u):
        if await site.read(u, (1,)) > 2:
            raise KeyError

    with pytest.raises(KeyError):
        await job.sweep_async(fail, numbered(job.grid(8))[0])


async def test_nothing_changes_the_fields_under_a_running_sweep():
    async def wait(site, u):
        started.set()
        await finish.wait()

    job, started, finish = canopy.Job(), trio.Event(), trio.Event()
    u = job.grid(2).field()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(job.sweep_async, wait, u)
        await started.wait()
        with pytest.raises(CanopyError, match="during a sweep"):
            u.assign(1)
        with pytest.raises(CanopyError, match="while another"):
            job.sweep(copy, u, u)
        finish.set()
    u.assign(1)


async def test_a_task_may_sweep_another_job_but_not_wait_for_its_own(autojump_clock):
    async def relay(site, jobs):
        if not jobs:
            return 1
        return await jobs[0].sweep_async(relay, jobs[1:], over=jobs[0].grid(2))

    first, second = canopy.Job(), canopy.Job()
    assert await relay(None, [first, second]) == 4
    with trio.fail_after(1), pytest.raises(CanopyError, match="inside a task"):
        await relay(None, [first, second, first])


async def test_the_actors_cannot_start_from_a_plain_call_inside_trio():
    job = canopy.Job(engine="actors")
    with pytest.raises(CanopyError, match=r"await job\.sweep_async"):
        job.sweep(value, job.grid(2).field())


def test_under_asyncio_as_in_a_notebook_the_plain_call_is_the_one_to_use(job):
    async def cell():
        with pytest.raises(CanopyError, match=r"use job\.sweep"):
            await job.sweep_async(value, u)
        return job.sweep(value, u, (1,))

    u, array = numbered(job.grid(8))
    assert asyncio.run(cell()) == array.sum()
