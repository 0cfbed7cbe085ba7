"""Make a task's sketch."""

from typing import Any

import attrs

from canopy.task.sweep import Sweep
from canopy.tracing import attempts
from canopy.tracing.counting.sandbox import Sandbox
from canopy.tracing.counting.sketcher import LoopCutter, Sketcher
from canopy.tracing.guards import Script
from canopy.tracing.trace import Refusal, Trace

Sketch = tuple[Script, Trace | Refusal]


def sketch(sweep: Sweep, history: dict[str, Any]) -> Sketch:
    """Loops stay cut short only if there is no sketch with all of their passes."""
    short, tracer = _made_by(LoopCutter, sweep, history)
    if isinstance(tracer, LoopCutter) and tracer.has_cut and isinstance(short[1], Trace):
        whole, _ = _made_by(Sketcher, sweep, history)
        return whole if isinstance(whole[1], Trace) else short
    return short


def _made_by(
    kind: type[Sketcher], sweep: Sweep, history: dict[str, Any]
) -> tuple[Sketch, Sketcher]:
    """And the tracer of the last attempt."""
    latest: list[Sketcher] = []

    def tracer(*args: Any) -> Sketcher:
        latest[:] = [kind(*args)]
        return latest[0]

    script, traced = attempts.trace(sweep, history, attempts.Tools(tracer, Sandbox))
    if isinstance(traced, Refusal):
        return (script, Refusal(traced.reason)), latest[0]  # not `raised`, so that it is kept
    cost = attrs.evolve(traced.cost, gap=latest[0].gap)
    return (script, attrs.evolve(traced, cost=cost)), latest[0]
