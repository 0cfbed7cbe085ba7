"""What rewritten code calls: it runs both arms of an `if`, each under its condition."""

import builtins
import functools
from collections.abc import Callable
from typing import Any

from canopy.ir.graph import FALSE, TRUE
from canopy.ir.operations import BOOL
from canopy.tracing.control import identity, lookups, spans, trips
from canopy.tracing.control.merging import ABSENT, Unbound, merged
from canopy.tracing.control.snapshot import Snapshot
from canopy.tracing.control.templates import UNMERGED
from canopy.tracing.signals import CannotMerge
from canopy.tracing.tracer import Arm, Tracer
from canopy.tracing.values.lifting import cast
from canopy.tracing.values.traced import Traced


class Branches:
    """Decides for each `if` whether its arms merge or fork, and carries that out.

    A `branch` names one `if`, `and` or `or` of the source.
    """

    ABSENT, WHILE = ABSENT, trips.WHILE
    locals = staticmethod(builtins.locals)
    item = staticmethod(lookups.item)

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self.trips = functools.partial(trips.Trips, tracer)
        self.called = functools.partial(spans.called, tracer)
        self.sliced = functools.partial(spans.sliced, tracer)

    def truth(self, value: Any) -> Any:
        if not isinstance(value, Traced) or value.size != 1:
            return bool(value)
        ref = cast(value, BOOL).ref
        return bool(ref) if ref in (FALSE, TRUE) else Traced.truth(self._tracer, ref)

    def negate(self, truth: Any) -> Any:
        return truth ^ True

    def contains(self, value: Any, container: Any) -> Any:
        return lookups.contains(container, value)

    def same(self, a: Any, b: Any) -> Any:
        return identity.same(self._tracer, a, b)

    def is_looping(self, loop: trips.Trips, looping: Any) -> Any:
        """In a loop that stays one, only the sites that are still in it make a trip."""
        return loop.rebinds or looping

    def fork(self, branch: str, truth: Any, variables: dict[str, Any], names: list[str]) -> "Fork":
        merging = isinstance(truth, Traced) and branch not in self._tracer.forked
        if merging and truth.ref not in self._tracer.path.facts:
            return Merge(self._tracer, truth.ref, branch, variables, names)
        return Fork(bool(truth))

    def choose(self, branch: str, truth: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
        arms = {"yes": yes, "no": no}
        fork = self.fork(branch, truth, arms, ["value"])
        if not isinstance(fork, Merge):
            return yes() if fork.runs_first else no()
        fork.switch({**arms, "value": yes()})
        fork.join({**arms, "value": no()})
        return fork.values["value"]

    def both(self, branch: str, first: Any, rest: Callable[[], Any]) -> Any:
        return self.choose(branch, self.truth(first), rest, lambda: first)

    def either(self, branch: str, first: Any, rest: Callable[[], Any]) -> Any:
        return self.choose(branch, self.truth(first), lambda: first, rest)


class Fork:
    """An `if` of which one arm runs."""

    merging = False

    def __init__(self, outcome: bool) -> None:
        self.runs_first, self.runs_second = outcome, not outcome


class Merge(Fork):
    """An `if` of which both arms run. After each, the code rebinds its `names` from `values`."""

    merging = runs_first = runs_second = True

    def __init__(
        self, tracer: Tracer, condition: int, branch: str, before: dict[str, Any], names: list[str]
    ) -> None:
        self._tracer, self._condition, self._branch = tracer, condition, branch
        self._before = {name: x for name, x in before.items() if not name.startswith(UNMERGED)}
        self._unbound = Unbound(functools.partial(CannotMerge, branch))
        self.values = {name: before.get(name, self._unbound) for name in names}
        self._snapshot = Snapshot([*self._before.values(), tracer.context], with_elements=False)
        self._enter(condition)

    def switch(self, variables: dict[str, Any]) -> None:
        self._first = self._leave(variables)
        self._enter(self._tracer.graph.negate(self._condition))

    def join(self, variables: dict[str, Any]) -> None:
        for name, second in self._leave(variables).items():
            self.values[name] = self._merged(self._first[name], second)

    def _merged(self, first: Any, second: Any) -> Any:
        if first is not second and Unbound in (type(first), type(second)):
            return self._unbound
        value = merged(self._tracer, self._condition, first, second, self._branch)
        if value is NotImplemented:
            raise CannotMerge(self._branch)
        return value

    def _enter(self, condition: int) -> None:
        active = self._tracer.graph.both(self._tracer.active, condition)
        self._tracer.path.arms.append(Arm(self._branch, active))

    def _leave(self, variables: dict[str, Any]) -> dict[str, Any]:
        left = self._tracer.path.arms.pop().branch
        others = (name for name in self._before if name not in self.values)
        rebound = any(variables.get(name) is not self._before[name] for name in others)
        if left != self._branch or rebound or self._snapshot.changed():
            raise CannotMerge(left)
        return {name: variables.get(name, self._unbound) for name in self.values}
