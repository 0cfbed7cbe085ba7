import itertools
import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import canopy
from canopy import CanopyError, collectives
from tests.canopy import oracle
from tests.canopy.common import (
    THREADS,
    boundaries,
    counts,
    lattices,
    model_figures,
    noise,
    offsets,
    record_schedules,
    threading,
    value,
)
from tests.canopy.ranks import owned_scenarios, scenarios

ENGINES = [{"engine": "actors"}, {"engine": "compiled"}, {"predict": True}]


def place(owners, coords, boundary):
    """The oracle's view of a double at a position."""
    for x, extent, kind in zip(coords, owners.shape, boundary, strict=True):
        if kind == "open" and not 0 <= x < extent:
            return oracle.Place(None, 8)
    return oracle.Place(int(owners[tuple(np.mod(coords, owners.shape))]), 8)


def assert_as_the_oracle(schedule, owners, chosen, nodes, threads, script):
    for node in range(nodes):
        scripts = [script(tuple(x)) for x in np.argwhere((owners == node) & chosen)]
        assert oracle.rounds_of(schedule, node) == oracle.transfers(node, scripts, threads)


async def reach_out(site, u, w, far, steps, to_far):
    near = await site.gather(u, steps)
    site.add(w, near.sum() + await site.read(far, to_far), steps[0])


@settings(max_examples=25)
@given(lattices(), THREADS, st.integers(0, 99), st.data())
def test_offsets_and_maps_make_the_oracles_transfers(lattice, threads, seed, data):
    (shape, layout), rng = lattice, np.random.default_rng(seed)
    boundary, nodes = data.draw(boundaries(len(shape))), math.prod(layout)
    steps = [data.draw(offsets(len(shape))) for _ in range(2)]
    owners, far_owners = rng.integers(nodes, size=shape), rng.integers(nodes, size=7)
    targets = rng.integers(-1, 8, (*shape, 1)) if seed % 2 else np.indices(shape)[0][..., None]
    chosen = rng.random(shape) < rng.choice([0.6, 1])

    def script(x):
        near = [place(owners, np.add(x, step), boundary) for step in steps]
        far = [place(far_owners, targets[x], ["open"])]
        return [("read", near), ("read", far), ("write", near[:1])]

    for options in ENGINES:
        job = canopy.Job(nodes=layout, **threading(threads), **options)
        grid, line = (
            job.grid(shape, boundary, owners=owners),
            job.grid(7, "open", owners=far_owners),
        )
        schedules, over = record_schedules(job), grid if chosen.all() else grid.subset(chosen)
        fields = grid.field(), grid.field(), line.field()
        job.sweep(reach_out, *fields, steps, grid.map(line, targets), over=over)
        assert_as_the_oracle(schedules[0], owners, chosen, nodes, threads, script)


async def walk(site, link, trips, marks):
    here = site.index
    for _ in range(await site.read(trips)):
        here = await site.read(link, at=here)
    site.add(marks, 1.0, at=here)


@pytest.mark.parametrize("threads", [None, 3, 512])
def test_loops_of_reads_make_the_oracles_transfers(engine, threads):
    rng = np.random.default_rng(1)
    owners, mark_owners = rng.choice([0, 1, 3, 4], (2, 60))
    link, trips = rng.integers(60, size=60), rng.integers(5, size=60)

    def script(x):
        path = [*itertools.accumulate(range(trips[x]), lambda at, _: link[at], initial=x[0])]
        reads = [("read", [oracle.Place(owners[at], 8)]) for at in path[:-1]]
        return [*reads, ("write", [oracle.Place(mark_owners[path[-1]], 8)])]

    job = canopy.Job(nodes=5, engine=engine, **threading(threads))
    grid, schedules = job.grid(60, owners=owners), record_schedules(job)
    marks = job.grid(60, owners=mark_owners).field()
    job.sweep(walk, grid.from_numpy(link), grid.from_numpy(trips), marks)
    assert_as_the_oracle(schedules[0], owners, True, 5, threads, script)


@pytest.mark.parametrize("scenario", owned_scenarios.SCENARIOS)
def test_owners_change_no_value_and_the_engines_agree(scenario):
    found = {}
    for setting in ("compiled", "actors"):
        found[setting] = owned_scenarios.findings(scenario, setting, "random", nodes=4)
        in_blocks = owned_scenarios.findings(scenario, setting, "block", nodes=4)
        np.testing.assert_equal(found[setting]["values"], in_blocks["values"])
        assert found[setting]["schedules"] != in_blocks["schedules"]
    if scenario is not scenarios.red_black:  # which gives the actors fewer sites
        assert found["compiled"]["schedules"] == found["actors"]["schedules"]


