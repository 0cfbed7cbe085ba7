"""The one way between nodes. It delivers each transfer and logs the accesses."""

import itertools
import math
from typing import Any, NamedTuple

import attrs
import numpy as np
import trio

from canopy.base.hardware import Schedule
from canopy.engines.actors.shard import Shard
from canopy.lattice.box import Ints
from canopy.lattice.domain import Scope
from canopy.lattice.view import View
from canopy.schedule.accesses import Accesses, Rounds
from canopy.schedule.policy import Policy
from canopy.task.python_executor import Change

_Row = tuple[int, int, int, bool, bool]  # one of the `Accesses`, without its round


@attrs.define
class RemoteRead:
    """One block. Its owner fills in `value`."""

    owner: int
    view: View
    coords: tuple[int, ...]
    sends_address: bool
    value: Any = None


class RemoteWrite(NamedTuple):
    """One block of a write or an add."""

    owner: int
    change: Change
    sends_address: bool

    @property
    def view(self) -> View:
        return self.change.view


class Reads(NamedTuple):
    """A transfer of reads, as its owner gets it. The reply says that the blocks are filled in."""

    blocks: list[RemoteRead]
    reply_to: trio.MemorySendChannel[None]


class Changes(NamedTuple):
    """A transfer of writes and adds."""

    changes: list[Change]


class Work(NamedTuple):
    """What a node did in a round before it sent anything."""

    flops: float
    memory_bytes: float
    resumed: int


class Fabric:
    """Joins the nodes of one process by memory channels, for one sweep. It has their `shards`."""

    def __init__(self, scope: Scope, policy: Policy) -> None:
        nodes = scope.world.nodes_of(scope.world.rank, math.prod(scope.nodes))
        self.policy, self.shards = policy, list(map(Shard, nodes))
        self._channels = {n: trio.open_memory_channel[Reads | Changes](math.inf) for n in nodes}
        self._rounds: dict[int, list[tuple[Work, list[_Row]]]] = {n: [] for n in nodes}
        self._replies = {n: trio.open_memory_channel[None](math.inf) for n in nodes}
        self._asked: dict[int, int] = {}  # by node, the replies that it has yet to take
        self.first_failed: int | None = None  # in C order, of the sites that are known to have

    def mailbox(self, node: int) -> trio.MemoryReceiveChannel[Reads | Changes]:
        return self._channels[node][1]

    def end_round(
        self, node: int, work: Work, reads: list[RemoteRead], writes: list[RemoteWrite]
    ) -> None:
        """Send a round's accesses as the policy says."""
        blocks: list[Any] = [*reads, *writes]
        rows = [
            (node, x.owner, x.view.nbytes, type(x) is RemoteWrite, x.sends_address) for x in blocks
        ]
        self._rounds[node].append((work, rows))
        if len(blocks) <= 1:  # no policy has a choice
            sent = [[block] for block in blocks]
        else:
            numbers = self.policy.transfers(_accesses(np.zeros(len(rows), np.int64), rows)).tolist()
            sent = [[] for _ in range(1 + max(numbers))]
            for number, block in zip(numbers, blocks, strict=True):
                sent[number].append(block)
        gathers = [x for x in sent if type(x[0]) is RemoteRead]
        self._post_all(node, gathers, sent[len(gathers) :])

    async def replies(self, node: int) -> None:
        """Return when every read of the node's last round has its value."""
        replies = self._replies[node][1]
        for _ in range(self._asked.pop(node, 0)):
            try:
                replies.receive_nowait()  # as a rule it has come during the others' turns
            except trio.WouldBlock:
                await replies.receive()

    def fail(self, index: int) -> None:
        """Tell all nodes that the site with this index has raised."""
        self.first_failed = index if self.first_failed is None else min(index, self.first_failed)

    def poll(self) -> None:
        """A chance to serve other processes, between two sites."""

    def _post_all(
        self, node: int, gathers: list[list[RemoteRead]], scatters: list[list[RemoteWrite]]
    ) -> None:
        self._asked[node] = len(gathers)
        for blocks in gathers:
            self._send(blocks[0].owner, Reads(blocks, self._replies[node][0]))
        for changes in scatters:
            self._send(changes[0].owner, Changes([block.change for block in changes]))

    def close(self) -> None:
        """Let the servers end once their mailboxes are empty."""
        for sender, _ in self._channels.values():
            sender.close()

    def finish(self, error: BaseException | None) -> None:
        """Serve other processes until their sites have ended too. The `error` is no site's."""

    def schedule(self) -> Schedule:
        """That of this process's nodes."""
        rounds = list(itertools.chain.from_iterable(self._rounds.values()))
        flops, memory_bytes, resumed = (
            np.array([work for work, _ in rounds], float).reshape(-1, 3).T
        )
        first = np.cumsum([0, *map(len, self._rounds.values())])
        numbers = np.repeat(
            np.arange(len(rounds)), np.array([len(rows) for _, rows in rounds], int)
        )
        accesses = _accesses(numbers, [row for _, rows in rounds for row in rows])
        work = Rounds(first, flops, memory_bytes, resumed.astype(np.int64))
        return self.policy.schedule(work, accesses)[0]

    def _send(self, owner: int, message: Reads | Changes) -> None:
        self._channels[owner][0].send_nowait(message)


def _accesses(rounds: Ints, rows: list[_Row]) -> Accesses:
    return Accesses(rounds, *np.array(rows, np.int64).reshape(-1, 5).T)
