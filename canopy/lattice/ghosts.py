"""Slots for the copies of other ranks' sites. They follow a field's own slots in its memory."""

from collections.abc import Iterable

import numpy as np

from canopy.base.errors import CanopyError
from canopy.lattice.box import Coordinates
from canopy.lattice.grid import MAX_HELD_SLOTS, Grid
from canopy.lattice.layout import Layout
from canopy.schedule.rounds import Ints

_NONE = np.empty(0, np.int64)


class Ghosts:
    def __init__(self, wanted: Iterable[tuple[Grid, Ints]] = ()) -> None:
        """`wanted` has C-order indices of remote sites. A site that repeats gets one slot."""
        by_grid: dict[Grid, list[Ints]] = {}
        for grid, indices in wanted:
            by_grid.setdefault(grid, []).append(indices)
        self._tables: dict[Grid, tuple[Ints, Ints]] = {}
        for grid, lists in by_grid.items():
            indices = np.unique(np.concatenate(lists))
            self._tables[grid] = indices, grid._layout.slots + _places(grid, indices)
            if self.room(grid) > MAX_HELD_SLOTS:
                raise CanopyError("A rank holds and reads fewer than 2**31 sites. Use more ranks.")

    def room(self, grid: Grid) -> int:
        """The slots that a field of `grid` needs, its own among them."""
        count, lanes = len(self._tables.get(grid, (_NONE,))[0]), grid._layout.lanes
        return grid._layout.slots + -(-count // lanes) * lanes

    def slots_at(self, grid: Grid, coords: Coordinates) -> Ints:
        """As `Layout.slots_at`, for any site; -1 for one that has no copy here."""
        slots = grid._layout.slots_at(coords)
        if grid._scope.world.size == 1:
            return slots
        remote = ~grid._layout.box.holds(coords)
        if not remote.any():
            return slots
        indices, theirs = self._tables.get(grid, (_NONE, _NONE))
        slots = np.where(remote, -1, slots)
        if len(indices):
            index = np.ravel_multi_index(coords, grid.shape)[remote]
            found = np.minimum(np.searchsorted(indices, index), len(indices) - 1)
            slots[remote] = np.where(indices[found] == index, theirs[found], -1)
        return slots

    def slots_of(self, grid: Grid, indices: Ints) -> Ints:
        return self.slots_at(grid, np.unravel_index(indices, grid.shape))


NO_GHOSTS = Ghosts()


def _places(grid: Grid, indices: Ints) -> Ints:
    """The owners' order, with their whole blocks first: those are then read as whole vectors."""
    coords, lanes = np.unravel_index(indices, grid.shape), grid._layout.lanes
    owners, key = grid._ownership.owners(coords), np.empty_like(indices)
    for owner in np.unique(owners).tolist():
        theirs = owners == owner
        slots = Layout(grid._ownership.box(owner)).slots_at(tuple(x[theirs] for x in coords))
        key[theirs] = slots + (owner << 32)
    _, block, filled = np.unique(key // lanes, return_inverse=True, return_counts=True)
    places = np.empty_like(indices)
    places[np.lexsort((key, filled[block] < lanes))] = np.arange(len(indices))
    return places
