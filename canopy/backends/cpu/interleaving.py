"""Put the chunks of several sweeps in one order, and run them in it."""

import functools
from collections.abc import Sequence

import numpy as np

from canopy.backends.cpu import dependences, pool
from canopy.backends.cpu.dependences import Walk
from canopy.backends.llvm.builder import Function, Module
from canopy.backends.llvm.native import NativeCode
from canopy.lattice.box import Ints


class Interleaving:
    """An order in which each chunk comes as near to its place as its dependences allow.

    Each of the `workers` gets a share of the places, and runs the chunks that depend on no other
    share. What lies between the shares is done afterwards, one sweep after the other.

    At most `depth` sweeps go abreast, so that what they share stays in the core's own cache. They
    cross one of the `bands` of places, and the next ones follow while an outer cache still has it.

    `calls` has a row for each chunk, in that order: its sweep, and its number there.
    """

    def __init__(
        self, walks: Sequence[Walk], places: Sequence[Ints], workers: int, depth: int, bands: int
    ) -> None:
        earliest, latest = np.hstack(dependences.spans(walks, places))
        sweep = np.repeat(np.arange(len(walks)), list(map(len, places)))
        chunk = np.concatenate([np.arange(len(place)) for place in places])
        in_order = np.sort(np.concatenate(places))

        def part(place: Ints, parts: int) -> Ints:
            borders = in_order[np.arange(1, parts) * len(chunk) // parts]
            return np.searchsorted(borders, place, "right")

        first, last = part(earliest, workers), part(latest, workers)
        batch = np.where(first == last, first, workers + sweep)
        order = np.lexsort((sweep, latest, sweep // depth, part(latest, bands), batch))
        self.calls = np.column_stack([sweep, chunk])[order].astype(np.int32)
        limits = np.searchsorted(batch[order], np.arange(workers + len(walks) + 1))
        # A job is a worker's whole share, or one of the chunks between the shares.
        self._jobs = np.r_[limits[:workers], limits[workers] : len(chunk) + 1].astype(np.int32)
        ends = (limits[workers:] - limits[workers] + workers).tolist()
        self._phases = [jobs for jobs in map(range, [0, *ends], ends) if jobs]
        self._workers, self._driver = workers, _driver()
        self._kernels = np.zeros((len(walks), 2), np.int64)
        tables = self._jobs, self.calls, self._kernels
        self._frame = np.array([table.ctypes.data for table in tables], np.int64)
        self._address = self._frame.ctypes.data

    def aim(self, kernels: Sequence[tuple[int, int]]) -> None:
        """Each sweep has the address of its code and of its frame."""
        self._kernels[:] = kernels

    def run(self) -> None:
        """Ctrl-C must be held back."""
        for jobs in self._phases:
            if self._workers == 1:
                self._driver.run(self._address, jobs.start, jobs.stop)
            else:
                pool.share(self._driver, self._address, jobs, self._workers)


@functools.cache
def _driver() -> NativeCode:
    """A kernel whose chunks are the jobs. A call from Python would cost as much as a chunk."""
    code = Function(Module(1), "kernel", "void @kernel(ptr %frame, i64 %first, i64 %end)")
    jobs, calls, kernels = (code.load("ptr", code.offset("%frame", n, "ptr")) for n in range(3))
    with code.count(code.load_index(jobs, "%first"), code.load_index(jobs, "%end")) as number:
        call = code.offset(calls, number, "[2 x i32]")
        sweep, chunk = code.load_index(call, 0), code.load_index(call, 1)
        pair = code.offset(kernels, sweep, "[2 x ptr]")
        kernel, frame = (code.load("ptr", code.offset(pair, n, "ptr")) for n in range(2))
        end = code.let(f"add i64 {chunk}, 1")
        code.do(f"call void {kernel}(ptr {frame}, i64 {chunk}, i64 {end})")
    code.finish()
    return NativeCode(str(code.module))
