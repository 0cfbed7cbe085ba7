"""A kept value lasts until its field is written, however that happens."""

import numpy as np
import pytest

import canopy
from canopy import collectives
from tests.canopy.common import copy, numbered

WAYS = [{"engine": "compiled"}, {"engine": "actors"}, {"predict": True}]
SEEN = []


async def scale(site, u):
    site.write(u, 2 * await site.read(u))


async def push(site, u):
    site.add(u, 1, (1,))


async def never(site, u):
    if await site.read(u) < 0:
        site.write(u, 0)


def loaded(job, u, path):
    other = canopy.Job()
    canopy.save_checkpoint(path, other, u=other.grid(12).field())
    canopy.load_checkpoint(path, job, u=u)


CHANGES = {
    "assign": lambda job, u, _: u.assign(7),
    "a store": lambda job, u, _: job.sweep(scale, u),
    "a store at some sites": lambda job, u, _: job.sweep(scale, u, over=u.grid.odd),
    "an update": lambda job, u, _: job.sweep(push, u),
    "a store that no site makes": lambda job, u, _: job.sweep(never, u),
    "a collective": lambda job, u, _: collectives.all_to_all(job, u.grid.field(), u),
    "a checkpoint": loaded,
}


def moved(job, task, *args):
    job.reset_report()
    job.sweep(task, *args)
    return job.report().blocks


@pytest.mark.parametrize("options", WAYS, ids=str)
@pytest.mark.parametrize("change", CHANGES)
def test_each_kind_of_write_ends_it(change, options, tmp_path):
    if change == "a checkpoint" and "predict" in options:
        pytest.skip("a prediction has no values to load")
    job = canopy.Job(nodes=3, coalescing="keep", **options)
    u, out = numbered(grid := job.grid(12))[0], grid.field()
    for _ in range(3):
        assert [moved(job, copy, u, out, (n,)) for n in (1, 1, 2, 1, 2)] == [3, 0, 3, 0, 0]
        assert (job.report().remote_reads, job.report().suspensions) == (6, 0)
        CHANGES[change](job, u, tmp_path / "u.npz")
    if not job.predict:
        job.sweep(copy, u, out, (2,))
        assert out.to_numpy().tolist() == np.roll(u.to_numpy(), -2).tolist()


async def two_ways(site, u, first, second):
    return (await site.gather(u, [first, second])).sum()


def test_a_stencil_that_has_some_offsets_of_an_earlier_one_fetches_the_rest():
    found = []
    for options in WAYS:
        job = canopy.Job(nodes=(2, 2), coalescing="keep", **options)
        u, right, up, left = job.grid((8, 12)).field(), (1, 0), (0, 1), (-1, 0)
        pairs = (right, up), (right, left), (up, (1, 1)), (left, right)
        found.append([(moved(job, two_ways, u, *x), job.report().held_bytes) for x in pairs])
    assert [blocks for blocks, _ in found[0]] == [4 * (6 + 4), 4 * 6, 4, 0]  # faces, and a corner
    assert found[0] == found[1] == found[2]


async def untraced(site, u, writes):
    SEEN.append(await site.read(u, (1,)))
    if writes and site.index == 5:
        site.write(u, 0)


def test_the_engines_share_what_is_kept():
    job = canopy.Job(nodes=3, coalescing="keep")
    u, out = numbered(grid := job.grid(12))[0], grid.field()
    sweeps = (untraced, u, False), (copy, u, out, (2,)), (untraced, u, True), (copy, u, out, (1,))
    assert [moved(job, *x) for x in sweeps] == [3, 3, 0, 3]


def test_a_wavefront_has_the_counts_of_its_sweeps():
    job = canopy.Job(nodes=4, coalescing="keep")
    u, v, w = (grid := job.grid((64, 64))).field(), grid.field(), grid.field()
    for _ in range(3):
        job.reset_report()
        with job.wavefront():
            for source, target in (u, v), (u, w), (v, u):
                job.sweep(copy, source, target, (1, 0))
        assert job.report().blocks == 2 * 128


def test_a_failed_sweep_keeps_nothing(engine):
    async def fails(site, u):
        return 1 // int(await site.read(u, (1,)))

    job = canopy.Job(nodes=3, coalescing="keep", engine=engine)
    u = job.grid(12).field()
    with pytest.raises(ZeroDivisionError):
        job.sweep(fails, u)
    assert moved(job, copy, u, u.grid.field(), (1,)) == 3


def test_a_site_may_change_a_value_that_others_share():
    async def spoil(site, u):
        value = await site.read(u, at=0)
        value += 1
        return value[0]

    job = canopy.Job(nodes=3, threads=2, coalescing="keep", engine="actors")
    u = job.grid(12).field(2)
    assert [job.sweep(spoil, u) for _ in range(2)] == [12, 12]


@pytest.mark.parametrize("options", WAYS, ids=str)
def test_a_change_to_an_empty_view_ends_nothing(options):
    async def look_and_push(site, u):
        await site.read(u, (1,))
        site.add(u[:0], 1)

    job = canopy.Job(nodes=3, coalescing="keep", **options)
    u = job.grid(12).field(2)
    assert [moved(job, look_and_push, u) for _ in range(2)] == [3, 0]
