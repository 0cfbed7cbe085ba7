"""Find again the executable of a sweep that has run before, as a solver's do thousands of times."""

import weakref
from typing import Any, NamedTuple

from canopy.base.caching import remember
from canopy.engines.interface import Executable
from canopy.job.ledger import Charge
from canopy.lattice.handles import Grid, SiteSet
from canopy.task.sweep import Sweep, Task, is_plain
from canopy.tracing.guards import Binder

MOST_REPEATS = 16  # of one task; a sweep may have to try them all


class Repeat(NamedTuple):
    """When its guard holds, so does all that was checked and looked up for the first sweep.

    It keeps no field, set or executable alive.
    """

    over: "weakref.ref[Grid | SiteSet]"
    is_default: bool  # whether the call leaves `over` out
    reduce: str
    guard: Binder
    executable: "weakref.ref[Executable]"
    charge: Charge
    no_value: Any  # the result if no site returns one


class Repeats(dict[int, list[Repeat]]):
    """By the id of a task's code."""

    def offer(self, sweep: Sweep, repeat: Repeat) -> None:
        if is_plain(sweep.task):
            known = [x for x in self.get(id(sweep.task.__code__), ()) if x.executable() is not None]
            keys = [(x.executable(), x.is_default) for x in known]
            if len(known) < MOST_REPEATS and (repeat.executable(), repeat.is_default) not in keys:
                remember(self, id(sweep.task.__code__), [*known, repeat])

    def forget(self, task: Task) -> None:
        self.pop(id(getattr(task, "__code__", None)), None)
