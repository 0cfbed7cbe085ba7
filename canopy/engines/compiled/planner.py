"""Keep each sweep's addresses, schedule and plans for as long as they hold."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from canopy.backends.cpu.kernel import Kernel
from canopy.backends.cpu.tables import Plan, Where, make_plan
from canopy.base.hardware import Schedule
from canopy.engines.compiled.addresses import Addresses, Stage, stages_of
from canopy.ir.program import Program
from canopy.lattice.ghosts import Ghosts
from canopy.lattice.sets import SiteMap, Sites
from canopy.schedule.inspector import Asked, inspect
from canopy.task.sweep import Sweep
from canopy.tracing.guards import Inputs

T = TypeVar("T")

MAX_KEPT = 512  # programs in a job, and courses on one set of sites


class Course:
    """One program on one set of sites, with the maps and fields that its addresses come from."""

    schedule: Schedule
    asked: Asked | None = None  # kept only until the engine has prepared its messages

    def __init__(self, program: Program, stages: list[Stage], shared: Any, serial: int) -> None:
        """`shared` is None on MPI ranks, where what one has kept says nothing of the others."""
        self.serial, self.may_change = serial, bool(stages)
        self.prepared: Any = None  # the engine's, and dropped when the addresses change
        self._program, self._shared = program, shared
        self._addresses, self._version = Addresses(program, stages), -1

    def wheres(self, inputs: Inputs) -> list[Where]:
        return self._addresses.wheres(inputs)

    def refresh(self, sweep: Sweep, inputs: Inputs, workers: int) -> None:
        addresses, program = self._addresses, self._program
        addresses.update(sweep, inputs, workers)
        if addresses.version == self._version:
            return
        self.prepared, wheres = None, self.wheres(inputs)
        # A schedule is timed once, and the fields' sizes decide the tier of memory.
        sizes = sorted((id(x.domain), x.nbytes) for x in inputs.storages)
        only_this = addresses.taken is not None and object()
        key = program.itineraries, program.cost, *sizes, only_this
        if self._shared is None:
            self.schedule, self.asked = inspect(program, sweep, wheres, addresses.taken)
        else:
            self.schedule = self._share(
                key, wheres, lambda: inspect(program, sweep, wheres, addresses.taken)[0]
            )
        self._version = addresses.version

    def plan(self, kernel: Kernel, sweep: Sweep, inputs: Inputs, ghosts: Ghosts) -> Plan:
        wheres = self.wheres(inputs)
        followed, key = [wheres[route] for route in kernel.routes], (kernel.lanes, kernel.chunk)
        return self._share(key, followed, lambda: make_plan(sweep.sites, followed, *key, ghosts))

    def _share(self, key: Hashable, wheres: Sequence[Where], make: Callable[[], T]) -> T:
        """Programs that differ only in their arithmetic, such as an operator and its adjoint."""
        if self._shared is None:
            return make()
        key = (
            key,
            *(weakref.ref(where) if isinstance(where, SiteMap) else where for where in wheres),
        )
        found: T = self._shared.get(key) or self._shared.setdefault(key, make())
        return found


class _Courses(dict[Any, Course]):
    def __init__(self) -> None:
        self.shared: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()


class Planner:
    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._stages: dict[Program, list[Stage]] = {}
        self._courses: weakref.WeakKeyDictionary[Sites, _Courses] = weakref.WeakKeyDictionary()

    def stages(self, program: Program, sweep: Sweep) -> list[Stage]:
        if program not in self._stages:
            put(self._stages, program, stages_of(program, sweep.sites.domain.layout.lanes))
        return self._stages[program]

    def course(self, program: Program, sweep: Sweep, inputs: Inputs) -> Course:
        courses, key = self._place(program, sweep, inputs)
        course = courses.get(key)
        if course is None:
            for stale in [x for x in courses if any(ref() is None for ref in x[1:])]:
                del courses[stale]
            world = sweep.sites.domain.world
            shared = courses.shared if world.size == 1 else None
            course = Course(program, self.stages(program, sweep), shared, next(world.serials))
            put(courses, key, course)
        if course.prepared is None or course.may_change:
            course.refresh(sweep, inputs, self._workers)
        return course

    def serial(self, program: Program, sweep: Sweep, inputs: Inputs) -> int:
        """Names the course that is ready, or is 0. Ranks may go on with theirs if all agree."""
        courses, key = self._place(program, sweep, inputs)
        course = courses.get(key)
        return 0 if course is None or course.prepared is None else course.serial

    def drop(self, program: Program, sweep: Sweep, inputs: Inputs) -> None:
        courses, key = self._place(program, sweep, inputs)
        courses.pop(key, None)

    def _place(self, program: Program, sweep: Sweep, inputs: Inputs) -> tuple[_Courses, Any]:
        courses = self._courses.get(sweep.sites)
        if courses is None:
            courses = self._courses[sweep.sites] = _Courses()
        stages = self.stages(program, sweep)
        if not (stages or inputs.maps):
            return courses, (program,)
        sources = (inputs.storages[slot] for stage in stages for slot in stage.slots)
        return courses, (program, *map(weakref.ref, (*inputs.maps, *sources)))


def put(cache: dict[Any, Any], key: Any, value: Any) -> None:
    cache[key] = value
    if len(cache) > MAX_KEPT:
        del cache[next(iter(cache))]
