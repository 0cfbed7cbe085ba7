import itertools

import numpy as np
import pytest

import canopy
from tests.canopy.common import noise


def test_what_numpy_makes_one_number_of(job):
    grid = job.grid((3, 4))
    a, b = noise((3, 4, 2), complex), noise((3, 4, 2), complex, 1)
    x, y = grid.from_numpy(a), grid.from_numpy(b)
    for number in [
        np.vdot,
        lambda x, y: np.vdot(x.real, 2 * y.imag),
        lambda x, y: np.linalg.norm(x - y),
        lambda x, y: abs(x).max(),
        lambda x, y: np.min(y.imag),
        lambda x, y: np.any(x.real > 2.2) + 2 * np.all(x.real > -9) + 4 * np.all(x.real > 0),
        lambda x, y: np.sum(x[..., 0].real > 0) + np.mean(y[..., 1]),
    ]:
        ours = number(x, y)
        assert ours == pytest.approx(number(a, b), rel=1e-14)
        assert type(ours) in (int, float, complex)


def test_narrow_types_do_not_wrap_at_a_site(job):
    grid = job.grid(5)
    small, flags = (
        grid.from_numpy(np.full((5, 2), 100, "int8")),
        grid.from_numpy(np.ones((5, 3), bool)),
    )
    assert (np.vdot(small, small), np.vdot(flags, flags)) == (100_000, 15)
    assert grid.from_numpy(np.full(5, 2**62)).mean() == 2.0**62
    assert (flags.all(), (small > 100).any()) == (True, False)


def test_on_a_set(job):
    grid = job.grid((4, 6))
    a = noise((4, 6, 2))
    x, odd = grid.from_numpy(a), np.indices(grid.shape).sum(axis=0) % 2 == 1
    assert np.vdot(x[grid.odd], x) == pytest.approx(np.vdot(a[odd], a[odd]))
    assert x.mean(over=grid.odd) == pytest.approx(a[odd].mean(axis=0))
    assert x.sum(1, over=grid.odd) == pytest.approx((a * odd[..., None]).sum(1))
    nowhere = x[grid.subset(np.zeros(grid.shape, bool))]
    assert (nowhere.sum().tolist(), nowhere.sum(0).tolist()) == ([0, 0], [[0, 0]] * 6)
    assert (np.vdot(nowhere, x), np.any(nowhere > 0), np.all(nowhere > 0)) == (0, False, True)


@pytest.mark.parametrize("width", ["16", "64"])
@pytest.mark.parametrize("dtype", ["complex128", "float32", "uint8", "bool"])
def test_slices_along_any_axes_of_any_layout(monkeypatch, width, dtype):
    monkeypatch.setenv("CANOPY_VECTOR_BYTES", width)
    job = canopy.Job(engine="actors")
    for shape in (5, 3, 2), (4, 1, 8):
        array = noise((*shape, 2), dtype)
        x = job.grid(shape).from_numpy(array)
        wide = array.astype(float) if dtype == "float32" else array
        for axes in [(), 0, -1, (2, 0), [1, 2]]:
            expected = wide.sum(axis=tuple(np.array(axes, int, ndmin=1) % 3))
            np.testing.assert_allclose(x.sum(axes), expected, atol=1e-14, strict=True)


def test_time_slices_with_27_momenta_are_one_sweep_with_no_remote_access():
    momenta = [(*k, 0) for k in itertools.product([-1, 0, 1], repeat=3)] / np.array([4, 6, 8, 1])
    array, found = noise((4, 6, 8, 10), complex), []
    for nodes in 1, 12:
        job = canopy.Job(engine="compiled", nodes=nodes)
        grid = job.grid(array.shape)
        c = grid.from_numpy(array)
        found.append((np.exp(-2j * np.pi * (momenta @ grid.coords)) * c).sum(axis=(0, 1, 2)))
    transform = np.fft.fftn(array, axes=(0, 1, 2))
    expected = [transform[k] for k in itertools.product([-1, 0, 1], repeat=3)]
    np.testing.assert_allclose(found[0].T, expected, atol=1e-12)
    assert np.array_equal(*found)
    report = job.report()
    assert (report.sweeps, report.collectives, report.transfers) == (1, 1, 0)


async def one_slice(site, x):
    return await site.read(x) * (np.arange(64) == site.coords[1])


def test_slices_pay_for_a_global_sum_of_all_that_they_give(job):
    x = job.grid((2, 64)).field()
    job.sweep(one_slice, x)
    x.sum(axis=0)
    x.sum()
    by_hand, slices, one = (task.time["collectives"] for task in job.report().tasks.values())
    assert by_hand == slices > one


def test_a_nan_stays_in_its_slice(job):
    array = np.ones((3, 4))
    array[1, 2], array[:2, 0] = np.nan, (np.inf, -np.inf)
    with np.errstate(all="raise"):
        sums = job.grid((3, 4)).from_numpy(array).sum(axis=0)
    np.testing.assert_array_equal(sums, [np.nan, 3, np.nan, 3])
