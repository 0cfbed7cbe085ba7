"""Messages whose peers and sizes both sides know beforehand."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from canopy.ranks import mpi
from canopy.ranks.mpi import DATA, MpiWorld

_WINDOW = 64  # messages under way to or from one peer; MPI's requests are not unlimited


class Messages(NamedTuple):
    """To or from one peer, in order."""

    peer: int
    limits: NDArray[np.int64]  # a row for each: where it starts and ends in the buffer

    def in_pieces(self) -> "Messages":
        """With those cut up that are too long for one MPI call."""
        most = mpi.PIECE_BYTES
        if np.diff(self.limits).max(initial=0) <= most:
            return self
        limits = [
            (first, min(first + most, end))
            for start, end in self.limits.tolist()
            for first in range(start, max(end, start + 1), most)
        ]
        return Messages(self.peer, np.array(limits, np.int64))


class Traffic:
    """One exchange, from when it is posted until its last message has arrived."""

    def __init__(
        self,
        world: MpiWorld,
        outgoing: list[Messages],
        sending: NDArray[np.uint8],
        incoming: list[Messages],
        receiving: NDArray[np.uint8],
    ) -> None:
        self._world = world
        if max(len(sending), len(receiving)) > mpi.PIECE_BYTES:
            outgoing, incoming = ([x.in_pieces() for x in side] for side in (outgoing, incoming))
        self._windows = self._post(outgoing, sending.data, incoming, receiving.data)
        self._requests = deque(next(self._windows, ()))

    def advance(self) -> bool:
        """Let MPI move data, and tell whether all is done."""
        requests = self._requests
        while requests and requests[0].Test():  # Testall would go through them all at each poll
            requests.popleft()
            if not requests:
                requests += next(self._windows, ())
        return not requests

    def finish(self) -> None:
        self._world.wait(self.advance)

    def _post(
        self,
        outgoing: list[Messages],
        sending: memoryview,
        incoming: list[Messages],
        receiving: memoryview,
    ) -> Iterator[list[MPI.Request]]:
        receive, send = self._world.comm.Irecv, self._world.comm.Isend
        most = max((len(limits) for _, limits in (*outgoing, *incoming)), default=0)
        for first in range(0, most, _WINDOW):
            yield [
                post(buffer[start:end], peer, DATA)
                for post, buffer, side in (
                    (receive, receiving, incoming),
                    (send, sending, outgoing),
                )
                for peer, limits in side
                for start, end in limits[first : first + _WINDOW].tolist()
            ]
