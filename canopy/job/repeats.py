"""Find again the executable of a sweep that has run before, as a solver's do thousands of times."""

import weakref
from typing import Any, NamedTuple

from canopy.base.caching import remember
from canopy.engines.interface import Executable
from canopy.job.ledger import Charge
from canopy.lattice.handles import Grid, SiteSet
from canopy.task.sweep import Sweep, Task, is_plain
from canopy.tracing.guards import Guard

MOST_REPEATS = 16  # of one task; a sweep may have to try them all


class Entry(NamedTuple):
    """What is the same for every sweep of one executable."""

    charge: Charge
    no_value: Any  # the result if no site returns one


class Repeat(NamedTuple):
    """A call that has been made before, and the executable that served it.

    When its guard holds, so does all that was checked and looked up for the first sweep.

    It keeps no field, set or executable alive.
    """

    over: "weakref.ref[Grid | SiteSet] | None"
    reduce: str
    guard: Guard
    executable: "weakref.ref[Executable]"
    entry: Entry


class Repeats(dict[int, list[Repeat]]):
    """The repeats of each task, by the id of its code."""

    def offer(self, sweep: Sweep, guard: Guard, executable: Executable, entry: Entry) -> None:
        if not is_plain(sweep.task):
            return
        code = id(sweep.task.__code__)
        over = None if sweep.over is None else weakref.ref(sweep.over)
        known = [repeat for repeat in self.get(code, ()) if repeat.executable() is not None]
        is_known = any(x.executable() is executable and x.over == over for x in known)
        if not is_known and len(known) < MOST_REPEATS:
            new = Repeat(over, sweep.reduce, guard, weakref.ref(executable), entry)
            remember(self, code, [*known, new])

    def forget(self, task: Task) -> None:
        self.pop(id(getattr(task, "__code__", None)), None)
