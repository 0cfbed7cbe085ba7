"""Time a program's own tasks on a small lattice, for what counting their operations misses.

That is spilt registers and repeated trials, which grow with the sites; and Python, which does not.
"""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from canopy.base.errors import CanopyError
from canopy.base.hardware import Machine, Parameter, assembled
from canopy.base.launcher import notice
from canopy.engines.compiled.executable import CompiledSweep
from canopy.engines.interface import Executable
from canopy.job.job import runner_of
from canopy.job.ledger import Bill
from canopy.ranks import joining
from canopy.study.calibration import description
from canopy.study.calibration.timing import Sample
from canopy.study.loading.program import Program

_FEWEST_RUNS = 3
_FACTORS = 0.1, 1e7  # below, the memory explains a kernel's time
_SHORTEST_SECONDS = 60e-6  # in a shorter kernel, the 7 µs or so of its call would swell the factor
_WHICH = "that needs a compiled task with fixed addresses and loops, and no site.work."
_CALL = "calibrate()"


@attrs.define
class Sweeps:
    """Those of one run that have one signature. Each counts as on its slowest rank."""

    name: str  # of the first one's task
    kinds: Counter[Sample] = attrs.Factory(Counter)
    in_kernels: float = 0.0
    seconds: float = 0.0


class OwnTasks:
    """A program whose tasks are to be timed. Making it runs that once, so a fault shows early."""

    def __init__(
        self, program: Program, options: Mapping[str, Any] | None, workers: int | None
    ) -> None:
        self._program, self._values = program, program.values(options)
        self._untimed: dict[str, None] = {}  # the tasks' names
        if not self._run(Machine.load("ideal"), workers):
            fault = f"No task of {program.name} can be timed: {_WHICH}"
            raise CanopyError(f"{fault}\nCalibrate with no program.")
        if self._untimed:
            notice(f"Not timing {', '.join(self._untimed)}: {_WHICH}")

    def timed(self, machine: Machine, workers: int, seconds: float) -> Machine:
        """The `machine` with a table for each task, from its middle run. It is collective."""
        world, end = joining.world(), time.perf_counter() + seconds
        runs, count = defaultdict(list), 0
        while world.any(_CALL, count < _FEWEST_RUNS or time.perf_counter() < end):
            count += 1
            for signature, sweeps in self._run(machine, workers).items():
                runs[signature].append(sweeps)
        names, found = Counter[str](), list[Parameter]()
        for signature, own in runs.items():
            middle = sorted(own, key=lambda sweeps: sweeps.seconds)[len(own) // 2]
            names[name := "_".join(re.findall(r"\w+", middle.name)) or "task"] += 1
            table = f"node.timed.{name}" + f"-{names[name]}" * (names[name] > 1)
            found += fitted(machine, table, signature, middle)
        found = world.gather(_CALL, description.rounded(found))[0]
        parameters = description.ordered([*machine.parameters(), *found])
        return assembled(machine.name, machine.description, parameters)

    def _run(self, machine: Machine, workers: int | None) -> dict[str, Sweeps]:
        job = self._program.job({"machine": machine, "workers": workers})
        found: dict[str, Sweeps] = {}
        homes, times = list[Sweeps](), list[tuple[float, float]]()

        def note(name: str, done: Executable, bill: Bill, summed: int, seconds: float) -> None:
            signature = bill.mix and bill.mix.signature
            if signature and isinstance(done, CompiledSweep) and not done.has_computed_addresses:
                homes.append(found.setdefault(signature, Sweeps(name)))
                homes[-1].kinds[Sample("", None, 0.0, done.schedule, bill, summed)] += 1
                times.append((done.launch.seconds, seconds))
            else:
                self._untimed[name] = None

        runner_of(job).stopwatch = note
        self._program.run(job, self._values)
        slowest = np.max(joining.world().gather(_CALL, times), axis=0).tolist()
        for sweeps, (in_kernel, seconds) in zip(homes, slowest, strict=True):
            sweeps.in_kernels += in_kernel
            sweeps.seconds += seconds
        return found


def fitted(machine: Machine, table: str, signature: str, sweeps: Sweeps) -> Iterator[Parameter]:
    """The keys of a `table` with which the machine gives the sweeps their times."""
    from scipy.optimize import brentq

    kinds, count = sweeps.kinds.items(), sweeps.kinds.total()

    def excess(factor: float) -> float:
        trial = machine.with_settings({f"{table}.signature": signature, f"{table}.factor": factor})
        return sum(n * sample.in_kernel(trial) for sample, n in kinds) - sweeps.in_kernels

    yield Parameter(f"{table}.signature", signature, "", "derived", "a site's counted work")
    least, most = _FACTORS
    if sweeps.in_kernels > count * _SHORTEST_SECONDS and excess(least) < 0 < excess(most):
        sites = sum(n * x.bill.mix.sites / x.schedule.nodes for x, n in kinds if x.bill.mix) / count
        note = f"to the kernel of {sweeps.name}, at a mean of {sites:,.0f} sites a rank"
        yield Parameter(f"{table}.factor", brentq(excess, least, most), "", "fitted", note)
    else:
        note = "the kernel is too short to tell, is bound by the memory, or has no arithmetic"
        yield Parameter(f"{table}.factor", 1.0, "", "assumed", note)
    known = sum(n * (sample.emulated(machine) - sample.in_kernel(machine)) for sample, n in kinds)
    overhead = max(0.0, sweeps.seconds - sweeps.in_kernels - known) / count
    yield Parameter(f"{table}.overhead", overhead, "", "fitted", "to the rest of its sweeps' time")
