"""What a graph cannot hold runs on the actors, once a site, and the user is told why."""

import collections
import functools
import io
import itertools
import math
import random
import time
import types

import numpy as np
import pytest

import canopy
from canopy.tracing import budget
from tests.canopy.tracing.harness import Cases, Pair, Run, sample, without_source

SITES = 24
STATE = """
count, log, table, seen = 0, [], {"n": 0}, set()
array, large, queue = np.zeros(1), np.zeros(5000), collections.deque()
ticks, stream, tally = itertools.count(), io.StringIO(), collections.Counter()
rng, box = np.random.default_rng(0), types.SimpleNamespace(n=0)
numbers = (n for n in range(1000))
class Thing:
    made = 0
    def __init__(self): self.n = 0
    def bump(self): self.n += 1
    @property
    def next(self):
        log.append(0)
        return 1
    @functools.cached_property
    def history(self): return []
thing = Thing()
def bump_global():
    global count
    count += 1
def make():
    n = 0
    def bump():
        nonlocal n
        n += 1
    return bump, lambda: n
bump_cell, cell = make()
def remember(into=[]): into.append(0)
def helper(): pass
helper.calls = 0
@functools.cache
def shared(): return []
def draws(generator, make):
    value, fresh = generator.random(), make()
    return next(n for n in range(1000) if fresh.random() == value)
np.random.seed(0)
random.seed(0)
"""


def world(statement):
    modules = (collections, functools, io, itertools, math, random, time, types)
    scope = {"np": np, "__name__": "world", **{module.__name__: module for module in modules}}
    exec(f"{STATE}\nasync def task(site, x, given):\n    {statement}\n    site.write(x, 1)", scope)
    return scope


@pytest.mark.parametrize("engine", ["auto", "actors"])
@pytest.mark.parametrize(
    ("statement", "runs"),
    [
        ("bump_global()", "count"),
        ("bump_cell()", "cell()"),
        ("log.append(await site.read(x))", "len(log)"),
        ("given.append(0)", "len(log)"),
        ("given += [0]", "len(log)"),
        ("list.append(log, 0)", "len(log)"),
        ("table['n'] += 1", "table['n']"),
        ("seen.add(len(seen))", "len(seen)"),
        ("queue.append(0)", "len(queue)"),
        ("tally['n'] += 1", "tally['n']"),
        ("array[0] += 1", "array[0]"),
        ("large[0] += 1", "large[0]"),
        ("np.add(large, 1, large)", "large[0]"),
        ("np.put(large, 0, large[0] + 1)", "large[0]"),
        ("np.add.at(array, 0, 1)", "array[0]"),
        ("box.n += 1", "box.n"),
        ("thing.bump()", "thing.n"),
        ("thing.__dict__['n'] += 1", "thing.n"),
        ("object.__setattr__(thing, 'n', thing.n + 1)", "thing.n"),
        ("thing.next", "len(log)"),
        ("thing.history.append(0)", "len(thing.history)"),
        ("Thing.made += 1", "Thing.made"),
        ("Thing().__class__.made = Thing.made + 1", "Thing.made"),
        ("remember()", "len(remember.__defaults__[0])"),
        ("helper.calls += 1", "helper.calls"),
        ("shared().append(0)", "len(shared())"),
        ("next(ticks)", "next(ticks)"),
        ("next(numbers)", "next(numbers)"),
        ("print(file=stream)", "len(stream.getvalue())"),
        ("log.append(time.time())", "len(log)"),
        ("rng.random()", "draws(rng, lambda: np.random.default_rng(0))"),
        ("np.random.rand()", "draws(np.random, lambda: np.random.RandomState(0))"),
        ("random.random()", "draws(random, lambda: random.Random(0))"),
        ("if await site.read(x) < 100: log.append(0)", "len(log)"),
        ("site.retry(lambda: (True, log.append(0)))", "len(log)"),
        ("try: bump_global()\n    except BaseException: pass", "count"),
    ],
)
def test_a_side_effect_happens_once_a_site(statement, runs, engine):
    scope, run = world(statement), Run(engine, sample())
    for _ in range(2):
        run.sweep(scope["task"], scope["log"])
    assert eval(runs, scope) == 2 * SITES
    assert run.only_task().engine == "actors"


