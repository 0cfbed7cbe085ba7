"""A pass that calls the task's own function wherever a quick one's last bit could decide."""

import math

import attrs

from canopy.ir import primitives
from canopy.ir.graph import TRUE, Graph
from canopy.ir.operations import Call, Draw, Operation
from canopy.ir.program import Program
from canopy.ir.sensitivity import jumps, shortly_before

_FUNCTIONS = {*primitives.QUICK, *primitives.LIBM, "sqrt", "call"}


def exact_where_it_decides(program: Program) -> Program:
    """So `int(np.log(x) / np.log(2))` is NumPy's at a power of two. Every value keeps its ref.

    What depends on a random number meets no ties, and stays quick.
    """
    graph, ops = program.graph, list(program.graph.ops)
    live = graph.live(program.all_roots)
    if not any(ops[ref].name == "call" or ops[ref].name in primitives.QUICK for ref in live):
        return program
    textbook, random = graph.textbook(), _random(graph, live)
    results = attrs.evolve(program, fails=0).all_roots
    deciding = {ref for ref in textbook.live(results) if jumps(ops[ref])}
    deciding |= {ref for ref in textbook.live([program.fails]) if _tests_a_value(graph, ops[ref])}
    deciding |= {ref for ref in live if _changes_base(graph, ops[ref])}
    for ref in shortly_before(graph, live, deciding - random, _FUNCTIONS):
        op = ops[ref]
        if type(op) is Call:
            ops[ref] = op._replace(args=(TRUE, 0, *op.inputs))
        elif op.name in primitives.QUICK:
            ops[ref] = Call(op.dtype, (TRUE, 0, *op.args), primitives.NUMPY[op.name])
    return attrs.evolve(program, graph=Graph(ops))


def _random(graph: Graph, live: list[int]) -> set[int]:
    found: set[int] = set()
    for ref in live:
        op = graph.ops[ref]
        if type(op) is Draw or not found.isdisjoint(map(abs, op.args)):
            found.add(ref)
    return found


def _tests_a_value(graph: Graph, op: Operation) -> bool:
    """Unlike the checks for a zero, an infinity or a NaN, on which Python raises."""
    is_check = len(set(op.args)) < len(op.args) or {0, math.inf} & {*map(graph.value, op.args)}
    return jumps(op) and not is_check


def _changes_base(graph: Graph, op: Operation) -> bool:
    """A quotient of logarithms is often meant to be whole, if only in a later sweep."""

    def is_log(ref: int) -> bool:
        source = graph.ops[abs(ref)]
        return is_log(source.quick) if type(source) is Call else source.name == "log"

    if op.name != "div" or not is_log(op.args[0]):
        return False
    return is_log(op.args[1]) or graph.ops[abs(op.args[1])].name in ("const", "param")
