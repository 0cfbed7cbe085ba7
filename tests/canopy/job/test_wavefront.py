"""Sweeps in a wavefront, against the same sweeps one after the other."""

import contextlib
import functools
import gc
import itertools
import signal
import sys
import threading
import time
import weakref

import numpy as np
import pytest
import trio

import canopy
from canopy import collectives
from canopy.backends.cpu import feeding, tactics
from canopy.backends.cpu import wavefront as routes
from canopy.lattice.handles import view_of
from tests.canopy.common import copy, model_figures, noise, shifted, value
from tests.canopy.wavefronts import relax, small_as_large, story


@pytest.fixture(autouse=True)
def passes(monkeypatch):
    return small_as_large(monkeypatch)


@pytest.mark.parametrize(
    ("shape", "boundary", "workers"),
    [
        ((40, 64), "periodic", 1),
        ((40, 64), "open", 3),
        ((37, 21), "periodic", 2),
        ((12, 10, 32), ("open", "periodic", "periodic"), 1),
        ((10, 8, 8, 8), "periodic", 3),
        ((20_000,), "periodic", 2),
    ],
)
def test_sweeps_give_the_bits_counts_and_times_of_separate_ones(shape, boundary, workers, passes):
    for seed in range(3):
        told = (story(seed, shape, boundary, x, nodes=2, workers=workers) for x in (True, False))
        np.testing.assert_equal(*told)
    assert max(passes) > 3


@pytest.mark.parametrize("workers", [1, 2])
def test_a_few_sweeps_at_a_time_cross_each_band(workers, monkeypatch):
    orders, made = [], routes.Interleaving
    monkeypatch.setattr(routes, "Interleaving", lambda *x: orders.append(made(*x)) or orders[-1])
    job, start = canopy.Job(engine="compiled", workers=workers), noise((96, 64))
    u = job.grid(start.shape, "open").from_numpy(start)
    job.sweep(copy, u, u, (0, 0))
    with job.wavefront():
        for step in (1, -1) * 12:
            job.sweep(copy, u, u, (step, 1))
    expected = np.zeros_like(start)
    expected[1:, :-24] = start[1:, 24:]
    assert np.array_equal(u.to_numpy(), expected)
    sweeps = orders[-1].calls[:, 0]
    turns_back = np.diff(sweeps)[np.diff(sweeps) < 0]
    assert -np.median(turns_back) < 12, "all of them went abreast"
    assert np.argmax(sweeps == 23) < np.flatnonzero(sweeps == 0)[-1], "they took two passes"


def test_fields_of_one_size_but_in_different_orders_keep_their_values(passes):
    job, shape = canopy.Job(engine="compiled", workers=1), (64, 64)
    starts = [noise((*shape, *each)) for each in ((2, 2, 2), (8,))]  # one has planes
    fields = list(map(job.grid(shape).from_numpy, starts))
    with job.wavefront():
        for field in fields * 4:
            job.sweep(copy, field, field, (1, 0))
    for field, start in zip(fields, starts, strict=True):
        assert np.array_equal(field.to_numpy(), np.roll(start, -4, axis=0))
    assert max(passes) > 3


@pytest.fixture
def scene():
    """A job that has run `copy` and `value`, and so will put them off."""
    job = canopy.Job(engine="auto", nodes=2)
    start = noise((16, 32))
    u = job.grid(start.shape).from_numpy(start)
    v = u.grid.field()
    job.sweep(copy, u, v, (1, 0))
    job.sweep(value, v)
    v.assign(0)
    job.reset_report()
    return job, u, v, shifted(start, (1, 0))


@pytest.mark.parametrize("look", ["to_numpy", "pieces", "value", "report", "new task", "thread"])
def test_whatever_looks_inside_the_block_sees_the_sweeps_done(look, scene, passes):
    job, u, v, expected = scene

    async def square(site, field):
        return await site.read(field) ** 2

    with job.wavefront():
        job.sweep(copy, u, v, (1, 0))
        total = job.sweep(value, v)
        assert not passes
        if look == "to_numpy":
            assert np.array_equal(v.to_numpy(), expected)
        elif look == "pieces":
            assert all(np.array_equal(x, expected[at]) for at, x in v.local_pieces())
        elif look == "value":
            assert total.value == pytest.approx(expected.sum())
        elif look == "report":
            assert job.report().sweeps == 2
        elif look == "new task":
            assert job.sweep(square, v).value == pytest.approx((expected**2).sum())
        else:
            seen = []
            thread = threading.Thread(target=lambda: seen.append(job.sweep(value, v)))
            thread.start()
            thread.join()
            assert seen == [pytest.approx(expected.sum())]
        assert passes[0] == 2


