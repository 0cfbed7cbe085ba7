"""Which values of other ranks a kernel needs, and which transfers carry them."""

from collections.abc import Sequence

import numpy as np

from canopy.backends.cpu.kernel import Kernel
from canopy.backends.cpu.tables import Where
from canopy.engines.compiled.exchange import Blocks, Exchange
from canopy.ir.program import Part
from canopy.lattice.box import Coordinates, Ints
from canopy.lattice.domain import Domain
from canopy.lattice.ghosts import Ghosts
from canopy.lattice.sets import SiteMap, Sites, follow
from canopy.lattice.storage import Storage
from canopy.schedule.inspector import Asked


class Halo:
    """The ghosts for some reads, and the exchange that fills them. Making one is collective."""

    def __init__(
        self, domain: Domain, reads: Blocks, storages: Sequence[Storage], kernel: Kernel
    ) -> None:
        self.ghosts = Ghosts(reads.sites(storages))
        # A lane loads for every path through the task, and so also where nothing was sent.
        loaded = {slot for slot, route in kernel.loads if route is not None}
        self.exchange = Exchange(domain.world, reads, storages, self.ghosts, loaded)


def scheduled_reads(asked: Asked, domain: Domain, wheres: Sequence[Where]) -> Blocks:
    """The blocks of the schedule's reads, each in its own transfer of the schedule."""
    pieces = []
    for number, (writes, route, part) in enumerate(asked.values):
        if not writes and part.components:
            chosen = asked.value == number
            sites = held_coordinates(domain, asked.site[chosen])
            pieces.append((part, _reached(domain, sites, wheres[route]), asked.transfer[chosen]))
    return Blocks.joined(pieces)


def all_loads(
    kernel: Kernel, sites: Sites, wheres: Sequence[Where], storages: Sequence[Storage]
) -> Blocks:
    """Every remote value that a kernel loads, in one transfer from each owner."""
    domain, pieces = sites.domain, []
    members = sites.members(domain.held)
    for (slot, route), numbers in kernel.loads.items():
        if route is not None:
            target, index = storages[slot].domain, _reached(domain, members, wheres[route])
            index = np.unique(index[index >= 0])
            index = index[~target.held.holds(np.unravel_index(index, target.shape))]
            components = tuple(sorted({number // storages[slot].parts for number in numbers}))
            pieces.append((Part(slot, components), index, np.zeros_like(index)))
    return Blocks.joined(pieces)


def held_coordinates(domain: Domain, places: Ints) -> Coordinates:
    """From C-order indices into the box that this process holds."""
    box = domain.held
    within = np.unravel_index(places, tuple(max(1, extent) for extent in box.shape))
    return tuple(x + start for x, start in zip(within, box.start, strict=True))


def _reached(domain: Domain, sites: Coordinates, where: Where) -> Ints:
    reached, inside = follow(domain, sites, where)
    target = where.target if isinstance(where, SiteMap) else domain
    return np.where(inside, np.ravel_multi_index(reached, target.shape), -1)
