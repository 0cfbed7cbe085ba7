"""The rounds of rule 8, as the site tasks themselves see them."""

import random

import numpy as np
import pytest
import trio
import trio.testing

import canopy
from canopy import CanopyError
from tests.canopy.common import counts, numbered, record_schedules, threading


def ring(sites=12, nodes=2, threads=512):
    job = canopy.Job(engine="actors", nodes=nodes, **threading(threads))
    return job, numbered(job.grid(sites))[0]


async def test_a_round_resumes_and_then_starts_sites_up_to_the_limit():
    async def visit(site, u, log):
        (x,) = site.coords
        log.append((x, "start"))
        for _ in range([1, 0, 2, 1, 0, 1][x]):
            await site.read(u, (6,))
            log.append((x, "resume"))

    (job, u), log = ring(threads=2), []
    await job.sweep_async(visit, u, log, over=u.grid.subset(lambda x: x < 6))
    assert log[:3] == [(0, "start"), (1, "start"), (2, "start")]
    assert log[3:6] == [(0, "resume"), (2, "resume"), (3, "start")]
    assert log[6:8] == [(2, "resume"), (3, "resume")]
    assert log[8:] == [(4, "start"), (5, "start"), (5, "resume")]
    assert counts(job) == (5, 0, 3, 40)


@pytest.mark.parametrize("threads", [1, 3, 512])
async def test_sites_start_in_c_order_and_the_limit_is_reached_but_not_passed(threads):
    async def wait(site, u):
        node = site.coords[1] // 3
        started[node].append(tuple(site.coords))
        waiting[node] += 1
        most[node] = max(most[node], waiting[node])
        await site.read(u, (0, 3))
        waiting[node] -= 1

    job, _ = ring(nodes=(1, 2), threads=threads)
    started, waiting, most = [[], []], [0, 0], [0, 0]
    await job.sweep_async(wait, job.grid((4, 6)).field())
    assert started == [[(x, y + first) for x, y in np.ndindex(4, 3)] for first in (0, 3)]
    assert most == [min(threads, 12)] * 2


async def log_steps(site, u, log, dawdles=False):
    for step in range(3):
        log.append((step, *site.coords))
        for _ in range(dawdles * (site.coords[0] % 3)):
            await trio.sleep(0)
            log.append(("back", *site.coords))
        await site.read(u, (12,))


@pytest.mark.parametrize("in_trio", [False, True])
def test_the_nodes_take_each_round_in_turn_and_resume_in_c_order(in_trio):
    (job, u), log = ring(sites=24, nodes=4), []
    trio.run(job.sweep_async, log_steps, u, log) if in_trio else job.sweep(log_steps, u, log)
    assert log == [(step, x) for step in range(3) for x in range(24)]


@pytest.mark.parametrize("threads", [None, 2, 512])
async def test_the_order_repeats_when_sites_give_way_to_trio_beside_other_tasks(threads):
    async def spin():
        while True:
            await trio.sleep(0)

    logs = [[] for _ in range(4)]
    async with trio.open_nursery() as nursery:
        for log in logs:
            job, u = ring(sites=24, nodes=4, threads=threads)
            await job.sweep_async(log_steps, u, log, dawdles=True)
            nursery.start_soon(spin)
        nursery.cancel_scope.cancel()
    assert logs[1:] == logs[:1] * 3 and len(logs[0]) == 3 * 2 * 24


async def test_a_site_may_read_in_a_task_of_its_own():
    async def delegate(site, u):
        async def read():
            found.append(await site.read(u, (6,)) + await site.read(u, (6,)))

        found = []
        async with trio.open_nursery() as nursery:
            nursery.start_soon(read)
        return found[0] + await site.read(u, (6,))

    job, u = ring(threads=4)
    assert await job.sweep_async(delegate, u) == 3 * 78


async def test_a_local_read_does_not_suspend():
    async def stay(site, u):
        with trio.testing.assert_no_checkpoints():
            await site.gather(u, site.grid.neighbors)

    job, u = ring(nodes=1)
    await job.sweep_async(stay, u)


@pytest.mark.parametrize(("threads", "is_safe"), [(None, True), (512, False)])
async def test_a_task_global_survives_a_read_only_without_multithreading(threads, is_safe):
    async def remember(site, u, shared):
        shared["site"] = site.coords
        await site.read(u, (4,))
        return shared["site"] == site.coords

    job, u = ring(nodes=3, threads=threads)
    assert (await job.sweep_async(remember, u, {}) == 12) == is_safe


@pytest.mark.parametrize("threads", [None, 2, 512])
async def test_nothing_depends_on_the_order_in_which_trio_runs_tasks(autojump_clock, threads):
    async def dawdle(site, u, rng):
        for step in [(5,), (-1,), (3,)]:
            if rng is not None:
                await trio.sleep(rng.choice([0, 1, 2, 50]))
            here = await site.read(u, step)
            site.add(u, 1 / here, -site.grid.axes[0] + step)
            site.work(float(here) / 7)
        print(end="")  # so that no run is traced, and all estimate their work
        return 1 / here

    outcomes = []
    for rng in [None, *map(random.Random, range(3))]:
        job, u = ring(sites=17, nodes=4, threads=threads)
        schedules = record_schedules(job)
        outcomes.append((await job.sweep_async(dawdle, u, rng), u.to_numpy().tolist(), schedules))
    assert outcomes[1:] == outcomes[:1] * 3


async def test_sites_may_meet_through_trio_s_own_channels():
    async def meet(site, send, receive):
        if site.coords[0] < 6:
            return await receive.receive()
        await send.send(site.coords[0])
        return None

    job, u = ring()
    assert await job.sweep_async(meet, *trio.open_memory_channel(0), over=u.grid) == 51


async def test_a_failure_cancels_the_other_sites(autojump_clock):
    async def fail_or_wait(site, u, ended):
        try:
            if site.coords == (3,):
                raise KeyError
            await (trio.sleep_forever() if site.coords[0] % 2 else site.read(u, (6,)))
            await trio.sleep_forever()
        except trio.Cancelled:
            ended.append(site.coords)
            raise

    (job, u), ended = ring(), []
    with trio.fail_after(1), pytest.raises(KeyError):
        await job.sweep_async(fail_or_wait, u, ended)
    assert len(ended) == 11 and trio.current_time() == 0


async def test_a_site_s_own_timeout_does_not_cut_a_read_short(autojump_clock):
    async def impatient(site, u):
        with trio.move_on_after(0):
            first = await site.read(u, (6,))
        return first + await site.read(u, (6,))

    job, u = ring(threads=4)
    with trio.fail_after(1):
        assert await job.sweep_async(impatient, u) == 2 * 78
    assert counts(job) == (24, 0, 8, 192)


async def test_a_shielded_read_does_not_hold_up_a_failed_sweep(monkeypatch):
    monkeypatch.setattr("canopy.tracing.budget.STEPS", 1000)  # its sketch would never end

    async def stubborn(site, u):
        if site.coords == (3,):
            raise KeyError
        with trio.CancelScope(shield=True):
            while True:
                await site.read(u, (6,))

    job, u = ring()
    with pytest.raises(KeyError):
        await job.sweep_async(stubborn, u)


async def test_a_site_waits_for_one_read_at_a_time():
    async def forked(site, u):
        async def read():
            await site.read(u, (6,))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(read)
            nursery.start_soon(read)

    job, u = ring()
    with pytest.RaisesGroup(pytest.RaisesExc(CanopyError, match="site.gather")):
        await job.sweep_async(forked, u)
