"""A node's own sites on the actors. A site's *place* counts them in C order."""

import abc
import bisect
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.box import Box, Coordinates, Ints, unravel
from canopy.lattice.domain import Domain
from canopy.lattice.sets import Sites
from canopy.lattice.storage import Storage
from canopy.lattice.view import View

_MOST_OFFSETS = 32  # with a table of their own; a task's offsets may differ at every site


class OwnSites(abc.ABC):
    """The sites that one node owns of a grid, and their values as rows, one for each place."""

    size: int

    @abc.abstractmethod
    def coordinates(self) -> Coordinates:
        """Arrays that broadcast against each other, to the sites in the order of their places."""

    @abc.abstractmethod
    def place_of(self, coords: tuple[int, ...]) -> int:
        """For one of these sites."""

    @abc.abstractmethod
    def places_of(self, coords: Coordinates) -> Ints:
        """For any positions, with -1 for one that is off the node or off the grid."""

    @abc.abstractmethod
    def copy_out(self, storage: Storage) -> NDArray[Any]: ...

    @abc.abstractmethod
    def put(self, storage: Storage, rows: NDArray[Any]) -> None: ...


class _InBox(OwnSites):
    def __init__(self, box: Box) -> None:
        self._box, self.size = box, box.size

    def coordinates(self) -> Coordinates:
        return self._box.coordinates()

    def place_of(self, coords: tuple[int, ...]) -> int:
        place = 0
        for x, start, stop in zip(coords, self._box.start, self._box.stop, strict=True):
            place = place * (stop - start) + x - start
        return place

    def places_of(self, coords: Coordinates) -> Ints:
        box = self._box
        places = np.ravel_multi_index(box.relative(coords), box.shape, "clip")
        return np.where(box.holds(coords), places, -1)

    def copy_out(self, storage: Storage) -> NDArray[Any]:
        return View(storage).copy_out(self._box).reshape(self.size, storage.components)

    def put(self, storage: Storage, rows: NDArray[Any]) -> None:
        View(storage).put(self._box, rows.reshape(*self._box.shape, -1))


class _Listed(OwnSites):
    def __init__(self, indices: Ints, grid: Box) -> None:
        self._indices, self._grid, self.size = indices, _InBox(grid), len(indices)
        self._shape = grid.shape

    def coordinates(self) -> Coordinates:
        return unravel(self._indices, self._shape)

    def place_of(self, coords: tuple[int, ...]) -> int:
        return bisect.bisect_left(self._indices.data, self._grid.place_of(coords))

    def places_of(self, coords: Coordinates) -> Ints:
        indices = self._grid.places_of(coords)
        places = np.searchsorted(self._indices, indices)
        return np.where(self._indices.take(places, mode="clip") == indices, places, -1)

    def copy_out(self, storage: Storage) -> NDArray[Any]:
        return View(storage).rows(self._indices)

    def put(self, storage: Storage, rows: NDArray[Any]) -> None:
        View(storage).put_rows(self._indices, rows)


def own_sites(node: int, domain: Domain) -> OwnSites:
    if domain.partition.has_boxes:
        return _InBox(domain.partition.box(node))
    return _Listed(domain.partition.indices(node), domain.geometry.box)


def sites_on(node: int, sites: Sites) -> deque[tuple[tuple[int, ...], int, int]]:
    """The coordinates, the index and the place of each of the set's."""
    own = own_sites(node, sites.domain)
    if not own.size:
        return deque()
    is_member = sites.contains(everyone := own.coordinates())
    members = tuple(np.broadcast_to(x, is_member.shape)[is_member] for x in everyone)
    coords = zip(*(x.tolist() for x in members), strict=True)
    indices, places = np.ravel_multi_index(members, sites.domain.shape), np.flatnonzero(is_member)
    return deque(zip(coords, indices.tolist(), places.tolist(), strict=True))


class Places(dict[tuple[int, ...], list[int] | None]):
    """By offset: the place that it leads to from each of a node's sites, or -1 if off the node."""

    def __init__(self, node: int, domain: Domain) -> None:
        self._own = own_sites(node, domain)
        self._around: list[Any] | None = None

    def __missing__(self, offset: tuple[int, ...]) -> list[int] | None:
        if len(self) >= _MOST_OFFSETS:
            return None
        return self.setdefault(offset, self._reached(offset).tolist())

    def _reached(self, offset: tuple[int, ...]) -> Any:
        axes = zip(self._own.coordinates(), offset, strict=True)
        return self._own.places_of(tuple(x + step for x, step in axes)).ravel()

    def around(self, steps: tuple[tuple[int, ...], ...]) -> list[Any]:
        """For each site, the places of all its neighbours; None if one is off the node."""
        if self._around is None:
            table = np.column_stack([self._reached(step) for step in steps])
            self._around = list(table)
            for place in np.flatnonzero(table.min(axis=1) < 0).tolist():
                self._around[place] = None
        return self._around
