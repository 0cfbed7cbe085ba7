"""One node's share of the fields: the values as the sweep found them, and the changes to come."""

import operator
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.box import Box
from canopy.lattice.field import Field
from canopy.lattice.storage import Storage
from canopy.task.python_site import Change, two_writers


class Shard:
    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._copies: dict[Storage, tuple[Box, NDArray[Any]]] = {}
        self._changes: dict[Storage, list[Change]] = defaultdict(list)

    def look_up(self, field: Field, coords: tuple[int, ...]) -> Any:
        """A copy of the value at one of this node's own sites."""
        box, place = self._copy_of(field._storage)[0], 0
        for x, start, stop in zip(coords, box.start, box.stop, strict=True):
            place = place * (stop - start) + x - start
        return self.value_at(field, place)

    def value_at(self, field: Field, place: int) -> Any:
        """`place` counts this node's sites of the field's grid in C order."""
        _, rows = self._copies.get(field._storage) or self._copy_of(field._storage)
        return (
            rows[place][field._components] if field._scalar is None else rows[place, field._scalar]
        )

    def values_at(self, field: Field, places: NDArray[np.int64]) -> NDArray[Any]:
        _, rows = self._copies.get(field._storage) or self._copy_of(field._storage)
        if field._scalar is None:
            return rows.take(places, 0).take(field._components, 1)
        return rows[:, field._scalar][places]

    def accept(self, change: Change) -> None:
        self._changes[change.field._storage].append(change)

    def settle(self) -> list[Callable[[], None]]:
        """Work out the new values, and return the actions that store them."""
        return [self._settle(storage, changes) for storage, changes in self._changes.items()]

    def _copy_of(self, storage: Storage) -> tuple[Box, NDArray[Any]]:
        if storage not in self._copies:
            box = storage.grid._ownership.box(self._rank)
            copy = Field(storage, np.arange(storage.components))._copy_out(box)
            self._copies[storage] = box, copy.reshape(box.size, storage.components)
        return self._copies[storage]

    def _settle(self, storage: Storage, changes: list[Change]) -> Callable[[], None]:
        box, copy = self._copy_of(storage)
        changes.sort(key=operator.attrgetter("source"))  # stable: one site's calls keep their order
        callers, fields, targets, given, kinds = zip(*changes, strict=True)
        components: Any = [field._scalar for field in fields]
        if None in components:
            sizes: Any = [value.size for value in given]
            components = np.concatenate([field._components.ravel() for field in fields])
            values = np.concatenate([value.ravel() for value in given])
        else:
            sizes, values = 1, np.array(given, storage.dtype)
        places = np.repeat(
            np.ravel_multi_index(tuple((np.array(targets) - box.start).T), box.shape), sizes
        )
        places = places * storage.components + components
        sources, adds = np.repeat(callers, sizes), np.repeat(kinds, sizes)

        writes = np.flatnonzero(~adds)
        writes = writes[np.argsort(places[writes], kind="stable")]
        repeated = np.diff(places[writes]) == 0
        clashes = np.flatnonzero(repeated & (np.diff(sources[writes]) != 0))
        if clashes.size:
            calls = np.repeat(np.arange(len(changes)), sizes)[writes[clashes[0] : clashes[0] + 2]]
            raise Clash(changes[calls[0]], changes[calls[1]])
        last_writes = writes[np.append(~repeated, True)[: len(writes)]]
        flat = copy.reshape(-1)
        flat[places[last_writes]] = values[last_writes]
        np.add.at(flat, places[adds], values[adds])
        return lambda: storage.put(
            storage.slots_for(box.coordinates(), (1,)),
            np.arange(storage.components),
            copy.reshape(*box.shape, -1),
        )


class Clash(Exception):
    """Two sites wrote one place."""

    def __init__(self, first: Change, second: Change) -> None:
        self.first, self.second = first, second

    def explain(self, task_name: str, shape: tuple[int, ...]) -> BaseException:
        one, other = (
            tuple(map(int, np.unravel_index(change.source, shape)))
            for change in (self.first, self.second)
        )
        return two_writers(task_name, one, other, self.first.target)
