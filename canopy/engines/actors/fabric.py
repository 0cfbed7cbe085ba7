"""The one way between nodes. It delivers each transfer and records it in the schedule."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import attrs
import numpy as np
import trio

from canopy.base.hardware import Schedule
from canopy.lattice.view import View
from canopy.task.python_site import Change


@attrs.define
class RemoteRead:
    """One block. The fabric fills in `value`."""

    owner: int
    view: View
    coords: tuple[int, ...]
    value: Any = None


class RemoteWrite(NamedTuple):
    owner: int
    change: Change

    @property
    def view(self) -> View:
        return self.change.view


class Gather(NamedTuple):
    places: list[tuple[View, tuple[int, ...]]]
    reply_to: trio.MemorySendChannel[list[Any]]


class Scatter(NamedTuple):
    changes: list[Change]


class Work(NamedTuple):
    """What a node did in a round before it sent anything."""

    flops: float
    memory_bytes: float
    resumed: int


Block = TypeVar("Block", RemoteRead, RemoteWrite)


class Fabric:
    def __init__(self, nodes: int, coalesce: bool) -> None:
        self._coalesce = coalesce
        self._channels = [
            trio.open_memory_channel[Gather | Scatter](math.inf) for _ in range(nodes)
        ]
        self._rounds: list[list[tuple[Work, list[tuple[int, int, int, bool]]]]] = [
            [] for _ in range(nodes)
        ]

    def mailbox(self, rank: int) -> trio.MemoryReceiveChannel[Gather | Scatter]:
        return self._channels[rank][1]

    async def end_round(
        self, rank: int, work: Work, reads: list[RemoteRead], writes: list[RemoteWrite]
    ) -> None:
        """Send a round's transfers, and return when every read has its value."""
        gathers, scatters = self._transfers(rank, reads), self._transfers(rank, writes)
        record = [_entry(blocks, False) for blocks in gathers]
        self._rounds[rank].append((work, record + [_entry(blocks, True) for blocks in scatters]))
        await self._deliver(gathers, scatters)

    def poll(self) -> None:
        """A chance to serve other processes, between two sites."""

    async def _deliver(
        self, gathers: list[list[RemoteRead]], scatters: list[list[RemoteWrite]]
    ) -> None:
        replies = []
        for blocks in gathers:
            reply_to, reply = trio.open_memory_channel[list[Any]](1)
            replies.append(reply)
            self._send(blocks[0].owner, Gather([(b.view, b.coords) for b in blocks], reply_to))
        for changes in scatters:
            self._send(changes[0].owner, Scatter([block.change for block in changes]))
        for blocks, reply in zip(gathers, replies, strict=True):
            for block, value in zip(blocks, await reply.receive(), strict=True):
                block.value = value

    def close(self) -> None:
        """Let the servers end once their mailboxes are empty."""
        for sender, _ in self._channels:
            sender.close()

    def schedule(self, ranks: slice = slice(None)) -> Schedule:
        rounds = list(itertools.chain.from_iterable(self._rounds[ranks]))
        work = np.array([work for work, _ in rounds], float).reshape(-1, 3).T
        sent = [entry for _, entries in rounds for entry in entries]
        peer, blocks, payload, is_write = np.array(sent, np.int64).reshape(-1, 4).T
        return Schedule(
            first_round=np.cumsum([0, *map(len, self._rounds[ranks])]),
            flops=work[0].copy(),
            memory_bytes=work[1].copy(),
            resumed=work[2].astype(np.int64),
            first_transfer=np.cumsum([0, *(len(entries) for _, entries in rounds)]),
            peer=peer.astype(np.int32),
            blocks=blocks.astype(np.int32),
            payload=payload.copy(),
            is_write=is_write.astype(bool),
        )

    def _send(self, owner: int, message: Gather | Scatter) -> None:
        self._channels[owner][0].send_nowait(message)

    def _transfers(self, rank: int, blocks: list[Block]) -> list[list[Block]]:
        if not self._coalesce:
            return [[block] for block in blocks]
        by_owner = defaultdict(list)
        for block in blocks:
            by_owner[block.owner].append(block)
        # Each node starts with the rank after its own, so that they do not all call on node 0.
        order = sorted(by_owner, key=lambda owner: (owner - rank) % len(self._rounds))
        return [by_owner[owner] for owner in order]


def _entry(blocks: Sequence[RemoteRead | RemoteWrite], write: bool) -> tuple[int, int, int, bool]:
    return blocks[0].owner, len(blocks), sum(block.view.nbytes for block in blocks), write
