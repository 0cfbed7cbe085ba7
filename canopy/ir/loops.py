"""What the values of a graph's loops depend on, and a pass that drops those that nothing needs."""

from collections.abc import Iterable, Mapping

from canopy.ir.builder import Builder
from canopy.ir.graph import FALSE, Graph
from canopy.ir.operations import BOOL, Carried, Fetch, Loop, Nest, Operation, Outcome, Refined, Refs

LONGEST_LIMIT = 1 << 24  # of a loop that need not be open to Ctrl-C

_STOP = "stop"


def stop(graph: Builder, fails: int) -> int:
    """`fails`, as a reason to end a loop. That is no part of the task's own work."""
    return fails and graph.emit(Refined(BOOL, (fails,), FALSE, name=_STOP))


def without_stops(graph: Graph) -> Graph:
    """For a sweep that is known not to fail."""
    return Graph([op._replace(args=(FALSE,)) if op.name == _STOP else op for op in graph.ops])


def loops_among(graph: Graph, refs: Iterable[int]) -> dict[Nest, Loop]:
    return {op.nest: op for op in map(graph.ops.__getitem__, refs) if type(op) is Loop}


def needed(graph: Graph, roots: Iterable[int], loops: Mapping[Nest, Loop]) -> set[int]:
    """As `Graph.live`, but of what the `loops` carry it takes only what is used."""
    found: set[int] = set()
    stack = [*roots]
    while stack:
        if (ref := abs(stack.pop())) and ref not in found:
            found.add(ref)
            op = graph.ops[ref]
            stack += op.args[:2] if type(op) is Loop else op.args
            if (carried := _carried_by(graph, op)) is not None:
                loop, position = loops[carried[0]], carried[1]
                stack += loop.starts[position], loop.nexts[position], loop.enters, loop.again
    return found


def passed_on(graph: Graph, op: Operation, loops: Mapping[Nest, Loop]) -> Refs:
    """The values that it may be, if it is one that any of these `loops` carries."""
    if (carried := _carried_by(graph, op)) is None or carried[0] not in loops:
        return ()
    loop, position = loops[carried[0]], carried[1]
    return loop.starts[position], loop.nexts[position]


def pruned(graph: Graph, roots: Iterable[int]) -> Graph:
    """Loops carry 0 in place of what the `roots` do not need. Every value keeps its ref."""
    roots = list(roots)
    if not any(type(op) is Loop for op in graph.ops):
        return graph
    live, ops = graph.live(roots), list(graph.ops)
    used = {_carried_by(graph, ops[x]) for x in needed(graph, roots, loops_among(graph, live))}
    for ref in live:
        if type(op := ops[ref]) is Loop:
            kept = (x * ((op.nest, n // 2) in used) for n, x in enumerate(op.args[2:]))
            ops[ref] = op._replace(args=(*op.args[:2], *kept))
    return Graph(ops)


def nests(graph: Graph, live: list[int]) -> dict[int, Nest]:
    """For each value, the loops in which it is worked out."""
    found: dict[int, Nest] = {0: ()}
    for ref in live:
        op = graph.ops[ref]
        if type(op) is Loop:
            found[ref] = op.nest[:-1]
        elif type(op) is Carried or type(op) is Fetch:
            found[ref] = op.nest
        else:
            found[ref] = max((found[abs(arg)] for arg in op.args), key=len, default=())
    return found


def _carried_by(graph: Graph, op: Operation) -> tuple[Nest, int] | None:
    if type(op) is Outcome and type(loop := graph.ops[op.args[0]]) is Loop:
        return loop.nest, op.position
    return (op.nest, op.position) if type(op) is Carried else None
