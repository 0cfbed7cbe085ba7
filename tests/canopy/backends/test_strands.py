import contextlib
import functools
import re

import numpy as np
import pytest

import canopy
from canopy.backends.cpu import code, launch, loops, storing, tactics
from canopy.backends.cpu.tactics import Tactics
from canopy.ir import fission, strands
from programs.qcd import links, two_rows, updates, wilson
from tests.benchmarks.qcd import numpy_hopping
from tests.canopy.backends.forcing import recorded_segments, under
from tests.canopy.common import noise
from tests.canopy.random_tasks.kinds import try_one

STRANDED = Tactics(1, 512, is_close=True, splits=True, strands=True)


@pytest.fixture(autouse=True)
def found(tmp_path, monkeypatch):
    """The segments of each kernel that has been split, as for a processor with 16 registers."""
    monkeypatch.setattr(loops, "vector_registers", lambda: 16)
    return recorded_segments(tmp_path, monkeypatch)


@pytest.fixture
def short_strands(monkeypatch):
    monkeypatch.setattr(code, "STRANDED", 0)
    monkeypatch.setattr(fission, "_PIECE", 6)
    monkeypatch.setattr(strands, "_SHORTEST", 2)
    monkeypatch.setattr(loops, "SEGMENT", 30)
    monkeypatch.setattr(loops, "vector_registers", lambda: 3)


@pytest.fixture
def variants(monkeypatch):
    """The tactics of each kernel in strands that has been written."""
    found, text = [], code.Code._text
    monkeypatch.setattr(
        code.Code, "_text", lambda x, y: found.extend([y] * y.strands) or text(x, y)
    )
    return found


@pytest.fixture
def early(monkeypatch):
    """The values that each such kernel stores as soon as they are there."""
    found, sinks = [], storing.Stores.sinks
    monkeypatch.setattr(storing.Stores, "sinks", lambda *x: found.append(sinks(*x)) or found[-1])
    return found


@pytest.mark.parametrize(
    ("shape", "precision", "streams"),
    [
        ((4, 4, 8, 8), "double", True),
        ((2, 6, 6, 2), "single", False),
        ((6, 2, 2, 10), "double", True),
    ],
)
def test_a_hop_in_strands_has_the_bits_of_the_whole_and_the_values_of_numpy(
    shape, precision, streams, found
):
    def run(chosen):
        job = canopy.Job(engine="compiled", workers=2)
        u = links.hot(job, shape, precision)
        psi, out = (u.grid.from_numpy(source.astype(u.dtype)) for _ in range(2))
        with under(chosen):
            job.sweep(wilson.hop, u, psi, out, over=u.grid.even)
            total = job.sweep(wilson.hop_add, u, out, out, psi, 0.5, over=u.grid.odd)
        return total, out.to_numpy(), u.to_numpy()

    source = noise((*shape, 4, 3), complex)
    total, out, u = run(STRANDED._replace(streams=streams))
    assert all(x.strands for x in found[-1])
    is_even = (np.indices(shape).sum(0) % 2 == 0)[..., None, None]
    hopped = numpy_hopping(u, source) * is_even
    expected = np.where(is_even, hopped, source + 0.5 * numpy_hopping(u, hopped))
    np.testing.assert_allclose(out, expected, atol=2e-4 if precision == "single" else 1e-12)
    whole = run(Tactics())
    assert total == whole[0] and out.tobytes() == whole[1].tobytes()


def test_links_that_are_changed_in_place_or_rebuilt_keep_their_bits(found):
    def run(chosen):
        job = canopy.Job(engine="compiled")
        u = links.hot(job, (4, 4, 6, 4), "double")
        psi = u.grid.from_numpy(noise((*u.grid.shape, 4, 3), u.dtype))
        operator = two_rows.TwoRowWilson(job, u, 0.1, -1.0, u.dtype)
        operator.update_links()
        with under(chosen):
            job.sweep(updates.heat_bath, u, 1, 6.0, over=u.grid.odd)
            total = operator.hop_add(wilson.EVEN, psi, psi, 0.1, psi)
        return total, u.to_numpy().tobytes(), psi.to_numpy().tobytes()

    assert run(Tactics()) == run(STRANDED)
    staples = found[-2][0].strands
    assert len(staples) == 2 * 3 and max(map(len, staples)) <= 2 * 36 + 6  # a row each


