"""The ranks' common calls, over MPI.

No call blocks inside MPI. Each is posted and then polled, so that Ctrl-C gets through, and so that
a waiting rank gives way when there are more ranks than cores.
"""

import builtins
import contextlib
import functools
import math
import os
import pickle
import socket
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from canopy.base import control_groups
from canopy.base.errors import CanopyError
from canopy.ranks import copies
from canopy.ranks.library import Library
from canopy.ranks.world import CATCHING_UP, World, digest

T = TypeVar("T")

DATA, LETTER, FAILURE = range(3)  # tags
INTERRUPTED = "an earlier call was interrupted"

PIECE_BYTES = 1 << 30  # of one MPI call; before MPI 4 a count or an offset ends at 2**31

_BLANKS = (0,) * 5  # for the numbers of a meeting, which has no more
_MEETING = struct.Struct(f"{1 + len(_BLANKS)}q")  # a call's digest, and those
_SPINS = 16  # polls before the core is offered to others
_RESTLESS_SECONDS = 0.05  # after these, a wait for another rank's arrival sleeps between polls
_NAP_SECONDS = 2e-4


class OutOfStep(CanopyError):
    """The ranks made different calls."""


class _GaveUp(Exception):
    """A wait has outlasted the patience. A `TimeoutError` could be a user's own, from an alarm."""


