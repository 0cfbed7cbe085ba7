"""Messages whose peers and sizes both sides know beforehand. A compiled loop posts them."""

from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from canopy.base.hardware import bare_jit
from canopy.ranks import mpi
from canopy.ranks.library import call
from canopy.ranks.mpi import DATA, MpiWorld

Bytes = NDArray[np.uint8]

_WINDOW = 64  # messages under way to or from one peer; MPI's requests are not unlimited

# An exchange's state, in 64-bit words. First come three rows of its pattern: the next to end, the
# next to be posted, and the first of the window. MPI writes a flag, a status and the requests.
_DONE, _POSTED, _FIRST, _FLAG, _STATUS = range(5)
_REQUESTS = _STATUS + 16  # a status takes 20 to 32 bytes in the known libraries
_UNDER_WAY = -1  # else the loop returns MPI's error code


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


class Pattern:
    """An exchange's messages as they are posted: window by window, and in each the receives first.

    A row of the `table` has the window, whether it is a send, the peer, the start and the size.
    """

    def __init__(self, outgoing: list[Messages], incoming: list[Messages]) -> None:
        tables = [np.empty((0, 5), np.int64)]
        for is_send, side in enumerate((incoming, outgoing)):
            for peer, limits in map(Messages.in_pieces, side):
                window, (start, end) = np.arange(len(limits)) // _WINDOW, limits.T
                columns = np.broadcast_arrays(window, is_send, peer, start, end - start)
                tables.append(np.column_stack(columns))
        table = np.concatenate(tables)
        self.table = table[np.argsort(table[:, 0], kind="stable")]
        self.most_under_way = int(np.count_nonzero(table[:, 0] == 0))


class Traffic:
    """One exchange, from when it is posted until its last message has arrived."""

    def __init__(self, world: MpiWorld, pattern: Pattern, sending: Bytes, receiving: Bytes) -> None:
        state = np.zeros(_REQUESTS + pattern.most_under_way, np.int64)
        self._world, self._args = world, (world.library, pattern.table, sending, receiving, state)
        self.advance()

    def advance(self) -> bool:
        """Let MPI move data, and tell whether all is done."""
        outcome = _advance(*self._args)
        if outcome > 0:
            raise MPI.Exception(outcome)
        return outcome != _UNDER_WAY

    def finish(self) -> None:
        self._world.wait(self.advance)


def load(world: MpiWorld) -> None:
    """Send nothing, so that a sweep's measured time has no loading of the code for it."""
    Traffic(world, Pattern([], []), *np.empty((2, 0), np.uint8))


@bare_jit
def _advance(
    library: NDArray[np.int64],
    table: NDArray[np.int64],
    sending: Bytes,
    receiving: Bytes,
    state: NDArray[np.int64],
) -> int:
    irecv, isend, test, byte, comm = library
    windows = table[:, 0]
    base: Any = np.int64(state.ctypes.data)
    while state[_DONE] < len(table):
        if state[_DONE] == state[_POSTED]:
            state[_FIRST] = state[_DONE]
        row = state[_POSTED]
        if row < len(table) and windows[row] == windows[state[_FIRST]]:
            _, is_send, peer, start, size = table[row]
            data = np.int64(sending.ctypes.data if is_send else receiving.ctypes.data) + start
            request = base + 8 * (_REQUESTS + row - state[_FIRST])
            error = call(isend if is_send else irecv, data, size, byte, peer, DATA, comm, request)
            state[_POSTED] += 1
        else:  # one at a time: MPI_Testall would go through them all at each poll
            request = base + 8 * (_REQUESTS + state[_DONE] - state[_FIRST])
            error = call(test, request, base + 8 * _FLAG, base + 8 * _STATUS, 0, 0, 0, 0)
            if not (error or state[_FLAG]):
                return _UNDER_WAY
            state[_DONE] += 1
        if error:
            return error
    return 0
