"""Trace a sweep's task, or find the trace that still holds for it."""

import functools
import traceback
import warnings
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, NamedTuple

import attrs

from canopy.ir.program import Program, Route
from canopy.task.diagnostics import no_dropped_coroutines
from canopy.task.site import Site
from canopy.task.sweep import Sweep, body_of, start
from canopy.tracing.assembling import Assembler, lifted_result
from canopy.tracing.budget import Budget
from canopy.tracing.capture.mirror import Mirror, Source
from canopy.tracing.control.branching import Branches
from canopy.tracing.executor import Effects, TracingExecutor
from canopy.tracing.guards import Binder, Inputs
from canopy.tracing.refusal import CannotMerge, Namespace, Signal, Untraceable, describe, place
from canopy.tracing.rules import dispatch
from canopy.tracing.tracer import PRECISIONS, Tracer

MAX_TASKS = 256
MAX_VARIANTS = 128


class Refusal(NamedTuple):
    """Why a task has no graph. If `raised`, the real task may well raise too."""

    reason: str
    raised: bool = False


@attrs.define
class _Variants:
    traces: list[tuple[Binder, Program | Refusal]] = attrs.Factory(list)
    history: dict[str, Any] = attrs.Factory(dict)


class Traces:
    """One job's traces."""

    def __init__(self) -> None:
        self._tasks: OrderedDict[Hashable, _Variants] = OrderedDict()
        self.made = 0  # how many so far
        self.last_guard: Binder | None = None  # of the trace that `find` gave last

    def find(self, sweep: Sweep) -> tuple[Program, Inputs] | Refusal:
        body = body_of(sweep.task)
        key = id(getattr(body, "__code__", type(body))), sweep.sites.domain, sweep.reduce
        variants = self._tasks.get(key)
        if variants is None:
            variants = self._tasks[key] = _Variants()
            if len(self._tasks) > MAX_TASKS:
                self._tasks.popitem(last=False)
        self._tasks.move_to_end(key)
        for bind, traced in variants.traces:
            inputs = bind(sweep.task, sweep.args, sweep.kwargs)
            if inputs is not None:
                self.last_guard = bind
                return traced if isinstance(traced, Refusal) else (traced, inputs)
        bind, traced = _trace(sweep, variants.history)
        self.made, self.last_guard = self.made + 1, bind
        inputs = bind(sweep.task, sweep.args, sweep.kwargs)
        if isinstance(traced, Refusal) and (traced.raised or inputs is None):
            return traced
        if inputs is None:
            return Refusal(describe("reads something that is different each time", "", ""))
        variants.traces = [(bind, traced), *variants.traces[: MAX_VARIANTS - 1]]
        return traced if isinstance(traced, Refusal) else (traced, inputs)


class _Forks(Signal):
    """The first `if` on a site's value. Only now is it worth rewriting the task's source."""


def _trace(sweep: Sweep, history: dict[str, Any]) -> tuple[Binder, Program | Refusal]:
    attempt = functools.partial(_until_merged, sweep, history, Budget())
    try:
        return attempt(rewrite=False, may_fork=False)
    except _Forks:
        merged = attempt(rewrite=True, may_fork=True)
    if isinstance(merged[1], Refusal):  # merging makes values of constants, which may be the cause
        unmerged = attempt(rewrite=False, may_fork=True)
        if isinstance(unmerged[1], Program):
            return unmerged
    return merged


def _until_merged(
    sweep: Sweep,
    history: dict[str, Any],
    budget: Budget,
    rewrite: bool,
    may_fork: bool,
    may_mix_precisions: bool = False,
) -> tuple[Binder, Program | Refusal]:
    """Trace, and start again for each branch that turns out to need separate paths."""

    def on_fork() -> None:
        if not may_fork:
            raise _Forks

    forked: set[Hashable] = set()
    merges = rewrite
    while True:
        tracer = Tracer(dispatch.call, on_fork, forked, budget)
        tracer.may_mix_precisions = may_mix_precisions
        mirror = Mirror(tracer, history, Branches(tracer) if merges else None)
        try:
            bind, traced = _Attempt(sweep, tracer, mirror).run()
            break
        except CannotMerge as signal:
            merges = merges and signal.branch not in forked
            forked.add(signal.branch)
        finally:
            mirror.release()
    if isinstance(traced, Refusal) and PRECISIONS in forked:  # float32's last bit is not worth it
        return _until_merged(sweep, history, Budget(), rewrite, may_fork, may_mix_precisions=True)
    return bind, traced


class _Attempt:
    def __init__(self, sweep: Sweep, tracer: Tracer, mirror: Mirror) -> None:
        self._sweep, self._tracer, self._mirror = sweep, tracer, mirror
        self._routes: list[Route] = []

    def run(self) -> tuple[Binder, Program | Refusal]:
        tracer, mirror = self._tracer, self._mirror
        traced: Program | Refusal
        with warnings.catch_warnings(action="ignore"):
            try:
                with no_dropped_coroutines():
                    traced = self._program_or_refusal()
            except Untraceable as refusal:
                traced = Refusal(refusal.reason)
        inputs = mirror.finish(), mirror.maps, tracer.scalars, tracer.tables
        return tracer.guards.build(*inputs), traced

    def _program_or_refusal(self) -> Program | Refusal:
        try:
            return self._program()
        except Exception as error:
            return _refusal_for(error)

    def _program(self) -> Program:
        sweep, mirror = self._sweep, self._mirror
        task = mirror.of(sweep.task, Source("task", "task"))
        args = mirror.of(sweep.args, Source("args", "args", is_argument=True))
        kwargs = mirror.of(sweep.kwargs, Source("kwargs", "kwargs", is_argument=True))
        explored = self._tracer.explore(lambda: self._follow_path(task, args, kwargs), draws=0)
        return Assembler(self._tracer, explored, sweep.reduce).program(
            [*mirror.storages], self._routes, sweep.sites.domain
        )

    def _follow_path(self, task: Any, args: Any, kwargs: Any) -> Effects:
        executor = TracingExecutor(self._tracer, self._sweep.sites.domain, self._routes)
        self._tracer.context.clear()
        self._tracer.entangled.clear()
        coroutine = start(task, self._sweep.name, Site(self._sweep.grid, executor), *args, **kwargs)
        try:
            coroutine.send(None)
        except StopIteration as end:
            executor.effects.returned = lifted_result(self._tracer, end.value)
        else:
            coroutine.close()
            raise Untraceable("awaits something other than a read", "Await only reads.")
        executor.check_finished()
        self._mirror.check_unchanged()
        return executor.effects


def _refusal_for(error: Exception) -> Refusal:
    frames = traceback.walk_tb(error.__traceback__)
    own = [(frame.f_code, line) for frame, line in frames if isinstance(frame.f_globals, Namespace)]
    message = str(error).partition("\n")[0].rstrip(".")
    what = f"raised {type(error).__name__} when it was traced: {message}"
    return Refusal(describe(what, "", place(*own[-1]) if own else ""), raised=True)
