"""A sweep's schedule and the form of its result, for fields that hold no values."""

from typing import Any

import numpy as np

from canopy.base.errors import PredictionError
from canopy.base.unknown import Unknown
from canopy.engines.compiled.direct.engine import DirectSweeps
from canopy.engines.compiled.planner import Planner
from canopy.engines.interface import Engine, Executable, Finished
from canopy.ir.inputs import Inputs
from canopy.ir.program import Result
from canopy.task import results
from canopy.task.sweep import Sweep
from canopy.tracing.trace import Binding, Refusal, Trace


class PredictionEngine(Engine):
    """Times sweeps, and gives unknown values for their results.

    It gives the compiled engine's schedule, or raises `PredictionError`. It never declines.
    """

    def __init__(self, planner: Planner, direct: DirectSweeps) -> None:
        self._planner, self._direct = planner, direct

    def prepare(self, sweep: Sweep, binding: Binding) -> Executable:
        trace, inputs, _ = binding
        if isinstance(trace, Refusal):
            raise _cannot_predict(
                sweep, trace.reason, "Only a task that compiles can be predicted."
            )
        sources = [stage.sources for stage in self._planner.stages(trace)]
        if trace.notes is not None:
            sources.append(self._direct.noting_code(trace, sweep, inputs, may_fail=False).sources)
        if not all(x.can_be_predicted(sweep) for x in sources):
            also = ", or how much work it does," if trace.notes else ""
            raise _cannot_predict(
                sweep,
                f"which values it reads or writes{also} depends on values in the fields or from a "
                "sweep.",
                "Run it for real, or use offsets, maps, or at= from site.coords and site.random()."
                if sweep.knows_epoch
                else "So does the random epoch, since an earlier task drew only for some values.",
            )
        program, trips = trace.program, list[float]()
        if trace.notes is None:
            schedule = self._planner.plan(trace, sweep, inputs).schedule
        else:
            findings = self._direct.findings(trace, sweep, inputs, may_fail=False)
            schedule, trips = findings.inspected(sweep, inputs)[0], [*findings.work.trips]
        flags = map(program.flag, (program.returns, program.drew))
        returns, drew = (self._any(ref, trace, sweep, inputs) for ref in flags)
        if returns is None:
            raise _cannot_predict(
                sweep,
                "whether it returns a value, and so pays for a global sum, depends on the fields.",
                "Return 0 where it returns nothing.",
            )
        value = _unknown(program.result, sweep.reduce) if returns else None
        return Finished(schedule, value, drew, trips=trips)

    def _any(self, ref: int, trace: Trace, sweep: Sweep, inputs: Inputs) -> bool | None:
        """Whether a flag is set at any site; None if only values could tell."""
        if trace.program.graph.value(ref) is not None or not sweep.sites.size:
            return bool(ref and sweep.sites.size)
        stage = self._planner.stage(trace, [ref])
        if not stage.sources.can_be_predicted(sweep):
            return None
        return bool(stage.run(stage.prepare(sweep, [], inputs), sweep, inputs).max() > 0)


def _cannot_predict(sweep: Sweep, reason: str, remedy: str) -> PredictionError:
    return PredictionError(f"The task {sweep.name} cannot be predicted: {reason}\n{remedy}")


def _unknown(result: Result, how: str) -> Any:
    if isinstance(result, list):
        return tuple(_unknown(part, how) for part in result)
    if result is None:
        return results.nothing(how)
    return Unknown(results.plain(np.ones(result.shape, result.dtype)))
