"""Sets of sites, and fixed maps from the sites of one grid to those of another."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from canopy.lattice import memory
from canopy.lattice.box import Box, Coordinates
from canopy.lattice.domain import Domain, Scope

T = TypeVar("T")


class Sites:
    """All sites of a domain, those of one parity, or those that a mask over the held box picks."""

    __slots__ = ("__weakref__", "domain", "mask", "parity", "serial", "size")

    def __init__(
        self, domain: Domain, *, parity: int | None = None, mask: NDArray[np.bool_] | None = None
    ) -> None:
        self.domain, self.parity, self.mask = domain, parity, mask
        self.serial = next(domain.world.serials)
        if mask is not None:
            self.size = sum(domain.world.meet("grid.subset()", int(np.count_nonzero(mask)))[0])
        elif parity is not None:
            self.size = (domain.size + 1 - parity) // 2
        else:
            self.size = domain.size

    def contains(self, coords: Coordinates) -> NDArray[np.bool_]:
        if self.mask is not None:
            return self.mask[self.domain.held.relative(coords)]
        if self.parity is not None:
            return np.asarray(sum(coords) % 2 == self.parity)
        return np.ones(np.broadcast_shapes(*(x.shape for x in coords)), bool)

    def members(self, box: Box) -> Coordinates:
        """The coordinates of the set's sites in `box`, in C order."""
        return box.absolute(np.nonzero(self.contains(box.coordinates())))

    def first(self) -> list[int]:
        """The C-order index of the first site that this process holds, if there is one."""
        for slab in self.domain.held.slabs(1 << 12):
            if (members := self.members(slab))[0].size:
                return [int(np.ravel_multi_index([x[0] for x in members], self.domain.shape))]
        return []


class SiteMap:
    """For each held site of `domain`, a C-order index into `target`, or -1 for no site."""

    __slots__ = ("__weakref__", "domain", "indices", "target")

    def __init__(self, domain: Domain, target: Domain, indices: NDArray[np.int64]) -> None:
        self.domain, self.target, self.indices = domain, target, indices

    def follow(self, coords: Coordinates) -> tuple[Coordinates, NDArray[np.bool_]]:
        index = self.indices[self.domain.held.relative(coords)]
        return np.unravel_index(np.maximum(index, 0), self.target.shape), index >= 0


Where = tuple[int, ...] | SiteMap  # an offset or a map

_maps: weakref.WeakKeyDictionary[Scope, weakref.WeakSet[SiteMap]] = weakref.WeakKeyDictionary()


def blank_map(domain: Domain, target: Domain) -> SiteMap:
    """One whose indices are yet to be filled in, if it fits beside the job's other maps."""
    maps = _maps.setdefault(domain.scope, weakref.WeakSet())
    memory.check_fits(sum(x.indices.nbytes for x in maps) + 8 * domain.held.size, "The maps")
    maps.add(made := SiteMap(domain, target, np.empty(domain.held.shape, np.int64)))
    return made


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


def follow(
    domain: Domain, coords: Coordinates, where: Where
) -> tuple[Coordinates, NDArray[np.bool_]]:
    """The sites that `where` leads to from these, and from which of them it leads to one."""
    if isinstance(where, SiteMap):
        return where.follow(coords)
    return domain.geometry.sites_at(tuple(x + step for x, step in zip(coords, where, strict=True)))


def indices_reached(domain: Domain, coords: Coordinates, where: Where) -> NDArray[np.int64]:
    """As `follow`, as C-order indices, with -1 for no site."""
    reached, inside = follow(domain, coords, where)
    return np.where(inside, np.ravel_multi_index(reached, target_of(domain, where).shape), -1)
