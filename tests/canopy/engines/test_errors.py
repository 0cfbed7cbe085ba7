"""Whatever mix of faults a sweep has, every engine and layout gives the same error."""

import math

import numpy as np
import pytest

import canopy
from tests.canopy.common import threading

SHAPE = (6, 5)
ERRORS = {
    1: KeyError,
    2: KeyError,
    3: canopy.CanopyError,
    4: canopy.CanopyError,
    5: ZeroDivisionError,
    6: ValueError,
    7: IndexError,
}
CLASH, OTHER_CLASH, CAUGHT = 8, 9, 10


async def faulty(site, faults, out, other, table):
    fault = await site.read(faults)
    if fault == 1:
        raise KeyError("at once")
    far = await site.read(out, (3, 2)) + await site.read(out, (-2, 0))
    if fault == 2:
        raise KeyError("after two reads")
    if fault == 3:
        await site.read(out, at=(0.5, 0))
    if fault == 4:
        site.write(out, 1j)
    far += 1 // int(fault - 5) + math.log(abs(fault - 6)) + table[9 * (fault == 7)]
    try:
        far += math.sqrt(-1.0 * (fault == CAUGHT))
    except ValueError:
        far = 0
    x, y = site.coords
    site.write(out, far, at=(x + 2 * (fault == CLASH), y))
    site.write(other, far, at=(x, y - 3 * (fault == OTHER_CLASH)))


@pytest.fixture(scope="module")
def layouts():
    cases = [("auto", 1, 512), ("auto", (2, 2), 3), ("actors", (1, 3), None), ("actors", (2, 2), 2)]
    jobs = [canopy.Job(engine=x, nodes=nodes, **threading(threads)) for x, nodes, threads in cases]
    return [(job, job.grid(SHAPE)) for job in jobs]


def error_of(job, grid, faults):
    out, other = grid.field(), grid.field()
    with pytest.raises((canopy.CanopyError, *ERRORS.values())) as caught:
        job.sweep(faulty, grid.from_numpy(faults), out, other, np.ones(2))
    assert not out.to_numpy().any() and not other.to_numpy().any()
    return (
        caught.type,
        caught.value.__notes__,
        caught.type is canopy.CanopyError and caught.value.args,
    )


@pytest.mark.parametrize("seed", range(16))
def test_the_first_site_that_raises_comes_before_any_clash(layouts, seed):
    rng, faults = np.random.default_rng(seed), np.zeros(SHAPE, int)
    kinds = [CLASH, *rng.integers(CLASH if seed % 4 == 0 else 1, CAUGHT + seed % 2, 4)]
    faults.flat[rng.choice(faults.size, len(kinds), replace=False)] = kinds
    found = [error_of(job, grid, faults) for job, grid in layouts]
    assert found[1:] == found[:1] * 3
    kind, notes, args = found[0]
    if raising := [site for site in np.ndindex(SHAPE) if faults[site] in ERRORS]:
        assert (kind, notes) == (
            ERRORS[faults[raising[0]]],
            [f"in task faulty, at site {raising[0]}"],
        )
    else:
        assert "both write" in args[0]


def test_the_task_compiles(layouts):
    job, grid = layouts[0]
    job.sweep(faulty, grid.field(dtype=int), grid.field(), grid.field(), np.ones(2))
    assert job.report().tasks["faulty"].engine == "compiled"


def test_a_task_with_side_effects_names_the_same_site():
    async def logged(site, log, *arguments):
        log.append(site.coords)
        await faulty(site, *arguments)

    job, faults = canopy.Job(nodes=(2, 2), threads=2), np.zeros(SHAPE, int)
    faults[2, 1], faults[3, 0], faults[0, 0] = 5, 1, CLASH
    grid = job.grid(SHAPE)
    with pytest.raises(ZeroDivisionError):
        job.sweep(logged, [], grid.from_numpy(faults), grid.field(), grid.field(), np.ones(2))


@pytest.mark.parametrize("engine", ["auto", "actors"])
def test_an_error_that_only_the_spot_check_meets_is_the_first_site_s(engine):
    async def invert(site, u):
        site.write(u, 1 / await site.read(u))

    job = canopy.Job(engine=engine)
    u = job.grid(64).from_numpy(1.0 * (np.arange(64) < 3))
    with np.errstate(all="raise"), pytest.raises(FloatingPointError) as caught:
        job.sweep(invert, u)
    assert caught.value.__notes__ == ["in task invert, at site (3,)"]