endless = Cases()


@endless
async def on_a_growing_list(site, x, count):
    values = [await site.read(x)]
    for _ in range(10**9):
        values.append(values[-1] * 0.5 + 1)


@endless
async def on_an_argument(site, x, count):
    while count > 0:
        count -= 1


@pytest.mark.parametrize("task", endless)
def test_an_endless_trace_stops(task, monkeypatch):
    monkeypatch.setattr(budget, "STEPS", budget.STEPS // 20)
    with pytest.raises(canopy.CanopyError, match=r"too long to compile|makes a list"):
        Run("compiled", sample()).sweep(task, 10**9)


class Unphysical(Exception):
    pass


class Overheated(Exception):
    def __init__(self, value):
        super().__init__(f"reached {value:g}")


def overheat(value):
    raise Overheated(value)


def raise_if(condition):
    if condition:
        raise Unphysical(f"found {condition}")


def insist(condition):
    assert condition, "impossible"


@pytest.mark.parametrize("prepare", [lambda task: task, without_source], ids=["source", "prompt"])
@pytest.mark.parametrize(
    ("step", "error"),
    [
        (lambda x: raise_if(x == 0), Unphysical),
        (lambda x: x or overheat(x), Overheated),
        (lambda x: insist(x != 0), AssertionError),
        (lambda x: math.log(abs(x)), ValueError),
        (lambda x: math.sqrt(1 if x else -math.inf), ValueError),
        (lambda x: math.sin(1 / x), ValueError),
        (lambda x: math.exp(1000 * (x == 0)), OverflowError),
        (lambda x: 1 / float(x), ZeroDivisionError),
        (lambda x: 7 % int(x != 0), ZeroDivisionError),
        (lambda x: int(1 / x), OverflowError),
        (lambda x: np.int8(1) + 300 * int(x == 0), OverflowError),
        (lambda x: np.ones(3)[3 * (x == 0)], IndexError),
        (lambda x: np.arange(50)[-51 * (x == 0)], IndexError),
        (lambda x: {1: 2}[int(x != 0)], KeyError),
        (lambda x: 1 if x else [][0], IndexError),
        (lambda x: 1 if x else 1 // 0, ZeroDivisionError),
        (lambda x: np.linalg.inv(np.eye(2) * x)[0, 0], np.linalg.LinAlgError),
    ],
)
def test_an_error_at_one_site_is_the_tasks_own_and_changes_nothing(step, error, prepare):
    async def task(site, x, step):
        value = await site.read(x)
        site.write(x, value + site.random())
        return step(value)

    task, spoilt, run = prepare(task), sample(), Run("compiled", sample())
    run.sweep(task, step)
    spoilt[2, 3] = 0
    run.fields[0].assign(spoilt)
    with pytest.raises(error) as caught:
        run.sweep(task, step)
    assert "at site (2, 3)" in caught.value.__notes__[-1]
    assert np.array_equal(run.arrays()[0], spoilt)
    assert (run.job.random_epoch, run.job.report().sweeps) == (1, 1)


def test_an_error_that_a_condition_rules_out_is_none():
    async def task(site, x):
        value, k = float(await site.read(x)), int(await site.read(x))
        logarithm = math.log(value) if value > 0 else 0
        return logarithm, k != 0 and 6 // k, np.arange(2)[k] if 0 <= k < 2 else -1

    Pair(3 * sample()).sweep(task)


@pytest.mark.parametrize(
    "step",
    [
        "try: return math.log(value)\n    except ValueError: return 0",
        "return (int(value) + 3) ** 40 % 7",
        "return abs(float(value) ** 0.3)",
    ],
)
def test_python_decides_where_the_graph_does_not_hold(step):
    task = world(f"value = await site.read(x)\n    {step}")["task"]
    pair = Pair(sample(), engine="auto")
    pair.sweep(task, None)
    assert pair.compiled.only_task().engine == "actors"


def test_a_helper_that_is_not_awaited_is_an_error():
    async def clear(site, x):
        site.write(x, 0)

    async def task(site, x):
        clear(site, x)

    with pytest.raises(canopy.CanopyError, match="not awaited"):
        Run("compiled", sample()).sweep(task)