class MpiWorld(World):
    """The ranks of a launch. Ranks that make different calls get `OutOfStep`, and never hang."""

    def __init__(self) -> None:
        super().__init__()
        self.rank, self.size = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
        self.closed: str | None = None  # why no call can be made now
        self.calls_under_way, self._patience = 0, math.inf
        self.comm, made = MPI.COMM_WORLD.Idup()  # the user's own messages cannot get mixed in
        self.wait(made.Test, idle=True)
        self.library = Library.of(self.comm).words()
        self._mine, self._all = bytearray(_MEETING.size), bytearray(self.size * _MEETING.size)
        self._in_one_piece = _InOnePiece(self)
        host = socket.gethostname()
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        places = self.gather("import canopy", (host, cores, control_groups.memory_limits()))
        near = [rank for rank, (at, _, _) in enumerate(places) if at == host]
        self.sharing_memory = len(near)
        self.sharing_cores = sum(not cores.isdisjoint(places[rank][1]) for rank in near)
        self._others_groups = [places[rank][2] for rank in near if rank != self.rank]

    def sharing_group(self, group: control_groups.Group) -> int:
        return 1 + sum(group in theirs for theirs in self._others_groups)

    def wait(self, is_done: Callable[[], bool], idle: bool = False) -> None:
        """`idle` says that the wait is for a rank to arrive, and not for data to move."""
        self.calls_under_way += 1
        try:
            for _ in range(_SPINS):
                if is_done():
                    return
            began = time.perf_counter()
            while not is_done():
                if idle and time.perf_counter() - began > _RESTLESS_SECONDS:
                    if time.perf_counter() - began > self._patience:
                        raise _GaveUp
                    time.sleep(_NAP_SECONDS)
                else:
                    os.sched_yield()
        except BaseException:
            self.closed = INTERRUPTED
            raise
        finally:
            self.calls_under_way -= 1

    def meet(self, call: str, *numbers: int) -> list[list[int]]:
        self._tell(call, numbers)
        return self._heard(call)[: len(numbers)]

    def is_unanimous(self, call: str, *numbers: int) -> bool:
        if not (is_unanimous := self._tell(call, numbers)):
            self._heard(call)  # the calls themselves may differ
        return is_unanimous

    def _tell(self, call: str, numbers: tuple[int, ...], may_repeat: bool = True) -> bool:
        """Whether all have said the same.

        If some have come to catch up, all do that, and the others then meet again.
        """
        if self.closed is not None:
            raise OutOfStep(f"The ranks cannot meet for {call}: {self.closed}.")
        _MEETING.pack_into(self._mine, 0, digest(call), *numbers, *_BLANKS[len(numbers) :])
        self.wait(self.comm.Iallgather(self._mine, self._all).Test, idle=True)
        if self._all == self._mine * self.size:
            return True
        calls = {row[0] for row in _MEETING.iter_unpack(self._all)}
        if may_repeat and len(calls) > 1 and digest(CATCHING_UP) in calls:
            if call != CATCHING_UP and self.put_off is not None:
                self.put_off()
            return self._tell(call, numbers, may_repeat=False)
        return False

    def _heard(self, call: str) -> list[list[int]]:
        """Every rank's numbers at the latest meeting, if all came for this call."""
        calls, *columns = map(list, zip(*_MEETING.iter_unpack(self._all), strict=True))
        if len(set(calls)) > 1:
            raise _out_of_step(self._gather_bytes(call.encode(), None))
        return columns

    def any(self, call: str, flag: bool) -> bool:
        return builtins.any(self.meet(call, bool(flag))[0])

    def gather(self, call: str, value: T) -> list[T]:
        packed = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        with self.in_one_piece():
            gathered = self._gather_bytes(packed, *self.meet(call, len(packed)))
        return list(map(pickle.loads, gathered))

    def gather_rows(self, row: NDArray[np.int64], rows: NDArray[np.int64]) -> None:
        self.wait(self.comm.Iallgather(row, rows).Test)

    def deal(self, call: str, values: Sequence[T]) -> list[T]:
        packed = [pickle.dumps(value, pickle.HIGHEST_PROTOCOL) for value in values]
        giving, getting = np.array(list(map(len, packed)), np.int64), np.empty(self.size, np.int64)
        with self.in_one_piece():
            self.meet(call)
            self.wait(self.comm.Ialltoall(giving, getting).Test)
            got = [bytearray(size) for size in getting.tolist()]
            receive, send = self.comm.Irecv, self.comm.Isend
            requests = [receive(x, peer, DATA) for peer, y in enumerate(got) for x in pieces(y)]
            requests += [send(x, peer, DATA) for peer, y in enumerate(packed) for x in pieces(y)]
            self.wait(functools.partial(MPI.Request.Testall, requests))
        return list(map(pickle.loads, got))

    def broadcast(self, array: Any, root: int) -> None:
        for piece in pieces(array.reshape(-1).view(np.uint8).data):
            self.wait(self.comm.Ibcast([piece, MPI.BYTE], root).Test)

    def raise_if_any(self, call: str, error: Exception | None) -> None:
        if error is not None:
            error.add_note(f"on rank {self.rank}")
        # If the others have gone on to another call, an error here is the cause.
        with contextlib.suppress(*[OutOfStep] * (error is not None)):
            (failed,) = self.meet(call, error is not None)
            if builtins.any(failed):
                first = failed.index(1)
                own = copies.packed(error) if error is not None and self.rank == first else b""
                copy = self.gather(call, own)[first]
                error = error if self.rank == first else copies.unpacked(copy)
        if error is not None:
            raise error

    def in_one_piece(self) -> "_InOnePiece":
        return self._in_one_piece

    @contextlib.contextmanager
    def giving_up_after(self, seconds: float) -> Iterator[None]:
        try:
            self._patience = seconds
            yield
        except _GaveUp:
            self.closed = f"after an exception, this rank has waited {seconds:g} s for the others"
        finally:
            self._patience = math.inf

    @contextlib.contextmanager
    def together(self, call: str) -> Iterator[None]:
        failure = None
        try:
            yield
        except OutOfStep:
            raise
        except Exception as error:
            failure = error
        self.raise_if_any(call, failure)

    def _gather_bytes(self, data: bytes, sizes: list[int] | None) -> list[memoryview]:
        if sizes is None:
            self.gather_rows(np.array([len(data)], np.int64), rows := np.empty(self.size, np.int64))
            sizes = rows.tolist()
        room, ends = bytearray(sum(sizes)), np.cumsum(sizes).tolist()
        parts = [memoryview(room)[end - size : end] for size, end in zip(sizes, ends, strict=True)]
        if len(room) <= PIECE_BYTES:
            self.wait(self.comm.Iallgatherv([data, MPI.BYTE], [room, sizes, MPI.BYTE]).Test)
        else:
            parts[self.rank][:] = data
            for rank, part in enumerate(parts):
                self.broadcast(np.frombuffer(part, np.uint8), rank)
        return parts


class _InOnePiece:
    """A class, since every sweep enters it, and a generator takes several times as long."""

    def __init__(self, world: MpiWorld) -> None:
        self._world = world

    def __enter__(self) -> None:
        self._world.calls_under_way += 1

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and not issubclass(kind, Exception):
            self._world.closed = INTERRUPTED
        self._world.calls_under_way -= 1


def pieces(data: bytes | bytearray | memoryview) -> list[memoryview]:
    """A message of any size, cut for MPI. The last piece, and no other, is below `PIECE_BYTES`."""
    whole = memoryview(data)
    return [whole[start : start + PIECE_BYTES] for start in range(0, len(whole) + 1, PIECE_BYTES)]


def _out_of_step(calls: list[memoryview]) -> OutOfStep:
    first_to_make = {bytes(call).decode(): rank for rank, call in reversed([*enumerate(calls)])}
    lines = sorted((rank, call) for call, rank in first_to_make.items())
    return OutOfStep(
        "The ranks are out of step:\n"
        + "".join(f"  rank {rank} is at {call}\n" for rank, call in lines[:4])
        + "Every rank must make the same calls on jobs, grids and fields, in the same order."
    )