def test_strands_spare_a_hop_a_third_of_its_spills(monkeypatch):
    if tactics.native.vector_registers() > 16:
        pytest.skip("this processor has registers to spare")
    launches, load = [], launch.CpuLaunch._load
    monkeypatch.setattr(launch.CpuLaunch, "_load", lambda x, y: launches.append(x) or load(x, y))
    spills = []
    for chosen in Tactics(0), Tactics(0, splits=True, strands=True):
        u = links.hot(job := canopy.Job(engine="compiled"), (8, 8, 8, 8), "double")
        psi, out = (u.grid.field((4, 3), u.dtype) for _ in range(2))
        with under(chosen):
            job.sweep(wilson.hop, u, psi, out, over=u.grid.even)
        text = launches[-1].code.variant(launches[-1].tactics).assembly()
        spills.append(len(re.findall(r"mova\w+\s+%[xy]mm\d+, \d*\(%rsp\)", text)))
    assert 0 < spills[1] < spills[0] * 2 / 3


async def rows(site, out, other, u, steps):
    """Both fields get some values twice, a negative, a constant and a bare load."""
    near = await site.gather(u, steps)
    x = (near[0].reshape(2, 3) @ near[1].reshape(3, 2) @ near[2].reshape(2, 3)).ravel()
    site.write(out, [x[0], -x[0], 1.5, near[1, 2], x[4], x[5]])
    site.write(other, await site.read(other) * x[::-1] + x)
    return x @ x


@pytest.mark.parametrize(
    ("shape", "boundary", "dtype"),
    [((16, 24), "periodic", "float64"), ((13, 7), "open", "float32"), ((8, 64), "open", "float64")],
)
def test_early_stores_and_unshuffled_reads_agree_with_the_actors(
    shape, boundary, dtype, found, short_strands, early
):
    def run(engine, chosen):
        job = canopy.Job(engine=engine, nodes=2)
        grid = job.grid(shape, boundary)
        out, other, u = (grid.from_numpy(n * noise((*shape, 6), dtype)) for n in (1, 2, 3))
        inner = grid.subset(lambda x, y: (x > 0) & (x < shape[0] - 1) & ((x + y * y) % 3 > 0))
        seen = []
        with under(chosen):
            for over in inner, grid:  # the same code must not serve both
                for steps in [(1, 0), (-1, 0), (0, 1)], [(0, -1), (1, 0), (0, 1)]:
                    seen += [job.sweep(rows, out, other, u, steps, over=over)]
                    seen += [*out.to_numpy().flat, *other.to_numpy().flat]
        return np.array(seen)

    stranded = run("compiled", STRANDED)
    assert max(sum(len(x.strands) for x in segments) for segments in found) > 2
    assert early and all(len(x) == 5 for x in early)  # x[0] serves twice, and `other` is read
    assert stranded.tobytes() == run("compiled", Tactics()).tobytes()
    np.testing.assert_allclose(
        stranded, run("actors", STRANDED), rtol=2e-2 if dtype == "float32" else 1e-8, atol=1e-3
    )


def test_a_failure_leaves_a_field_that_has_had_early_stores_as_it_was(short_strands, early):
    async def task(site, out, u, bad):
        value = await site.read(u, (1,))
        site.write(out, np.outer(value, value) @ value + 1 / (site.index - bad))

    grid = (job := canopy.Job(engine="compiled")).grid(70)
    u, out = (grid.from_numpy(noise((70, 4), float)) for _ in range(2))
    for over in grid, grid.odd:
        with under(STRANDED), pytest.raises(ZeroDivisionError):
            job.sweep(task, out, u, 41, over=over)
        assert (out.to_numpy() == u.to_numpy()).all() and early[-1]


