"""A pass that makes sums of products into fused multiply-adds."""

from collections import Counter

import attrs

from canopy.ir.graph import Graph
from canopy.ir.loops import loops_among, needed, without_stops
from canopy.ir.operations import Append, Carried, Fetch, MultiplyAdd
from canopy.ir.program import Program
from canopy.ir.sensitivity import jumps, shortly_before

# Besides the jumps: these have a cut or an edge to their domain, or magnify a large angle's error.
_ABRUPT = {
    *("copysign", "atan2", "sin", "cos", "tan", "call"),
    *("sqrt", "pow", "log", "log2", "log10", "log1p", "asin", "acos", "acosh", "atanh"),
}


def fused(program: Program) -> Program:
    """Each sum takes in a product that nothing else uses. Every value keeps its ref.

    A loop's running sum does not: each trip would wait for the last one's product.
    """
    graph, live = program.graph, program.graph.live(program.all_roots)
    uses = Counter(abs(arg) for ref in live for arg in graph.ops[ref].args)
    uses.update(map(abs, program.all_roots))
    delicate, ops = delicate_values(program, live), list(graph.ops)
    for ref in live:
        op = graph.ops[ref]
        if op.name == "add" and op.dtype.kind == "f" and ref not in delicate:
            for product, other in (op.args[::-1], op.args):
                if (
                    graph.ops[abs(product)].name == "mul"
                    and uses[abs(product)] == 1
                    and type(graph.ops[abs(other)]) is not Carried
                ):
                    a, b = graph.ops[abs(product)].args
                    ops[ref] = MultiplyAdd(op.dtype, (a if product > 0 else -a, b, other))
                    break
    return attrs.evolve(program, graph=Graph(ops))


def delicate_values(program: Program, live: list[int]) -> set[int]:
    """The values that must round as NumPy's do: fused, `a * a - b * b` is not 0 where `a == b`."""
    graph = program.graph
    abrupt = {ref for ref in live if jumps(graph.ops[ref]) or graph.ops[ref].name in _ABRUPT}
    close = shortly_before(graph, live, abrupt)
    return close | _inside_refinements(program, live) | _steering(program, live)


def _steering(program: Program, live: list[int]) -> set[int]:
    """What decides an address, or when a loop ends. There, any last bit may grow to count."""
    graph, loops = program.graph, loops_among(program.graph, live)
    roots = [loop.again for loop in loops.values() if loop.trips is None] + program.address_refs
    for op in map(graph.ops.__getitem__, live):
        roots += (
            op.args if type(op) is Fetch else (op.where, op.target) if type(op) is Append else ()
        )
    return needed(without_stops(graph), roots, loops) if roots else set()


def _inside_refinements(program: Program, live: list[int]) -> set[int]:
    return {*live} - {*program.graph.textbook().live(program.all_roots)}
