import json

import attrs
import numpy as np
import pytest

import canopy
from tests.canopy.common import copy, model_figures
from tests.canopy.job import limited

MACHINES = ["acpmaps", "delta", "fugaku", "infiniband-hdr", "qcdoc"]


def report_of(program, machine="acpmaps", *args, **options):
    job = canopy.Job(machine=machine, nodes=16, **options)
    program(job, *args)
    return job.report()


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize(
    ("program", "options", "kind", "words"),
    [
        (limited.heavy_hub, {}, "straggler", "node 5 is busy 1"),
        (limited.reading_hub, {}, "straggler", "chain of 1,874 dependent reads"),
        (limited.reading_hub, {"multithreading": False}, "straggler", "node 5"),
        (limited.hot_spot, {}, "resource", "queueing"),
        (limited.wide_halo, {"predict": True}, "resource", "the busiest is"),
        (limited.chase, {}, "chain", "dependent reads"),
        (limited.thin_slabs, {"multithreading": False}, "overheads", "4,096, at a degree of 1.0"),
        (limited.arithmetic, {}, "compute", "computing"),
        (limited.sums, {}, "collectives", "3 calls"),
    ],
)
def test_a_program_that_is_built_to_have_a_limit_has_it(machine, program, options, kind, words):
    report = report_of(program, machine, **options)
    limit = report.limit
    assert limit.kind == kind and limit.share > 0.5 and words in limit.sentence
    assert limit.sentence in " ".join(str(report).split())
    assert report.to_dict()["limit"]["sentence"] == report.tasks["task"].limit.sentence
    assert limit.node == 5 or kind != "straggler"
    assert sum(attrs.astuple(report.waiting)) == pytest.approx(report.time.waiting, abs=1e-12)


@pytest.mark.parametrize(
    ("program", "machine", "options", "name"),
    [
        (limited.hot_spot, "infiniband-hdr", {}, "port out of node 7"),
        (limited.hot_spot, "delta", {"multithreading": False}, "node 7, serving the others"),
        (limited.hot_spot, "qs20", {}, "main memory"),
        (limited.thin_slabs, "qs20", {"multithreading": False}, "overheads"),  # on two far nodes
    ],
)
def test_the_resource_is_named(program, machine, options, name):
    assert report_of(program, machine, **options).limit.name == name


def test_thread_switches_are_told_from_transfers():
    sentence = report_of(limited.thin_slabs).limit.sentence
    assert "thread switches (4,096 suspensions)" in sentence


@pytest.mark.parametrize(
    ("options", "words"),
    [({"multithreading": False}, "multithreading on"), ({"threads": 2}, "More")],
)
def test_more_coalescing_is_advised_where_it_helps(options, words):
    before, after = (report_of(limited.thin_slabs, "fugaku", **x) for x in (options, {}))
    assert words in before.limit.remedy and not after.limit.remedy
    assert after.emulated_seconds < before.emulated_seconds / 10


@pytest.mark.parametrize(
    ("program", "followed", "words"),
    [
        (limited.heavy_hub, ("cyclic",), "owners="),
        (limited.chase, (64, True), "owners="),
        (limited.loop_of_reads, (True,), "site.gather"),
    ],
)
def test_the_remedy_for_a_straggler_or_a_chain_works(program, followed, words):
    before, after = report_of(program), report_of(program, "acpmaps", *followed)
    assert words in before.limit.remedy
    assert after.emulated_seconds < before.emulated_seconds / 5


@pytest.mark.parametrize("machine", ["acpmaps", "fugaku", "qpace"])
def test_two_hops_are_advised_only_where_they_pay_and_can_be_had(machine):
    def report(nodes, coalescing=None):
        job = canopy.Job(machine=machine, nodes=nodes, engine="compiled", coalescing=coalescing)
        limited.scattered_adds(job)
        return job.report()

    before, after = report(64), report(64, "hops=2")
    assert "hops=2" in before.limit.remedy and after.emulated_seconds < before.emulated_seconds
    for other in after, report(16), report(64, lambda blocks: 0 * blocks.site):
        assert "hops" not in other.limit.remedy


def test_two_hops_are_not_advised_for_links_that_are_full_of_bytes():
    job = canopy.Job(machine="qcdoc", nodes=64)
    limited.scattered_adds(job)
    assert (job.report().limit.kind, job.report().limit.remedy) == ("resource", "")


