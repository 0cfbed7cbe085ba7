"""Sets of sites, and fixed maps from the sites of one grid to those of another."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.box import Box, Coordinates, Ints, unravel
from canopy.lattice.domain import Domain

T = TypeVar("T")


class Sites:
    """All sites of a domain, those of one parity, or those that a mask over the held box picks.

    It contains only sites that this process holds. So on one rank it may have a `mask`, even beside
    a `parity`, and on another none. `size` counts those of all ranks.
    """

    __slots__ = ("__weakref__", "_least", "domain", "mask", "parity", "serial", "size")

    def __init__(
        self, domain: Domain, *, parity: int | None = None, mask: NDArray[np.bool_] | None = None
    ) -> None:
        self.domain, self.parity, self.mask = domain, parity, domain.owned
        self.serial = next(domain.world.serials)
        self._least = parity or 0  # the index of its first site, if the ranks have no boxes
        if mask is not None:
            self.mask = mask = mask if domain.owned is None else mask & domain.owned
            own = [] if domain.has_boxes else self._first_held()
            count, least = int(np.count_nonzero(mask)), min(own, default=domain.size)
            counts, leasts = domain.world.meet("grid.subset()", count, least)
            self.size, self._least = sum(counts), min(leasts)
        elif parity is not None:
            self.size = (domain.size + 1 - parity) // 2
        else:
            self.size = domain.size

    def contains(self, coords: Coordinates) -> NDArray[np.bool_]:
        """For coordinates in the held box."""
        if self.mask is not None:
            chosen = self.mask[self.domain.held.relative(coords)]
            return chosen if self.parity is None else chosen & (sum(coords) % 2 == self.parity)
        if self.parity is not None:
            return np.asarray(sum(coords) % 2 == self.parity)
        return np.ones(np.broadcast_shapes(*(x.shape for x in coords)), bool)

    def members(self, box: Box) -> Coordinates:
        """The coordinates of the set's sites in `box`, in C order."""
        return box.absolute(np.nonzero(self.contains(box.coordinates())))

    def first(self) -> list[int]:
        """The C-order index of the site at which this process is to try a task, if there is one.

        The lowest rank's error counts. Among boxes that rank has the set's first site, as a rule.
        """
        return self._first_held() if self.domain.has_boxes else [self._least] * bool(self.size)

    def _first_held(self) -> list[int]:
        for slab in self.domain.held.slabs(1 << 12):
            if (members := self.members(slab))[0].size:
                return [int(np.ravel_multi_index([x[0] for x in members], self.domain.shape))]
        return []


class Line(NamedTuple):
    """A coordinate of a map's target that depends on the coordinate along one `axis` alone."""

    axis: int
    values: Ints  # for each held coordinate; -1 for no site


Lines = tuple[Line, ...]  # one for each axis of the target


class SiteMap:
    """For each held site of `domain`, a site of `target` or none.

    A *regular* map has `lines`, and is planned by boxes. Any other has only `indices`.
    """

    __slots__ = ("__weakref__", "domain", "lines", "stored", "target")

    def __init__(
        self, domain: Domain, target: Domain, stored: Ints | None, lines: Lines | None = None
    ) -> None:
        """`stored` has the `indices`. A regular map needs none."""
        self.domain, self.target, self.stored, self.lines = domain, target, stored, lines

    @property
    def indices(self) -> Ints:
        """For each held site a C-order index into `target`, or -1."""
        if self.stored is None:
            return self.indices_in(self.domain.held)
        return self.stored

    def indices_in(self, box: Box) -> Ints:
        return np.broadcast_to(indices_reached(self.domain, box.coordinates(), self), box.shape)

    def follow(self, coords: Coordinates) -> tuple[Coordinates, NDArray[np.bool_]]:
        held = self.domain.held.relative(coords)
        if self.lines is None:
            index = self.indices[held]
            return unravel(np.maximum(index, 0, dtype=np.int64), self.target.shape), index >= 0
        reached = [line.values[held[line.axis]] for line in self.lines]
        inside = np.ones(np.broadcast_shapes(*map(np.shape, coords)), bool)
        for y in reached:
            inside &= y >= 0
        return tuple(np.maximum(y, 0) for y in reached), inside


Where = tuple[int, ...] | SiteMap  # an offset or a map


class SiteCache:
    """Things that depend on a set of sites and its addresses, each kept while anything uses it."""

    def __init__(self) -> None:
        self._by_sites: weakref.WeakKeyDictionary[Sites, Any] = weakref.WeakKeyDictionary()

    def get(self, sites: Sites, wheres: Sequence[Where], key: Hashable, make: Callable[[], T]) -> T:
        known = self._by_sites.setdefault(sites, weakref.WeakValueDictionary())
        key = key, *(weakref.ref(x) if isinstance(x, SiteMap) else x for x in wheres)
        found: T = known.get(key) or known.setdefault(key, make())
        return found


def target_of(domain: Domain, where: Where) -> Domain:
    return where.target if isinstance(where, SiteMap) else domain


def is_regular(where: Where) -> bool:
    """Whether each coordinate that it leads to depends on only one of the site's."""
    return not isinstance(where, SiteMap) or where.lines is not None


def follow_along(domain: Domain, axis: int, x: Ints, where: Where) -> dict[int, Ints]:
    """What held coordinates along one axis decide of where a regular `where` leads.

    These are coordinates of the target, by its axis, with -1 for no site.
    """
    if not isinstance(where, SiteMap):
        return {axis: domain.geometry.along(axis, x + where[axis])}
    assert where.lines is not None
    held = x - domain.held.start[axis]
    return {mu: line.values[held] for mu, line in enumerate(where.lines) if line.axis == axis}


def follow(
    domain: Domain, coords: Coordinates, where: Where
) -> tuple[Coordinates, NDArray[np.bool_]]:
    """The sites that `where` leads to from these, and from which of them it leads to one."""
    if isinstance(where, SiteMap):
        return where.follow(coords)
    reached, inside = list(coords), np.ones(np.broadcast_shapes(*map(np.shape, coords)), bool)
    for axis in np.flatnonzero(where).tolist():
        x = coords[axis] + where[axis]
        reached[axis] = domain.geometry.wrapped(axis, x)
        inside &= domain.geometry.inside(axis, x)
    return tuple(reached), inside


def indices_reached(domain: Domain, coords: Coordinates, where: Where) -> NDArray[np.int64]:
    """As `follow`, as C-order indices, with -1 for no site."""
    reached, inside = follow(domain, coords, where)
    return np.where(inside, np.ravel_multi_index(reached, target_of(domain, where).shape), -1)


def reaches_itself(sites: Sites, where: Where) -> bool:
    """Whether `where` leads from any held site of the set to one."""
    domain = sites.domain
    slabs = map(Box.coordinates, domain.held.slabs(1 << 16))
    return target_of(domain, where) is domain and any(
        lead_into(sites, sites.contains(x), *follow(domain, x, where)) for x in slabs
    )


def lead_into(
    sites: Sites, chosen: NDArray[np.bool_], reached: Coordinates, inside: NDArray[np.bool_]
) -> bool:
    """Whether any `chosen` entry of what `follow` gave is a held site of the set."""
    held = sites.domain.held
    if not sites.domain.holds_all:
        inside = inside & held.holds(reached)
        reached = tuple(map(np.clip, reached, held.start, np.subtract(held.stop, 1)))
    return bool((chosen & inside & sites.contains(reached)).any())
