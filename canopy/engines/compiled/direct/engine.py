"""Keep what a job's direct sweeps need from one to the next, and take each through its steps."""

import math
import time
import weakref
from collections.abc import Hashable
from typing import Any

import attrs

from canopy.backends.interface import Backend
from canopy.base.caching import Budgeted, remember
from canopy.base.hardware import Schedule
from canopy.engines.compiled.addresses import fixed_wheres
from canopy.engines.compiled.checks import Checks
from canopy.engines.compiled.direct import conversion
from canopy.engines.compiled.direct.checking import LogSpotCheck
from canopy.engines.compiled.direct.notes import Findings, NoteTaker, NotingCode, Tools
from canopy.engines.compiled.direct.rows import Copies
from canopy.engines.compiled.direct.steadiness import Steadiness
from canopy.engines.compiled.direct.sweeps import DirectSweep, ValueCode
from canopy.engines.compiled.planner import MEMORY_SHARE
from canopy.engines.compiled.spares import Spares
from canopy.engines.compiled.totals import reader
from canopy.engines.compiled.transport import Transport
from canopy.engines.interface import Finished
from canopy.ir.inputs import Inputs
from canopy.lattice import memory
from canopy.task.sweep import Sweep
from canopy.tracing.trace import Trace

_FEWEST_KEPT = 32
_SITE_BYTES = 64  # of logs, roughly; in loops they grow with the fields that steer


@attrs.define(eq=False)
class _Kept:
    """For one trace on one set of sites, with one choice of maps and of steering fields."""

    takers: dict[bool, NoteTaker] = attrs.Factory(dict)  # by whether the sweep may fail
    sweep: DirectSweep | None = None
    alone: tuple[list[float], Schedule] | None = None  # on one node: the last work, as a schedule
    steadiness: Steadiness = attrs.Factory(Steadiness)


