"""The costs of a task's lines, and the replay, on each engine."""

import inspect

import numpy as np
import pytest

import canopy
from canopy.job.job import runner_of
from canopy.schedule import replaying
from canopy.schedule.tally import census_of
from tests.canopy.common import model_figures, value
from tests.canopy.policy_cases import Case

WAYS = [{"engine": "compiled"}, {"engine": "actors"}, {"predict": True}]


def censuses(job):
    """A list that gains each later sweep's."""
    seen = []

    class Observer:
        def note(self, task, schedule, bill, summed_bytes):
            seen.append(census_of(schedule))

    runner_of(job).take_census()
    runner_of(job).ledger.observer = Observer()
    return seen


async def further(site, u):
    return await site.read(u, (2,))


async def wide(site, u, v):
    near = await site.read(u, (1,))
    site.add(v, near + await further(site, u), (-1,))


async def wide_in_a_loop(site, u, v):
    for _ in range(site.index % 2 + 1):
        near = await site.read(u, at=site.index + 1)
        site.add(v, near + await site.read(u, at=site.index + 2), (-1,))


@pytest.mark.parametrize("options", WAYS, ids=str)
@pytest.mark.parametrize("coalescing", [None, "distinct"])
def test_each_line_has_its_reads_repeats_and_bytes(options, coalescing):
    job = canopy.Job(nodes=5, coalescing=coalescing, **options)
    seen, grid = censuses(job), job.grid(20)
    job.sweep(wide, grid.field(), grid.field())
    job.sweep(wide_in_a_loop, grid.field(), grid.field())
    helper, task, loop = (inspect.getsourcelines(x)[1] for x in (further, wide, wide_in_a_loop))
    repeated = 0 if coalescing else 8
    lines = [{x: tuple(n // 5 for n in y) for (_, x), y in one.lines.items()} for one in seen]
    # A node's last site but one is the first to ask for the next node's first.
    assert lines[0] == {
        helper + 1: (2, 0, 0, 16),
        task + 1: (1, 0, 1, repeated),
        task + 2: (0, 1, 0, 8),
    }
    assert lines[1] == {loop + 2: (2, 0, 2, 2 * repeated), loop + 3: (3, 1, 1, 24 + repeated)}
    assert seen[0].task == (__file__, task)


@pytest.mark.parametrize("seed", range(6))
def test_a_census_changes_no_figure_and_the_engines_take_the_same(seed):
    case, found = Case(seed), []
    case.run(plain := case.job())
    for engine in ("compiled", "actors"):
        seen = censuses(job := case.job(engine=engine))
        case.run(job)
        assert model_figures(job) == model_figures(plain)
        assert sum(x.reads for one in seen for x in one.lines.values()) == job.report().remote_reads
        found.append([(one.lines, *one.replay) for one in seen])
    np.testing.assert_equal(*found)


@pytest.mark.parametrize("options", WAYS, ids=str)
def test_a_long_replay_is_cut_after_a_round(options, monkeypatch):
    monkeypatch.setattr(replaying, "MOST_ROWS", 40)
    job = canopy.Job(nodes=2, threads=4, **options)
    seen, grid = censuses(job), job.grid((2, 100), nodes=(2, 1))
    job.sweep(value, grid.field(), (1, 0))
    replay = seen[0].replay
    assert (replay.nodes.tolist(), replay.rounds) == ([0], 10)
    assert replay.site.tolist() == replay.asker.tolist() == [*range(40)]
    assert replay.start.tolist() == replay.round.tolist() == [n // 4 for n in range(40)]
