"""A difference and its negative are worked out once, unless the task could tell."""

import numpy as np
import pytest

import canopy


async def scaled(site, u, out):
    a, b = await site.read(u, (1,))
    site.write(out, [site.index * (a - b), site.index * (b - a)])


async def inverted(site, u, out):
    a, b = await site.read(u, (1,))
    site.write(out, [site.index / (a - b), site.index / (b - a)])


async def signed(site, u, out):
    a, b = await site.read(u, (1,))
    site.write(out, [np.copysign(site.index, a - b), np.copysign(site.index, b - a)])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("task", "reals"), [(scaled, 1), (inverted, 2), (signed, 2)])
def test_only_a_zeros_sign_can_differ(task, reals):
    found = []
    for engine in ("compiled", "actors"):
        job = canopy.Job(nodes=2, engine=engine, coalescing="offload")
        u = job.grid(4).from_numpy([[3.0, 1], [2, 2], [5, 5], [0, 7]])
        job.sweep(task, u, out := u.grid.field(2))
        found.append(out.to_numpy())
        assert job.report().bytes == 2 * 8 * reals
    np.testing.assert_array_equal(*found)
