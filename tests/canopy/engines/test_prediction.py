import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import canopy
import machine
from canopy.schedule import rounds
from tests.canopy import common


async def relax(site, u, step, weight):
    change = (1 - weight) * (await site.gather(u, [step, *site.grid.neighbors])).sum()
    site.add(u, change)
    return change**2, np.array([change, 1j])


async def scatter(site, u):
    if site.coords[0] == 0:
        site.add(u, await site.read(u, site.grid.axes[0]), site.grid.axes[-1])
        return 1
    site.add(u, 1.0, at=(7 * site.random(site.grid.ndim)).astype(int))
    return None


def program(job, shape, boundary, step):
    grid = job.grid(shape, boundary)
    u = grid.from_numpy(np.ones(shape))
    size, pair = job.sweep(relax, u, step, 0.5)
    weight = (np.sqrt(size) / (1 + abs(pair[1])) ** 2).item()
    if all(extent % 2 == 0 for extent in shape):
        job.sweep(relax, u, step, weight, over=grid.odd)
    u.assign(u.to_numpy() * weight)
    job.sweep(scatter, u)
    job.sweep(scatter, u, over=grid.subset(lambda *x: x[0] > 0))


@settings(max_examples=40)
@given(st.data(), common.lattices(), common.THREADS)
def test_a_prediction_gives_the_report_of_a_real_run(data, lattice, threads):
    (shape, nodes), results = lattice, []
    boundary, step = data.draw(common.boundaries(len(shape))), data.draw(common.offsets(len(shape)))
    for options in ({"engine": "actors"}, {"predict": True}):
        job = canopy.Job(nodes=nodes, **options, **common.threading(threads))
        schedules = common.record_schedules(job)
        program(job, shape, boundary, step)
        results.append((schedules, common.model_figures(job)))
    assert results[0] == results[1]


def test_a_lattice_beyond_any_memory_is_timed_from_one_node():
    job = canopy.Job(machine="qcdoc", nodes=(4, 4, 4), predict=True)
    u = job.grid((512,) * 3).field(100_000)
    with mock.patch.object(rounds, "play", wraps=rounds.play) as play:
        job.sweep(common.value, u[0], (1, 0, 0))
    assert job.report().remote_reads == 4 * 512**2
    assert {len(call.args[0].totals) for call in play.call_args_list} == {1}


async def follow(site, u, total):
    return await site.read(u, at=int(await site.read(u)))


async def read_if_large(site, u, total):
    return await site.read(u, (1,)) if await site.read(u) > 0 else 0.0


async def read_at_total(site, u, total):
    return await site.read(u, at=int(total))


async def branch_on_total(site, u, total):
    return await site.read(u) * total if total > 0 else 0.0


async def sometimes_return(site, u, total):
    return 1 if await site.read(u) > 0 else None


async def chatter(site, u, total):
    print(site.coords)


@pytest.mark.parametrize(
    "task", [follow, read_if_large, read_at_total, branch_on_total, sometimes_return, chatter]
)
def test_a_task_whose_cost_depends_on_values_is_refused(task):
    job = canopy.Job(nodes=2, predict=True)
    u = job.grid(8).field()
    with pytest.raises(canopy.PredictionError, match=f"{task.__name__} cannot be predicted"):
        job.sweep(task, u, job.sweep(common.value, u))
    assert job.report().sweeps == 1


def test_random_addresses_are_refused_once_the_epoch_is_unknown():
    async def sometimes_draw(site, u):
        site.write(u, site.random() if await site.read(u) > 0 else 0.0)

    job = canopy.Job(predict=True)
    u = job.grid(8).field()
    job.sweep(sometimes_draw, u)
    with pytest.raises(canopy.PredictionError, match="epoch"):
        job.sweep(scatter, u)
    with pytest.raises(canopy.PredictionError, match="epoch"):
        print(job.random_epoch)
    job.random_epoch = 5
    job.sweep(scatter, u)
    assert job.random_epoch == 6


@pytest.mark.parametrize(
    "use",
    [
        lambda total, u: bool(total < 1e-8),
        lambda total, u: math.sqrt(total),
        lambda total, u: range(round(total)),
        lambda total, u: max(total, 1),
        lambda total, u: np.array([total]) > 0,
        lambda total, u: np.resize(u.to_numpy(), (u.to_numpy() > 0).sum()),
        lambda total, u: np.diff(u.to_numpy(), (u.to_numpy() > 0).sum()),
        lambda total, u: u.to_numpy().reshape(-1, (u.to_numpy() > 0).sum()),
        lambda total, u: np.histogram(u.to_numpy(), "auto"),
        lambda total, u: total.hex(),
        lambda total, u: u.grid.subset(u.to_numpy() > 0),
        lambda total, u: len(u.to_numpy()[u.to_numpy() > 0]),
        lambda total, u: len(np.flatnonzero(u.to_numpy())),
        lambda total, u: len(np.where(u.to_numpy())[0]),
        lambda total, u: 0 in u.to_numpy(),
    ],
)
def test_no_number_is_ever_made_up(use):
    job = canopy.Job(predict=True)
    u = job.grid(8).field()
    with pytest.raises(canopy.PredictionError, match="A prediction has no values"):
        use(job.sweep(common.value, u), u)


