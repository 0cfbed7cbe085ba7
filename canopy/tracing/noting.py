"""What the calls on a site do in a task whose accesses fit no fixed pattern: they go to logs."""

import functools
import math
from collections import defaultdict
from collections.abc import Generator
from typing import Any, NamedTuple

import attrs

from canopy.ir.operations import F64, I64, Append, Fetch, Load, Position, Refs
from canopy.ir.program import Address, Change, Shift
from canopy.lattice.domain import Domain
from canopy.lattice.view import View
from canopy.task.demands import LOGGED, Access, Line
from canopy.task.executor import At, Destination, Request, checked_work
from canopy.task.writes import WRITE
from canopy.tracing.executor import (
    TracingExecutor,
    access_to,
    combined,
    differs_by_site,
    numbers_of,
)
from canopy.tracing.tracer import Key, Tracer
from canopy.tracing.values.lifting import cast, lift, plain
from canopy.tracing.values.stand_ins import TracedView

DECLARED = Key("declared", F64)
STORED = "stored"  # with a slot and a number, names the value that a site leaves in its own place


def entries(log: int | None) -> Key:
    return Key(("entries", log))


class Call(NamedTuple):
    """One kind of entry in the log of accesses."""

    writes: bool
    opens: bool  # whether it is the first of its `await`
    access: Access
    line: Line = ("", 0)  # which tells equal accesses apart


@attrs.define
class Notebook:
    """What the paths of a trace have in common. An entry's kind is a position in a list here."""

    calls: list[Call] = attrs.Factory(list)
    changes: dict[int, list[Change]] = attrs.Factory(lambda: defaultdict(list))  # by slot
    logged: set[int] = attrs.Factory(set)  # the slots whose changes the sites cannot simply store
    # By a value that is read, the entries that may bring it; by a change's entry, its values.
    replies: dict[int, set[int]] = attrs.Factory(lambda: defaultdict(set))
    sent: dict[int, Refs] = attrs.Factory(dict)
    combined: set[int] = attrs.Factory(set)  # slots, as is the next
    written_in_a_loop: set[int] = attrs.Factory(set)


class NotingExecutor(TracingExecutor):
    """Keeps all that a site does in the path's state, which loops carry.

    A change to the site itself is both stored and logged, as only later is it known which will do.
    """

    __slots__ = ("_notebook",)

    def __init__(
        self, tracer: Tracer, domain: Domain, addresses: list[Address], notebook: Notebook
    ) -> None:
        super().__init__(tracer, domain, addresses)
        self._notebook = notebook

    def fetch(self, requests: list[Request]) -> Generator[Any, Any, list[Any]]:
        found, opens = [], True
        for given, destination in requests:
            view = self._accessed(given, destination, changes=False)
            if destination is None:
                found.append(self._loaded(view, Load))
                continue
            address, target = self._reached(view, destination)
            load = functools.partial(Load, address=address)
            fetch = functools.partial(Fetch, args=(target,), nest=self._tracer.path.nest)
            found.append(self._loaded(view, fetch if address == LOGGED else load))
            entry, opens = self._note(Call(False, opens, access_to(view, address)), target), False
            for ref in found[-1].parts():
                self._notebook.replies[ref].add(entry)
        self._note_addresses(destination for _, destination in requests)
        yield from ()
        return found

    def store(self, view: View, destination: Destination, value: Any, verb: int) -> None:
        view, notebook = self._accessed(view, destination, changes=True), self._notebook
        numbers, refs = numbers_of(view), tuple(cast(value, view.dtype).parts(view.shape))
        if destination is None:
            address, target = self._number(Shift((0,) * self.domain.ndim)), 0
            self._store_here(view, numbers, refs, verb)
        else:
            address, target = self._reached(view, destination)
            notebook.sent[self._note(Call(True, True, access_to(view, address, verb)), target)] = (
                refs
            )
            notebook.logged.add(view.slot)
        if numbers:
            change = Change(numbers, verb, None if address == LOGGED else address)
            self._append(view.slot, _position(notebook.changes[view.slot], change), target, refs)
        self._note_addresses([destination])

    def work(self, flops: Any) -> None:
        tracer, graph = self._tracer, self._tracer.graph
        amount = cast(
            lift(tracer, flops if differs_by_site(flops) else checked_work(plain(flops))), F64
        ).ref
        tracer.require(graph.apply("le", F64, 0, amount))
        tracer.require(graph.apply("lt", F64, amount, graph.const(math.inf, F64)))
        before = tracer.path.recall(DECLARED)
        after = graph.add(F64, before, amount)
        tracer.path.state[DECLARED] = graph.select(F64, tracer.active, after, before)

    @property
    def _where(self) -> int:
        return self._tracer.graph.both(self._tracer.path.reached, self._tracer.active)

    def _reached(self, view: TracedView, destination: Any) -> tuple[int, int]:
        """The address, and the target that goes in an entry."""
        if isinstance(destination, At):
            return LOGGED, self._computed(view, destination, self._where).ref
        return self._number(self._fixed(destination)), 0

    def _store_here(self, view: TracedView, numbers: Refs, refs: Refs, verb: int) -> None:
        """In the order of the calls, which will do unless a write may follow an add."""
        tracer, notebook, dtype = self._tracer, self._notebook, view.storage.part_dtype
        if view.slot in (notebook.combined if verb == WRITE else notebook.written_in_a_loop):
            notebook.logged.add(view.slot)
        if verb != WRITE or tracer.path.nest:
            (notebook.written_in_a_loop if verb == WRITE else notebook.combined).add(view.slot)
        for number, ref in zip(numbers, refs, strict=True):
            start = tracer.graph.emit(Load(dtype, view.slot, number))
            old = tracer.path.recall(key := Key((STORED, view.slot, number), dtype, start))
            new = ref if verb == WRITE else combined(tracer.graph, dtype, verb, old, ref)
            tracer.path.state[key] = tracer.graph.select(dtype, tracer.active, new, old)

    def _note(self, call: Call, target: int) -> int:
        return self._append(
            None,
            _position(self._notebook.calls, call._replace(line=call.access.origin.line)),
            target,
            (),
        )

    def _append(self, log: int | None, kind: int, target: int, values: Refs) -> int:
        graph, path = self._tracer.graph, self._tracer.path
        args = path.recall(entries(log)), graph.emit(Position()), self._where, target, *values
        path.state[entries(log)] = entry = graph.emit(Append(args, log, kind, dtype=I64))
        return entry


def _position(kinds: list[Any], kind: Any) -> int:
    if kind not in kinds:
        kinds.append(kind)
    return kinds.index(kind)
