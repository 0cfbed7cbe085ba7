"""Statements of field algebra beside the tasks that one would write by hand."""

import itertools

import numpy as np

from tests.benchmarks.measuring import (
    Row,
    at_most,
    check_same,
    in_turns,
    seconds,
    settled,
    timer,
    with_no_cache,
)
from tests.benchmarks.qcd import one_core
from tests.canopy.common import noise

MOMENTA = 2 * np.pi / 16 * np.array([(*k, 0) for k in itertools.product([-1, 0, 1], repeat=3)])


async def axpy(site, x, a, p):
    site.write(x, await site.read(x) + a * await site.read(p))


async def laplace(site, x, a, p):
    around = await site.gather(p, site.grid.neighbors)
    site.write(x, sum(around) - a * await site.read(p))


def axpy_statement(x, a, p):
    x += a * p


def laplace_statement(x, a, p):
    x.assign(sum(p.shift(step) for step in p.grid.neighbors) - a * p)


def algebra():
    """Both sides work on the same memory, and the expression is written anew each time."""
    for text, task, statement in [
        ("`x += a * p`", axpy, axpy_statement),
        ("A Laplacian from 8 shifts", laplace, laplace_statement),
    ]:
        for side in 16, 8, 4:
            job = one_core()
            grid = job.grid((side,) * 4)
            x, p = (grid.from_numpy(noise((*grid.shape, 4, 3), complex, n)) for n in range(2))
            other = x.copy()
            job.sweep(task, other, 0.1, p)
            statement(x, 0.1, p)
            check_same(x.to_numpy(), other.to_numpy(), 1e-14, text)
            calls = 2 * (16 // side) ** 3
            ours, by_hand = in_turns(
                settled(timer(statement, x, 0.1, p, calls=calls)),
                settled(timer(job.sweep, task, x, 0.1, p, calls=calls)),
            )
            what = f"{text}, spinors at {side}⁴, time ÷ the task's"
            measured, peer = (
                f"{ours / by_hand:.2f} ({1e6 * ours:.0f} µs)",
                f"{1e6 * by_hand:.0f} µs",
            )
            has_target = task is axpy and side > 4
            yield Row(what, measured, peer, *(at_most(ours / by_hand, 1.1) if has_target else ()))
    first, later = with_no_cache(__name__)
    what = "Time slices with 27 momenta, 16³×32: the first sum, with no cache"
    yield Row(what, f"{first:.2f} s", f"later {1e3 * later:.0f} ms", *at_most(first, 1, " s"))


if __name__ == "__main__":
    grid = one_core().grid((16, 16, 16, 32))
    c = grid.from_numpy(noise(grid.shape, complex))
    terms = np.exp(-1j * (MOMENTA @ grid.coords)) * c
    print(seconds(terms.sum, (0, 1, 2)), min(seconds(terms.sum, (0, 1, 2)) for _ in range(5)))
