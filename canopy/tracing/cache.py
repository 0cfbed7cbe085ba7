"""Keep each task's traces, for as long as their guards may hold again."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import attrs

from canopy.ir.inputs import Inputs
from canopy.task.sweep import Sweep, Task, body_of
from canopy.tracing.guards import Guard
from canopy.tracing.signals import describe
from canopy.tracing.trace import Binding, Refusal, Trace

MAX_TASKS = 256
MAX_VARIANTS = 128

Maker = Callable[[Sweep, dict[str, Any]], tuple[Guard, Trace | Refusal]]


@attrs.define
class _Variants:
    """One task's traces on one grid, and the constants that they have seen."""

    traces: list[tuple[Guard, Trace | Refusal]] = attrs.Factory(list)  # the newest first
    history: dict[str, Any] = attrs.Factory(dict)


class Traces:
    """One job's traces. With `keep_parts` their patterns name the fields, as real messages need."""

    def __init__(self, make: Maker, keep_parts: bool, on_new: Callable[[Task], None]) -> None:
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
        for guard, traced in variants.traces:
            if (inputs := guard(sweep.task, sweep.args, sweep.kwargs)) is not None:
                return _binding(sweep, traced, inputs, guard)
        guard, traced = self._make(sweep, variants.history)
        self._on_new(sweep.task)
        if isinstance(traced, Trace) and not self._keep_parts:
            traced = traced.without_parts()
        inputs = guard(sweep.task, sweep.args, sweep.kwargs)
        if isinstance(traced, Refusal) and (traced.raised or inputs is None):
            return Binding.refused(sweep, traced)
        if inputs is None:
            reason = describe("reads something that is different each time", "", "")
            return Binding.refused(sweep, Refusal(reason))
        variants.traces = [(guard, traced), *variants.traces[: MAX_VARIANTS - 1]]
        return _binding(sweep, traced, inputs, guard)


def _binding(sweep: Sweep, traced: Trace | Refusal, inputs: Inputs, guard: Guard) -> Binding:
    if isinstance(traced, Refusal):
        return Binding.refused(sweep, traced)
    return Binding(traced, inputs, guard)
