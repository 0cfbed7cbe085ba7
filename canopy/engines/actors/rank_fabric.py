"""The fabric between MPI ranks, each of which runs one node."""

from typing import Any, NamedTuple, cast

import numpy as np
import trio
from numpy.typing import NDArray

from canopy.engines.actors.blocks import RemoteRead, RemoteWrite
from canopy.engines.actors.cache import index_of, part_of
from canopy.engines.actors.fabric import Fabric
from canopy.engines.interface import Scheduling
from canopy.lattice.domain import Scope
from canopy.lattice.storage import field_with_serial
from canopy.lattice.view import View
from canopy.ranks.mpi import INTERRUPTED, MpiWorld
from canopy.ranks.post import Post
from canopy.task.python_executor import Change

_Name = tuple[int, tuple[int, ...], bytes]  # a field's serial, and a view's shape and components


class _Request(NamedTuple):
    """A transfer of reads: a view and coordinates for each block."""

    places: list[tuple[_Name, tuple[int, ...]]]


class _Reply(NamedTuple):
    """The value of each block, as bytes."""

    values: list[bytes]


class _Changes(NamedTuple):
    """A transfer of writes and adds: each `Change`, with its view named and its value as bytes."""

    changes: list[tuple[int, _Name, tuple[int, ...], bytes, int]]


class RankFabric(Fabric):
    """Joins this rank's one node to those of the other ranks.

    Each transfer is a real message. No collective call can be made until it has finished.
    """

    def __init__(self, scope: Scope, scheduling: Scheduling) -> None:
        super().__init__(scope, scheduling)
        self._world, self._scope, self._shard = cast(MpiWorld, scope.world), scope, self.shards[0]
        self._post = Post(self._world, self._receive)
        self._views: dict[_Name, View] = {}
        self._awaited: dict[int, list[list[RemoteRead]]] = {}  # by owner, the oldest first
        self._world.closed = "a task may not make a collective call"

    def poll(self) -> None:
        self._post.poll()

    def fail(self, index: int) -> None:
        if self.first_failed is None or index < self.first_failed:
            self.first_failed = index
            for peer in {*range(self._world.size)} - {self._world.rank}:
                self._post.send(peer, index)

    def finish(self, error: BaseException | None) -> None:
        world = self._world
        if not isinstance(error, Exception | None):
            world.closed = INTERRUPTED
            return
        if error is not None:
            self.fail(-1)  # no site matters any more
        # A reply that nobody waited for could come after its reader has left, and never be read.
        self._post.wait(lambda: not any(self._awaited.values()))
        self._post.close()
        world.closed = None

    def _post_all(
        self, node: int, gathers: list[list[RemoteRead]], scatters: list[list[RemoteWrite]]
    ) -> None:
        for blocks in gathers:
            self._awaited.setdefault(blocks[0].owner, []).append(blocks)
            self._post.send(blocks[0].owner, request_for(blocks))
        for writes in scatters:
            self._post.send(writes[0].owner, letter_of([write.change for write in writes]))

    @trio.lowlevel.disable_ki_protection  # an owner may be in a task that never ends
    async def replies(self, node: int) -> None:
        self._post.wait(lambda: not any(self._awaited.values()))

    def _receive(self, sender: int, letter: _Request | _Reply | _Changes | int) -> None:
        if isinstance(letter, _Request):
            self._post.send(sender, self._reply_to(letter))
        elif isinstance(letter, _Reply):
            fill(self._awaited[sender].pop(0), letter.values)
        elif isinstance(letter, _Changes):
            self._accept(letter)
        else:
            super().fail(letter)

    def _reply_to(self, request: _Request) -> _Reply:
        found = (self._shard.look_up(self._view(name), at) for name, at in request.places)
        return _Reply([value.tobytes() for value in found])

    def _accept(self, letter: _Changes) -> None:
        for source, name, target, data, verb in letter.changes:
            view = self._view(name)
            self._shard.accept(Change(source, view, target, _value(view, data), verb))

    def _kept_value(self, read: RemoteRead) -> Any:
        assert self._keeper is not None
        copies = self._keeper.copies(*part_of(read.view))
        return copies.values_at(np.array([index_of(read.view, read.coords)]))

    def _view(self, name: _Name) -> View:
        if name not in self._views:
            serial, shape, components = name
            storage = field_with_serial(self._scope, serial)
            self._views[name] = View(storage, np.frombuffer(components, np.int64).reshape(shape))
        return self._views[name]


def request_for(blocks: list[RemoteRead]) -> _Request:
    return _Request([(_name(x.view), x.coords) for x in blocks])


def letter_of(changes: list[Change]) -> _Changes:
    return _Changes(
        [(x.source, _name(x.view), x.target, x.value.tobytes(), x.verb) for x in changes]
    )


def _name(view: View) -> _Name:
    return view.storage.serial, view.shape, view.components.tobytes()


def fill(blocks: list[RemoteRead], values: list[bytes]) -> None:
    """Give each read the value that its owner has sent."""
    for block, data in zip(blocks, values, strict=True):
        block.value = _value(block.view, data)[()]


def _value(view: View, data: bytes) -> NDArray[Any]:
    return np.frombuffer(data, view.dtype).reshape(view.shape).copy()
