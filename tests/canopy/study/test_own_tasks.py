"""A program's own tasks in a calibration, on clocks that give known times."""

import itertools
import time

import numpy as np
import pytest

import canopy
from canopy import cli, study
from canopy.backends.cpu.launch import CpuLaunch
from canopy.study.calibration.own_tasks import OwnTasks
from canopy.study.loading.program import Program
from machine import Machine

MACHINE = Machine.load("ideal").with_settings({"node.flop_rate": 1e6, "node.sweep_overhead": 1e-3})


async def scale(site, u):
    site.write(u, 3 * await site.read(u) + 1)


async def shift(site, u):
    site.write(u, await site.read(u, (1,)))


async def declare(site, u):
    site.work(600)
    await scale(site, u)


def main(job, *, size=100):
    grid = job.grid(size)
    u, wide = grid.field(), grid.field(2)
    with job.wavefront():
        for task, field in [(scale, u), (scale, wide), (shift, u)] * 2:
            job.sweep(task, field)
    job.sweep(declare, u)
    job.grid((size, 3)).field().sum(axis=0)


@pytest.fixture
def time_on(monkeypatch):
    """A kernel takes 6 µs for each number that it stores, and the Python around it 5 ms."""
    now, run, stalls = [0.0], CpuLaunch.run, itertools.count()

    def slowly(launch, inputs, *args):
        totals = run(launch, inputs, *args)
        launch.seconds = 6e-6 * launch.domain.size * inputs.storages[0].components
        now[0] += launch.seconds + 5e-3 + (next(stalls) == 2)
        return totals

    def on(machine):
        own = OwnTasks(Program.load(main), None, 1)
        with monkeypatch.context() as patch:
            patch.setattr("canopy.job.wavefront.FEWEST_BYTES", 0)
            patch.setattr(CpuLaunch, "run", slowly)
            patch.setattr(time, "perf_counter", lambda: now[0])
            return own.timed(machine, 1, 0)

    return on


@pytest.fixture
def timed(time_on):
    return time_on(MACHINE)


def test_the_kernel_gives_the_factor_and_the_rest_the_overhead_of_each_signature(timed):
    found = {name: (x.factor, x.overhead) for name, x in timed.spec.node.timed}
    expected = {"scale": (3, 4e-3), "scale-2": (3, 4e-3), "shift": (1, 4e-3)}
    assert list(found) == list(expected)
    np.testing.assert_allclose([*found.values()], [*expected.values()])
    origins = {x.key: x.origin for x in timed.parameters()}
    assert origins["node.timed.scale.factor"] == "fitted"
    assert origins["node.timed.shift.factor"] == "assumed"  # it has no arithmetic


@pytest.mark.parametrize("way", [{"predict": True}, {"engine": "actors"}, {"engine": "compiled"}])
def test_the_times_carry_over_to_another_lattice_and_the_report_says_so(timed, way):
    async def untimed(site, u):
        site.write(u, 3 * await site.read(u))

    job = canopy.Job(machine=timed, nodes=2, **way)
    for task in scale, untimed, declare:
        job.sweep(task, job.grid(500).field())
    report = job.report()
    assert report.tasks["scale"].emulated_seconds == pytest.approx(250 * 6e-6 + 5e-3)
    assert report.tasks["untimed"].emulated_seconds == pytest.approx(250 * 1e-6 + 1e-3)
    assert report.tasks["declare"].emulated_seconds == pytest.approx(250 * 602e-6 + 1e-3)
    assert report.flops == 605 * 500
    assert report.notes == ["The time of scale rests on node.timed.scale, a timing of such sweeps."]


def test_two_tables_for_one_signature_are_refused(timed):
    signature = dict(timed.spec.node.timed)["scale"].signature
    with pytest.raises(canopy.CanopyError, match="timed has two tasks with one signature"):
        timed.with_settings({"node.timed.other.signature": signature})


def test_a_mistyped_signature_is_refused(timed):
    with pytest.raises(canopy.CanopyError, match="signature must be like"):
        timed.with_settings({"node.timed.scale.signature": "2 flops"})


def test_a_kernel_may_be_far_slower_than_counted(time_on):
    quick = MACHINE.with_settings({"node.flop_rate": 1e9})
    assert dict(time_on(quick).spec.node.timed)["scale"].factor == pytest.approx(3000)


def test_the_machine_file_does_not_take_the_place_of_the_program(tmp_path, capsys):
    (path := tmp_path / "mine.py").write_text("def main(job): pass")
    assert cli.main(["calibrate", str(path), "--out", str(path)]) == 2
    assert "would overwrite the Python file" in capsys.readouterr().err


def test_options_need_a_program():
    with pytest.raises(canopy.CanopyError, match="Give program= too"):
        study.calibrate(options={"size": 3})


def test_tasks_that_cannot_be_timed_are_named(capsys):
    async def look_up(site, u):
        site.write(u, await site.read(u, at=0))

    def program(job, *, scales=False):
        for task in [look_up] + [scale] * scales:
            job.sweep(task, job.grid(4).field())

    with pytest.raises(canopy.CanopyError, match="No task of program can be timed"):
        study.calibrate(program=program)
    OwnTasks(Program.load(program), {"scales": True}, 1)
    assert "Not timing look_up: " in capsys.readouterr().err
