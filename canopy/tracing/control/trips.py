"""What a rewritten `for` or `while` calls: it is unrolled, or else stays a loop in the graph."""

import copy
from collections.abc import Generator
from types import TracebackType
from typing import Any

from canopy.ir.graph import TRUE
from canopy.ir.operations import I64
from canopy.tracing.control import spans
from canopy.tracing.control.carrying import Carrier, Trip
from canopy.tracing.control.region import Region, new_nest
from canopy.tracing.control.snapshot import Snapshot
from canopy.tracing.signals import CannotMerge, Untraceable, raised_when_traced
from canopy.tracing.tracer import (
    LONG_TRACE,
    MANY_ADDRESSES,
    MANY_CALLS,
    NOTED,
    UNROLLED,
    Key,
    Path,
    Progress,
    Tracer,
)
from canopy.tracing.values.lifting import lift
from canopy.tracing.values.symbolic import Symbolic
from canopy.tracing.values.traced import Traced

WHILE = object()  # in place of a loop's items
TRIPS = "trips"  # with a nest, names the count of a loop's trips
LONGEST_FIXED = 1 << 14  # trips; a longer loop is counted as it runs, and so can be interrupted

_FEWEST_TRIPS = 8  # that are worth a loop
_MOST_TRIPS = 1 << 62
_END = object()

_Steps = Generator[bool, tuple[Any, dict[str, Any]], None]


