"""A site on the actors: it reads from its node's shard, and suspends for the rest."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import numpy as np

from canopy.base.errors import CanopyError
from canopy.engines.actors.fabric import RemoteRead
from canopy.lattice.box import Box
from canopy.lattice.field import Field
from canopy.task.python_site import Change, ConcreteSite
from canopy.task.site import AWAITED_TWICE, Read, Request, Site, Where
from canopy.task.sweep import Cost

if TYPE_CHECKING:
    from canopy.engines.actors.node import Node

_MOST_OFFSETS = 32  # with a table of their own; a task's offsets may differ at every site


class NodeSite(ConcreteSite):
    __slots__ = ("_bytes", "_node", "_numbers", "_place", "_waiting")

    def __init__(self, node: "Node", coords: tuple[int, ...], index: int, place: int) -> None:
        """`place` counts the node's own sites in C order."""
        super().__init__(node._sweep, coords, index)
        self._node, self._place = node, place
        self._numbers = self._bytes = 0
        self._waiting = False

    def read(self, field: Field, where: Where = None, *, at: Any = None) -> Read:
        if where is None and at is None and self._is_plain(field):
            return _Ready(self, self._node.shard.value_at(field, self._place))
        return super().read(field, where, at=at)

    def gather(self, field: Any, wheres: Any = None, *, at: Any = None) -> Read:
        if wheres is self._grid._neighbors and at is None and self._is_plain(field):
            places = self._node.places.around(self._grid._steps)[self._place]
            if places is not None:
                return _Ready(self, self._node.shard.values_at(field, places))
        return super().gather(field, wheres, at=at)

    def _change(self, verb: str, field: Field, value: Any, where: Where, at: Any) -> None:
        is_scalar = (
            where is None and at is None and self._is_plain(field) and field._scalar is not None
        )
        if is_scalar and type(value) is field._storage.dtype.type:  # nothing to convert or to copy
            self._node.shard.accept(Change(self._index, field, self._coords, value, verb == "add"))
        else:
            super()._change(verb, field, value, where, at)

    def _is_plain(self, field: Any) -> bool:
        """The usual case, which needs no further check and no estimate of its work."""
        is_own = type(field) is Field and field._grid is self._grid
        return is_own and not self._in_trial and self._node._cost is not None

    def _fetch(self, requests: list[Request]) -> Generator[Any, Any, list[Any]]:
        node, here = self._node, self._place
        found: list[Any] = []
        remote: dict[int, RemoteRead] = {}
        for field, address in requests:
            if node._cost is None:
                self._touch(field)
            place = here if address is None else -1
            if type(address) is tuple and (places := node.places[address]):
                place = places[here]
            if place >= 0:
                found.append(node.shard.value_at(field, place))
            elif (coords := self._reach(field, address)) is None:
                found.append(field._outside()[()])
            elif (owner := field._grid._ownership.owner(coords)) == node.rank:
                found.append(node.shard.look_up(field, coords))
            else:
                remote[len(found)] = RemoteRead(owner, field, coords)
                found.append(None)
        if remote:
            if self._waiting:
                raise CanopyError("A site awaits one read at a time. For several, use site.gather.")
            self._waiting = True
            yield from node.suspend(list(remote.values())).__await__()
            self._waiting = False
            for position, read in remote.items():
                found[position] = read.value
        return found

    def _post(self, change: Change) -> None:
        if self._node._cost is None:
            self._touch(change.field)
        if change.target is self._coords:
            self._node.shard.accept(change)
        else:
            self._node.post(change)

    def _touch(self, field: Field) -> None:
        self._bytes += field._nbytes
        self._numbers += field._components.size * field._storage.parts

    def _estimate(self) -> Cost:
        """For a task with no graph: a flop for each real number that it reads or writes."""
        return Cost(self._numbers, self._bytes)


class _Ready(Read):
    """A read whose value is at hand."""

    __slots__ = ("_value",)

    def __init__(self, site: Site, value: Any) -> None:
        self._site, self._value = site, value
        site._unawaited += 1

    def __await__(self) -> Generator[Any, Any, Any]:
        value, self._value = self._value, None
        if value is None:
            raise CanopyError(AWAITED_TWICE)
        self._site._unawaited -= 1
        return value
        yield


class Places(dict[tuple[int, ...], list[int] | None]):
    """By offset: the place that it leads to from each of a node's sites, or -1 if off the node."""

    def __init__(self, box: Box) -> None:
        self._box = box
        self._around: list[Any] | None = None

    def __missing__(self, offset: tuple[int, ...]) -> list[int] | None:
        if len(self) >= _MOST_OFFSETS:
            return None
        return self.setdefault(offset, self._reached(offset).tolist())

    def _reached(self, offset: tuple[int, ...]) -> Any:
        box = self._box
        reached = tuple(x + step for x, step in zip(box.coordinates(), offset, strict=True))
        within = tuple(x - start for x, start in zip(reached, box.start, strict=True))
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
