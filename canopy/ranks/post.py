"""Messages that their receiver does not expect: any Python value, to any rank, at any time."""

import pickle
from collections import deque
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from canopy.ranks import mpi
from canopy.ranks.mpi import LETTER, MpiWorld


class Post:
    """Sends letters without waiting, and hands over those that come whenever it is polled.

    `deliver(sender, letter)` is called for each letter that arrives, and may send others.
    """

    def __init__(self, world: MpiWorld, deliver: Callable[[int, Any], None]) -> None:
        self._world, self._deliver = world, deliver
        self._unread: deque[MPI.Request] = deque()
        self._status = MPI.Status()
        self._begun: dict[int, bytearray] = {}  # long letters, by sender

    def send(self, peer: int, letter: Any) -> None:
        packed = pickle.dumps(letter, pickle.HIGHEST_PROTOCOL)
        self._unread += (self._world.comm.Issend(x, peer, LETTER) for x in mpi.pieces(packed))

    def poll(self) -> None:
        world, status = self._world, self._status
        while message := world.comm.Improbe(MPI.ANY_SOURCE, LETTER, status):
            room = bytearray(status.Get_count())
            world.wait(message.Irecv(room).Test)
            sender, is_last = status.Get_source(), len(room) < mpi.PIECE_BYTES
            if sender in self._begun:
                self._begun[sender] += room
                room = self._begun.pop(sender)
            if is_last:
                self._deliver(sender, pickle.loads(room))
            else:
                self._begun[sender] = room
        while self._unread and self._unread[0].Test():
            self._unread.popleft()

    def wait(self, is_done: Callable[[], bool]) -> None:
        def polled() -> bool:
            self.poll()
            return is_done()

        self._world.wait(polled, idle=True)

    def close(self) -> None:
        """Go on delivering until every rank has closed, and every letter has been read."""
        self.wait(lambda: not self._unread)
        self.wait(self._world.comm.Ibarrier().Test)
        self._world.wait(lambda: MPI.Request.Testall(list(self._unread)))
