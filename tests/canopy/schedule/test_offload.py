import numpy as np
import pytest

import canopy
from programs.qcd.wilson import GAMMA, ONE, hop
from tests.canopy.common import model_figures, noise

WAYS = [{"engine": "compiled"}, {"engine": "actors"}, {"predict": True}]


async def with_whole_projectors(site, links, psi, out):
    """It says nothing of half spinors, and reads a link and a spinor one after the other."""
    total = 0
    for mu, step in enumerate(site.grid.axes):
        for sign in (1, -1):
            link = await site.read(links[mu], None if sign > 0 else -step)
            spinor = (ONE - sign * GAMMA[mu]) / 2 @ await site.read(psi, sign * step)
            phase = -1 if mu == 3 and site.coords[3] == (3 if sign > 0 else 0) else 1
            total += phase * ((link if sign > 0 else link.conj().T) @ spinor.T).T
    site.write(out, total)


async def by_coordinates(site, links, psi, out):
    """The spinor is the left factor, a link shares its `at`, and the sum is cast and divided."""
    total = 0
    for mu, step in enumerate(site.grid.axes):
        ahead, behind = site.coords + step, site.coords - step
        spinor = (ONE - GAMMA[mu]) @ await site.read(psi, at=ahead)
        total += spinor @ (await site.read(links[mu])).T
        spinor = (ONE + GAMMA[mu]) @ await site.read(psi, at=behind)
        total += spinor @ (await site.read(links[mu], at=behind)).conj()
    site.write(out, (total.real / 3 + 1j * total.imag).astype(np.complex64))


def hopped(task, dtype, **options):
    job = canopy.Job(nodes=(2, 2, 1, 2), **options)
    grid = job.grid((4, 4, 2, 4))
    links, psi = (grid.from_numpy(noise(grid.shape + x, dtype)) for x in [(4, 3, 3), (4, 3)])
    job.sweep(task, links, psi, out := grid.field((4, 3), dtype))
    return job.report(), None if job.predict else out.to_numpy().tobytes()


@pytest.mark.parametrize("options", WAYS, ids=str)
@pytest.mark.parametrize(("task", "dtype"), [(hop, "c8"), (with_whole_projectors, "c16")])
def test_a_hopping_term_moves_twelve_reals_for_each_face_site_and_direction(task, dtype, options):
    (plain, before), (report, after) = (
        hopped(task, dtype, coalescing=x, **options) for x in (None, "offload")
    )
    faces, real = 8 * 6 * 8, np.dtype(dtype).itemsize // 2  # nodes, cut directions, sites
    assert (report.blocks, report.bytes) == (faces, faces * 12 * real)
    assert plain.bytes == faces * (24 + 42) // 2 * real
    assert (report.remote_reads, report.flops, after) == (plain.remote_reads, plain.flops, before)
    assert report.emulated_seconds < plain.emulated_seconds
    assert not any("offload" in note for note in report.notes)


def test_a_hopping_term_in_another_style_moves_twelve_reals_too():
    report, _ = hopped(by_coordinates, "c16", coalescing="offload", predict=True)
    assert report.bytes == 8 * 6 * 8 * 12 * 8


def test_no_bit_shows_whether_addresses_from_a_field_have_been_planned():
    async def twins(site, vectors, where, out):
        a, b, c, d = await site.read(vectors, at=await site.read(where))
        site.write(out, [(a - b) * c + d, (b - a) * c + site.index])

    found = set()
    for coalescing, sweeps in (None, 4), ("offload", 1):  # the default plans its fourth sweep
        job = canopy.Job(nodes=2, coalescing=coalescing, engine="compiled")
        grid = job.grid(64)
        vectors, where = grid.from_numpy(noise((64, 4))), grid.from_numpy(np.arange(64)[::-1])
        out = grid.field(2)
        for _ in range(sweeps):
            job.sweep(twins, vectors, where, out)
            found.add(out.to_numpy().tobytes())
    assert len(found) == 1


async def norms(site, vectors, out, scale):
    around = await site.gather(vectors, site.grid.neighbors)
    site.write(out, sum(np.exp(-scale * (x @ x)) for x in around))


async def sometimes(site, vectors, out, scale):
    if site.index % 3:
        site.write(out, (await site.read(vectors, (1,))).max())


async def one_element(site, vectors, out, scale):
    site.write(out, (await site.read(vectors, at=site.index * 5))[1] + site.index)


async def a_verdict(site, vectors, out, scale):
    site.write(out, site.index if (await site.read(vectors, (-1,))).sum() > scale else 0)


async def an_eigenvalue(site, vectors, out, scale):
    site.write(out, np.linalg.eigvalsh((await site.read(vectors, (1,))).reshape(2, 2))[0])


async def needs_the_reader(site, vectors, out, scale):
    site.write(out, await site.read(vectors, (1,)) @ await site.read(vectors))


async def draws(site, vectors, out, scale):
    site.write(out, (await site.read(vectors, (1,)) * site.random(4)).sum())


async def only_at_home(site, vectors, out, scale):
    whole = await site.read(vectors, (1,)) @ await site.read(vectors)
    site.write(out, whole + (await site.read(vectors, at=site.index // 5 * 5)).sum())


async def in_a_loop(site, vectors, out, scale):
    for step in range(site.index):
        site.add(out, (await site.read(vectors, at=step)).sum())


@pytest.mark.parametrize(
    ("task", "nbytes", "reason"),
    [
        (norms, 8, None),
        (sometimes, 8, None),
        (one_element, 8, None),
        (a_verdict, 1, None),
        (an_eigenvalue, 9, None),  # with whether NumPy would raise
        (needs_the_reader, 32, "is smaller"),
        (draws, 32, "is smaller"),
        (in_a_loop, 32, "a loop"),
        (only_at_home, 32, "not among the remote"),
    ],
)
def test_the_owner_sends_the_least_that_will_do_or_the_report_says_why(task, nbytes, reason):
    figures = []
    for options in WAYS:
        job = canopy.Job(nodes=3, coalescing="offload", **options)
        job.sweep(task, (grid := job.grid(15)).field(4), grid.field(), 0.5)
        report = job.report()
        assert report.bytes == nbytes * report.remote_reads > 0
        notes = [x for x in report.notes if x.startswith("offload did not apply to ")]
        assert [reason in x for x in notes] == [True] * (reason is not None)
        figures.append(model_figures(job))
    assert figures[0] == figures[1] == figures[2]


def test_a_task_with_no_trace_moves_whole_values():
    seen = []

    async def spy(site, vectors):
        seen.append((await site.read(vectors, (1,))).sum())

    job = canopy.Job(nodes=3, coalescing="offload")
    job.sweep(spy, job.grid(15).field(4))
    assert job.report().bytes == 3 * 32
    assert any("offload did not apply to spy: it has no trace" in x for x in job.report().notes)


def test_the_owner_pays_for_what_it_works_out():
    async def from_the_first(site, vectors):
        x = await site.read(vectors, at=0)
        return x @ x

    busy = []
    for coalescing in (None, "offload"):
        job = canopy.Job(nodes=4, coalescing=coalescing)
        recording = canopy.study.record(job)
        job.sweep(from_the_first, job.grid(8).field(50))
        loads = {x["resource"]: x["load"] for x in recording.to_dict()["load"]}
        busy.append(
            [loads.get(f"processor {n}", 0) * job.report().emulated_seconds for n in (0, 1)]
        )
    assert busy[1] == pytest.approx([4 * busy[0][0], 0])