def test_an_assignment_in_the_block_comes_after_the_sweeps_before_it(scene):
    job, u, v, expected = scene
    with job.wavefront():
        job.sweep(copy, u, v, (1, 0))
        u.assign(7)
    assert np.array_equal(v.to_numpy(), expected)


def test_an_array_is_taken_as_it_was_at_the_call(scene):
    async def look_up(site, out, table):
        site.write(out, table[site.coords[0]])

    job, u, v, _ = scene
    table = np.arange(16.0)
    for _ in range(3):
        table += 1
        with job.wavefront():
            job.sweep(look_up, u, table)
            table += 100
            job.sweep(look_up, v, table)
    assert np.array_equal(u.to_numpy()[:, 0], table - 100)
    assert np.array_equal(v.to_numpy()[:, 0], table)


def test_a_sweep_that_raises_does_so_at_its_call_and_those_before_it_stand(scene):
    async def invert(site, field):
        site.write(field, 1 / site.coords[0])

    job, u, v, expected = scene
    with pytest.raises(ZeroDivisionError), job.wavefront():
        job.sweep(copy, u, v, (1, 0))
        job.sweep(invert, v)
    assert np.array_equal(v.to_numpy(), expected) and job.report().sweeps == 1
    assert job.sweep(value, v) == pytest.approx(expected.sum())


def test_ctrl_c_while_a_pass_is_planned_loses_no_sweep(scene, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    job, u, v, expected = scene
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), job.wavefront():
        patch.setattr(routes, "Interleaving", interrupted)
        job.sweep(copy, u, v, (1, 0))
    assert np.array_equal(v.to_numpy(), expected)


def test_ctrl_c_at_any_call_leaves_no_block_open(scene):
    job, u, _, expected = scene
    job.sweep(value, u)

    def is_interrupted(at):
        calls = itertools.count()

        def profile(frame, event, _):
            if event in ("call", "c_return") and next(calls) == at:
                signal.raise_signal(signal.SIGINT)

        with contextlib.suppress(KeyboardInterrupt):
            try:
                sys.setprofile(profile)
                with job.wavefront():
                    pass
            finally:
                sys.setprofile(None)
        return next(calls) > at

    at = 0
    while is_interrupted(at):
        assert job.sweep(value, u) == pytest.approx(expected.sum())
        at += 1
    assert at > 5


@pytest.mark.parametrize("ending", ["new task", "known task", "sweep that may fail", "collective"])
def test_a_pass_is_no_part_of_the_time_of_the_call_that_ends_it(ending, scene, monkeypatch):
    async def invert(site, field):
        return 1 // int(await site.read(field) != 7)

    job, u, v, _ = scene
    task = functools.partial(value) if ending == "known task" else invert
    for _ in range(ending != "new task"):
        job.sweep(task, u)
    now, run = [0.0], routes.Wavefront.run
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(routes.Wavefront, "run", lambda *x: now.insert(0, now[0] + 1) or run(*x))
    job.reset_report()
    with job.wavefront():
        job.sweep(copy, u, v, (1, 0))
        _ = collectives.barrier(job) if ending == "collective" else job.sweep(task, v)
    assert job.report().wall_seconds == pytest.approx(now[0]) != 0


def test_a_look_from_a_signals_handler_does_not_make_a_pass_run_twice(scene, monkeypatch):
    async def increase(site, field):
        site.add(field, 1)

    job, _, v, _ = scene
    job.sweep(increase, v)
    looks, plan = [job.report], routes.Wavefronts.get
    monkeypatch.setattr(routes.Wavefronts, "get", lambda *x: (looks and looks.pop()(), plan(*x))[1])
    with job.wavefront():
        job.sweep(increase, v)
    assert not looks and (v.to_numpy() == 2).all()


