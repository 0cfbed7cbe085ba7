"""Run several sweeps as one pass through memory.

Each follows the one before it through the lattice as closely as its reads allow, and so finds its
fields in the cache. The chunks are those of the separate sweeps, so even the sums keep their bits.
"""

import itertools
import time
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from canopy.backends.cpu.dependences import Walk
from canopy.backends.cpu.interleaving import Interleaving
from canopy.backends.cpu.launch import Call, CpuLaunch
from canopy.backends.cpu.tables import coordinate_tables
from canopy.backends.cpu.tactics import Tactics
from canopy.backends.cpu.tuning import Tuner
from canopy.backends.interface import Pass, Step, Totals
from canopy.base.caching import remember
from canopy.lattice.box import Ints

WINDOW_BYTES = 1 << 21


class Route(NamedTuple):
    """One way through the lattice: along axis 0, in `strips` that cut axis 1."""

    strips: int
    tactics: Tactics


class Wavefronts:
    """The wavefronts that a job has run. They keep no field or launch alive."""

    def __init__(self) -> None:
        self._known: weakref.WeakKeyDictionary[Any, dict[Any, Wavefront]] = (
            weakref.WeakKeyDictionary()
        )

    def get(self, steps: Sequence[Step]) -> "Wavefront":
        buffers = [buffer for step in steps for buffer in (*step.sources, *step.targets)]
        numbers = {buffer: number for number, buffer in enumerate(dict.fromkeys(buffers))}
        key = *(weakref.ref(step.launch) for step in steps), *map(numbers.__getitem__, buffers)
        known = self._known.setdefault(steps[0].launch, {})
        wavefront = known.get(key) or remember(known, key, Wavefront(steps, numbers))
        wavefront.tune()
        return wavefront


class Wavefront(Pass):
    """A pass for any steps that have the same launches, and share their buffers in the same way."""

    def __init__(self, steps: Sequence[Step], numbers: dict[Any, int]) -> None:
        """Each of the steps' buffers has one of the `numbers`."""
        launches = [cast(CpuLaunch, step.launch) for step in steps]
        self._codes, self._domain = [launch.code for launch in launches], launches[0].domain
        self._calls = [Call(x.code, x.tables, x.domain) for x in launches]
        self._walks = [_walk(step, numbers) for step in steps]
        self._workers = max(launch.workers for launch in launches)
        self._orders: dict[int, Interleaving] = {}  # by the number of strips
        name = repr([*dict.fromkeys(x.name for x in launches), len(steps), len(numbers)])
        cost = sum(code.seconds_to_compile for code in set(self._codes))
        self._tuner = Tuner(name, self._routes(sum(x.nbytes for x in numbers)), cost)

    def tune(self) -> None:
        """Get the next run's route ready."""
        strips, tactics = self._tuner.choice
        if strips not in self._orders:
            places = [self._places(walk, strips) for walk in self._walks]
            self._orders[strips] = Interleaving(self._walks, places, self._workers)
        self._order = self._orders[strips]
        self._kernels = [
            (code.variant(tactics).address, call.frame.address)
            for code, call in zip(self._codes, self._calls, strict=True)
        ]

    def run(self, steps: Sequence[Step]) -> list[Totals]:
        for call, (_, inputs, sources, targets, *stream) in zip(self._calls, steps, strict=True):
            call.frame.fill_with(sources + targets, inputs, *stream)
        began = time.perf_counter()
        self._order.run(self._kernels)
        if not self._tuner.is_settled:
            self._tuner.note(time.perf_counter() - began)
        return [call.totals() for call in self._calls]

    def _routes(self, nbytes: int) -> list[Route]:
        """The likeliest first: its strips are so narrow that a slice of one fits the window."""
        shape = self._domain.shape
        widest = shape[1] // 2 if len(shape) > 2 else 1
        strips = -(-nbytes // shape[0] // WINDOW_BYTES)
        counts = dict.fromkeys(max(1, min(x, widest)) for x in (strips, strips // 2, 2 * strips))
        ways = Tactics(2), Tactics(1), Tactics(0)
        return list(itertools.starmap(Route, itertools.product(counts, ways)))

    def _places(self, walk: Walk, strips: int) -> Ints:
        """Where each chunk would come by itself."""
        tables, domain = walk.tables, self._domain
        vectors = tables.runs[tables.chunks[:-1], 0].astype(np.int64)
        blocks = vectors * walk.lanes // domain.layout.lanes
        terms = coordinate_tables(domain.layout, domain.shape)
        index: Ints = terms["index.blocks"][blocks]
        if strips == 1:
            return index
        across = terms["axis1.blocks"]
        return np.asarray(across[blocks] * strips // (across.max() + 1) * domain.size + index)


def _walk(step: Step, numbers: dict[Any, int]) -> Walk:
    launch = cast(CpuLaunch, step.launch)
    analysis = launch.code.analysis
    loads = [*analysis.loads, *((slot, None) for slot in analysis.stores)]  # a partial vector's too
    reads = (
        (numbers[step.sources[slot]], None if x is None else analysis.followed.index(x))
        for slot, x in loads
    )
    writes = (numbers[step.targets[slot]] for slot in analysis.stores)
    return Walk(launch.tables, launch.code.lanes, frozenset(reads), frozenset(writes))
