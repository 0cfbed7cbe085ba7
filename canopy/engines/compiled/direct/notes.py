"""Find a sweep's accesses and each site's work, with a kernel that works out nothing else."""

from typing import Any, NamedTuple

import attrs
import numpy as np

from canopy.backends.interface import Backend, Kernel
from canopy.engines.compiled.addresses import Sources, fixed_wheres
from canopy.engines.compiled.direct.lowering import lowered
from canopy.engines.compiled.direct.rows import Copies, RankRows, copy_rows
from canopy.engines.compiled.direct.running import Pages, Run
from canopy.engines.compiled.transport import Inspected, Reach, Transport
from canopy.engines.interface import Work
from canopy.ir import loops
from canopy.ir.analysis import Analysis
from canopy.ir.inputs import Inputs
from canopy.ir.program import Program
from canopy.ir.tables import kinds_in, targets_in
from canopy.lattice.box import Ints
from canopy.lattice.ghosts import NO_GHOSTS
from canopy.lattice.sets import Sites
from canopy.lattice.storage import Storage
from canopy.schedule.holdings import Held
from canopy.schedule.noted import Noted
from canopy.task.demands import LOGGED
from canopy.task.sweep import Sweep
from canopy.tracing.trace import Trace

_CALL = "following a chain of reads"
_HELD = "comparing what is kept"
_NO_PAGES = np.zeros(0, np.int64), np.zeros((0, 0))


class Tools(NamedTuple):
    """What all of a job's direct sweeps share."""

    backend: Backend
    transport: Transport
    copies: Copies


class NotingCode:
    """The part of a trace that decides its notes. It serves any sites."""

    def __init__(self, trace: Trace, inputs: Inputs, on_ranks: bool, may_fail: bool) -> None:
        """If the sweep is known not to fail, its loops need not look for that."""
        assert trace.notes is not None
        whole, notes = trace.program, trace.notes
        graph = whole.graph if may_fail else loops.without_stops(whole.graph)
        self.varying = tuple(ref for ref in notes.work if graph.value(ref) is None)
        program = Program(graph, whole.fields, whole.addresses)
        self.lowered = lowered(program, len(inputs.tables), on_ranks, notes.entries, self.varying)
        self.analysis = Analysis(self.lowered.program)
        self.sources = Sources(self.analysis)
        self._kernel: Kernel | None = None

    def kernel(self, backend: Backend, sites: Sites, inputs: Inputs) -> Kernel:
        self._kernel = self._kernel or backend.compile(self.analysis, sites.domain, inputs.storages)
        return self._kernel


@attrs.define(eq=False)
class Findings:
    """The notes of one sweep. They keep no set alive, and hold until new ones are taken."""

    trace: Trace
    noted: Noted
    work: Work
    tools: Tools
    _inspected: tuple[Held, Inspected] | None = None  # with what the nodes held before

    def inspected(self, sweep: Sweep, inputs: Inputs) -> Inspected:
        """It is collective."""
        trace, transport, last = self.trace, self.tools.transport, self._inspected
        held = transport.held(trace, inputs.storages)
        if last is None or (held and sweep.sites.domain.world.any(_HELD, last[0] != held)):
            reach = Reach(sweep.sites, fixed_wheres(trace.program, inputs), inputs.storages)
            last = self._inspected = held, transport.inspect_notes(trace, sweep, reach, self.noted)
        return last[1]


