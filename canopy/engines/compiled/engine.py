"""Compile a sweep's trace, check the kernel, and keep both for later sweeps."""

import gc
import weakref
from typing import NamedTuple

from canopy.backends.interface import Backend, Kernel
from canopy.base.caching import remember
from canopy.engines.compiled import outbox, spot_check
from canopy.engines.compiled.executable import CompiledSweep
from canopy.engines.compiled.planner import Plan, Planner
from canopy.engines.compiled.spares import Spares
from canopy.engines.compiled.verdicts import Verdict
from canopy.engines.interface import Declined, Engine
from canopy.ir.analysis import Analysis
from canopy.ir.inputs import Inputs
from canopy.task.sweep import Sweep
from canopy.tracing.trace import Binding, Refusal, Trace

LARGE_FIELDS = 32 << 20  # bytes that are worth a garbage collection

_CALL = "checking a kernel"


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

    def __init__(self, planner: Planner) -> None:
        self._planner, self.spares = planner, Spares()
        self._kernels: dict[Trace, Compiled | Refusal] = {}  # those that have been checked
        self._ready: weakref.WeakKeyDictionary[Plan, CompiledSweep] = weakref.WeakKeyDictionary()

    def prepare(self, sweep: Sweep, binding: Binding) -> CompiledSweep:
        trace, inputs, _ = binding
        if isinstance(trace, Refusal):
            raise Declined(trace.reason)
        plan = self._planner.plan(trace, sweep, inputs)
        executable = self._ready.get(plan)
        if executable is None:
            executable = self._ready[plan] = self._build(trace.original, plan, sweep, inputs)
        return executable

    def serial(self, sweep: Sweep, binding: Binding) -> int:
        plan = self._planner.kept(sweep, binding)
        return plan.serial if plan is not None and plan in self._ready else 0

    def drop(self, sweep: Sweep, binding: Binding) -> None:
        self._planner.drop(sweep, binding)

    def close(self) -> None:
        self.spares.free()

    def _build(self, trace: Trace, plan: Plan, sweep: Sweep, inputs: Inputs) -> CompiledSweep:
        world, known = sweep.sites.domain.world, self._kernels.get(trace)
        world.raise_if_any(_CALL, Declined(known.reason) if isinstance(known, Refusal) else None)
        code = (
            known
            if isinstance(known, Compiled)
            else compiled(self._planner.backend, trace, sweep, inputs)
        )
        executable = CompiledSweep(*code, plan, sweep, inputs, self._planner.transport, self.spares)
        if not world.any(_CALL, known is None):
            return executable
        verdict = Verdict(self._planner.backend, trace, sweep, inputs)
        if world.any(_CALL, not verdict.is_known()):
            self._check(trace, code, executable, plan, sweep, inputs, verdict)
            if sum(storage.nbytes for storage in inputs.storages) >= LARGE_FIELDS:
                gc.collect()  # a new trace leaves cycles that would keep dropped fields for long
        if sweep.sites.size:  # an empty set has checked nothing
            remember(self._kernels, trace, code)
        return executable

    def _check(
        self,
        trace: Trace,
        code: Compiled,
        executable: CompiledSweep,
        plan: Plan,
        sweep: Sweep,
        inputs: Inputs,
        verdict: Verdict,
    ) -> None:
        world = sweep.sites.domain.world
        if executable.halo is not None:
            executable.halo.start(inputs.storages).finish()
        check = spot_check.SpotCheck(
            self._planner.backend,
            *code,
            sweep,
            executable.with_outboxes(inputs),
            plan.addresses.wheres(inputs),
            executable.ghosts,
        )
        with world.together(_CALL):
            site = check.disagreement(executable.launch)
        if sites := [x for x in world.gather(_CALL, site) if x is not None]:
            reason = (
                f"it gives other values when compiled than when run as Python, at site {sites[0]}."
            )
            remember(self._kernels, trace, Refusal(reason))
            raise Declined(reason)
        if check.agreed:
            verdict.keep()
