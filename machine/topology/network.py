"""What the simulator needs from a topology: resources, a placement and routes."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..spec.tables import Resource

Indices = NDArray[np.int64]


class ResourceGroup(NamedTuple):
    """Resources of one kind, all with the same costs."""

    kind: str
    costs: Resource
    names: list[str]
    stores: bool = False  # a packet goes on from here only once all of it has passed


def ports(costs: Resource, nodes: int) -> ResourceGroup:
    """The links from each node to its switch, and then those back."""
    names = [f"port {way} node {node}" for way in ("out of", "into") for node in range(nodes)]
    return ResourceGroup("port", costs, names)


class Hops(NamedTuple):
    """One more resource on each of some routes."""

    routes: Indices
    resources: Indices


class Network(Protocol):
    """The part of a machine that a job runs on. A position is one physical node of it."""

    @property
    def groups(self) -> Sequence[ResourceGroup]:
        """Resources are numbered through the groups in order. Circuits claim them in that order."""

    def place(self, layout: tuple[int, ...]) -> Indices:
        """The position of each rank."""

    def route(self, source: Indices, target: Indices) -> list[Hops]:
        """The resources from each source position to its target, in the order of travel."""
