"""One node's share of the fields, during a sweep."""

import operator
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.engines.actors.places import OwnSites, own_sites
from canopy.lattice.storage import Storage
from canopy.lattice.view import View
from canopy.task.python_executor import Change
from canopy.task.writes import WRITE, Clash, combine, settled


class Shard:
    """The values as the sweep found them, and the changes to come. No field changes meanwhile."""

    def __init__(self, node: int) -> None:
        self.node = node
        self.clashes: list[Clash] = []
        self._copies: dict[Storage, tuple[OwnSites, NDArray[Any]]] = {}
        self._changes: dict[Storage, list[Change]] = defaultdict(list)

    def look_up(self, view: View, coords: tuple[int, ...]) -> Any:
        """A copy of the value at one of this node's own sites."""
        own, _ = self._copies.get(view.storage) or self._copy_of(view.storage)
        return self.value_at(view, own.place_of(coords))

    def value_at(self, view: View, place: int) -> Any:
        """`place` counts this node's sites of the view's grid in C order."""
        _, rows = self._copies.get(view.storage) or self._copy_of(view.storage)
        return rows[place][view.components] if view.scalar is None else rows[place, view.scalar]

    def values_at(self, view: View, places: NDArray[np.int64]) -> NDArray[Any]:
        _, rows = self._copies.get(view.storage) or self._copy_of(view.storage)
        if view.scalar is None:
            return rows.take(places, 0).take(view.components, 1)
        return rows[:, view.scalar][places]

    def accept(self, change: Change) -> None:
        if change.view.nbytes:  # as in a trace, an empty view changes no field
            self._changes[change.view.storage].append(change)

    @property
    def written(self) -> list[Storage]:
        return [*self._changes]

    def changes(self) -> list[Change]:
        return [change for changes in self._changes.values() for change in changes]

    def settle(self) -> list[Callable[[], None]]:
        """Work out the new values, and return the actions that store them; or find `clashes`."""
        stores = []
        for storage, changes in self._changes.items():
            try:
                stores.append(self._settle(storage, changes))
            except Clash as clash:
                self.clashes.append(clash.with_traceback(None))
        return stores

    def _copy_of(self, storage: Storage) -> tuple[OwnSites, NDArray[Any]]:
        if storage not in self._copies:
            own = own_sites(self.node, storage.domain)
            self._copies[storage] = own, own.copy_out(storage)
        return self._copies[storage]

    def _settle(self, storage: Storage, changes: list[Change]) -> Callable[[], None]:
        own, copy = self._copy_of(storage)
        changes.sort(key=operator.attrgetter("source"))  # stable: one site's calls keep their order
        callers, views, targets, given, kinds = zip(*changes, strict=True)
        components: Any = [view.scalar for view in views]
        if None in components:
            sizes: Any = [value.size for value in given]
            components = np.concatenate([view.components.ravel() for view in views])
            values = np.concatenate([value.ravel() for value in given])
        else:
            sizes, values = 1, np.array(given, storage.dtype)
        at = np.array(targets)
        places = np.repeat(own.places_of(tuple(at.T)), sizes)
        places = places * storage.components + components
        sources, verbs = np.repeat(callers, sizes), np.repeat(kinds, sizes)

        writes, others = np.flatnonzero(verbs == WRITE), verbs != WRITE
        calls = np.repeat(np.arange(len(changes)), sizes)[writes]
        written = places[writes], values[writes], sources[writes]
        writes = writes[settled(*written, lambda n: at[calls[n]].T)]
        flat = copy.reshape(-1)
        flat[places[writes]] = values[writes]
        combine(flat, places[others], values[others], verbs[others])
        return lambda: own.put(storage, copy)
