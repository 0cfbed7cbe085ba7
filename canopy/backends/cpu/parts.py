"""The kernels that make up the steps of a wavefront, and the stages in which their chunks run.

In one process a step is one kernel, and a pass one stage. On ranks a step that has a halo is the
owners' kernels, an exchange, its interior and its boundary; and each exchange ends a stage.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from canopy.backends.cpu import dependences, scalar
from canopy.backends.cpu.code import Code
from canopy.backends.cpu.dependences import Walk
from canopy.backends.cpu.feeding import Demand, Stream
from canopy.backends.cpu.launch import Call, CpuLaunch
from canopy.backends.cpu.tables import Tables
from canopy.backends.interface import Step, Totals
from canopy.lattice.box import Ints


class Part(NamedTuple):
    """One kernel's share of a step. It keeps no field or launch alive."""

    step: int  # its number
    fields: int  # how many of the step's its kernel has
    call: Call
    walk: Walk
    demand: Demand

    def fill(self, step: Step) -> None:
        (_, inputs, sources, targets, seed, epoch, _), count = step, self.fields
        self.call.frame.fill_with(sources[:count] + targets[:count], inputs, seed, epoch)


class Parts(list[Part]):
    """Those of some steps, in an order in which they could run one after the other.

    `stages` has, for each chunk of each, how many exchanges start before it runs. That is as late
    as can be, so that most of a pass is its last stage, in which no rank waits for another.

    While exchange `n` is under way, the first `overlapping[n]` parts may run.
    """

    def __init__(self, steps: Sequence[Step], numbers: dict[Any, int]) -> None:
        """Each of the steps' buffers has one of the `numbers`."""
        self.overlapping: list[int] = []
        self._whole: list[Call] = []
        last = sum(x.halo is not None for x in steps)
        walks: list[tuple[Walk, int]] = []  # the exchanges' too, each with its latest stage
        places: list[int] = []  # of the parts among those

        def add(number: int, code: Code, tables: Tables, call: Call, stage: int = last) -> None:
            if tables.vectors:
                uses = _uses(steps[number], code, tables, numbers)
                self.append(Part(number, len(code.analysis.program.fields), call, *uses))
                places.append(len(walks))
                walks.append((self[-1].walk, stage))

        for number, step in enumerate(steps):
            launch, halo = cast(CpuLaunch, step.launch), step.halo
            interior, (code, boundary) = launch.halves()
            self._whole.append(whole := Call(launch.code, launch.tables, launch.domain))
            if halo is not None:
                for x in cast("Sequence[CpuLaunch]", halo.owners):
                    add(number, x.code, x.tables, Call(x.code, x.tables, x.domain))
                packed = [numbers[step.sources[slot]] for slot in halo.packed]
                walks.append((_packing(halo.sent, packed), len(self.overlapping)))
            add(number, *interior, whole)
            if halo is not None:
                self.overlapping.append(len(self))
            if boundary.vectors:  # it runs before the next exchange, which may fill the same ghosts
                call = Call(code, boundary, launch.domain, whole)
                add(number, code, boundary, call, len(self.overlapping))
        stages = [np.full(len(walk.tables.chunks) - 1, stage) for walk, stage in walks]
        if last:
            stages = dependences.deadlines([walk for walk, _ in walks], stages)
        self.stages = [stages[place] for place in places]

    def totals(self) -> list[Totals]:
        """Of each step, once all chunks have run."""
        return [call.totals() for call in self._whole]


def _uses(step: Step, code: Code, tables: Tables, numbers: dict[Any, int]) -> tuple[Walk, Demand]:
    columns = {None: None} | {address: n for n, address in enumerate(code.analysis.followed)}
    loads = [
        Stream(numbers[step.sources[slot]], code.setting.fields[slot], columns[address], loaded)
        for (slot, address), loaded in code.analysis.loads.items()
    ]
    stores = [
        Stream(numbers[step.targets[slot]], code.setting.fields[slot], None, stored)
        for slot, stored in code.analysis.stores.items()
    ]
    reads = {(x.buffer, x.address) for x in loads}
    reads |= {(numbers[step.sources[slot]], None) for slot in code.analysis.stores}  # idle lanes
    walk = Walk(tables, code.lanes, frozenset(reads), frozenset(x.buffer for x in stores))
    return walk, Demand(code, tables, loads + stores)


def _packing(slots: Ints, buffers: list[int]) -> Walk:
    """The start of an exchange, as a sweep of one chunk that only reads."""
    tables = scalar.tables_of(slots, max(1, len(slots)))
    return Walk(tables, 1, frozenset((x, None) for x in buffers), frozenset())
