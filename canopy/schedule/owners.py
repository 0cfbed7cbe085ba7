"""Which node each of a sweep's addresses leads to."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from canopy.lattice import memory
from canopy.lattice.box import Ints, ranges
from canopy.lattice.domain import Domain
from canopy.lattice.sets import SiteMap, Where, follow_along, indices_reached, is_regular, target_of
from canopy.schedule.stencils import remembered

_NOWHERE = -(1 << 40)  # a term past an open edge: no sum of terms makes up for it


class Owners:
    """The owners of the sites that are read or changed, counted from the node that does it.

    For a regular address between boxes that *distance* is a sum, with one term for each of a
    site's coordinates.
    """

    def __init__(self, domain: Domain, wheres: Sequence[Where]) -> None:
        self._domain, self._count = domain, len(wheres)
        self._wheres = {  # those that are known, and may leave a node
            address: where
            for address, where in enumerate(wheres)
            if where and domain.partition.count * target_of(domain, where).partition.count > 1
        }

    def borders(self) -> list[Ints] | None:
        """Some held coordinates along each axis, such that a site with none of them stays local.

        It is None if an address or a partition is irregular.
        """
        wheres, axes = [*self._wheres.values()], range(self._domain.ndim)
        if not all(map(self._has_terms, wheres)):
            return None
        return remembered(self._domain, wheres, "borders", lambda: [*map(self._border, axes)])

    def distances(self, nodes: Ints, places: Ints) -> NDArray[np.int32]:
        """As `[address, site]`, for the held sites at `places`, which `nodes` own. No site is 0."""
        held = self._domain.held
        distances = np.zeros((self._count, len(places)), np.int32)
        coords = held.sites(places) if any(map(is_regular, self._wheres.values())) else ()
        for address, where in self._wheres.items():
            if not self._has_terms(where):
                if isinstance(where, SiteMap) and where.lines is None:
                    index = where.indices.take(places)
                else:
                    index = indices_reached(self._domain, coords, where)
                far = target_of(self._domain, where).partition.owner_of_index(index) - nodes
                distances[address] = far * (index >= 0)
                continue
            total = np.zeros(len(places), np.int64)
            for axis, (x, start, stop) in enumerate(
                zip(coords, held.start, held.stop, strict=True)
            ):
                if self._moves(where, axis) and stop - start < len(x):
                    total += self._terms(axis, np.arange(start, stop), where).take(x - start)
                elif self._moves(where, axis):
                    total += self._terms(axis, x, where)
            distances[address] = total * (total > _NOWHERE // 2)
        return distances

    def _border(self, axis: int) -> Ints:
        wheres = [where for where in self._wheres.values() if self._moves(where, axis)]
        x = self._near_cuts(axis, wheres)
        leaves = np.zeros(len(x), bool)
        for where in wheres:
            terms = self._terms(axis, x, where)
            leaves |= (terms != 0) & (terms > _NOWHERE // 2)
        return np.asarray(x[leaves])

    def _has_terms(self, where: Where) -> bool:
        grids = self._domain, target_of(self._domain, where)
        return is_regular(where) and all(grid.partition.has_boxes for grid in grids)

    @staticmethod
    def _moves(where: Where, axis: int) -> bool:
        return isinstance(where, SiteMap) or where[axis] != 0

    def _terms(self, axis: int, x: Ints, where: Where) -> Ints:
        own, theirs = self._domain.partition, target_of(self._domain, where).partition
        terms: Ints = -own.position(axis, x) * math.prod(own.nodes[axis + 1 :])
        for mu, y in follow_along(self._domain, axis, x, where).items():
            stride = math.prod(theirs.nodes[mu + 1 :])
            terms += np.where(y >= 0, theirs.position(mu, y) * stride, _NOWHERE)
        return terms

    def _near_cuts(self, axis: int, wheres: list[Where]) -> Ints:
        """The held coordinates from which any of these addresses might cross to another node."""
        domain, extent = self._domain, self._domain.shape[axis]
        start, stop = domain.held.start[axis], domain.held.stop[axis]
        steps = [abs(where[axis]) for where in wheres if not isinstance(where, SiteMap)]
        if domain.geometry.periodic[axis]:
            steps = [min(step % extent, -step % extent) for step in steps]
        reach, count = max(steps, default=0), domain.partition.nodes[axis]
        are_offsets = len(steps) == len(wheres)
        if are_offsets and (count == 1 or not reach):
            return np.empty(0, np.int64)
        if not are_offsets or 2 * reach * count > extent:
            check_room(stop - start)
            return np.arange(start, stop)
        check_room(2 * reach * count)
        first, end = (
            np.clip(domain.partition.cuts(axis) + x, start, stop) for x in (-reach, reach)
        )
        return ranges(first, end - first)


def check_room(sites: int) -> None:
    """For looking at so many sites at once. A prediction has no fields that would be refused."""
    memory.check_fits(64 * sites, "Timing this sweep")
