"""A sweep's schedule and the form of its result, for fields that hold no values."""

from typing import Any

import numpy as np

from canopy.base.errors import PredictionError
from canopy.base.unknown import Unknown
from canopy.engines.compiled.addresses import Stage
from canopy.engines.compiled.planner import Planner
from canopy.ir.program import Leaf, Program
from canopy.task import results
from canopy.task.sweep import Outcome, Sweep
from canopy.tracing.guards import Inputs


class Predictor:
    def __init__(self) -> None:
        self.knows_epoch = True

    def predict(self, planner: Planner, program: Program, sweep: Sweep, inputs: Inputs) -> Outcome:
        if not all(map(self._can_run, planner.stages(program, sweep))):
            raise cannot_predict(
                sweep,
                "which values it reads or writes depends on values in the fields or from a sweep.",
                "Run it for real, or use offsets, maps, or at= from site.coords and site.random()."
                if self.knows_epoch
                else "So does the random epoch, since an earlier task drew only for some values.",
            )
        schedule = planner.course(program, sweep, inputs).schedule
        returns, drew = (
            self._any(n, program, sweep, inputs) for n in (program.returns, program.drew)
        )
        if returns is None:
            raise cannot_predict(
                sweep,
                "whether it returns a value, and so pays for a global sum, depends on the fields.",
                "Return 0 where it returns nothing.",
            )
        self.knows_epoch &= drew is not None
        value = _unknown(program.result, sweep.reduce) if returns else None
        return Outcome(value, schedule, drew is not False, lambda: None)

    def _can_run(self, stage: Stage) -> bool:
        ops = {node.op for node in stage.nodes}
        return not ops & {"load", "unknown"} and (self.knows_epoch or "uniform" not in ops)

    def _any(self, total: int, program: Program, sweep: Sweep, inputs: Inputs) -> bool | None:
        """Whether a flag is set at any site; None if only values could tell."""
        ref = program.totals[total].ref
        if program.graph.value(ref) is not None or not sweep.sites.size:
            return bool(ref) and bool(sweep.sites.size)
        stage = Stage(program, [ref], sweep.sites.domain.layout.lanes)
        if not self._can_run(stage):
            return None
        return bool(stage.run(stage.launch(sweep, [], inputs), sweep, inputs, 1).max() > 0)


def cannot_predict(sweep: Sweep, reason: str, remedy: str) -> PredictionError:
    return PredictionError(f"The task {sweep.name} cannot be predicted: {reason}\n{remedy}")


def _unknown(form: Any, how: str) -> Any:
    if isinstance(form, list):
        return tuple(_unknown(part, how) for part in form)
    if not isinstance(form, Leaf):
        return results.nothing(how)
    return Unknown(results.plain(np.ones(form.shape, form.dtype)))