def test_a_sweep_whose_sites_may_return_nothing_costs_what_it_does_alone():
    async def count(site, u, least):
        if await site.read(u) > least:
            return 1, np.ones(3)
        return None

    figures = []
    for is_fused in True, False:
        job = canopy.Job(engine="compiled", nodes=2)
        u = job.grid((16, 32)).from_numpy(noise((16, 32)))
        with job.wavefront() if is_fused else contextlib.nullcontext():
            for least in 0.0, 0.1, 0.2, 1e9:
                job.sweep(count, u, least)
        figures.append(model_figures(job))
    assert figures[0] == figures[1]


def test_blocks_nest_and_keep_their_phases_and_a_long_one_takes_several_passes(scene, passes):
    job, _, v, _ = scene
    with job.wavefront():
        for name in "ab" * 35:
            with job.phase(name), job.wavefront():
                job.sweep(value, v)
    assert passes == [64, 6]
    assert [phase.sweeps for phase in job.report().phases.values()] == [35, 35]


def test_sweeps_on_two_grids_take_turns(scene):
    job, u, _, expected = scene
    other = job.grid((8, 8, 8)).from_numpy(np.ones((8, 8, 8)))
    for _ in range(2):
        with job.wavefront():
            sums = [job.sweep(value, x) for x in (u, other, u)]
    assert [x.value for x in sums] == pytest.approx([expected.sum(), 512, expected.sum()])


@pytest.mark.parametrize(
    "use", [float, bool, np.sqrt, lambda x: 2 * x, lambda x: x < 1, lambda x: f"{x:.2f}"]
)
def test_using_an_outcome_as_a_number_says_what_to_do(use, scene):
    job, u, _, _ = scene
    with job.wavefront(), pytest.raises(canopy.CanopyError, match=r"outcome\.value"):
        use(job.sweep(value, u))


def test_the_actors_a_prediction_and_trio_take_the_same_text():
    async def main(job, u):
        with job.wavefront():
            return await job.sweep_async(value, u)

    reports = []
    for options in {"engine": "actors"}, {"predict": True}, {}:
        job = canopy.Job(nodes=2, **options)
        u = job.grid((4, 4)).from_numpy(np.ones((4, 4)))
        with job.wavefront():
            total = job.sweep(value, u, (1, 0))
        assert job.predict or total.value == trio.run(main, job, u).value == 16
        reports.append(job.report().remote_reads)
    assert reports == [8] * 3


def test_a_wavefront_keeps_no_field_alive(scene):
    job, u, _, _ = scene
    v = u.grid.field()
    with job.wavefront():
        job.sweep(copy, u, v, (1, 0))
    memory = weakref.ref(view_of(v).storage.buffer.raw.base)
    del v
    gc.collect()
    assert memory() is None


def test_a_feed_asks_for_each_piece_of_the_fields_but_the_first_few_once(monkeypatch):
    feeds, aim = [], feeding.Feed.aim
    monkeypatch.setattr(feeding.Feed, "aim", lambda self, to: feeds.append(self) or aim(self, to))
    monkeypatch.setattr(tactics, "_for_this_host", list)
    monkeypatch.setattr(feeding, "pieces", lambda analysis: 2)
    monkeypatch.setattr("canopy.backends.cpu.loops.pieces", feeding.pieces)
    monkeypatch.setattr("canopy.base.disk_cache.software", lambda: None)
    job = canopy.Job(engine="compiled", workers=1)
    grid = job.grid((64, 8, 32))
    for _ in range(3):  # on other fields each time
        u, v = grid.field((2, 2, 2)), grid.field((2, 2, 2))
        for _ in range(3):
            with job.wavefront():
                job.sweep(copy, u, v, (1, 0, 0))
                job.sweep(copy, v, u, (0, 1, 0))
    buffers = [view_of(x).storage.buffer for x in (u, v)]
    pieces = {x.address + at for x in buffers for at in range(0, x.nbytes, feeding.PIECE)}
    asked = feeds[-1]._list[feeds[-1]._buffers > 0].tolist()
    assert len(asked) == len(set(asked)) > 0.9 * len(pieces) and set(asked) <= pieces


def test_an_outcome_is_no_argument_for_a_sweep(scene):
    job, u, _, _ = scene
    with job.wavefront(), pytest.raises(canopy.CanopyError, match=r"outcome\.value"):
        job.sweep(relax, u, u, job.sweep(value, u))
