"""Give each sweep to an engine, and make its outcome count: the writes, the epoch, the report."""

import time
import weakref
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from canopy.base.errors import CanopyError
from canopy.base.hardware import Schedule
from canopy.base.interrupts import uninterrupted
from canopy.base.launcher import notice
from canopy.engines.compiled.engine import Engine, NotCompiled
from canopy.engines.compiled.executable import Prepared
from canopy.engines.compiled.planner import put
from canopy.engines.compiled.spot_check import raise_own_error
from canopy.engines.prediction.engine import Predictor, cannot_predict
from canopy.ir.program import Program
from canopy.job import lockstep, repeats
from canopy.job.ledger import ASKED_FOR_ACTORS, Bill, Ledger
from canopy.ranks.world import World
from canopy.task import random, results
from canopy.task.sweep import Cost, Outcome, Sweep, may_return_value
from canopy.tracing.guards import Inputs
from canopy.tracing.attempts import Refusal, Traces

TRACES = "it traces to a graph"
SLOW_SITES = 10_000  # a fallback gets a notice once it has run this many, about a second's worth
MOST_REPEATS = 16  # of one task; a sweep may have to try them all


class _Choice(NamedTuple):
    """The engine for one sweep, and what tracing has told about it."""

    engine: str
    reason: str
    cost: Cost | None  # None if the work must be estimated
    inputs: Inputs | None


_COMPILED = _Choice("compiled", TRACES, Cost(0, 0), None)  # the schedule and bill are known


