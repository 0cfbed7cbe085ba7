"""What the calls on a site do while its task is traced: they add to the graph."""

import math
import operator
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import attrs
import numpy as np

from canopy.ir.builder import I64, TRUE, U64
from canopy.ir.program import Computed, FixedRoute, Part, Place, Route, Stop
from canopy.lattice.domain import Domain
from canopy.lattice.offset import Coords
from canopy.lattice.sets import SiteMap
from canopy.task import random
from canopy.task.executor import At, Destination, Executor
from canopy.tracing.control import retry
from canopy.tracing.refusal import Untraceable
from canopy.tracing.tracer import Tracer
from canopy.tracing.values.lifting import cast, from_elements, lift, plain
from canopy.tracing.values.stand_ins import TracedMap, TracedView
from canopy.tracing.values.traced import Traced


class Change(NamedTuple):
    """One call of `site.write` or `site.add`."""

    slot: int
    components: tuple[int, ...]
    refs: tuple[int, ...]
    add: bool
    reached: int  # true at the sites that make the call
    route: int | None  # None for the site itself


@attrs.define
class Effects:
    """What one path does to fields and to the schedule."""

    writes: dict[Place, int] = attrs.Factory(dict)
    adds: list[tuple[Place, int, int]] = attrs.Factory(list)  # place, condition, value
    changes: list[Change] = attrs.Factory(list)  # all of them, in order
    stops: list[Stop] = attrs.Factory(list)
    declared: float = 0.0
    memory_bytes: int = 0
    returned: Any = None


