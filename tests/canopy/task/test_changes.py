"""Minima, maxima and equal writes, on each way that a change can take."""

import numpy as np
import pytest

import canopy
from tests.canopy.common import noise

TARGETS = np.random.default_rng(0).integers(0, 7, 40)


async def at_a_value(site, change, table, values, targets, _):
    change(site, table, await site.read(values), at=await site.read(targets))


async def through_a_map(site, change, table, values, _, targets):
    change(site, table, await site.read(values), where=targets)


async def in_a_loop(site, change, table, values, targets, _):
    for k in range(target := await site.read(targets), target + 1):
        change(site, table, await site.read(values), at=k)


@pytest.fixture(params=[at_a_value, through_a_map, in_a_loop])
def task(request):
    return request.param


@pytest.fixture(params=["actors", "compiled"])
def changed(request, task):
    """What a table holds after each site has changed it at its target."""

    def sweep(change, start, values):
        job = canopy.Job(engine=request.param, nodes=3)
        grid, table = job.grid(40), job.grid(7).from_numpy(start)
        fields = (
            grid.from_numpy(values),
            grid.from_numpy(TARGETS),
            grid.map(table.grid, TARGETS[:, None]),
        )
        try:
            job.sweep(task, change, table, *fields, over=grid)
        except canopy.CanopyError:
            np.testing.assert_equal(table.to_numpy(), start)
            raise
        return table.to_numpy()

    return sweep


def lower(site, *args, **place):
    site.minimum(*args, **place)


def lift(site, *args, **place):
    site.maximum(*args, **place)


def write(site, *args, **place):
    site.write(*args, **place)


def in_turn(site, table, value, **place):
    site.add(table, value, **place)
    site.minimum(table, 150, **place)
    site.write(table, 100, **place)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
@pytest.mark.parametrize(("change", "ufunc"), [(lower, np.minimum), (lift, np.maximum)])
def test_a_minimum_or_a_maximum_is_numpys(changed, change, ufunc, dtype):
    start, values = noise((7, 2), dtype, seed=1), noise((40, 2), dtype)
    values[3, 0] = np.nan if dtype is np.float32 else values[3, 0]
    with np.errstate(invalid="ignore"):
        ufunc.at(expected := start.copy(), TARGETS, values)
    np.testing.assert_equal(changed(change, start, values), expected)


def test_writes_come_first_and_the_rest_in_the_order_of_the_sites(changed):
    values, expected = noise(40, int) - 40, np.full(7, 100)
    for target, value in zip(TARGETS, values, strict=True):
        expected[target] = min(expected[target] + value, 150)
    np.testing.assert_equal(changed(in_turn, np.zeros(7, int), values), expected)


def test_sites_may_write_equal_values_and_no_others(changed):
    table = np.array([1j, 2, np.nan, 4, 5, 6, 7])
    values = table[TARGETS]
    np.testing.assert_equal(changed(write, np.zeros(7, complex), values), table)
    one, other = np.flatnonzero(TARGETS == 4)[-2:]
    values[other] += 1j
    with pytest.raises(
        canopy.CanopyError, match=rf"Sites \({one},\) and \({other},\) .* at \(4,\)"
    ):
        changed(write, np.zeros(7, complex), values)


@pytest.mark.parametrize("engine", ["actors", "compiled"])
def test_a_site_knows_its_index_and_bounds_its_own_value(engine):
    async def task(site, x):
        site.minimum(x, 9)
        site.maximum(x, 3)
        site.write(x, site.index)
        return type(site.index) is int

    job = canopy.Job(engine=engine, nodes=2)
    x = job.grid((3, 5)).field(dtype=int)
    assert job.sweep(task, x) == 15
    np.testing.assert_equal(x.to_numpy(), np.arange(15).reshape(3, 5).clip(3, 9))
    with pytest.raises(canopy.CanopyError, match="needs a real field"):
        job.sweep(task, x.grid.field(dtype=complex))
