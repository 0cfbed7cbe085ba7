"""Compile a sweep's trace, check the kernel, and keep both for later sweeps."""

import functools
import weakref
from typing import NamedTuple

from canopy.backends.interface import Backend, Kernel
from canopy.base.caching import remember
from canopy.engines.compiled import outbox
from canopy.engines.compiled.checks import Checks
from canopy.engines.compiled.direct.engine import DirectSweeps
from canopy.engines.compiled.executable import CompiledSweep
from canopy.engines.compiled.planner import Plan, Planner
from canopy.engines.compiled.spares import Spares
from canopy.engines.compiled.spot_check import SpotCheck
from canopy.engines.interface import Declined, Engine, Executable
from canopy.ir.analysis import Analysis
from canopy.ir.inputs import Inputs
from canopy.task.sweep import Sweep
from canopy.tracing.trace import Binding, Refusal, Trace


class Compiled(NamedTuple):
    """A trace's kernel, and the updates that are to follow each run of it."""

    kernel: Kernel
    sends: list[outbox.Send]


def compiled(backend: Backend, trace: Trace, sweep: Sweep, inputs: Inputs) -> Compiled:
    program, sends = outbox.lowered(trace.program)
    return Compiled(backend.compile(Analysis(program), sweep.sites.domain, inputs.storages), sends)


class CompiledEngine(Engine):
    """Runs traces as kernels of the job's back end.

    It declines a task that has no trace, or whose kernel disagrees with it at a few sites.
    """

    def __init__(self, planner: Planner, direct: DirectSweeps) -> None:
        self._planner, self._direct, self.spares, self._checks = planner, direct, Spares(), Checks()
        self._kernels: dict[Trace, Compiled] = {}
        self._ready: weakref.WeakKeyDictionary[Plan, CompiledSweep] = weakref.WeakKeyDictionary()

    def prepare(self, sweep: Sweep, binding: Binding) -> Executable:
        trace, inputs, _ = binding
        if isinstance(trace, Refusal):
            raise Declined(trace.reason)
        if (noted := self._direct.chosen(trace, sweep, inputs)) is not None:
            return self._direct.finished(noted, sweep, inputs, self._checks, self.spares)
        plan = self._planner.plan(trace, sweep, inputs)
        executable = self._ready.get(plan)
        if executable is None:
            executable = self._ready[plan] = self._build(trace.original, plan, sweep, inputs)
            # One that may be direct is weighed up each time.
            executable.is_repeatable = self._direct.noted(trace, sweep) is None
        return executable

    def kept(self, sweep: Sweep, binding: Binding) -> Executable | None:
        plan = self._planner.kept(sweep, binding)
        return None if plan is None else self._ready.get(plan)

    def drop(self, sweep: Sweep, binding: Binding) -> None:
        self._planner.drop(sweep, binding)

    def close(self) -> None:
        self.spares.free()

    def _build(self, trace: Trace, plan: Plan, sweep: Sweep, inputs: Inputs) -> CompiledSweep:
        backend = self._planner.backend
        self._checks.raise_if_refused(trace, sweep.sites.domain.world)
        code = self._kernels.get(trace) or compiled(backend, trace, sweep, inputs)
        remember(self._kernels, trace, code)
        executable = CompiledSweep(trace, *code, plan, sweep, inputs, self._planner, self.spares)
        fetch = functools.partial(executable.fetch_ghosts, inputs)
        wheres, boxed = plan.addresses.wheres(inputs), executable.with_outboxes(inputs)
        check = SpotCheck(backend, code.kernel, code.sends, sweep, boxed, wheres, executable.ghosts)
        self._checks.ensure(trace, check, executable.launch, fetch)
        return executable
