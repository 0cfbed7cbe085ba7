"""Find what a loop's body changes, and carry that from trip to trip."""

import functools
import operator
import types
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from canopy.ir.graph import TRUE
from canopy.tracing.control.forms import Fixed, Form, can_vary
from canopy.tracing.control.merging import Unbound
from canopy.tracing.control.region import Region
from canopy.tracing.control.snapshot import Snapshot
from canopy.tracing.control.templates import UNMERGED
from canopy.tracing.signals import CannotMerge, Signal, Untraceable
from canopy.tracing.tracer import Path, Tracer
from canopy.tracing.values import arrays
from canopy.tracing.values.lifting import from_elements, leaves
from canopy.tracing.values.mixed import cases_of
from canopy.tracing.values.traced import Traced


@attrs.define(eq=False)
class _Cell:
    """A variable, or an item of a container that was there before the loop."""

    what: str
    get: Callable[[], Any]
    put: Callable[[Any], Any]
    start: Any
    form: Form | None  # None once its values have turned out too unlike
    refs: list[int] = attrs.Factory(list)
    is_shared: bool = False  # whether an array in it may be held by something else too


class Trip(NamedTuple):
    """What one path through the body leaves."""

    values: list[Any]  # in the cells
    refs: list[list[int]]  # their refs at that time, if their forms hold them
    contents: list[list[int]]  # of the arrays that were there before the loop
    holders: Counter[int]  # of each array's memory


