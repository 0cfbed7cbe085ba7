"""Offsets as inputs: one trace for all values of an offset that serves only as an address."""

import weakref
from collections import defaultdict

import attrs

from canopy.base.caching import remember
from canopy.ir.inputs import Offsets, Steps
from canopy.ir.program import Address, Computed, Program, Shift
from canopy.task.demands import Cost
from canopy.tracing.cost import mixes
from canopy.tracing.guards import Guards
from canopy.tracing.trace import Trace


class GivenSteps(Steps):
    """An offset that has been made from parameters."""

    __slots__ = ()


class UsedOffsets:
    """The offsets that a task has used so far.

    Equal offsets are one address, and zero is none. So the guard fixes only which are equal.
    """

    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self._given: dict[Steps, list[str]] = defaultdict(list)  # with their names in the guards
        self._fixed: set[Steps] = set()

    def give(self, steps: Steps, name: str) -> GivenSteps:
        self._given[steps].append(name)
        self._fixed.add((0,) * len(steps))
        return GivenSteps(steps)

    def use(self, steps: Steps) -> Shift:
        if not isinstance(steps, GivenSteps):
            self._fixed.add(steps)
        return Shift(tuple(steps))

    def finish(self) -> dict[Steps, str]:
        """Add the guards, and return the offsets that are inputs, with their names."""
        inputs = {steps: x[0] for steps, x in self._given.items() if steps not in self._fixed}
        for steps, names in self._given.items():
            first = inputs.get(steps, repr(steps))
            for name in names:
                if name != first:
                    self._guards.check(f"{name} == {first}")
        if inputs:
            given, fixed = ", ".join(inputs.values()), self._guards.constant(frozenset(self._fixed))
            self._guards.check(f"len({{{given}}} - {fixed}) == {len(inputs)}")
        return inputs


class Translations:
    """Gives a trace with other values of its `offsets`: the same one, while anything keeps it."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._made: weakref.WeakValueDictionary[Offsets, Trace] = weakref.WeakValueDictionary()
        self._costs = {_parities(trace.offsets): trace.cost}

    def at(self, offsets: Offsets) -> Trace:
        trace = self._trace
        found = trace if offsets == trace.offsets else self._made.get(offsets)
        if found is None:
            program, cost = self._moved(trace.program, offsets), self._cost(offsets)
            found = attrs.evolve(trace, program=program, cost=cost, offsets=offsets, model=trace)
            self._made[offsets] = found
        return found

    def _cost(self, offsets: Offsets) -> Cost:
        """Only their parities matter, which decide what a cache fetches."""
        trace, parities = self._trace, _parities(offsets)
        if parities not in self._costs:
            program = self._moved(trace.costed or trace.program, offsets)
            mix = mixes(attrs.evolve(program, graph=program.graph.textbook()))
            remember(self._costs, parities, attrs.evolve(trace.cost, mixes=mix))
        return self._costs[parities]

    def _moved(self, program: Program, offsets: Offsets) -> Program:
        new = dict(zip(self._trace.offsets, offsets, strict=True))

        def shift(old: Shift) -> Shift:
            return Shift(new.get(old.steps, old.steps))

        def moved(address: Address) -> Address:
            if isinstance(address, Computed) and isinstance(address.along, Shift):
                return attrs.evolve(address, along=shift(address.along))
            return shift(address) if isinstance(address, Shift) else address

        return attrs.evolve(program, addresses=tuple(map(moved, program.addresses)))


def _parities(offsets: Offsets) -> tuple[int, ...]:
    return tuple(sum(steps) % 2 for steps in offsets)
