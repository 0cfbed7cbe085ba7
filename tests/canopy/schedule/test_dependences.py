"""No access leaves before a reply that it needs, and none waits for any other."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import canopy
from tests.canopy import oracle
from tests.canopy.common import THREADS, model_figures, record_schedules, threading

SITES, FAR = 16, (8,)  # on two nodes, so that FAR is always remote


def one_second_a_trip(posting):
    settings = {"fat_tree.port.latency": 0.25, "transfers.posting": posting, "node.flop_rate": 1e30}
    return canopy.Machine.load("ideal").with_settings(settings)


async def independent(site, far, out):
    return await site.read(far, FAR) + await site.read(out, FAR) + await site.read(far, FAR)


async def local_address(site, far, out):
    return await site.read(out, FAR) + await site.read(out, at=await site.read(far))


async def two_chains(site, far, out):
    for first in (await site.read(far), site.coords[0] + 8):
        await site.read(out, at=await site.read(far, at=first) + 8)


async def through_a_local_read(site, far, out):
    await site.read(out, at=await site.read(far, at=await site.read(far, FAR)))


async def computed_offset(site, far, out):
    await site.read(out, (await site.read(far, FAR) - site.coords[0] + 8,))


async def condition_of_an_offset(site, far, out):
    if await site.read(far, FAR) >= 0:
        await site.read(out, FAR)


async def condition_of_an_at(site, far, out):
    total = 0
    if await site.read(far, FAR) >= 0:
        total = await site.read(out, at=site.coords[0] + 8)
    return total


async def early_return(site, far, out):
    if await site.read(far, FAR) < 0:
        return
    await site.read(out, FAR)


async def choice_of_field(site, far, out):
    await site.read([far, out][int(await site.read(far, FAR) % 2)], FAR)


async def after_an_if(site, far, out):
    if await site.read(far, FAR) < 0:
        await site.read(far, (7,))
    await site.read(out, FAR)


async def two_ifs(site, far, out):
    if await site.read(far, FAR) >= 0:
        await site.read(far, at=site.coords[0] + 8)
        site.work(1)
    if await site.read(out, FAR) >= 0:
        await site.read(out, FAR)


async def written_value(site, far, out):
    site.write(out, await site.read(far, FAR), FAR)


async def address_of_an_add(site, far, out):
    site.add(out, 1, at=await site.read(far, FAR) + 8)


async def condition_of_an_add(site, far, out):
    if await site.read(far, FAR) >= 0:
        site.add(out, 1, FAR)


async def independent_write(site, far, out):
    await site.read(far, FAR)
    site.write(out, 1, FAR)


TRIPS = {
    **dict.fromkeys([independent, local_address, after_an_if, independent_write], 1),
    **dict.fromkeys([written_value, address_of_an_add, condition_of_an_add], 1.5),
    **dict.fromkeys([two_chains, through_a_local_read, computed_offset, choice_of_field], 2),
    **dict.fromkeys([condition_of_an_offset, condition_of_an_at, early_return, two_ifs], 2),
}


def seconds(task, posting, **options):
    job = canopy.Job(machine=one_second_a_trip(posting), nodes=2, **options)
    grid = job.grid(SITES)
    job.sweep(task, grid.from_numpy((np.arange(SITES) + 8) % SITES), grid.field(dtype=int))
    return job.report().emulated_seconds - job.report().time.collectives


@pytest.mark.parametrize("task", TRIPS, ids=lambda task: task.__name__)
def test_a_sweep_takes_the_trips_of_its_longest_chain(task):
    found = [
        seconds(task, "together", engine="compiled", merge_rounds=True),
        seconds(task, "ahead", engine="compiled", merge_rounds=True),
        seconds(task, "ahead", engine="compiled", multithreading=False),
        seconds(task, "ahead", engine="actors", multithreading=False),
    ]
    assert found == pytest.approx([TRIPS[task]] * 4)
    assert seconds(task, "ahead", engine="actors", merge_rounds=True) >= TRIPS[task] - 1e-9


@pytest.mark.parametrize("task", [independent, computed_offset, condition_of_an_at, written_value])
def test_a_task_that_does_not_compile_waits_for_its_replies(task):
    async def untraced(site, far, out):
        log.append(site.coords)
        return await task(site, far, out)

    log = []
    assert seconds(untraced, "ahead") == pytest.approx(TRIPS[task])


async def until_home(site, far, out):
    here = await site.read(far)
    while here != site.coords[0]:
        here = await site.read(far, at=here) + 0 * await site.read(out, at=here)


async def through_bytes(site, far, out):
    await site.read(out, at=(await site.read(far, FAR)).tobytes()[0] + 8)


@pytest.mark.parametrize("task", [until_home, through_bytes])
def test_with_no_whole_sketch_each_read_waits_for_the_last(task):
    assert seconds(task, "ahead") == pytest.approx(2)


@pytest.mark.parametrize("options", [{"merge_rounds": True}, {}])
def test_a_prediction_waits_for_the_value_of_a_write(options):
    posting = "together" if options else "ahead"
    assert seconds(written_value, posting, predict=True, **options) == pytest.approx(1.5)


async def follow(site, links, out, script):
    known = [await site.read(links)]
    for writes, source in script:
        if writes:
            site.add(out, 1, at=known[source % len(known)])
        else:
            known.append(await site.read(links, at=known[source % len(known)]))
    return sum(known) * 0.5 + 1


SCRIPTS = st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=2, max_size=6)
LINKS = np.random.default_rng(0).permutation(23)


def run(script, **options):
    job = canopy.Job(nodes=3, **options)
    grid, schedules = job.grid(len(LINKS)), record_schedules(job)
    job.sweep(follow, grid.from_numpy(LINKS), grid.field(), script)
    return schedules[0], model_figures(job)


@given(SCRIPTS)
@settings(max_examples=8)
def test_a_merged_access_is_in_the_round_after_its_last_reply(script):
    schedule, figures = run(script, engine="compiled", merge_rounds=True)
    owner = np.arange(len(LINKS)) * 3 // len(LINKS)
    for rank in range(3):
        expected, ends = Counter(), Counter()
        for site in np.flatnonzero(owner == rank):
            known = [(LINKS[site], 0)]
            for writes, source in script:
                at, ready = known[source % len(known)]
                expected[ready, owner[at], writes] += owner[at] != rank
                known += [(LINKS[at], ready + (owner[at] != rank))] * (not writes)
            ends[max(ready for _, ready in known)] += 1
        rounds = list(enumerate(oracle.rounds_of(schedule, rank)))
        assert {(n, x[0], x[3]): x[1] for n, sent in rounds for x in sent} == +expected
        own, each = slice(*schedule["first_round"][rank : rank + 2]), figures["flops"] / len(LINKS)
        assert schedule["flops"][own] == [each * ends[n] for n, _ in rounds]
        waiting = [sum(ends[k] for k in ends if k >= n > 0) for n, _ in rounds]
        assert schedule["resumed"][own] == waiting


@given(SCRIPTS, THREADS)
@settings(max_examples=8)
def test_the_engines_post_ahead_alike(script, threads):
    options = {"machine": one_second_a_trip("ahead"), **threading(threads)}
    assert run(script, engine="actors", **options) == run(script, engine="compiled", **options)
