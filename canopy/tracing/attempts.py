"""Trace a task, again and again until it is known which of its `if`s can merge."""

import functools
import traceback
import warnings
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import attrs

from canopy.ir.program import Address
from canopy.task.diagnostics import no_dropped_coroutines
from canopy.task.site import Site
from canopy.task.sweep import Sweep, start
from canopy.tracing.assembling import Assembler, lifted_result
from canopy.tracing.budget import Budget
from canopy.tracing.capture.mirror import Mirror
from canopy.tracing.control import splitting
from canopy.tracing.control.branching import Branches
from canopy.tracing.executor import Effects, TracingExecutor
from canopy.tracing.guards import Script
from canopy.tracing.history import History
from canopy.tracing.signals import CannotMerge, Namespace, Signal, Untraceable, describe, place
from canopy.tracing.trace import Refusal, Trace
from canopy.tracing.tracer import OFFSETS, POWERS, ZEROS, Tracer
from canopy.tracing.values.source import Source


class _Forks(Signal):
    """The first `if` on a site's value. Only now is it worth rewriting the task's source."""


class Tools(NamedTuple):
    """What makes each attempt's tracer and mirror."""

    tracer: Callable[..., Tracer]
    mirror: type[Mirror]


_FAITHFUL = Tools(Tracer, Mirror)


def trace(
    sweep: Sweep, history: History, tools: Tools = _FAITHFUL
) -> tuple[Script, Trace | Refusal]:
    """`history` has the numbers that earlier traces of the task took as constant."""
    attempt = functools.partial(_until_merged, sweep, history, tools, Budget())
    try:
        return attempt(rewrite=False, may_fork=False)
    except _Forks:
        merged = attempt(rewrite=True, may_fork=True)
    if isinstance(merged[1], Refusal):  # merging makes values of constants, which may be the cause
        unmerged = attempt(rewrite=False, may_fork=True)
        if isinstance(unmerged[1], Trace):
            return unmerged
    return merged


def _until_merged(
    sweep: Sweep,
    history: History,
    tools: Tools,
    budget: Budget,
    rewrite: bool,
    may_fork: bool,
) -> tuple[Script, Trace | Refusal]:
    """Trace, and start again for each branch that turns out to need separate paths."""

    def on_fork() -> None:
        if not may_fork:
            raise _Forks

    forked: set[Hashable] = set()
    merges, costed = rewrite, None
    while True:
        tracer = tools.tracer(splitting.call, on_fork, forked, budget)
        mirror = tools.mirror(tracer, history, Branches(tracer) if merges else None)
        try:
            inputs, traced = _Attempt(sweep, tracer, mirror).run()
            computes = tracer.guards.derive_from([*tracer.scalars, *tracer.tables], mirror.steps)
            if mirror.steps and (computes or isinstance(traced, Refusal)):
                forked.add(OFFSETS)  # constants fold, and so count for less
            elif isinstance(traced, Refusal) and tracer.has_mixed_powers:
                forked.add(POWERS)
            elif isinstance(traced, Trace) and tracer.shows_zeros and ZEROS not in forked:
                costed = traced  # zeros stay free
                forked.add(ZEROS)
            else:
                break
            budget = Budget()
        except CannotMerge as signal:
            merges = merges and signal.branch not in forked
            forked.add(signal.branch)
        finally:
            mirror.release()
    if costed and isinstance(traced, Trace):
        program = costed.program if traced.offsets else None
        traced = attrs.evolve(traced, cost=costed.cost, costed=program)
    return tracer.guards.script(*inputs), traced


class _Attempt:
    """One pass over every path of a task, with one choice of the `if`s that merge."""

    def __init__(self, sweep: Sweep, tracer: Tracer, mirror: Mirror) -> None:
        self._sweep, self._tracer, self._mirror = sweep, tracer, mirror
        self._addresses: list[Address] = []

    def run(self) -> tuple[list[list[str]], Trace | Refusal]:
        """The names of the inputs in the guards, and the outcome."""
        tracer, mirror = self._tracer, self._mirror
        traced: Trace | Refusal
        with warnings.catch_warnings(action="ignore"):
            try:
                with no_dropped_coroutines():
                    traced = self._trace_or_refusal()
            except Untraceable as refusal:
                traced = Refusal(refusal.reason)
        offsets = tracer.offsets.finish()
        if isinstance(traced, Trace):
            traced = attrs.evolve(traced, offsets=tuple(offsets))
        inputs = [mirror.finish(), mirror.maps, tracer.scalars, tracer.tables, [*offsets.values()]]
        return inputs, traced

    def _trace_or_refusal(self) -> Trace | Refusal:
        try:
            return self._trace()
        except Exception as error:
            return _refusal_for(error)

    def _trace(self) -> Trace:
        sweep, mirror = self._sweep, self._mirror
        task = mirror.of(sweep.task, Source("task", "task"))
        args = mirror.of(sweep.args, Source("args", "args", is_argument=True))
        kwargs = mirror.of(sweep.kwargs, Source("kwargs", "kwargs", is_argument=True))
        explored = self._tracer.explore(lambda: self._follow_path(task, args, kwargs), draws=0)
        return Assembler(self._tracer, explored, sweep.reduce).trace(
            [*mirror.storages], self._addresses, sweep.grid.ndim
        )

    def _follow_path(self, task: Any, args: Any, kwargs: Any) -> Effects:
        executor = TracingExecutor(self._tracer, self._sweep.sites.domain, self._addresses)
        self._tracer.context.clear()
        self._tracer.entangled.clear()
        self._tracer.unordered.clear()
        coroutine = start(task, self._sweep.name, Site(self._sweep.grid, executor), *args, **kwargs)
        try:
            coroutine.send(None)
        except StopIteration as end:
            executor.effects.returned = lifted_result(self._tracer, end.value)
        else:
            coroutine.close()
            raise Untraceable("awaits something other than a read", "Await only reads.")
        executor.check_finished()
        self._mirror.check_path()
        return executor.effects


def _refusal_for(error: Exception) -> Refusal:
    frames = traceback.walk_tb(error.__traceback__)
    own = [(frame.f_code, line) for frame, line in frames if isinstance(frame.f_globals, Namespace)]
    message = str(error).partition("\n")[0].rstrip(".")
    what = f"raised {type(error).__name__} when it was traced: {message}"
    return Refusal(describe(what, "", place(*own[-1]) if own else ""), raised=True)
