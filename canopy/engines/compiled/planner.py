"""Keep each sweep's addresses and schedule for as long as they hold."""

import weakref
from typing import Any

import attrs

from canopy.backends.interface import Backend
from canopy.base.caching import Budgeted, remember
from canopy.base.hardware import Schedule
from canopy.engines.compiled.addresses import Addresses, Stage, stage_refs
from canopy.engines.compiled.transport import Reach, Transport
from canopy.ir.inputs import Inputs
from canopy.ir.program import Shift
from canopy.lattice import memory
from canopy.schedule.inspector import Manifest
from canopy.schedule.tally import held_after
from canopy.task.sweep import Sweep
from canopy.tracing.trace import Binding, Trace

FEWEST_PLANS = 128  # are kept, however large they are
MEMORY_SHARE = 1 / 16  # of the host's, for more than those

# In bytes, roughly: the objects around a plan, and each operation of a trace that it keeps alive.
_PLAN, _OPERATION = 16 << 10, 512
# For each site: an offset's tables, those of another address, and the places of an update.
_OFFSET, _ADDRESS, _UPDATE = 4, 16, 32


@attrs.define(eq=False)
class Plan:
    """One trace's addresses and schedule on one set of sites. New addresses get a new plan."""

    addresses: Addresses
    version: int  # of the addresses
    schedule: Schedule
    _manifest: Manifest | None
    serial: int

    def take_manifest(self) -> Manifest | None:
        """It is large, and so is given once. On ranks a plan that has no executable is dropped."""
        manifest, self._manifest = self._manifest, None
        return manifest


class Planner:
    """Finds a sweep's plan, and makes a new one only when its addresses have changed.

    Serves the compiled engine and predictions. On ranks, `plan` is collective. Once the plans have
    used up their memory, each new one takes the place of others at random.
    """

    def __init__(self, backend: Backend, transport: Transport) -> None:
        self.backend, self.transport = backend, transport
        self._stages: dict[Trace, list[Stage]] = {}
        self._plans: Budgeted[Plan] = Budgeted(int(MEMORY_SHARE * memory.limit()[0]), FEWEST_PLANS)

    def stage(self, trace: Trace, refs: list[int]) -> Stage:
        return Stage(trace.program, refs, self.backend, self.transport)

    def stages(self, trace: Trace) -> list[Stage]:
        trace = trace.original
        if trace not in self._stages:
            remember(self._stages, trace, [self.stage(trace, refs) for refs in stage_refs(trace)])
        return self._stages[trace]

    def plan(self, trace: Trace, sweep: Sweep, inputs: Inputs) -> Plan:
        key = self._key(trace, sweep, inputs)
        plan = self._plans.get(key)
        addresses = Addresses(trace, self.stages(trace)) if plan is None else plan.addresses
        addresses.update(sweep, inputs)
        if plan is not None and plan.version == addresses.version:
            return plan
        del plan  # so that its tables are freed before the new ones are made
        self._plans.drop(key)
        reach = Reach(sweep.sites, addresses.wheres(inputs), inputs.storages)
        schedule, manifest = self.transport.inspect(trace, sweep, reach, addresses.choices)
        serial = next(sweep.sites.domain.world.serials)
        new = Plan(addresses, addresses.version, schedule, manifest, serial)
        self._plans.put(key, new, _nbytes(trace, sweep, schedule))
        return new

    def kept(self, sweep: Sweep, binding: Binding) -> Plan | None:
        assert isinstance(binding.trace, Trace)
        return self._plans.get(self._key(binding.trace, sweep, binding.inputs))

    def drop(self, sweep: Sweep, binding: Binding) -> None:
        assert isinstance(binding.trace, Trace)
        self._plans.drop(self._key(binding.trace, sweep, binding.inputs))

    def _key(self, trace: Trace, sweep: Sweep, inputs: Inputs) -> tuple[Any, ...]:
        """A plan is for its sites, and the maps and the fields that its addresses come from.

        Under `keep`, it is also for what the nodes hold as the sweep begins.
        """
        sources = [
            inputs.storages[slot] for stage in self.stages(trace) for slot in stage.sources.slots
        ]
        held = self.transport.held(trace, inputs.storages).values()
        return trace, *held, *map(weakref.ref, (sweep.sites, *inputs.maps, *sources))


def _nbytes(trace: Trace, sweep: Sweep, schedule: Schedule) -> int:
    """An estimate of all that lives for as long as a plan does, its executable included."""
    program = trace.program
    site = sum(_OFFSET if type(x) is Shift else _ADDRESS for x in program.addresses)
    site += sum(_UPDATE + 8 * len(update.values) for update in program.updates)
    columns = sum(getattr(x, "nbytes", 0) for x in attrs.astuple(schedule, recurse=False))
    columns += sum(x.nbytes for x in held_after(schedule).values())
    graph = _OPERATION * len(program.graph.ops) if trace.model is None else 0
    return _PLAN + graph + int(columns) + site * sweep.sites.domain.held.size
