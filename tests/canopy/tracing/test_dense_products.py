"""Large products, and those of a task that has many, are routines with the same values and cost."""

import numpy as np
import pytest

import canopy
from canopy.base import disk_cache
from canopy.tracing.rules import dense_products
from tests.benchmarks.dense_tasks import symanzik_force
from tests.canopy.tracing.harness import Pair, Run, assert_close, sample

SPARSE = np.eye(16, k=1) - 0.5j * np.eye(16)
DENSE = sample(float, (16, 16), grid=())


def calls(run, task):
    return run.job.graph(task, *run.fields).count("product[")


@pytest.mark.parametrize(
    ("dtype", "function", "count"),
    [
        ("f8", lambda a, b: a @ b, 1),
        ("f4", lambda a, b: a[:13].T @ b[:13, :14] @ a[:14], 2),
        ("c16", lambda a, b: a.conj().T @ b.T, 1),
        ("c8", lambda a, b: a[:11] @ b[:, :7].conj() + a.real[:11] @ b[:, 1:8], 2),
        (
            "c16",
            lambda a, b: np.einsum("ibk,jkb->jbi", a.reshape(8, 2, 16), b.reshape(8, 16, 2)),
            2,
        ),
        ("c16", lambda a, b: np.tensordot(a.reshape(4, 16, 4), b.reshape(4, 4, 16), [1, 2]), 1),
        ("c16", lambda a, b: np.outer(a[0], b[0]) + (a.reshape(4, 64) @ b.reshape(64, 4))[1, 2], 1),
        ("f8", lambda a, b: DENSE @ a, 1),
        ("f8", lambda a, b: SPARSE @ a + np.diag(a[0]) @ b, 0),
        ("f8", lambda a, b: a[:4, :4] @ b[:4, :4], 0),
    ],
)
def test_products(dtype, function, count):
    async def task(site, a, b):
        product = function(await site.read(a), await site.read(b, (0, 1)))
        return product.ravel()[::7]

    arrays = (sample(dtype, (16, 16), seed) for seed in (0, 1))
    pair = Pair(*arrays, tolerance=1e-3 if dtype in ("f4", "c8") else 1e-11)
    pair.sweep(task)
    assert calls(pair.compiled, task) == count


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a @ b).sum(),
        lambda a, b: (a.real @ b).sum(),
        lambda a, b: np.trace(a @ b @ a.T).real,
        lambda a, b: ((a - np.diag(np.diag(a)) + np.eye(11)) @ b).sum(),
    ],
)
def test_a_routine_counts_as_the_product_written_out(function, monkeypatch):
    async def task(site, a, b):
        return function(await site.read(a), await site.read(b))

    def counted():
        run = Run("compiled", sample(complex, (11, 11)), sample(complex, (11, 11)))
        return run.job.graph(task, *run.fields).split()[1], calls(run, task)

    monkeypatch.setattr(disk_cache, "software", lambda: None)  # no trace is to be stored
    flops, count = counted()
    monkeypatch.setattr(dense_products, "_LARGE", np.inf)
    monkeypatch.setattr(dense_products, "_MANY", np.inf)
    assert count
    assert counted() == (flops, 0)


def test_a_task_with_many_products_keeps_none_written_out():
    shape = (2, 4, 2, 2)
    links = sample(complex, (4, 3, 3), grid=shape) / 2
    pair = Pair(links, 0 * links, grid=shape)
    pair.sweep(symanzik_force)
    assert calls(pair.compiled, symanzik_force) > 250


@pytest.mark.parametrize("boundary", ["periodic", "open"])
@pytest.mark.parametrize(("shape", "dtype"), [((8, 8), "f8"), ((5, 7), "f4"), ((37,), "f8")])
def test_whole_matrices_come_from_any_address_and_go_to_some_sites(shape, dtype, boundary):
    async def task(site, a, b, mirror):
        step, x = site.grid.axes[0], site.coords[0]
        far = await site.read(a, mirror) @ await site.read(b, at=(x * x % 5, *site.coords[1:]))
        near = await site.read(a, step) @ (await site.read(b, -step))[::-1].T
        site.write(a, (await site.read(a)).T @ near.astype(dtype))
        site.write(b, far @ (await site.read(a, -step)).astype(float))

    seen = []
    for engine in "compiled", "actors":
        job = canopy.Job(engine=engine, nodes=2)
        grid = job.grid(shape, boundary=boundary)
        a = grid.from_numpy(sample(dtype, (13, 13), grid=shape), outside=0.5)
        b = grid.from_numpy(sample(float, (13, 13), 1, grid=shape), outside=-2)
        mirror = grid.map(grid, lambda x, *rest: (shape[0] - 1 - x, *rest))
        job.sweep(task, a, b, mirror, over=grid.subset(sample(bool, grid=shape)))
        seen.append((a.to_numpy(), b.to_numpy()))
    assert_close(*seen, 1e-4 if dtype == "f4" else 1e-11)


def test_routines_may_stand_in_a_trial():
    async def task(site, a):
        m = await site.read(a, (1, 0))

        def trial():
            size = np.linalg.det(((m + site.normal()) @ m)[:5, :5])
            return size > 0 or site.random() < 0.5, size

        return site.retry(trial)

    Pair(sample(float, (13, 13)), tolerance=1e-9).sweep(task)


def test_arrays_stay_within_a_stack(monkeypatch):
    async def power(site, a):
        site.write(a, np.linalg.matrix_power(await site.read(a), 4))

    async def inverses(site, a):
        np.linalg.inv((await site.read(a)).reshape(4, 8, 8))

    monkeypatch.setattr(disk_cache, "software", lambda: None)  # no trace is to be stored
    run = Run("compiled", sample(float, (16, 16)))
    monkeypatch.setattr("canopy.tracing.values.arrays.MAX_NUMBERS", 1300)
    assert calls(run, power) == 2
    monkeypatch.setattr("canopy.tracing.values.arrays.MAX_NUMBERS", 500)
    with pytest.raises(canopy.CanopyError, match="more than 500 real numbers"):
        run.sweep(inverses)
