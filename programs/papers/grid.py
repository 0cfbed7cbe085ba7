"""Grid's Wilson and domain-wall benchmarks, as they were measured on supercomputers of today.

Both are the task `wilson.hop` on one parity. A domain-wall site holds one spinor for each slice of
the fifth dimension, and they share its links.
"""

import tomllib
from collections.abc import Iterator
from importlib import resources
from typing import NamedTuple

import numpy as np

import canopy
from canopy.study import Reproduction
from programs.papers.measured import ALL, Point, Role, compared, machines_for
from programs.qcd import wilson

MACHINE = ALL

MEDIAN_WITHIN, WORST_WITHIN = 0.12, 0.30
RULE = "transfers.switching"  # the one key that a preset may have taken from these runs
NOTES = [
    "An error is that of the emulated time. Each preset's numbers were fitted to Grid's "
    "micro-benchmarks and its run on one host. Of lumi, only that run is given here.",
    "Of two rules for switching, daint has the one that agrees better with its runs on more hosts, "
    "so those are partly fitted. The other misses the targets: "
    "see --machine daint --set transfers.switching=flow.",
    "The model's form was chosen with these measurements in view, and so were two corrections to "
    "Tesseract's halo table.",
]


class Run(NamedTuple):
    """One measured time of the hopping term, with `side`⁴ sites on each rank."""

    machine: str
    layout: tuple[int, ...]
    side: int
    slices: int  # of the fifth dimension; 1 for Wilson's
    seconds: float
    hosts: int

    @property
    def kernel(self) -> str:
        return "Wilson" if self.slices == 1 else "domain wall"


def role_of(run: Run, machine: canopy.Machine) -> Role:
    if run.hosts == 1:
        return "fitted"
    chosen, used = (
        next(x for x in one.parameters() if x.key == RULE)
        for one in (canopy.Machine.load(run.machine), machine)
    )
    return (
        "partly fitted" if (chosen.origin, chosen.value) == ("fitted", used.value) else "predicted"
    )


def measured_runs() -> Iterator[Run]:
    text = resources.files(__package__).joinpath("grid.toml").read_text(encoding="utf-8")
    for name, published in tomllib.loads(text).items():
        for kernel, slices in ("wilson", 1), ("domain_wall", published["fifth_extent"]):
            for column, side in enumerate(published["sides"]):
                flops = published["flops"] * slices * side**4 / 2
                for run in published["runs"]:
                    seconds = flops / (1e9 * run[kernel][column])
                    yield Run(name, tuple(run["layout"]), side, slices, seconds, run["hosts"])


def hop_once(job: canopy.Job, run: Run) -> None:
    grid = job.grid(tuple(run.side * extent for extent in run.layout))
    spinor = (4, 3) if run.slices == 1 else (run.slices, 4, 3)
    links, psi, out = (grid.field(shape, np.complex64) for shape in ((4, 3, 3), spinor, spinor))
    job.sweep(wilson.hop, links, psi, out, over=grid.even)


def job_for(machine: canopy.Machine, run: Run) -> canopy.Job:
    """As Grid does, it sends each face whole, as half spinors, and works meanwhile."""
    return canopy.Job(
        machine=machine, nodes=run.layout, coalescing="modern", merge_rounds=True, predict=True
    )


def emulated_seconds(machine: canopy.Machine, run: Run) -> float:
    with job_for(machine, run) as job:
        hop_once(job, run)
        return job.report().emulated_seconds


def reproduce(
    machine: canopy.Machine, *, most_hosts: int = 64, most_side: int = 48
) -> Reproduction:
    """Grid's hopping term on Daint, LUMI and Tesseract: each prediction beside its measurement.

    With --machine it takes only that machine's runs, and then --set changes the preset.

    Args:
        most_hosts: Leave out the runs on more hosts.
        most_side: Leave out the runs with more sites than this along a rank's side.
    """
    runs = list(measured_runs())
    presets = machines_for(machine, [x.machine for x in runs], "Grid")
    runs = [
        x for x in runs if x.machine in presets and x.hosts <= most_hosts and x.side <= most_side
    ]
    if not runs:
        raise canopy.CanopyError("No run is that small: the least has 1 host, and a side of 16.")
    points = []
    with canopy.progress("predicting") as advance:
        for run in runs:
            seconds = run.seconds, emulated_seconds(presets[run.machine], run)
            panel, series = f"{run.machine}, {run.kernel}", f"{run.side}⁴ a rank"
            points.append(
                Point(panel, series, run.hosts, *seconds, role_of(run, presets[run.machine]))
            )
            advance(len(points) / len(runs))
    return compared(
        "Grid's hopping term on one parity, in single precision",
        "hosts",
        points,
        median_within=MEDIAN_WITHIN,
        worst_within=WORST_WITHIN,
        notes=NOTES,
    )
