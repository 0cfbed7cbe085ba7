"""Find again the executable of a sweep that has run before, as a solver's do thousands of times."""

import weakref
from typing import Any, NamedTuple

import attrs

from canopy.base.caching import remember
from canopy.engines.interface import Executable
from canopy.ir.inputs import Inputs, Offsets
from canopy.job.ledger import Charge
from canopy.lattice.handles import Grid, SiteSet
from canopy.schedule.holdings import Held, Keeper
from canopy.task.sweep import Sweep, Task, is_plain
from canopy.tracing.guards import Guard
from canopy.tracing.trace import Binding, Refusal, Trace

MOST_REPEATS = 16  # of one task; a sweep may have to try them all


class Keeping(NamedTuple):
    """Under `keep`: what the nodes hold of a traced sweep's fields, before it and after it."""

    keeper: Keeper
    before: Held
    after: Held
    written: set[int]  # slots that it may write, and so is taken to

    def holds(self, inputs: Inputs) -> bool:
        return self.keeper.held(self.before, inputs.storages) == self.before

    def commit(self, inputs: Inputs) -> None:
        for (slot, components), holding in self.after.items():
            self.keeper.hold(inputs.storages[slot], components, holding)
        for slot in self.written:
            self.keeper.drop(inputs.storages[slot])


@attrs.frozen(eq=False)
class Entry:
    """What is the same for every sweep of one executable."""

    charge: Charge
    no_value: Any  # the result if no site returns one
    keeping: Keeping | None
    by_distance: dict[int, Charge]  # under `node.lru`: the charge at each reuse distance so far
    trace: Trace | Refusal  # which ranks compare before they repeat it


@attrs.frozen(eq=False)
class Repeat:
    """A call that has been made before, and the executable that served it at each of its offsets.

    When its guard holds, so does all that was checked and looked up for the first sweep.

    It keeps no field, set or executable alive.
    """

    over: "weakref.ref[Grid | SiteSet] | None"
    grid: "weakref.ref[Grid]"  # for ranks to compare
    reduce: str
    guard: Guard
    served: dict[Offsets, tuple["weakref.ref[Executable]", Entry]]


class Repeats(dict[int, list[Repeat]]):
    """The repeats of each task, by the id of its code."""

    def offer(self, sweep: Sweep, binding: Binding, executable: Executable, entry: Entry) -> None:
        guard, offsets = binding.guard, binding.inputs.offsets
        if guard is None or not is_plain(sweep.task):
            return
        code, grid = id(sweep.task.__code__), weakref.ref(sweep.grid)
        over = None if sweep.over is None else weakref.ref(sweep.over)
        known = [repeat for repeat in self.get(code, ()) if repeat.served]
        served = next((x.served for x in known if x.guard is guard and x.over == over), {})
        if served or len(known) < MOST_REPEATS:
            if not served:
                remember(self, code, [*known, Repeat(over, grid, sweep.reduce, guard, served)])
            served[offsets] = weakref.ref(executable, lambda _: served.pop(offsets, None)), entry

    def forget(self, task: Task) -> None:
        self.pop(id(getattr(task, "__code__", None)), None)