class Carrier:
    """The variables, containers and arrays that a loop can reach.

    It takes none to change, until a trip has shown otherwise. The body is then traced again.
    What it cannot carry is `Unbound`; and an array that is carried is a copy, which may not be
    changed if it is shared. Either gets the loop `peeled`: its first trip is then traced apart,
    and `earlier` has what was there before that.
    """

    def __init__(
        self,
        tracer: Tracer,
        names: list[str],
        variables: dict[str, Any],
        peeled: Hashable,
        earlier: Snapshot | None,
    ) -> None:
        self._tracer, self._peeled = tracer, peeled
        self._before = {name: x for name, x in variables.items() if not name.startswith(UNMERGED)}
        self._snapshot = Snapshot([*self._before.values(), tracer.context], with_elements=True)
        self.values = {name: self._before.get(name, self._unbound(f"`{name}`")) for name in names}
        self._watched = set(names)
        self._sizes = _sizes(self._before)
        self._cells = [self._item(f"`{name}`", self.values, name) for name in names]
        self._cells += self._contained()
        reached = {id(x): x for x in self._snapshot.reached(Traced) if x.is_array}.values()
        self._arrays = [x for x in reached if x.refs.flags.writeable]
        self._contents = [x.parts() for x in self._arrays]
        self._carried: dict[int, list[int]] = {}  # the refs of the arrays that change in place
        self._whole: set[int] = set()  # those of them that stay in memory
        holders = _holders(self._snapshot)
        for cell in self._cells:
            cell.is_shared = any(
                earlier is None or earlier.holds(x.memory) or _is_shared(x, holders)
                for x in _arrays_in(cell.start)
            )

    def begin(self, region: Region) -> None:
        """Before the body is traced, once more."""
        for cell in self._cells:
            starts = cell.form.refs(self._tracer, cell.start) if cell.form else []
            cell.refs = [region.carry(*start) for start in starts]
        for n in self._carried:
            array, parts = self._arrays[n], self._contents[n]
            refs = arrays.stored(array, parts) if n in self._whole else parts
            self._carried[n] = [region.carry(array.part_dtype, x) for x in refs]

    def enter(self, ref_of: Callable[[int], int] = int) -> None:
        """Put in place what a trip finds; or, by the outcomes, what the loop leaves."""
        for n, refs in self._carried.items():
            found = list(map(ref_of, refs))
            self._fill(n, arrays.parts_of(self._arrays[n], found) if n in self._whole else found)
        for cell in self._cells:
            if cell.form is None:
                cell.put(self._unbound(cell.what, cell.start))
            else:
                on_array = functools.partial(self._mark, cell)
                cell.put(cell.form.value(self._tracer, map(ref_of, cell.refs), on_array))

    def leave(self, variables: dict[str, Any]) -> Trip:
        """After a trip. All is then as it was before the loop."""
        self.values |= {name: variables.get(name, self._unbound(name)) for name in self.values}
        others = [name for name in self._before if name not in self._watched]
        try:
            values = [cell.get() for cell in self._cells]
        except (LookupError, ValueError):
            raise self._cannot_carry() from None
        holders = _holders(Snapshot([*values, *map(self._before.get, others)], with_elements=False))
        refs = list(map(self._refs_of, self._cells, values))
        trip = Trip(values, refs, [x.parts() for x in self._arrays], holders)
        for n, contents in enumerate(self._contents):
            if trip.contents[n] != contents:
                self._fill(n, contents)
        for cell in self._cells:
            cell.put(cell.start)
        is_rebound = any(variables.get(name) is not self._before[name] for name in others)
        if is_rebound or self._snapshot.changed():
            raise self._cannot_carry()
        return trip

    def has_learned(self, trips: list[Trip]) -> bool:
        """Whether these trips have changed anything in a way that was not foreseen."""
        known = self._knowledge()
        for values, _, contents, holders in trips:
            changed = (n for n, x in enumerate(contents) if x != self._contents[n])
            self._carried = {n: list[int]() for n in changed} | self._carried
            self._whole |= {
                n for n in self._carried if arrays.is_changing(self._arrays[n], contents[n])
            }
            for cell, value in zip(self._cells, values, strict=True):
                cell.form = cell.form and cell.form.widened(self._tracer, value)
                if cell.form is not None and not isinstance(cell.form, Fixed):
                    self._note_sharing(cell, _arrays_in(value), holders)
        return known != self._knowledge()

    def close(self, region: Region, paths: list[Path], trips: list[Trip | None]) -> None:
        """Tell the region what these trips leave, once there is nothing more to learn from them."""
        for n, cell in enumerate(self._cells):
            for k, carried in enumerate(cell.refs):
                region.leave(carried, paths, [x and x.refs[n][k] for x in trips])
        for n, refs in self._carried.items():
            lasts: list[list[int] | None] = [x and x.contents[n] for x in trips]
            if n in self._whole:
                lasts = [self._in_memory(n, paths, lasts)] * len(paths)
            for k, carried in enumerate(refs):
                region.leave(carried, paths, _column(lasts, k))

    def _in_memory(self, n: int, paths: list[Path], contents: list[list[int] | None]) -> list[int]:
        """One array out of each path's own."""
        array = self._arrays[n]
        each = (_column(contents, k) for k in range(len(self._contents[n])))
        merged = [self._tracer.merge(paths, refs, array.part_dtype) for refs in each]
        return arrays.stored(array, merged)

    def _cannot_carry(self) -> Untraceable:
        loop = "a loop that is long, or whose length differs from site to site"
        resized = [name for name, _ in _sizes(self._before).items() - self._sizes.items()]
        for name, value in () if resized else self._before.items():
            if Snapshot([value], with_elements=False).reached(Iterator):
                return Untraceable(
                    f"keeps an iterator in `{name}` during {loop}",
                    "Make a list of its items before the loop.",
                )
        changes = f"the length of `{min(resized)}`" if resized else "a list, dict, set or object"
        return Untraceable(
            f"changes {changes} in {loop}", "Fill an array of a fixed size, made with np.zeros."
        )

    def _knowledge(self) -> list[Any]:
        entangled = [x.is_own for x in self._arrays]
        return [
            len(self._carried),
            len(self._whole),
            entangled,
            *((x.form, x.is_shared) for x in self._cells),
        ]

    def _refs_of(self, cell: _Cell, value: Any) -> list[int]:
        if cell.form is None or cell.form.widened(self._tracer, value) is not cell.form:
            return []
        return [ref for _, ref in cell.form.refs(self._tracer, value)]

    def _note_sharing(self, cell: _Cell, held: list[Traced], holders: Counter[int]) -> None:
        old = [x for x in held if self._snapshot.holds(x.memory)]
        cell.is_shared |= bool(old) or any(_is_shared(x, holders) for x in held)
        for array in (*old, *_arrays_in(cell.start)) if cell.is_shared else ():
            array.entangle(self._peeled)

    def _mark(self, cell: _Cell, array: Traced, is_unordered: bool) -> None:
        if cell.is_shared:
            array.entangle(self._peeled)
        if is_unordered:
            array.let_order_depend_on(self._peeled)

    def _fill(self, n: int, refs: list[int]) -> None:
        array = self._arrays[n]
        np.copyto(array.refs, from_elements(self._tracer, refs, array.shape, array.dtype).refs)

    def _contained(self) -> Iterator[_Cell]:
        reached = self._snapshot.reached((list, dict, types.FunctionType))
        for holder in {id(x): x for x in reached}.values():
            if type(holder) in (list, dict):
                keys = range(len(holder)) if type(holder) is list else list(holder)
                yield from (self._item(f"the item {key!r}", holder, key) for key in keys)
            elif isinstance(holder, types.FunctionType):
                closure = zip(holder.__code__.co_freevars, holder.__closure__ or (), strict=True)
                for name, cell in ((name, x) for name, x in closure if x != types.CellType()):
                    self._watched.add(name)
                    get, put = (
                        functools.partial(f, cell, "cell_contents") for f in (getattr, setattr)
                    )
                    yield _Cell(f"`{name}`", get, put, start := cell.cell_contents, Fixed(start))

    def _item(self, what: str, holder: Any, key: Any) -> _Cell:
        get, put = (functools.partial(f, holder, key) for f in (operator.getitem, operator.setitem))
        start = holder[key]
        return _Cell(what, get, put, start, None if isinstance(start, Unbound) else Fixed(start))

    def _unbound(self, what: str, start: Any = None) -> Unbound:
        def signal() -> Signal:
            if self._peeled not in self._tracer.forked:
                return CannotMerge(self._peeled)
            if not (isinstance(start, Unbound) or can_vary(start)):
                return Untraceable(
                    f"uses {what}, which gets a new list, dict or object on a trip of a loop",
                    "Keep it a number, an array, or a tuple of those, such as a NamedTuple.",
                )
            return Untraceable(
                f"uses {what}, whose shape or kind changes from trip to trip of a loop",
                "Set it before the loop, and keep it a number, an array of one shape and type, "
                "or a tuple of those.",
            )

        return Unbound(signal)


def _column(rows: list[list[int] | None], k: int) -> list[int | None]:
    return [None if row is None else row[k] for row in rows]


def _arrays_in(value: Any) -> list[Traced]:
    values = (x for x in leaves(value if isinstance(value, tuple) else ()) if isinstance(x, Traced))
    found = [value] if isinstance(value, Traced) else list(values)
    return [case for x in found for _, case in cases_of(x, TRUE) if case.is_array]


def _sizes(variables: dict[str, Any]) -> dict[str, int]:
    return {name: len(x) for name, x in variables.items() if type(x) in (list, dict, set)}


def _holders(snapshot: Snapshot) -> Counter[int]:
    return Counter(id(x.memory) for x in snapshot.reached(Traced))


def _is_shared(array: Traced, holders: Counter[int]) -> bool:
    return holders[id(array.memory)] > 1 or not array.is_own
