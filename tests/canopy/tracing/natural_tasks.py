"""Irregular tasks as a textbook has them. Each entry of `TASKS` sweeps, and gives what came out."""

import numpy as np

VELOCITIES = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])


async def stream(site, f, wall):
    here, new = await site.read(f), np.zeros(9)
    for q, velocity in enumerate(VELOCITIES):
        if await site.read(wall, -velocity):
            new[q] = here[8 - q]
        else:
            new[q] = await site.read(f[q], -velocity)
    site.write(f, new)


def bounce_back(job):
    grid, rng = job.grid((10, 8)), np.random.default_rng(0)
    f = grid.from_numpy(rng.random((10, 8, 9)))
    job.sweep(stream, f, grid.from_numpy(rng.random((10, 8)) < 0.25))
    return f


async def row_sum(site, y, limits, columns, x):
    first, end = await site.gather(limits, at=[site.index, site.index + 1])
    total = 0
    for k in range(first, end):
        total += await site.read(x, at=await site.read(columns, at=k))
    site.write(y, total)


def sparse_rows(job):
    rng = np.random.default_rng(0)
    limits = np.cumsum([0, *rng.integers(0, 5, 49), 300])
    arrays = limits, rng.integers(0, 50, limits[-1]), rng.random(50)
    fields = [job.grid(len(x)).from_numpy(x) for x in arrays]
    job.sweep(row_sum, y := job.grid(50).field(), *fields)
    return y


async def find(site, root, parent):
    vertex = site.index
    while (above := await site.read(parent, at=vertex)) != vertex:
        vertex = above
    site.write(root, vertex)


def roots(job):
    grid, steps = job.grid(120), np.random.default_rng(0).integers(0, 15, 120)
    job.sweep(
        find, root := grid.field(dtype=int), grid.from_numpy((np.arange(120) - steps).clip(0))
    )
    return root


async def escape(site, count):
    c, z = complex(site.coords[0] / 4 - 2, site.coords[1] / 4 - 1), 0
    for n in range(200):  # noqa: B007
        z = z * z + c
        if abs(z) > 2:
            break
    site.write(count, n)


def mandelbrot(job):
    job.sweep(escape, count := job.grid((12, 8)).field(dtype=int))
    return count


async def wander(site, visits):
    position = site.coords
    while site.random() < 0.9:
        site.add(visits, 1, at=position)
        position = position[0] + int(3 * site.random()) - 1, position[1] + 1
        site.work(np.where(position[0] > 0, 10, 1))


def walks(job):
    job.sweep(wander, visits := job.grid((6, 6)).field(dtype=int))
    return visits


TASKS = {
    "bounce-back": bounce_back,
    "sparse rows": sparse_rows,
    "union-find": roots,
    "Mandelbrot": mandelbrot,
    "random walks": walks,
}
