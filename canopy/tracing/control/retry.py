"""`site.retry` as a loop in the graph. The trial is traced once, on the loop's count of draws."""

import functools
from collections.abc import Callable
from typing import Any

from canopy.ir.graph import FALSE
from canopy.ir.operations import BOOL, I64, Counter, DType, Outcome, Retry
from canopy.tracing.control import merging
from canopy.tracing.control.snapshot import Snapshot
from canopy.tracing.signals import Untraceable
from canopy.tracing.tracer import Path, Tracer
from canopy.tracing.values.lifting import from_elements, lift


def trace_loop(tracer: Tracer, trial: Callable[[], tuple[Any, Any]], limit: int) -> Any:
    graph, outer = tracer.graph, tracer.path
    snapshot = Snapshot([trial, tracer.context], with_elements=True)

    def run() -> tuple[int, Any]:
        accepted, value = trial()
        if snapshot.changed():
            raise Untraceable(
                "has a trial that changes something outside itself",
                "Let the trial only draw, compute and return.",
            )
        return lift(tracer, tracer.call(bool, accepted)).ref, value

    tracer.loops += 1
    try:
        depth = tracer.loops
        explored = tracer.explore(run, graph.emit(Counter((outer.draws,), depth)))
    finally:
        tracer.loops -= 1
    paths = [path for path, _ in explored]
    accepts = [FALSE if result is None else result[0] for _, result in explored]
    fails = tracer.merge(paths, [path.fails for path in paths])
    kept: list[tuple[int, DType]] = [
        (tracer.merge(paths, [path.draws for path in paths], I64), I64),
        (fails, BOOL),
    ]
    values = {n: result[1] for n, (_, result) in enumerate(explored) if result and accepts[n]}
    rebuild = _keep(tracer, paths, values, kept)
    enters = graph.both(outer.reached, tracer.active)
    accept = graph.either(tracer.merge(paths, [*accepts]), fails)
    refs, types = zip(*kept, strict=True)
    loop = graph.emit(Retry((enters, outer.draws, accept, *refs), depth, limit, types))
    outcomes = [
        ref if graph.value(ref) is not None else graph.emit(Outcome(dtype, (loop,), position))
        for position, (ref, dtype) in enumerate(kept)
    ]
    outer.draws = outcomes[0]
    tracer.require(graph.negate(graph.either(loop, outcomes[1])))
    return rebuild(outcomes)


def _keep(
    tracer: Tracer, paths: list[Path], values: dict[int, Any], kept: list[tuple[int, DType]]
) -> Callable[[list[int]], Any]:
    """Append the accepting paths' merged value to `kept`. Returns how to rebuild it."""
    first = next(iter(values.values()), None)
    if all(value is None for value in values.values()):
        return lambda outcomes: None
    unlike = functools.partial(
        Untraceable,
        "has a trial whose values are not numbers, arrays or tuples of one form",
        "Give every accepted value the same shape and type.",
    )
    if isinstance(first, tuple | list):
        if any(type(x) is not type(first) or len(x) != len(first) for x in values.values()):
            raise unlike()
        columns = ({n: value[part] for n, value in values.items()} for part in range(len(first)))
        builders = [_keep(tracer, paths, column, kept) for column in columns]
        make = getattr(type(first), "_make", type(first))
        return lambda outcomes: make(build(outcomes) for build in builders)
    arrays = merging.made_alike(tracer, list(values.values()))
    if arrays is None:
        raise unlike()
    like, start = arrays[0], len(kept)
    for refs in zip(*(array.parts() for array in arrays), strict=True):
        by_path = dict(zip(values, refs, strict=True))
        merged = tracer.merge(paths, [by_path.get(n) for n in range(len(paths))], like.part_dtype)
        kept.append((merged, like.part_dtype))
    end = len(kept)
    return lambda outcomes: from_elements(
        tracer, outcomes[start:end], like.shape, like.dtype, like.weak
    ).settled()