class DirectSweeps:
    """Serves the compiled engine; and gives the notes of a trace that has them to the other two."""

    def __init__(self, backend: Backend, transport: Transport) -> None:
        self._tools = Tools(backend, transport, Copies())
        self._converted: dict[Trace, Trace | None] = {}
        self._codes: dict[Hashable, Any] = {}
        self._kept: Budgeted[_Kept] = Budgeted(int(MEMORY_SHARE * memory.limit()[0]), _FEWEST_KEPT)

    def chosen(self, trace: Trace, sweep: Sweep, inputs: Inputs) -> Trace | None:
        """As `noted`, unless the addresses have stayed the same. Ask once for each sweep."""
        noted = self.noted(trace, sweep)
        if noted is None or noted is trace:
            return noted
        sources, kept = (
            self.noting_code(noted, sweep, inputs, False).sources,
            self._kept_for(noted, sweep, inputs),
        )
        if not kept.steadiness.repays_a_plan(sources.state(sweep, inputs)):
            return noted
        has_sums = any(x.how == "sum" and x.dtype.kind == "f" for x in trace.program.totals)
        if has_sums and not self.value_code(noted, sweep, inputs).kernel.is_alike:
            return noted
        kept.takers, kept.sweep = {}, None
        return None

    def noted(self, trace: Trace, sweep: Sweep) -> Trace | None:
        """The trace with notes, if the sweep may be direct. On ranks a plan is always better."""
        if trace.notes is not None or sweep.sites.domain.world.size > 1:
            return trace if trace.notes else None
        if trace not in self._converted:
            changes = conversion.has_changing_addresses(trace)
            changes = changes and not self._tools.transport.cuts(trace).cuts  # a log has no cut
            remember(self._converted, trace, conversion.with_notes(trace) if changes else None)
        return self._converted[trace]

    def value_code(self, trace: Trace, sweep: Sweep, inputs: Inputs) -> ValueCode:
        code = self._codes.get(trace.original) or ValueCode(trace, sweep, inputs, self._tools)
        remember(self._codes, trace.original, code)
        return code

    def noting_code(self, trace: Trace, sweep: Sweep, inputs: Inputs, may_fail: bool) -> NotingCode:
        key = trace.original, may_fail
        if key not in self._codes:
            on_ranks = sweep.sites.domain.world.size > 1
            remember(self._codes, key, NotingCode(trace, inputs, on_ranks, may_fail))
        code: NotingCode = self._codes[key]
        return code

    def findings(
        self, trace: Trace, sweep: Sweep, inputs: Inputs, may_fail: bool = True
    ) -> Findings:
        takers = self._kept_for(trace, sweep, inputs).takers
        if may_fail not in takers:
            code = self.noting_code(trace, sweep, inputs, may_fail)
            takers[may_fail] = NoteTaker(trace, code, self._tools)
        return takers[may_fail].findings(sweep, inputs)

    def finished(
        self, trace: Trace, sweep: Sweep, inputs: Inputs, checks: Checks, spares: Spares
    ) -> Finished:
        """It changes no field, and may be interrupted."""
        sites, kept = sweep.sites, self._kept_for(trace, sweep, inputs)
        world = sites.domain.world
        checks.raise_if_refused(trace.original, world)
        findings = self.findings(trace, sweep, inputs) if world.size > 1 else None
        manifest = None if findings is None else findings.inspected(sweep, inputs)[1]
        direct = kept.sweep
        if world.any("planning a sweep", direct is None or direct.manifest is not manifest):
            kept.sweep = direct = None  # so that its logs are freed before the new ones are made
            code = self.value_code(trace, sweep, inputs)
            direct = kept.sweep = DirectSweep(
                code, trace.program, sweep, inputs, manifest, self._tools, spares
            )
        assert direct is not None
        began = time.perf_counter()
        totals = direct.totals(sweep, inputs, rows := direct.rows(inputs))
        seconds = time.perf_counter() - began
        wheres, kernel = fixed_wheres(trace.program, inputs), direct.code.kernel
        check = LogSpotCheck(
            self._tools.backend,
            kernel,
            [],
            sweep,
            inputs,
            wheres,
            direct.ghosts,
            direct=direct,
            rows=rows,
        )
        checks.ensure(trace.original, check, direct.run.launch)
        began = time.perf_counter()
        stores = direct.stores(sweep, inputs)
        seconds += time.perf_counter() - began
        work = direct.code.work(totals, sites.size) if sites.size else []
        if math.prod(sites.domain.scope.nodes) == 1:
            schedule = self._on_one_node(trace, kept, work, sweep)
        else:
            findings = findings or self.findings(trace, sweep, inputs, may_fail=False)
            schedule = findings.inspected(sweep, inputs)[0]
        program, trips = trace.program, [x / sites.size for x in work[1:]]
        value = reader(program, sweep.reduce)(totals) if sites.size else None
        drew = bool(sites.size and program.drew is not None and totals[program.drew])
        return Finished(schedule, value, drew, stores, seconds, trips)

    def _on_one_node(self, trace: Trace, kept: _Kept, work: list[float], sweep: Sweep) -> Schedule:
        if kept.alone is None or kept.alone[0] != work:
            declared, *trips = work or [0.0]
            flops, memory_bytes = trace.cost.with_trips(trips, sweep.sites.size)
            kept.alone = (
                work,
                self._tools.transport.on_one_node(sweep, flops + declared, memory_bytes),
            )
        return kept.alone[1]

    def _kept_for(self, trace: Trace, sweep: Sweep, inputs: Inputs) -> _Kept:
        """Sweeps that take turns on two matrices each keep their own notes."""
        slots = self.noting_code(trace, sweep, inputs, may_fail=False).sources.slots
        sources = (inputs.storages[slot] for slot in slots)
        key = trace, *map(weakref.ref, (sweep.sites, *inputs.maps, *sources))
        if (kept := self._kept.get(key)) is None:
            nbytes = _SITE_BYTES * sweep.sites.domain.held.size
            self._kept.put(
                key, kept := _Kept(), nbytes + sum(inputs.storages[x].nbytes for x in slots)
            )
        return kept
