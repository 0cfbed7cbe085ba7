"""What the calls on a site do while its task is traced: they add to the graph."""

import functools
import math
import operator
from collections.abc import Callable, Generator, Iterable
from typing import Any, NamedTuple

import attrs
import numpy as np

from canopy.ir.builder import Builder
from canopy.ir.graph import TRUE
from canopy.ir.operations import BOOL, I64, U64, Coordinate, Draw, DType, Load, Operation
from canopy.ir.program import Address, Computed, Place, Shift, Through
from canopy.lattice.domain import Domain
from canopy.lattice.geometry import MAX_SITES
from canopy.lattice.offset import Coords
from canopy.lattice.sets import SiteMap, Where
from canopy.lattice.view import View
from canopy.task import random
from canopy.task.demands import Access, Origin, Part, Step
from canopy.task.executor import At, Destination, Executor, Request, checked_work
from canopy.task.writes import ADD, MINIMUM, WRITE
from canopy.tracing.control import retry
from canopy.tracing.notices.rereads import Touch
from canopy.tracing.signals import Untraceable, user_line
from canopy.tracing.tracer import DRAWS, NOTED, UNROLLED, Tracer
from canopy.tracing.values.lifting import cast, from_elements, lift, plain
from canopy.tracing.values.stand_ins import TracedMap, TracedView
from canopy.tracing.values.symbolic import Symbolic
from canopy.tracing.values.traced import Traced
from canopy.tracing.values.uniform import Uniform


class Change(NamedTuple):
    """One call of `site.write`, `site.add` or their like."""

    slot: int
    numbers: tuple[int, ...]
    values: tuple[int, ...]
    verb: int
    reached: int  # true at the sites that make the call
    address: int | None  # None for the site itself


@attrs.define
class Effects:
    """What one path does to fields and to the schedule."""

    writes: dict[Place, int] = attrs.Factory(dict)
    adds: list[tuple[Place, int, int, int]] = attrs.Factory(list)  # place, verb, where, value
    changes: list[Change] = attrs.Factory(list)  # all of them, in order
    steps: list[Step] = attrs.Factory(list)
    declared: float = 0.0
    returned: Any = None
    ends_at: str = ""  # the place of its `return`


