"""Work out what a sweep's schedule depends on: the addresses, and which way each site goes.

Small kernels compute these before the sweep, one for each link in a chain of reads. The addresses
then serve as maps. They are kept for as long as what they were computed from stays the same.
"""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.backends.cpu.kernel import Kernel
from canopy.backends.cpu.launch import Launch
from canopy.backends.cpu.tables import Where, make_plan
from canopy.base.interrupts import uninterrupted
from canopy.engines.compiled.halo import Halo, all_loads
from canopy.ir.builder import I64, Node
from canopy.ir.program import Computed, FieldType, Program
from canopy.lattice.ghosts import NO_GHOSTS
from canopy.lattice.sets import SiteMap, follow
from canopy.lattice.storage import Storage
from canopy.lattice.view import View
from canopy.task.sweep import Sweep
from canopy.tracing.guards import Inputs

INDEX = np.dtype(np.int32)


class Stage:
    """Integers that one kernel can compute for every site, from the routes of earlier stages."""

    def __init__(self, program: Program, refs: list[int], lanes: int) -> None:
        self.refs, slot = refs, len(program.fields)
        self.nodes = [program.graph.nodes[ref] for ref in program.graph.live(refs)]
        self.slots = sorted({node.attr[0] for node in self.nodes if node.op == "load"})
        self._numbers = {
            op: sorted({node.attr[0] for node in self.nodes if node.op == op})
            for op in ("param", "table")
        }
        self._draws, self._lanes = any(node.op == "uniform" for node in self.nodes), lanes
        self._program = attrs.evolve(
            program,
            fields=(*program.fields, FieldType(INDEX, (0,) * len(refs), lanes)),
            stores={(slot, n): program.graph.cast(ref, I64, INDEX) for n, ref in enumerate(refs)},
            totals=(),
            fails=0,
        )
        self._kernel: Kernel | None = None

    @property
    def kernel(self) -> Kernel:
        self._kernel = self._kernel or Kernel(self._program, self._lanes)
        return self._kernel

    def depends_on(self, sweep: Sweep, inputs: Inputs) -> list[Any]:
        """Everything but the routes that decides the outcome."""
        state: list[Any] = [inputs.storages[slot].stamp for slot in self.slots]
        state += [repr(inputs.scalars[number]) for number in self._numbers["param"]]
        state += [inputs.tables[number].tobytes() for number in self._numbers["table"]]
        return state + [(sweep.seed, sweep.epoch)] * self._draws

    def launch(self, sweep: Sweep, wheres: list[Where], inputs: Inputs) -> Launch:
        kernel, domain = self.kernel, sweep.sites.domain
        domain.check_held()
        followed = [wheres[number] for number in kernel.routes]
        halo, ghosts = None, NO_GHOSTS
        if domain.world.size > 1:
            reads = all_loads(kernel, sweep.sites, wheres, inputs.storages)
            halo = Halo(domain, reads, inputs.storages, kernel)
            ghosts = halo.ghosts
        plan = make_plan(sweep.sites, followed, kernel.lanes, kernel.chunk, ghosts)
        return Launch(kernel, plan, domain, halo)

    def run(self, launch: Launch, sweep: Sweep, inputs: Inputs, workers: int) -> NDArray[np.int32]:
        """One array over the domain for each ref, with -1 at the sites outside the set."""
        out = Storage(sweep.sites.domain, np.zeros(len(self.refs), INDEX))
        out.buffer.fill(0xFF)
        padding = (out,) * (len(self._program.fields) - len(inputs.storages))
        with uninterrupted():
            launch.run(sweep, inputs._replace(storages=inputs.storages + padding), {}, workers)
        box = out.domain.held
        return np.stack([View(out, np.array(n)).copy_out(box) for n in range(out.components)])


def stages_of(program: Program, lanes: int) -> list[Stage]:
    depths: dict[int, int] = {}
    for ref in _wanted(program):  # a route comes after those that its address is read through
        earlier = (program.routes[route] for route in _routes_in(program, ref))
        depths[ref] = 1 + max(
            (depths[x.ref] for x in earlier if isinstance(x, Computed)), default=0
        )
    return [
        Stage(program, [ref for ref in depths if depths[ref] == depth], lanes)
        for depth in sorted(set(depths.values()))
    ]


def _wanted(program: Program) -> Iterator[int]:
    yield from (route.ref for route in program.routes if isinstance(route, Computed))
    if len(program.itineraries) > 1:
        yield program.itinerary


def _routes_in(program: Program, ref: int) -> set[int]:
    nodes: Iterator[Node] = (program.graph.nodes[x] for x in program.graph.live([ref]))
    return {node.attr[2] for node in nodes if node.op == "load"} - {None}


@attrs.define
class _Result:
    state: list[Any]
    launch: Launch
    followed: list[SiteMap]
    columns: NDArray[np.int32]


class Addresses:
    """The outcome of a program's stages on one set of sites."""

    def __init__(self, program: Program, stages: list[Stage]) -> None:
        self._program, self._stages = program, stages
        self._results: dict[Stage, _Result] = {}
        self._maps: dict[int, SiteMap] = {}
        self.taken: NDArray[np.int32] | None = None  # each site's itinerary
        self.version = 0  # counts the changes

    def wheres(self, inputs: Inputs) -> list[Where]:
        """The program's routes. A computed one that is not known yet stands as ()."""
        return [
            self._maps.get(number, ()) if isinstance(route, Computed) else _fixed(route, inputs)
            for number, route in enumerate(self._program.routes)
        ]

    def update(self, sweep: Sweep, inputs: Inputs, workers: int) -> None:
        on_any_rank = sweep.sites.domain.world.any
        for stage in self._stages:
            kernel, last = stage.kernel, self._results.get(stage)
            followed = [self._maps[n] for n in kernel.routes if n in self._maps]
            state = stage.depends_on(sweep, inputs)
            if last is not None and last.followed == followed:
                if not on_any_rank("checking addresses", last.state != state):
                    continue
                launch = last.launch
            else:
                launch = stage.launch(sweep, self.wheres(inputs), inputs)
            columns = stage.run(launch, sweep, inputs, workers)
            if last is not None and not on_any_rank(
                "comparing addresses", not np.array_equal(columns, last.columns)
            ):
                columns = last.columns
            else:
                self._results.pop(stage, None)  # Ctrl-C must not leave it beside newer maps
                self.version += 1
                self._adopt(dict(zip(stage.refs, columns, strict=True)), sweep, inputs)
            self._results[stage] = _Result(state, launch, followed, columns)

    def _adopt(self, columns: dict[int, NDArray[Any]], sweep: Sweep, inputs: Inputs) -> None:
        domain, program = sweep.sites.domain, self._program
        if len(program.itineraries) > 1:
            self.taken = columns.get(program.itinerary, self.taken)
        for number, route in enumerate(program.routes):
            if isinstance(route, Computed) and route.ref in columns:
                targets, target = columns[route.ref], inputs.storages[route.slot].domain
                if route.along is not None:
                    fixed = _fixed(route.along, inputs)
                    reached, inside = follow(domain, domain.held.coordinates(), fixed)
                    index = np.ravel_multi_index(reached, target.shape)
                    targets = np.where(inside & (targets >= 0), index, -1)
                self._maps[number] = SiteMap(domain, target, targets)


def _fixed(route: tuple[int, ...] | int, inputs: Inputs) -> Where:
    return inputs.maps[route] if isinstance(route, int) else route
