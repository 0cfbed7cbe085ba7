"""Under `keep`: which remote values the nodes still hold from earlier sweeps."""

import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.lattice.box import Ints, unique
from canopy.lattice.sets import Sites, Where, indices_reached, target_of
from canopy.lattice.storage import Storage
from canopy.schedule.owners import Owners
from canopy.schedule.surface import surface
from canopy.task.demands import Part

Components = tuple[int, ...]

NO_KEYS = np.empty(0, np.int64)

_MOST_BATCHES = 8


class Face(NamedTuple):
    """All that a grid's sites, or those of a parity, read through one regular address."""

    sites: Sites
    where: Where


@attrs.frozen(eq=False)
class Listed:
    """Sorted keys, which are compared by identity."""

    keys: Ints


@attrs.frozen(cache_hash=True)
class Holding:
    """The sites of one part of a field of which the nodes hold a copy. It never changes.

    A *key* is `node * size + index`, on a grid of that size. What stencils have fetched is kept
    as their `faces`, so that a few nodes can still stand for all.
    """

    faces: frozenset[Face] = frozenset()
    listed: Listed | None = None

    @property
    def nbytes(self) -> int:
        """Of the host's memory."""
        return 0 if self.listed is None else self.listed.keys.nbytes

    def keys(self, nodes: Ints, size: int) -> Ints:
        """Those of some nodes, which ascend; sorted."""
        parts = [NO_KEYS]
        if self.listed is not None and len(nodes):
            start, stop = np.searchsorted(self.listed.keys, (nodes[[0, -1]] + [0, 1]) * size)
            keys = self.listed.keys[start:stop]
            parts.append(keys if np.ptp(nodes) < len(nodes) else keys[np.isin(keys // size, nodes)])
        for sites in {face.sites for face in self.faces}:
            parts += _reached(sites, [x.where for x in self.faces if x.sites is sites], nodes)
        return unique(np.concatenate(parts)) if self.faces else parts[-1]

    def with_keys(self, keys: Ints) -> "Holding":
        """They are new, and each comes once."""
        old = NO_KEYS if self.listed is None else self.listed.keys
        keys = np.sort(keys)
        return Holding(self.faces, Listed(np.insert(old, np.searchsorted(old, keys), keys)))

    def with_faces(self, faces: Iterable[Face]) -> "Holding":
        return Holding(self.faces.union(faces), self.listed)

    def without_faces(self, faces: Iterable[Face]) -> "Holding":
        return Holding(self.faces.difference(faces), self.listed)


NOTHING = Holding()

Held = Mapping[Part, Holding]  # by the parts of one sweep's fields


def _reached(sites: Sites, wheres: list[Where], nodes: Ints) -> list[Ints]:
    domain, owners = sites.domain, Owners(sites.domain, wheres)
    listed = surface(sites, nodes, owners.borders())
    node, keys = np.repeat(nodes, np.diff(listed.first)), []
    coords = domain.held.sites(listed.places)
    for where, distances in zip(wheres, owners.distances(node, listed.places), strict=True):
        far = np.flatnonzero(distances)
        index = indices_reached(domain, tuple(x[far] for x in coords), where)
        keys.append(node[far] * target_of(domain, where).size + index)
    return keys


def among(keys: Ints, wanted: Ints) -> NDArray[np.bool_]:
    """Which of the `wanted` are among some sorted keys."""
    if not len(keys):
        return np.zeros(len(wanted), bool)
    return np.asarray(keys.take(np.searchsorted(keys, wanted), mode="clip") == wanted)


class Copies:
    """On a rank: the values of other ranks' sites that it has kept, of one part of a field."""

    def __init__(self) -> None:
        self._sorted: list[tuple[Ints, NDArray[Any]]] = []  # one batch at most
        self._batches: list[tuple[Ints, NDArray[Any]]] = []

    def add(self, indices: Ints, values: NDArray[Any]) -> None:
        """`values` has a row of components for each."""
        self._batches.append((indices, values))
        if len(self._batches) > _MOST_BATCHES:  # the same values may come again and again
            self._merge()

    def values_at(self, indices: Ints) -> NDArray[Any]:
        if self._batches:
            self._merge()
        known, values = self._sorted[0]
        return values.take(np.searchsorted(known, indices), axis=0)

    def _merge(self) -> None:
        known, values = map(np.concatenate, zip(*self._sorted, *self._batches, strict=True))
        known, rows = np.unique(known, return_index=True)
        self._sorted, self._batches = [(known, values[rows])], []


@attrs.define
class _Kept:
    stamp: int  # the field's, when this began
    holdings: dict[Components, Holding] = attrs.Factory(dict)
    copies: dict[Components, Copies] = attrs.Factory(dict)


class Keeper:
    """What a job's nodes hold. All of a field's holdings end with any change to that field."""

    def __init__(self) -> None:
        self._fields: weakref.WeakKeyDictionary[Storage, _Kept] = weakref.WeakKeyDictionary()

    def holding(self, field: Storage, components: Components) -> Holding:
        return self._of(field).holdings.get(components, NOTHING)

    def held(self, parts: Iterable[Part], fields: Sequence[Storage]) -> Held:
        return {part: self.holding(fields[part.slot], part.components) for part in parts}

    def hold(self, field: Storage, components: Components, holding: Holding) -> None:
        self._of(field).holdings[components] = holding

    def copies(self, field: Storage, components: Components) -> Copies:
        """They have all that the holding names, and maybe more."""
        return self._of(field).copies.setdefault(components, Copies())

    def drop(self, field: Storage) -> None:
        """For a write that this process may have no part in."""
        self._fields.pop(field, None)

    def _of(self, field: Storage) -> _Kept:
        kept = self._fields.get(field)
        if kept is None or kept.stamp != field.stamp:
            kept = self._fields[field] = _Kept(field.stamp)
        return kept
