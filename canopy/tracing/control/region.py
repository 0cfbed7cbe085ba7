"""A loop of the graph, from when its body is begun until it is whole."""

from collections.abc import Iterator, Sequence

from canopy.ir import loops
from canopy.ir.graph import FALSE
from canopy.ir.operations import BOOL, Carried, DType, Loop, Nest, Outcome
from canopy.tracing.notices.rereads import Repeat
from canopy.tracing.tracer import Key, Path, Tracer


def new_nest(tracer: Tracer) -> Nest:
    """For a loop that begins here. Paths that have come the same way get the same one."""
    path = tracer.path
    path.loops += 1
    place = path.nest, path.reached, path.loops
    return tracer.nests.setdefault(place, (*path.nest, len(tracer.nests)))


class Region:
    """One trip through a loop, which stands for every trip.

    It carries what it is asked to, and whatever the trip uses of the site's own state.
    """

    def __init__(self, tracer: Tracer, nest: Nest) -> None:
        self._tracer, self._graph, self._outer = tracer, tracer.graph, tracer.path
        self._nest = nest
        self._values: list[tuple[DType, int, int]] = []  # each one's type, start and next
        self._by_path: dict[int, Sequence[int | None]] = {}  # the nexts, by position
        self._state: dict[Key, int] = {}
        self._loop = 0
        self.like = Path(facts=tracer.path.facts, nest=nest, inherit=self._inherited)

    def carry(self, dtype: DType, start: int, bounds: tuple[int, int] | None = None) -> int:
        """The ref by which the trip finds the value. It stays the same, unless it is `left`."""
        place, size = (self._nest, len(self._values)), self._graph.size(start)
        ref = self._graph.emit(Carried(dtype, (start,), *place, bounds, size))
        self._values.append((dtype, start, ref))
        return ref

    def leave(self, carried: int, paths: list[Path], refs: Sequence[int | None]) -> None:
        """Each path's value for the next trip; None for a path that raises."""
        dtype, start, _ = self._values[position := self._position(carried)]
        self._values[position] = dtype, start, self._tracer.merge(paths, [*refs], dtype)
        self._by_path[position] = refs

    def close(
        self,
        enters: int,
        paths: list[Path],
        again: Sequence[int | None],
        limit: int | None = None,
        trips: int | None = None,
    ) -> None:
        """A site that fails, or has reached the `limit`, makes no more trips, and has failed."""
        tracer, graph, outer = self._tracer, self._graph, self._outer
        for key, carried in self._state.items():
            self.leave(carried, paths, [path.state.get(key, carried) for path in paths])
        failed, fails = self.carry(BOOL, FALSE), tracer.merge(paths, [x.fails for x in paths])
        self._values[-1] = BOOL, FALSE, fails
        each = [(path.touches, x or FALSE) for path, x in zip(paths, again, strict=True)]
        outer.touches.append(Repeat(self._nest, (tracer.active, enters), outer.reached, each))
        enters = graph.both(graph.both(outer.reached, tracer.active), enters)
        if trips is None:  # with the values of a failed site, it might never end
            enters = graph.both(enters, graph.negate(loops.stop(graph, outer.fails)))
        goes_on = graph.both(tracer.merge(paths, [*again]), graph.negate(loops.stop(graph, fails)))
        types = tuple(dtype for dtype, *_ in self._values)
        refs = (ref for _, *pair in self._values for ref in pair)
        tracer.trip_paths[self._nest] = [
            (enters, graph.both(paths[n].reached, last), *self._alone(n))
            for n, last in enumerate(again)
            if last is not None and limit is None and len(paths) > 1
        ]
        self._loop = graph.emit(Loop((enters, goes_on, *refs), self._nest, types, limit, trips))
        tracer.trip_bytes[self._nest] = max(path.memory_bytes for path in paths)
        outer.state |= {key: self.outcome(carried) for key, carried in self._state.items()}
        has_failed = graph.either(self.outcome(failed), FALSE if limit is None else self._loop)
        tracer.require(graph.negate(has_failed))

    def outcome(self, carried: int) -> int:
        """After a site's last trip. One that makes none has the start."""
        dtype, start, last = self._values[position := self._position(carried)]
        if last in (start, carried):
            return start
        return self._graph.emit(Outcome(dtype, (self._loop,), position, self._graph.size(start)))

    def _alone(self, path: int) -> Iterator[int]:
        """The starts and the nexts, if all sites took one path."""
        for position, (_, start, last) in enumerate(self._values):
            own = self._by_path[position][path] if position in self._by_path else last
            yield from (start, own or 0)

    def _position(self, carried: int) -> int:
        op = self._graph.ops[carried]
        assert type(op) is Carried
        return op.position

    def _inherited(self, key: Key) -> int:
        if key not in self._state:
            self._state[key] = self.carry(key.dtype, self._outer.recall(key))
        return self._state[key]
