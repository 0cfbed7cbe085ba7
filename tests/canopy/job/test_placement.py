import types

import numpy as np
import pytest

import canopy
from canopy import collectives
from canopy.job.job import runner_of
from tests.canopy.common import copy, counts, numbered, value

TOPOLOGIES = ["acpmaps", "delta", "qcdoc", "qpace", "infiniband-hdr"]


def ring(placement, machine="qcdoc", nodes=64, **options):
    job = canopy.Job(machine=machine, nodes=nodes, placement=placement, **options)
    u, _ = numbered(job.grid(4 * nodes), (64,))
    job.sweep(copy, u, u, (1,))
    return job, u


async def smooth(site, u):
    site.write(u, (await site.gather(u, site.grid.neighbors)).sum(axis=0))


def halo(placement, machine):
    job = canopy.Job(machine=machine, nodes=256, placement=placement)
    u, _ = numbered(job.grid((64, 64)), (64,))
    job.sweep(smooth, u)
    return job, u


@pytest.mark.parametrize("machine", TOPOLOGIES)
def test_a_random_one_costs_time_and_changes_no_count_or_value(machine):
    (near, u), (far, v) = (halo(x, machine) for x in (None, "random"))
    assert counts(near) == counts(far)
    np.testing.assert_array_equal(u.to_numpy(), v.to_numpy())
    assert far.report().emulated_seconds > near.report().emulated_seconds
    assert (near.report().placement, far.report().placement) == ("default", "random")
    assert "placement random" in str(far.report()) and "placement" not in str(near.report())


def test_a_random_one_follows_from_the_seed_and_uses_up_no_draw():
    jobs = [ring("random", seed=seed)[0] for seed in (1, 1, 2)]
    first, again, other = (runner_of(job).ledger.floorplan((64,)).place.tolist() for job in jobs)
    assert first == again != other and sorted(first) == list(range(64))
    assert jobs[0].random() == canopy.Job(seed=1).random()


def test_an_array_is_copied_and_linear_is_the_one_that_counts_up():
    places = np.arange(64)
    job, _ = ring(places)
    places[:] = 0
    assert job.placement.tolist() == list(range(64)) and not job.placement.flags.writeable
    assert (job.report().placement, ring("linear")[0].placement) == ("array", "linear")
    assert job.report().time == ring("linear")[0].report().time
    assert ring("default")[0].report().time == ring(None)[0].report().time


@pytest.mark.parametrize("algorithm", ["auto", "tree"])
def test_global_sums_and_collectives_go_between_the_places(algorithm):
    def seconds(placement):
        job = canopy.Job(nodes=2, placement=placement)
        with job.phase("sum"):
            job.sweep(value, job.grid(2).field())
        with job.phase("barrier"):
            collectives.barrier(job, algorithm=algorithm)
        return np.array([x.time.collectives for x in job.report().phases.values()])

    assert (seconds([0, 600]) > seconds([0, 2])).all()


def test_a_bill_is_timed_again_at_its_places():
    job, u = ring("random")
    ledger, seen = runner_of(job).ledger, []
    ledger.observer = types.SimpleNamespace(note=lambda *x: seen.append(x))
    job.sweep(copy, u, u, (1,))
    _, schedule, bill, _ = seen[0]
    assert ledger.retimed(schedule, bill).timeline.end.max() == pytest.approx(bill.timing.seconds)


@pytest.mark.parametrize(
    ("placement", "message"),
    [
        ("snake", "not 'snake'"),
        (3, "not 3"),
        ([0, 1, 2], r"4 nodes, in the shape \(4,\)"),
        ([[0, 1], [2, 3]], r"has the shape \(2, 2\)"),
        ([[0], [1, 2]], "makes no array"),
        ([0.0, 1, 2, 3], "whole numbers"),
        ([0, 1, 2, -1], "node 3 at place -1"),
        ([0, 612, 2, 3], "places 0 to 611"),
        ([0, 1, 2, 1], "both node 1 and node 3 at place 1"),
    ],
)
def test_a_bad_one_is_refused(placement, message):
    with pytest.raises(canopy.CanopyError, match=message):
        canopy.Job(nodes=4, placement=placement)
