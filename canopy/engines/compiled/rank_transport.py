"""Compiled sweeps on MPI ranks: each transfer of the schedule is a real message.

The owner of an update's target fetches the value from the sender's outbox, as if it were a read.
"""

import numpy as np

from canopy.base.hardware import Schedule
from canopy.engines.compiled.exchange import Blocks, Exchange
from canopy.engines.compiled.outbox import Send
from canopy.engines.compiled.scatter import Calls, own_calls
from canopy.engines.compiled.transport import Reach, Storages, Transport
from canopy.ir.analysis import Analysis
from canopy.ir.tables import targets_in
from canopy.lattice.sets import indices_reached
from canopy.ranks.world import World
from canopy.schedule.inspector import Demand, Inspector, Manifest
from canopy.schedule.noted import LogInspector, Noted
from canopy.task.demands import LOGGED, Part


class RankTransport(Transport):
    """The transport of one rank among several.

    Every method is collective. It shares no schedule, which one rank might have lost.
    """

    def inspect(self, demand: Demand, storages: Storages) -> tuple[Schedule, Manifest]:
        return _gathered(demand.sites.domain.world, Inspector(demand, self._policy))

    def inspect_notes(self, demand: Demand, notes: Noted) -> tuple[Schedule, Manifest]:
        inspector = LogInspector(demand, self._policy, notes)
        schedule, manifest = _gathered(demand.sites.domain.world, inspector)
        return schedule, manifest._replace(target=targets_in(notes.words[manifest.entry]))

    def halo(self, analysis: Analysis, reach: Reach) -> Exchange:
        sites, _, storages, manifest = reach
        reads = (
            _all_loads(analysis, reach) if manifest is None else _scheduled_reads(manifest, reach)
        )
        # A lane loads for every path through the task, and so also where nothing was sent.
        loaded = {slot for slot, address in analysis.loads if address is not None}
        return Exchange(sites.domain.world, reads, storages, [*loaded, *analysis.fetched])

    def calls(self, sends: list[Send], reach: Reach) -> tuple[Calls, Exchange]:
        sites, wheres, storages, manifest = reach
        assert manifest is not None
        calls, domain = own_calls(sends, wheres), sites.domain
        world, owner = domain.world, np.empty_like(calls.site)
        for number, send in enumerate(sends):
            chosen = calls.send == number
            owner[chosen] = storages[send.slot].domain.partition.owner_of_index(
                calls.target[chosen]
            )
        # The manifest has the same remote calls, by round. By site and field, the orders agree.
        slots = np.array([send.slot for send in sends])[calls.send]
        remote = np.flatnonzero(owner != world.rank)
        written = np.array(
            [x.part.slot if writes and x.part and x.nbytes else -1 for writes, x in manifest.kinds]
        )
        rows = np.flatnonzero(written[manifest.kind] >= 0)
        rows = rows[np.lexsort((written[manifest.kind[rows]], manifest.place[rows]))]
        transfer = np.full_like(owner, -1)
        transfer[remote[np.lexsort((slots[remote], calls.site[remote]))]] = manifest.transfer[rows]
        site = np.ravel_multi_index(domain.held.sites(calls.site), domain.shape)
        table = np.stack([site, calls.send, calls.target, transfer])
        given = [table[:, owner == rank] for rank in range(world.size)]
        table = np.concatenate(world.deal("planning messages", given), axis=1)
        *columns, transfer = table[:, np.argsort(table[0], kind="stable")]
        calls, pieces = Calls(*columns), []
        for number, send in enumerate(sends):
            chosen = (calls.send == number) & (transfer >= 0)
            pieces.append(
                (Part(send.outbox, tuple(send.boxed)), calls.site[chosen], transfer[chosen])
            )
        return calls, Exchange(world, Blocks.joined(pieces), storages)


def _gathered(world: World, inspector: Inspector) -> tuple[Schedule, Manifest]:
    own, manifest = inspector.play(np.array([world.rank]))
    return Schedule.joined(world.gather("planning a sweep", own)), manifest


def _scheduled_reads(manifest: Manifest, reach: Reach) -> Blocks:
    domain, pieces = reach.sites.domain, []
    for number, (writes, (address, nbytes, part, *_)) in enumerate(manifest.kinds):
        if not writes and nbytes and part:
            chosen = manifest.kind == number
            if manifest.target is not None and address == LOGGED:
                index = manifest.target[chosen]
            else:
                readers = domain.held.sites(manifest.place[chosen])
                index = indices_reached(domain, readers, reach.wheres[address])
            pieces.append((part, index, manifest.transfer[chosen]))
    return Blocks.joined(pieces)


def _all_loads(analysis: Analysis, reach: Reach) -> Blocks:
    """Every remote value that a kernel loads, in one transfer from each owner."""
    domain, pieces = reach.sites.domain, []
    members = reach.sites.members(domain.held)
    for (slot, address), numbers in analysis.loads.items():
        if address is not None:
            storage = reach.storages[slot]
            index = indices_reached(domain, members, reach.wheres[address])
            index = np.unique(index[index >= 0])
            index = index[storage.domain.partition.owner_of_index(index) != domain.world.rank]
            components = tuple(sorted({number // storage.parts for number in numbers}))
            pieces.append((Part(slot, components), index, np.zeros_like(index)))
    return Blocks.joined(pieces)
