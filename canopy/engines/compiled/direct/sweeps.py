"""A direct sweep's values: its kernel runs to the spares, and all else waits for the commit."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from canopy.backends.interface import NO_FAILURE, Totals
from canopy.engines.compiled import outbox
from canopy.engines.compiled.addresses import fixed_wheres
from canopy.engines.compiled.direct import delivery
from canopy.engines.compiled.direct.delivery import Delivery
from canopy.engines.compiled.direct.lowering import Lowered, lowered
from canopy.engines.compiled.direct.notes import Tools
from canopy.engines.compiled.direct.rows import RankRows
from canopy.engines.compiled.direct.running import Run, Tables
from canopy.engines.compiled.failures import FailedAtSite
from canopy.engines.compiled.spares import Spared, Spares
from canopy.engines.compiled.totals import OverAllRanks
from canopy.engines.compiled.transport import Reach
from canopy.ir.analysis import Analysis
from canopy.ir.inputs import Inputs
from canopy.ir.operations import F64, I64
from canopy.ir.program import Log, Program, Total
from canopy.lattice.ghosts import NO_GHOSTS
from canopy.schedule.inspector import Manifest
from canopy.task import writes
from canopy.task.sweep import Sweep
from canopy.tracing.trace import Trace


class ValueCode:
    """The kernel of a trace with notes. After the task's own totals it has those of its work."""

    def __init__(self, trace: Trace, sweep: Sweep, inputs: Inputs, tools: Tools) -> None:
        assert trace.notes is not None
        program, domain = trace.program, sweep.sites.domain
        work = [Total(trace.notes.declared, F64, "sum")]
        work += [Total(ref, I64, "sum") for ref in trace.notes.trips]
        self._work = [(ref, program.graph.value(ref)) for ref, *_ in work]
        varying = [total for total in work if program.graph.value(total.ref) is None]
        self._first = len(program.totals)
        program = attrs.evolve(program, totals=(*program.totals, *varying))
        self.lowered: Lowered = lowered(program, len(inputs.tables), domain.world.size > 1)
        # If a plan may take over, the sums must not show which kernel has run.
        planned = trace.original
        like = None if planned.notes else Analysis(outbox.lowered(planned.program)[0])
        analysis = Analysis(self.lowered.program)
        self.kernel = tools.backend.compile(analysis, domain, inputs.storages, like=like)

    def work(self, totals: Totals, sites: int) -> list[float]:
        """What so many sites have declared, and their trips through each loop."""
        found = iter(totals[self._first :])
        return [float(next(found) if fixed is None else fixed * sites) for _, fixed in self._work]


class DirectSweep:
    """All that stays the same while a kernel sweeps one set. On ranks, its accesses stay so too.

    It keeps no field, set or map alive. On ranks it is collective.
    """

    def __init__(
        self,
        code: ValueCode,
        program: Program,
        sweep: Sweep,
        inputs: Inputs,
        manifest: Manifest | None,
        tools: Tools,
        spares: Spares,
    ) -> None:
        """`program` has this sweep's offsets, which need not be those that `code` was made for."""
        analysis, sites, storages = code.kernel.analysis, sweep.sites, inputs.storages
        self.code, self.manifest, self._copies = code, manifest, tools.copies
        self._coalescing = tools.transport.coalescing
        self._program, wheres = program, fixed_wheres(program, inputs)
        self._halo = tools.transport.halo(analysis, Reach(sites, wheres, storages, manifest))
        self.ghosts = NO_GHOSTS if self._halo is None else self._halo.ghosts
        self.run = Run(code.lowered, code.kernel, sites, wheres, self.ghosts)
        self._over_all_ranks = (
            None if self._halo is None else OverAllRanks(sites.domain.world, code.lowered.program)
        )
        written = [slot for slot in analysis.stores if slot < len(storages)]
        self._spared = Spared(spares, analysis, sites, written, uncontested=())
        on_ranks = analysis.fetched if self._halo else ()
        self._rows = [RankRows(storages[slot], self.ghosts) for slot in on_ranks]

    def rows(self, inputs: Inputs) -> Tables:
        """With the values of other ranks, which this fetches."""
        fields = [inputs.storages[slot] for slot in self.code.lowered.fetched]
        if self._halo is None:
            return [table for field in fields for table in self._copies.tables(field)]
        self._halo.start(inputs.storages).finish()
        return [
            x
            for rows, field in zip(self._rows, fields, strict=True)
            for x in rows.refresh(field).tables
        ]

    def totals(self, sweep: Sweep, inputs: Inputs, rows: Tables) -> Totals:
        """Run the kernel. It raises `Declined` if that fails at a site."""
        domain, run = sweep.sites.domain, self.run
        with domain.world.together("running a kernel"):
            self._spared.provide(inputs.storages)
            totals = run.run(inputs, rows, sweep.seed, sweep.epoch, list(self._spared))
        if self._over_all_ranks is not None:
            own = None if run.launch.is_empty else totals
            totals = self._over_all_ranks(own)
        if sweep.sites.size and totals[-1] != NO_FAILURE:
            raise FailedAtSite(int(totals[-1]), self.ghosts)
        return totals

    def stores(self, sweep: Sweep, inputs: Inputs) -> list[Callable[[], None]]:
        """The actions that make the last run's writes appear. It raises if two of them clash."""
        world, deliveries, clashes = sweep.sites.domain.world, [], []
        for log, batches, sites in self._entries(sweep, inputs):
            try:
                deliveries.append(Delivery(log, inputs.storages[log.slot], batches, sites).commit)
            except writes.Clash as clash:
                clashes.append(clash.with_traceback(None))
        if self.run.pages and (
            first := writes.first(world.gather("checking writes", writes.first(clashes)))
        ):
            raise first.explain(sweep.name, sweep.sites.domain.geometry)
        return [
            functools.partial(self._spared.commit, inputs.storages, self.run.launch),
            *deliveries,
        ]

    def _entries(self, sweep: Sweep, inputs: Inputs) -> Iterator[tuple[Log, Any, Any]]:
        """For each log, what a `Delivery` needs."""
        program, swept = self._program, sweep.sites.domain
        wheres, logs = (
            fixed_wheres(program, inputs),
            list(zip(program.logs, self.run.pages, strict=True)),
        )
        if self.manifest is None or not logs:
            for log, pages in logs:
                batches = functools.partial(delivery.in_batches, log, pages, swept, wheres)
                yield log, batches, functools.partial(delivery.senders, pages, swept)
            return
        from canopy.engines.compiled.direct import mail

        made = {}
        for log, pages in logs:
            entries = delivery.entries_in(log, pages, swept, wheres)
            made[log.slot] = delivery.senders(pages, swept, entries.number), entries
        sent = made, program.logs, self.manifest, inputs.storages
        arrived = mail.delivered(swept.world, self._coalescing, *sent)
        for log, (sites, entries) in zip(program.logs, arrived.values(), strict=True):
            yield log, functools.partial(iter, [entries]), sites.take
