"""`calibrate`: from this host, or from the logs of another, to a machine file."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from canopy.backends.cpu import pool
from canopy.base import launcher
from canopy.base.errors import CanopyError
from canopy.base.files import check_writable
from canopy.base.hardware import Machine, as_toml
from canopy.base.progress import progress
from canopy.base.text import counted
from canopy.job.files import atomic_write
from canopy.lattice.box import whole_number
from canopy.ranks import joining
from canopy.study.calibration import description, fitting, from_logs, launching, probes, timing
from canopy.study.calibration.fit_sheet import FitSheet
from canopy.study.calibration.logs import File, Files, Logs
from canopy.study.calibration.own_tasks import OwnTasks
from canopy.study.calibration.survey import surveyed
from canopy.study.loading.program import Program, ProgramLike

SECONDS = 15.0

_PINGPONG_SHARE = 0.1  # of the seconds
_PROGRAM_SHARE = 0.5  # beyond them
_CALL = "calibrate()"


def calibrate(
    out: File | None = None,
    *,
    workers: int | None = None,
    seconds: float = SECONDS,
    program: ProgramLike | Program | None = None,
    options: Mapping[str, Any] | None = None,
    from_: Files = (),
    within: Files = (),
    between: Files = (),
    machine: Machine | File | None = None,
    settings: Mapping[str, object] | None = None,
) -> Machine:
    """Measure the hosts that this runs on, and describe them as a machine whose node is one rank.

    `out` is a machine file to write. `workers` is each rank's cores, as for a `Job`. The timing
    goes on for about `seconds`, after compiling. Under MPI every rank must call it. With no
    launcher it starts two ranks; if it cannot, it says so and assumes a network.

    A `program` is then run a few times with its `options`, which should ask for a small lattice.
    The machine gets the times of its tasks, for any lattice on which a site's work counts the same.

    Given logs of OSU's or IMB's ping-pongs, it measures nothing and fits the machine to them. Those
    in `within` ran in one host, and those in `between` on two; those in `from_` are judged by their
    times. What they do not tell is taken from `settings`, or else from `machine`, or is assumed.
    """
    logs = Logs.of(from_, within, between, machine, settings)
    if logs is not None:
        if workers is not None or seconds != SECONDS:
            raise CanopyError("workers and seconds have no use with logs, as nothing is measured.")
        if program is not None or options is not None:
            raise CanopyError("A program has no use with logs, as nothing is measured.")
        return fitted_to(logs, out).machine
    workers = None if workers is None else whole_number(workers, "workers")
    if not isinstance(seconds, int | float) or not 0 < seconds < math.inf:
        raise CanopyError(f"seconds must be a positive number, not {seconds!r}.")
    if program is None and options is not None:
        raise CanopyError("options are those of a program. Give program= too.")
    _check(out)
    own = None if program is None else OwnTasks(Program.load(program), options, workers)
    alone = joining.world().size == 1
    found = launching.on_two_ranks(workers, float(seconds)) if alone else None
    if isinstance(found, str):
        launcher.notice(
            f"Measuring one node alone, as {found}. The network's figures are assumed; "
            "`mpiexec canopy calibrate` with ranks on two hosts measures them."
        )
    measured = found if isinstance(found, Machine) else _measured(workers, seconds)
    if own is not None:
        sharing = 2 if isinstance(found, Machine) else joining.world().sharing_cores
        measured = own.timed(measured, _common_workers(workers, sharing), _PROGRAM_SHARE * seconds)
    _write(measured, out)
    return attrs.evolve(measured, name=_name(out))


def fitted_to(logs: Logs, out: File | None) -> FitSheet:
    """Write the machine that `logs` describe, and return it with its fit."""
    _check(out)
    with joining.world().together(_CALL):
        if out is not None:
            logs.check_spared(out)
        sheet = from_logs.fitted(_name(out), logs)
    _write(sheet.machine, out)
    return sheet


def _name(out: File | None) -> str:
    return "host" if out is None else Path(out).stem


def _check(out: File | None) -> None:
    if not isinstance(out, str | os.PathLike | None):
        raise CanopyError(f"out is the path of a file to write, not {out!r}.")
    with joining.world().together(_CALL):
        if out is not None and joining.world().rank == 0:
            check_writable(out)


def _write(machine: Machine, out: File | None) -> None:
    with joining.world().together(_CALL):
        if out is not None and joining.world().rank == 0:
            with atomic_write(out) as file:
                file.write(as_toml(machine).encode())


def _common_workers(workers: int | None, sharing_cores: int) -> int:
    return min(joining.world().gather(_CALL, pool.usable(workers, sharing_cores)))


def _measured(workers: int | None, seconds: float) -> Machine:
    world = joining.world()
    workers = _common_workers(workers, world.sharing_cores)
    job, uncoalesced = probes.jobs(workers=workers)
    room = min(world.gather(_CALL, probes.room()))
    sets = probes.working_sets(workers, room)
    survey = surveyed(world, _PINGPONG_SHARE * seconds)
    with job, uncoalesced, progress("calibrating") as advance:
        chosen = [*probes.on_the_node(job, workers, sets)]
        if world.size > 1:
            chosen += probes.on_the_network(job, uncoalesced)
        untimed = list(map(timing.sampled, chosen))
        times = timing.typical_times(chosen, world, (1 - _PINGPONG_SHARE) * seconds, advance)
    samples = {
        probe.name: sample._replace(seconds=typical)
        for probe, sample, typical in zip(chosen, untimed, times, strict=True)
    }
    values = world.gather(
        _CALL, fitting.fit(samples, sets, room, survey) if world.rank == 0 else {}
    )[0]
    hosts = len(set(survey.hosts))
    where = "one host" if hosts == 1 else f"{hosts} hosts"
    about = (
        f"Calibrated on {counted(world.size, 'rank')} of {where}. "
        f"A node is a rank with {counted(workers, 'worker')}"
    )
    if hosts == 1:
        about += ". No network was measured, so times between hosts are assumed"
    notes = {probe.name: probe.note for probe in chosen}
    return description.final("host", about, values, notes, sets, room, survey)
