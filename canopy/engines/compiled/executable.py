"""A kernel with all that it needs to sweep one set of sites."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.backends.cpu.kernel import NO_FAILURE, Kernel
from canopy.backends.cpu.launch import Launch
from canopy.backends.cpu.tables import copy_written
from canopy.engines.compiled.halo import Halo, scheduled_reads
from canopy.engines.compiled.planner import Course
from canopy.engines.compiled.scatter import Scatter
from canopy.ir.program import Program
from canopy.lattice.ghosts import NO_GHOSTS
from canopy.lattice.storage import Storage
from canopy.task.sweep import Sweep
from canopy.tracing.guards import Inputs


class Prepared:
    """All that stays the same while a program sweeps one set through the same addresses."""

    def __init__(self, kernel: Kernel, course: Course, sweep: Sweep, inputs: Inputs) -> None:
        program, sites = kernel.program, sweep.sites
        wheres, asked, halo = course.wheres(inputs), course.asked, None
        if asked is not None:
            reads = scheduled_reads(asked, sites.domain, wheres)
            halo = Halo(sites.domain, reads, inputs.storages, kernel)
        self.ghosts = NO_GHOSTS if halo is None else halo.ghosts
        plan = course.plan(kernel, sweep, inputs, self.ghosts)
        self.launch, self.schedule = Launch(kernel, plan, sites.domain, halo), course.schedule
        self.buffers = tuple(Storage(sites.domain, like) for _, like in program.buffers)
        self.bill: Any = None  # the runner's
        self.scatter: Scatter | None = None
        if program.sends:
            self._plan_scatter(program, course, sweep, inputs)
        is_drawing_known = program.graph.value(program.totals[program.drew].ref) is not None
        self.totals: Callable[[], list[Any]] = self.launch.totals
        if not sites.size:
            self.totals = lambda: [0] * len(program.totals) + [NO_FAILURE]
        elif halo and (program.result is not None or program.fails or not is_drawing_known):
            self.totals = functools.partial(self.launch.shared_totals, sites.domain.world)
        contested = {
            slot
            for (slot, number), numbers in kernel.loads.items()
            if number is not None
            and plan.reaches_set[kernel.routes.index(number)]
            and not set(numbers).isdisjoint(kernel.stores.get(slot, ()))
        }
        self.written = [slot for slot in kernel.stores if slot < len(inputs.storages)]
        # For each field that cannot be written in place: the numbers to copy back, or None for all.
        self.deferred: dict[int, NDArray[np.int64] | None] = {}
        for slot in self.written:
            if program.fails or slot in contested:
                numbers = kernel.stores[slot]
                is_whole = len(numbers) == len(program.fields[slot].outside)
                swaps = is_whole and sites.size == sites.domain.size
                self.deferred[slot] = None if swaps else np.array(numbers)

    def with_buffers(self, inputs: Inputs) -> Inputs:
        return inputs._replace(storages=inputs.storages + self.buffers) if self.buffers else inputs

    def commit(self, storages: Sequence[Storage]) -> None:
        for slot, numbers in self.deferred.items():
            storage = storages[slot]
            spare, lanes = storage.spare, self.launch.kernel.lanes
            assert spare is not None
            if numbers is None:
                storage.spare = storage.buffer
                storage.adopt(spare)
            else:
                arrays = (_by_vector(storage, x, lanes) for x in (spare, storage.buffer))
                copy_written(self.launch.plan.runs, numbers, *arrays)
        for slot in self.written:
            storages[slot].touch()
        if self.scatter is not None:
            self.scatter.deliver(storages)

    def _plan_scatter(self, program: Program, course: Course, sweep: Sweep, inputs: Inputs) -> None:
        storages, domain = self.with_buffers(inputs).storages, sweep.sites.domain
        self.scatter = Scatter(program, course.wheres(inputs), storages, course.asked)
        with domain.world.together("planning writes"):
            self.scatter.settle(sweep)


def _by_vector(storage: Storage, buffer: Any, lanes: int) -> NDArray[Any]:
    word = min(8, lanes * storage.part_dtype.itemsize)
    numbers = storage.components * storage.parts
    words = lanes * storage.part_dtype.itemsize // word
    raw: NDArray[Any] = buffer.raw
    return raw.view(f"u{word}").reshape(-1, numbers, storage.lanes // lanes, words)