def test_a_policy_is_blamed_for_its_own_work():
    async def task(site, out, u):
        site.write(out, await site.read(u, at=(site.index // 4096 + 1) % 16 * 4096))

    job = canopy.Job(machine="ideal", nodes=16, coalescing="distinct")
    grid = job.grid(16 * 4096)
    job.sweep(task, grid.field(), grid.field())
    assert "lookups and copies" in job.report().limit.sentence


def test_waiting_for_a_slower_node_is_apart_from_waiting_in_queues():
    hub, spot = report_of(limited.heavy_hub, "ideal"), report_of(limited.hot_spot)
    assert hub.waiting.network == 0
    assert hub.waiting.slower_node == pytest.approx(15 / 16 * (1.6 - 16e-9))
    assert hub.imbalance == pytest.approx(16e8 / (1e8 + 15))
    assert spot.waiting.network > 0.4 * spot.emulated_seconds and spot.imbalance < 1.1
    assert report_of(limited.hot_spot, "qs20").waiting.memory > 0


def test_a_straggler_that_moves_from_sweep_to_sweep_is_still_found():
    async def task(site, hub):
        site.work(1e6 * (site.index == hub))

    job = canopy.Job(machine="ideal", nodes=4)
    for hub in 0, 1, 2, 3, 2:
        with job.phase(f"at {hub}"):
            job.sweep(task, hub, over=job.grid(4))
    report = job.report()
    assert "takes 75% of the emulated time, with 30% for node 2, " in report.limit.sentence
    assert report.imbalance == pytest.approx(2 / (5 / 4))
    assert (report.phases["at 3"].limit.node, report.phases["at 3"].imbalance) == (3, 4)


def test_a_stragglers_ratio_is_the_imbalance_even_if_its_routes_are_slow():
    report = report_of(limited.reading_hub, coalescing="hops=2")
    assert f"busy {report.imbalance:.1f} times" in report.limit.sentence


def test_time_that_is_shared_by_queues_and_bytes_is_not_put_down_to_one():
    sentence = report_of(limited.wide_halo, predict=True).limit.sentence
    assert "queueing and moving bytes take" in sentence


@pytest.mark.parametrize(
    ("policy", "remedy"),
    [("buffer_bytes=16", "Transfers fill"), (lambda blocks: np.arange(len(blocks.batch)), "")],
)
def test_more_threads_are_not_advised_if_the_policy_bounds_the_transfers(policy, remedy):
    few, many = (
        report_of(limited.thin_slabs, "fugaku", coalescing=policy, threads=x) for x in (4, 64)
    )
    assert few.transfers == many.transfers and few.limit.remedy[:14] == remedy


def test_each_nodes_figures_add_up_to_the_totals():
    report = report_of(limited.reading_hub)
    nodes = report.by_node
    *parts, serving, transfers, payload = attrs.astuple(nodes, recurse=False)
    np.testing.assert_allclose(sum(parts), report.emulated_seconds)
    assert nodes.compute.mean() == pytest.approx(report.time.compute, rel=1e-5)
    assert serving.sum() == pytest.approx(4.5e-6 * report.transfers + 0.2e-6 * report.blocks)
    assert (transfers.sum(), payload.sum()) == (report.transfers, report.bytes)
    assert transfers[5] == (np.arange(2000) * 37 % 256 // 16 != 5).sum()
    assert report.to_dict()["by_node"]["transfers"] == transfers.tolist()


def test_transfers_are_counted_by_size_and_by_hops():
    machine = canopy.Machine.load("qcdoc").with_settings({"transfers.max_payload": 16})
    job = canopy.Job(machine=machine.with_settings({"torus.shape": [8]}), nodes=8)
    grid = job.grid(8)
    for numbers, step in (1, 1), (8, 3), (9, 3), (9, -1):
        job.sweep(copy, grid.field(numbers), grid.field(numbers), (step,))
    report = job.report()
    assert [tuple(x.values()) for x in report.transfer_sizes] == [(8, 8), (64, 8), (128, 16)]
    assert report.transfer_hops == [{"hops": 1, "transfers": 16}, {"hops": 3, "transfers": 16}]
    assert "up to 8 (25%), up to 64 (25%), up to 128 (50%)" in str(report)


@pytest.mark.parametrize("hops", [1, 2])
def test_a_transfer_with_only_a_part_of_a_block_has_its_hops_too(hops):
    job = canopy.Job(nodes=9, coalescing=f"buffer_bytes=16,hops={hops}")
    grid = job.grid(9)
    job.sweep(copy, grid.field(5), grid.field(5), (4,))
    report = job.report()
    assert sum(x["transfers"] for x in report.transfer_hops) == report.transfers > report.blocks


def test_the_engines_agree_to_the_bit_however_their_sweeps_are_grouped():
    def figures(engine):
        job = canopy.Job(nodes=3, engine=engine)
        u = job.grid(7).field()
        for step in range(70):
            job.sweep(copy, u, u, (1 + step % 3,))
        return model_figures(job)

    assert figures("actors") == figures("compiled")


def test_the_data_of_a_large_job_stays_small():
    job = canopy.Job(machine="ideal", nodes=10_000, predict=True)
    u = job.grid(10_000).field()
    job.sweep(copy, u, u, (1,))
    data = job.report().to_dict()
    assert len(json.dumps(data)) < 8000
    assert data["by_node"]["nodes_per_bin"] == 157 and set(data["by_node"]["bytes"]) == {8}


def test_a_job_with_no_sweeps_has_no_limit():
    report = canopy.Job(nodes=3).report()
    assert (report.limit.kind, report.imbalance, report.transfer_sizes) == ("none", 1, [])
    assert report.to_dict()["by_node"]["compute"] == [0, 0, 0]
