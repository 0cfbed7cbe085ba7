"""Under `offload` on ranks: owners send results, and the sites at a rank's boundary use them.

The ghosts, and so the chunks and the order of every sum, are those of the plain exchange.
"""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from canopy.backends.interface import Arrival, Backend, Boundary, Kernel, Launch
from canopy.base.launcher import notice
from canopy.engines.compiled.blocks import SHARED, Blocks, Piece
from canopy.engines.compiled.exchange import Exchange, Route
from canopy.ir import cutting, passes
from canopy.ir.analysis import Analysis
from canopy.ir.cutting import Result
from canopy.ir.inputs import Inputs
from canopy.ir.operations import BOOL
from canopy.ir.program import FieldType, Program
from canopy.lattice.box import unique
from canopy.lattice.domain import Domain
from canopy.lattice.ghosts import NO_GHOSTS
from canopy.lattice.sets import Sites
from canopy.lattice.storage import Storage
from canopy.schedule.coalescing import PAPERS
from canopy.task.demands import Part
from canopy.tracing.offloading import Cut, Read

_CALL = "planning an offload"
_TOO_WIDE = (
    "A task's results would narrow its kernel's vectors, and so change the order of its sums. "
    "The ranks send whole values in their place; the report still counts the results."
)

# Fields of results hold nothing from one sweep to the next, so all of a grid's sweeps share them.
_shared: weakref.WeakValueDictionary[tuple[Any, ...], Storage] = weakref.WeakValueDictionary()


class Offloaded(NamedTuple):
    """A sweep's exchange, if it has results. Its `fields` come after the kernel's own.

    It has a `boundary` if this rank has any sites that need results.
    """

    exchange: Exchange
    fields: tuple[Storage, ...]
    boundary: Boundary | None
    owners: list[Launch]
    whole: Blocks  # the values themselves

    def start(self, inputs: Inputs) -> Arrival:
        for launch in self.owners:
            launch.run(inputs, 0, 0)  # no result has a draw in it
        return self.exchange.start(inputs.storages)

    def fetch_whole(self, storages: Sequence[Storage]) -> None:
        """For the real task, which knows nothing of results. It is collective."""
        world, ghosts = storages[0].domain.world, self.exchange.ghosts
        Exchange(world, self.whole, storages, ghosts=ghosts).start(storages).finish()


class _Fields:
    """A kernel's fields, and after them those that the results and their flags need."""

    def __init__(self, program: Program, storages: Sequence[Storage]) -> None:
        self.storages, self.types, self._ops = [*storages], program.fields, program.graph.ops
        self._first = len(storages)
        self._results: dict[int, list[Result]] = {}
        self._flags: dict[Domain, int] = {}

    def domain(self, cut: Cut) -> Domain:
        return self.storages[cut.reads[0][1].slot].domain

    def results(self, cut: Cut) -> list[Result]:
        """There is a field for each type. Cuts of one value have the same."""
        if cut.offload.value not in self._results:
            domain, types = self.domain(cut), [self._ops[ref].dtype for ref in cut.results]
            slots = {}
            for dtype in dict.fromkeys(types):
                key = id(domain), dtype, types.count(dtype), len(self.storages) - self._first
                field = _shared.get(key) or Storage(domain, np.zeros(types.count(dtype), dtype))
                slots[dtype] = self._add(_shared.setdefault(key, field))
            found = [Result(slots[x], types[:n].count(x)) for n, x in enumerate(types)]
            self._results[cut.offload.value] = found
        return self._results[cut.offload.value]

    def parts(self, cut: Cut) -> list[Part]:
        slots = dict.fromkeys(result.slot for result in self.results(cut))
        return [Part(x, tuple(range(self.storages[x].components))) for x in slots]

    def flags(self, domain: Domain) -> int:
        """The slot of a field that is to be true at the ghosts."""
        if domain not in self._flags:
            self._flags[domain] = self._add(Storage(domain, np.zeros((), BOOL)))
        return self._flags[domain]

    def _add(self, field: Storage) -> int:
        self.storages.append(field)
        self.types += (FieldType(field.dtype, (field.dtype.type(0).item(),) * field.components),)
        return len(self.storages) - 1


