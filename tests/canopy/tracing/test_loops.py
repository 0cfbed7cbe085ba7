"""Loops whose length differs from site to site, and long ones, stay loops."""

import numpy as np
import pytest

import canopy
from tests.canopy.common import model_figures, record_schedules, threading
from tests.canopy.tracing import natural_tasks
from tests.canopy.tracing.harness import SHAPE, Cases, Pair, Run, sample

LENGTHS = np.arange(24).reshape(SHAPE) * 5 % 7


@pytest.mark.parametrize("threads", [None, 3, 512])
@pytest.mark.parametrize("name", natural_tasks.TASKS)
def test_a_natural_task_has_the_actors_values_and_schedule(name, threads):
    seen = []
    for engine in "actors", "compiled":
        job = canopy.Job(engine=engine, nodes=4, **threading(threads))
        schedules = record_schedules(job)
        seen.append((natural_tasks.TASKS[name](job).to_numpy(), schedules, model_figures(job)))
    np.testing.assert_equal(*seen)


loops = Cases()


@loops
async def with_every_exit(site, n, x):
    total = 0
    for k in range(await site.read(n), 9):
        if k == 3:
            continue
        if k * await site.read(x) > 6:
            break
        while total < k:
            total += 1.5
            if total > 7:
                return -total
    else:
        total += 100
    return total


@loops
async def through_slices_backwards(site, n, x):
    row, k, total = np.arange(5.0) + await site.read(x), await site.read(n), 0
    for part in range(6):
        a, b = k - 2 * part, part - k
        for item in row[a::-1]:
            total = total / 2 + item
        for item in row[a:b:-2]:
            total = total / 2 + item
        for item in row[:a][::-1]:
            total = total / 2 + item
        for item in row[b:][1:3]:
            total = total / 2 + item
    return total


@loops
async def through_some_of_the_neighbors(site, n, x):
    k, total = await site.read(n), 0
    for step in site.grid.neighbors[: k - 2]:
        total = total / 2 + await site.read(x, step)
    for i, step in zip(range(1, k), site.grid.neighbors, strict=False):
        total += i * await site.read(x, step)
    return total


@loops
async def swapping_rows(site, n, x):
    rows, k = np.arange(14.0).reshape(7, 2) * await site.read(x), await site.read(n)
    order = np.array([k, 1, 2]) % 3
    for i in range(k):
        rows[[i, -k]] = rows[[-k, i]]
    rows[np.array([[k, 2], [3, k]])] = np.arange(8).reshape(2, 2, 2)
    order[order] = order[::-1]
    return rows, order


@loops
async def changing_a_view(site, n, x):
    whole = np.zeros((2, 3))
    row = whole[1]
    for k in range(await site.read(n)):
        row[k % 3] += k
        whole *= 2
    return whole


@loops
async def swapping_arrays(site, n, x):
    a, b = np.arange(3.0), np.ones(3) * await site.read(x)
    for _ in range(await site.read(n)):
        a, b = b, a + b
    return a - b


@loops
async def changing_its_callers_array(site, n, x):
    def spoil(v, count):
        for _ in range(count):
            v[0] += 1  # in the first trip, this is the caller's
            v = 2 * v
        return v

    mine = np.ones(2)
    return spoil(mine, await site.read(n)) + 10 * mine


@loops
async def from_none(site, n, x):
    least = None
    for k in range(await site.read(n)):
        value = await site.read(x, at=(k, k))
        if least is None or value < least:
            least = value
    return least


@loops
async def from_a_scalar_to_an_array(site, n, x):
    total = 0
    for k in range(1 + await site.read(n)):
        total += np.arange(3) * k * await site.read(x)
    return total + np.zeros(3)


@loops
async def in_containers_and_closures(site, n, x):
    counts, state, calls = [0, 0], {"last": 0.5}, 0

    def note(k):
        nonlocal calls
        calls += k

    for k in range(await site.read(n)):
        counts[1] += k
        state["last"] *= await site.read(x)
        note(k)
    return counts[1] + state["last"] + calls


@loops
async def with_its_counter_afterwards(site, n, x):
    for k in range(1 + await site.read(n)):
        last = k * k
    return k + last


@loops
async def over_slices(site, n, x):
    count, row = await site.read(n), np.arange(20.0) * await site.read(x)
    total, part = 0.0, row[count : count * count]
    for position, (a, b) in enumerate(zip(part, reversed(range(count)), strict=False), start=2):
        total += position * a - b
    for value in row[-count - 1 :: 2]:
        total += value
    return total


@loops
async def in_a_trial(site, n, x):
    def trial():
        count = 0
        while site.random() < 0.5:
            count += 1
        return count > 1, count

    return site.retry(trial) + site.random()


@loops
async def with_changes_of_its_own(site, n, x):
    for k in range(await site.read(n)):
        site.add(x, k)
        site.write(n, k)
        site.maximum(n, 2)


@loops
async def in_single_precision(site, n, x):
    value = np.float32(await site.read(x))
    while abs(value) < 50:
        value = value * 3 + 0.1
    return value


