"""Trace a task, again and again until it is known which of its `if`s merge and loops stay."""

import functools
import warnings
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import attrs

from canopy.ir import loops
from canopy.ir.analysis import OF_UNKNOWN_VALUE
from canopy.ir.operations import F64
from canopy.ir.program import Address
from canopy.task.diagnostics import no_dropped_coroutines
from canopy.task.site import Site
from canopy.task.sweep import Sweep, start
from canopy.tracing.assembling import Assembler, lifted_result
from canopy.tracing.assembling_notes import NotesAssembler
from canopy.tracing.budget import TOO_LONG, Budget
from canopy.tracing.capture.mirror import Mirror
from canopy.tracing.control import splitting
from canopy.tracing.control.branching import Branches
from canopy.tracing.executor import Effects, TracingExecutor
from canopy.tracing.guards import Script
from canopy.tracing.history import History
from canopy.tracing.notices.rereads import rereads
from canopy.tracing.notices.widening import widenings
from canopy.tracing.noting import Notebook, NotingExecutor
from canopy.tracing.signals import (
    CannotMerge,
    Signal,
    Untraceable,
    definition_of,
    describe,
    place_of,
    raised_when_traced,
)
from canopy.tracing.trace import Refusal, Trace
from canopy.tracing.tracer import NOTED, OFFSETS, POWERS, UNROLLED, ZEROS, Path, Tracer
from canopy.tracing.values.arrays import check_room
from canopy.tracing.values.source import Source


class _Forks(Signal):
    """The first `if` on a site's value, or a long trace. Only now does rewriting pay."""


def _with_notices(tracer: Tracer, paths: list[Path], trace: Trace) -> Trace:
    found = [one for path in paths for one in rereads(tracer.graph, path.touches)]
    # In a sketch, a made-up value would pass for a constant.
    if tracer.promotions and F64 not in tracer.precisions and tracer.keeps_loops:
        found += widenings(trace.program, tracer.promotions)
    return attrs.evolve(trace, notices=tuple(dict.fromkeys(found)))


class Tools(NamedTuple):
    """What makes each attempt's tracer and mirror, and adds to the trace of its paths."""

    tracer: Callable[..., Tracer]
    mirror: type[Mirror]
    finish: Callable[[Tracer, list[Path], Trace], Trace] = _with_notices


_FAITHFUL = Tools(Tracer, Mirror)
_MOST_NOTED_SITES = 1 << 22


def trace(
    sweep: Sweep, history: History, tools: Tools = _FAITHFUL
) -> tuple[Script, Trace | Refusal]:
    """`history` has the numbers that earlier traces of the task took as constant."""
    attempt = functools.partial(_until_merged, sweep, history, tools)
    budget = Budget()
    try:
        plain = attempt(budget, set(), rewrite=False, may_fork=False)
    except _Forks:
        plain = None
    if plain is not None and (
        isinstance(plain[1], Refusal) or plain[1].notes is None or _will_do(sweep, plain[1])
    ):
        return plain
    found = attempt(budget, set(), rewrite=True, may_fork=True)
    if isinstance(found[1], Trace) and _will_do(sweep, found[1].by_sizes_alone()):
        return found
    # A loop or a merge makes values of constants, which may be the cause.
    for rewrite in True, False:
        script, other = attempt(Budget(), {UNROLLED}, rewrite=rewrite, may_fork=True)
        if isinstance(other, Trace) and isinstance(found[1], Refusal):
            return script, other
        if isinstance(other, Trace) and _will_do(sweep, other.by_sizes_alone()):
            return script, attrs.evolve(other, is_rough=True)
    return found


def _will_do(sweep: Sweep, traced: Trace | Refusal) -> bool:
    """In a prediction no value may decide the accesses, and notes need a small grid."""
    if isinstance(traced, Refusal) or not sweep.sites.domain.scope.predict:
        return True
    program, notes = traced.program, traced.notes
    graph = loops.without_stops(program.graph)
    roots = notes.roots if notes else [*program.address_refs, traced.choice]
    needed = loops.needed(graph, roots, loops.loops_among(graph, graph.live(roots)))
    needs_values = any(type(graph.ops[ref]) in OF_UNKNOWN_VALUE for ref in needed)
    return not needs_values and (notes is None or sweep.sites.domain.size <= _MOST_NOTED_SITES)


