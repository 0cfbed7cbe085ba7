"""Time and memory grow in step with the lattice, and not at all with the number of sweeps."""

import gc
import multiprocessing
import sys

import canopy
from programs import jacobi
from programs.qcd import links, wilson
from tests.benchmarks.measuring import Row, at_most, best_of, in_turns, peak_bytes, settled, timer
from tests.benchmarks.overheads import checked_relaxation

FACTORS = 1, 3, 10


def growth():
    yield from _growing("Hopping term, 16⁴", _hopping, (16, 16, 16, 16))


def stencil_growth():
    yield from _growing("Jacobi, 2048²", _jacobi, (2048, 2048))


def _growing(name, prepare, usual):
    """Memory comes first, because a child's peak counts its parent's."""
    shapes = [(factor * usual[0], *usual[1:]) for factor in FACTORS]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
        memory = fresh.starmap(_added_peak, [(prepare, x) for x in shapes], chunksize=1)
    yield _in_step(f"{name}, peak memory", memory, 2**20, "MiB", 1.1)
    times = in_turns(*(best_of(2, settled(prepare(_job(), x))) for x in shapes), rounds=4)
    yield _in_step(f"{name}, time", times, 1e-3, "ms", 1.25)


def _job():
    return canopy.Job(machine="ideal", engine="compiled", workers=1, nodes=16)


def _added_peak(prepare, shape):
    prepare(_job(), (8,) * len(shape))()  # the compilers' own memory is not the lattice's
    before = peak_bytes()
    prepare(_job(), shape)()
    return peak_bytes() - before


def _hopping(job, shape):
    u = links.hot(job, shape, "double")
    psi, out = (u.grid.field((4, 3), u.dtype) for _ in range(2))
    psi.assign(1)
    return timer(job.sweep, wilson.hop, u, psi, out)


def _jacobi(job, shape):
    grid = job.grid(shape, "open")
    image, edge = grid.field(), grid.field()
    job.sweep(jacobi.speckle, edge)
    job.sweep(jacobi.update, image, edge)
    return timer(job.sweep, jacobi.update, image, edge)


def _in_step(what, costs, unit, unit_name, most):
    ratio = costs[-1] / FACTORS[-1] / costs[0]
    listed = ", ".join(f"{cost / unit:.0f}" for cost in costs)
    measured = f"{ratio:.2f} ({listed} {unit_name} at {', '.join(map(str, FACTORS))} times)"
    what = f"{what} a site: at {FACTORS[-1]} times the size ÷ at this"
    return Row(what, measured, "", *at_most(ratio, most))


def leak(sweeps=100_000):
    job = canopy.Job(nodes=4)
    task, u, f, _ = checked_relaxation(job, 16)

    def after(count):
        for sweep in range(count):
            job.sweep(task, u, f, 0.5 + 0.3 * sweep / count)
        job.report()
        gc.collect()
        return sys.getallocatedblocks(), peak_bytes()

    (blocks, peak), (later_blocks, later_peak) = after(2000), after(sweeps)
    objects, grown = later_blocks - blocks, (later_peak - peak) / 1024
    measured = f"{objects} Python objects, {grown:.0f} KiB of peak memory"
    met = objects <= 100 and grown <= 256  # a leak of one pointer a sweep is 781 KiB
    yield Row(f"Growth over {sweeps:,} sweeps", measured, "", "≤ 100, ≤ 256 KiB", met)
