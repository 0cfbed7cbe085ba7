"""A node as an actor: its sites' tasks, the scheduler that coalesces their reads, and a server."""

import operator
from collections import deque
from typing import Any

import numpy as np
import trio

from canopy.engines.actors.fabric import Fabric, Reads, RemoteRead, RemoteWrite, Work
from canopy.engines.actors.shard import Shard
from canopy.engines.actors.site import ActorSite, Places, Thread
from canopy.lattice.box import Box
from canopy.task.demands import Cost
from canopy.task.python_executor import Arguments, Change
from canopy.task.sweep import Sweep


class SiteFailed(Exception):
    """Carries a task's exception out through the nurseries."""

    def __init__(self, coords: tuple[int, ...], error: Exception) -> None:
        self.coords, self.error = tuple(coords), error


class Abandoned(BaseException):
    """Ends a site that shields a read from the cancellation of its sweep."""


class Node:
    """Runs its sites in rounds, and serves its shard to the other nodes.

    In a round the suspended sites go on, and new ones start until the policy's limit are suspended.
    Then the round's accesses go to the fabric. `cost` is None if each site must estimate its own.
    """

    def __init__(
        self, shard: Shard, sweep: Sweep, arguments: Arguments, cost: Cost | None, fabric: Fabric
    ) -> None:
        self.shard, self.number, self._grid = shard, shard.node, sweep.grid
        self._limit = fabric.policy.thread_limit(sweep.sites.domain.size)
        self.returned: list[tuple[int, Any]] = []
        self.drew = False
        self.done = trio.Event()
        self._sweep, self._arguments, self.cost, self._fabric = sweep, arguments, cost, fabric
        box = sweep.sites.domain.partition.box(self.number)
        self._unstarted, self.places = _sites_in(box, sweep), Places(box)
        self._suspended: list[trio.lowlevel.Task] = []
        self._running = 0
        self._idle = trio.Event()
        self._reads: list[RemoteRead] = []
        self._writes: list[RemoteWrite] = []
        self._ended: list[Thread] = []

    @trio.lowlevel.enable_ki_protection  # suspended sites rely on the `finally`
    async def run(self, after: trio.Event | None) -> None:
        """Serve other nodes until the fabric closes, and run this node's sites `after` an event."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._serve)
            try:
                if after is not None:
                    await after.wait()
                while self._suspended or self._unstarted:
                    await self._round(nursery)
            finally:
                self.done.set()
                self._resume()

    async def _serve(self) -> None:
        async for message in self._fabric.mailbox(self.number):
            if isinstance(message, Reads):
                message.reply_to.send_nowait([self.shard.look_up(*at) for at in message.places])
            else:
                for change in message.changes:
                    self.shard.accept(change)

    async def _round(self, nursery: trio.Nursery) -> None:
        if resumed := self._resume():
            await self._wait_for(resumed)
        # A new site suspends at most once, so a batch can never overshoot the limit.
        while batch := min(self._limit - len(self._suspended), len(self._unstarted)):
            for _ in range(batch):
                nursery.start_soon(self._run_next_site, name=self._sweep.name)
            await self._wait_for(batch)
        flops = memory_bytes = 0.0
        for thread in sorted(self._ended, key=operator.attrgetter("index")):
            cost = self.cost or thread.estimate()
            flops += cost.flops + thread.declared
            memory_bytes += cost.memory_bytes
        work = Work(flops, memory_bytes, resumed)
        reads, writes = self._reads, self._writes
        self._reads, self._writes, self._ended = [], [], []
        await self._fabric.end_round(self.number, work, reads, writes)

    async def _wait_for(self, count: int) -> None:
        """Wait until `count` sites have each suspended or ended."""
        self._running, self._idle = count, trio.Event()
        await self._idle.wait()

    def _resume(self) -> int:
        resumed, self._suspended = self._suspended, []
        for task in resumed:
            trio.lowlevel.reschedule(task)
        return len(resumed)

    async def _run_next_site(self) -> None:
        self._fabric.poll()
        # Taking the site only now keeps C order, however trio shuffles the batch.
        thread = Thread(self, self._sweep, *self._unstarted.popleft())
        try:
            returned = await thread.run(ActorSite(self._grid, thread), self._arguments)
        except Exception as error:
            raise SiteFailed(thread.coords, error) from None
        except Abandoned:
            return
        if returned is not None:
            self.returned.append((thread.index, returned))
        self.drew |= thread.draws > 0
        self._ended.append(thread)
        self._pause()

    @trio.lowlevel.enable_ki_protection
    async def suspend(self, reads: list[RemoteRead]) -> None:
        """Only the node ends this wait: a site that left it by itself would upset the rounds."""
        if not self.done.is_set():
            self._reads += reads
            self._suspended.append(trio.lowlevel.current_task())
            self._pause()
            await trio.lowlevel.wait_task_rescheduled(lambda _: trio.lowlevel.Abort.FAILED)
        if self.done.is_set():
            await trio.lowlevel.checkpoint()
            raise Abandoned

    def post(self, change: Change, sends_address: bool) -> None:
        owner = change.view.domain.partition.owner(change.target)
        if owner == self.number:
            self.shard.accept(change)
        else:
            self._writes.append(RemoteWrite(owner, change, sends_address))

    def _pause(self) -> None:
        self._running -= 1
        if not self._running:
            self._idle.set()


def _sites_in(box: Box, sweep: Sweep) -> deque[tuple[tuple[int, ...], int, int]]:
    if not box.size:
        return deque()
    members = sweep.sites.members(box)
    coords = zip(*(x.tolist() for x in members), strict=True)
    indices = np.ravel_multi_index(members, sweep.sites.domain.shape)
    places = np.ravel_multi_index(box.relative(members), box.shape)
    return deque(zip(coords, indices.tolist(), places.tolist(), strict=True))
