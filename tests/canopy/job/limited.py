"""Programs that are built to have one limit each. They are sized for a job of 16 nodes."""

import numpy as np


def heavy_hub(job, owners=None):
    async def task(site, u, load):
        site.work(await site.read(load))
        site.write(u, await site.read(u, (1,)))

    grid = job.grid(256, owners=owners)
    job.sweep(task, grid.field(), grid.from_numpy(np.where(np.arange(256) // 16 == 5, 1e8, 1.0)))


def reading_hub(job):
    async def task(site, u, degree):
        total = 0.0
        for edge in range(await site.read(degree)):
            total += await site.read(u, at=edge * 37 % 256)
        site.write(u, total)

    grid = job.grid(256)
    job.sweep(task, grid.field(), grid.from_numpy(np.where(np.arange(256) == 83, 2000, 1)))


def hot_spot(job):
    async def task(site, out, table):
        site.write(out, await site.read(table, at=1800 + site.index % 200))

    grid = job.grid(4096)
    job.sweep(task, grid.field(128), grid.field(128))


def chase(job, sites=64, owns_cycles=False):
    async def task(site, out, links):
        there = site.index
        for _ in range(60):
            there = await site.read(links, at=there)
        site.write(out, 0.5 * there)

    cycles = np.random.default_rng(0).permutation(sites).reshape(16, -1)
    links, owners = np.empty((2, sites), int)
    links[cycles], owners[cycles] = np.roll(cycles, 1, axis=1), np.arange(16)[:, None]
    grid = job.grid(sites, owners=owners if owns_cycles else None)
    job.sweep(task, grid.field(), grid.from_numpy(links))


def loop_of_reads(job, gathers=False):
    async def task(site, out, u):
        places = [(site.index + 16 * k) % 64 for k in range(1, 41)]
        if gathers:
            site.write(out, (await site.gather(u, at=places)).sum())
        else:
            site.write(out, sum([await site.read(u, at=place) for place in places]))

    grid = job.grid(64)
    job.sweep(task, grid.field(), grid.field())


def scattered_adds(job):
    async def task(site, u, sites):
        site.add(u, 1.0, at=int(site.random() * sites))

    job.sweep(task, job.grid(400 * job.nodes).field(), 400 * job.nodes)


def wide_halo(job):
    async def task(site, out, u):
        site.write(out, (await site.gather(u, [(1,), (-1,)]))[0])

    grid = job.grid(16)
    job.sweep(task, grid.field(4096), grid.field(4096))


def thin_slabs(job):
    async def task(site, u):
        site.write(u, 2 * await site.read(u, (1, 0)))

    job.sweep(task, job.grid((16, 256), nodes=(16, 1)).field())


def arithmetic(job):
    async def task(site, u):
        site.work(1e6)
        site.write(u, await site.read(u, (1,)))

    job.sweep(task, job.grid(256).field())


def sums(job):
    async def task(site, u):
        return 2 * await site.read(u)

    u = job.grid(16).field()
    for _ in range(3):
        job.sweep(task, u)
