"""How a user names a coalescing, or writes one."""

import pickle
from unittest import mock

import numpy as np
import pytest

import canopy
from canopy.schedule.itemising import Itemiser
from tests.canopy.common import copy, model_figures, noise, record_schedules


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (None, "default"),
        ("", "default"),
        (" Distinct , hops = 2,", "distinct,hops=2"),
        ("buffer-bytes=64+keep", "keep,buffer_bytes=64"),
        ("overlap,offload,combine,keep,distinct,hops=1", "modern"),
        (canopy.Coalescing(combine=np.True_, hops=np.int8(3)), "combine,hops=3"),
    ],
)
def test_text_and_settings_mean_the_same(given, text):
    job = canopy.Job(coalescing=given)
    assert str(job.coalescing) == job.report().coalescing == text
    assert canopy.Job(coalescing=text).coalescing == job.coalescing


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ("distinkt", "Did you mean distinct"),
        ("hops", "takes a whole number"),
        ("hops=4", "1, 2 or 3"),
        ("hops=0", "at least 1"),
        ("hops=2,hops=3", "twice"),
        ("buffer_bytes=1.5", "takes a whole number"),
        ("buffer_bytes=0", "at least 1"),
        ("keep=no", "takes no value"),
        (["keep"], "text, a canopy.Coalescing or a function"),
        (canopy.Coalescing, "text, a canopy.Coalescing or a function"),
    ],
)
@pytest.mark.parametrize("multithreading", [True, False])
def test_a_slip_is_named(given, complaint, multithreading):
    with pytest.raises(canopy.CanopyError, match=complaint):
        canopy.Job(coalescing=given, multithreading=multithreading)


@pytest.mark.parametrize(
    "settings", [{"keep": "yes"}, {"hops": 2.0}, {"transfers": 3}, {"transfers": len, "hops": 2}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(canopy.CanopyError):
        canopy.Coalescing(**settings)


def in_pairs(blocks):
    return (np.arange(len(blocks.batch)) - np.searchsorted(blocks.batch, blocks.batch)) // 2


def odd_sites_first(blocks):
    return blocks.site % 2 == 0


def node_0_alone(blocks):
    return np.arange(len(blocks.node)) * (blocks.node == 0)


async def pull_and_push(site, u, v, where):
    site.add(v, await site.read(u, where), where)


@pytest.mark.parametrize("policy", [in_pairs, odd_sites_first])
@pytest.mark.parametrize("others", [{}, {"distinct": True, "combine": True, "buffer_bytes": 8}])
def test_the_engines_follow_a_users_policy_alike(policy, others):
    found = []
    for way in ({"engine": "compiled"}, {"engine": "actors"}, {"predict": True}):
        coalescing = canopy.Coalescing(transfers=policy, **others)
        job = canopy.Job(nodes=3, threads=7, coalescing=coalescing, **way)
        grid, schedules = job.grid(60), record_schedules(job)
        job.sweep(pull_and_push, grid.field(), grid.field(), grid.map(grid, noise((60, 1), int)))
        found.append((schedules, model_figures(job)))
    assert found[0] == found[1] == found[2]
    if policy is in_pairs:
        assert set(found[0][0][0]["blocks"]) == ({1} if others else {1, 2})


def test_a_users_policy_may_treat_the_nodes_of_a_stencil_differently():
    job = canopy.Job(nodes=(4, 1), coalescing=node_0_alone, predict=True)
    job.sweep(copy, (grid := job.grid((8, 5))).field(), grid.field(), (1, 0))
    assert job.report().transfers == 5 + 3


def test_a_few_nodes_stand_for_all_under_a_policy_that_does_not_look_at_them():
    found = []
    for way in ({"predict": True}, {"engine": "actors"}):
        job = canopy.Job(nodes=(4, 3), coalescing=in_pairs, **way)
        grid, schedules = job.grid((8, 15)), record_schedules(job)
        job.sweep(pull_and_push, grid.field(), grid.field(), (1, -2))
        found.append(schedules)
    assert found[0] == found[1]


def by_all_three(blocks):
    return (blocks.site // 2 + (blocks.node == 7) * in_pairs(blocks)) % 3 * (blocks.owner % 4)


@pytest.mark.parametrize("policy", [odd_sites_first, by_all_three, lambda x: x.site // 20])
@pytest.mark.parametrize(
    ("shape", "boundary", "others"),
    [((12, 18), "periodic", {}), ((17, 13), "open", {"keep": True, "combine": True})],
)
def test_nodes_that_get_one_answer_from_a_policy_are_timed_as_each_alone(
    policy, shape, boundary, others
):
    found = []
    for way in ({"predict": True}, {"engine": "actors"}):
        coalescing = canopy.Coalescing(transfers=policy, **others)
        job = canopy.Job(nodes=(4, 3), threads=5, coalescing=coalescing, **way)
        grid, schedules = job.grid(shape, boundary=boundary), record_schedules(job)
        u, v = grid.field(), grid.field()
        for over in grid, grid.odd, grid:
            job.sweep(pull_and_push, u, v, (1, -2), over=over)
        found.append((schedules, model_figures(job)))
    assert found[0] == found[1]


@pytest.mark.parametrize("policy", [in_pairs, lambda blocks: blocks.site % 2 + blocks.owner])
def test_blocks_can_be_sent_to_another_process(policy):
    def by_post(blocks):
        return policy(pickle.loads(pickle.dumps(blocks)))

    async def look_around(site, u):
        await site.gather(u, site.grid.neighbors)

    jobs = [canopy.Job(nodes=16, coalescing=x) for x in (policy, by_post)]
    for job in jobs:
        job.sweep(look_around, job.grid((32, 32)).field())
    assert jobs[0].report().transfers == jobs[1].report().transfers > 16 * 4


def test_a_policy_that_looks_at_sites_is_shown_each_block_but_few_nodes_are_played(monkeypatch):
    seen, play = set(), Itemiser.play

    def by_parity(blocks):
        seen.update(zip(blocks.node, blocks.owner, blocks.site, strict=True))
        return blocks.site % 2

    monkeypatch.setattr(Itemiser, "play", spy := mock.create_autospec(play, side_effect=play))
    job = canopy.Job(nodes=(8, 1), coalescing=by_parity, predict=True)
    job.sweep(copy, (grid := job.grid((16, 2))).field(), grid.field(), (1, 0))
    assert seen == {(n, (n + 1) % 8, 4 * n + 2 + y) for n in range(8) for y in range(2)}
    assert {node for call in spy.call_args_list for node in call.args[1]} == {0}


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        (lambda blocks: blocks.batch[1:], "loses 1 block: it was given"),
        (lambda blocks: [*blocks.batch, 0, 0], "invents 2 blocks"),
        (lambda blocks: -(blocks.site == 3).astype(int), "loses 1 block: .* site 3, between nodes"),
        (lambda blocks: blocks.batch / 2, "returns float64"),
        (lambda blocks: None, "returns NoneType"),
        (lambda blocks: [[0], [1, 2]], "returns list"),
    ],
)
def test_a_policy_that_loses_or_invents_a_block_changes_nothing(policy, complaint, engine):
    job = canopy.Job(nodes=3, coalescing=policy, engine=engine)
    u, out = (grid := job.grid(12)).from_numpy(np.ones(12)), grid.field()
    with pytest.raises(canopy.CanopyError, match=complaint):
        job.sweep(copy, u, out, (2,))
    assert not out.to_numpy().any()
    assert job.report().sweeps == 0
