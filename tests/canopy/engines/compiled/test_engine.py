"""How compiled code reaches memory: vector widths, and the three ways to write a field."""

import os
import signal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import canopy
from canopy.backends.cpu import strips
from canopy.engines.compiled import spot_check
from canopy.job.job import runner_of
from canopy.lattice.handles import domain_of, view_of
from tests.canopy.common import boundaries, copy, noise, numbered, offsets, shifted, value

WIDTHS = ["16", "32", "64"]


@pytest.fixture
def job():
    return canopy.Job(engine="compiled", nodes=2)


@pytest.fixture(params=WIDTHS)
def width(request, monkeypatch):
    monkeypatch.setenv("CANOPY_VECTOR_BYTES", request.param)
    monkeypatch.setattr(strips, "_BLOCKS_AT_ONCE", 5)
    monkeypatch.setattr(strips, "_FEWEST_BLOCKS", 8)
    return int(request.param)


@st.composite
def shapes(draw):
    ndim = draw(st.integers(1, 5))
    return draw(st.tuples(*[st.integers(1, [300, 33, 12, 8, 5][ndim - 1])] * ndim))


@pytest.mark.parametrize(
    ("source", "target"), [("int8", "int8"), ("complex64", "complex64"), ("float32", "float64")]
)
@given(shape=shapes(), data=st.data())
@settings(max_examples=25)
def test_shifts_at_every_width(width, source, target, shape, data):
    boundary, step = data.draw(boundaries(len(shape))), data.draw(offsets(len(shape)))
    job = canopy.Job(engine="compiled")
    grid, array = job.grid(shape, boundary), noise((*shape, 2), source)
    assert domain_of(grid).layout.lanes == width // 4
    mask = noise(shape, int) < data.draw(st.sampled_from([100, 50]))
    over = grid if mask.all() else grid.subset(mask)
    u = grid.from_numpy(array, outside=[3, 4])
    out = u if source == target else grid.from_numpy(array.astype(target))
    job.sweep(copy, u, out, step, over=over)
    expected = np.where(mask[..., None], shifted(array, step, boundary, [3, 4]), array)
    assert np.array_equal(out.to_numpy(), expected)


@pytest.mark.parametrize("shape", [(2,), (64,), (6, 10), (8, 8, 4), (4, 2, 6, 4)])
def test_a_checkerboard_update_at_every_width(job, width, shape):
    async def gauss_seidel(site, u):
        site.write(u, (await site.gather(u, site.grid.neighbors)).sum() + site.coords[0])

    grid, coords = job.grid(shape), np.indices(shape)
    u, array = numbered(grid)
    for parity, over in enumerate([grid.even, grid.odd]):
        address = view_of(u).storage.buffer.address
        job.sweep(gauss_seidel, u, over=over)
        around = sum(shifted(array, step) for step in grid.neighbors)
        array = np.where(coords.sum(axis=0) % 2 == parity, around + coords[0], array)
        assert view_of(u).storage.buffer.address == address and view_of(u).storage.spare is None
    assert np.array_equal(u.to_numpy(), array)


