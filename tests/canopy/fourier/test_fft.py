import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import canopy
from canopy.fourier import arrays, plans
from canopy.lattice import memory
from canopy.lattice.handles import domain_of
from tests.canopy.common import DTYPES, boundaries, lattices, model_figures, noise


def check(field, expected):
    tolerance = 10 * np.finfo(expected.dtype).eps * np.abs(expected).max()
    np.testing.assert_allclose(field.to_numpy(), expected, 0, tolerance, strict=True)


def moved_bytes(job, action):
    recording, traffic = canopy.study.record(job), np.zeros((job.nodes, job.nodes), int)
    action()
    for flow in recording.to_dict()["traffic"]:
        traffic[flow["source"], flow["target"]] = flow["bytes"]
    return traffic


@settings(max_examples=80)
@given(lattices(), st.sampled_from([(), (1,), (3,), (2, 2)]), st.sampled_from(DTYPES), st.data())
def test_it_is_numpys_transform_of_each_component(lattice, site_shape, dtype, data):
    (shape, nodes), ndim = lattice, len(lattice[0])
    some = st.lists(st.integers(-ndim, ndim - 1), min_size=1, unique_by=lambda x: x % ndim)
    axes, inverse = data.draw(st.none() | some), data.draw(st.booleans())
    job = canopy.Job(machine="ideal", nodes=nodes)
    grid = job.grid(
        shape, data.draw(boundaries(ndim)), owners=data.draw(st.sampled_from([None, "cyclic"]))
    )
    x = grid.from_numpy(array := noise(shape + site_shape, dtype))
    y = canopy.fft(x, axes, inverse)
    chosen = [axis % ndim for axis in axes or range(ndim)]
    check(y, (np.fft.ifftn if inverse else np.fft.fftn)(array, axes=chosen))
    assert y.grid is grid
    assert np.array_equal(x.to_numpy(), array)


@pytest.mark.parametrize("width", ["16", "32", "64"])
@pytest.mark.parametrize("dtype", ["complex64", "float64"])
def test_views_of_large_fields_in_any_layout(width, dtype, monkeypatch):
    monkeypatch.setenv("CANOPY_VECTOR_BYTES", width)
    for shape in (17, 14, 19), (20011,):  # in planes, with padding; and in tiles
        array = noise((*shape, 2, 2, 2), dtype)
        u, axes = canopy.Job().grid(shape).from_numpy(array), range(len(shape))
        expected = np.fft.fftn(array, axes=axes)
        check(canopy.fft(u), expected)
        check(canopy.fft(u[1]), expected[..., 1, :, :])
        check(canopy.fft(u[::-1, [1, 1, 0], 0]), expected[..., ::-1, [1, 1, 0], 0])


@pytest.mark.parametrize("axes", [1, -1, np.int8(1), (1,), [-1], range(1, 2), np.array([1])])
def test_an_axis_may_be_named_in_many_ways(axes):
    array = noise((4, 6, 2))
    x = canopy.Job().grid((4, 6)).from_numpy(array)
    check(canopy.fft(x, axes), np.fft.fft(array, axis=1))


def test_no_axes_give_a_complex_copy():
    x = canopy.Job(nodes=2).grid(4).from_numpy(np.arange(4))
    check(canopy.fft(x, ()), np.arange(4) + 0j)


async def power(site, field):
    value = await site.read(field)
    site.write(field, 2 * value)
    return abs(value) ** 2


def test_sweeps_use_the_result_and_parseval_holds(job):
    x = job.grid((5, 3)).from_numpy(noise((5, 3), complex))
    assert job.sweep(power, canopy.fft(x)) == pytest.approx(15 * job.sweep(power, x), rel=1e-14)


def test_an_expression_and_one_on_a_set(job):
    array = noise((6, 4))
    x = job.grid((6, 4)).from_numpy(array)
    check(canopy.fft(2 * x.shift((1, 0))), np.fft.fft2(2 * np.roll(array, -1, 0)))
    check(canopy.fft(x[x.grid.odd]), np.fft.fft2(array * (np.indices((6, 4)).sum(axis=0) % 2)))


@pytest.mark.parametrize("shape", [(12, 10), (1009,), (360,)])
def test_nodes_and_engines_change_no_bit(shape, engine):
    def transform(**settings):
        grid = canopy.Job(**settings).grid(shape)
        return canopy.fft(grid.from_numpy(noise(shape, complex))).to_numpy().tobytes()

    assert {transform(nodes=n, engine=engine) for n in (2, 7, 16)} == {transform()}


def test_it_sees_the_sweeps_that_a_wavefront_has_put_off():
    job, array = canopy.Job(engine="compiled"), noise((256, 256), complex)
    x = job.grid(array.shape).from_numpy(array)
    with job.wavefront():
        for _ in range(3):
            job.sweep(power, x)
        y, z = canopy.fft(x), canopy.fft(-x)
        job.sweep(power, y)
    check(y, 16 * np.fft.fft2(array))
    check(z, -8 * np.fft.fft2(array))


def test_the_counts_of_a_matrix_in_rows():
    """8×16 on 4 nodes: each keeps a quarter of its 2×16 points, there and back."""
    job = canopy.Job(machine="ideal", nodes=(4, 1))
    x = job.grid((8, 16)).field()
    traffic = moved_bytes(job, lambda: canopy.fft(x))
    assert np.array_equal(traffic, 2 * 8 * 16 * (1 - np.eye(4)))
    report = job.report()
    assert report.flops == report.tasks["fft"].flops == 5 * 128 * 7
    assert (report.sweeps, report.collectives, report.flops_estimated) == (1, 2, False)
    assert "The collective fft transpose (direct)" in report.notes[0]


