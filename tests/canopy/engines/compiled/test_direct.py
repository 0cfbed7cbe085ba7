"""Kernels that follow their addresses themselves, and the plans that take over from them."""

import os
import signal
import threading
from unittest import mock

import numpy as np
import pytest
from scipy import sparse

import canopy
from canopy.engines.compiled import planner
from canopy.engines.compiled.direct import notes
from canopy.schedule import bundles
from tests.canopy.common import counts, noise, record_schedules
from tests.canopy.tracing import natural_tasks

ENGINES = "actors", "compiled"


async def jump(site, parent):
    site.write(parent, await site.read(parent, at=await site.read(parent)))


@pytest.mark.parametrize("nodes", [1, 8])
def test_pointer_jumping_plans_nothing_and_on_one_node_notes_nothing(nodes):
    job, expected = canopy.Job(nodes=nodes), np.random.default_rng(0).permutation(20_000)
    parent, owner, remote = job.grid(20_000).from_numpy(expected), np.arange(20_000) // 2500, 0
    with (
        mock.patch.object(planner.Planner, "plan") as plan,
        mock.patch.object(notes, "Findings", wraps=notes.Findings) as findings,
    ):
        for _ in range(6):
            job.sweep(jump, parent)
            remote += np.count_nonzero(owner[expected] != owner) * (nodes > 1)
            expected = expected[expected]
    assert np.array_equal(parent.to_numpy(), expected)
    assert (plan.call_count, findings.call_count) == (0, 6 * (nodes > 1))
    assert job.report().remote_reads == remote


async def weigh(site, y, x, columns):
    value = (await site.gather(x, at=await site.read(columns))) @ np.arange(1.0, 4.0) / 7
    site.write(y, value)
    return value


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_a_plan_takes_over_from_steady_addresses_and_changes_no_bit(dtype):
    job, rng = canopy.Job(nodes=4), np.random.default_rng(0)
    grid, where = job.grid(9001, boundary="open"), rng.integers(-5, 9100, (9001, 3))
    x = grid.from_numpy(noise(9001, dtype), outside=2)
    y, columns, schedules = (
        grid.field(dtype=np.result_type(dtype, float)),
        grid.from_numpy(where),
        record_schedules(job),
    )
    with mock.patch.object(planner, "Plan", wraps=planner.Plan) as plans:
        seen = [(job.sweep(weigh, y, x, columns), y.to_numpy().tobytes()) for _ in range(6)]
    assert plans.call_count == 1
    assert len(set(seen)) == 1 and schedules[0] == schedules[-1]
    read = np.where((where >= 0) & (where < 9001), x.to_numpy()[where % 9001], 2)
    np.testing.assert_allclose(y.to_numpy(), read @ [1, 2, 3] / 7, atol=1e-12)


async def fetch(site, y, x, index):
    site.write(y, value := await site.read(x, at=await site.read(index)))
    return value


def test_wide_addresses_for_narrow_values_give_one_sum_in_every_sweep():
    job, where = canopy.Job(), np.random.default_rng(0).permutation(5000)
    values = (noise(5000) * 10.0 ** (np.arange(5000) % 20)).astype(np.float32)
    y, x, index = map(job.grid(5000).from_numpy, (values, values, where))
    assert len({job.sweep(fetch, y, x, index) for _ in range(6)}) == 1
    assert np.array_equal(y.to_numpy(), values[where])


def test_plans_that_do_not_repay_themselves_become_rare():
    job = canopy.Job()
    grid = job.grid(50)
    x, y, columns = grid.field(), grid.field(), grid.field(3, int)
    with mock.patch.object(planner, "Plan", wraps=planner.Plan) as plans:
        for turn in range(10):
            columns.assign(turn)
            for _ in range(6):
                job.sweep(weigh, y, x, columns)
    assert plans.call_count == 1


async def product(site, y, start, columns, values, x):
    total = 0.0
    for k in range(await site.read(start[0]), await site.read(start[1])):
        total += await site.read(values, at=k) * await site.read(
            x, at=await site.read(columns, at=k)
        )
    site.write(y, total)
    return total


def test_a_sparse_product_is_scipys_for_any_nodes_and_workers():
    a, x = sparse.random_array((20_000,) * 2, density=3e-4, rng=0, format="csr"), noise(20_000)
    seen = set()
    for nodes, workers in (1, 1), (1, 2), (5, 2):
        job = canopy.Job(nodes=nodes, workers=workers, engine="compiled")
        rows, entries = job.grid(20_000), job.grid(a.nnz)
        limits = rows.from_numpy(np.column_stack([a.indptr[:-1], a.indptr[1:]]))
        fields = limits, *map(entries.from_numpy, (a.indices, a.data)), rows.from_numpy(x)
        seen.add((job.sweep(product, y := rows.field(), *fields), y.to_numpy().tobytes()))
    assert len(seen) == 1
    np.testing.assert_allclose(y.to_numpy(), a @ x, atol=1e-12)


@pytest.mark.parametrize("name", natural_tasks.TASKS)
@pytest.mark.parametrize("threads", [1, 4, 512])
def test_bundles_give_the_schedule_that_single_accesses_give(name, threads, monkeypatch):
    seen = []
    for cells in 0, 10**6:
        monkeypatch.setattr(bundles, "_CELLS_AN_ENTRY", cells)
        job = canopy.Job(nodes=4, threads=threads, engine="compiled")
        seen.append(record_schedules(job))
        natural_tasks.TASKS[name](job)
    assert seen[0] == seen[1]


async def follow(site, following, length):
    at = site.index
    for _ in range(await site.read(length)):
        at = await site.read(following, at=at)
    return at


async def add_up(site, following, length):
    total = 0
    for k in range(await site.read(length)):
        total += await site.read(following, at=site.index + 1 + 2 * k)
    return total


@pytest.mark.parametrize(("task", "transfers"), [(follow, 2 * 3), (add_up, 2)])
def test_merged_rounds_keep_a_chain_in_a_loop_and_merge_the_rest(task, transfers):
    job = canopy.Job(nodes=2, merge_rounds=True, engine="compiled")
    grid = job.grid(2)  # `follow` reads at its own site and then at the other, three times each
    job.sweep(task, grid.from_numpy(np.array([1, 0])), grid.from_numpy(np.array([6, 6])))
    assert job.report().transfers == transfers


async def spin(site, x, out):
    site.write(out, 1)
    site.add(out, 1, (1,))
    value = await site.read(x)
    while value > 0:
        value = value * 0.5 + 1
    return value + site.random()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_stops_a_loop_that_never_ends_and_changes_nothing(engine, workers):
    job = canopy.Job(engine=engine, workers=workers, nodes=2)
    grid = job.grid(40_000 if engine == "compiled" else 8)
    x, out = grid.field(), grid.field()
    job.sweep(spin, x, out)
    x.assign(lambda n: n == grid.shape[0] - 3)
    before = out.to_numpy(), counts(job), job.random_epoch
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        job.sweep(spin, x, out)
    np.testing.assert_equal((out.to_numpy(), counts(job), job.random_epoch), before)
    assert "canopy-loops" not in [thread.name for thread in threading.enumerate()]
    x.assign(0)
    job.sweep(spin, x, out)
    assert job.report().sweeps == 2


def test_ctrl_c_stops_a_retry_with_a_vast_limit():
    async def task(site, x):
        bar = await site.read(x)
        return site.retry(lambda: ((drawn := site.random()) > bar, drawn), limit=10**15)

    job = canopy.Job(engine="compiled")
    job.sweep(task, x := job.grid(8).field())
    x.assign(2)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        job.sweep(task, x)
