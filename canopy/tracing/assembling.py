"""Merge the paths of a trace into one program."""

import math
from typing import Any

import attrs
import numpy as np

from canopy.ir.builder import BOOL, FALSE, I64, TRUE
from canopy.ir.primitives import int_range
from canopy.ir.program import (
    Computed,
    FieldType,
    Itinerary,
    Leaf,
    Place,
    Program,
    Route,
    Send,
    Total,
)
from canopy.lattice.domain import Domain
from canopy.lattice.layout import lanes_for
from canopy.lattice.storage import Storage
from canopy.task import results
from canopy.task.sweep import Cost
from canopy.tracing.cost import mixes
from canopy.tracing.executor import Change, Effects
from canopy.tracing.refusal import Untraceable
from canopy.tracing.tracer import Path, Tracer
from canopy.tracing.values.lifting import cast, leaves, lift


class Assembler:
    def __init__(
        self, tracer: Tracer, explored: list[tuple[Path, Effects | None]], how: str
    ) -> None:
        """A path without effects is one that raises."""
        self._tracer, self._graph, self._how = tracer, tracer.graph, how
        self._paths = [path for path, _ in explored]
        self._effects = {
            n: effects for n, (_, effects) in enumerate(explored) if effects is not None
        }
        self._totals: list[Total] = []

    def program(self, storages: list[Storage], routes: list[Route], grid: Domain) -> Program:
        graph, effects = self._graph, self._effects
        fields = tuple(map(_field_type, storages))
        changes = (change for one in effects.values() for change in one.changes)
        scattered = sorted({change.slot for change in changes if change.route is not None})
        finals = {n: self._final_values(one, fields, scattered) for n, one in effects.items()}
        stores: dict[Place, int] = {}
        for place in sorted({place for final in finals.values() for place in final}):
            old = self._old(place, fields)
            merged = {n: final.get(place, old) for n, final in finals.items()}
            stores[place] = self._merge(merged, fields[place[0]].dtype)
        sends: list[Send] = []
        buffers = []
        for slot in scattered:
            refs = self._sends(slot, routes, grid.ndim, sends)
            stores |= {(len(fields), number): ref for number, ref in enumerate(refs)}
            buffers.append((slot, np.zeros(sends[-1].buffered.stop, storages[slot].dtype)))
            lanes = lanes_for(fields[slot].dtype.itemsize, grid.layout.lanes)
            fields += (FieldType(fields[slot].dtype, (0,) * len(refs), lanes),)
        returned = {n: one.returned for n, one in effects.items() if one.returned is not None}
        taken = {n: Itinerary(tuple(one.stops), one.declared) for n, one in effects.items()}
        itineraries = tuple(dict.fromkeys(taken.values()))
        chosen = {n: graph.const(itineraries.index(one), I64) for n, one in taken.items()}
        result = self._result(returned)
        returns = self._flag(dict.fromkeys(returned, TRUE))
        drew = self._flag({n: graph.cast(self._paths[n].draws, I64, BOOL) for n in effects})
        program = Program(
            graph=graph,
            fields=fields,
            routes=tuple(routes),
            stores=stores,
            totals=tuple(self._totals),
            result=result,
            returns=returns,
            drew=drew,
            fails=self._tracer.merge(self._paths, [path.fails for path in self._paths]),
            itineraries=itineraries,
            itinerary=self._merge(chosen, I64),
            cost=Cost(
                max(self._flops(n, finals[n], routes, scattered, fields) for n in effects),
                max(one.memory_bytes for one in effects.values()),
            ),
            sends=tuple(sends),
            buffers=tuple(buffers),
        )
        return attrs.evolve(program, cost=attrs.evolve(program.cost, mixes=mixes(program)))

    def _sends(self, slot: int, routes: list[Route], ndim: int, sends: list[Send]) -> list[int]:
        """Append the changes to one field to `sends`, and return the refs for its buffer."""
        distinct: dict[
            tuple[int, Change], None
        ] = {}  # paths that begin alike repeat the calls that they share
        for effects in self._effects.values():
            distinct |= dict.fromkeys(x for x in enumerate(effects.changes) if x[1].slot == slot)
        refs: list[int] = []
        start = 0
        for _, change in distinct:
            if change.route is None:
                here = self._graph.select(I64, change.reached, 0, self._graph.const(-1, I64))
                routes.append(Computed(here, slot, (0,) * ndim))
            route = len(routes) - 1 if change.route is None else change.route
            buffered = range(start, start + len(change.components))
            sends.append(Send(slot, change.components, route, change.add, buffered))
            refs += change.refs
            start = buffered.stop
        return refs

    def _merge(self, refs: dict[int, int], dtype: Any) -> int:
        return self._tracer.merge(
            self._paths, [refs.get(n) for n in range(len(self._paths))], dtype
        )

    def _old(self, place: Place, fields: tuple[FieldType, ...]) -> int:
        return self._graph.node("load", fields[place[0]].dtype, attr=(*place, None))

    def _final_values(
        self, effects: Effects, fields: tuple[FieldType, ...], scattered: list[int]
    ) -> dict[Place, int]:
        final = dict(effects.writes)
        for place, condition, value in effects.adds:
            dtype, before = fields[place[0]].dtype, final.get(place, self._old(place, fields))
            after = self._graph.add(dtype, before, value)
            final[place] = self._graph.select(dtype, condition, after, before)
        return {place: ref for place, ref in final.items() if place[0] not in scattered}

    def _flops(
        self,
        n: int,
        final: dict[Place, int],
        routes: list[Route],
        scattered: list[int],
        fields: tuple[FieldType, ...],
    ) -> int:
        effects = self._effects[n]
        returned = [ref for x in leaves(effects.returned) if x is not None for ref in x.parts()]
        decisions = [condition for condition, _ in self._paths[n].decisions]
        taken = (routes[route] for stop in effects.stops for route, _ in stop.values)
        addresses = [route.ref for route in taken if isinstance(route, Computed)]
        sent = [change for change in effects.changes if change.slot in scattered]
        adds = sum(len(x.refs) for x in sent if x.add and fields[x.slot].dtype.kind == "f")
        values = [*final.values(), *(ref for change in sent for ref in change.refs)]
        return adds + self._graph.flops([*values, *returned, *decisions, *addresses])

    def _total(self, refs: dict[int, int], default: int, dtype: Any, how: str) -> int:
        ref = self._merge({n: refs.get(n, default) for n in self._effects}, dtype)
        self._totals.append(Total(ref, dtype, how))
        return len(self._totals) - 1

    def _flag(self, conditions: dict[int, int]) -> int:
        flag = self._merge({n: conditions.get(n, FALSE) for n in self._effects}, BOOL)
        total = Total(self._graph.cast(flag, BOOL, I64), I64, "max")
        if total not in self._totals:
            self._totals.append(total)
        return self._totals.index(total)

    def _result(self, returned: dict[int, Any]) -> Any:
        if not returned:
            return None
        if len({results.form(value) for value in returned.values()}) > 1:
            raise Untraceable(
                "returns values of different forms on different paths", "Return one form, or None."
            )
        first = next(iter(returned.values()))
        if isinstance(first, tuple):
            columns = (
                {n: x[k] for n, x in returned.items() if x[k] is not None}
                for k in range(len(first))
            )
            return [self._result(column) for column in columns]
        wide = results.accumulator(np.result_type(*(x.dtype for x in returned.values())), self._how)
        widened = {n: cast(x, I64 if wide == BOOL else wide) for n, x in returned.items()}
        dtype, start = next(iter(widened.values())).part_dtype, len(self._totals)
        neutral = self._graph.const(identity(dtype, self._how), dtype)
        for refs in zip(*(array.parts() for array in widened.values()), strict=True):
            self._total(dict(zip(widened, refs, strict=True)), neutral, dtype, self._how)
        totals = range(start, len(self._totals))
        return Leaf(first.shape, wide, totals, self._flag(dict.fromkeys(returned, TRUE)))


def identity(dtype: np.dtype[Any], how: str) -> float:
    """The value that leaves a total as it is."""
    low, high = (-math.inf, math.inf) if dtype.kind == "f" else int_range(dtype)
    return {"sum": 0, "max": low, "min": high}[how]


def lifted_result(tracer: Tracer, returned: Any) -> Any:
    if isinstance(returned, tuple):
        return tuple(lifted_result(tracer, part) for part in returned)
    return None if returned is None else lift(tracer, returned, results.WHAT)


def _field_type(storage: Storage) -> FieldType:
    outside = tuple(storage.outside.view(storage.part_dtype).tolist())
    return FieldType(storage.part_dtype, outside, storage.lanes)
