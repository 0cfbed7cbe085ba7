"""A pass that makes sums of products into fused multiply-adds."""

from collections import Counter

import attrs

from canopy.ir import primitives
from canopy.ir.graph import Graph
from canopy.ir.operations import MultiplyAdd, Operation
from canopy.ir.program import Program

# These jump, or have an edge to their domain, so a last bit can change their result entirely.
_ABRUPT = {
    *primitives.COMPARISONS,
    *("floor", "ceil", "trunc", "rint", "copysign", "fmod", "atan2"),
    *("sqrt", "pow", "log", "log2", "log10", "log1p", "asin", "acos", "acosh", "atanh"),
}
_CHEAP = {"mul", "div", "abs", "hypot", "max", "min", "select", "cast"}
_REACH = 4  # in cheap steps; a run of sums is free
_TERM = 2  # further steps for a product in a sum, so that a chain of matrices stays fused


def fused(program: Program) -> Program:
    """Each sum takes in a product that nothing else uses. Every value keeps its ref."""
    graph, live = program.graph, program.graph.live(program.roots)
    uses = Counter(abs(arg) for ref in live for arg in graph.ops[ref].args)
    uses.update(map(abs, program.roots))
    delicate, ops = _before_abrupt_steps(graph, live), list(graph.ops)
    for ref in live:
        op = graph.ops[ref]
        if op.name == "add" and op.dtype.kind == "f" and ref not in delicate:
            for product, other in (op.args[::-1], op.args):
                if graph.ops[abs(product)].name == "mul" and uses[abs(product)] == 1:
                    a, b = graph.ops[abs(product)].args
                    ops[ref] = MultiplyAdd(op.dtype, (a if product > 0 else -a, b, other))
                    break
    return attrs.evolve(program, graph=Graph(ops))


def _before_abrupt_steps(graph: Graph, live: list[int]) -> set[int]:
    """The values that must round as NumPy's do: fused, `a * a - b * b` is not 0 where `a == b`."""
    steps_left: dict[int, int] = {}
    for ref in reversed(live):
        op = graph.ops[ref]
        for arg in map(abs, op.args):
            if _is_abrupt(op):
                left = _REACH
            elif ref in steps_left and op.name == "add":
                left = steps_left[ref] - _TERM * (graph.ops[arg].name == "mul")
            elif ref in steps_left and op.name in _CHEAP:
                left = steps_left[ref] - 1
            else:
                break
            if left > steps_left.get(arg, -1):
                steps_left[arg] = left
    return set(steps_left)


def _is_abrupt(op: Operation) -> bool:
    return op.name in _ABRUPT or (op.name == "cast" and op.dtype.kind != "f")
