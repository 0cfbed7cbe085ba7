"""Keep each sweep's addresses and schedule for as long as they hold."""

import weakref
from typing import Any

import attrs

from canopy.backends.interface import Backend
from canopy.base.caching import remember
from canopy.base.hardware import Schedule
from canopy.engines.compiled.addresses import Addresses, Stage, stage_refs
from canopy.engines.compiled.transport import Transport
from canopy.ir.inputs import Inputs
from canopy.lattice.sets import Sites
from canopy.schedule.inspector import Demand, Manifest
from canopy.task.sweep import Sweep
from canopy.tracing.trace import Binding, Trace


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

    Serves the compiled engine and predictions. On ranks, `plan` is collective.
    """

    def __init__(self, backend: Backend, transport: Transport, posts_ahead: bool) -> None:
        self.backend, self.transport, self._posts_ahead = backend, transport, posts_ahead
        self._stages: dict[Trace, list[Stage]] = {}
        self._plans: weakref.WeakKeyDictionary[Sites, dict[Any, Plan]] = weakref.WeakKeyDictionary()

    def stage(self, trace: Trace, refs: list[int]) -> Stage:
        return Stage(trace.program, refs, self.backend, self.transport)

    def stages(self, trace: Trace) -> list[Stage]:
        if trace not in self._stages:
            remember(self._stages, trace, [self.stage(trace, refs) for refs in stage_refs(trace)])
        return self._stages[trace]

    def plan(self, trace: Trace, sweep: Sweep, inputs: Inputs) -> Plan:
        plans, key = self._shelf(trace, sweep, inputs)
        plan = plans.get(key)
        addresses = Addresses(trace, self.stages(trace)) if plan is None else plan.addresses
        addresses.update(sweep, inputs)
        if plan is not None and plan.version == addresses.version:
            return plan
        del plan  # so that its tables are freed before the new ones are made
        for stale in [x for x in plans if x == key or any(ref() is None for ref in x[1:])]:
            del plans[stale]
        wheres = addresses.wheres(inputs)
        demand = Demand(
            sweep.sites, trace.patterns, trace.cost, wheres, addresses.choices, self._posts_ahead
        )
        schedule, manifest = self.transport.inspect(demand, inputs.storages)
        serial = next(sweep.sites.domain.world.serials)
        return remember(plans, key, Plan(addresses, addresses.version, schedule, manifest, serial))

    def kept(self, sweep: Sweep, binding: Binding) -> Plan | None:
        assert isinstance(binding.trace, Trace)
        plans, key = self._shelf(binding.trace, sweep, binding.inputs)
        return plans.get(key)

    def drop(self, sweep: Sweep, binding: Binding) -> None:
        assert isinstance(binding.trace, Trace)
        plans, key = self._shelf(binding.trace, sweep, binding.inputs)
        plans.pop(key, None)

    def _shelf(self, trace: Trace, sweep: Sweep, inputs: Inputs) -> tuple[dict[Any, Plan], Any]:
        """A plan is for the maps, and the fields, that its addresses come from."""
        sources = [inputs.storages[slot] for stage in self.stages(trace) for slot in stage.slots]
        key = trace, *map(weakref.ref, (*inputs.maps, *sources))
        return self._plans.setdefault(sweep.sites, {}), key