@loops
async def that_only_returns(site, n, x):
    async def root(k):
        while True:
            if (above := min(await site.read(n, at=(0, k)) // 2, k)) == k:
                return k
            k = above

    return min(await root(site.coords[1]), 3) + await root(2)


@loops
async def finding_or_not(site, n, x):
    found, state = None, "searching"
    for k in range(await site.read(n)):
        if await site.read(x, at=(k, 1)) > 0.5 * site.coords[0]:
            found, state = (k, 2.5), "found"
            break
    return -len(state) if found is None else found[0] * found[1]


@loops
async def over_a_copy_of_a_list(site, n, x):
    items, total = [1.0 * k for k in range(20)], 0.0
    part = items[: 3 * await site.read(n)]
    items[0] = 100.0
    for item in part:
        items[2] += item
        total += item
    return total + items[2]


@pytest.mark.parametrize("task", loops)
def test_a_loop_means_what_it_does_in_python(task):
    pair = Pair(LENGTHS, sample())
    for _ in range(2):
        pair.sweep(task)


@pytest.mark.parametrize("engine", ["actors", "compiled"])
@pytest.mark.parametrize("nodes", [1, 4])
def test_flops_follow_the_trips(engine, nodes):
    async def task(site, n, x):
        value = await site.read(x) * 3  # 1
        for i in range(await site.read(n)):
            value = value / 3 + 1  # 2
            site.work(10 * i)
            for _ in range(i):
                value = np.sin(value)  # 1
                site.add(x, value, (0, 1))  # 1

    run, pairs = Run(engine, LENGTHS, sample(), nodes=nodes), LENGTHS * (LENGTHS - 1) // 2
    run.sweep(task)
    report = run.job.report()
    assert report.flops == (1 + 2 * LENGTHS + (10 + 2) * pairs).sum()
    assert not report.flops_estimated


def test_a_trip_counts_only_its_dearest_path():
    async def task(site, n, x):
        value = 1.0
        for k in range(await site.read(n)):
            value = value * await site.read(x, site.grid.neighbors[k % 4])
            site.add(x, value, (k % 2, 1))
        return value

    pair = Pair(LENGTHS, sample())
    pair.sweep(task)
    assert pair.compiled.job.report().flops == 2 * LENGTHS.sum()


def test_a_site_that_breaks_out_of_a_long_loop_is_charged_no_more():
    async def task(site, n, x):
        value, count = await site.read(x), await site.read(n)
        for k in range(50):
            value = value * 1.5
            if k == count:
                break
        return value

    pair = Pair(LENGTHS, sample())
    pair.sweep(task)
    assert pair.compiled.job.report().flops == (LENGTHS + 1).sum()


@pytest.mark.parametrize("trips", [5_000, 50_000])
def test_a_long_fixed_loop_has_a_short_graph_and_all_its_flops(trips):
    async def task(site, x):
        value = await site.read(x)
        for k in range(trips):
            value = 0.5 * value + k
        site.write(x, value)

    run = Run("compiled", sample())
    assert len(str(run.job.graph(task, *run.fields)).splitlines()) < 40
    run.sweep(task)
    np.testing.assert_allclose(run.arrays()[0], 2 * trips - 4)
    assert run.job.report().flops == 24 * (2 * trips - 1)  # adding 0 is free


def test_a_long_loop_over_offsets_keeps_them_fixed():
    async def task(site, x):
        total = 0.0
        for k in range(600):
            total += (np.arange(9.0) * await site.read(x, (k % 3, 1))).sum()
        return total

    run = Run("compiled", sample())
    assert "at=" not in str(run.job.graph(task, *run.fields))


def test_arms_with_reads_do_not_multiply_the_paths():
    async def task(site, x):
        total = 0.0
        for k in range(20):
            if await site.read(x, (k % 4, k // 4)) > 0:
                total += await site.read(x, (1, k))
                site.work(k)
        return total

    Pair(sample()).sweep(task)


@pytest.mark.parametrize("engine", ["actors", "compiled"])
def test_an_error_ends_its_loop_and_is_the_tasks_own(engine):
    async def task(site, n, x):
        k = int(await site.read(n))
        while True:  # for ever, but for the error
            site.add(x, 1 / k)
            k -= 1

    run = Run(engine, LENGTHS + 1, sample())
    with pytest.raises(ZeroDivisionError) as caught:
        run.sweep(task)
    assert "at site (0, 0)" in caught.value.__notes__[-1]
    assert np.array_equal(run.arrays()[1], sample())


async def up_to_a_coordinate(site, x):
    for k in range(site.coords[1]):
        site.add(x, 0.5 * await site.read(x, at=(k, k)), (1, 0))


async def up_to_a_value(site, x):
    value = await site.read(x, (1, 0))
    while value < 3:
        value = value * value + 1
    site.write(x, value)


async def with_a_break(site, x):
    value = await site.read(x, (1, 0))
    for _ in range(20):
        value = value * value
        if value > 3:
            break
    site.write(x, value)


def swept(task, predict):
    job = canopy.Job(nodes=4, predict=predict)
    job.sweep(task, job.grid(SHAPE).field())
    return job


def test_trips_that_need_no_values_are_predicted():
    predicted, real = (model_figures(swept(up_to_a_coordinate, x)) for x in (True, False))
    assert predicted == real


def test_trips_that_need_values_are_not_predicted_unless_the_loop_has_a_fixed_length():
    with pytest.raises(canopy.PredictionError, match="how much work"):
        swept(up_to_a_value, True)
    report = swept(with_a_break, True).report()
    assert (report.flops, report.flops_estimated) == (24 * 20, True)
    assert "counts each loop whole" in report.notes[0]


def test_arms_that_read_alike_are_predicted():
    async def task(site, x):
        if await site.read(x) > 0:
            site.write(x, await site.read(x, (0, 1)))
        else:
            site.write(x, -await site.read(x, (0, 1)))

    assert swept(task, True).report().remote_reads == swept(task, False).report().remote_reads > 0


def test_a_difference_of_squares_is_zero_after_a_loop_too():
    async def task(site, n, a, b):
        x, y, difference = await site.read(a), await site.read(b), 1.0
        for k in range(1 + await site.read(n)):
            difference = (x + k) * (x + k) - (y + k) * (y + k)
        return np.sqrt(difference)

    assert Run("compiled", LENGTHS, sample(), sample()).sweep(task) == 0
