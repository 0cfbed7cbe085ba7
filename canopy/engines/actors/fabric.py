"""The one way between nodes. It delivers each transfer and logs the accesses."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import trio

from canopy.base.hardware import Schedule
from canopy.engines.actors.blocks import RemoteRead, RemoteWrite, Work
from canopy.engines.actors.cache import Cache
from canopy.engines.actors.logbook import Logbook
from canopy.engines.actors.shard import Shard
from canopy.engines.interface import Scheduling
from canopy.lattice.box import Ints
from canopy.lattice.domain import Scope
from canopy.schedule.accesses import Accesses, Rounds
from canopy.schedule.carrying import Carriage, Counts
from canopy.schedule.census import Replay
from canopy.schedule.coalescing import PAPERS, shares_reads
from canopy.task.python_executor import Change

_Row = tuple[int, int, int, bool, bool]  # one of the `Accesses`, without its round


class Reads(NamedTuple):
    """A transfer of reads, as its owner gets it. The reply says that the blocks are filled in."""

    blocks: list[RemoteRead]
    reply_to: trio.MemorySendChannel[None]


class Changes(NamedTuple):
    """A transfer of writes and adds."""

    changes: list[Change]


class Played(NamedTuple):
    """What the nodes of one process have done in a sweep. Only logbooks give the lists."""

    schedule: Schedule
    counts: list[Counts]
    replays: list[Replay]


class Fabric:
    """Joins the nodes of one process by memory channels, for one sweep. It has their `shards`.

    It has a logbook for each, if the policy or a census needs more than the sizes of the accesses.
    """

    def __init__(self, scope: Scope, scheduling: Scheduling) -> None:
        nodes = scope.world.nodes_of(scope.world.rank, math.prod(scope.nodes))
        self.policy, self.shards = scheduling.policy, list(map(Shard, nodes))
        self.takes_census, self._keeper = scheduling.takes_census, scheduling.keeper
        self._channels = {n: trio.open_memory_channel[Reads | Changes](math.inf) for n in nodes}
        self._rounds: dict[int, list[tuple[Work, list[_Row]]]] = {n: [] for n in nodes}
        self._replies = {n: trio.open_memory_channel[None](math.inf) for n in nodes}
        self._asked: dict[int, int] = {}  # by node, the replies that it has yet to take
        self.first_failed: int | None = None  # in C order, of the sites that are known to have
        self.logbooks: dict[int, Logbook] = {}
        if self.takes_census or self.policy.coalescing != PAPERS:
            shares = shares_reads(self.policy.coalescing)
            for n in nodes:
                self.logbooks[n] = Logbook(
                    n, Cache(n, self._keeper, self._kept_value) if shares else None
                )

    def mailbox(self, node: int) -> trio.MemoryReceiveChannel[Reads | Changes]:
        return self._channels[node][1]

    def end_round(
        self, node: int, work: Work, reads: list[RemoteRead], writes: list[RemoteWrite]
    ) -> None:
        """Send a round's accesses as the policy says."""
        if self.logbooks:
            reads = self.logbooks[node].note(len(self._rounds[node]), reads, writes)
        blocks: list[Any] = [*reads, *writes]
        rows = [
            (node, x.owner, x.view.nbytes, type(x) is RemoteWrite, x.sends_address) for x in blocks
        ]
        self._rounds[node].append((work, [] if self.logbooks else rows))
        if len(blocks) <= 1:  # no policy has a choice
            sent = [[block] for block in blocks]
        else:
            sites = np.array([x.site for x in blocks]) if self.logbooks else None
            accesses = _accesses(np.zeros(len(rows), np.int64), rows)._replace(site=sites)
            numbers = self.policy.transfers(accesses).tolist()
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

    def played(self, shown: Ints) -> Played:
        """A census has the replays of the `shown` nodes."""
        if not self.logbooks:
            rows = [rows for rounds in self._rounds.values() for _, rows in rounds]
            numbers = np.repeat(np.arange(len(rows)), np.array(list(map(len, rows)), int))
            accesses = _accesses(numbers, [*itertools.chain.from_iterable(rows)])
            return Played(self.policy.schedule(self._work([*self._rounds]), accesses)[0], [], [])
        schedules, counts, replays = [], [], []
        for node, book in self.logbooks.items():
            carriage = self._carriage(node)
            schedules.append(carriage.schedule)
            counts.append(
                carriage.counts(np.ones(1, np.int64), book.kept_bytes(), self.takes_census)
            )
            replays += [book.replay(carriage)] if self.takes_census and node in shown else []
        return Played(Schedule.joined(schedules), counts, replays)

    def _carriage(self, node: int) -> Carriage:
        return self.logbooks[node].carriage(self.policy, self._work([node]))

    def _work(self, nodes: list[int]) -> Rounds:
        work = [work for node in nodes for work, _ in self._rounds[node]]
        flops, memory_bytes, resumed = np.array(work, float).reshape(-1, 3).T
        first = np.cumsum([0, *(len(self._rounds[node]) for node in nodes)])
        return Rounds(first, flops, memory_bytes, resumed.astype(np.int64))

    def _kept_value(self, read: RemoteRead) -> Any:
        """In one process it needs no copy, as the owner's has not changed since."""
        return self.shards[read.owner].look_up(read.view, read.coords)

    def _send(self, owner: int, message: Reads | Changes) -> None:
        self._channels[owner][0].send_nowait(message)


def _accesses(rounds: Ints, rows: list[_Row]) -> Accesses:
    return Accesses(rounds, *np.array(rows, np.int64).reshape(-1, 5).T)
