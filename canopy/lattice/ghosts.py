"""Slots for the copies of other ranks' sites. They follow a field's own slots in its memory."""

from collections.abc import Iterable

import numpy as np

from canopy.base.errors import CanopyError
from canopy.lattice.box import Coordinates, Ints, unique, unravel
from canopy.lattice.domain import MAX_HELD_SLOTS, Domain
from canopy.lattice.layout import Layout

_NONE = np.empty(0, np.int64)


class Ghosts:
    """Which remote sites have a copy here, and in which slot. All fields of a grid agree on it."""

    def __init__(self, wanted: Iterable[tuple[Domain, Ints]] = ()) -> None:
        """`wanted` has C-order indices of remote sites. A site that repeats gets one slot."""
        by_domain: dict[Domain, list[Ints]] = {}
        for domain, indices in wanted:
            by_domain.setdefault(domain, []).append(indices)
        self._tables: dict[Domain, tuple[Ints, Ints]] = {}
        for domain, lists in by_domain.items():
            indices = unique(np.concatenate(lists))
            self._tables[domain] = indices, domain.layout.slots + _places(domain, indices)
            if self.room(domain) > MAX_HELD_SLOTS:
                raise CanopyError("A rank holds and reads fewer than 2**31 sites. Use more ranks.")

    def room(self, domain: Domain) -> int:
        """The slots that a field of `domain` needs, its own among them."""
        count, lanes = len(self.copies(domain)[0]), domain.layout.lanes
        return domain.layout.slots + -(-count // lanes) * lanes

    def copies(self, domain: Domain) -> tuple[Ints, Ints]:
        """The C-order indices of the remote sites, and their slots."""
        return self._tables.get(domain, (_NONE, _NONE))

    def slots_at(self, domain: Domain, coords: Coordinates) -> Ints:
        """As `Layout.slots_at`, for any site; -1 for one that has no copy here."""
        slots = domain.layout.slots_at(coords)
        if domain.holds_all:
            return slots
        remote = ~domain.holds(coords)
        if not remote.any():
            return slots
        indices, theirs = self.copies(domain)
        slots = np.where(remote, -1, slots)
        if len(indices):
            index = np.ravel_multi_index(coords, domain.shape)[remote]
            found = np.minimum(np.searchsorted(indices, index), len(indices) - 1)
            slots[remote] = np.where(indices[found] == index, theirs[found], -1)
        return slots

    def slots_of(self, domain: Domain, indices: Ints) -> Ints:
        return self.slots_at(domain, unravel(indices, domain.shape))


NO_GHOSTS = Ghosts()


def _places(domain: Domain, indices: Ints) -> Ints:
    """The owners' order, with their whole blocks first: those are then read as whole vectors."""
    if not domain.has_boxes:
        return np.argsort(np.argsort(domain.partition.owner_of_index(indices), kind="stable"))
    coords, lanes = np.unravel_index(indices, domain.shape), domain.layout.lanes
    owners, key = domain.partition.owner(coords), np.empty_like(indices)
    for owner in np.unique(owners).tolist():
        theirs = owners == owner
        slots = Layout(domain.partition.box(owner), 4 * lanes, domain.shape).slots_at(
            tuple(x[theirs] for x in coords)
        )
        key[theirs] = slots + (owner << 32)
    _, block, filled = np.unique(key // lanes, return_inverse=True, return_counts=True)
    places = np.empty_like(indices)
    places[np.lexsort((key, filled[block] < lanes))] = np.arange(len(indices))
    return places
