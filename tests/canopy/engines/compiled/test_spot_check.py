"""The check of a new kernel on a few sites passes rounding errors, and catches faults."""

import numpy as np
import pytest

import canopy
from canopy.base import disk_cache
from canopy.tracing.rules.real_ufuncs import REAL
from tests.canopy.tracing.harness import Run, sample


def chaotic(a, b, z):
    for _ in range(80):
        a = np.cos(5 * a + b) * 3
    return a


def with_holes(values, hole):
    return np.where(np.arange(values.shape[1]) % 2, values, hole).astype(values.dtype)


async def task(site, out, a, b, z, function):
    site.write(out, function(*await site.gather([a, b, z])))


def prepared(dtype, change=lambda values: values, engine="compiled"):
    arrays = sample(dtype), sample(dtype, seed=1), sample(np.result_type(dtype, 1j), seed=2)
    return Run(engine, sample(dtype), *map(change, arrays))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("function", "change"),
    [
        (lambda a, b, z: 1e15 * ((a + b) * (a - b) - (a * a - b * b)), None),
        (lambda a, b, z: (np.full(8, z) * z.conjugate()).imag.sum(), lambda x: x * 1e15),
        (lambda a, b, z: np.sin(a * b + a), lambda x: x * 1e8),
        (lambda a, b, z: a / 3 * 3 - a >= 0, None),
        (lambda a, b, z: np.floor(np.exp(np.log(a))), lambda x: np.ones_like(x) * 5),
        (lambda a, b, z: np.sqrt(np.sin(a) ** 2 + np.cos(a) ** 2 - 1), None),
        (lambda a, b, z: np.angle(z / z - 1), None),
        (lambda a, b, z: abs(z) * b * 1e-20, lambda x: x * 1e-11),
        (chaotic, None),
        (lambda a, b, z: abs(1 / z) + np.isnan(0 * a), lambda x: with_holes(x, np.inf)),
        (lambda a, b, z: a.astype(np.int32) + b, lambda x: with_holes(x, np.nan)),
    ],
)
def test_a_right_kernel_passes(function, change, dtype):
    run = prepared(dtype, change or (lambda values: values))
    with np.errstate(all="ignore"):
        run.sweep(task, function)
    assert run.only_task().engine == "compiled"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("function", "size"),
    [
        (lambda a, b, z: np.tanh(a) + b, 1),
        (lambda a, b, z: np.tanh(a) + b, 1e-12),
        (lambda a, b, z: np.tanh(a) * b, 1e12),
        (lambda a, b, z: np.tanh(a) / a > 0, 1),
        (lambda a, b, z: 1 + 1e-2 * np.tanh(a), 1),
    ],
)
def test_a_wrong_kernel_is_caught(function, size, dtype, monkeypatch):
    monkeypatch.setattr(disk_cache, "software", lambda: None)  # no trace is to be stored
    monkeypatch.setitem(REAL, np.tanh, lambda g, t, a: -g.apply("tanh", t, a))
    with pytest.raises(canopy.CanopyError, match="other values when compiled"):
        prepared(dtype, lambda x: x * size).sweep(task, function)
    run = prepared(dtype, lambda x: x * size, "auto")
    run.sweep(task, function)
    out, *inputs = run.arrays()
    np.testing.assert_allclose(out, function(*inputs), rtol=1e-6)


def test_a_write_of_no_numbers_is_no_fault():
    async def copy_nothing(site, v):
        site.write(v[:0], await site.read(v[:0], (0, 1)))

    Run("compiled", sample(float, (2,))).sweep(copy_nothing)
