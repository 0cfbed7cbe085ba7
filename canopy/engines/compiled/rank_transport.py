"""Compiled sweeps on MPI ranks: each transfer of the schedule is a real message.

The owner of an update's target fetches the value from the sender's outbox, as if it were a read.
"""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from canopy.backends.interface import Backend, Kernel
from canopy.engines import combining
from canopy.engines.compiled.blocks import HELD, SHARED, Blocks, Piece
from canopy.engines.compiled.exchange import Exchange, Route
from canopy.engines.compiled.merging import MergingScatter
from canopy.engines.compiled.offloaded import Offloaded, offloaded
from canopy.engines.compiled.outbox import Send
from canopy.engines.compiled.scatter import Calls, Scatter, own_calls
from canopy.engines.compiled.transport import Inspected, Reach, Storages, Transport
from canopy.ir.analysis import Analysis
from canopy.ir.tables import targets_in
from canopy.lattice.box import Ints, unique
from canopy.lattice.sets import indices_reached
from canopy.lattice.storage import Storage
from canopy.ranks.world import World
from canopy.schedule import whole
from canopy.schedule.carrying import KEPT
from canopy.schedule.finishing import Direct
from canopy.schedule.inspector import Inspector, Manifest
from canopy.schedule.noted import Noted
from canopy.task.demands import LOGGED, Part
from canopy.task.sweep import Sweep
from canopy.tracing.offloading import Read
from canopy.tracing.trace import Trace


class RankTransport(Transport):
    """The transport of one rank among several.

    Every method is collective. It shares no schedule, which one rank might have lost.
    """

    def inspect(
        self, trace: Trace, sweep: Sweep, reach: Reach, choices: NDArray[np.int32] | None
    ) -> Inspected:
        inspector = Inspector(self._demand(trace, reach, choices), self._policy)
        return self._inspected(inspector, trace, sweep, reach)

    def inspect_notes(self, trace: Trace, sweep: Sweep, reach: Reach, notes: Noted) -> Inspected:
        schedule, manifest = super().inspect_notes(trace, sweep, reach, notes)
        assert manifest is not None
        return schedule, manifest._replace(target=targets_in(notes.words[manifest.entry]))

    def halo(self, analysis: Analysis, reach: Reach) -> Exchange:
        world, manifest = reach.sites.domain.world, reach.manifest
        if manifest is None:
            return Exchange(world, _all_loads(analysis, reach), reach.storages, _loaded(analysis))
        reads = Blocks.joined([piece for _, piece in _scheduled_reads(manifest, reach)])
        return Exchange(world, reads, reach.storages, _loaded(analysis), self._route(manifest))

    def offloaded(
        self, backend: Backend, kernel: Kernel, trace: Trace, reach: Reach
    ) -> Offloaded | None:
        if not (cuts := self.cuts(trace).cuts):
            return None
        assert reach.manifest is not None
        reads, route = _scheduled_reads(reach.manifest, reach), self._route(reach.manifest)
        return offloaded(
            backend,
            kernel,
            cuts,
            reads,
            reach.sites.domain,
            reach.storages,
            _loaded(kernel.analysis),
            route,
        )

    def scatter(self, sends: list[Send], reach: Reach) -> Scatter | MergingScatter:
        manifest, domain = reach.manifest, reach.sites.domain
        assert manifest is not None
        calls, owner, row = _own_calls(sends, reach, manifest)
        transfer = np.append(manifest.transfer, -1)[row]
        route = self._route(manifest)._replace(keeper=None, is_outward=True)
        scatter = functools.partial(_scatter, domain.world, sends, route)
        whole = functools.partial(scatter, calls, owner, transfer)
        verbs = ([x.verb for x in sends if x.slot == slot] for slot in {x.slot for x in sends})
        if not (self.coalescing.combine and all(map(combining.commute, verbs))):
            return whole(reach.storages)
        assert manifest.carrier is not None
        carrier, is_remote = np.append(manifest.carrier, -1)[row], row >= 0
        leaves = carrier == row
        merged = scatter(calls.only(leaves), owner[leaves], transfer[leaves], reach.storages)
        return MergingScatter(
            sends, calls.only(is_remote), carrier[is_remote], domain, merged, whole
        )

    def _direct(self, inspector: Inspector, fields: tuple[Storage, ...]) -> tuple[Direct, Manifest]:
        return whole.on_ranks(inspector, fields, self.scheduling.takes_census)

    def _route(self, manifest: Manifest) -> Route:
        return Route(self.coalescing, manifest.schedule, self.scheduling.keeper)


