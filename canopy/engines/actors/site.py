"""A site on the actors: it reads from its node's shard, and suspends for the rest."""

from collections.abc import Generator
from typing import Any, Protocol

from canopy.base.errors import CanopyError
from canopy.engines.actors.blocks import NO_LINE, RemoteRead, calling_line
from canopy.engines.actors.places import Places
from canopy.engines.actors.shard import Shard
from canopy.lattice.handles import Field, view_of
from canopy.lattice.view import View
from canopy.task.demands import Cost, sends_address
from canopy.task.executor import AWAITED_TWICE, At, Destination, Executor, Read, Request
from canopy.task.python_executor import Change, PythonExecutor
from canopy.task.site import OffsetOrMap, Site
from canopy.task.sweep import Sweep
from canopy.task.writes import ADD


class Scheduler(Protocol):
    """What a site needs of its node."""

    shard: Shard
    places: Places
    takes_census: bool
    cost: Cost  # of one site; if it has a gap, each must estimate its own

    async def suspend(self, index: int, reads: list[RemoteRead]) -> None: ...

    def post(self, change: Change, sends_address: bool) -> None: ...


class Thread(PythonExecutor):
    """One site's task on a node. `place` counts the node's own sites in C order."""

    __slots__ = ("_bytes", "_numbers", "_waiting", "node", "place")

    def __init__(
        self, node: Scheduler, sweep: Sweep, coords: tuple[int, ...], index: int, place: int
    ) -> None:
        super().__init__(sweep, coords, index)
        self.node, self.place = node, place
        self._numbers = self._bytes = 0
        self._waiting = False

    def fetch(self, requests: list[Request]) -> Generator[Any, Any, list[Any]]:
        node, shard, here = self.node, self.node.shard, self.place
        found: list[Any] = []
        remote: dict[int, RemoteRead] = {}
        for view, destination in requests:
            if node.cost.gap:
                self._touch(view)
            place = here if destination is None else -1
            if type(destination) is tuple and (places := node.places[destination]):
                place = places[here]
            if place >= 0:
                found.append(shard.value_at(view, place))
            elif (coords := self.reach(view, destination)) is None:
                found.append(view.outside()[()])
            elif (owner := view.domain.partition.owner(coords)) == shard.node:
                found.append(shard.look_up(view, coords))
            else:
                line = calling_line() if node.takes_census else NO_LINE
                addressed = self._sends_address(destination)
                remote[len(found)] = RemoteRead(owner, view, coords, addressed, self.index, line)
                found.append(None)
        if remote:
            if self._waiting:
                raise CanopyError("A site awaits one read at a time. For several, use site.gather.")
            self._waiting = True
            yield from node.suspend(self.index, list(remote.values())).__await__()
            self._waiting = False
            for position, read in remote.items():
                found[position] = read.value
        return found

    def post(self, change: Change, destination: Destination) -> None:
        if self.node.cost.gap:
            self._touch(change.view)
        if change.target is self.coords:
            self.node.shard.accept(change)
        else:
            self.node.post(change, self._sends_address(destination))

    def estimate(self) -> Cost:
        """What was counted, but at least a flop for each real number that it read or wrote."""
        return Cost(max(self.node.cost.flops, self._numbers), self._bytes)

    def _sends_address(self, destination: Destination) -> bool:
        kind, cost = type(destination), self.node.cost
        return sends_address(kind is At, kind is tuple, cost.computes_offsets)

    def _touch(self, view: View) -> None:
        self._bytes += view.nbytes
        self._numbers += view.components.size * view.storage.parts


class ActorSite(Site):
    """A `Site` that answers the usual local calls at once, as they need no further check."""

    __slots__ = ()
    _executor: Thread

    def read(self, field: Field, where: OffsetOrMap = None, *, at: Any = None) -> Read:
        if where is None and at is None and (view := self._usual(field)):
            thread = self._executor
            return _Ready(thread, thread.node.shard.value_at(view, thread.place))
        return super().read(field, where, at=at)

    def gather(self, field: Any, wheres: Any = None, *, at: Any = None) -> Read:
        thread = self._executor
        if wheres is thread.domain.neighbors and at is None and (view := self._usual(field)):
            places = thread.node.places.around(thread.domain.steps)[thread.place]
            if places is not None:
                return _Ready(thread, thread.node.shard.values_at(view, places))
        return super().gather(field, wheres, at=at)

    def _change(self, verb: int, field: Field, value: Any, where: OffsetOrMap, at: Any) -> None:
        view = where is None and at is None and self._usual(field)
        if view and verb <= ADD and view.scalar is not None and type(value) is view.dtype.type:
            thread = self._executor  # there is nothing to check or to copy
            thread.node.shard.accept(Change(thread.index, view, thread.coords, value, verb))
        else:
            super()._change(verb, field, value, where, at)

    def _usual(self, field: Any) -> View | None:
        """The view, if it is of the swept grid and no work has to be estimated."""
        thread = self._executor
        if type(field) is not Field or thread.in_trial or thread.node.cost.gap:
            return None
        view = view_of(field)
        return view if view.domain is thread.domain else None


class _Ready(Read):
    """A read whose value is at hand."""

    __slots__ = ("_value",)

    def __init__(self, executor: Executor, value: Any) -> None:
        self._executor, self._value = executor, value
        executor.unawaited += 1

    def __await__(self) -> Generator[Any, Any, Any]:
        value, self._value = self._value, None
        if value is None:
            raise CanopyError(AWAITED_TWICE)
        self._executor.unawaited -= 1
        return value
        yield
