"""Keep each task's traces, for as long as their guards may hold again."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import NamedTuple

import attrs

from canopy.base import caching
from canopy.ir.inputs import Inputs
from canopy.task.sweep import Sweep, Task, body_of
from canopy.tracing.causes import Cause
from canopy.tracing.guards import Guard, Script
from canopy.tracing.history import History
from canopy.tracing.offsets import Translations
from canopy.tracing.signals import definition_of, describe
from canopy.tracing.stored.shelf import Shelf, label_of
from canopy.tracing.trace import Binding, Refusal, Trace

MAX_TASKS = 256
_UNSTEADY = Cause(
    "reads something that is different each time that it is read",
    "Read it before the sweep, and pass in the value.",
)

Maker = Callable[[Sweep, History], tuple[Script, Trace | Refusal]]


def trace(sweep: Sweep, history: History) -> tuple[Script, Trace | Refusal]:
    """A process that finds all its traces on disk need not import the tracer."""
    from canopy.tracing import attempts

    return attempts.trace(sweep, history)


class _Variant(NamedTuple):
    guard: Guard
    traced: Translations | Refusal

    def binding(self, sweep: Sweep, inputs: Inputs) -> Binding:
        if isinstance(self.traced, Refusal):
            return Binding.refused(sweep, self.traced)
        return Binding(self.traced.at(inputs.offsets), inputs, self.guard)


@attrs.define
class _Variants:
    """One task's traces on one grid, and the constants that they have seen."""

    traces: list[_Variant] = attrs.Factory(list)  # the newest first
    history: History = attrs.Factory(dict)


class Traces:
    """One job's traces. With `keep_parts`, paths that reach other fields have other patterns.

    `on_disk`, it looks there before it makes one, and leaves there what it has made.
    """

    def __init__(
        self, make: Maker, keep_parts: bool, on_new: Callable[[Task], None], on_disk: bool
    ) -> None:
        self._shelves: dict[str, Shelf] | None = {} if on_disk else None
        self._tasks: OrderedDict[Hashable, _Variants] = OrderedDict()
        self._make, self._keep_parts, self._on_new = make, keep_parts, on_new

    def bind(self, sweep: Sweep) -> Binding:
        """The newest trace that holds for this sweep, or else a new one."""
        body = body_of(sweep.task)
        key = id(getattr(body, "__code__", type(body))), sweep.sites.domain, sweep.reduce
        variants = self._tasks.get(key)
        if variants is None:
            variants = self._tasks[key] = _Variants()
            if len(self._tasks) > MAX_TASKS:
                self._tasks.popitem(last=False)
        self._tasks.move_to_end(key)
        for variant in variants.traces:
            if (inputs := variant.guard(sweep.task, sweep.args, sweep.kwargs)) is not None:
                return variant.binding(sweep, inputs)
        guard, traced, inputs = self._new(sweep, variants.history)
        self._on_new(sweep.task)
        if isinstance(traced, Trace) and not self._keep_parts:
            traced = traced.by_sizes_alone()
        if isinstance(traced, Refusal) and (traced.raised or inputs is None):
            return Binding.refused(sweep, traced)
        if inputs is None:
            reason = describe(*_UNSTEADY, definition_of(sweep.task))
            return Binding.refused(sweep, Refusal(reason))
        variant = _Variant(guard, Translations(traced) if isinstance(traced, Trace) else traced)
        older = list(variants.traces)  # another thread may be going through them
        if len(older) >= caching.MAX_KEPT:
            del older[caching.victim(len(older))]
        variants.traces = [variant, *older]
        return variant.binding(sweep, inputs)

    def _new(self, sweep: Sweep, history: History) -> tuple[Guard, Trace | Refusal, Inputs | None]:
        shelf, call = self._shelf(sweep), (sweep.task, sweep.args, sweep.kwargs)
        if shelf is not None and (found := shelf.find(sweep, history)) is not None:
            return *found, found[0](*call)
        script, traced = self._make(sweep, history)
        guard = script.guard()
        inputs = guard(*call)
        if shelf is not None and isinstance(traced, Trace) and inputs is not None:
            traced = shelf.add(script, traced, sweep)
        return guard, traced, inputs

    def _shelf(self, sweep: Sweep) -> Shelf | None:
        if self._shelves is None or (label := label_of(sweep)) is None:
            return None
        return self._shelves.get(label) or caching.remember(self._shelves, label, Shelf(label))