def _loaded(analysis: Analysis) -> list[int]:
    """A lane loads for every path through the task, and so also where nothing was sent."""
    return [*{slot for slot, x in analysis.loads if x is not None}, *analysis.fetched]


def _own_calls(sends: list[Send], reach: Reach, manifest: Manifest) -> tuple[Calls, Ints, Ints]:
    """With their sites as indices; and the owner of each, and its row in the manifest or -1."""
    calls, domain = own_calls(sends, reach.wheres), reach.sites.domain
    owner = np.empty_like(calls.site)
    for number, send in enumerate(sends):
        chosen, partition = calls.send == number, reach.storages[send.slot].domain.partition
        owner[chosen] = partition.owner_of_index(calls.target[chosen])
    # The manifest has the same remote calls, by round. By site, field and call, the orders agree.
    slots = np.array([send.slot for send in sends])[calls.send]
    remote = np.flatnonzero(owner != domain.world.rank)
    written = np.array(
        [x.part.slot if writes and x.nbytes else -1 for writes, x in manifest.kinds] + [-1]
    )
    rows = np.flatnonzero(written[manifest.kind] >= 0)
    kind, row = manifest.kind[rows], np.full_like(owner, -1)
    rows = rows[np.lexsort((kind, written[kind], manifest.place[rows]))]
    row[remote[np.lexsort((slots[remote], calls.site[remote]))]] = rows
    site = np.ravel_multi_index(domain.held.sites(calls.site), domain.shape)
    return calls._replace(site=site), owner, row


def _scatter(
    world: World,
    sends: list[Send],
    route: Route,
    calls: Calls,
    owner: Ints,
    transfer: Ints,
    storages: Storages,
) -> Scatter:
    table = np.stack([*calls, transfer])
    given = [table[:, owner == rank] for rank in range(world.size)]
    table = np.concatenate(world.deal("planning messages", given), axis=1)
    *columns, transfer = table[:, np.argsort(table[0], kind="stable")]
    calls, pieces = Calls(*columns), []
    for number, send in enumerate(sends):
        chosen = (calls.send == number) & (transfer >= 0)
        pieces.append((Part(send.outbox, tuple(send.boxed)), calls.site[chosen], transfer[chosen]))
    exchange = Exchange(world, Blocks.joined(pieces), storages, route=route)
    return Scatter(world, sends, calls, exchange, storages)


def _scheduled_reads(manifest: Manifest, reach: Reach) -> Sequence[tuple[Read, Piece]]:
    """For each kind of read: its part, and the index and the transfer of each remote value."""
    domain, pieces, transfer = reach.sites.domain, [], manifest.transfer
    if (carrier := manifest.carrier) is not None:
        transfer = np.where(carrier == np.arange(len(carrier)), transfer, SHARED)
        transfer[carrier == KEPT] = HELD
    for number, (writes, (address, nbytes, part, *_)) in enumerate(manifest.kinds):
        if not writes and nbytes:
            chosen = manifest.kind == number
            if manifest.target is not None and address == LOGGED:
                index = manifest.target[chosen]
            else:
                readers = domain.held.sites(manifest.place[chosen])
                index = indices_reached(domain, readers, reach.wheres[address])
            pieces.append(((address, part), (part, index, transfer[chosen])))
    return pieces


def _all_loads(analysis: Analysis, reach: Reach) -> Blocks:
    """Every remote value that a kernel loads, in one transfer from each owner."""
    domain, pieces = reach.sites.domain, []
    members = reach.sites.members(domain.held)
    for (slot, address), numbers in analysis.loads.items():
        if address is not None:
            storage = reach.storages[slot]
            index = indices_reached(domain, members, reach.wheres[address])
            index = unique(index[index >= 0])
            index = index[storage.domain.partition.owner_of_index(index) != domain.world.rank]
            components = tuple(sorted({number // storage.parts for number in numbers}))
            pieces.append((Part(slot, components), index, np.zeros_like(index)))
    return Blocks.joined(pieces)
