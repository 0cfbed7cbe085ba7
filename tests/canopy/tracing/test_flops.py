"""Both engines take a task's flops from its graph."""

import math

import numpy as np
import pytest
import scipy.linalg

from programs.qcd import wilson
from tests.canopy.tracing.harness import Run, sample


@pytest.mark.parametrize("engine", ["compiled", "actors"])
def test_the_wilson_hopping_term(engine):
    shape = (2, 2, 2, 2)
    arrays = [sample(complex, part, grid=shape) for part in ((4, 3, 3), (4, 3), (4, 3))]
    run = Run(engine, *arrays, grid=shape)
    run.sweep(wilson.hop, False)
    assert run.job.report().flops == 1320 * 16


@pytest.mark.parametrize(
    ("function", "flops"),
    [
        (lambda a, z: a * a + 1, 2),
        (lambda a, z: np.exp(a) + np.exp(a), 2),
        (lambda a, z: z * (z + a), 7),
        (lambda a, z: -1j * z + 0 * a, 0),
        (lambda a, z: abs(z) ** 2, 3),
        (lambda a, z: max(abs(a), 1.0) + 0 * (int(a) + 1), 0),
        (lambda a, z: a + 2 if a > 0 else a * 3, 2),
        (lambda a, z: [np.sin(a), a][1], 0),
        (lambda a, z: z / (z + a), 15),
        (lambda a, z: z / a, 2),
        (lambda a, z: np.exp(z), 5),
        (lambda a, z: np.sqrt(1 - z), 10),
        (lambda a, z: np.angle(1j * z + 0 * a), 1),
        (lambda a, z: (1 - z) ** 2 + z**2, 12),
        (lambda a, z: a**20, 5),
        (lambda a, z: a // 3, 4),
        (lambda a, z: math.log(abs(a), 10) + np.log(abs(a)), 3),
        (lambda a, z: math.hypot(a, 1, 2) ** 2, 3),
    ],
)
def test_what_counts(function, flops):
    async def task(site, a, z):
        return function(await site.read(a), await site.read(z))

    run = Run("actors", sample(), sample(complex, (1,)))
    run.sweep(task)
    assert run.job.report().flops == flops * 24
    assert run.job.graph(task, *run.fields).startswith(f"# {flops} flops")


@pytest.mark.parametrize(("dtype", "factor"), [(float, 1), (complex, 4)])
@pytest.mark.parametrize(
    ("function", "shape", "flops"),
    [
        (np.linalg.det, (6, 6), 144),
        (np.linalg.inv, (2, 6, 6), 2 * 432),
        (lambda a: np.linalg.solve(a[:6], a[6]), (7, 6), 216),
        (np.linalg.cholesky, (6, 6), 72),
        (lambda a: np.linalg.qr(a, "r"), (6, 3), 90),
        (np.linalg.qr, (6, 3), 180),
        (np.linalg.eigvalsh, (3, 3), 36),
        (np.linalg.eigh, (3, 3), 243),
        (np.linalg.svdvals, (3, 4), 108),
        (np.linalg.svd, (3, 3), 567),
        (scipy.linalg.expm, (3, 3), 396),
    ],
)
def test_a_routine_has_its_textbook_count(function, shape, flops, dtype, factor):
    async def task(site, a):
        return function(await site.read(a))

    run = Run("actors", sample(dtype, shape))
    assert run.job.graph(task, *run.fields).startswith(f"# {flops * factor} flops")
