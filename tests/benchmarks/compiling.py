"""The first sweep of tasks with long loops or large matrices, each in a process with no cache."""

import sys

import numpy as np

import canopy
from tests.benchmarks import dense_tasks
from tests.benchmarks.measuring import Row, at_most, seconds, with_no_cache
from tests.canopy.tracing import natural_tasks


def guarded_row(width):
    async def sum_neighbors(site, lengths, columns, x, y):
        n, row = await site.gather([lengths, columns])
        total = 0.0
        for k in range(width):
            if k < n:
                total += await site.read(x, at=row[k])
        site.write(y, total)

    def sweep(job):
        grid, rng = job.grid(64), np.random.default_rng(0)
        rows = rng.integers(0, width + 1, 64), rng.integers(0, 64, (64, width)), rng.random(64)
        job.sweep(sum_neighbors, *map(grid.from_numpy, rows), grid.field())

    return sweep


def iterated(trips):
    async def iterate(site, x):
        value = await site.read(x)
        for _ in range(trips):
            value = 0.5 * np.cos(value) + 0.1
        site.write(x, value)

    return lambda job: job.sweep(iterate, job.grid(16).from_numpy(np.arange(16.0)))


def filled(size):
    ones = np.ones((16, size, size))
    return lambda job: job.sweep(dense_tasks.square, job.grid(16).from_numpy(ones))


def filtered(offsets):
    async def weigh(site, x):
        total = 0.0
        for k in range(offsets):
            total += 0.99**k * await site.read(x, (k,))
        site.write(x, total)

    return lambda job: job.sweep(weigh, job.grid(4096).from_numpy(np.ones(4096)))


TASKS = {
    **natural_tasks.TASKS,
    **{f"a guarded row of {n:,}": guarded_row(n) for n in (16, 128, 1024)},
    **{f"{n:,} fixed trips": iterated(n) for n in (100, 10_000, 1_000_000)},
    **{f"a {n}×{n} product by three loops": filled(n) for n in (12, 16, 32)},
    **{f"{n} fixed offsets": filtered(n) for n in (128, 512)},
    **dense_tasks.TASKS,
}


def compile_times():
    """All of the sweep counts: importing the tracer, tracing, LLVM, the spot check and the run."""
    for name in TASKS:
        (time,) = with_no_cache(__name__, name)
        yield Row(f"First sweep: {name}", f"{time:.2f} s", "", *at_most(time, 2, " s"))


if __name__ == "__main__":
    print(seconds(TASKS[sys.argv[1]], canopy.Job(engine="compiled", nodes=4, workers=1)))