class Runner:
    def __init__(
        self, engine: str, workers: int, ledger: Ledger, predict: bool, world: World
    ) -> None:
        self.epoch, self._world = 0, world
        self._engine, self._workers, self.ledger = engine, workers, ledger
        self._predict, self.predictor = predict, Predictor()
        self._fallen_back: Counter[str] = Counter()  # sites, by task
        self._traces, self._compiled = Traces(), Engine(workers)
        self.repeats: dict[int, dict[Any, repeats.Repeat]] = {}  # by the id of a task's code

    def forget(self) -> None:
        """Drop the traces, the compiled code and its spare memory."""
        self._compiled.drop_spares()
        self.repeats.clear()
        self._traces, self._compiled = Traces(), Engine(self._workers)

    def run(self, sweep: Sweep) -> Any:
        began = time.perf_counter()
        with self._world.in_one_piece():
            value, fallback = self._try_compiled(sweep, began)
            if fallback is None:
                return value
            from canopy.engines.actors import engine

            return self._finish_whole(sweep, engine.run(sweep, fallback.cost), fallback, began)

    async def run_async(self, sweep: Sweep) -> Any:
        began = time.perf_counter()
        with self._world.in_one_piece():
            value, fallback = self._try_compiled(sweep, began)
            if fallback is None:
                return value
            from canopy.engines.actors import engine

            outcome = await engine.run_async(sweep, fallback.cost)
            return self._finish_whole(sweep, outcome, fallback, began)

    def program(self, sweep: Sweep) -> Program:
        found = self._traces.find(sweep)
        if isinstance(found, Refusal):
            raise cannot_compile(sweep, found.reason)
        return found[0]

    def _try_compiled(self, sweep: Sweep, began: float) -> tuple[Any, _Choice | None]:
        """The sweep's value, or else why it is one for the actors."""
        traced, found = self._traces.made, self._traces.find(sweep)
        if traced != self._traces.made:  # a new trace goes before the old ones
            self.repeats.pop(id(getattr(sweep.task, "__code__", None)), None)
        if self._predict:
            return self._predicted(sweep, found, began), None
        if self._world.size > 1:
            found = lockstep.agree(sweep, found, self._engine, self._compiled.planner)
        if isinstance(found, Refusal):
            if found.raised and self._engine == "compiled":
                with self._world.together("tracing"):  # the task's own exception says more
                    raise_own_error(sweep, sweep.sites.first())
            return None, self._fall_back(sweep, found.reason, None, None)
        program, inputs = found
        if self._engine == "actors":
            return None, self._fall_back(sweep, ASKED_FOR_ACTORS, program.cost, inputs)
        try:
            prepared = self._compiled.prepare(program, sweep, inputs)
        except NotCompiled as refusal:
            return None, self._fall_back(sweep, str(refusal), program.cost, inputs)
        # Timing may take a while, so do it while Ctrl-C still gets through.
        ready, is_new = began, prepared.bill is None
        if is_new:
            prepared.bill = self._bill(sweep, prepared.schedule, program.cost, inputs)
            ready = time.perf_counter()
        with uninterrupted():
            outcome = self._compiled.run(prepared, sweep, inputs)
            if isinstance(outcome, Outcome):
                value = self._finish(sweep, outcome, prepared.bill, _COMPILED, began, ready)
                if not is_new and repeats.can_repeat(sweep, prepared):
                    self._offer_repeat(sweep, prepared, value)
                return value, None
        with self._world.together("a failed sweep"):
            raise_own_error(sweep, [outcome], prepared.ghosts)  # as a rule, it does
        site = map(int, np.unravel_index(outcome, sweep.sites.domain.shape))
        reason = (
            f"at site {tuple(site)} it catches an error, outgrows 64-bit ints, "
            "or meets a nearly singular matrix."
        )
        return None, self._fall_back(sweep, reason, program.cost, inputs)

    def _offer_repeat(self, sweep: Sweep, prepared: Prepared, value: Any) -> None:
        code, guard = id(sweep.task.__code__), self._traces.last_guard
        known = {key: x for key, x in self.repeats.get(code, {}).items() if key[0]() is not None}
        key = weakref.ref(prepared), sweep.over is None
        if key not in known and len(known) < MOST_REPEATS and guard is not None:
            has_value = prepared.launch.kernel.program.result is not None
            charge = results.payload(value) if has_value else 0, "compiled", TRACES, False
            known[key] = repeats.repeat_of(sweep, guard, prepared, self._workers, value, charge)
            put(self.repeats, code, known)

    def _predicted(
        self, sweep: Sweep, found: tuple[Program, Inputs] | Refusal, began: float
    ) -> Any:
        if isinstance(found, Refusal):
            raise cannot_predict(sweep, found.reason, "Only a task that compiles can be predicted.")
        program, inputs = found
        outcome = self.predictor.predict(self._compiled.planner, program, sweep, inputs)
        engine = ("actors", ASKED_FOR_ACTORS) if self._engine == "actors" else ("compiled", TRACES)
        return self._finish_whole(sweep, outcome, _Choice(*engine, program.cost, inputs), began)

    def _fall_back(
        self, sweep: Sweep, reason: str, cost: Cost | None, inputs: Inputs | None
    ) -> _Choice:
        if self._engine == "compiled":
            raise cannot_compile(sweep, reason) from None
        if self._engine == "actors":
            return _Choice("actors", ASKED_FOR_ACTORS, cost, inputs)
        before = self._fallen_back[sweep.name]
        self._fallen_back[sweep.name] += sweep.sites.size
        if before < SLOW_SITES <= self._fallen_back[sweep.name]:
            notice(f"{sweep.name} runs slowly, on the actors, because {reason}")
        return _Choice("actors", reason, cost, inputs)

    def _finish_whole(self, sweep: Sweep, outcome: Outcome, choice: _Choice, began: float) -> Any:
        billed = time.perf_counter()
        bill = self._bill(sweep, outcome.schedule, choice.cost, choice.inputs)
        ready = began + time.perf_counter() - billed
        with uninterrupted():
            return self._finish(sweep, outcome, bill, choice, began, ready)

    def _bill(
        self, sweep: Sweep, schedule: Schedule, cost: Cost | None, inputs: Inputs | None
    ) -> Bill:
        def resident_bytes() -> int:
            given = (view.storage for view in sweep.views)
            return sum(x.node_bytes for x in set(given if inputs is None else inputs.storages))

        sites = sweep.sites
        return self.ledger.bill(
            schedule, sites.domain.partition.nodes, resident_bytes, lambda: cost and cost.mix(sites)
        )

    def _finish(
        self,
        sweep: Sweep,
        outcome: Outcome,
        bill: Bill,
        choice: _Choice,
        began: float,
        ready: float,
    ) -> Any:
        """From `began` to `ready` the host was setting the sweep up, and not running it.

        `repeats.py` does the same in its own short way.
        """
        value = outcome.value
        outcome.commit()
        self.epoch = (self.epoch + outcome.drew) & random.MAX_EPOCH
        summed_bytes = 0 if value is None else results.payload(value)
        wall_seconds = time.perf_counter() - began
        self.ledger.charge(
            sweep.name,
            bill,
            summed_bytes,
            choice.engine,
            choice.reason,
            choice.cost is None,
            wall_seconds,
            ready - began,
        )
        if value is None and (not sweep.sites.size or may_return_value(sweep.task)):
            return results.nothing(sweep.reduce)
        return value


def cannot_compile(sweep: Sweep, reason: str) -> CanopyError:
    return CanopyError(
        f"The task {sweep.name} does not compile: {reason}\n"
        'With engine="auto" it runs on the actors.'
    )