class TracingExecutor(Executor):
    """Stands for every site at once, on one path through the task. It gathers their `effects`."""

    __slots__ = ("_routes", "_tracer", "effects")

    def __init__(self, tracer: Tracer, domain: Domain, routes: list[Route]) -> None:
        refs = [tracer.graph.node("coord", I64, attr=axis) for axis in enumerate(domain.shape)]
        super().__init__(domain, Coords(Traced(tracer, ref, I64, weak=True) for ref in refs))
        self._tracer, self._routes, self.effects = tracer, routes, Effects()

    def array(self, value: Any, what: str) -> Traced:
        return lift(self._tracer, value, what)

    def stack(self, parts: list[Any]) -> Traced:
        return lift(self._tracer, parts)

    def plain(self, value: Any) -> Any:
        return plain(value)

    def step(self, where: Any) -> Destination:
        """An offset that is computed from a site's values leads to a computed position."""
        is_row = isinstance(where, Traced) and where.ndim == 1
        is_listed = isinstance(where, tuple | list) and not isinstance(where, Coords)
        steps = list(where) if is_row or is_listed else []
        varies = any(isinstance(x, Traced) and x.is_index and x.has_many_values for x in steps)
        if not varies or len(steps) != self.domain.ndim:
            return super().step(where)
        whole = [
            self._tracer.call(int, x) if isinstance(x, Traced) and x.is_index else operator.index(x)
            for x in steps
        ]
        return At(tuple(self.coords + whole))

    def fetch(self, requests: list[Any]) -> Generator[Any, Any, list[Any]]:
        found, stop, tracer = [], [], self._tracer
        for view, address in requests:
            places, dtype, route = self._places(view), view.storage.part_dtype, None
            if isinstance(address, At):
                route = self._number(self._computed(view, address, tracer.active))
            elif address is not None:
                tracer.leave_merged_arm()  # the sites that skip it would send less
                route = self._number(_fixed(address))
            if route is not None:
                stop.append((route, view))
            refs = [tracer.graph.node("load", dtype, attr=(*place, route)) for place in places]
            found.append(from_elements(tracer, refs, view.shape, view.dtype))
        if stop:
            self._stop(False, stop)
        yield from ()
        return found

    def store(self, view: Any, address: Destination, value: Any, add: bool) -> None:
        graph, effects, active = self._tracer.graph, self.effects, self._tracer.active
        dtype, places = view.storage.part_dtype, self._places(view)
        refs = cast(value, view.dtype).parts(view.shape)
        reached = graph.both(self._tracer.path.reached, active)
        route = None if address is None else self._number(self._computed(view, address, reached))
        components = tuple(view.components.ravel().tolist())
        if components:
            effects.changes.append(Change(view.slot, components, tuple(refs), add, reached, route))
        if route is not None:
            self._stop(True, [(route, view)])
        elif add:
            effects.adds += [(place, active, ref) for place, ref in zip(places, refs, strict=True)]
        else:
            for place, ref in zip(places, refs, strict=True):
                old = effects.writes.get(place, graph.node("load", dtype, attr=(*place, None)))
                effects.writes[place] = graph.select(dtype, active, ref, old)

    def draw(self, normal: bool, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        tracer, graph, first = self._tracer, self._tracer.graph, self._tracer.path.draws
        *numbers, after = (
            graph.add(I64, first, graph.const(n, I64)) for n in range(math.prod(shape) + 1)
        )
        tracer.path.draws = graph.select(I64, tracer.active, after, first)

        def uniforms(half: int) -> Traced:
            refs = [graph.node("uniform", dtype, number, attr=half) for number in numbers]
            return from_elements(tracer, refs, shape, dtype)

        return random.box_muller(uniforms(0), uniforms(1)) if normal else uniforms(0)

    def retry(self, trial: Callable[[], tuple[Any, Any]], limit: int) -> Any:
        return retry.trace_loop(self._tracer, trial, limit)

    def work(self, flops: float) -> None:
        self._tracer.leave_merged_arm()
        if self._tracer.loops:
            raise Untraceable(
                "calls site.work in a trial", "Declare the mean work after site.retry."
            )
        self.effects.declared += flops

    def _stop(self, writes: bool, places: list[tuple[int, Any]]) -> None:
        values = tuple((route, view.nbytes) for route, view in places)
        named = places if self.domain.world.size > 1 else []
        parts = tuple(Part(x.slot, tuple(x.components.ravel().tolist())) for _, x in named)
        self.effects.stops.append(Stop(writes, values, parts))

    def _number(self, route: Route) -> int:
        if route not in self._routes:
            self._routes.append(route)
        return self._routes.index(route)

    def _computed(self, view: Any, address: Any, condition: int) -> Computed:
        """The route to `address` where `condition` holds, and to nowhere at other sites."""
        graph, grid, index = self._tracer.graph, view.domain, 0
        coords = address.coords if isinstance(address, At) else ()
        for given, extent, wraps in zip(coords, grid.shape, grid.geometry.periodic, strict=False):
            x = lift(self._tracer, given)
            wide = U64 if x.dtype == U64 else I64
            ref, limit = cast(x, wide).ref, graph.const(extent, wide)
            inside = graph.both(
                graph.apply("le", wide, 0, ref), graph.apply("lt", wide, ref, limit)
            )
            if not wraps:
                condition = graph.both(condition, inside)
            elif inside != TRUE:
                ref = graph.apply("mod", wide, ref, limit)
            start = graph.mul(I64, index, graph.const(extent, I64))
            index = graph.add(I64, start, graph.cast(ref, wide, I64))
        ref = graph.select(I64, condition, index, graph.const(-1, I64))
        return Computed(ref, view.slot, None if isinstance(address, At) else _fixed(address))

    def _places(self, view: Any) -> list[Place]:
        if not isinstance(view, TracedView):
            raise Untraceable("makes a field", "Make it before the sweep, and pass it in.")
        if view.dtype == np.float16:
            raise Untraceable("computes in float16", "Use 32-bit or 64-bit floats.")
        self.effects.memory_bytes += view.nbytes
        parts = view.storage.parts
        components = view.components.ravel().tolist()
        return [(view.slot, k * parts + part) for k in components for part in range(parts)]


def _fixed(address: tuple[int, ...] | SiteMap) -> FixedRoute:
    if isinstance(address, SiteMap) and not isinstance(address, TracedMap):
        raise Untraceable("makes a map", "Make it before the sweep, and pass it in.")
    return address.slot if isinstance(address, TracedMap) else address
