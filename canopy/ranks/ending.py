"""End the whole launch when one rank fails, with one error on the terminal."""

import atexit
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import TracebackType
from typing import TYPE_CHECKING, NoReturn, cast

from canopy.base import launcher
from canopy.base.errors import CanopyError
from canopy.ranks import copies, joining

if TYPE_CHECKING:
    from canopy.ranks.mpi import MpiWorld

FAILED, INTERRUPTED = 1, 130

_GRACE_SECONDS = 0.3  # for a claim to arrive, and for the launcher to pass a message on
_PATIENCE_SECONDS = 5  # with a rank that has claimed the last word
_ENDED = "this rank has ended, or has finalized MPI"


def watch() -> None:
    """In a launch on several ranks, let neither an exception nor an early end leave any waiting."""
    if launcher.launch().size == 1:
        return
    show, process = sys.excepthook, os.getpid()

    def on_exception(
        kind: type[BaseException], error: BaseException, frames: TracebackType | None
    ) -> None:
        if os.getpid() != process:
            show(kind, error, frames)
            return
        status = INTERRUPTED if isinstance(error, KeyboardInterrupt) else FAILED
        fail(error, lambda: show(kind, error, frames), status)

    sys.excepthook = on_exception
    with contextlib.suppress(CanopyError):  # the first job raises it
        _watch_exits(cast("MpiWorld", joining.world()), on_exception)


def _watch_exits(world: "MpiWorld", on_exception: Callable[..., None]) -> None:
    """However a rank leaves, it succeeds only if all the others have come to their end too."""
    from mpi4py import MPI

    from canopy.ranks import exits

    process = os.getpid()

    def meet_at_end() -> None:
        if os.getpid() == process and world.closed != _ENDED:
            try:
                world.meet("the end of the program")
            except (CanopyError, KeyboardInterrupt) as error:
                on_exception(type(error), error.with_traceback(None), None)
            world.closed = _ENDED

    def on_os_exit() -> None:
        if os.getpid() != process or MPI.Is_finalized():
            return
        if world.calls_under_way or threading.current_thread() is not threading.main_thread():
            leave_unmet("os._exit()")
        meet_at_end()
        MPI.Finalize()

    def leave_unmet(how: str) -> None:
        """The others cannot be met from inside another call. The launcher will end them."""
        if os.getpid() == process and world.closed != _ENDED:
            _flush()
            os.write(2, f"canopy: Rank {world.rank} left the launch early, by {how}.\n".encode())
            exits.at_once(FAILED)

    atexit.register(meet_at_end)
    exits.before_finalize(meet_at_end)
    exits.before_os_exit(on_os_exit)
    exits.before_c_exit(lambda: leave_unmet("a library's call of exit()"))


def fail(error: BaseException, show: Callable[[], object], status: int) -> NoReturn:
    """End every rank. Of those that fail at about the same time, one calls `show`."""
    with contextlib.suppress(ValueError):
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    _flush()
    try:
        world: MpiWorld = joining.world()  # type: ignore[assignment]
    except CanopyError:
        _fail_unjoined(show, status)
    from mpi4py import MPI

    if MPI.Is_finalized():  # by the program itself, so no rank is waiting
        show()
        _flush()
        os._exit(status)
    try:
        _await_turn(world, error)
        show()
        _flush()
        time.sleep(_GRACE_SECONDS)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MPI would add an error of its own
    finally:
        world.closed = _ENDED  # Abort may call C's exit
        MPI.COMM_WORLD.Abort(status)  # on any other communicator the status may get lost
    os._exit(status)


def _await_turn(world: "MpiWorld", error: BaseException) -> None:
    """The first rank to claim the last word has it, and of those that claim at once the lowest.

    The others are ended while they wait here.
    """
    from mpi4py import MPI

    from canopy.ranks.mpi import FAILURE, OutOfStep

    def hears_claim(seconds: float, ranks: range | list[int]) -> bool:
        deadline = time.monotonic() + seconds
        while not any(world.comm.Iprobe(rank, FAILURE) for rank in ranks):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.01)
        return True

    says_less = copies.is_copy(error) or isinstance(error, OutOfStep)  # than another rank may
    delay = _GRACE_SECONDS * (4 * says_less + bool(world.rank))
    if not hears_claim(delay, [MPI.ANY_SOURCE]):
        others = (rank for rank in range(world.size) if rank != world.rank)
        claims = [world.comm.Isend(b"", rank, FAILURE) for rank in others]
        MPI.Request.Testall(claims)
        if not hears_claim(_GRACE_SECONDS, range(world.rank)):
            return
    time.sleep(_PATIENCE_SECONDS)


def _fail_unjoined(show: Callable[[], object], status: int) -> NoReturn:
    if not launcher.speaks():
        time.sleep(2)  # a launcher may end all ranks as soon as one has failed
    if launcher.speaks() or not launcher.launch().first_sees_fault:
        show()
        _flush()
    os._exit(status)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