class TracingExecutor(Executor):
    """Stands for every site at once, on one path through the task. It gathers their `effects`."""

    __slots__ = ("_addresses", "_tracer", "effects")

    def __init__(self, tracer: Tracer, domain: Domain, addresses: list[Address]) -> None:
        refs = [tracer.graph.emit(Coordinate(*axis)) for axis in enumerate(domain.shape)]
        super().__init__(domain, Coords(Traced(tracer, ref, I64, weak=True) for ref in refs))
        self._tracer, self._addresses, self.effects = tracer, addresses, Effects()

    @property
    def index(self) -> Any:  # type: ignore[override]
        index: Any = 0
        for x, extent in zip(self.coords, self.domain.shape, strict=True):
            index = index * extent + x
        return index

    def array(self, value: Any, what: str) -> Traced:
        return lift(self._tracer, value, what)

    def stack(self, parts: list[Any]) -> Traced:
        return lift(self._tracer, parts)

    def step(self, where: Any) -> Destination:
        """An offset that is computed from a site's values leads to a computed position."""
        is_row = isinstance(where, Symbolic) and where.ndim == 1
        is_listed = isinstance(where, tuple | list) and not isinstance(where, Coords)
        steps = list(where) if is_row or is_listed else []
        varies = any(isinstance(x, Traced) and x.is_index and x.has_many_values for x in steps)
        if len(steps) != self.domain.ndim:
            return super().step(where)
        if not varies:
            return self._given(steps) if _are_parameters(steps) else super().step(where)
        whole = [
            self._tracer.call(int, x) if isinstance(x, Traced) and x.is_index else operator.index(x)
            for x in steps
        ]
        self._tracer.progress.offsets += 1
        return At(tuple(self.coords + whole))

    def fetch(self, requests: list[Request]) -> Generator[Any, Any, list[Any]]:
        self._outside_loops()
        found, accesses, tracer = [], [], self._tracer
        for given, destination in requests:
            view, address = self._accessed(given, destination, changes=False), None
            if isinstance(destination, At):
                # The fields of a grid share the address of one place, as they do an offset's.
                slot = tracer.first_slots.setdefault(view.domain, view.slot)
                computed = self._computed(view, destination, tracer.active)
                address = self._number(attrs.evolve(computed, slot=slot))
                accesses.append(access_to(view, address))
            elif destination is not None:
                if UNROLLED in tracer.forked:
                    tracer.leave_merged_arm()
                # All sites load it, but only those in this arm ask for it.
                address = asked = self._number(self._fixed(destination))
                if tracer.active != TRUE:
                    asked = self._number(self._computed(view, destination, tracer.active))
                accesses.append(access_to(view, asked))
            found.append(self._loaded(view, functools.partial(Load, address=address)))
        if accesses:
            self.effects.steps.append(Step(False, tuple(accesses)))
        self._note_addresses(destination for _, destination in requests)
        yield from ()
        return found

    def store(self, view: View, destination: Destination, value: Any, verb: int) -> None:
        self._outside_loops()
        self._note_addresses([destination])
        graph, effects, active = self._tracer.graph, self.effects, self._tracer.active
        view, dtype = self._accessed(view, destination, changes=True), view.storage.part_dtype
        numbers, refs = numbers_of(view), tuple(cast(value, view.dtype).parts(view.shape))
        reached, address = graph.both(self._tracer.path.reached, active), None
        if destination is not None:
            address = self._number(self._computed(view, destination, reached))
            effects.steps.append(Step(True, (access_to(view, address, verb),)))
        if numbers:
            effects.changes.append(Change(view.slot, numbers, refs, verb, reached, address))
        for number, ref in zip(numbers, refs, strict=True) if address is None else ():
            place = view.slot, number
            if verb != WRITE:
                effects.adds.append((place, verb, active, ref))
            else:
                old = effects.writes.get(place, graph.emit(Load(dtype, *place)))
                effects.writes[place] = graph.select(dtype, active, ref, old)

    def draw(self, normal: bool, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        tracer, graph, first = self._tracer, self._tracer.graph, self._tracer.path.recall(DRAWS)
        *numbers, after = (
            graph.add(I64, first, graph.const(n, I64)) for n in range(math.prod(shape) + 1)
        )
        tracer.path.state[DRAWS] = graph.select(I64, tracer.active, after, first)

        def uniforms(half: int) -> Traced:
            refs = [graph.emit(Draw(dtype, (number,), half)) for number in numbers]
            return from_elements(tracer, refs, shape, dtype)

        return random.box_muller(uniforms(0), uniforms(1)) if normal else uniforms(0)

    def retry(self, trial: Callable[[], tuple[Any, Any]], limit: int) -> Any:
        return retry.trace_loop(self._tracer, trial, limit)

    def work(self, flops: Any) -> None:
        tracer, varies = self._tracer, differs_by_site(flops)
        if UNROLLED in tracer.forked and not varies:
            tracer.leave_merged_arm()
        if tracer.keeps_loops and (varies or tracer.path.arms or tracer.path.nest):
            tracer.insist_on_paths(NOTED)
        if not varies:  # or else this is a sketch, and the actors add up what is declared
            self.effects.declared += checked_work(plain(flops))

    def _outside_loops(self) -> None:
        if self._tracer.path.nest:
            self._tracer.insist_on_paths(NOTED)

    def _note_addresses(self, destinations: Iterable[Destination]) -> None:
        if any(isinstance(x, At) for x in destinations):
            self._tracer.note_address()

    def _loaded(self, view: TracedView, load: Callable[..., Operation]) -> Traced:
        """`load` takes the type, the slot and the number."""
        dtype, emit = view.storage.part_dtype, self._tracer.graph.emit
        refs = [emit(load(dtype, slot=view.slot, number=n)) for n in numbers_of(view)]
        return from_elements(self._tracer, refs, view.shape, view.dtype)

    def _given(self, parts: list[Any]) -> Destination:
        """An offset that the trace need not know, unless it is too long for 64 bits."""
        guards, steps, names = self._tracer.guards, [], []
        for part in parts:
            is_given = isinstance(part, Uniform)
            steps.append(operator.index(part.value if is_given else part))
            name = part.name if is_given else repr(steps[-1])
            names.append(f"int({name})" if is_given and part.kind is not int else name)
        if max(map(abs, steps)) > MAX_SITES:
            return super().step(parts)
        for name in (name for name in names if not name.lstrip("-").isdigit()):
            guards.check(f"{-MAX_SITES} <= {name} <= {MAX_SITES}")
        given = self._tracer.offsets.give(tuple(steps), guards.let(f"({', '.join(names)},)"))
        return given if any(given) else None

    def _fixed(self, where: Where) -> Shift | Through:
        if isinstance(where, TracedMap):
            return Through(where.slot)
        if isinstance(where, SiteMap):
            raise Untraceable("makes a map", "Make it before the sweep, and pass it in.")
        return self._tracer.offsets.use(where)

    def _number(self, address: Address) -> int:
        if address not in self._addresses:
            self._addresses.append(address)
        return self._addresses.index(address)

    def _computed(self, view: TracedView, destination: Where | At, condition: int) -> Computed:
        """The address of `destination` where `condition` holds, and of no site elsewhere."""
        tracer, graph, geometry, index = self._tracer, self._tracer.graph, view.domain.geometry, 0
        for axis, given in enumerate(destination.coords if isinstance(destination, At) else ()):
            x, extent = lift(tracer, given), geometry.shape[axis]
            x = cast(x, U64 if x.dtype == U64 else I64)
            low, high = graph.bounds(x.ref, x.dtype)
            # Unsigned, a coordinate below 0 lies past the other edge, which spares a comparison.
            is_sure = 0 <= low <= high < extent
            inside = lift(tracer, is_sure or geometry.inside(axis, cast(x, U64))).ref
            if inside == TRUE and not is_sure:
                x = lift(tracer, geometry.wrapped(axis, x))
            condition = graph.both(condition, inside)
            index = graph.add(
                I64, graph.mul(I64, index, graph.const(extent, I64)), cast(x, I64).ref
            )
        ref = graph.select(I64, condition, index, graph.const(-1, I64))
        return Computed(
            ref, view.slot, None if isinstance(destination, At) else self._fixed(destination)
        )

    def _accessed(self, view: View, destination: Destination, changes: bool) -> TracedView:
        if not isinstance(view, TracedView):
            raise Untraceable("makes a field", "Make it before the sweep, and pass it in.")
        if view.dtype == np.float16:
            raise Untraceable("computes in float16", "Use 32-bit or 64-bit floats.")
        self._tracer.path.memory_bytes += view.nbytes
        self._tracer.precisions.add(view.storage.part_dtype)
        self._tracer.path.touches.append(self._touch(view, destination, changes))
        return view

    def _touch(self, view: TracedView, destination: Destination, changes: bool) -> Touch:
        tracer, fixed, at = self._tracer, None, tuple[int, ...]()
        if isinstance(destination, At):
            at = tuple(lift(tracer, x).ref for x in destination.coords)
            if view.domain is self.domain and at == tuple(lift(tracer, x).ref for x in self.coords):
                at = ()
        elif destination is not None:
            fixed = self._fixed(destination)
        place = view.slot, frozenset(numbers_of(view)), fixed, at
        return Touch(changes, *place, (tracer.active,), (tracer.path.reached,), user_line())


def combined(graph: Builder, dtype: DType, verb: int, old: int, value: int) -> int:
    """What an add, a minimum or a maximum leaves in place of `old`."""
    if verb == ADD:
        return graph.add(dtype, old, value)
    names = ("and", "or") if dtype == BOOL else ("min", "max")
    return graph.apply(names[verb != MINIMUM], dtype, old, value)


def differs_by_site(value: Any) -> bool:
    """Whether it is a real number that does."""
    is_real = isinstance(value, Traced) and not value.shape and value.dtype.kind != "c"
    return is_real and not value.is_constant()


def numbers_of(view: View) -> tuple[int, ...]:
    parts = view.storage.parts
    return tuple(k * parts + n for k in view.components.ravel().tolist() for n in range(parts))


def access_to(view: TracedView, address: int, verb: int = WRITE) -> Access:
    part = Part(view.slot, tuple(view.components.ravel().tolist()))
    return Access(address, view.nbytes, part, verb=verb, origin=Origin(user_line()))


def _are_parameters(steps: list[Any]) -> bool:
    """Whether some are integers that the host knows, and the rest are fixed ones."""
    given = [x for x in steps if isinstance(x, Uniform)]
    are_whole = all(x.is_known and not x.is_array and x.dtype.kind in "iu" for x in given)
    return (
        bool(given) and are_whole and all(isinstance(x, Uniform | int | np.integer) for x in steps)
    )
