"""Under `distinct` or `keep`: the remote values that a node on the actors has, or has asked for."""

from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from canopy.engines.actors.blocks import RemoteRead
from canopy.lattice.box import Ints
from canopy.lattice.storage import Storage
from canopy.lattice.view import View
from canopy.schedule.holdings import Components, Keeper

FieldPart = tuple[Storage, Components]


def part_of(view: View) -> FieldPart:
    return view.storage, tuple(view.components.ravel().tolist())


def index_of(view: View, coords: tuple[int, ...]) -> int:
    index = 0
    for x, extent in zip(coords, view.domain.shape, strict=True):
        index = index * extent + x
    return index


class Cache:
    """One node's, for one sweep. A value is here from the round after the first read of it.

    Every read gets a copy of its own, so a site may change what it has read.
    """

    def __init__(
        self, node: int, keeper: Keeper | None, kept_value: Callable[[RemoteRead], Any]
    ) -> None:
        self._node, self._keeper, self._kept_value = node, keeper, kept_value
        self._blocks: dict[FieldPart, dict[int, RemoteRead]] = {}  # by index
        self.kept: dict[FieldPart, set[int]] = {}  # from earlier sweeps

    def has(self, read: RemoteRead) -> bool:
        part, index = self._place(read)
        return index in self._blocks[part] or index in self.kept[part]

    def block_for(self, read: RemoteRead) -> RemoteRead | None:
        """At the end of a round: what is to bring its value, or None if that has been kept."""
        part, index = self._place(read)
        if index in self.kept[part]:
            return None
        if index not in self._blocks[part]:
            self._blocks[part][index] = attrs.evolve(read)
        return self._blocks[part][index]

    def fill(self, read: RemoteRead) -> None:
        part, index = self._place(read)
        block = self._blocks[part].get(index)
        value = self._kept_value(read) if block is None else block.value
        read.value = np.array(value).reshape(read.view.shape)[()]

    def fetched(self) -> Iterator[tuple[FieldPart, Ints, list[Any]]]:
        """The indices and the values that have come in this sweep."""
        for part, blocks in self._blocks.items():
            if blocks:
                yield part, np.array([*blocks], np.int64), [x.value for x in blocks.values()]

    def _place(self, read: RemoteRead) -> tuple[FieldPart, int]:
        part = part_of(read.view)
        if part not in self._blocks:
            self._blocks[part], self.kept[part], size = {}, set(), part[0].domain.size
            if self._keeper is not None:
                keys = self._keeper.holding(*part).keys(np.array([self._node]), size)
                self.kept[part].update((keys % size).tolist())
        return part, index_of(read.view, read.coords)