def offloaded(
    backend: Backend,
    kernel: Kernel,
    cuts: list[Cut],
    reads: Sequence[tuple[Read, Piece]],
    swept: Domain,
    storages: Sequence[Storage],
    loaded: list[int],
    route: Route,
) -> Offloaded:
    """It is collective."""
    world, program = swept.world, passes.tuned(kernel.analysis.program)
    asked = [[x for read, x in reads if read in cut.reads and len(x[1])] for cut in cuts]
    is_asked = np.any(world.gather(_CALL, list(map(bool, asked))), axis=0)
    used = [(cut, pieces) for cut, pieces, x in zip(cuts, asked, is_asked, strict=True) if x]
    fields, pieces = _Fields(program, storages), list[Piece]()
    for cut, own in used:
        pieces += [(part, *piece[1:]) for part in fields.parts(cut) for piece in own]
    flags = {fields.domain(cut): fields.flags(fields.domain(cut)) for cut, _ in used}
    is_cut = [any(read in cut.reads for cut in cuts) for read, _ in reads]
    whole = Blocks.joined([(x[0], x[1], np.zeros_like(x[1])) for _, x in reads])
    reader = _readers_kernel(backend, kernel, program, [x for x, y in used if y], fields, swept)
    if world.any(_CALL, reader is not None and not reader.kernel.is_alike):
        notice(_TOO_WIDE)
        pieces = [
            (x[0], x[1], np.maximum(x[2], 0)) if y else x
            for (_, x), y in zip(reads, is_cut, strict=True)
        ]
        exchange = Exchange(
            world, Blocks.joined(pieces), storages, loaded, route._replace(coalescing=PAPERS)
        )
        return Offloaded(exchange, (), None, [], whole)
    for (_, (part, index, transfer)), is_result in zip(reads, is_cut, strict=True):
        pieces.append((part, index, np.full_like(index, SHARED) if is_result else transfer))
    loaded = [*loaded, *range(len(storages), len(fields.storages))]
    exchange = Exchange(world, Blocks.joined(pieces), fields.storages, loaded, route)
    exchange.reserve(fields.storages)
    for domain, slot in flags.items():
        fields.storages[slot].put(exchange.ghosts.copies(domain)[1], np.array(0), np.array(True))
    owners = [
        _owners_launch(backend, program, x, used, fields)
        for x in {c.offload.value: c for c, _ in used}.values()
    ]
    extra = tuple(fields.storages[len(storages) :])
    return Offloaded(exchange, extra, reader, list(filter(None, owners)), whole)


def _readers_kernel(
    backend: Backend,
    plain: Kernel,
    program: Program,
    cuts: list[Cut],
    fields: _Fields,
    swept: Domain,
) -> Boundary | None:
    results = {
        ref: (result, cut.address, fields.flags(fields.domain(cut)))
        for cut in cuts
        for ref, result in zip(cut.results, fields.results(cut), strict=True)
    }
    if not results:
        return None
    half, sides = cutting.readers_half(program, fields.types, results)
    kernel = backend.compile(Analysis(half), swept, fields.storages, like=plain.analysis)
    return Boundary(kernel, sides)


def _owners_launch(
    backend: Backend,
    program: Program,
    cut: Cut,
    used: list[tuple[Cut, list[Piece]]],
    fields: _Fields,
) -> Launch | None:
    """It works out the cut's value at those of this rank's sites at which any rank asks for it."""
    domain, alike = fields.domain(cut), (x for c, x in used if c.offload.value == cut.offload.value)
    wanted = unique(np.concatenate([np.empty(0, np.int64), *(x[1] for own in alike for x in own)]))
    owner = domain.partition.owner_of_index(wanted)
    served = np.concatenate(
        domain.world.deal(_CALL, [wanted[owner == x] for x in range(domain.world.size)])
    )
    mask = np.zeros(domain.held.shape, bool)
    mask[domain.held.relative(np.unravel_index(served, domain.shape))] = True
    sites = Sites(domain, mask=mask)
    if not len(served):
        return None
    results = dict(zip(cut.results, fields.results(cut), strict=True))
    analysis = Analysis(cutting.owners_half(program, fields.types, results))
    return backend.compile(analysis, domain, fields.storages).launch(sites, (), NO_GHOSTS)
