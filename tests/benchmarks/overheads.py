"""What the runtime adds to the work: a second worker, the actors, and a sweep itself."""

import numpy as np
import trio

import canopy
from programs.qcd import links, wilson
from tests.benchmarks.measuring import (
    Row,
    at_least,
    at_most,
    best_of,
    check_same,
    in_turns,
    settled,
    timer,
)
from tests.benchmarks.qcd import random_spinors


async def relax(site, u, f, weight):
    around = await site.gather(u, site.grid.neighbors)
    old = await site.read(u)
    change = weight * ((around.sum() - await site.read(f)) / len(around) - old)
    site.write(u, old + change)
    return change**2


def checked_relaxation(job, side):
    """The arguments of a sweep that has run once, and has agreed with NumPy."""
    start, source = np.random.default_rng(0).random((2, side, side))
    grid = job.grid(start.shape)
    u, f = grid.from_numpy(start), grid.from_numpy(source - source.mean())
    job.sweep(relax, u, f, 0.8)
    around = sum(np.roll(start, step, axis) for step in (1, -1) for axis in (0, 1))
    check_same(u.to_numpy(), 0.2 * start + 0.2 * (around - f.to_numpy()), 1e-14, "The stencil")
    return relax, u, f, 0.8


def two_workers():
    timers, results = [], []
    for workers in (1, 2):
        job = canopy.Job(engine="compiled", workers=workers)
        u = links.hot(job, (8,) * 4, "double")
        psi, out = u.grid.from_numpy(random_spinors(u)), u.grid.field((4, 3), u.dtype)
        timers.append(best_of(5, settled(timer(job.sweep, wilson.hop, u, psi, out, calls=20))))
        results.append(out)
    one, two = in_turns(*timers)
    check_same(results[1].to_numpy(), results[0].to_numpy(), 0, "Two workers' result")
    what = "Two workers, hopping term, 8⁴, double, speed-up"
    measured, peer = f"{one / two:.2f} ({1e6 * two:.0f} µs)", f"one worker {1e6 * one:.0f} µs"
    yield Row(what, measured, peer, *at_least(one / two, 1.7))


def actors(side=64, nodes=16):
    async def yield_once():
        await trio.lowlevel.checkpoint()

    async def bare_tasks():
        async with trio.open_nursery() as nursery:
            for _ in range(side**2):
                nursery.start_soon(yield_once)

    job = canopy.Job(engine="actors", nodes=nodes)
    own, bare = in_turns(
        timer(job.sweep, *checked_relaxation(job, side)), timer(trio.run, bare_tasks)
    )
    what = f"Actors, five-point stencil, {side}² on {nodes} nodes, time ÷ bare trio tasks'"
    measured = f"{own / bare:.1f} ({1e6 * own / side**2:.0f} µs a site)"
    yield Row(what, measured, f"{1e6 * bare / side**2:.0f} µs a task", *at_most(own / bare, 4))


def small_sweep():
    job = canopy.Job(nodes=4)
    (best,) = in_turns(timer(job.sweep, *checked_relaxation(job, 4), calls=500), rounds=20)
    what = "A repeated sweep of 16 sites, guards and report included"
    yield Row(what, f"{1e6 * best:.1f} µs", "", *at_most(1e6 * best, 30, " µs"))
