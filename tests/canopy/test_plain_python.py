"""Whatever may run as plain Python leaves the same bits as its compiled form."""

import ast
import copy
import math
from pathlib import Path

import numpy as np
import pytest

import canopy
from machine import Machine, jit, plain, simulate
from machine.simulator import routing
from tests.machine.builders import random_rounds, relaying_rounds, schedule_of

ROOT = Path(canopy.__file__).parents[1]


def bits(value):
    if isinstance(value, tuple):
        return [bits(item) for item in value]
    value = np.asarray(value)
    if value.dtype.names:  # not the padding
        return [bits(value[name]) for name in value.dtype.names]
    return value.tobytes()


def copied(value):
    if hasattr(value, "_make"):
        return value._make(map(copied, value))
    return value.base.copy()[0] if isinstance(value, np.void) else copy.copy(value)


@pytest.fixture
def compared(monkeypatch):
    """Runs each such call both ways, and notes the function's name."""
    names, call = set(), jit._Jitted.__call__

    def both_ways(self, *args):
        if self.microseconds is None:
            return call(self, *args)
        assert 0 <= self.microseconds(*args) < math.inf
        copies = [copied(x) for x in args]
        result = plain.call(self.uncompiled, *copies)
        compiled = call(self, *args)
        assert bits((result or 0, tuple(copies))) == bits((compiled or 0, args)), self.__name__
        names.add(self.__name__)
        return compiled

    routing._routes.cache_clear()
    monkeypatch.setattr(jit._Jitted, "__call__", both_ways)
    return names


def allowed_to_be_plain():
    for path in [*ROOT.glob("canopy/**/*.py"), *ROOT.glob("machine/**/*.py")]:
        if "@plain_if_short" in (source := path.read_text()):
            for node in ast.parse(source).body:
                if "plain_if_short" in str(
                    list(map(ast.unparse, getattr(node, "decorator_list", [])))
                ):
                    yield node.name


async def diagonal(site, u):
    site.write(u, await site.read(u, (1, 1)) + await site.read(u, (-1, 0)))


async def chase(site, total, links, u):
    there = await site.read(links, at=await site.read(links))
    site.add(total, await site.read(u, at=there), at=there)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128, np.int64])
def test_sweeps(compared, dtype):
    rng = np.random.default_rng(0)
    shared = {"threads": 3, "coalescing": "distinct"}
    for options in {"multithreading": False}, {"threads": 3}, {"merge_rounds": True}, shared:
        job = canopy.Job(nodes=4, engine="compiled", **options)
        grid = job.grid((12, 10))
        job.sweep(diagonal, grid.field(dtype=dtype), over=grid.even)
        line = job.grid(90)
        total, links, u = (line.field(dtype=x) for x in (dtype, np.int64, dtype))
        links.assign(rng.integers(90, size=90))
        u.assign((rng.random(90) * 2.0**62).astype(dtype))  # integers overflow as they add up
        for _ in range(4):  # the last is planned
            job.sweep(chase, total, links, u)
    job = canopy.Job(nodes=2)
    job.sweep(chase, *map(job.grid(90).from_numpy, (x.to_numpy() for x in (total, links, u))))
    assert compared == set(allowed_to_be_plain())


@pytest.mark.parametrize("timeline", [False, True])
@pytest.mark.parametrize("name", Machine.presets())
def test_the_simulator(compared, name, timeline):
    schedule = schedule_of(random_rounds(np.random.default_rng(1), 12))
    simulate(Machine.load(name), (3, 4), schedule, timeline=timeline)
    schedule = schedule_of(relaying_rounds(np.random.default_rng(1), 12, 3), overlaps=True)
    simulate(Machine.load(name), (3, 4), schedule, timeline=timeline)
    assert "run" in compared
