"""What can be told of a program without compiling or running it."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from canopy.ir import operations as ir
from canopy.ir.graph import Graph
from canopy.ir.loops import loops_among
from canopy.ir.operations import F32, F64, Load, Refined
from canopy.ir.program import Program

PER_SITE = 1  # the bit of a scope that says that a value differs between sites

OF_UNKNOWN_VALUE = (Load, ir.Fetch, ir.UnknownInput)  # in a prediction

_OF_THE_SITE = (Load, ir.Coordinate, ir.Position, ir.Draw)


class Analysis:
    """What a program's results need, and which numbers of which fields it reads and writes."""

    def __init__(self, program: Program) -> None:
        graph = program.graph
        self.program = program
        self.ops = [graph.ops[ref] for ref in graph.live(program.roots)]
        self.loads = loads_among(self.ops)
        self.fetched = sorted({op.slot for op in self.ops if type(op) is ir.Fetch})  # slots
        self.stores: dict[int, list[int]] = defaultdict(list)  # by slot
        for slot, number in program.stores:
            self.stores[slot].append(number)
        # A read that is never used counts in a schedule, but code need not follow its address.
        self.followed = sorted({address for _, address in self.loads if address is not None})
        self.varying_totals = [
            position
            for position, total in enumerate(program.totals)
            if total.how == "sum" or graph.value(total.ref) is None
        ]
        kinds = set(map(type, self.ops))
        self.needs_values = not kinds.isdisjoint(OF_UNKNOWN_VALUE)
        self.draws = ir.Draw in kinds
        types = [op.dtype for op in self.ops if type(op) is not Refined]
        self.needs_coordinates = bool(
            kinds & {ir.Coordinate, ir.Position, ir.Draw} or program.fails
        )
        self.singles, self.doubles = types.count(F32), types.count(F64)  # operations
        is_single = self.singles or any(field.dtype == F32 for field in program.fields)
        self.precision = F32 if is_single else F64

    def uncontested(self, reaches_sweep: Callable[[int], bool]) -> set[int]:
        """The slots of the stored fields in which no site loads a number that another stores.

        They may be written in place, but a program that fails must leave them as they were.
        `reaches_sweep` tells whether an address leads from a site of the sweep to such a site.
        """
        contested = {
            slot
            for (slot, address), numbers in self.loads.items()
            if address is not None
            and not set(numbers).isdisjoint(self.stores.get(slot, ()))
            and reaches_sweep(address)
        }
        return self.stores.keys() - contested

    def loads_only_own(self, slot: int) -> bool:
        """Whether a site loads from that field, and from no other site of it."""
        return [address for x, address in self.loads if x == slot] == [None]

    def stores_whole(self, slot: int) -> bool:
        """Whether a site stores all of its numbers in that field."""
        return len(self.stores[slot]) == len(self.program.fields[slot].outside)


def loads_among(ops: Iterable[ir.Operation]) -> dict[tuple[int, int | None], list[int]]:
    """The numbers that they load, by slot and address."""
    loads = defaultdict(list)
    for op in ops:
        if type(op) is Load:
            loads[op.slot, op.address].append(op.number)
    return loads


def scopes(graph: Graph, live: list[int]) -> dict[int, int]:
    """Each value's bits: `PER_SITE`, and bit `d` if it changes in the loop at depth `d`."""
    found = {0: 0}
    for ref in live:
        op = graph.ops[ref]
        scope = PER_SITE if type(op) in _OF_THE_SITE else 0
        for arg in op.args:
            scope |= found[abs(arg)]
        if type(op) is ir.Carried or type(op) is ir.Fetch:
            scope = within(len(op.nest))
        elif type(op) is ir.Loop:
            scope = within(len(op.nest) - 1)
        found[ref] = scope
    return found


def in_step(graph: Graph, live: list[int]) -> set[int]:
    """The values that are equal at all sites on one trip: loops' counters, and what they give."""
    found, loops = {0}, loops_among(graph, live)
    for ref in live:
        op = graph.ops[ref]
        if type(op) is ir.Carried:
            step = graph.ops[abs(loops[op.nest].nexts[op.position])]
            counts = op.dtype.kind == "i" and step.name == "add" and ref in step.args
            is_pure = counts and any(graph.value(x) is not None for x in step.args)
        else:
            is_pure = type(op) in (ir.Const, ir.Parameter, ir.Apply, ir.Select, ir.Cast, Refined)
        if is_pure and found.issuperset(map(abs, op.args)):
            found.add(ref)
    return found


def within(depth: int) -> int:
    """The scope of all that can be worked out inside so many loops."""
    return (2 << depth) - 1


def loop_depth(scope: int) -> int:
    return max(0, scope.bit_length() - 1)
