"""A transform's steps with their bills, which are made once and kept as long as the grid."""

import itertools
import math
import time
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from canopy.base import caching, hardware
from canopy.base.hardware import Blocks, Mix, Planner, Schedule
from canopy.fourier import lines, steps
from canopy.fourier.algorithms import steps_of
from canopy.fourier.steps import Array, Exchange, Table, Transpose, Work
from canopy.job.ledger import Bill, Charge, Label, Ledger
from canopy.lattice.domain import Domain
from canopy.lattice.view import View
from canopy.ranks.world import World

NAME = "fft"
_LABEL = Label("compiled", "SciPy transforms its lines")
_COPIES_ON_RANKS = 4  # in an exchange: the array, the messages out and in, and their pieces


class _Cost(NamedTuple):
    """An entry in the report."""

    name: str
    schedules: Sequence[Schedule]  # a bill does not keep its own alive
    bills: list[Bill]


class _Resident(NamedTuple):
    node_bytes: int


class Plan:
    """The transform of some axes of any field with one grid, one type and as many components.

    Ranks run its steps. One process holds every node's sites, and transforms them all at once, so
    its values do not depend on the nodes; it is charged for the same steps.
    """

    def __init__(self, ledger: Ledger, view: View, axes: tuple[int, ...]) -> None:
        self.axes, self.dtype = axes, np.result_type(view.dtype, 1j)
        self._partition = partition = view.domain.partition
        self.steps = tuple(steps_of(partition, axes, view.components.size, self.dtype))
        sizes = (x.size.max() for x in self.steps if isinstance(x, Work) and x.size is not None)
        self._largest = int(max(sizes)) * self.dtype.itemsize  # of a node's arrays
        self._site_bytes = view.components.size * self.dtype.itemsize
        self._has_exchanges = any(isinstance(step, Exchange) for step in self.steps)
        fields = partition.fullest * (view.nbytes + self._site_bytes)
        resident = _Resident(fields + self._largest * self._has_exchanges)
        layout = ledger.layout_for(partition.nodes)
        work = [x for x in self.steps if isinstance(x, Work) and x.flops is not None]
        self._work = self._work_cost(ledger, layout, work, resident)
        self._exchanges = [
            self._exchange_cost(ledger, layout, step, resident)
            for step in self.steps
            if isinstance(step, Exchange)
        ]

    def needed_bytes(self, domain: Domain) -> int:
        """The most that this process takes beside the field, the result included."""
        held = domain.held.size * self._site_bytes
        if domain.world.size > 1 and self._has_exchanges:
            return held + _COPIES_ON_RANKS * max(held, self._largest)
        return 2 * held

    def run(self, arrays: list[Array], world: World, inverse: bool) -> list[float]:
        """Transform the one item of `arrays`, which each step frees. Gives the steps' seconds."""
        if world.size == 1 or not self._has_exchanges:
            arrays[0] = lines.transformed(arrays[0], self.axes, inverse)
            return [0.0] * len(self.steps)
        if inverse:  # it is the conjugate of the conjugate's transform, scaled
            np.conjugate(arrays[0], out=arrays[0])
        marks = [time.perf_counter()]
        with np.errstate(all="ignore"):
            for step in self.steps:
                arrays[0] = steps.run(step, arrays[0], world, self._partition.count)
                marks.append(time.perf_counter())
            if inverse:
                np.conjugate(arrays[0], out=arrays[0])
                arrays[0] *= 1 / math.prod(self._partition.shape[axis] for axis in self.axes)
        return [end - start for start, end in itertools.pairwise(marks)]

    def charge(self, ledger: Ledger, seconds: Sequence[float], wall: float, setup: float) -> None:
        """The work counts as one sweep, on any partition, and each exchange as a collective."""
        timed = list(zip(self.steps, seconds, strict=True))
        exchanging = [own for step, own in timed if isinstance(step, Exchange)]
        setup += sum(own for step, own in timed if isinstance(step, Table))
        ledger.charge(
            NAME, Charge(self._work.bills[0], *_LABEL, ""), 0, wall - sum(exchanging), setup
        )
        for own, (name, _, bills) in zip(exchanging, self._exchanges, strict=True):
            ledger.charge_collective(name, [(bill, 1) for bill in bills], own, 0.0)

    def _work_cost(
        self, ledger: Ledger, layout: tuple[int, ...], work: list[Any], resident: _Resident
    ) -> _Cost:
        flops = np.sum([step.flops for step in work], axis=0)
        numbers = np.sum([step.size * step.passes for step in work], axis=0)
        traffic, busy = 2.0 * self.dtype.itemsize, np.flatnonzero(numbers)  # a load and a store
        idle = hardware.working(math.prod(layout), busy, 0.0)
        schedule = attrs.evolve(idle, flops=flops[busy], memory_bytes=numbers[busy] * traffic)
        mix = Mix(
            single=float(self.dtype == np.complex64),
            cached_bytes=traffic,
            sites=int(numbers.sum()),
            fullest=int(numbers.max()),
        )
        return _Cost(NAME, [schedule], [ledger.bill(schedule, layout, [resident], mix)])

    def _exchange_cost(
        self, ledger: Ledger, layout: tuple[int, ...], step: Exchange, resident: _Resident
    ) -> _Cost:
        algorithm, schedules = self._messages(ledger, layout, step)
        bills = [ledger.bill(schedule, layout, [resident]) for schedule in schedules]
        return _Cost(f"{NAME} transpose ({algorithm})", schedules, bills)

    def _messages(
        self, ledger: Ledger, layout: tuple[int, ...], step: Exchange
    ) -> tuple[str, list[Schedule]]:
        """As `all_to_all` would choose. A stage of a tree is a direct exchange."""
        planner = Planner(ledger.machine, layout, self._partition.count, "auto", ledger.placement)

        def in_bytes(blocks: Blocks) -> Blocks:
            return blocks._replace(size=blocks.size * self.dtype.itemsize)

        def stages(tree: Iterator[Blocks]) -> Iterator[Schedule]:
            for blocks in map(in_bytes, tree):
                yield from attrs.evolve(planner, algorithm="direct").exchange(blocks).stages

        if isinstance(step, Transpose) and step.pairs > hardware.MOST_BLOCKS_TRIED:
            return "tree", list(stages(step.tree()))
        chosen = planner.exchange(in_bytes(step.blocks()))
        return chosen.algorithm, list(chosen.stages)


_plans: weakref.WeakKeyDictionary[Domain, dict[Any, Plan]] = weakref.WeakKeyDictionary()


def plan_for(ledger: Ledger, view: View, axes: tuple[int, ...]) -> Plan:
    plans, key = _plans.setdefault(view.domain, {}), (axes, view.components.size, view.dtype)
    return plans.get(key) or caching.remember(plans, key, Plan(ledger, view, axes))
