"""Cut a program where the fewest bytes pass from another site's values to the rest of it."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import NamedTuple

import attrs
import numpy as np

from canopy.ir.graph import Graph
from canopy.ir.operations import (
    BOOL,
    PURE,
    Array,
    Call,
    Load,
    Lookup,
    Operation,
    Pick,
    Refined,
    Routine,
    Select,
)
from canopy.ir.program import Computed, FieldType, Program
from canopy.ir.remote import homes

_WHOLE = (Array, Routine)  # these are arrays, and a cut is made of numbers
_PURE = (*PURE, Call, Lookup, Pick, *_WHOLE)
_UNCUT = 1 << 30  # the capacity of an edge that no cut may cross


class Remote:
    """The values of a program that need only parameters, and the loads at one address.

    The program must have been through its passes: a cut may not fall inside a fused operation.
    """

    def __init__(self, program: Program, roots: Iterable[int]) -> None:
        self._ops, addresses = program.graph.ops, range(len(program.addresses))
        self._home, self._used = homes(program.graph, [*roots], addresses, _PURE)
        self._names: dict[int, int] = {}  # equal for values that are worked out alike
        names: dict[Hashable, int] = {}
        for ref in self._home:
            self._names[ref] = names.setdefault(self._described(self._ops[ref]), len(names))

    def pieces(self, address: int, joined: Iterable[Collection[int]]) -> list[list[int]]:
        """An address's values, in sets that have nothing to do with each other.

        Each of `joined` has loads that stay together.
        """
        piece = {ref: [ref] for ref, home in self._home.items() if home == address}
        for refs in [*([ref, *self._arguments(ref)] for ref in piece), *filter(None, joined)]:
            largest, *others = sorted({id(piece[x]): piece[x] for x in refs}.values(), key=len)[
                ::-1
            ]
            for other in others:
                largest += other
                piece.update(dict.fromkeys(other, largest))
        return sorted(map(sorted, {id(x): x for x in piece.values()}.values()))

    def loads(self, address: int) -> dict[tuple[int, int], int]:
        """By slot and number."""
        ops = ((ref, self._ops[ref]) for ref, home in self._home.items() if home == address)
        return {(op.slot, op.number): ref for ref, op in ops if type(op) is Load}

    def narrowest(self, piece: list[int]) -> list[int]:
        """The values with the fewest bytes from which the rest can go on; of those, the earliest.

        That is a minimum cut, in which a value is an edge from vertex 2n to 2n + 1.
        """
        from scipy import sparse
        from scipy.sparse import csgraph

        vertex, source = {ref: 2 * n for n, ref in enumerate(piece)}, 2 * len(piece)
        edges: dict[tuple[int, int], int] = {}
        for ref, n in vertex.items():
            op = self._ops[ref]
            edges[n, n + 1] = _UNCUT if type(op) in _WHOLE else op.dtype.itemsize
            edges |= {(vertex[arg] + 1, n): _UNCUT for arg in self._arguments(ref)}
            edges |= {(source, n): _UNCUT} if type(op) is Load else {}
            edges |= {(n + 1, source + 1): _UNCUT} if ref in self._used else {}
        entries = np.array([*edges.values()], np.int32), np.array([*edges], np.int32).T
        capacity = sparse.csr_array(entries, shape=(source + 2,) * 2)
        left = capacity - csgraph.maximum_flow(capacity, source, source + 1).flow
        near = set(csgraph.breadth_first_order(left > 0, source)[0].tolist())
        cut = [ref for ref, n in vertex.items() if n in near and n + 1 not in near]
        return sorted(cut, key=self._names.__getitem__)

    def name(self, refs: Iterable[int]) -> tuple[int, ...]:
        """Equal for values that are the same function of a site, at whichever address."""
        return tuple(map(self._names.__getitem__, refs))

    def _arguments(self, ref: int) -> list[int]:
        return [arg for arg in map(abs, self._ops[ref].args) if arg in self._home]

    def _described(self, op: Operation) -> Hashable:
        if type(op) is Load:
            return op._replace(address=None)
        bare = op._replace(args=(), textbook=0) if type(op) is Refined else op._replace(args=())
        return bare, *((x < 0, self._names[abs(x)]) if abs(x) in self._home else x for x in op.args)


class Result(NamedTuple):
    """Where a value of a cut lies once it has been worked out: a number of one more field."""

    slot: int
    number: int


def owners_half(
    program: Program, fields: tuple[FieldType, ...], results: Mapping[int, Result]
) -> Program:
    """It stores these values, as a site would work them out if their address led to itself."""
    ops = [op._replace(address=None) if type(op) is Load else op for op in program.graph.ops]
    stores = {(slot, number): ref for ref, (slot, number) in results.items()}
    return Program(Graph(ops), fields, stores=stores, is_tuned=True)


class Side(NamedTuple):
    """An address, of which a kernel needs only the sites that are ghosts, or only the others."""

    address: int
    is_ghost: bool


def readers_half(
    program: Program, fields: tuple[FieldType, ...], results: Mapping[int, tuple[Result, int, int]]
) -> tuple[Program, list[Side]]:
    """It loads these values wherever their address leads to a site whose flag is set.

    Each comes with that address, and the slot of the field of flags. There are no updates. After
    the program's addresses it has one for each of the sides, so that no ghost's values are loaded
    in vain, and no held site's results.
    """
    ops: list[Operation] = []
    refs: list[int] = []
    flags: dict[tuple[int, int], int] = defaultdict(int)
    sides: dict[Side, int] = defaultdict(lambda: len(program.addresses) + len(sides))
    offloaded = set(program.graph.live([*results]))

    def emit(op: Operation) -> int:
        ops.append(op)
        return len(ops) - 1

    def new(ref: int) -> int:
        return refs[ref] if ref >= 0 else -refs[-ref]

    for ref, op in enumerate(program.graph.ops):
        op = op._replace(args=tuple(map(new, op.args)))
        if type(op) is Load and op.address is not None and ref in offloaded:
            op = op._replace(address=sides[Side(op.address, False)])
        value = emit(op._replace(textbook=op.args[0]) if type(op) is Refined else op)
        if ref in results:
            result, address, slot = results[ref]
            flag = flags[slot, address] = flags[slot, address] or emit(Load(BOOL, slot, 0, address))
            sent = emit(Load(op.dtype, *result, sides[Side(address, True)]))
            value = emit(Select(op.dtype, (flag, sent, value)))
        refs.append(value)
    addresses = [
        attrs.evolve(x, ref=new(x.ref)) if isinstance(x, Computed) else x for x in program.addresses
    ]
    return attrs.evolve(
        program,
        graph=Graph(ops),
        fields=fields,
        addresses=(*addresses, *(addresses[side.address] for side in sides)),
        stores={place: new(ref) for place, ref in program.stores.items()},
        totals=tuple(total._replace(ref=new(total.ref)) for total in program.totals),
        fails=new(program.fails),
    ), [*sides]