def test_a_wavefront_gives_the_values_and_counts_of_separate_sweeps():
    found = []
    for is_fused in (False, True):
        job = canopy.Job(nodes=4, engine="compiled")
        u = job.grid((32, 16), owners="cyclic").from_numpy(noise((32, 16)))
        with job.wavefront() if is_fused else job.phase("plain"):
            for _ in range(3):
                job.sweep(scenarios.smooth, u)
        found.append((u.to_numpy(), counts(job)))
    np.testing.assert_equal(*found)
    assert found[0][1][0] == 3 * 2 * 32 * 16


def shift_figures(owners, nodes=None):
    job = canopy.Job(nodes=6)
    job.sweep(value, job.grid((5, 9), nodes=nodes, owners=owners).field(), (1, 1))
    return model_figures(job)


def test_the_three_forms_agree():
    array = np.arange(45).reshape(5, 9) % 6
    forms = [array.astype(np.uint8), array.tolist(), lambda x, y: (9 * x + y) % 6, "cyclic"]
    assert all(shift_figures(x) == shift_figures(array) != shift_figures(None) for x in forms)
    assert shift_figures("cyclic", nodes=4) == shift_figures(np.arange(45).reshape(5, 9) % 4, 4)


def test_owners_that_are_the_blocks_give_the_blocks_figures():
    for owners in ("block", lambda x, y: x * 2 // 5 * 3 + y // 3):
        assert shift_figures(owners, (2, 3)) == shift_figures(None, (2, 3))


def test_the_array_is_copied():
    job, owners = canopy.Job(nodes=2), np.array([0, 1, 0, 1], np.int8)
    u = job.grid(4, owners=owners).field()
    owners[:] = 0
    job.sweep(value, u, (1,))
    assert job.report().remote_reads == 4


@pytest.mark.parametrize("nodes", [128, 129, 300])
def test_the_last_of_many_nodes_owns_its_sites(nodes):
    job = canopy.Job(nodes=nodes)
    schedules = record_schedules(job)
    job.sweep(value, job.grid(2, owners=[nodes - 1, 0]).field(), (1,))
    assert schedules[0]["peer"] == [nodes - 1, 0]


@pytest.mark.parametrize(
    "owners, message",
    [
        ([[0, 1, 2], [3, 4, 0]], "gives site (1, 1) to node 4, but the grid's nodes are 0 to 3."),
        (lambda x, y: x - y, "gives site (0, 1) to node -1"),
        (np.full((2, 3), 256), "to node 256"),
        (np.zeros((2, 3)), "must be integer, not float64"),
        (lambda x, y: x > 0, "must be integer, not bool"),
        (np.zeros(6, int), "has shape (6,), but it must have the grid's, (2, 3)"),
        (2, "has shape ()"),
        (lambda x, y: x[0], "has shape (3,)"),
        ([[0, 1, 2], [0]], "is ragged"),
        ("round-robin", "not 'round-robin'"),
        ("metis", "canopy.partition(matrix, job.nodes)"),
    ],
)
def test_bad_owners_are_refused(owners, message):
    with pytest.raises(CanopyError, match=re.escape(message)):
        canopy.Job(nodes=4).grid((2, 3), owners=owners)


def test_owners_must_be_among_the_grids_own_nodes():
    with pytest.raises(CanopyError, match="only node is 0"):
        canopy.Job(nodes=4).grid(2, nodes=1, owners=[0, 1])


def test_a_table_that_cannot_fit_is_refused_at_once():
    job = canopy.Job(nodes=4, predict=True)
    with pytest.raises(CanopyError, match="The table of owners would need"):
        job.grid((1 << 22, 1 << 22), owners="cyclic")


@pytest.mark.parametrize("predict", [False, True])
def test_redistribution_sends_each_pair_of_nodes_its_sites(predict):
    before, after = np.random.default_rng(2).integers(5, size=(2, 6, 4))
    job = canopy.Job(nodes=5, predict=predict)
    source, target = (job.grid((6, 4), owners=x).field(3) for x in (before, after))
    schedules = record_schedules(job)
    collectives.all_to_all(job, source, target, algorithm="direct")
    sent = np.zeros((5, 5))
    for schedule, node in itertools.product(schedules, range(5)):
        for transfers in oracle.rounds_of(schedule, node):
            for peer, _, nbytes, _ in transfers.elements():
                sent[node, peer] += nbytes
    for node, peer in np.ndindex(5, 5):
        assert sent[node, peer] == 24 * np.sum((before == node) & (after == peer) & (node != peer))


@pytest.mark.parametrize("name", ["broadcast", "all_gather", "all_reduce"])
def test_collectives_of_equal_blocks_refuse_owners(name):
    job = canopy.Job(nodes=2)
    dealt, blocks = job.grid(4, owners="cyclic").field(), job.grid(4).field()
    target = blocks.grid.field(2 if name == "all_gather" else ())
    for fields in ((dealt, target), (blocks, dealt)):
        with pytest.raises(CanopyError, match=r"(?s)needs equal blocks.*all_to_all"):
            getattr(collectives, name)(job, *fields)
    collectives.all_to_all(job, dealt, blocks)
    getattr(collectives, name)(job, blocks, target)
