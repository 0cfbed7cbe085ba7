"""Energy in reports, and the ideal machine."""

import numpy as np
import pytest

import canopy
from canopy import collectives, study

POWERED = canopy.Machine.load("acpmaps").with_settings({"power.busy": 30, "power.idle": 10})


async def smooth(site, u):
    mean = (await site.gather(u, site.grid.neighbors)).mean()
    site.write(u, mean)
    return mean


def main(job, *, side: int = 12):
    u = job.grid((side, side)).from_numpy(np.ones((side, side)))
    with job.phase("smoothing"):
        job.sweep(smooth, u)
    with job.phase("waiting"):
        collectives.barrier(job)


def report_of(machine, nodes=4, **options):
    with canopy.Job(machine=machine, nodes=nodes) as job:
        main(job, **options)
        return job.report()


def test_nodes_draw_one_power_while_they_work_and_another_otherwise():
    report = report_of(POWERED)
    for figures in report, report.tasks["smooth"], *report.phases.values():
        working = figures.time.compute + figures.time.switching
        expected = 4 * (10 * figures.emulated_seconds + 20 * working)
        assert figures.to_dict()["energy_joules"] == pytest.approx(expected) != 0
    assert repr(report).count("energy") == 3
    assert "modelled energy" in repr(study.compare(main, machine=POWERED, nodes=4))


def test_a_machine_that_gives_no_power_gets_no_energy():
    report = report_of("acpmaps")
    for figures in report, report.tasks["smooth"], report.phases["waiting"]:
        assert figures.to_dict()["energy_joules"] is None
    assert "energy" not in repr(report)


@pytest.mark.parametrize("nodes", [1, 4, 9, 144])
def test_the_ideal_machine_loses_nothing_on_an_even_split(nodes):
    report = report_of("ideal", nodes)
    assert report.efficiency == pytest.approx(1, abs=1e-12)
    assert report.emulated_seconds == pytest.approx(report.flops / nodes / 1e9)


def test_the_ideal_machine_waits_for_the_fullest_node():
    assert report_of("ideal", (5, 1)).efficiency == pytest.approx(12 / 5 / 3)


def test_an_all_reduce_is_free_on_the_ideal_machine():
    with canopy.Job(machine="ideal", nodes=8) as job:
        blocks = job.grid(64).field()
        collectives.all_reduce(job, blocks, blocks)
        assert job.report().emulated_seconds == 0
