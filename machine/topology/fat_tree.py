"""A tree of switches, in which a message climbs by the uplinks that its target's number picks."""

import math

import numpy as np

from ..spec.tables import FatTree
from .network import Hops, Indices, ResourceGroup, ports
from .placement import nest


class FatTreeNetwork:
    """The leftmost nodes of the tree, and the links above them.

    A subtree's uplinks are those of all switches at its top. Each has a resource for each way.
    """

    def __init__(self, spec: FatTree, nodes: int) -> None:
        self._nodes = nodes
        self._levels: list[tuple[int, int, int]] = []
        names: list[str] = []
        for level, (below, uplinks) in enumerate(spec.subtrees, 1):
            if nodes > below:
                self._levels.append((below, uplinks, 2 * nodes + len(names)))
                names += [
                    f"{way}link {link} of subtree {subtree} at level {level}"
                    for subtree in range(math.ceil(nodes / below))
                    for link in range(uplinks)
                    for way in ("up", "down")
                ]
        self.groups = [ports(spec.port, nodes)]
        if spec.link is not None:
            self.groups.append(ResourceGroup("link between switches", spec.link, names))

    def place(self, layout: tuple[int, ...]) -> Indices:
        return nest(layout, [below for below, _, _ in self._levels])

    def route(self, source: Indices, target: Indices) -> list[Hops]:
        everyone = np.arange(len(source))
        up, down = [Hops(everyone, source)], [Hops(everyone, self._nodes + target)]
        for below, uplinks, first in self._levels:
            apart = np.flatnonzero(source // below != target // below)
            link = target[apart] % uplinks
            up.append(Hops(apart, first + 2 * (source[apart] // below * uplinks + link)))
            down.append(Hops(apart, first + 2 * (target[apart] // below * uplinks + link) + 1))
        return up + down[::-1]
