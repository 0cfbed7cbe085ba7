"""What a program drops is freed."""

import gc
import weakref

import numpy as np
import pytest

import canopy
from canopy.engines.compiled.executable import CompiledSweep
from canopy.job.ledger import Bill
from canopy.lattice.handles import view_of
from canopy.lattice.sets import SiteMap, Sites
from machine import Schedule
from tests.canopy.common import copy, noise, value


@pytest.fixture
def no_collector():
    """The collector counts objects, not bytes, so a field that waits for it may wait for long."""
    gc.disable()
    yield
    gc.enable()


async def choose(site, u, v):
    if await site.read(u[0], (1,)) >= 0:
        site.write(u, await site.read(v) + 1)


async def roam(site, u, v):
    site.write(u, await site.read(v, at=0), (1,))


async def chatter(site, u, v):
    print(end="")
    site.write(u, await site.read(v, (1,)))


@pytest.mark.parametrize("engine", ["actors", "auto"])
@pytest.mark.parametrize("task", [copy, choose, roam, chatter])
def test_a_dropped_field_is_freed_at_once(engine, task, no_collector):
    job = canopy.Job(engine=engine, nodes=2)
    grid = job.grid(8)
    job.sweep(task, grid.field(2), grid.field(2))
    u, v = grid.field(2), grid.field(2)
    memory = [weakref.ref(view_of(x).storage.buffer.raw.base) for x in (u, v)]
    job.sweep(task, u, v)
    memory += [weakref.ref(view_of(u).storage.buffer.raw.base), weakref.ref(u)]
    del u, v
    assert [ref() is None for ref in memory] == [True] * 4


def test_a_large_field_is_freed_at_once_even_after_a_first_trace(no_collector):
    job = canopy.Job(engine="compiled")
    u = job.grid(4096).field(1024)
    job.sweep(choose, u[:2], u[2:4])
    memory = weakref.ref(view_of(u).storage)
    del u
    assert memory() is None


def test_a_view_keeps_its_field_alive(job):
    view = job.grid(4).from_numpy(np.ones((4, 2)))[1]
    gc.collect()
    assert job.sweep(value, view) == 4


def test_a_field_that_only_a_closure_holds_is_freed_with_it(job):
    def task_for(field):
        async def task(site):
            return await site.read(field)

        return task

    grid = job.grid(4)
    field = grid.field()
    job.sweep(task_for(field), over=grid)
    memory = weakref.ref(view_of(field).storage)
    del field
    gc.collect()
    assert memory() is None


def test_a_dropped_job_is_freed_with_its_grids(engine):
    job = canopy.Job(engine=engine)
    u = job.grid(4).field()
    job.sweep(copy, u, u, (1,))
    refs = [weakref.ref(x) for x in (job, u.grid)]
    del job, u
    gc.collect()
    assert [ref() for ref in refs] == [None, None]


def census():
    gc.collect()
    kinds = [type(x) for x in gc.get_objects()]
    return np.array([kinds.count(kind) for kind in (Sites, SiteMap, CompiledSweep, Schedule, Bill)])


def test_fresh_subsets_and_maps_do_not_pile_up(job):
    grid = job.grid(6)
    u = grid.field()
    job.sweep(value, u)
    before = census()
    for seed in range(150):
        job.sweep(value, u, (1,), over=grid.subset(noise(6, bool, seed)))
        job.sweep(value, u, grid.map(grid, noise((6, 1), int, seed)))
    assert np.all(census() - before <= [2, 2, 2, 2, 70])
