"""`calibrate`: from this host to a machine file."""

import math
import os
from pathlib import Path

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
from canopy.study.calibration import description, fitting, launching, probes, timing

SECONDS = 15.0

_CALL = "calibrate()"


def calibrate(
    out: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    seconds: float = SECONDS,
) -> Machine:
    """Measure this host, and describe it as a machine whose node is one rank.

    `out` is a machine file to write. `workers` is each rank's cores, as for a `Job`. The timing
    goes on for about `seconds`, after compiling. Under MPI every rank must call it. With no
    launcher it starts two ranks; if it cannot, it says so and assumes a network.
    """
    workers = None if workers is None else whole_number(workers, "workers")
    if not isinstance(seconds, int | float) or not 0 < seconds < math.inf:
        raise CanopyError(f"seconds must be a positive number, not {seconds!r}.")
    if not isinstance(out, str | os.PathLike | None):
        raise CanopyError(f"out is the path of a file to write, not {out!r}.")
    world = joining.world()
    with world.together(_CALL):
        if out is not None and world.rank == 0:
            check_writable(out)
    found = None if world.size > 1 else launching.on_two_ranks(workers, float(seconds))
    if isinstance(found, str):
        launcher.notice(
            f"Measuring one node alone, as {found}. The network's figures are assumed; "
            "`mpiexec -n 2 canopy calibrate` measures them."
        )
    machine = found if isinstance(found, Machine) else _measured(workers, seconds)
    with world.together(_CALL):
        if out is not None and world.rank == 0:
            with atomic_write(out) as file:
                file.write(as_toml(machine).encode())
    return machine if out is None else attrs.evolve(machine, name=Path(out).stem)


def _measured(workers: int | None, seconds: float) -> Machine:
    world = joining.world()
    workers = min(world.gather(_CALL, pool.usable(workers, world.sharing_cores)))
    job, uncoalesced = probes.jobs(workers=workers)
    room = min(world.gather(_CALL, probes.room()))
    sets = probes.working_sets(workers, room)
    with job, uncoalesced, progress("calibrating") as advance:
        chosen = [*probes.on_the_node(job, workers, sets)]
        if world.size > 1:
            chosen += probes.on_the_network(job, uncoalesced)
        untimed = list(map(timing.sampled, chosen))
        times = timing.typical_times(chosen, world, seconds, advance)
    samples = {
        probe.name: sample._replace(seconds=typical)
        for probe, sample, typical in zip(chosen, untimed, times, strict=True)
    }
    values = world.gather(_CALL, fitting.fit(samples, sets, room) if world.rank == 0 else {})[0]
    where = "one host" if world.sharing_memory == world.size else "several hosts"
    about = (
        f"Calibrated on {counted(world.size, 'rank')} of {where}. "
        f"A node is a rank with {counted(workers, 'worker')}"
    )
    notes = {probe.name: probe.note for probe in chosen}
    return description.final("host", about, values, notes, sets, room)
