"""Large arrays that loops change at computed positions."""

import numpy as np
import pytest

import canopy
from canopy.tracing.values import arrays
from tests.benchmarks.dense_tasks import square
from tests.canopy.tracing.harness import SHAPE, Cases, Pair, Run, sample

LENGTHS = np.arange(24).reshape(SHAPE) * 5 % 7

tasks = Cases()


@tasks
async def reading_a_copy_from_before_the_store(site, n, row):
    a, total = await site.read(row), 0
    for k in range(await site.read(n)):
        old = a.copy()
        a[7 * k] = k
        for j in range(k):
            a[j + 1] += old[j]
        total += old[7 * k] + old[1]
    site.write(row, a)
    return total


@tasks
async def swapping_two_that_are_carried(site, n, row):
    a, b = await site.read(row), np.zeros(80)
    for k in range(await site.read(n)):
        a[3 * k], b[5 * k] = b[k] + 1, a[-k]
        a[:], b[:] = b.copy(), a.copy()
    site.write(row, a - 2 * b)


@tasks
async def sorting_by_insertion(site, n, row):
    a = await site.read(row)
    for i in range(1, 10 * await site.read(n)):
        j, item = i, a[i]
        while j > 0 and a[j - 1] > item:
            a[j] = a[j - 1]
            j -= 1
        a[j] = item
    site.write(row, a)


@tasks
async def with_rows_views_and_other_types(site, n, row):
    z, seen = np.zeros((40, 2), np.complex64), np.zeros(64, bool)
    for k in range(await site.read(n)):
        if seen[site.index + k - 2]:
            continue
        z[site.index + k] = k, 1j
        z.T[1, 3 * k] += 2
        z[0, 0], seen[site.index + k] = z[k, 1], True
    return z, seen


@tasks
async def on_several_paths(site, n, row):
    a, way = await site.read(row), None
    for k in range(await site.read(n)):
        a[k * (11 if way == "up" else 2)] = k
        way = "up" if a[k + 20] > 0 else "down"
    site.write(row, a)


@pytest.mark.parametrize("task", tasks)
def test_stores_mean_what_they_do_in_numpy(task):
    pair = Pair(LENGTHS, sample(float, (80,)))
    assert "= put(" in str(pair.compiled.job.graph(task, *pair.compiled.fields))
    pair.sweep(task)


def test_nested_fixed_loops_that_fill_an_array_stay_loops():
    run = Run("compiled", a := sample(float, (30, 30)))
    run.sweep(square)
    np.testing.assert_allclose(run.arrays()[0], a @ a, atol=1e-12)
    assert run.job.report().flops == 24 * (2 * 30**3 - 30)  # in the first row, adding to 0 is free


def test_arrays_beyond_the_stack_are_refused(monkeypatch):
    monkeypatch.setattr(arrays, "MAX_NUMBERS", 100)
    with pytest.raises(canopy.CanopyError, match="more than 100 real numbers"):
        Run("compiled", LENGTHS, sample(float, (90,))).sweep(sorting_by_insertion)


@pytest.mark.parametrize("dtype", [np.int32, bool, float])
def test_a_vast_array_goes_to_the_actors(dtype):
    async def task(site, n):
        counts = np.zeros(30_000, dtype)
        counts[await site.read(n)] = 1
        return counts.argmax()

    run = Run("auto", LENGTHS)
    assert run.sweep(task) == LENGTHS.sum()
    assert "30,000 numbers" in run.only_task().reason
