"""A check of the model on Grid's runs on COSMA7, which had no part in choosing its form.

The machine is `tesseract`, with every fitted value fitted again to COSMA7 by the same method.
"""

from collections import defaultdict

import numpy as np

import canopy
from programs.papers import grid
from tests.benchmarks import fit_grid
from tests.benchmarks.measuring import Row

FILE = "grid-itt-cosma7.json"


def cosma7():
    machine = canopy.Machine.load("tesseract").with_settings(fit_grid.on_cpus("tesseract", FILE))
    errors = defaultdict(list)
    for run in _runs():
        error = grid.emulated_seconds(machine, run) / run.seconds - 1
        for kernel in run.kernel, "both":
            errors[kernel].append(error)
    for kernel, found in sorted(errors.items()):
        median, worst = np.median(np.abs(found)), max(found, key=abs)
        met = bool(median <= grid.MEDIAN_WITHIN and abs(worst) <= grid.WORST_WITHIN)
        what = f"Grid on COSMA7, {kernel}: median and worst error of {len(found)} predictions"
        target = f"{grid.MEDIAN_WITHIN:.0%}, {grid.WORST_WITHIN:.0%}"
        yield Row(what, f"{median:.1%}, {worst:+.1%}", "", target, met)


def _runs():
    for run in fit_grid.runs_of(FILE):
        for rates in run["Mflops_per_grid_node"]:
            side, hosts = rates["L"], run["nodes"]
            for key, slices in (("wilson", 1), ("dwf4", 16)) * (side >= 16 and hosts > 1):
                seconds = fit_grid.GRIDS_FLOPS * slices * side**4 / 2e6 / rates[key]
                yield grid.Run("cosma7", tuple(run["mpi"]), side, slices, seconds, hosts)
