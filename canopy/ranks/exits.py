"""Catch the ways out of a process that pass by `atexit`.

MPICH's launcher ends the other ranks when one leaves so, and then reports that rank's status as
the launch's. A status of 0 would make an unfinished launch look successful.
"""

import atexit
import ctypes
import functools
import os
from collections.abc import Callable
from typing import NoReturn

at_once = os._exit  # whatever takes its place later


def before_os_exit(action: Callable[[], None]) -> None:
    """Have `os._exit` call `action` first, if its status means success."""

    @functools.wraps(at_once)
    def _exit(status: int) -> NoReturn:
        if status % 256 == 0:
            action()
        at_once(status)

    os._exit = _exit


def before_c_exit(action: Callable[[], None]) -> None:
    """Call `action` if a library calls C's `exit` while Python runs, as Fortran's STOP does."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "gnu_get_libc_version"):  # elsewhere a handler cannot be taken back
        return
    actions = [action]

    def on_exit(_: object) -> None:
        if actions:
            actions.pop()()

    handler = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(on_exit)

    @atexit.register
    def take_back() -> None:
        """Python will be gone when it calls `exit` itself. A handler is removed by running it."""
        actions.clear()
        libc["__cxa_finalize"](handler)

    libc["__cxa_atexit"](handler, None, handler)


def before_finalize(action: Callable[[], None]) -> None:
    """Have `MPI.Finalize` call `action` first, while messages still travel."""
    from mpi4py import MPI

    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: action()), True)