@pytest.mark.parametrize("far_width", WIDTHS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_maps_between_grids_of_any_two_widths(job, width, far_width, dtype, monkeypatch):
    near = job.grid((9, 11))
    monkeypatch.setenv("CANOPY_VECTOR_BYTES", far_width)
    far = job.grid(70)
    (source, array), target = numbered(far, (2,), dtype), near.field(2)
    for coords in (noise((9, 11, 1), int) % 70, np.full((9, 11, 1), 69)):
        job.sweep(copy, source, target, near.map(far, coords), over=near)
        assert np.array_equal(target.to_numpy(), array[coords[..., 0]])


def how_written(job, field, *sweep, **options):
    address = view_of(field).storage.buffer.address
    job.sweep(*sweep, **options)
    if view_of(field).storage.buffer.address != address:
        return "swapped"
    return "copied back" if view_of(field).storage.spare else "in place"


async def guarded_copy(site, source, target):
    here = await site.read(source)
    if here[0] < 0:
        raise ValueError
    site.write(target, here[::-1])


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
def test_the_three_ways_to_write(job, width, dtype):
    grid = job.grid((10, 12))
    mask, array = noise(grid.shape, bool), noise((10, 12, 2), dtype)
    ahead, subset = np.roll(array, -1, 0), grid.subset(mask)
    crossed, half = np.stack([array[..., 0], ahead[..., 0]], -1), np.array([True, False])
    for way, views, step, over, expected in [
        ("in place", np.s_[::-1, :], None, grid, array[..., ::-1]),
        ("in place", (0, 1), (1, 0), grid, crossed),
        ("swapped", np.s_[:, :], (1, 0), grid, ahead),
        ("copied back", (0, 0), (1, 0), grid, np.where(half, ahead, array)),
        ("copied back", np.s_[:, :], (1, 0), subset, np.where(mask[..., None], ahead, array)),
    ]:
        u = grid.from_numpy(array)
        assert how_written(job, u, copy, u[views[0]], u[views[1]], step, over=over) == way
        assert np.array_equal(u.to_numpy(), expected)


def test_a_kernel_that_can_fail_swaps_a_field_that_it_writes_whole(job):
    u, array = numbered(job.grid(20), (2,))
    assert how_written(job, u, guarded_copy, u, u) == "swapped"
    assert np.array_equal(u.to_numpy(), array[:, ::-1])


async def step_down(site, u, part, limit):
    new = await site.read(u[part]) + await site.read(u[part], (1, 0))
    if site.index == limit:
        raise ValueError
    site.write(u[part], new)


@pytest.mark.parametrize(
    ("dtype", "form", "part"),
    [("uint8", (2,), 1), ("complex128", (2, 2, 2), 0), (float, (300,), ...)],
)
def test_a_kernel_that_can_fail_backs_up_a_part_and_restores_it(job, width, dtype, form, part):
    grid, array = job.grid((10, 12)), noise((10, 12, *form), dtype)
    u, storage = (field := grid.from_numpy(array)), view_of(field).storage
    chosen = np.zeros(array.shape, bool)
    chosen[:, :, part][np.indices(grid.shape).sum(axis=0) % 2 == 0] = True
    for limit in 1, 3, 5:  # odd sites, which are not swept
        job.sweep(step_down, u, part, limit, over=grid.even)
        old, array = array, np.where(chosen, array + np.roll(array, -1, 0), array)
        assert np.array_equal(u.to_numpy(), array)
    storage.buffer, storage.spare = storage.spare, storage.buffer
    assert np.array_equal(u.to_numpy()[chosen], old[chosen])
    storage.buffer, storage.spare = storage.spare, storage.buffer
    with pytest.raises(ValueError):
        job.sweep(step_down, u, part, 64 + 1, over=grid.even)
    assert np.array_equal(u.to_numpy(), array)


def test_fields_of_one_size_share_spare_memory_without_mixing(job):
    async def exchange(site, u, v):
        site.write(u, await site.read(v, (1,)))
        site.write(v, await site.read(u, (1,)))

    grid, arrays = job.grid(50), [noise(50, seed=seed) for seed in range(4)]
    fields = [*map(grid.from_numpy, arrays)]
    for a, b in [(0, 1), (1, 2), (3, 0), (2, 3), (0, 1)]:
        job.sweep(exchange, fields[a], fields[b])
        arrays[a], arrays[b] = np.roll(arrays[b], -1), np.roll(arrays[a], -1)
    assert np.array_equal([field.to_numpy() for field in fields], arrays)
    assert sum(bool(x.spare) for x in runner_of(job).engines.first.spares.holders) == 2


@pytest.mark.parametrize("engine", ["compiled", "auto"])
def test_a_kernel_that_disagrees_with_its_task_is_not_used(engine, monkeypatch):
    def disagreement(check, launch):
        return (0,) if check.sweep.sites.size else None

    monkeypatch.setattr(spot_check.SpotCheck, "disagreement", disagreement)
    monkeypatch.setattr("canopy.base.disk_cache.software", lambda: None)  # or a verdict is kept
    job = canopy.Job(engine=engine)
    u, array = numbered(job.grid(4))
    job.sweep(value, u, over=u.grid.subset(False))  # this has no site to check it at
    if engine == "compiled":
        with pytest.raises(canopy.CanopyError, match="other values"):
            job.sweep(value, u)
    else:
        assert job.sweep(value, u) == array.sum()
        assert "other values" in job.report().tasks["value"].reason


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_workers_start_afresh_in_a_forked_child():
    async def heavy(site, u):
        return np.sin(await site.read(u) + site.normal())

    job = canopy.Job(engine="compiled", workers=2)
    u = job.grid(1 << 16).field()
    total = job.sweep(heavy, u)
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            job.random_epoch = 0
            os._exit(job.sweep(heavy, u) != total)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
