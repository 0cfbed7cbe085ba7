"""Which values of other ranks a kernel needs, and which transfers carry them."""

from collections.abc import Sequence

import numpy as np

from canopy.backends.cpu.kernel import Kernel
from canopy.backends.cpu.tables import Where
from canopy.engines.compiled.exchange import Blocks, Exchange
from canopy.ir.program import Part
from canopy.lattice.box import Coordinates
from canopy.lattice.ghosts import Ghosts
from canopy.lattice.grid import Grid
from canopy.lattice.sets import Map, SiteSet
from canopy.lattice.storage import Storage
from canopy.schedule.inspector import Asked
from canopy.schedule.rounds import Ints


class Halo:
    """The ghosts for some reads, and the exchange that fills them. Making one is collective."""

    def __init__(
        self, grid: Grid, reads: Blocks, storages: Sequence[Storage], kernel: Kernel
    ) -> None:
        self.ghosts = Ghosts(reads.sites(storages))
        # A lane loads for every path through the task, and so also where nothing was sent.
        loaded = {slot for slot, route in kernel.loads if route is not None}
        self.exchange = Exchange(grid._scope.world, reads, storages, self.ghosts, loaded)


def scheduled_reads(asked: Asked, grid: Grid, wheres: Sequence[Where]) -> Blocks:
    """The blocks of the schedule's reads, each in its own transfer of the schedule."""
    pieces = []
    for number, (writes, route, part) in enumerate(asked.values):
        if not writes and part.components:
            chosen = asked.value == number
            sites = held_coordinates(grid, asked.site[chosen])
            pieces.append((part, _reached(grid, sites, wheres[route]), asked.transfer[chosen]))
    return Blocks.joined(pieces)


def all_loads(
    kernel: Kernel, sites: SiteSet, wheres: Sequence[Where], storages: Sequence[Storage]
) -> Blocks:
    """Every remote value that a kernel loads, in one transfer from each owner."""
    grid, pieces = sites.grid, []
    members = sites._members(grid._layout.box)
    for (slot, route), numbers in kernel.loads.items():
        if route is not None:
            target, index = storages[slot].grid, _reached(grid, members, wheres[route])
            index = np.unique(index[index >= 0])
            index = index[~target._layout.box.holds(np.unravel_index(index, target.shape))]
            components = tuple(sorted({number // storages[slot].parts for number in numbers}))
            pieces.append((Part(slot, components), index, np.zeros_like(index)))
    return Blocks.joined(pieces)


def held_coordinates(grid: Grid, places: Ints) -> Coordinates:
    """From C-order indices into the box that this process holds."""
    box = grid._layout.box
    within = np.unravel_index(places, tuple(max(1, extent) for extent in box.shape))
    return tuple(x + start for x, start in zip(within, box.start, strict=True))


def _reached(grid: Grid, sites: Coordinates, where: Where) -> Ints:
    reached, inside = grid._follow(sites, where)
    target = where.target if isinstance(where, Map) else grid
    return np.where(inside, np.ravel_multi_index(reached, target.shape), -1)
