"""Trace a task once more, so that its graph tells which check a site fails first."""

from typing import Any

import attrs

from canopy.ir import loops
from canopy.ir.graph import FALSE, Graph
from canopy.ir.operations import I64
from canopy.ir.program import Program, Total
from canopy.task.sweep import Sweep
from canopy.tracing import attempts
from canopy.tracing.capture.mirror import Mirror
from canopy.tracing.causes import CAUGHT, Cause
from canopy.tracing.guards import Script
from canopy.tracing.history import History
from canopy.tracing.signals import place_of, raised_when_traced, user_frame
from canopy.tracing.trace import Refusal, Trace
from canopy.tracing.tracer import Key, Path, Tracer

_FAILED = Key("failed")  # the number of the first check that the site has failed, from 1


@attrs.frozen(eq=False)
class Explanation(Trace):
    """Its program changes nothing. Its one total numbers one of the `checks` from 1, or is 0."""

    checks: tuple[tuple[Cause, str], ...] = ()  # each with its place


class _Explainer(Tracer):
    """Keeps the first failed check in the site's state, which loops carry."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.checks: dict[tuple[Cause, str], int] = {}

    def require(self, condition: int, cause: Cause = CAUGHT) -> None:
        super().require(condition, cause)
        self._note(condition, cause, place_of(user_frame()))

    def end_path(self, error: Exception | None) -> None:
        super().end_path(error)
        if error is not None:
            self._note(FALSE, CAUGHT, raised_when_traced(error)[1])

    def _note(self, condition: int, cause: Cause, where: str) -> None:
        graph = self.graph
        if broken := graph.both(self.active, graph.negate(condition)):
            number = self.checks.setdefault((cause, where), len(self.checks) + 1)
            before = self.path.recall(_FAILED)
            is_first = graph.both(broken, graph.apply("eq", I64, before, 0))
            self.path.state[_FAILED] = graph.select(I64, is_first, graph.const(number, I64), before)


def explain(sweep: Sweep, history: History) -> tuple[Script, Trace | Refusal]:
    return attempts.trace(sweep, history, attempts.Tools(_Explainer, Mirror, _explanation))


def _explanation(tracer: Tracer, paths: list[Path], trace: Trace) -> Explanation:
    assert isinstance(tracer, _Explainer)
    failed = Total(tracer.merge(paths, [path.recall(_FAILED) for path in paths], I64), I64, "max")
    whole = trace.program
    graph = loops.pruned(Graph(tracer.graph.ops), [failed.ref, *whole.address_refs])
    # The form of the result stays, since it decides how powers are traced.
    program = Program(graph, whole.fields, whole.addresses, totals=(failed,), result=whole.result)
    return Explanation(program, trace.cost, (), 0, checks=tuple(tracer.checks))
