"""exp, log, sin and cos on whole vectors, against long double precision."""

import numpy as np
import pytest

from canopy.backends.llvm import native
from tests.canopy.tracing.harness import Pair, Run, sample

COUNT = 20_000


def arguments(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    smallest, largest = np.log(float(info.smallest_subnormal)), np.log(float(info.max))
    near_turns = np.pi / 2 * np.rint(2 ** rng.uniform(0, info.nmant // 2 + 2, COUNT))
    groups = [
        np.exp(rng.uniform(smallest, largest, COUNT)),
        np.exp(rng.uniform(-5, 20, COUNT)),
        rng.uniform(0, 5 - smallest, COUNT),
        rng.uniform(0, 4, COUNT),
        1 + rng.normal(size=COUNT) * 10.0 ** rng.uniform(-12, -1, COUNT),
        near_turns,
        [0, 1, np.inf, np.nan, info.tiny, info.max],
    ]
    values = np.concatenate(groups).astype(dtype)
    return rng.permutation(np.concatenate([values, -values]))


def compiled(function, values):
    async def task(site, x):
        site.write(x, function(await site.read(x)))

    run = Run("compiled", values, grid=values.shape, nodes=1)
    run.sweep(task)
    return run.arrays()[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", [np.exp, np.log, np.sin, np.cos])
def test_within_a_few_units_in_the_last_place(function, dtype):
    values = arguments(dtype)
    computed = compiled(function, values)
    with np.errstate(all="ignore"):
        exact = function(values.astype(np.longdouble))
        rounded = exact.astype(dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(computed[~finite], rounded[~finite])
    errors = abs(computed[finite] - exact[finite]) / np.spacing(abs(rounded[finite]))
    assert errors.max() < 4


@pytest.mark.parametrize("function", [np.exp, np.sin])
def test_the_reduction_for_hosts_without_fma(function, monkeypatch):
    monkeypatch.setattr(native, "has_fma", lambda: False)
    values = np.linspace(-600, 600, 1001)
    np.testing.assert_allclose(compiled(function, values), function(values), rtol=1e-15)


@pytest.mark.parametrize("function", [np.exp, np.log, np.sin])
def test_a_lane_does_not_depend_on_its_neighbours(function):
    values = np.linspace(0.1, 9, 257)
    spoilt = np.where(np.arange(257) % 3, values, np.inf)
    kept = np.isfinite(spoilt)
    assert np.array_equal(compiled(function, values)[kept], compiled(function, spoilt)[kept])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_long_kernel_calls_its_functions_instead_of_repeating_them(dtype):
    async def task(site, x, count):
        normal = site.normal(count, dtype)
        site.write(x, np.mean(np.exp(normal) * np.sin(normal + await site.read(x))))

    pair = Pair(sample(dtype))
    pair.sweep(task, 100)
    short, long = (pair.compiled.job.assembly(task, *pair.compiled.fields, n) for n in (10, 100))
    assert len(long) < 4 * len(short)
