"""Merge the paths of a trace whose accesses and work are noted as it runs."""

from collections import Counter
from typing import Any

import attrs

from canopy.base.hardware import Mix
from canopy.ir import loops
from canopy.ir.graph import Graph
from canopy.ir.operations import Append, Nest
from canopy.ir.program import Address, Log, Program, Shift
from canopy.lattice.storage import Storage
from canopy.task.demands import LOGGED, Access, Cost, Pattern, Step, sends_address
from canopy.task.writes import ADD
from canopy.tracing.assembling import Assembler, field_type
from canopy.tracing.control.trips import TRIPS
from canopy.tracing.cost import Weights, flops_of, mixes, mixes_by_nest
from canopy.tracing.noting import DECLARED, STORED, Notebook, entries
from canopy.tracing.trace import Notes, Trace
from canopy.tracing.tracer import Key, Path


class NotesAssembler(Assembler):
    """All that the paths have done is in their states, and in their `notebook`."""

    def __init__(self, notebook: Notebook, *others: Any) -> None:
        super().__init__(*others)
        self._notebook = notebook

    def trace(self, storages: list[Storage], addresses: list[Address], ndim: int) -> Trace:
        notebook, fields = self._notebook, tuple(map(field_type, storages))
        finals = {n: self._stored(self._paths[n]) for n in self._effects}
        logs = tuple(
            Log(slot, count, tuple(notebook.changes[slot]))
            for slot in sorted(notebook.logged)
            if (count := self._final(entries(slot)))
        )
        program = self._program(fields, addresses, self._stores(finals, fields))
        counted = sorted(
            {key.name[1] for n in self._effects for key in _named(self._paths[n], TRIPS)}
        )
        trips = tuple(self._final(Key((TRIPS, nest))) for nest in counted)
        notes = Notes(self._final(entries(None)), self._final(DECLARED), trips)
        program = attrs.evolve(program, logs=logs)
        graph = loops.pruned(program.graph, roots := [*program.roots, *notes.roots])
        program = attrs.evolve(program, graph=graph)
        cost = self._cost(program, finals, counted, graph.live(roots))
        graph, pattern = self._with_kinds(program, notes, cost.computes_offsets)
        return Trace(attrs.evolve(program, graph=graph), cost, (pattern,), 0, notes)

    def _final(self, key: Key) -> int:
        return self._merge({n: self._paths[n].recall(key) for n in self._effects}, key.dtype)

    def _stored(self, path: Path) -> dict[Any, int]:
        places = {key.name[1:]: path.state[key] for key in _named(path, STORED)}
        return {
            place: ref for place, ref in places.items() if place[0] not in self._notebook.logged
        }

    def _cost(
        self, program: Program, finals: dict[int, Any], counted: list[Nest], live: list[int]
    ) -> Cost:
        """Outside the loops it is that of the dearest path. What is declared is no part of it."""
        graph, flops = self._as_counted(), Counter[Nest]()
        for n, final in finals.items():
            path = self._paths[n]
            keys = *(entries(log.slot) for log in program.logs), entries(None), *_named(path, TRIPS)
            roots = [*final.values(), *map(path.recall, keys), *self._own_roots(n)]
            own = attrs.evolve(program, graph=loops.pruned(graph, roots))
            flops |= flops_of(graph.textbook(), roots) + _logged_adds(own, own.graph.live(roots))
        weights, nbytes = Weights(program.graph, live), Counter[Nest]({(): self._memory_bytes()})
        for nest in weights.loops:
            home, times = weights[nest]
            nbytes[home] += times * self._tracer.trip_bytes[nest]
        written = attrs.evolve(program, graph=loops.pruned(graph.textbook(), program.roots))
        mix = mixes_by_nest(written)
        each = tuple(Cost(flops[x], nbytes[x], (mix.get(x, Mix()),) * 2) for x in counted)
        computes_offsets = bool(self._tracer.progress.offsets)
        return Cost(flops[()], nbytes[()], mixes(written), computes_offsets, loops=each)

    def _with_kinds(
        self, program: Program, notes: Notes, computes_offsets: bool
    ) -> tuple[Graph, Pattern]:
        """Each `Append` of an access gets a kind of its own, with the replies that it needs."""
        graph, notebook, ops = (
            loops.without_stops(program.graph),
            self._notebook,
            [*program.graph.ops],
        )
        live = graph.live([*program.roots, notes.entries])
        inner, nests = loops.loops_among(graph, live), loops.nests(graph, live)
        noted = {x: op for x in live if type(op := ops[x]) is Append and op.log is None}
        kinds, steps = {ref: kind for kind, ref in enumerate(noted)}, list[Step]()
        for ref, op in noted.items():
            writes, opens, access, _ = notebook.calls[op.kind]
            around = (inner[nests[ref][: depth + 1]] for depth in range(len(nests[ref])))
            roots = [op.where, op.target, *notebook.sent.get(ref, ())]
            roots += [x for loop in around for x in (loop.enters, loop.again)]
            read = (notebook.replies.get(x, ()) for x in loops.needed(graph, roots, inner))
            after = tuple(sorted({kinds[x] for entries in read for x in entries if x in kinds}))
            access = _marked(program, access, computes_offsets)._replace(after=after)
            earlier = () if opens else steps.pop().accesses
            steps.append(Step(writes, (*earlier, access)))
            ops[ref] = op._replace(kind=kinds[ref])
        return Graph(ops), Pattern(tuple(steps), 0.0)


def _named(path: Path, first: str) -> list[Any]:
    return [key for key in path.state if isinstance(key.name, tuple) and key.name[0] == first]


def _marked(program: Program, access: Access, computes_offsets: bool) -> Access:
    is_at = access.address == LOGGED
    is_offset = not is_at and type(program.addresses[access.address]) is Shift
    return access._replace(sends_address=sends_address(is_at, is_offset, computes_offsets))


def _logged_adds(program: Program, live: list[int]) -> Counter[Nest]:
    """The owners' additions, which are in no graph."""
    graph, adds = program.graph, Counter[Nest]()
    kinds = {x.slot: x.kinds for x in program.logs if program.fields[x.slot].dtype.kind == "f"}
    weights, nests = Weights(graph, live), loops.nests(graph, live)
    for ref in live:
        op = graph.ops[ref]
        if type(op) is Append and op.log in kinds and kinds[op.log][op.kind].verb == ADD:
            home, times = weights[nests[ref]]
            adds[home] += times * len(op.values)
    return adds
