"""Rule 4: the machine never changes the answer."""

import numpy as np
import pytest

import canopy
from canopy.backends.cpu import pool
from tests.canopy.common import noise

MACHINES = [
    {},
    {"nodes": 7, "threads": 3, "workers": 2},
    {"nodes": (2, 3, 2), "multithreading": False, "workers": 3},
    {"nodes": (1, 1, 16), "machine": "delta", "threads": 1, "workers": 5},
]


async def churn(site, u, v):
    around = await site.gather(u, site.grid.neighbors)
    new = np.sin(around.sum(axis=0)) * site.normal() + await site.read(v) / 3
    if site.random() < 0.7:
        site.write(u, new)
    site.add(v, new[0] * 1e-3)
    return np.exp(9 * new), new[1] + 1j * new[0]


def answers(shape, dtype, **options):
    job = canopy.Job(seed=3, **{"workers": 1} | options)
    grid = job.grid(shape, ("periodic", "open", "periodic"))
    u, v = grid.from_numpy(noise((*shape, 2), dtype)), grid.from_numpy(noise(shape, dtype, 1))
    sums = [job.sweep(churn, u, v, over=over) for over in (grid, grid.odd)]
    return [u.to_numpy(), v.to_numpy(), *(np.asarray(part) for pair in sums for part in pair)]


def bits(arrays):
    return [array.tobytes() for array in arrays]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_small_grids_on_both_engines(engine, dtype):
    first, *others = (answers((4, 5, 6), dtype, engine=engine, **x) for x in MACHINES)
    assert [bits(other) for other in others] == [bits(first)] * len(others)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_grid_that_several_workers_share(dtype, monkeypatch):
    threads, share = [], pool.share

    def watched(code, frame, chunks, workers):
        threads[-1] = max(threads[-1], workers)
        share(code, frame, chunks, workers)

    monkeypatch.setattr(pool, "share", watched)
    results = []
    for options in MACHINES:
        threads.append(1)
        results.append(bits(answers((60, 65, 64), dtype, engine="compiled", **options)))
    assert threads == [1, 2, 3, 5]
    assert results[1:] == results[:1] * 3


def test_the_engines_agree_to_rounding():
    actors, compiled = (answers((4, 5, 6), float, engine=x) for x in ("actors", "compiled"))
    for first, second in zip(actors, compiled, strict=True):
        np.testing.assert_allclose(first, second, rtol=1e-11, atol=1e-13)
