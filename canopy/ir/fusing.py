"""Choose the sums that become fused multiply-adds."""

from collections import Counter

from canopy.ir import primitives
from canopy.ir.builder import Graph, Node

# These jump, or have an edge to their domain, so a last bit can change their result entirely.
_ABRUPT = {
    *primitives.COMPARISONS,
    *("floor", "ceil", "trunc", "rint", "copysign", "fmod", "atan2"),
    *("sqrt", "pow", "log", "log2", "log10", "log1p", "asin", "acos", "acosh", "atanh"),
}
_CHEAP = {"mul", "div", "abs", "hypot", "max", "min", "select", "cast"}
_REACH = 4  # in cheap steps; a run of sums is free
_TERM = 2  # further steps for a product in a sum, so that a chain of matrices stays fused


def fused_products(graph: Graph, live: list[int], roots: list[int]) -> dict[int, int]:
    """The sums to fuse, each with a product that nothing else uses."""
    uses = Counter(abs(arg) for ref in live for arg in graph.nodes[ref].args)
    uses.update(map(abs, roots))
    delicate = _before_abrupt_steps(graph, live)
    fused = {}
    for ref in live:
        node = graph.nodes[ref]
        if node.op == "add" and node.dtype.kind == "f" and ref not in delicate:
            products = [
                x for x in map(abs, node.args) if graph.nodes[x].op == "mul" and uses[x] == 1
            ]
            if products:
                fused[ref] = products[-1]
    return fused


def _before_abrupt_steps(graph: Graph, live: list[int]) -> set[int]:
    """The nodes that must round as NumPy's do: fused, `a * a - b * b` is not 0 where `a == b`."""
    steps_left: dict[int, int] = {}
    for ref in reversed(live):
        node = graph.nodes[ref]
        for arg in map(abs, node.args):
            if _is_abrupt(node):
                left = _REACH
            elif ref in steps_left and node.op == "add":
                left = steps_left[ref] - _TERM * (graph.nodes[arg].op == "mul")
            elif ref in steps_left and node.op in _CHEAP:
                left = steps_left[ref] - 1
            else:
                break
            if left > steps_left.get(arg, -1):
                steps_left[arg] = left
    return set(steps_left)


def _is_abrupt(node: Node) -> bool:
    return node.op in _ABRUPT or (node.op == "cast" and node.dtype.kind != "f")
