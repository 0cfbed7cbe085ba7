"""Make the sites' tasks go on in a fixed order, although trio shuffles those that are ready."""

import itertools
import operator
import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from typing import Any

import trio
from trio.lowlevel import Task, enable_ki_protection

Body = Callable[[], Coroutine[Any, Any, None]]


class Turns:
    """Wakes one site at a time: each, as it waits or ends, wakes the next in line.

    A site that waits for something of trio's own is *away*. It gives up its turn, and when trio
    has woken it, it waits for `catch_up`. No other task of the trio program is affected.

    Sites that are `pure` have no side effects to show an order, and never wait for trio. They are
    woken together.
    """

    def __init__(self, nursery: trio.Nursery, name: str, pure: bool) -> None:
        self._pure = pure
        self._nursery, self._name, self._numbers = nursery, name, itertools.count()
        self._line: deque[Task] = deque()
        self._parked: set[Task] = set()
        self._back: list[tuple[int, Task]] = []
        self._holder: Task | None = None
        self._left = self._away = 0
        self._listener: Task | None = None
        self.is_closed = False

    async def start(self, count: int, body: Body) -> None:
        """Run `body` in so many new tasks, each until it waits or ends. They must be alike."""
        for _ in range(count):
            self._nursery.start_soon(self._run, body, name=self._name)
        self._left = count
        await self.news()

    async def resume(self, tasks: list[Task]) -> None:
        """Run these parked tasks in order, each until it waits or ends."""
        if tasks:
            at_once = len(tasks) if self._pure else 1
            self._line.extend(tasks[at_once:])
            for task in tasks[:at_once]:
                self._wake(task)
            self._left = len(tasks)
            await self.news()

    async def catch_up(self) -> bool:
        """Resume the sites that have come back, in the order of their starts. Were there any?"""
        if self._away:
            await trio.lowlevel.checkpoint()  # some that are ready now may come after this task
        if not self._back:
            return False
        back, self._back = sorted(self._back, key=operator.itemgetter(0)), []
        await self.resume([task for _, task in back])
        return True

    async def news(self) -> None:
        """Wait until the turns are over; or if they are, until a site is back or parked."""
        self._listener = trio.lowlevel.current_task()
        await trio.lowlevel.wait_task_rescheduled(self._stop_listening)

    @enable_ki_protection
    async def park(self, task: Task) -> None:
        """Wait to be resumed. Nothing else ends this wait, as that would upset the rounds."""
        is_site = self._pure or task is self._holder  # and not a task that a site has started
        if is_site:
            self._pass_on()
        else:
            self._tell()
        await self._sleep(task)
        if not is_site:
            self._pass_on()

    def close(self) -> None:
        """Let all tasks go on, in any order, so that they can be cancelled."""
        self.is_closed = True
        self._line.clear()
        for task in list(self._parked):
            self._wake(task)

    def _pass_on(self) -> None:
        self._holder = None
        self._left -= 1
        if self._line:
            self._wake(self._line.popleft())
        elif not self._left:
            self._tell()

    def _tell(self) -> None:
        if self._listener is not None and not self._left:
            trio.lowlevel.reschedule(self._listener)
            self._listener = None

    def _stop_listening(self, _: object) -> trio.lowlevel.Abort:
        self._listener = None
        return trio.lowlevel.Abort.SUCCEEDED

    def _wake(self, task: Task) -> None:
        self._parked.remove(task)
        trio.lowlevel.reschedule(task)

    def _sleep(self, task: Task) -> Any:
        self._parked.add(task)
        return trio.lowlevel.wait_task_rescheduled(_stay)

    @enable_ki_protection
    async def _run(self, body: Body) -> None:
        await (body() if self._pure else self._watched(body()))
        self._pass_on()

    @enable_ki_protection
    @types.coroutine
    def _watched(self, site: Coroutine[Any, Any, None]) -> Generator[Any, Any, None]:
        """As `await site`, but it sees each wait."""
        task, number = trio.lowlevel.current_task(), next(self._numbers)
        step: Callable[[Any], Any] = site.send
        answer: Any = None
        while True:
            self._holder = task
            try:
                request = step(answer)
            except StopIteration:
                return
            is_away = self._holder is task
            if is_away:
                self._pass_on()
                self._away += 1
            try:
                step, answer = site.send, (yield request)
            except BaseException as error:  # trio's answer to another library's request
                step, answer = site.throw, error
            if is_away and not self.is_closed:
                self._away -= 1
                self._back.append((number, task))
                self._tell()
                yield from self._sleep(task).__await__()


def _stay(_: object) -> trio.lowlevel.Abort:
    return trio.lowlevel.Abort.FAILED
