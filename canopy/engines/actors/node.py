"""A node as an actor: its sites' tasks, the scheduler that coalesces their reads, and a server."""

import operator
from typing import Any, NamedTuple

import numpy as np
import trio

from canopy.engines import interface
from canopy.engines.actors.blocks import NO_LINE, RemoteRead, RemoteWrite, Work, calling_line
from canopy.engines.actors.fabric import Fabric, Reads
from canopy.engines.actors.places import Places, sites_on
from canopy.engines.actors.shard import Shard
from canopy.engines.actors.site import ActorSite, Thread
from canopy.engines.actors.turns import Turns
from canopy.task.demands import Cost
from canopy.task.python_executor import Arguments, Change
from canopy.task.sweep import Sweep


class Failure(NamedTuple):
    """A task's exception, and the site at which it was raised."""

    site: int  # its index in C order
    error: Exception


class Abandoned(BaseException):
    """Ends a site that shields a read from the cancellation of its sweep."""


class Node:
    """Runs its sites in rounds, and serves its shard to the other nodes.

    In a round the suspended sites go on, and new ones start until the policy's limit are suspended.
    Then the round's accesses go to the fabric.
    """

    def __init__(
        self,
        shard: Shard,
        sweep: Sweep,
        arguments: Arguments,
        cost: Cost,
        work: interface.Work | None,
        fabric: Fabric,
        turns: Turns,
    ) -> None:
        self.shard, self.number, self._grid = shard, shard.node, sweep.grid
        self._limit = fabric.policy.thread_limit(sweep.sites.domain.size)
        self.returned: list[tuple[int, Any]] = []
        self.drew = False
        self.failure: Failure | None = None  # the first in C order
        self._sweep, self._arguments, self.cost = sweep, arguments, cost
        self._work, self._fabric, self._turns = work, fabric, turns
        self._unstarted = sites_on(self.number, sweep.sites)
        self.places = Places(self.number, sweep.sites.domain)
        self._size = len(self._unstarted)
        self._live: set[int] = set()  # the indices of the sites that have started and not ended
        self._suspended: dict[int, trio.lowlevel.Task] = {}  # by the site's index
        self._resumed: int | None = None  # in this round; None between two
        self.running = 0  # sites that have to suspend or end before the round can
        self._reads: list[RemoteRead] = []
        self._writes: list[RemoteWrite] = []
        self._ended: list[Thread] = []
        self._logbook, self.takes_census = fabric.logbooks.get(self.number), fabric.takes_census
        self._cache, self._round = None if self._logbook is None else self._logbook.cache, 0

    @property
    def sites_left(self) -> int:
        return len(self._live) + len(self._unstarted)

    @property
    def has_work(self) -> bool:
        """Once a site has failed, only those before it matter: one of them may fail too."""
        failed = self._fabric.first_failed
        if failed is None:
            return bool(self._unstarted or self._live) or self._resumed is not None
        return any(index < failed for index in self._live) or self._may_start()

    async def serve(self) -> None:
        """Answer other nodes until the fabric closes."""
        async for message in self._fabric.mailbox(self.number):
            if isinstance(message, Reads):
                for block in message.blocks:
                    block.value = self.shard.look_up(block.view, block.coords)
                message.reply_to.send_nowait(None)
            else:
                for change in message.changes:
                    self.shard.accept(change)

    async def take_turn(self) -> None:
        """Go on to the end of a round, or until it has to wait for a site that is away."""
        is_first = len(self._unstarted) == self._size
        if self._resumed is None:
            await self._fabric.replies(self.number)
            waiting, self._suspended = self._suspended, {}
            self._resumed = self.running = len(waiting)
            await self._turns.resume([waiting[index] for index in sorted(waiting)])
        # A new site suspends at most once, so a batch can never overshoot the limit.
        while batch := min(self._limit - len(self._suspended), len(self._unstarted)):
            if self.running or not (is_first or self._may_start()):
                break
            self.running, is_first = batch, False
            await self._turns.start(batch, self._run_next_site)
        if not self.running:
            self._end_round(self._resumed)

    def _may_start(self) -> bool:
        failed = self._fabric.first_failed
        return bool(self._unstarted) and (failed is None or self._unstarted[0][1] < failed)

    def _cost_of(self, thread: Thread) -> Cost:
        if self._work is None:
            return thread.estimate() if self.cost.gap else self.cost
        held = self._sweep.sites.domain.held
        position = np.ravel_multi_index(held.relative(thread.coords), held.shape)
        flops, memory_bytes = (float(x[position] if x.ndim else x) for x in self._work[:2])
        return Cost(flops, memory_bytes)

    def _end_round(self, resumed: int) -> None:
        flops = memory_bytes = 0.0
        for thread in sorted(self._ended, key=operator.attrgetter("index")):
            cost = self._cost_of(thread)
            flops += cost.flops + thread.declared
            memory_bytes += cost.memory_bytes
        reads, writes = self._reads, self._writes
        self._reads, self._writes, self._ended, self._resumed = [], [], [], None
        self._round += 1
        self._fabric.end_round(self.number, Work(flops, memory_bytes, resumed), reads, writes)

    @trio.lowlevel.disable_ki_protection
    async def _run_next_site(self) -> None:
        self._fabric.poll()
        # Taking the site only now keeps C order, however trio shuffles the batch.
        thread = Thread(self, self._sweep, *self._unstarted.popleft())
        self._live.add(thread.index)
        started = self._round
        try:
            returned = await thread.run(ActorSite(self._grid, thread), self._arguments)
        except Exception as error:
            returned = None
            is_first = self.failure is None or thread.index < self.failure.site
            if is_first and not self._turns.is_closed:
                self.failure = Failure(thread.index, error)
                self._fabric.fail(thread.index)
        except Abandoned:
            return
        if returned is not None:
            self.returned.append((thread.index, returned))
        self.drew |= thread.draws > 0
        self._live.remove(thread.index)
        self._ended.append(thread)
        if self.takes_census and self._logbook is not None:
            self._logbook.lives.append((thread.index, started, self._round))
        self.running -= 1

    @trio.lowlevel.enable_ki_protection
    async def suspend(self, index: int, reads: list[RemoteRead]) -> None:
        """Until the reads have their values; not at all, if the node has those."""
        if not self._turns.is_closed:
            self._reads += reads
            if self._cache is None or not all(map(self._cache.has, reads)):
                task = self._suspended[index] = trio.lowlevel.current_task()
                self.running -= 1
                await self._turns.park(task)
        if self._turns.is_closed:
            await trio.lowlevel.checkpoint()
            raise Abandoned
        if self._cache is not None:
            for read in reads:
                self._cache.fill(read)

    def post(self, change: Change, sends_address: bool) -> None:
        owner = change.view.domain.partition.owner(change.target)
        if owner == self.number:
            self.shard.accept(change)
        else:
            line = calling_line() if self.takes_census else NO_LINE
            self._writes.append(RemoteWrite(owner, change, sends_address, line))