def test_the_counts_of_a_line():
    """64 points are an 8×8 matrix, with a twiddle for each and three transposes."""
    job = canopy.Job(machine="ideal", nodes=4)
    x = job.grid(64).field(dtype="float32")
    traffic = moved_bytes(job, lambda: canopy.fft(x))
    assert np.array_equal(traffic, 3 * 4 * 8 * (1 - np.eye(4)))
    assert (job.report().flops, job.report().collectives) == (5 * 64 * 6 + 6 * 64, 3)


def test_a_large_prime_factor_counts_as_a_convolution():
    """For 31 points: two transforms of 63, a product of 63 and two of 31."""
    job = canopy.Job()
    canopy.fft(job.grid(62).field())
    convolution = 2 * round(5 * 63 * np.log2(63)) + 6 * (63 + 62)
    assert job.report().flops == 2 * convolution + 31 * 10


@pytest.mark.parametrize("owners", [None, lambda x, y, z: (x + 3 * z) % 4])
def test_an_axis_that_is_not_cut_costs_no_communication(owners):
    job = canopy.Job(nodes=(2, 1, 2))
    canopy.fft(job.grid((4, 8, 4), owners=owners).field(), 1)
    report = job.report()
    assert report.collectives == report.transfers == report.time.collectives == 0
    assert report.flops == 16 * 5 * 8 * 3


@pytest.mark.parametrize(("shape", "owners"), [((6, 9), None), ((101,), None), ((6, 9), "cyclic")])
def test_a_prediction_has_the_report_of_a_run(shape, owners):
    def figures(predict):
        job = canopy.Job(nodes=6, predict=predict)
        with job.phase("spectrum"):
            y = canopy.fft(job.grid(shape, owners=owners).field(2, "float32"), inverse=True)
        assert (y.shape, y.dtype) == ((2,), np.complex64)
        assert job.report().phases["spectrum"].emulated_seconds == job.report().emulated_seconds > 0
        return model_figures(job) | {"phases": None}

    assert figures(True) == figures(False)


@pytest.mark.parametrize(("shape", "extra"), [((256,) * 4, 0), ((2**32,), 6)])
def test_a_prediction_on_thousands_of_nodes(shape, extra):
    job = canopy.Job(machine="ideal", nodes=2048, predict=True)
    canopy.fft(job.grid(shape).field(dtype=complex))
    report = job.report()
    assert report.flops == 2**32 * (5 * 32 + extra)
    assert report.imbalance == pytest.approx(1)


def test_repeats_plan_nothing_keep_nothing_and_take_little_memory(monkeypatch):
    job, field_bytes = canopy.Job(nodes=4), 256 * 256 * 16
    x = canopy.fft(job.grid((256, 256)).field(dtype=complex))
    monkeypatch.setattr(plans, "Plan", None)
    tracemalloc.start()
    try:
        for turn in range(20):
            canopy.fft(x, inverse=turn % 2)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < field_bytes / 20 and peak < 2.5 * field_bytes
    domain = weakref.ref(domain_of(x.grid))
    del x
    gc.collect()
    assert domain() is None


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_failure_changes_nothing(error, monkeypatch):
    def fail(*_):
        raise error

    job, array = canopy.Job(nodes=2), noise((4, 4), complex)
    x = job.grid((4, 4)).from_numpy(array)
    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(arrays, "copy_in", fail)
        canopy.fft(x)
    assert job.report().emulated_seconds == 0
    check(canopy.fft(x), np.fft.fft2(array))


def test_a_lack_of_memory_is_found_before_the_work(monkeypatch):
    x = canopy.Job().grid((64, 64)).field()
    monkeypatch.setattr(memory, "limit", lambda: (100_000, "this host has"))
    with pytest.raises(canopy.CanopyError, match="the transform would need"):
        canopy.fft(x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: canopy.fft(x.to_numpy()), "or an expression, not ndarray.\nUse np.fft"),
        (lambda x: canopy.fft(x.grid), "or an expression, not Grid"),
        (lambda x: canopy.fft(x, 2), "from 0 to 1; not 2"),
        (lambda x: canopy.fft(x, (0, -3)), r"not \(0, -3\)"),
        (lambda x: canopy.fft(x, (1, -1)), "each once"),
        (lambda x: canopy.fft(x, True), "not True"),
        (lambda x: canopy.fft(x, 1.0), "not 1.0"),
        (lambda x: canopy.fft(x, "0"), "not '0'"),
        (lambda x: canopy.fft(x, x.grid.axes[0]), "the numbers of lattice axes"),
        (lambda x: canopy.fft(x, inverse=-1), "True or False, not -1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(canopy.CanopyError, match=message):
        call(canopy.Job().grid((4, 4)).field(3))


async def transforming(site, x):
    canopy.fft(x)


async def transforming_a_value(site, x):
    canopy.fft(await site.read(x))


@pytest.mark.parametrize("task", [transforming, transforming_a_value])
@pytest.mark.parametrize("engine", ["actors", "compiled", "auto"])
def test_a_call_inside_a_task(engine, task):
    job = canopy.Job(engine=engine)
    with pytest.raises(canopy.CanopyError, match=r"canopy\.fft"):
        job.sweep(task, job.grid(4).field(2))
    assert job.report().sweeps == 0
