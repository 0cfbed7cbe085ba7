"""A pass that stops telling an infinity from a NaN where no finite result can come of it soon."""

import attrs

from canopy.ir.graph import Graph
from canopy.ir.operations import Refined
from canopy.ir.program import Program
from canopy.ir.sensitivity import jumps, shortly_before

_FINITE_AT_INFINITY = {"div", "pow", "exp", "exp2", "expm1", "tanh", "atan", "erf", "erfc"}
_FINITE_AT_INFINITY |= {"min", "max"}


def without_idle_infinities(program: Program) -> Program:
    """So a norm costs only its squares, and `1 / abs(z) ** 2` is still 0 after an overflow."""
    graph, ops = program.graph, list(program.graph.ops)
    live = graph.live(program.all_roots)
    guarded = [(ref, op) for ref in live if type(op := ops[ref]) is Refined and op.keeps_infinity]
    if not guarded:
        return program
    written = graph.textbook().live(program.all_roots)
    absorbing = {ref for ref in written if jumps(ops[ref]) or ops[ref].name in _FINITE_AT_INFINITY}
    needed = shortly_before(graph.textbook(), written, absorbing)
    for ref, op in guarded:
        if ref not in needed:
            ops[ref] = op._replace(args=(op.textbook,))
    return attrs.evolve(program, graph=Graph(ops))
