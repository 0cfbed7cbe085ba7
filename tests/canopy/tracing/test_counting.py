"""A task that does not compile keeps its flops and its time, and its effects happen once."""

import collections
import enum
import functools
import itertools
import logging
import random
import threading
import time
import types

import numpy as np
import pytest
import scipy.linalg
import scipy.special
import trio

import canopy
from canopy.tracing import budget
from canopy.tracing.counting import sketch

SITES = 8
PRODUCT = 9 * (3 * 6 + 2 * 2)  # the flops of a product of complex 3×3 matrices
CALLS = 0


def run(task, *args, sweeps=1, **options):
    job = canopy.Job(nodes=2, **options)
    grid, rng = job.grid(SITES), np.random.default_rng(1)
    u = grid.from_numpy(rng.random((SITES, 3, 3)) + 1j * rng.random((SITES, 3, 3)))
    out = grid.from_numpy(np.zeros((SITES, 3, 3), complex))
    for _ in range(sweeps):
        job.sweep(task, u, out, *args)
    return job.report(), out.to_numpy()


async def staple(site, u, out, effect):
    here, up, down = await site.gather(u, [(0,), (1,), (-1,)])
    product = here @ up @ down.conj().T
    if product[0, 0].real > 1:
        effect(site, product[0, 0].real)
        product = 0.5 * product
    effect(site, product[0, 0].real)
    site.write(out, product)


@functools.cache
def without_effects(machine):
    return run(staple, lambda site, x: None, sweeps=2, engine="actors", machine=machine)


def effects():
    """By name: an effect, and what tells how often it has happened."""
    log, box, table, seen = [], [0], {"calls": 0, "log": []}, set()
    tally, queue, ticks = collections.Counter(), collections.deque(), itertools.count()
    state, array, large, bins = (
        types.SimpleNamespace(n=0),
        np.zeros(SITES),
        np.zeros(2000),
        np.zeros(2),
    )
    long, lock, calls, first, rng = [0] * 5000, threading.Lock(), 0, CALLS, np.random.default_rng(5)
    logger = logging.Logger("sites")
    logger.addFilter(log.append)

    def counts(site, x):
        nonlocal calls
        calls += 1

    def counts_globally(site, x):
        global CALLS
        CALLS += 1

    def counts_in_a_list(site, x):
        box[0] += 1

    def counts_in_a_dict(site, x):
        table["calls"] = table.get("calls", 0) + 1

    def tallies(site, x):
        tally[site.coords] += 1

    def sets_an_attribute(site, x):
        state.n += 1
        state.last = x

    def marks_itself(site, x):
        marks_itself.n += 1

    def fills(site, x):
        array[site.coords] += 1

    def fills_a_large_array(site, x):
        large[site.coords[0]] += 1

    def locks(site, x):
        with lock:
            log.append(x)

    def times(site, x):
        began = time.perf_counter()
        log.append(time.perf_counter() - began)

    marks_itself.n, rows = 0, [[] for _ in range(SITES)]
    drawn = np.random.default_rng(5).random(100).tolist()
    return {
        "append": (lambda site, x: log.append((site.coords, float(x))), lambda: len(log)),
        "nested": (lambda site, x: table["log"].append(x), lambda: len(table["log"])),
        "rows": (lambda site, x: rows[site.coords[0]].append(x), lambda: sum(map(len, rows))),
        "long": (lambda site, x: long.append(x), lambda: len(long) - 5000),
        "set": (lambda site, x: seen.add(next(ticks)), lambda: len(seen)),
        "deque": (lambda site, x: queue.append(x), lambda: len(queue)),
        "text": (lambda site, x: log.append(f"{site.coords}: {x:.3f}"), lambda: len(log)),
        "percent": (lambda site, x: log.append("%.3f" % x), lambda: len(log)),  # noqa: UP031
        "logging": (lambda site, x: logger.info("%f", x), lambda: len(log)),
        "draw": (lambda site, x: rng.random(), lambda: drawn.index(rng.random())),
        "add.at": (lambda site, x: np.add.at(bins, int(x > 2), 1), bins.sum),
        "nonlocal": (counts, lambda: calls),
        "global": (counts_globally, lambda: CALLS - first),
        "item": (counts_in_a_list, lambda: box[0]),
        "key": (counts_in_a_dict, lambda: table["calls"]),
        "Counter": (tallies, tally.total),
        "attribute": (sets_an_attribute, lambda: state.n),
        "function": (marks_itself, lambda: marks_itself.n),
        "array": (fills, array.sum),
        "large array": (fills_a_large_array, large.sum),
        "lock": (locks, lambda: len(log)),
        "clock": (times, lambda: len(log)),
    }