async def reads_what_it_replaces(site, out, u):
    old, x = await site.read(out), await site.read(u)
    for _ in range(2):
        x = x * x[::-1] + 1
    site.write(out, x)
    return old.sum()


async def narrows(site, out, u):
    """Its vectors are half of those in which `out` lies."""
    x = await site.read(u)
    for _ in range(2):
        x = x * x[::-1] + 1
    site.write(out, x.astype(np.float32))
    return x[0] * x[1] * x[2]


@pytest.mark.parametrize(
    ("task", "dtype"), [(reads_what_it_replaces, float), (narrows, np.float32)]
)
def test_stores_wait_for_the_end_where_they_must(task, dtype, short_strands, early):
    seen = []
    for engine in ("compiled", "actors"):
        grid = (job := canopy.Job(engine=engine)).grid((8, 16))
        out, u = (grid.from_numpy(noise((8, 16, 4), x) + n) for n, x in enumerate((dtype, float)))
        with under(STRANDED):
            seen.append([job.sweep(task, out, u), *out.to_numpy().flat])
    np.testing.assert_allclose(*seen, rtol=1e-6)
    assert early and not any(early)


def test_offsets_that_are_parameters_share_a_few_variants(short_strands, variants):
    async def along(site, out, u, steps):
        x = await site.read(u)
        for y in await site.gather(u, steps):
            x = x @ y
        site.write(out, x)

    grid = (job := canopy.Job(engine="compiled")).grid((4, 4, 8, 8))
    values, out = noise((*grid.shape, 2, 2), float), grid.field((2, 2))
    u, rng = grid.from_numpy(values), np.random.default_rng(0)
    for _ in range(24):
        steps = [
            *map(tuple, rng.permutation(np.r_[np.eye(4), -np.eye(4)].astype(int))[:5].tolist())
        ]
        with under(STRANDED):
            job.sweep(along, out, u, steps)
        factors = [np.roll(values, np.negative(x), (0, 1, 2, 3)) for x in steps]
        np.testing.assert_allclose(
            out.to_numpy(), functools.reduce(np.matmul, factors, values), atol=1e-11
        )
    assert any(x.unshuffled for x in variants) and len(variants) <= 1 + 3  # the first had constants


def test_a_piece_that_cannot_be_cut_is_not_ordered(found):
    async def task(site, out, u):
        x = await site.read(u)
        y = x[0] * x[1] * np.linspace(1, 2, 400) + (x[2] + x[3])
        site.write(out, y / y.sum())

    grid = (job := canopy.Job(engine="compiled")).grid(16)
    with under(STRANDED):
        job.sweep(task, grid.field(400), grid.from_numpy(noise((16, 4), float)))
    assert sum(len(strand) for x in found[0] for strand in x.strands) < 400


def test_each_kernel_of_a_wavefront_gets_strands_for_its_own_tables(found, variants, monkeypatch):
    monkeypatch.setattr("canopy.job.wavefront.FEWEST_BYTES", 1)
    monkeypatch.setattr("canopy.backends.cpu.wavefront.tactics_together", lambda *_: [STRANDED])
    results = []
    for is_fused in (False, True):
        u = links.hot(job := canopy.Job(engine="compiled"), (4, 4, 4, 8), "double")
        operator = wilson.Wilson(job, u, 0.1)
        psi, out = u.grid.from_numpy(noise((*u.grid.shape, 4, 3), u.dtype)), operator.spinor()
        with under(Tactics()):
            for _ in range(3):
                with job.wavefront() if is_fused else contextlib.nullcontext():
                    operator.hop(wilson.EVEN, out, psi)
                    operator.hop_add(wilson.ODD, psi, psi, 0.01, out)
        results.append(psi.to_numpy().tobytes())
        assert bool(found) == is_fused
    assert results[0] == results[1]
    assert variants and all(x.unshuffled for x in variants)  # no sub-box cuts the first axis


def test_random_tasks_agree_with_the_actors_in_the_shortest_strands(found, short_strands):
    with under(STRANDED):
        for seed in range(8000, 8030):
            try_one(seed)
    assert sum(any(x.strands for x in segments) for segments in found) > 10
