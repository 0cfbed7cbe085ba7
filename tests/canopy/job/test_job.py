"""The table's rows for `Job` and `sweep`, and the choice of an engine."""

import contextvars
import functools
import importlib.resources

import numpy as np
import pytest

import canopy
from canopy import CanopyError
from canopy.job import engines
from tests.canopy.common import copy, counts, numbered, value


def test_the_defaults():
    job = canopy.Job()
    job.sweep(value, job.grid(4).field())
    report = job.report()
    assert (report.machine, report.nodes, report.threads) == ("acpmaps", 1, 512)
    assert report.multithreading and report.tasks["value"].engine == "compiled"


def test_a_machine_is_a_name_a_path_or_an_object():
    path = importlib.resources.files("machine") / "presets" / "delta.toml"
    for machine in ("delta", path, str(path), canopy.Machine.load("delta")):
        assert canopy.Job(machine=machine).report().machine == "delta"


def test_a_job_s_fields_and_report_outlive_its_with_block(engine):
    with canopy.Job(engine=engine) as job:
        u, array = numbered(job.grid(5))
        job.sweep(copy, u, u, (1,))
    assert np.array_equal(u.to_numpy(), np.roll(array, -1))
    assert job.sweep(value, u) == 15 and job.report().sweeps == 2
    with pytest.raises(KeyError), job:
        raise KeyError


def test_arguments_of_every_kind(job):
    async def weigh(site, label, pair, table, *, maps, task, self, scale=1):
        assert label == "label" and task is None
        first, (second,) = pair
        return scale * self * table[1] * (await site.read(first) + await site.read(second, maps[0]))

    grid, other = job.grid(4), job.grid(2)
    pair, maps = (numbered(grid)[0], [numbered(other)[0]]), [grid.map(other, lambda x: x)]
    assert job.sweep(weigh, "label", pair, np.arange(3) * 2, maps=maps, task=None, self=0.5) == 16


def test_over_is_the_first_field_s_grid_even_among_keywords(job):
    async def count(site, **fields):
        return 1

    assert job.sweep(count, first=job.grid(3).field(), second=job.grid(5).field()) == 3
    assert job.sweep(count, first=job.grid(3).field(), over=job.grid(7)) == 7


def test_arguments_may_change_between_sweeps(job):
    async def scale(site, u, factor, table):
        return factor * table[0] * await site.read(u)

    u, table = numbered(job.grid(4))[0], np.ones(2)
    for step, factor in enumerate([1, 2, 0, 0.5, -1.0, 2j]):
        table[0] = step + 1
        assert job.sweep(scale, u, factor, table) == 10 * factor * (step + 1)


class Scaled:
    factor = 2

    async def method(self, site, u):
        return self.factor * await site.read(u)

    async def __call__(self, site, u):
        return await self.method(site, u)


def decorated(task):
    @functools.wraps(task)
    def wrapper(site, u):
        return task(site, u)

    return wrapper


@pytest.mark.parametrize(
    ("task", "name", "total"),
    [
        (functools.partial(value, where=(1,)), "value", 10),
        (decorated(value), "value", 10),
        (lambda site, u: value(site, u), "<lambda>", 10),
        (Scaled().method, "method", 20),
        (Scaled(), "Scaled", 20),
    ],
)
def test_any_async_callable_is_a_task(job, task, name, total):
    assert job.sweep(task, numbered(job.grid(4))[0]) == total
    assert list(job.report().tasks) == [name]


scratch = contextvars.ContextVar("scratch")


def test_each_site_has_its_own_context(job):
    async def keep(site, u):
        inherited = scratch.get()
        scratch.set(await site.read(u))
        await site.read(u, (1,))
        site.write(u, inherited + scratch.get())

    def program():
        scratch.set(100.0)
        job.sweep(keep, u)
        return scratch.get()

    u, array = numbered(job.grid(8))
    assert contextvars.Context().run(program) == 100
    assert np.array_equal(u.to_numpy(), array + 100)


def test_the_report_adds_up_until_it_is_reset(job):
    u = job.grid(8).field()
    for _ in range(3):
        job.sweep(value, u, (1,))
    assert counts(job) == (12, 0, 12, 96)
    job.reset_report()
    assert (job.report().sweeps, job.report().tasks) == (0, {})


async def logged(site, u, log):
    log.append(tuple(site.coords))
    site.write(u, await site.read(u, (1,)) + 1)


async def transformed(site, u, log):
    return np.fft.fft(await site.gather(u, site.grid.neighbors))


@pytest.mark.parametrize(("task", "line"), [(logged, "log.append"), (transformed, "np.fft.fft")])
def test_what_does_not_compile_falls_back_or_raises(task, line):
    job, log = canopy.Job(engine="compiled"), []
    with pytest.raises(CanopyError, match=f"(?s)does not compile.*{line}.*auto"):
        job.sweep(task, job.grid(4).field(), log)
    assert log == []
    job = canopy.Job()
    job.sweep(task, job.grid(4).field(), log)
    figures = job.report().tasks[task.__name__]
    assert figures.engine == "actors" and line in figures.reason
    assert figures.flops_estimated


def test_a_task_with_side_effects_runs_once_at_each_site():
    job, log = canopy.Job(nodes=3), []
    u = job.grid(7).field()
    for _ in range(2):
        job.sweep(logged, u, log)
    assert sorted(log) == sorted([*np.ndindex(7)] * 2)
    assert all(type(x) is int for (x,) in log)


@pytest.mark.parametrize(("engine", "notices"), [("auto", 1), ("actors", 0)])
def test_a_slow_fallback_prints_one_notice(engine, notices, capsys, monkeypatch):
    monkeypatch.setattr(engines, "SLOW_SITES", 10)
    job = canopy.Job(engine=engine)
    u = job.grid(6).field()
    job.sweep(logged, u, [])
    assert capsys.readouterr().err == ""
    for _ in range(3):
        job.sweep(logged, u, [])
    out, err = capsys.readouterr()
    assert (out, err.count("logged runs slowly")) == ("", notices)


def test_a_graph_and_its_assembly_print_without_a_sweep(job):
    u, array = numbered(job.grid(4))
    assert "load(field0[0], (1,))" in job.graph(copy, u, u, (1,), over=u.grid.even)
    assert "kernel" in job.assembly(copy, u, u, (1,))
    assert np.array_equal(u.to_numpy(), array) and job.report().sweeps == 0


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        *(("machine", bad) for bad in ["no-such-one", "missing.toml", None, 3]),
        *(("nodes", bad) for bad in [0, -2, 2.0, "2x2", True, (), (2, 0), 10**30]),
        *(("threads", bad) for bad in [0, 1.5, None]),
        *(("multithreading", bad) for bad in ["false", None, np.ones(2)]),
        *(("engine", bad) for bad in ["fast", None, np.ones(2)]),
        *(("seed", bad) for bad in [-1, 0.5, 2**64, None]),
        *(("workers", bad) for bad in [0, "all"]),
    ],
)
def test_bad_options(name, bad):
    with pytest.raises(CanopyError, match=f"(?i){name}"):
        canopy.Job(**{name: bad})


def test_huge_limits_are_only_limits(engine):
    job = canopy.Job(engine=engine, nodes=2, threads=10**30, workers=10**30)
    assert job.sweep(value, numbered(job.grid(4))[0], (1,)) == 10


@pytest.mark.parametrize("name", ["multithreading", "threads", "engine", "nodes"])
def test_a_setting_cannot_be_changed_to_no_effect(name):
    with pytest.raises(AttributeError):
        setattr(canopy.Job(), name, 1)
