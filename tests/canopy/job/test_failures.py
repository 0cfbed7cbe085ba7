"""Rule 6: a failed sweep changes nothing, and Ctrl-C never cuts one in half."""

import itertools
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import trio

import canopy
from canopy import CanopyError
from canopy.backends.cpu.launch import CpuLaunch
from canopy.job.job import runner_of
from canopy.lattice.storage import Storage
from tests.canopy.common import copy, noise, numbered, value


class Unphysical(Exception):
    pass


async def step(site, u, v, forbidden):
    site.write(v, site.random())
    site.add(u, 1)
    if await site.read(u, (1, 0)) == forbidden:
        raise Unphysical("too hot")
    return 1


def state(job, *fields):
    return job.random_epoch, job.report().to_dict(), [x.to_numpy().tolist() for x in fields]


@pytest.mark.parametrize("engine", ["actors", "compiled", "auto"])
@pytest.mark.parametrize("multithreading", [True, False])
def test_a_failed_sweep_changes_nothing_and_names_the_site(engine, multithreading):
    job = canopy.Job(engine=engine, nodes=4, multithreading=multithreading, threads=2)
    grid = job.grid((6, 5))
    (u, array), v = numbered(grid), grid.field()
    assert job.sweep(step, u, v, -1.0) == 30
    before = state(job, u, v)
    with pytest.raises(Unphysical, match="too hot") as caught:
        job.sweep(step, u, v, array[0, 3] + 1)
    assert caught.value.__notes__ == ["in task step, at site (5, 3)"]
    assert caught.value.__context__ is None
    assert state(job, u, v) == before
    assert job.sweep(step, u, v, -1.0) == 30


def test_when_all_sites_fail_the_first_is_named_once(job):
    async def fail(site, error):
        raise error

    async def fail_anew(site):
        raise Unphysical

    with pytest.raises(Unphysical) as caught:
        job.sweep(fail_anew, over=job.grid((4, 4)).odd)
    assert caught.value.__notes__ == ["in task fail_anew, at site (0, 1)"]
    job, error = canopy.Job(nodes=4), Unphysical()
    with pytest.raises(Unphysical) as caught:
        job.sweep(fail, error, over=job.grid(8))
    assert caught.value is error and len(error.__notes__) == 1


def test_an_index_out_of_range_at_one_site(job):
    async def look_up(site, index, table):
        site.write(index, table[await site.read(index)])

    index = job.grid(5).from_numpy([0, 1, 2, 9, 1])
    with pytest.raises(IndexError) as caught:
        job.sweep(look_up, index, np.array([5, 6, 7]))
    assert caught.value.__notes__ == ["in task look_up, at site (3,)"]
    assert index.to_numpy().tolist() == [0, 1, 2, 9, 1]


@pytest.mark.parametrize("error", [ExceptionGroup("own", [Unphysical()]), SystemExit(3)])
def test_a_task_s_own_group_or_exit_arrives_as_it_is(error):
    async def fail(site):
        raise error

    job = canopy.Job(nodes=2)
    with pytest.raises(type(error)) as caught:
        job.sweep(fail, over=job.grid(4))
    assert caught.value is error


def test_a_sweep_inside_a_task_is_refused():
    async def nested(site, u):
        job.sweep(value, u)

    job = canopy.Job()
    with pytest.raises(CanopyError, match="inside a task"):
        job.sweep(nested, job.grid(2).field())


def test_a_sum_that_overflows_cannot_fail_after_the_writes():
    async def huge(site, u):
        site.add(u, 1)
        return await site.read(u) + 2e302

    job = canopy.Job(engine="compiled")
    u = job.grid(1 << 20).field()
    with np.errstate(all="raise"):
        assert job.sweep(huge, u) == np.inf


