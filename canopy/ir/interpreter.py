"""Run a program with NumPy, on plain arrays. It states what a back end has to compute."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.ir import operations as ir
from canopy.ir import primitives, routines
from canopy.ir.analysis import PER_SITE, scopes, within
from canopy.ir.operations import BOOL, I64, U64, DType
from canopy.ir.program import Address, Computed, Log, Program, Shift, Through, fixed_part
from canopy.lattice.box import Ints
from canopy.lattice.geometry import Geometry
from canopy.task import random, results
from canopy.task.writes import WRITE, combine, settled


class State(NamedTuple):
    """All that a sweep starts from. Sites are C-order indices."""

    geometry: Geometry
    sites: Ints  # those of the sweep, in rising order
    fields: Sequence[NDArray[Any]]  # each is `[site, number]`
    maps: Sequence[Ints] = ()  # by site
    scalars: Sequence[Any] = ()
    tables: Sequence[NDArray[Any]] = ()
    seed: int = 0
    epoch: int = 0


class Effects(NamedTuple):
    """All that a sweep gives. If it has `failed` at some sites, the rest means nothing."""

    fields: list[NDArray[Any]]
    totals: list[Any]
    failed: Ints


def interpret(program: Program, state: State) -> Effects:
    """It changes nothing that it is given. Two values for one place raise `Clash`."""
    with np.errstate(all="ignore"):
        run, fields = _Run(program, state), [field.copy() for field in state.fields]
        failed = state.sites[run.value(program.fails, BOOL)]
        for (slot, number), ref in program.stores.items():
            fields[slot][state.sites, number] = run.value(ref, fields[slot].dtype)
        for slot in {update.slot for update in program.updates if not failed.size}:
            run.update(slot, fields[slot])
        for log in () if failed.size else program.logs:
            run.replay(log, fields[log.slot])
        totals = [
            results.UFUNCS[how].reduce(
                run.value(ref, dtype), initial=primitives.identity(dtype, how)
            )
            for ref, dtype, how in program.totals
        ]
    return Effects(fields, totals, failed)


def _apply(flat: NDArray[Any], sites: Ints, places: Ints, values: Any, verbs: Ints) -> None:
    writes = verbs == WRITE
    last = settled(places[writes], values[writes], sites[writes])
    flat[places[writes][last]] = values[writes][last]
    combine(flat, places[~writes], values[~writes], verbs[~writes])


def _called(op: ir.Call, inputs: list[NDArray[Any]]) -> Any:
    if op.part is not None:
        numbers = np.column_stack(inputs).view(op.dtype.char.upper())
        result = op.function(*numbers.T)
        return result.imag if op.part else result.real
    if isinstance(op.function, np.ufunc):
        return op.function(*inputs)

    def as_in_c(*numbers: Any) -> Any:
        try:
            return op.function(*numbers)
        except (ValueError, OverflowError):
            return primitives.NUMPY[op.function.__name__](*numbers)

    return np.array(list(map(as_in_c, *inputs)))


class _Run:
    """The values of a program's graph. Each is an array over the sites of the sweep."""

    def __init__(self, program: Program, state: State) -> None:
        self._program, self._graph, self._state = program, program.graph, state
        self._coords = np.unravel_index(state.sites, state.geometry.shape)
        self._active = np.ones(len(state.sites), bool)
        self._values: dict[int, Any] = {}
        self._carried: dict[ir.Nest, list[Any]] = {}
        self._entries: dict[int | None, list[tuple[Any, ...]]] = defaultdict(list)  # by log
        self._outcomes: dict[int, list[Any]] = {}  # by loop
        roots = [*program.all_roots]
        self._scope = scopes(self._graph, self._graph.live(roots))
        self._evaluate(roots, PER_SITE)

    def value(self, ref: int, dtype: DType) -> NDArray[Any]:
        if self._graph.size(ref):
            return np.asarray(self._values[ref])  # as `[site, position]`
        value = np.broadcast_to(
            self._values[abs(ref)] if ref else dtype.type(0), self._active.shape
        )
        return -value if ref < 0 else value

    def update(self, slot: int, field: NDArray[Any]) -> None:
        """Apply the writes and then the adds, by site and then by call."""
        columns = [
            (self._reached(self._program.addresses[x.address]), number, ref, x.verb)
            for x in self._program.updates
            if x.slot == slot
            for number, ref in zip(x.numbers, x.values, strict=True)
        ]
        targets, numbers, refs, verbs = zip(*columns, strict=True)
        reached = np.column_stack(targets)
        site, column = np.nonzero(reached >= 0)
        places = reached[site, column] * field.shape[1] + np.array(numbers)[column]
        values = np.column_stack([self.value(ref, field.dtype) for ref in refs])[site, column]
        _apply(field.reshape(-1), self._state.sites[site], places, values, np.array(verbs)[column])

    def replay(self, log: Log, field: NDArray[Any]) -> None:
        rows = []
        for site, _, kind, target, *values in sorted(self._entries[log.slot]):
            numbers, verb, address = log.kinds[kind]
            fixed = None if address is None else fixed_part(self._program.addresses[address])
            target = self._reached(fixed)[site] if fixed and target >= 0 else target
            for number, value in zip(numbers, values, strict=True) if target >= 0 else ():
                rows.append((site, target * field.shape[1] + number, value, verb))
        if rows:
            site, *others = map(np.array, zip(*rows, strict=True))
            _apply(field.reshape(-1), self._state.sites[site], *others)

    def _evaluate(self, roots: Iterable[int], scope: int) -> None:
        for ref in self._graph.live(roots, known=self._values):
            if not self._scope[ref] & ~scope and ref not in self._values:
                op = self._graph.ops[ref]
                self._values[ref] = np.asarray(self._compute(ref, op)).astype(op.dtype)

    def _compute(self, ref: int, op: ir.Operation) -> Any:
        state, value = self._state, self.value
        match op:
            case ir.Const():
                return op.dtype.type(op.value)
            case ir.Apply():
                return primitives.NUMPY[op.name](*(value(x, op.operands) for x in op.args))
            case ir.MultiplyAdd():
                a, b, c = (value(x, op.dtype) for x in op.args)
                return a * b + c
            case ir.Select():
                return np.where(*map(value, op.args, (BOOL, op.dtype, op.dtype)))
            case ir.Call():
                called = _called(op, [value(x, op.dtype) for x in op.inputs])
                return np.where(value(op.where, BOOL), called, value(op.quick, op.dtype))
            case ir.Refined():
                return value(op.args[0], op.dtype)
            case ir.Cast():
                return value(op.args[0], op.source)
            case ir.Coordinate():
                return self._coords[op.axis]
            case ir.Parameter():
                return state.scalars[op.slot]
            case ir.Lookup():
                numbers = state.tables[op.slot].reshape(-1).view(op.dtype)
                return numbers[value(op.args[0], I64) * op.parts + op.part]
            case ir.Load(address=None):
                return state.fields[op.slot][state.sites, op.number]
            case ir.Load(address=int(address)):
                return self._load(op, self._reached(self._program.addresses[address]))
            case ir.Fetch():
                return self._load(op, value(op.args[0], I64))
            case ir.Position():
                return state.sites
            case ir.Append():
                return self._append(op)
            case ir.Draw():
                draws = value(op.args[0], I64).astype(U64)
                words = random.block(state.seed, state.epoch, state.sites.astype(U64), draws)
                return random.uniform(words, op.half, op.dtype)
            case ir.Array():
                return np.column_stack([value(x, op.dtype) for x in op.args])
            case ir.Routine():
                return routines.evaluate(op, [self._values[x] for x in op.args])
            case ir.Put():
                array, position, where, new = map(value, op.args, (op.dtype, I64, BOOL, op.dtype))
                is_meant = (np.arange(op.size) == position[:, None]) & where[:, None]
                return np.where(is_meant, new[:, None], array)
            case ir.Pick():
                return self._values[op.args[0]][np.arange(len(state.sites)), value(op.args[1], I64)]
            case ir.Loop():
                return self._loop(ref, op)
            case ir.Carried():
                return self._carried[op.nest][op.position]
            case ir.Outcome():
                return self._outcomes[op.args[0]][op.position]
        raise ValueError(f"t{ref} has no value outside a prediction")

    def _reached(self, address: Address) -> Ints:
        match address:
            case Shift(steps):
                return self._state.geometry.indices_at(tuple(map(np.add, self._coords, steps)))
            case Through(slot):
                return self._state.maps[slot][self._state.sites]
            case Computed(ref, _, along):
                index = self.value(ref, I64)
                return index if along is None else np.where(index >= 0, self._reached(along), -1)

    def _load(self, op: ir.Load | ir.Fetch, sites: Ints) -> Any:
        outside = op.dtype.type(self._program.fields[op.slot].outside[op.number])
        return np.where(sites >= 0, self._state.fields[op.slot][sites, op.number], outside)

    def _append(self, op: ir.Append) -> Any:
        before, where = self.value(op.before, I64), self.value(op.where, BOOL)
        dtype = I64 if op.log is None else self._program.fields[op.log].dtype
        columns = [self.value(op.target, I64), *(self.value(x, dtype) for x in op.values)]
        for site in np.flatnonzero(where & self._active):
            entry = site, before[site], op.kind, *(column[site] for column in columns)
            self._entries[op.log].append(entry)
        return before + where

    def _loop(self, ref: int, loop: ir.Loop) -> Any:
        body, depth = (loop.again, *loop.nexts), len(loop.nest)
        self._evaluate(body, within(depth - 1))
        outer_values, outer_active = self._values, self._active
        running = outer_active & self.value(loop.enters, BOOL)
        carried = list(map(self.value, loop.starts, loop.types))
        for _ in itertools.count() if loop.limit is None else range(loop.limit):
            if not running.any():
                break
            self._values, self._active = dict(outer_values), running
            self._carried[loop.nest] = carried
            self._evaluate(body, within(depth))
            new = map(self.value, loop.nexts, loop.types)
            carried = [np.where(running, x.T, y.T).T for x, y in zip(new, carried, strict=True)]
            running = running & self.value(loop.again, BOOL)
        self._values, self._active, self._outcomes[ref] = outer_values, outer_active, carried
        return running