class Trips:
    """Leads the code through one loop, whose body may bind the `names`.

    A loop stays one from the trip on at which its length turns out to differ from site to site,
    or at which unrolling it would take too long. Its body is then run for each path through it,
    until it is known what it changes. Where it `rebinds`, the code takes its names from `values`.
    """

    def __init__(self, tracer: Tracer, key: str, names: list[str] | None, items: Any) -> None:
        """With no `names`, it can only be unrolled."""
        self._tracer, self._key, self._names, self._items = tracer, key, names or [], items
        self._may_stay = names is not None and tracer.keeps_loops
        self._may_stay &= not {UNROLLED, (key, UNROLLED)} & tracer.forked
        self._span = None if items is WHILE else spans.span_of(tracer, items)
        self.rebinds, self.values = False, dict[str, Any]()
        self._item: Any = None
        self._error: Exception | None = None
        self._steps: _Steps | None = None
        self._done = 0  # trips, before it stays a loop
        self._last_trip = Progress()

    def goes_on(self, looping: Any, variables: dict[str, Any]) -> bool:
        """`looping` is a `while`'s test, and is false at the sites that have left the loop."""
        if self._steps is None:
            self._steps = self._all_trips(looping, variables)
            return next(self._steps)
        return self._steps.send((looping, variables))

    @property
    def item(self) -> Any:
        return self._span.item(self._item) if self.rebinds and self._span else self._item

    def __enter__(self) -> None:
        self._error = None

    def __exit__(self, kind: Any, error: BaseException | None, _: TracebackType | None) -> bool:
        """In a loop that stays one, an error ends only its path."""
        self._error = error if self.rebinds and isinstance(error, Exception) else None
        return self._error is not None

    def _all_trips(self, looping: Any, variables: dict[str, Any]) -> _Steps:
        tracer, graph, earlier, items = self._tracer, self._tracer.graph, None, None
        while isinstance(looping, Traced) or looping:
            before = copy.copy(tracer.progress)
            if self._may_stay and (earlier is not None or self._should_stay(looping)):
                enters = lift(tracer, looping).ref
                if self._span is not None:
                    enters = graph.both(enters, self._has_item(graph.const(self._done, I64)))
                if earlier is not None or (self._key, "peeled") not in tracer.forked:
                    yield from self._stay(enters, variables, earlier) if enters else ()
                    break
                if not tracer.decide(enters):
                    break
                earlier = Snapshot(variables.values(), with_elements=False)
                self._item = self._span and self._span.item(graph.const(self._done, I64))
            elif self._items is WHILE:
                if not looping:
                    break
            else:
                is_free = self._span is not None or isinstance(self._items, tuple | list | Symbolic)
                if not (is_free or looping):  # other items may cost a draw or a read
                    break
                items = items or iter(spans.plain(self._items))
                self._item = next(items, _END)
                if self._item is _END:
                    break
            looping, variables = yield True
            self._done, self._last_trip = self._done + 1, tracer.progress.since(before)
        yield False

    def _has_item(self, position: int) -> int:
        assert self._span is not None
        return self._tracer.graph.apply("lt", I64, position, self._span.length)

    def _left(self) -> int | None:
        """The trips that a loop of fixed length has yet to make."""
        length = self._span and self._tracer.graph.value(self._span.length)
        return None if length is None else length - self._done

    def _must_stay(self, looping: Any) -> bool:
        if self._items is WHILE:
            return isinstance(looping, Traced)
        return self._span is not None and self._left() is None

    def _should_stay(self, looping: Any) -> bool:
        # A `while` is taken to have as far to go as it has come.
        left, trip = self._done if self._items is WHILE else self._left(), self._last_trip
        if self._must_stay(looping) or left is None or left < _FEWEST_TRIPS:
            return self._must_stay(looping)
        is_long = left * trip.operations > LONG_TRACE or left * trip.addresses > MANY_ADDRESSES
        is_long = is_long or left * trip.calls > MANY_CALLS
        # The first trip is seldom like the rest, but a second costly one would not repay that.
        has_seen_enough = self._done > 1 or trip.calls > MANY_CALLS // 16
        return isinstance(looping, Traced) or (is_long and has_seen_enough)

    def _stay(self, enters: int, variables: dict[str, Any], earlier: Snapshot | None) -> _Steps:
        tracer, graph, left = self._tracer, self._tracer.graph, self._left()
        is_optional = left is not None or (self._items is WHILE and enters == TRUE and not earlier)
        tracer.rolled += [self._key] * is_optional
        outer_trips, nest = tracer.fixed_trips, new_nest(tracer)
        fixed = left if left and enters == TRUE and left * outer_trips <= LONGEST_FIXED else None
        if fixed is None:
            tracer.insist_on_paths(NOTED)
        tracer.fixed_trips *= fixed or 1
        carrier = Carrier(tracer, self._names, variables, (self._key, "peeled"), earlier)
        self.rebinds, self.values = True, carrier.values
        most = graph.bounds(self._span.length)[1] if self._span else _MOST_TRIPS
        first, one = graph.const(self._done, I64), graph.const(1, I64)
        while True:
            region, before = Region(tracer, nest), copy.copy(tracer.progress)
            self._item = position = region.carry(
                I64, first, (self._done, min(most, _MOST_TRIPS) - 1)
            )
            carrier.begin(region)
            paths, agains, trips = list[Path](), list[int | None](), list[Trip | None]()
            for path in tracer.paths(region.like):
                carrier.enter()
                looping, variables = yield True
                self._end_path()
                paths.append(path)
                trip = carrier.leave(variables)
                trips.append(None if self._error else trip)
                agains.append(None if self._error else lift(tracer, looping).ref)
            if is_optional:
                self._check_it_pays(tracer.progress.since(before), left)
            if not carrier.has_learned([*filter(None, trips)]):
                break
        carrier.close(region, paths, trips)
        region.leave(position, paths, [following := graph.add(I64, position, one)] * len(paths))
        if fixed is not None and {*agains} - {TRUE, None}:
            tracer.insist_on_paths(NOTED)
            fixed = None
        more = self._has_item(following) if self._span else TRUE
        region.close(
            enters, paths, [None if x is None else graph.both(x, more) for x in agains], trips=fixed
        )
        if fixed is None:
            key, made = Key((TRIPS, nest)), graph.sub(I64, region.outcome(position), first)
            tracer.path.state[key] = graph.add(I64, tracer.path.recall(key), made)
        tracer.fixed_trips = outer_trips
        carrier.enter(region.outcome)

    def _end_path(self) -> None:
        try:
            self._tracer.end_path(self._error)
        except Exception as error:  # the task must not catch it, halfway through a loop's paths
            what, place = raised_when_traced(error)
            raise Untraceable(what, "", place) from None

    def _check_it_pays(self, traced: Progress, left: int | None) -> None:
        """Unrolled, a loop's counter is a constant, which may make an offset or an index fixed."""
        last = self._last_trip
        loses = bool(
            (traced.offsets and not last.offsets) or (traced.decisions and not last.decisions)
        )
        left = left or self._done
        is_bearable = left * last.operations < 4 * LONG_TRACE and left * last.calls <= MANY_CALLS
        if loses or (is_bearable and traced.operations > 8 * last.operations + 256):
            raise CannotMerge((self._key, UNROLLED))
