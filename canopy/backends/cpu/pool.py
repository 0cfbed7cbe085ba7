"""Threads that are made once, and share the chunks of a kernel between them."""

import atexit
import functools
import os
import struct
import threading
import time

import numpy as np

from canopy.backends.cpu import pool_code
from canopy.backends.cpu.pool_code import JOIN, POST, ROW, SERVE, SLEEPERS, STATE, WAS_ASLEEP
from canopy.backends.llvm.native import NativeCode
from canopy.lattice import memory

_ANY_HOST_THREADS = 64
_PORTIONS = 16  # of a share; a thread that is done early takes some from the others
_JOB = struct.Struct("6q")


def host_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable(workers: int | None, ranks: int) -> int:
    """By default a share of the cores, and never thousands of threads on a host that has a few."""
    if workers is None:
        return max(1, host_cores() // ranks)
    return min(workers, max(host_cores(), _ANY_HOST_THREADS))


def share(code: NativeCode, frame: int, chunks: range, workers: int) -> None:
    """Run `code` on these chunks. Ctrl-C must be held back.

    A worker starts on the same share in every sweep, and so finds its sites in its own cache.
    """
    pool = _pool()
    if not pool.in_use.acquire(blocking=False):
        code.run(frame, chunks.start, chunks.stop)
        return
    try:
        pool.run(code, frame, chunks, workers)
    finally:
        pool.in_use.release()


class _Pool:
    """The process's worker threads. They spin between sweeps for a moment, and then sleep."""

    def __init__(self) -> None:
        self.in_use, self._code = threading.Lock(), NativeCode(pool_code.source())
        rows = 1 + max(os.cpu_count() or 1, _ANY_HOST_THREADS)
        self._table = memory.allocate(rows * ROW * 8).view(np.int64).reshape(rows, ROW)
        self._job, self._address = self._table[0].data, self._table.ctypes.data
        self._alarms: list[threading.Lock] = []

    def run(self, code: NativeCode, frame: int, chunks: range, workers: int) -> None:
        while len(self._alarms) < workers - 1:
            self._start_thread()
        step = len(chunks) // (workers * _PORTIONS) or 1
        _JOB.pack_into(self._job, 0, code.address, frame, chunks.start, chunks.stop, workers, step)
        try:
            self._code.run(self._address, POST, 0)
            if self._job[SLEEPERS]:
                for number in np.flatnonzero(self._table[2 : workers + 1, WAS_ASLEEP]).tolist():
                    self._alarms[number].release()
        finally:  # whatever a signal's handler raises, the fields must outlive the workers' run
            self._code.run(self._address, JOIN, 0)

    def let_all_fall_asleep(self) -> None:
        """No thread may be in the pool's code when the interpreter frees it."""
        deadline = time.monotonic() + 1
        while self._table[1:, STATE].any() and time.monotonic() < deadline:
            time.sleep(0.001)

    def _start_thread(self) -> None:
        alarm, number = threading.Lock(), len(self._alarms) + 1
        alarm.acquire()

        def serve() -> None:
            while alarm.acquire():
                self._code.run(self._address, SERVE, number)

        threading.Thread(target=serve, name="canopy-worker", daemon=True).start()
        self._alarms.append(alarm)


@functools.cache
def _pool() -> _Pool:
    return _Pool()


@atexit.register
def _settle() -> None:
    if _pool.cache_info().currsize:
        _pool().let_all_fall_asleep()


os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