@pytest.fixture
def ctrl_c():
    """Python's own handler, even where the tests were started with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.parametrize("in_trio", [False, True])
def test_ctrl_c_among_the_actors_changes_nothing(ctrl_c, in_trio):
    async def interrupted(site, u):
        site.write(u, await site.read(u, (3,)) + site.random())
        if site.coords == (5,):
            ctrl_c()

    job = canopy.Job(nodes=4)
    u, _ = numbered(job.grid(8))
    before = state(job, u)
    with pytest.raises(KeyboardInterrupt):
        trio.run(job.sweep_async, interrupted, u) if in_trio else job.sweep(interrupted, u)
    assert state(job, u) == before


def test_ctrl_c_during_the_writes_arrives_after_all_of_them(job, engine, ctrl_c, monkeypatch):
    async def both(site, u, v):
        site.add(u, 1)
        site.write(v, await site.read(v, (1,)) + 1 + 0 * site.random())

    grid = job.grid(8)
    u, v = grid.field(), grid.field()
    job.sweep(both, u, v)
    owner, name = (CpuLaunch, "_run_chunks") if engine == "compiled" else (Storage, "put")
    write = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: (write(*args), ctrl_c()))
    with pytest.raises(KeyboardInterrupt):
        job.sweep(both, u, v)
    assert np.all(u.to_numpy() == 2) and np.all(v.to_numpy() == 2)
    assert job.random_epoch == job.report().sweeps == 2


@pytest.mark.parametrize(("is_repeat", "fewest_calls"), [(True, 10), (False, 20)])
def test_ctrl_c_on_entering_any_function_leaves_a_whole_sweep_or_none(
    ctrl_c, is_repeat, fewest_calls
):
    async def both(site, u, v):
        site.add(u, 1)
        site.write(v, await site.read(v, (1,)) + 1)

    job = canopy.Job(engine="compiled")
    grid = job.grid(8)
    u, v = grid.field(), grid.field()
    job.sweep(both, u, v)
    for moment in itertools.count():
        calls = itertools.count()
        if not is_repeat:
            runner_of(job).engines.repeats.clear()

        def interrupt(frame, event, arg, moment=moment, calls=calls):
            if event == "call" and next(calls) == moment:
                ctrl_c()

        try:
            sys.setprofile(interrupt)
            job.sweep(both, u, v)
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        assert {*u.to_numpy(), *v.to_numpy()} == {job.report().sweeps}
        if next(calls) <= moment:
            break
    assert moment > fewest_calls


LOOP = """
import signal, sys, canopy
signal.signal(signal.SIGINT, signal.default_int_handler)
async def both(site, u, v):
    site.add(u, 1)
    site.write(v, await site.read(v, (1, 0)) + 1)
job = canopy.Job(engine=sys.argv[1], nodes=4, workers=2)
grid = job.grid((int(sys.argv[2]),) * 2)
u, v = grid.field(), grid.field()
job.sweep(both, u, v)
for _ in range(5):
    try:
        print("sweeping", flush=True)
        while True:
            job.sweep(both, u, v)
    except KeyboardInterrupt:
        assert {*u.to_numpy().flat, *v.to_numpy().flat} == {job.report().sweeps}
"""


def test_ctrl_c_from_outside(engine):
    command = [sys.executable, "-c", LOOP, engine, "20" if engine == "actors" else "600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        watchdog = threading.Timer(120, child.kill)
        watchdog.start()
        for delay, _ in zip([0.003, 0.01, 0.02, 0.03, 0.05], child.stdout, strict=False):
            threading.Event().wait(delay)
            child.send_signal(signal.SIGINT)
        child.wait()
        watchdog.cancel()
    assert child.returncode == 0


def test_a_sweep_runs_on_a_thread_that_gets_no_signals(job):
    array = noise(6)
    u = job.grid(6).from_numpy(array)
    thread = threading.Thread(target=job.sweep, args=(copy, u, u, (1,)))
    thread.start()
    thread.join()
    assert np.array_equal(u.to_numpy(), np.roll(array, -1))
