"""Run one sweep as compiled code."""

import functools
import gc
import weakref

from canopy.backends.cpu.kernel import NO_FAILURE, Kernel
from canopy.backends.cpu.launch import result_of
from canopy.engines.compiled import spot_check
from canopy.engines.compiled.executable import Prepared
from canopy.engines.compiled.planner import Course, Planner, put
from canopy.ir.program import Program
from canopy.lattice.buffer import Buffer
from canopy.lattice.storage import Storage
from canopy.ranks.world import World
from canopy.task.sweep import Outcome, Sweep
from canopy.tracing.guards import Inputs

LARGE_FIELDS = 32 << 20  # bytes that are worth a garbage collection


class NotCompiled(Exception):
    """The kernel does not hold for this sweep. Nothing has changed, and the actors can run it."""


class Engine:
    """One job's kernels, plans and spare memory."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self.planner = Planner(workers)
        self._kernels: dict[Program, Kernel | NotCompiled] = {}
        self._with_spares: weakref.WeakSet[Storage] = weakref.WeakSet()

    def prepare(self, program: Program, sweep: Sweep, inputs: Inputs) -> Prepared:
        """Compile, plan, inspect and check, unless that has been done. It changes no field."""
        course = self.planner.course(program, sweep, inputs)
        if course.prepared is None:
            course.prepared = self._prepare(program, course, sweep, inputs)
            course.asked = None
        prepared: Prepared = course.prepared
        return prepared

    def run(self, prepared: Prepared, sweep: Sweep, inputs: Inputs) -> Outcome | int:
        """Gives the outcome, or the index of a site that failed. Ctrl-C must be held back.

        Fields that are written in place have changed by the time that an outcome is given.
        """
        launch, targets = prepared.launch, {}
        inputs = prepared.with_buffers(inputs)
        storages = inputs.storages
        if launch.halo is not None:  # now, so that the spares get the same size
            launch.halo.exchange.reserve(storages)
        for slot in prepared.deferred:
            storage = storages[slot]
            spare = storage.spare
            if spare is None or spare.nbytes != storage.buffer.nbytes:
                spare = self._find_spare(storage, [storages[x] for x in prepared.deferred])
            targets[slot] = spare.address
        launch.run(sweep, inputs, targets, self._workers)
        totals = prepared.totals()
        if totals[-1] != NO_FAILURE:
            return int(totals[-1])
        commit, program = functools.partial(prepared.commit, storages), launch.kernel.program
        value = result_of(program, totals, sweep.reduce)
        return Outcome(value, prepared.schedule, bool(totals[program.drew]), commit)

    def drop_spares(self) -> None:
        for storage in self._with_spares:
            storage.spare = None

    def _find_spare(self, storage: Storage, written: list[Storage]) -> Buffer:
        """Memory of the field's size, taken from a field that this sweep does not need it for."""
        size = storage.buffer.nbytes
        for other in self._with_spares:
            if other.spare is not None and other.spare.nbytes == size and other not in written:
                raw, other.spare = other.spare, None
                break
        else:
            raw = storage.domain.scope.device.allocate(storage.nbytes, size - storage.nbytes)
        self._with_spares.add(storage)
        storage.spare = raw
        return storage.spare

    def _prepare(self, program: Program, course: Course, sweep: Sweep, inputs: Inputs) -> Prepared:
        world, known = sweep.sites.domain.world, self._kernels.get(program)
        _refuse_together(world, known if isinstance(known, NotCompiled) else None)
        kernel = known or Kernel(program, sweep.sites.domain.layout.lanes)
        assert isinstance(kernel, Kernel)
        prepared = Prepared(kernel, course, sweep, inputs)
        if not world.any("checking a kernel", known is None):
            return prepared
        try:
            _refuse_together(world, _checked(prepared, course, sweep, inputs))
        except NotCompiled as refusal:
            put(self._kernels, program, NotCompiled(*refusal.args))
            raise
        if sweep.sites.size:  # an empty set has checked nothing
            put(self._kernels, program, kernel)
        if sum(storage.nbytes for storage in inputs.storages) >= LARGE_FIELDS:
            gc.collect()  # tracing and numba leave cycles that would keep dropped fields for long
        return prepared


def _checked(
    prepared: Prepared, course: Course, sweep: Sweep, inputs: Inputs
) -> NotCompiled | None:
    launch, site = prepared.launch, None
    if launch.halo is not None:
        launch.halo.exchange.run(inputs.storages)
    wheres, inputs = course.wheres(inputs), prepared.with_buffers(inputs)
    with sweep.sites.domain.world.together("checking a kernel"):
        site = spot_check.disagreement(
            launch.kernel, launch.plan, wheres, sweep, inputs, prepared.ghosts
        )
    reason = f"it gives other values when compiled than when run as Python, at site {site}."
    return None if site is None else NotCompiled(reason)


def _refuse_together(world: World, refusal: NotCompiled | None) -> None:
    world.raise_if_any("checking a kernel", refusal and NotCompiled(*refusal.args))
