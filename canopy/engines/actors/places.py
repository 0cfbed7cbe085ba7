"""A node's own sites on the actors. A site's *place* counts them in C order."""

from collections import deque
from typing import Any

import numpy as np

from canopy.lattice.domain import Domain
from canopy.lattice.sets import Sites

_MOST_OFFSETS = 32  # with a table of their own; a task's offsets may differ at every site


def sites_on(node: int, sites: Sites) -> deque[tuple[tuple[int, ...], int, int]]:
    """The coordinates, the index and the place of each of the set's."""
    box = sites.domain.partition.box(node)
    if not box.size:
        return deque()
    members = sites.members(box)
    coords = zip(*(x.tolist() for x in members), strict=True)
    indices = np.ravel_multi_index(members, sites.domain.shape)
    places = np.ravel_multi_index(box.relative(members), box.shape)
    return deque(zip(coords, indices.tolist(), places.tolist(), strict=True))


class Places(dict[tuple[int, ...], list[int] | None]):
    """By offset: the place that it leads to from each of a node's sites, or -1 if off the node."""

    def __init__(self, node: int, domain: Domain) -> None:
        self._box = domain.partition.box(node)
        self._around: list[Any] | None = None

    def __missing__(self, offset: tuple[int, ...]) -> list[int] | None:
        if len(self) >= _MOST_OFFSETS:
            return None
        return self.setdefault(offset, self._reached(offset).tolist())

    def _reached(self, offset: tuple[int, ...]) -> Any:
        box = self._box
        reached = tuple(x + step for x, step in zip(box.coordinates(), offset, strict=True))
        within = box.relative(reached)
        places = np.where(box.holds(reached), np.ravel_multi_index(within, box.shape, "clip"), -1)
        return places.ravel()

    def around(self, steps: tuple[tuple[int, ...], ...]) -> list[Any]:
        """For each site, the places of all its neighbours; None if one is off the node."""
        if self._around is None:
            table = np.column_stack([self._reached(step) for step in steps])
            self._around = list(table)
            for place in np.flatnonzero(table.min(axis=1) < 0).tolist():
                self._around[place] = None
        return self._around
