"""Merge the paths of a trace into one."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from canopy.ir import loops
from canopy.ir.graph import FALSE, TRUE, Graph
from canopy.ir.operations import BOOL, F64, I64, Load
from canopy.ir.primitives import identity
from canopy.ir.program import (
    Address,
    Computed,
    FieldType,
    Place,
    Program,
    Result,
    Returned,
    Shift,
    Total,
    Update,
)
from canopy.lattice.storage import Storage
from canopy.task import results
from canopy.task.demands import Cost, Pattern
from canopy.task.writes import ADD
from canopy.tracing.cost import flops_of, mixes, on_dearest_paths
from canopy.tracing.dependences import Dependences
from canopy.tracing.executor import Change, Effects, combined
from canopy.tracing.rules.python_numbers import EXACT_IN_A_FLOAT, fits_a_float
from canopy.tracing.signals import Untraceable
from canopy.tracing.trace import Trace
from canopy.tracing.tracer import DRAWS, Path, Tracer
from canopy.tracing.values.lifting import cast, leaves, lift
from canopy.tracing.values.mixed import cases_of
from canopy.tracing.values.traced import Traced


class Assembler:
    """Where the paths differ, each result becomes a choice by the conditions that parted them."""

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

    def trace(self, storages: list[Storage], addresses: list[Address], ndim: int) -> Trace:
        graph, effects = self._graph, self._effects
        fields = tuple(map(field_type, storages))
        changes = (change for one in effects.values() for change in one.changes)
        updated = sorted({change.slot for change in changes if change.address is not None})
        finals = {n: self._final_values(one, fields, updated) for n, one in effects.items()}
        stores = self._stores(finals, fields)
        updates = [x for slot in updated for x in self._updates(slot, addresses, ndim)]
        computes_offsets = bool(self._tracer.progress.offsets)
        dependences = Dependences(graph, fields, addresses, self._paths, effects, computes_offsets)
        followed = {n: Pattern(dependences.steps(n), one.declared) for n, one in effects.items()}
        patterns = tuple(dict.fromkeys(followed.values()))
        chosen = {n: graph.const(patterns.index(one), I64) for n, one in followed.items()}
        program = attrs.evolve(self._program(fields, addresses, stores), updates=tuple(updates))
        choice, textbook = self._merge(chosen, I64), self._as_counted().textbook()
        flops = max(self._flops(n, finals[n], program, textbook, updated) for n in effects)
        pruned = loops.pruned(program.graph, [*program.all_roots, choice])
        program = attrs.evolve(program, graph=pruned)
        mix = mixes(attrs.evolve(program, graph=pruned.textbook()))
        cost = Cost(flops, self._memory_bytes(), mix, computes_offsets)
        return Trace(program, cost, patterns, choice)

    def _stores(
        self, finals: dict[int, dict[Place, int]], fields: tuple[FieldType, ...]
    ) -> dict[Place, int]:
        stores: dict[Place, int] = {}
        for place in sorted({place for final in finals.values() for place in final}):
            old = self._old(place, fields)
            merged = {n: final.get(place, old) for n, final in finals.items()}
            stores[place] = self._merge(merged, fields[place[0]].dtype)
        return stores

    def _program(
        self, fields: tuple[FieldType, ...], addresses: list[Address], stores: dict[Place, int]
    ) -> Program:
        """With the results, but with no changes to other sites yet."""
        graph, effects = self._graph, self._effects
        returned = {n: one.returned for n, one in effects.items() if one.returned is not None}
        result = self._result(returned)
        returns = self._flag(dict.fromkeys(returned, TRUE))
        drew = self._flag({n: graph.cast(self._paths[n].recall(DRAWS), I64, BOOL) for n in effects})
        return Program(
            graph=Graph(graph.ops),
            fields=fields,
            addresses=tuple(addresses),
            stores=stores,
            totals=tuple(self._totals),
            result=result,
            returns=returns,
            drew=drew,
            folds_zeros=not graph.strict,
            fails=self._tracer.merge(self._paths, [path.fails for path in self._paths]),
        )

    def _as_counted(self) -> Graph:
        return on_dearest_paths(self._graph, self._tracer.trip_paths)

    def _memory_bytes(self) -> int:
        return max(self._paths[n].memory_bytes for n in self._effects)

    def _own_roots(self, n: int) -> list[int]:
        """What path `n` has to work out, besides what it reads and changes."""
        returned = (x for x in leaves(self._effects[n].returned) if x is not None)
        decisions = [condition for condition, _ in self._paths[n].decisions]
        return [*(ref for x in returned for ref in x.parts()), *decisions, *self._paths[n].escaped]

    def _updates(self, slot: int, addresses: list[Address], ndim: int) -> Iterator[Update]:
        """All changes to one field. Those at the site itself get an address too."""
        distinct: dict[tuple[int, Change], None] = {}  # paths that begin alike share their calls
        for effects in self._effects.values():
            distinct |= dict.fromkeys(x for x in enumerate(effects.changes) if x[1].slot == slot)
        for _, change in distinct:
            if change.address is None:
                here = self._graph.select(I64, change.reached, 0, self._graph.const(-1, I64))
                addresses.append(Computed(here, slot, Shift((0,) * ndim)))
            address = len(addresses) - 1 if change.address is None else change.address
            yield Update(slot, change.numbers, change.values, address, change.verb)

    def _merge(self, refs: dict[int, int], dtype: Any) -> int:
        return self._tracer.merge(
            self._paths, [refs.get(n) for n in range(len(self._paths))], dtype
        )

    def _old(self, place: Place, fields: tuple[FieldType, ...]) -> int:
        return self._graph.emit(Load(fields[place[0]].dtype, *place))

    def _final_values(
        self, effects: Effects, fields: tuple[FieldType, ...], updated: list[int]
    ) -> dict[Place, int]:
        final = dict(effects.writes)
        for place, verb, condition, value in effects.adds:
            dtype, before = fields[place[0]].dtype, final.get(place, self._old(place, fields))
            after = combined(self._graph, dtype, verb, before, value)
            final[place] = self._graph.select(dtype, condition, after, before)
        return {place: ref for place, ref in final.items() if place[0] not in updated}

    def _flops(
        self, n: int, final: dict[Place, int], program: Program, textbook: Graph, updated: list[int]
    ) -> int:
        """Those of path `n` alone."""
        effects = self._effects[n]
        used = (program.addresses[x.address] for step in effects.steps for x in step.accesses)
        addresses = [address.ref for address in used if isinstance(address, Computed)]
        sent = [change for change in effects.changes if change.slot in updated]
        floats = (x for x in sent if program.fields[x.slot].dtype.kind == "f")
        adds = sum(len(x.values) for x in floats if x.verb == ADD)
        values = [*final.values(), *(ref for change in sent for ref in change.values)]
        return adds + flops_of(textbook, [*values, *addresses, *self._own_roots(n)])[()]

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

    def _result(self, returned: dict[int, Any]) -> Result:
        if not returned:
            return None
        forms = {results.form(value): self._effects[n].ends_at for n, value in returned.items()}
        if len(forms) > 1:
            what = f"may return values of different forms, {' or '.join(forms)}"
            raise Untraceable(what, "Return one form, or None.", [*forms.values()][-1])
        first = next(iter(returned.values()))
        if isinstance(first, tuple):
            columns = (
                {n: x[k] for n, x in returned.items() if x[k] is not None}
                for k in range(len(first))
            )
            return [self._result(column) for column in columns]
        wide = results.accumulator(np.result_type(*(x.dtype for x in returned.values())), self._how)
        if wide.kind == "f" and self._tracer.powers:
            self._note_powers(returned)
        for n, value in returned.items() if wide.kind in "fc" else ():
            self._paths[n].fails = self._graph.either(self._paths[n].fails, _loses_digits(value))
        widened = {n: cast(x, I64 if wide == BOOL else wide) for n, x in returned.items()}
        dtype, start = next(iter(widened.values())).part_dtype, len(self._totals)
        neutral = self._graph.const(identity(dtype, self._how), dtype)
        for refs in zip(*(array.parts() for array in widened.values()), strict=True):
            self._total(dict(zip(widened, refs, strict=True)), neutral, dtype, self._how)
        totals = range(start, len(self._totals))
        return Returned(first.shape, wide, totals, self._flag(dict.fromkeys(returned, TRUE)))

    def _note_powers(self, returned: dict[int, Traced]) -> None:
        """Those whose exponent's sign helps to decide whether a site gives an int or a float."""
        cases = [case for value in returned.values() for case in cases_of(value, TRUE)]
        if any(x.dtype.kind != "f" for _, x in cases):
            roots = [holds for holds, _ in cases] + [self._paths[n].reached for n in returned]
            for ref in self._graph.live(roots):
                self._tracer.returned_powers |= self._tracer.powers.get(ref, set())


def _loses_digits(value: Traced) -> int:
    """Where it is an int that a float cannot hold. If no site gives a float, none may be lost."""
    graph, lost = value.graph, FALSE
    for holds, x in cases_of(value, TRUE):
        if x.dtype.kind in "iu" and not x.shape and not fits_a_float(x):
            is_long = lift(x.tracer, abs(cast(x, F64)) >= EXACT_IN_A_FLOAT).ref
            lost = graph.either(lost, graph.both(holds, is_long))
    return lost


def lifted_result(tracer: Tracer, returned: Any) -> Any:
    if isinstance(returned, tuple):
        return tuple(lifted_result(tracer, part) for part in returned)
    return None if returned is None else lift(tracer, returned, results.WHAT)


def field_type(storage: Storage) -> FieldType:
    outside = tuple(storage.outside.view(storage.part_dtype).tolist())
    return FieldType(storage.part_dtype, outside, storage.parts)