@functools.cache
def calls_in_a_sweep():
    rng = np.random.default_rng(1)
    u = rng.random((SITES, 3, 3)) + 1j * rng.random((SITES, 3, 3))
    products = u @ np.roll(u, -1, 0) @ np.roll(u, 1, 0).conj().swapaxes(1, 2)
    return SITES + np.count_nonzero(products[:, 0, 0].real > 1)


@pytest.mark.parametrize("name", effects())
def test_an_effect_changes_no_figure_and_happens_once(name):
    effect, happened = effects()[name]
    report, values = run(staple, effect, sweeps=2, machine="acpmaps")
    plain, expected = without_effects("acpmaps")
    assert report.flops_estimated and not plain.flops_estimated
    assert "All of its own arithmetic" in report.notes[1]
    assert report.flops == pytest.approx(2 * SITES * (2 * PRODUCT + 18), rel=0.005)
    assert report.emulated_seconds == pytest.approx(plain.emulated_seconds, rel=0.005)
    assert happened() == 2 * calls_in_a_sweep()
    assert np.array_equal(values, expected)


@pytest.mark.parametrize("machine", ["acpmaps", "qcdoc", "qpace"])
def test_a_print_changes_no_time(machine, capsys):
    report, _ = run(staple, lambda site, x: print(site.coords, x), sweeps=2, machine=machine)
    assert report.time == without_effects(machine)[0].time
    assert len(capsys.readouterr().out.splitlines()) == 2 * calls_in_a_sweep()


@pytest.mark.parametrize("name", ["append", "rows", "global", "item", "attribute", "array"])
def test_a_sketch_lasts_while_the_state_changes(name, monkeypatch):
    made, real = [], sketch.sketch
    monkeypatch.setattr(sketch, "sketch", lambda *args: made.append(0) or real(*args))
    run(staple, effects()[name][0], sweeps=5)
    assert 1 <= len(made) <= 2


def test_a_new_parameter_gets_a_new_count():
    async def power(site, u, out, n, log):
        value = here = await site.read(u)
        for _ in range(n):
            value = value @ here
        log.append(value)  # its only result

    job, log = canopy.Job(), []
    u = job.grid(SITES).from_numpy(np.ones((SITES, 3, 3), complex))
    for n in (2, 5, 2):
        job.reset_report()
        job.sweep(power, u, None, n, log)
        assert job.report().flops == pytest.approx(SITES * n * PRODUCT, abs=SITES * 50)


def test_what_is_cached_is_worked_out_by_the_real_task_alone():
    log = []

    @functools.cache
    def factor(n):
        log.append(("function", n))
        return 1.5

    class Model:
        @functools.cached_property
        def mass(self):
            log.append("property")
            return 2.5

    async def scaled(site, u, out, model):
        log.append("site")
        here = await site.read(u)
        site.write(out, factor(1) * model.mass * here if here[0, 0].real < 2 else factor(2) * here)

    report, _ = run(scaled, Model())
    assert log == ["site", ("function", 1), "property", *["site"] * (SITES - 1)]
    assert "All of its own arithmetic" in report.notes[1]


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    "noise",
    [
        lambda: np.random.normal(size=(3, 3)),
        lambda: RNG.normal(size=(3, 3)),
        lambda: np.random.default_rng().random((3, 3)),
        lambda: np.array([[random.random() for _ in range(3)] for _ in range(3)]),
    ],
)
def test_arithmetic_on_foreign_random_numbers_counts(noise):
    async def kick(site, u, out):
        site.write(out, await site.read(u) @ noise())

    assert run(kick)[0].flops == SITES * 9 * (3 * 2 + 2 * 2)  # complex by real


