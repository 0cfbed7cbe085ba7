"""Machines that are so slow that their times hardly fit in a float."""

import re

import numpy as np
import pytest

import canopy
from canopy import collectives
from canopy.base.hardware import refusing_overflow

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


async def relax(site, u):
    site.write(u, (await site.gather(u, site.grid.neighbors)).sum() / 4)


def sweep(job):
    job.sweep(relax, job.grid((16, 16)).field())


def many_sweeps(job):
    u = job.grid((16, 16)).field()
    for _ in range(100):
        job.sweep(relax, u)


def global_sum(job):
    job.grid(16).field().sum()


def all_reduce(job):
    grid = job.grid(8 * 4096)
    terms, total = (grid.field(dtype=np.float32) for _ in range(2))
    collectives.all_reduce(job, terms, total, algorithm="mpi")


def seconds(name, settings, work):
    with canopy.Job(machine=canopy.Machine.load(name).with_settings(settings), nodes=8) as job:
        work(job)
        return job.report().emulated_seconds


@pytest.mark.parametrize(
    ("name", "key", "value", "work"),
    [
        ("acpmaps", "transfers.overhead", 1.7e308, sweep),
        ("acpmaps", "node.flop_rate", 5e-324, sweep),
        ("qs20", "torus.on_chip.bandwidth", 5e-324, sweep),
        ("ideal", "node.flop_rate", 1e-305, many_sweeps),
        ("acpmaps", "transfers.overhead", 1.7e308, global_sum),
        ("archer2", "collectives.shared_memory.range1.latency", 1.7e308, global_sum),
        ("fugaku", "collectives.all_reduce_step", 1e300, all_reduce),
        ("fugaku", "torus.link.bandwidth", 5e-324, all_reduce),
    ],
)
def test_the_error_names_the_value_that_makes_a_time_overflow(name, key, value, work):
    with pytest.raises(canopy.CanopyError, match=re.escape(f"float, as {key} is {value}")):
        seconds(name, {key: value}, work)


def test_a_huge_rate_and_a_tiny_time_are_not_blamed():
    settings = {"crossbar.bus.bandwidth": 1.7e308, "node.thread_switch": 5e-324}
    with pytest.raises(canopy.CanopyError, match=r"as node\.flop_rate is"):
        seconds("acpmaps", settings | {"node.flop_rate": 1e-307}, sweep)


def test_a_time_that_fits_is_given():
    usual, slow = (seconds("ideal", {"node.flop_rate": x}, sweep) for x in (1, 1e-305))
    assert slow == pytest.approx(1e305 * usual)


def test_a_sound_machine_is_not_blamed_for_another_overflow():
    with pytest.raises(OverflowError), refusing_overflow(canopy.Machine.load("fugaku")):
        float(10**400)


def test_numpy_still_warns_on_a_sound_machine():
    machine = canopy.Machine.load("fugaku")
    with pytest.warns(RuntimeWarning, match="invalid value"), refusing_overflow(machine):
        np.float64(0) / 0
