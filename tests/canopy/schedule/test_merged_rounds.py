import pytest

import canopy
from canopy import study


async def two_reads_and_a_write(site, u):
    near = await site.read(u, (1, 0))
    site.add(u, near + await site.read(u, (2, 0)), (-1, 0))


def main(job):
    job.sweep(two_reads_and_a_write, job.grid((16, 16), nodes=(4, 1)).field())


@pytest.mark.parametrize("predict", [False, True])
def test_each_node_sends_one_transfer_of_reads_and_one_of_writes(predict):
    job = canopy.Job(nodes=4, threads=3, merge_rounds=True, predict=predict)
    main(job)
    report = job.report()
    assert (report.remote_reads, report.remote_writes, report.transfers) == (4 * 48, 4 * 16, 4 * 2)


def test_the_actors_only_lift_the_limit_and_say_so():
    job = canopy.Job(nodes=4, threads=3, merge_rounds=True, engine="actors")
    main(job)
    assert job.report().transfers == 4 * 3
    assert "were not merged" in job.report().notes[0]


def test_without_multithreading_nothing_is_merged():
    found = study.compare(main, nodes=4, merge_rounds=True)
    assert (found.off.report.transfers, found.on.report.transfers) == (4 * 64, 4 * 2)
    assert "on, rounds merged" in repr(found)
