"""Reads at the edges of the sub-boxes, and fields whose matrices lie in planes."""

import numpy as np
import pytest

import canopy
from canopy.ir.remote import remote_parts
from canopy.job.job import runner_of
from canopy.lattice import arrangement
from canopy.lattice.handles import view_of
from programs.qcd import wilson
from tests.canopy.common import noise, shifted

STEPS = (1, 0), (0, -1), (-5, 9)


async def shrink(site, out, u, flags, weight):
    """Each site far away could send one number. That of the last is also used in a loop."""
    total = 0
    for step in STEPS:
        m, flag = await site.gather([u, flags], [step, step])
        part = np.trace(m[1] @ m[0]) * weight if flag else m[2, 0, 1]
        total += part
    site.write(out, total + site.retry(lambda: (site.random() < 0.5, part)))


@pytest.mark.parametrize("width", ["16", "32", "64"])
@pytest.mark.parametrize(
    ("shape", "boundary", "dtype"),
    [
        ((16, 16), ("periodic", "periodic"), "complex128"),
        ((16, 16), ("open", "periodic"), "float32"),
        ((13, 22), ("periodic", "open"), "float64"),
    ],
)
def test_values_from_across_any_edge(shape, boundary, dtype, width, monkeypatch):
    monkeypatch.setenv("CANOPY_VECTOR_BYTES", width)
    monkeypatch.setattr(arrangement, "STRETCH", 4)
    job = canopy.Job(engine="compiled")
    grid = job.grid(shape, boundary)
    values, marks = noise((*shape, 3, 2, 2), dtype), noise(shape, bool)
    u, out = grid.from_numpy(values, outside=2), grid.field((), dtype)
    job.sweep(shrink, out, u, grid.from_numpy(marks, outside=True), 0.5)
    parts = []
    for step in STEPS:
        m, flag = shifted(values, step, boundary, 2), shifted(marks, step, boundary, True)
        product = np.einsum("...ij,...ji", m[:, :, 1], m[:, :, 0])
        parts.append(np.where(flag, product * 0.5, m[:, :, 2, 0, 1]))
    assert view_of(u).storage.arrangement.planes == 3
    np.testing.assert_allclose(out.to_numpy(), sum(parts) + parts[-1], atol=1e-5)


def test_a_hop_moves_half_a_spinor_from_each_neighbour():
    job = canopy.Job()
    grid = job.grid((4, 4, 4, 4))
    fields = [grid.field(shape, complex) for shape in ((4, 3, 3), (4, 3), (4, 3))]
    runner = runner_of(job)
    trace, _ = runner.engines.trace(runner.describe(wilson.hop, fields, {}, None, "sum"))
    parts = remote_parts(trace.program, range(8))
    assert [len(part.results) for part in parts.values()] == [12] * 8


def test_a_field_in_planes_can_be_changed_in_every_way(monkeypatch):
    async def move(site, u):
        site.write(u[1], await site.read(u[1], (1, 2)))

    async def send(site, u, v):
        site.add(u[2], await site.read(v[0]), (3, 0))

    monkeypatch.setattr(arrangement, "STRETCH", 4)
    job, values = canopy.Job(engine="compiled"), noise((18, 22, 3, 2, 2), complex)
    grid = job.grid((18, 22))
    u, v = grid.from_numpy(values), grid.from_numpy(values)
    job.sweep(move, u, over=grid.odd)
    job.sweep(send, u, v)
    u[0, 1].assign(lambda x, y: np.stack(np.broadcast_arrays(x, y), -1))
    x, y = np.indices((18, 22))
    is_odd = (x + y) % 2 == 1
    values[is_odd, 1] = shifted(values, (1, 2))[is_odd, 1]
    values[:, :, 2] += shifted(values[:, :, 0], (-3, 0))
    values[:, :, 0, 1] = np.stack([x, y], -1)
    assert np.array_equal(u.to_numpy(), values)


def test_views_of_one_shape_into_fields_of_two_arrangements(monkeypatch):
    async def total(site, u):
        return await site.read(u)

    monkeypatch.setattr(arrangement, "STRETCH", 4)
    job, values = canopy.Job(engine="compiled"), noise((16, 16, 2, 2, 2))
    grid = job.grid((16, 16))
    for view in grid.from_numpy(values)[1, 0], grid.from_numpy(values.reshape(16, 16, 4, 2))[2]:
        np.testing.assert_allclose(job.sweep(total, view), values[:, :, 1, 0].sum((0, 1)))


@pytest.mark.parametrize("value", [(), (3, 2, 2)])
@pytest.mark.parametrize(("shape", "boundary"), [((5000,), "open"), ((37, 61), "periodic")])
def test_a_wide_stencil_stages_its_reads_by_a_loop(shape, boundary, value):
    steps = [(k % 5 - 2, 3 * k - 50)[-len(shape) :] for k in range(40)]

    async def weigh(site, out, u):
        site.write(out, sum([k * await site.read(u, step) for k, step in enumerate(steps)]))

    job, values = canopy.Job(engine="compiled"), noise((*shape, *value))
    grid = job.grid(shape, boundary)
    job.sweep(weigh, out := grid.field(value), grid.from_numpy(values))
    expected = sum(k * shifted(values, x, [boundary] * 2) for k, x in enumerate(steps))
    np.testing.assert_allclose(out.to_numpy(), expected, atol=1e-11)
