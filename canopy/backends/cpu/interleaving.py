"""Put the chunks of several sweeps in one order, and run them in it."""

import functools
import time
from collections.abc import Sequence

import numpy as np

from canopy.backends.cpu import dependences, pool
from canopy.backends.cpu.launch import between_polls
from canopy.backends.cpu.parts import Parts
from canopy.backends.interface import Halo
from canopy.backends.llvm.builder import Function, Module
from canopy.backends.llvm.native import NativeCode
from canopy.lattice.box import Ints


class Interleaving:
    """An order in which each chunk comes as near to its place as its dependences and stage allow.

    Each of the `workers` gets a share of the places, and runs the chunks that depend on no other
    share. What lies between the shares is done afterwards, one part after the other.

    At most `depth` steps go abreast, so that what they share stays in the core's own cache. They
    cross one of the `bands` of places, and the next ones follow while an outer cache still has it.

    While messages are under way, chunks run ahead of this order, as separate sweeps would run them.

    `calls` has a row for each chunk, in that order: its part, and its number there.
    """

    def __init__(
        self, parts: Parts, places: Sequence[Ints], workers: int, depth: int, bands: int
    ) -> None:
        earliest, latest = np.hstack(dependences.spans([x.walk for x in parts], places))
        part = np.repeat(np.arange(len(parts)), list(map(len, places)))
        chunk = np.concatenate([np.arange(len(place)) for place in places])
        place, stage = np.concatenate(places), np.concatenate(parts.stages)
        in_order, exchanges = np.sort(place), len(parts.overlapping)

        def share(place: Ints, shares: int) -> Ints:
            borders = in_order[np.arange(1, shares) * len(chunk) // shares]
            return np.searchsorted(borders, place, "right")

        first, last = share(earliest, workers), share(latest, workers)
        is_even = (stage == exchanges) | (workers == 1)  # an early stage lies in few of the shares
        batches = workers + len(parts)
        batch = stage * batches + np.where((first == last) & is_even, first, workers + part)
        group = np.array([x.step // depth for x in parts])[part]
        order = np.lexsort((part, latest, group, share(latest, bands), batch))
        self.calls = np.column_stack([part, chunk])[order].astype(np.int32)

        # A job is a worker's whole share, or one chunk. Those of a phase can run at the same time.
        jobs: list[int] = []
        self._stages: list[list[range]] = []
        for begin in range(0, (exchanges + 1) * batches, batches):
            limits = np.searchsorted(batch[order], begin + np.arange(batches + 1))
            ends = (limits[workers:] - limits[workers] + workers + len(jobs)).tolist()
            self._stages.append([*filter(None, map(range, [len(jobs), *ends], ends))])
            jobs += [*limits[:workers].tolist(), *range(limits[workers], limits[-1])]

        # The chunks that may run ahead are listed once more.
        early = np.flatnonzero(part[order] < max(parts.overlapping, default=0))
        early = early[np.lexsort((place[order[early]], part[order[early]]))]
        limits = len(jobs) + np.searchsorted(part[order[early]], np.arange(len(parts) + 1))
        self._ahead: list[tuple[int, range]] = []
        for number, x in enumerate(parts):
            own, count = range(*limits[number : number + 2]), between_polls(x.demand.code, workers)
            self._ahead += [(number, own[n : n + count]) for n in range(0, len(own), count)]
        self._overlapping = parts.overlapping

        rows = np.r_[: len(order), early]
        self._calls = np.column_stack([self.calls[rows], rows]).astype(np.int32)
        self._jobs = np.r_[jobs, len(order) : len(rows) + 1].astype(np.int32)
        self._workers, self._driver = workers, _driver()
        self._kernels = np.zeros((len(parts), 2), np.int64)
        self._has_run = np.zeros(len(order), np.int8)
        tables = self._jobs, self._calls, self._kernels, self._has_run
        self._frame = np.array([table.ctypes.data for table in tables], np.int64)
        self._address = self._frame.ctypes.data

    def aim(self, kernels: Sequence[tuple[int, int]]) -> None:
        """Each part has the address of its code and of its frame."""
        self._kernels[:] = kernels

    def run(self, halos: Sequence[Halo]) -> float:
        """Gives the seconds that the kernels took. Ctrl-C must be held back."""
        self._has_run.fill(0)
        ahead, seconds = 0, 0.0
        for phases, halo, parts in zip(self._stages, halos, self._overlapping, strict=False):
            seconds += sum(map(self._run, phases))
            arrival = halo.start()
            while (
                ahead < len(self._ahead) and self._ahead[ahead][0] < parts and not arrival.advance()
            ):
                seconds += self._run(self._ahead[ahead][1])
                ahead += 1
            arrival.finish()
        return seconds + sum(map(self._run, self._stages[-1]))

    def _run(self, jobs: range) -> float:
        began = time.perf_counter()
        if self._workers == 1:
            self._driver.run(self._address, jobs.start, jobs.stop)
        else:
            pool.share(self._driver, self._address, jobs, self._workers)
        return time.perf_counter() - began


@functools.cache
def _driver() -> NativeCode:
    """A kernel whose chunks are the jobs. A call from Python would cost as much as a chunk."""
    code = Function(Module(1), "kernel", "void @kernel(ptr %frame, i64 %first, i64 %end)")
    tables = (code.load("ptr", code.offset("%frame", n, "ptr")) for n in range(4))
    jobs, calls, kernels, has_run = tables
    with code.count(code.load_index(jobs, "%first"), code.load_index(jobs, "%end")) as number:
        call = code.offset(calls, number, "[3 x i32]")
        part, chunk, row = (code.load_index(call, n) for n in range(3))
        flag = code.offset(has_run, row)
        with code.when(code.let(f"icmp eq i8 {code.load('i8', flag)}, 0")):
            code.store("i8", "1", flag)
            pair = code.offset(kernels, part, "[2 x ptr]")
            kernel, frame = (code.load("ptr", code.offset(pair, n, "ptr")) for n in range(2))
            end = code.let(f"add i64 {chunk}, 1")
            code.do(f"call void {kernel}(ptr {frame}, i64 {chunk}, i64 {end})")
    code.finish()
    return NativeCode(str(code.module))