def test_an_unknown_prints_as_one_and_mistakes_are_still_caught():
    job = canopy.Job(predict=True)
    u = job.grid(8).field()
    assert f"{job.sweep(common.value, u) ** 0.5:.3g}" == "unknown"
    with pytest.raises(canopy.CanopyError, match="shape"):
        u.assign(np.zeros(7))


def norm(job, u):
    return math.sqrt(job.sweep(common.value, u))


def only_reports(job):
    u, history, totals = job.grid(8).field(), [], {}
    for _ in range(2):
        alpha = 1 / (1 + float(job.sweep(common.value, u)))
        job.sweep(relax, u, (1,), weight=-alpha)
        history.append(norm(job, u))
        print(f"{history[-1]:.3g}")
    totals["z"] = complex(job.sweep(common.value, u))
    return {"history": history, "last": round(history[-1], 3), "totals": totals, "steps": 2}


def test_a_float_that_decides_nothing_is_allowed():
    compared = canopy.study.compare(only_reports, nodes=2, predict=True).to_dict()["on"]
    assert compared["result"] == {
        "history": [None] * 2,
        "last": None,
        "totals": {"z": None},
        "steps": 2,
    }
    real = canopy.study.compare(only_reports, nodes=2).on.report
    assert compared["report"]["emulated_seconds"] == real.emulated_seconds


def decides_at_once(job, u):
    while math.sqrt(job.sweep(common.value, u)) > 1:
        pass


def decides_a_helpers_result(job, u):
    size = norm(job, u)
    ratio = 2 * size
    return 1 if ratio else 2


def decides_a_list(job, u):
    history = []
    history.append(norm(job, u))
    alias = history
    return max(alias)


def fills_a_list_under_another_name(job, u):
    history = []
    alias = history
    alias.append(norm(job, u))


def fills_the_callers_list(job, u, history=[]):  # noqa: B006
    history.append(norm(job, u))


def decides_through_a_key(job, u):
    print(sorted([u, u], key=lambda field: float(job.sweep(common.value, field))))


def hands_it_to_a_task_that_tests(job, u):
    job.sweep(branch_on_total, u, norm(job, u))


@pytest.mark.parametrize(
    "steer",
    [
        decides_at_once,
        decides_a_helpers_result,
        decides_a_list,
        fills_a_list_under_another_name,
        fills_the_callers_list,
        decides_through_a_key,
        hands_it_to_a_task_that_tests,
    ],
)
def test_a_float_that_might_decide_is_refused(steer):
    job = canopy.Job(predict=True)
    with pytest.raises(canopy.PredictionError):
        steer(job, job.grid(8).field())


def test_an_unknown_has_the_real_types_and_takes_linear_algebra():
    job = canopy.Job(predict=True)
    u = job.grid((4, 4)).field()
    total, a = job.sweep(common.value, u), u.to_numpy()
    assert isinstance(total, float) and np.isscalar(total) and isinstance(a, np.ndarray)
    assert (a.nbytes, np.iscomplexobj(a)) == (128, False)
    a[0, 0] = 1
    u.assign(np.linalg.inv(np.linalg.cholesky(a @ a.T)))
    job.sweep(relax, u, (1, 0), np.linalg.solve(a, a[0])[0] + np.mean([total, total]))
    assert job.report().sweeps == 2


def swallows(job):
    u = job.grid(8).field()
    for _ in range(3):
        try:
            if job.sweep(common.value, u, (1,)) > 1:
                break
        except canopy.CanopyError:
            break


def test_a_refusal_counts_even_if_the_program_catches_it():
    with pytest.raises(canopy.PredictionError):
        canopy.study.compare(swallows, nodes=2, predict=True)
    assert {x.run.report.sweeps for x in canopy.study.scale(swallows, nodes=[2]).points} == {3}


def test_scaling_never_writes_an_unknown_to_a_file(tmp_path):
    def logs(job):
        (tmp_path / "log").write_text(f"{job.sweep(common.value, job.grid(8).field())}")

    canopy.study.scale(logs, nodes=[2])
    assert (tmp_path / "log").read_text() == "0.0"


def test_a_very_long_axis_takes_no_memory():
    job = canopy.Job(machine="ideal", nodes=20_000, predict=True)
    u = job.grid(10**10 + 7).field()
    job.sweep(common.value, u)
    assert job.report().sweeps == 1


def test_equal_schedules_are_timed_once_and_each_keeps_its_own_memory():
    job = canopy.Job(machine="qcdoc", nodes=2, predict=True)
    grid = job.grid(1 << 12)
    with mock.patch("canopy.base.hardware.simulate", wraps=machine.simulate) as simulate:
        for numbers in (1 << 14, 1 << 15):  # two fields of 256, and then of 512 MiB; a node has 128
            job.sweep(common.copy, grid.field(numbers)[0], grid.field(numbers)[0], (1,))
    assert simulate.call_count == 1
    assert any("by 896.0 MiB" in note for note in job.report().notes)