class NoteTaker:
    """Takes one trace's notes on one set of sites, anew only when their sources have changed.

    On ranks it is collective. A site that lacks a remote value gives up its loops; the ranks then
    exchange all that was missing and begin again, until nothing is.
    """

    def __init__(self, trace: Trace, code: NotingCode, tools: Tools) -> None:
        self._trace, self._code, self._tools = trace, code, tools
        self._run: Run | None = None
        self._halo: Any = None
        self._last: tuple[list[Any], Findings] | None = None

    def findings(self, sweep: Sweep, inputs: Inputs) -> Findings:
        world = sweep.sites.domain.world
        state = [*self._code.sources.state(sweep, inputs), *(x.domain for x in inputs.storages)]
        if world.any("checking addresses", self._last is None or self._last[0] != state):
            self._last = None  # the kernel overwrites them
            self._last = state, self._take(sweep, inputs)
        assert self._last is not None
        return self._last[1]

    def _take(self, sweep: Sweep, inputs: Inputs) -> Findings:
        sites, trace, tools = sweep.sites, self._trace, self._tools
        wheres, domain = fixed_wheres(trace.program, inputs), sites.domain
        domain.check_held()
        if domain.world.any("noting accesses", self._run is None):
            self._halo = tools.transport.halo(
                self._code.analysis, Reach(sites, wheres, inputs.storages)
            )
            kernel = self._code.kernel(tools.backend, sites, inputs)
            ghosts = NO_GHOSTS if self._halo is None else self._halo.ghosts
            self._run = Run(self._code.lowered, kernel, sites, wheres, ghosts)
        assert self._run is not None
        if self._halo is None:
            fields = (inputs.storages[slot] for slot in self._code.lowered.fetched)
            rows = [table for field in fields for table in tools.copies.tables(field)]
            self._run.run(inputs, rows, sweep.seed, sweep.epoch)
        else:
            self._halo.start(inputs.storages).finish()
            self._follow_chains(self._run, sweep, inputs)
        (pages,) = self._run.pages or [Pages(np.zeros(domain.held.size + 1, np.int64), *_NO_PAGES)]
        work, declared = self._work(self._run, sites)
        targets = [inputs.storages[x.part.slot].domain for x in trace.patterns[0].accesses]
        noted = Noted(*pages[:2], targets, np.asarray(work.flops + declared), work.memory_bytes)
        return Findings(trace, noted, work, tools)

    def _work(self, run: Run, sites: Sites) -> tuple[Work, Any]:
        """And what is declared."""
        trace, cost = self._trace, self._trace.cost
        assert trace.notes is not None
        found = dict(zip(self._code.varying, run.tallies(), strict=True))
        declared, *trips = (found.get(x, trace.program.graph.value(x)) for x in trace.notes.work)
        flops, memory_bytes = (np.asarray(x, float) for x in cost.with_trips(trips))
        sums = sites.domain.world.gather("counting trips", [np.sum(x) for x in trips])
        means = [
            x / (sites.size or 1) if np.ndim(n) else n
            for x, n in zip(np.sum(sums, 0), trips, strict=True)
        ]
        return Work(flops, memory_bytes, means), declared

    def _follow_chains(self, run: Run, sweep: Sweep, inputs: Inputs) -> None:
        world, storages = sweep.sites.domain.world, inputs.storages
        rows = {x: RankRows(storages[x]).refresh(storages[x]) for x in self._code.lowered.fetched}
        steps = self._trace.patterns[0].steps
        read = [
            x.part.slot if x.address == LOGGED and not writes else -1
            for writes, accesses in steps
            for x in accesses
        ]
        while True:
            with world.together(_CALL):
                run.run(
                    inputs,
                    [x for one in rows.values() for x in one.tables],
                    sweep.seed,
                    sweep.epoch,
                )
            words = run.pages[0].words if run.pages else _NO_PAGES[0]
            slots, targets = np.array([*read, -1])[kinds_in(words)], targets_in(words)
            asked: list[dict[int, Any]] = [{} for _ in range(world.size)]
            for slot, known in rows.items():
                missing = known.missing(targets[slots == slot])
                owners = storages[slot].domain.partition.owner_of_index(missing)
                for owner in np.unique(owners).tolist():
                    asked[owner][slot] = missing[owners == owner]
            if not world.any(_CALL, any(asked)):
                return
            replies = [
                {slot: _held_rows(storages[slot], indices) for slot, indices in x.items()}
                for x in world.deal(_CALL, asked)
            ]
            for request, reply in zip(asked, world.deal(_CALL, replies), strict=True):
                for slot, indices in request.items():
                    rows[slot].add(indices, reply[slot])


def _held_rows(field: Storage, indices: Ints) -> Any:
    return copy_rows(field, NO_GHOSTS.slots_of(field.domain, indices))
