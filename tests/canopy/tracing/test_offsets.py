"""An offset that serves only as an address is an input of its trace."""

import itertools

import numpy as np
import pytest

import canopy
from canopy.base import caching
from canopy.engines.compiled import planner
from canopy.engines.compiled.transport import Transport
from canopy.job.job import runner_of
from canopy.lattice import memory
from canopy.lattice.offset import Offset
from canopy.tracing.assembling import Assembler
from canopy.tracing.cache import Traces
from tests.canopy.common import copy, numbered, record_schedules, shifted
from tests.canopy.tracing.harness import Cases, Pair, Run, sample

# On a grid of 4×6: both parities, zero, neighbours, repeats, whole turns, and more than 64 bits.
STEPS = [(2, 1), (1, 1), (0, 0), (0, 1), (-1, 0), (2, 1), (4, 6), (4, 0), (2**70 + 1, 2), (3, -7)]
TASKS = Cases()


def calls_of(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(None) or real(*args))
    return calls


@TASKS
async def two_reads(site, x, y, a, b):
    first, second = await site.gather(x, [a, b])
    site.write(y, np.exp(first) + np.exp(second))  # one exp, if they are one address


@TASKS
async def beside_the_neighbors(site, x, y, a, b):
    around = await site.gather(x, site.grid.neighbors)
    site.write(y, (around**2).sum() + await site.read(x, a) ** 2 + await site.read(x, (1, 1)))


@TASKS
async def in_place(site, x, y, a, b):
    site.write(x, await site.read(x, (a[0], -b[1])) / 2 + await site.read(y, (0, a[1])))


@TASKS
async def pushes(site, x, y, a, b):
    site.add(y, await site.read(x, b), a)


@TASKS
async def branches(site, x, y, a, b):
    site.write(y, await site.read(x, a) if a[0] > 1 or b == (0, 1) else await site.read(x, b) * 3)


@TASKS
async def computes(site, x, y, a, b):
    site.write(y, await site.read(x, a) * (a[0] % 5) + b[1] % 7)


@TASKS
async def shows_zeros(site, x, y, a, b):
    site.write(y, np.copysign(1, 0 * await site.read(x, a)) + await site.read(x, b))


@pytest.mark.parametrize("kind", [tuple, Offset])
@pytest.mark.parametrize("task", TASKS)
def test_all_is_as_with_a_new_trace_and_on_the_actors(task, kind):
    pair = Pair(sample(), sample(seed=1), engine="auto")
    ours, theirs = (record_schedules(run.job) for run in (pair.compiled, pair.actors))
    for a, b in itertools.chain(itertools.pairwise(STEPS), [((1, 2), (1, 2)), ((3, 3), (3, 3))]):
        pair.sweep(task, kind(a), kind(b))
        assert ours == theirs
        kept, fresh = pair.compiled, Run("auto", sample(), sample(seed=1))
        traces = []
        for run in (kept, fresh):
            runner = runner_of(run.job)
            sweep = runner.describe(task, (*run.fields, kind(a), kind(b)), {}, None, "sum")
            traces.append(runner.engines.traces.bind(sweep).trace)
        assert len({(x.cost, x.patterns, x.program.addresses) for x in traces}) == 1


def test_an_offset_that_is_computed_with_still_folds():
    async def task(site, x, step):
        return await site.read(x, step) * step[0]

    run = Run("compiled", sample())
    for step, flops in [((1, 0), 0), ((2, 0), 24), ((0, 1), 24)]:
        run.sweep(task, Offset(step))
        assert run.job.report().flops == flops


def test_a_task_may_ask_which_offset_it_has():
    async def task(site, x, step):
        return await site.read(x, step) * (1 + (step is site.grid.axes[1]))

    run = Run("compiled", np.ones((4, 6)))
    assert [run.sweep(task, step) for step in run.grid.axes] == [24, 48]


STEP = None


@pytest.mark.parametrize("kind", [tuple, Offset, list, np.array])
@pytest.mark.parametrize("route", ["argument", "global", "closure"])
def test_a_loop_over_offsets_stops_tracing(monkeypatch, kind, route):
    async def by_argument(site, x, y, step):
        site.write(y, await site.read(x, step))

    async def by_global(site, x, y):
        site.write(y, await site.read(x, STEP))

    async def by_closure(site, x, y):
        site.write(y, await site.read(x, step))

    traces, run = calls_of(monkeypatch, Assembler, "trace"), Run("compiled", sample(), sample())
    for n in range(1, 9):
        step = kind((n, 2 * n))
        monkeypatch.setitem(globals(), "STEP", step)
        run.sweep(locals()[f"by_{route}"], *[step] * (route == "argument"))
        np.testing.assert_array_equal(run.arrays()[1], shifted(sample(), (n, 2 * n)))
    assert len(traces) <= (1 if route == "argument" else 2)


def second_round_of(count, monkeypatch):
    """How many plans a loop over so many offsets makes when it is gone through again."""
    job = canopy.Job(engine="compiled", nodes=2, workers=1)
    grid = job.grid(32)
    (x, array), y = numbered(grid), grid.field()
    for _ in range(2):
        plans = calls_of(monkeypatch, Transport, "inspect")
        for n in range(1, count + 1):
            job.sweep(copy, x, y, (n,))
            np.testing.assert_array_equal(y.to_numpy(), np.roll(array, -n))
    return len(plans)


def test_a_long_loop_keeps_all_its_plans(monkeypatch):
    assert second_round_of(600, monkeypatch) == 0


def test_a_loop_that_outgrows_the_memory_for_plans_loses_only_some(monkeypatch):
    monkeypatch.setattr(planner, "FEWEST_PLANS", 1)
    monkeypatch.setattr(planner, "MEMORY_SHARE", (1 << 20) / memory.limit()[0])
    assert 4 <= second_round_of(66, monkeypatch) < 33


def test_a_prediction_takes_new_offsets_too():
    jobs = [canopy.Job(nodes=4, predict=predict) for predict in (False, True)]
    for job in jobs:
        grid = job.grid((4, 6))
        x, y = grid.field(), grid.field()
        for step in STEPS:
            job.sweep(copy, x, y, Offset(step))
    real, predicted = (job.report() for job in jobs)
    assert (real.bytes, real.emulated_seconds) == (predicted.bytes, predicted.emulated_seconds)


def test_a_loop_that_outgrows_the_room_for_traces_loses_only_some(monkeypatch):
    async def task(site, x, step):
        return await site.read(x, at=site.coords + step)

    monkeypatch.setattr(caching, "MAX_KEPT", 20)
    run = Run("compiled", sample())
    for _ in range(2):
        made = calls_of(monkeypatch, Traces, "_new")
        for n in range(21):
            assert run.sweep(task, Offset((n, 0))) == pytest.approx(sample().sum())
    assert 1 <= len(made) <= 12