def _until_merged(
    sweep: Sweep,
    history: History,
    tools: Tools,
    budget: Budget,
    forked: set[Hashable],
    rewrite: bool,
    may_fork: bool,
) -> tuple[Script, Trace | Refusal]:
    """Trace, and start again for each branch that turns out to need separate paths."""

    def on_fork() -> None:
        if not may_fork:
            raise _Forks

    merges, costed, first = rewrite, None, None
    while True:
        tracer = tools.tracer(splitting.call, on_fork, forked, budget)
        mirror = tools.mirror(tracer, history, Branches(tracer) if merges else None)
        try:
            inputs, traced = _Attempt(sweep, tracer, mirror, tools).run()
            computes = tracer.guards.derive_from([*tracer.scalars, *tracer.tables], mirror.steps)
            if isinstance(traced, Refusal) and tracer.rolled:
                forked.add((tracer.rolled[-1], UNROLLED))
                first = first or traced
            elif mirror.steps and (computes or isinstance(traced, Refusal)):
                forked.add(OFFSETS)  # constants fold, and so count for less
            elif isinstance(traced, Refusal) and tracer.powers:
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
    if first and isinstance(traced, Refusal) and TOO_LONG in traced.reason:
        traced = first  # which tells why the loop could not stay one
    if costed and isinstance(traced, Trace):
        program = costed.program if traced.offsets else None
        traced = attrs.evolve(traced, cost=costed.cost, costed=program)
    found = tracer.guards.script(*inputs), traced
    if isinstance(traced, Trace) and tracer.returned_powers:
        # A result has one type. If these powers alone make it a float, they had better be ints.
        forked = forked - {ZEROS} | tracer.returned_powers
        strict = _until_merged(sweep, history, tools, Budget(), forked, rewrite, may_fork)
        if isinstance(strict[1], Trace) and strict[1].program.result != traced.program.result:
            return strict
    return found


class _Attempt:
    """One pass over every path of a task, with one choice of the `if`s that merge."""

    def __init__(self, sweep: Sweep, tracer: Tracer, mirror: Mirror, tools: Tools) -> None:
        self._sweep, self._tracer, self._mirror, self._tools = sweep, tracer, mirror, tools
        self._addresses: list[Address] = []
        self._notebook = Notebook() if NOTED in tracer.forked else None

    def run(self) -> tuple[list[list[str]], Trace | Refusal]:
        """The names of the inputs in the guards, and the outcome."""
        tracer, mirror = self._tracer, self._mirror
        traced: Trace | Refusal
        with warnings.catch_warnings(action="ignore"):
            try:
                with no_dropped_coroutines():
                    traced = self._trace_or_refusal()
            except Untraceable as refusal:
                traced = Refusal(self._reason(refusal.what, refusal.remedy, refusal.place))
        offsets = tracer.offsets.finish()
        if isinstance(traced, Trace):
            traced = attrs.evolve(traced, offsets=tuple(offsets))
        inputs = [mirror.finish(), mirror.maps, tracer.scalars, tracer.tables, [*offsets.values()]]
        return inputs, traced

    def _trace_or_refusal(self) -> Trace | Refusal:
        try:
            return self._trace()
        except Exception as error:
            what, place = raised_when_traced(error)
            return Refusal(self._reason(what, "", place), raised=True)

    def _reason(self, what: str, remedy: str, place: str) -> str:
        return describe(what, remedy, place or definition_of(self._sweep.task))

    def _trace(self) -> Trace:
        sweep, mirror = self._sweep, self._mirror
        task = mirror.of(sweep.task, Source("task", "task"))
        args = mirror.of(sweep.args, Source("args", "args", is_argument=True))
        kwargs = mirror.of(sweep.kwargs, Source("kwargs", "kwargs", is_argument=True))
        explored = self._tracer.explore(lambda: self._follow_path(task, args, kwargs), Path())
        given = self._tracer, explored, sweep.reduce
        assembler = NotesAssembler(self._notebook, *given) if self._notebook else Assembler(*given)
        traced = assembler.trace([*mirror.storages], self._addresses, sweep.grid.ndim)
        check_room(self._tracer.graph, traced.program)
        return self._tools.finish(self._tracer, [path for path, _ in explored], traced)

    def _follow_path(self, task: Any, args: Any, kwargs: Any) -> Effects:
        given = self._tracer, self._sweep.sites.domain, self._addresses
        notebook = self._notebook
        executor = NotingExecutor(*given, notebook) if notebook else TracingExecutor(*given)
        self._tracer.context.clear()
        self._tracer.entangled.clear()
        self._tracer.unordered.clear()
        coroutine = start(task, self._sweep.name, Site(self._sweep.grid, executor), *args, **kwargs)
        frame = getattr(coroutine, "cr_frame", None)
        try:
            coroutine.send(None)
        except StopIteration as end:
            executor.effects.ends_at = place_of(frame)
            try:
                executor.effects.returned = lifted_result(self._tracer, end.value)
            except Untraceable as refusal:
                refusal.place = refusal.place or executor.effects.ends_at
                raise
        else:
            where = place_of(frame)
            coroutine.close()
            raise Untraceable("awaits something other than a read", "Await only reads.", where)
        executor.check_finished()
        self._mirror.check_path()
        return executor.effects
