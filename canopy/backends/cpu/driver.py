"""Call several kernels' chunks from compiled code, as a call from Python costs as much as one."""

import functools
import time
from collections.abc import Sequence

import numpy as np

from canopy.backends.cpu import pool
from canopy.backends.llvm.builder import Function, Module
from canopy.backends.llvm.native import NativeCode
from canopy.lattice.box import Ints


class Driver:
    """Runs *jobs*, each some chunks in a row. A chunk runs once, in however many jobs it is."""

    def __init__(self, calls: Ints, listed: Ints, jobs: Ints, workers: int) -> None:
        """`calls` has rows of a kernel and a chunk. Job `n` is `listed[jobs[n]:jobs[n + 1]]`."""
        self._listed = np.column_stack([calls[listed], listed]).astype(np.int32)
        self._jobs, self._workers, self._code = jobs.astype(np.int32), workers, _code()
        self._kernels = np.zeros((calls[:, 0].max() + 1, 2), np.int64)
        self._has_run = np.zeros(len(calls), np.int8)
        tables = self._jobs, self._listed, self._kernels, self._has_run
        self._frame = np.array([table.ctypes.data for table in tables], np.int64)
        self._address = self._frame.ctypes.data

    def aim(self, kernels: Sequence[tuple[int, int]]) -> None:
        """Each has the address of its code and of its frame."""
        self._kernels[:] = kernels

    def start_over(self) -> None:
        self._has_run.fill(0)

    def run(self, jobs: range) -> float:
        """They may run at the same time. Gives their seconds. Ctrl-C must be held back."""
        began = time.perf_counter()
        if self._workers == 1:
            self._code.run(self._address, jobs.start, jobs.stop)
        else:
            pool.share(self._code, self._address, jobs, self._workers)
        return time.perf_counter() - began


@functools.cache
def _code() -> NativeCode:
    """A kernel whose chunks are the jobs."""
    code = Function(Module(1), "kernel", "void @kernel(ptr %frame, i64 %first, i64 %end)")
    tables = (code.load("ptr", code.offset("%frame", n, "ptr")) for n in range(4))
    jobs, listed, kernels, has_run = tables
    with code.count(code.load_index(jobs, "%first"), code.load_index(jobs, "%end")) as number:
        call = code.offset(listed, number, "[3 x i32]")
        which, chunk, row = (code.load_index(call, n) for n in range(3))
        flag = code.offset(has_run, row)
        with code.when(code.let(f"icmp eq i8 {code.load('i8', flag)}, 0")):
            code.store("i8", "1", flag)
            pair = code.offset(kernels, which, "[2 x ptr]")
            kernel, frame = (code.load("ptr", code.offset(pair, n, "ptr")) for n in range(2))
            end = code.let(f"add i64 {chunk}, 1")
            code.do(f"call void {kernel}(ptr {frame}, i64 {chunk}, i64 {end})")
    code.finish()
    return NativeCode(str(code.module))