async def test_a_task_that_awaits_trio_is_counted():
    async def nap(site, u):
        here = await site.read(u)
        await trio.sleep(0)
        site.write(u, here @ await site.read(u, (1,)))

    job = canopy.Job(nodes=2)
    await job.sweep_async(nap, job.grid(SITES).from_numpy(np.ones((SITES, 3, 3), complex)))
    assert job.report().flops == SITES * PRODUCT


async def halves(site, u, out):
    RNG.random()  # with no side effect, these loops would compile
    value = await site.read(u) @ await site.read(u, (1,))
    while value[0, 0].imag > 0.1 and value[0, 1].imag > 0:
        value = 0.5 * value
    site.write(out, value)


async def halves_up_to_a_value(site, u, out):
    RNG.random()
    value = await site.read(u) @ await site.read(u, (1,))
    for _ in range(int(value[0, 0].imag)):
        value = 0.5 * value
    site.write(out, value)


async def halves_and_draws(site, u, out):
    RNG.random()
    value = await site.read(u) @ await site.read(u, (1,))
    while value[0, 0].imag > 0.1:
        value = site.retry(lambda: (bool(site.random() < 0.5 or None), 0.5)) * value
    site.write(out, value)


@pytest.mark.parametrize(
    ("task", "line"),
    [(halves, "while"), (halves_and_draws, "while"), (halves_up_to_a_value, "range")],
)
def test_a_loop_on_a_value_counts_once_and_the_note_says_so(task, line):
    report, _ = run(task)
    assert report.flops == SITES * (PRODUCT + 18)
    assert all(x in report.notes[1] for x in ("later passes of a loop", line, "site.work"))


@pytest.mark.parametrize(
    "function",
    [scipy.linalg.sqrtm, np.fft.fft, lambda x: np.linalg.eig(x).eigenvectors, scipy.special.erf],
)
def test_the_arithmetic_around_a_library_call_counts(function):
    async def around(site, u, out):
        here = await site.read(u)
        site.write(out, function(here @ await site.read(u, (1,))) @ here)

    report, _ = run(around)
    assert report.flops == SITES * 2 * PRODUCT
    assert "leaves out the call of" in report.notes[1]


def test_work_that_a_library_starts_is_not_passed_off_as_counted():
    async def in_a_nursery(site, u, out):
        async def square():
            site.write(out, await site.read(u) @ await site.read(u))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(square)

    report, _ = run(in_a_nursery)
    assert "leaves out" in report.notes[1] and "start_soon" in report.notes[1]
    assert report.flops == SITES * 3 * 18


def test_with_no_sketch_each_number_is_a_flop():
    async def copies(site, u, out):
        site.write(out, np.frombuffer((await site.read(u)).tobytes(), complex).reshape(3, 3))

    report, _ = run(copies)
    assert report.flops == SITES * 36
    assert "may be far too few" in report.notes[1]


def test_a_loop_that_only_an_effect_ends_does_not_hold_up_the_count(monkeypatch):
    monkeypatch.setattr(budget, "STEPS", 5000)
    pending = collections.deque(range(3))

    async def drains(site, u, out):
        while len(pending):
            pending.pop()

    assert run(drains)[0].flops_estimated and not pending


def test_loops_that_a_draw_or_an_iterator_ends_do_not_hold_it_up(monkeypatch):
    monkeypatch.setattr(budget, "STEPS", 5000)
    rng, pending = np.random.default_rng(0), iter(range(3))

    async def redraws(site, u, out):
        first = rng.integers(4)
        while rng.integers(4) == first:
            pass
        site.write(out, await site.read(u) @ await site.read(u, (1,)))

    async def drains(site, u, out):
        while next(pending, None) is not None:
            pass

    assert run(redraws)[0].flops == SITES * PRODUCT
    assert run(drains)[0].flops_estimated and not list(pending)


def test_a_made_up_value_sizes_no_array():
    async def steps(site, u, out):
        np.arange(0, 1e-17 * abs((await site.read(u))[0, 0]), 1e-18)
        site.write(out, await site.read(u) @ await site.read(u, (1,)))

    assert run(steps)[0].flops >= SITES * PRODUCT


def test_a_count_on_an_enum_member_happens_once_a_site():
    (member,) = enum.Enum("Move", "FLIP")

    async def counts(site, u, out):
        member.tried = getattr(member, "tried", 0) + 1

    run(counts)
    assert member.tried == SITES
