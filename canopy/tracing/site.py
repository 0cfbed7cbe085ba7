"""The site that a task sees while it is traced."""

import math
import operator
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import attrs
import numpy as np

from canopy.ir.builder import I64, TRUE, U64
from canopy.ir.program import Computed, FixedRoute, Part, Place, Route, Stop
from canopy.lattice.field import Field
from canopy.lattice.grid import Grid
from canopy.lattice.offset import Coords
from canopy.lattice.sets import Map
from canopy.task import random
from canopy.task.site import Address, At, Request, Site
from canopy.tracing.control import retry
from canopy.tracing.refusal import Untraceable
from canopy.tracing.tracer import Tracer
from canopy.tracing.values.lifting import cast, from_elements, lift, plain
from canopy.tracing.values.stand_ins import TracedField, TracedMap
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


class TracingSite(Site):
    __slots__ = ("_effects", "_routes", "_tracer")

    def __init__(self, tracer: Tracer, grid: Grid, routes: list[Route]) -> None:
        refs = [tracer.graph.node("coord", I64, attr=axis) for axis in enumerate(grid.shape)]
        super().__init__(grid, Coords(Traced(tracer, ref, I64, weak=True) for ref in refs))
        self._tracer, self._routes, self._effects = tracer, routes, Effects()

    def _array(self, value: Any, what: str) -> Traced:
        return lift(self._tracer, value, what)

    def _stack(self, parts: list[Any]) -> Traced:
        return lift(self._tracer, parts)

    def _plain(self, value: Any) -> Any:
        return plain(value)

    def _step(self, where: Any) -> Address:
        """An offset that is computed from a site's values leads to a computed position."""
        is_row = isinstance(where, Traced) and where.ndim == 1
        is_listed = isinstance(where, tuple | list) and not isinstance(where, Coords)
        steps = list(where) if is_row or is_listed else []
        varies = any(isinstance(x, Traced) and x.is_index and x.has_many_values for x in steps)
        if not varies or len(steps) != self._grid.ndim:
            return super()._step(where)
        whole = [
            self._tracer.call(int, x) if isinstance(x, Traced) and x.is_index else operator.index(x)
            for x in steps
        ]
        return At(tuple(self._coords + whole))

    def _fetch(self, requests: list[Request]) -> Generator[Any, Any, list[Any]]:
        found, stop, tracer = [], [], self._tracer
        for field, address in requests:
            places, dtype, route = self._places(field), field._storage.part_dtype, None
            if isinstance(address, At):
                route = self._number(self._computed(field, address, tracer.active))
            elif address is not None:
                tracer.leave_merged_arm()  # the sites that skip it would send less
                route = self._number(_fixed(address))
            if route is not None:
                stop.append((route, field))
            refs = [tracer.graph.node("load", dtype, attr=(*place, route)) for place in places]
            found.append(from_elements(tracer, refs, field.shape, field.dtype))
        if stop:
            self._stop(False, stop)
        yield from ()
        return found

    def _store(self, field: Any, address: Address, value: Any, add: bool) -> None:
        graph, effects, active = self._tracer.graph, self._effects, self._tracer.active
        dtype, places = field._storage.part_dtype, self._places(field)
        refs = cast(value, field.dtype).parts(field.shape)
        reached = graph.both(self._tracer.path.reached, active)
        route = None if address is None else self._number(self._computed(field, address, reached))
        components = tuple(field._components.ravel().tolist())
        if components:
            effects.changes.append(
                Change(field._slot, components, tuple(refs), add, reached, route)
            )
        if route is not None:
            self._stop(True, [(route, field)])
        elif add:
            effects.adds += [(place, active, ref) for place, ref in zip(places, refs, strict=True)]
        else:
            for place, ref in zip(places, refs, strict=True):
                old = effects.writes.get(place, graph.node("load", dtype, attr=(*place, None)))
                effects.writes[place] = graph.select(dtype, active, ref, old)

    def _draw(self, normal: bool, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        tracer, graph, first = self._tracer, self._tracer.graph, self._tracer.path.draws
        *numbers, after = (
            graph.add(I64, first, graph.const(n, I64)) for n in range(math.prod(shape) + 1)
        )
        tracer.path.draws = graph.select(I64, tracer.active, after, first)

        def uniforms(half: int) -> Traced:
            refs = [graph.node("uniform", dtype, number, attr=half) for number in numbers]
            return from_elements(tracer, refs, shape, dtype)

        return random.box_muller(uniforms(0), uniforms(1)) if normal else uniforms(0)

    def _retry(self, trial: Callable[[], tuple[Any, Any]], limit: int) -> Any:
        return retry.trace_loop(self._tracer, trial, limit)

    def _work(self, flops: float) -> None:
        self._tracer.leave_merged_arm()
        if self._tracer.loops:
            raise Untraceable(
                "calls site.work in a trial", "Declare the mean work after site.retry."
            )
        self._effects.declared += flops

    def _stop(self, writes: bool, places: list[tuple[int, Any]]) -> None:
        values = tuple((route, field._nbytes) for route, field in places)
        named = places if self._grid._scope.world.size > 1 else []
        parts = tuple(Part(x._slot, tuple(x._components.ravel().tolist())) for _, x in named)
        self._effects.stops.append(Stop(writes, values, parts))

    def _number(self, route: Route) -> int:
        if route not in self._routes:
            self._routes.append(route)
        return self._routes.index(route)

    def _computed(self, field: Any, address: Any, condition: int) -> Computed:
        """The route to `address` where `condition` holds, and to nowhere at other sites."""
        graph, grid, index = self._tracer.graph, field.grid, 0
        coords = address.coords if isinstance(address, At) else ()
        for given, extent, wraps in zip(coords, grid.shape, grid._periodic, strict=False):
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
        return Computed(ref, field._slot, None if isinstance(address, At) else _fixed(address))

    def _places(self, field: Field) -> list[Place]:
        if not isinstance(field, TracedField):
            raise Untraceable("makes a field", "Make it before the sweep, and pass it in.")
        if field.dtype == np.float16:
            raise Untraceable("computes in float16", "Use 32-bit or 64-bit floats.")
        self._effects.memory_bytes += field._nbytes
        parts = field._storage.parts
        components = field._components.ravel().tolist()
        return [(field._slot, k * parts + part) for k in components for part in range(parts)]


def _fixed(address: tuple[int, ...] | Map) -> FixedRoute:
    if isinstance(address, Map) and not isinstance(address, TracedMap):
        raise Untraceable("makes a map", "Make it before the sweep, and pass it in.")
    return address._slot if isinstance(address, TracedMap) else address
