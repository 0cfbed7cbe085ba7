"""The interpreter agrees with compiled code on addresses, updates and nested loops.

Every test that uses `Pair` compares it too, the generated tasks among them.
"""

import numpy as np
import pytest

import canopy
from tests.canopy.common import noise
from tests.canopy.ir.harness import interpreted, numbers


async def chase(site, index, far, table, out):
    first = await site.read(table, at=(await site.read(index), site.coords[1]))
    site.write(out, first + await site.read(table, far))
    return first


async def spread(site, index, far, table, out):
    value = await site.read(out, (1, -1))
    site.add(table, value, far)
    site.add(table[1], 1j, at=(await site.read(index), 0))
    if value[0].real > 0:
        site.write(out, 2 * value, (0, 1))


async def nested(site, index, far, table, out):
    def inner():
        number = site.normal()
        return number > 0, number

    def outer():
        number = site.retry(inner)
        return number < 0.5, number + site.random()

    site.write(out[0], site.retry(outer))
    return site.random()


@pytest.mark.parametrize("boundary", ["periodic", "open"])
@pytest.mark.parametrize("task", [chase, spread, nested])
def test_the_interpreter_agrees_with_compiled_code(task, boundary):
    job = canopy.Job(engine="compiled", nodes=3, seed=5)
    grid, other = job.grid((6, 4), boundary), job.grid((9, 4), boundary)
    index, far = (
        grid.from_numpy(noise((6, 4), int) % 13 - 2),
        grid.map(other, noise((6, 4, 2), int) % 11 - 1),
    )
    table, out = (x.from_numpy(noise((*x.shape, 2), complex), outside=3j) for x in (other, grid))
    for over in (grid, grid.odd):
        value, fields = interpreted(job, task, index, far, table, out, over=over)
        computed = job.sweep(task, index, far, table, out, over=over)
        assert computed is None if value is None else np.allclose(computed, value, rtol=1e-12)
        for storage, expected in fields.items():
            np.testing.assert_allclose(numbers(storage), expected, rtol=1e-12)
