"""`site.retry` as a loop in the graph. The trial is traced once, and counts as made once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from canopy.ir.graph import FALSE, TRUE
from canopy.ir.loops import LONGEST_LIMIT
from canopy.ir.operations import BOOL, DType
from canopy.tracing.control import merging
from canopy.tracing.control.region import Region, new_nest
from canopy.tracing.control.snapshot import Snapshot
from canopy.tracing.signals import Untraceable
from canopy.tracing.tracer import ALIASES, IDENTITIES, NOTED, UNROLLED, Tracer
from canopy.tracing.values.lifting import from_elements, lift
from canopy.tracing.values.mixed import Mixed, cases_of
from canopy.tracing.values.traced import Traced

_TRIALS = "trials"  # the paths through a trial, which always merge


def trace_loop(tracer: Tracer, trial: Callable[[], tuple[Any, Any]], limit: int) -> Any:
    if limit > LONGEST_LIMIT and tracer.keeps_loops and UNROLLED not in tracer.forked:
        tracer.insist_on_paths(NOTED)  # so that it can be interrupted
    graph, region = tracer.graph, Region(tracer, new_nest(tracer))
    snapshot = Snapshot([trial, tracer.context], with_elements=True)

    def run() -> tuple[int, Any]:
        accepted, value = trial()
        if snapshot.changed():
            raise Untraceable(
                "has a trial that changes something outside itself",
                "Let the trial only draw, compute and return.",
            )
        return lift(tracer, tracer.call(bool, accepted)).ref, value

    explored = tracer.explore(run, region.like)
    paths = [path for path, _ in explored]
    accepts = [FALSE if result is None else result[0] for _, result in explored]
    values = {n: result[1] for n, (_, result) in enumerate(explored) if result and accepts[n]}
    kept: list[tuple[int, DType]] = []
    rebuild = _Keeper(tracer, kept, snapshot).keep(
        [(paths[n].reached, x) for n, x in values.items()]
    )
    carried = [region.carry(dtype, ref if graph.value(ref) else 0) for ref, dtype in kept]
    for one, (ref, _) in zip(carried, kept, strict=True):
        region.leave(one, paths, [ref] * len(paths))
    region.close(TRUE, paths, list(map(graph.negate, accepts)), limit, trips=1)
    return rebuild(list(map(region.outcome, carried)))


Rebuild = Callable[[list[int]], Any]  # from the loop's outcomes


class _Keeper:
    """Carries the accepted value out of the loop, by adding its refs to those that are `kept`."""

    def __init__(self, tracer: Tracer, kept: list[tuple[int, DType]], before: Snapshot) -> None:
        self._tracer, self._kept, self._before = tracer, kept, before
        self._arrays: dict[int, list[Traced]] = {}  # by their memory, each with its copy

    def keep(self, options: list[tuple[int, Any]]) -> Rebuild:
        """For the accepting paths' values, each after its condition."""
        values = [value for _, value in options]
        first = next(iter(values), None)
        if all(x is first for x in values) and (first is None or self._before.holds(first)):
            return lambda outcomes: first
        if isinstance(first, tuple | list):
            are_alike = all(type(x) is type(first) and len(x) == len(first) for x in values)
            if not are_alike or any(type(x) is not tuple and self._before.holds(x) for x in values):
                raise _unlike()
            columns = ([(holds, x[n]) for holds, x in options] for n in range(len(first)))
            builders = [self.keep(column) for column in columns]
            make = getattr(type(first), "_make", type(first))
            return lambda outcomes: make(build(outcomes) for build in builders)
        if not all(map(merging.is_number_or_array, values)):
            raise _unlike()
        lifted = [(holds, lift(self._tracer, value)) for holds, value in options]
        arrays = [x for _, value in lifted for _, x in cases_of(value, TRUE) if x.is_array]
        value = merging.merged_options(self._tracer, lifted, _TRIALS, are_new=True)
        if value is NotImplemented:
            raise _unlike()
        for array in arrays:
            self._arrays.setdefault(id(array.memory), []).append(array)
        build = self._keep_value(lift(self._tracer, value))
        return lambda outcomes: self._tied(build(outcomes), arrays).settled()

    def _keep_value(self, value: Traced) -> Callable[[list[int]], Traced]:
        place = self._keep_refs(value.parts(), value.part_dtype)
        cases = value.cases if isinstance(value, Mixed) else []
        kept = [(self._keep_refs([holds], BOOL), self._keep_value(x)) for holds, x in cases]

        def build(outcomes: list[int]) -> Traced:
            tracer = self._tracer
            result = from_elements(tracer, outcomes[place], value.shape, value.dtype, value.weak)
            if kept:
                return Mixed(result, [(outcomes[at][0], case(outcomes)) for at, case in kept])
            result = result.copied_like(value.refs) if value.is_array else result
            if value.order_depends_on is not None:
                result.let_order_depend_on(ALIASES)
            return result

        return build

    def _keep_refs(self, refs: list[int], dtype: DType) -> slice:
        self._kept += [(ref, dtype) for ref in refs]
        return slice(len(self._kept) - len(refs), len(self._kept))

    def _tied(self, result: Traced, originals: list[Traced]) -> Traced:
        """The result is a copy, which will not do if anything else holds the original's memory."""
        if any(map(self._is_shared, originals)):
            if IDENTITIES in self._tracer.forked:
                raise Untraceable(
                    "uses `is`, and has a trial that gives a shared array", "Give a .copy() of it."
                )
            for array in (*originals, *(x for _, x in cases_of(result, TRUE))):
                array.entangle(ALIASES)
        return result

    def _is_shared(self, array: Traced) -> bool:
        overlaps = sum(np.shares_memory(array.refs, x.refs) for x in self._arrays[id(array.memory)])
        return overlaps > 1 or not array.is_own or self._before.holds(array.memory)


def _unlike() -> Untraceable:
    return Untraceable(
        "has a trial whose values are not numbers, arrays or tuples of one form",
        "Give every accepted value the same shape and type.",
    )
