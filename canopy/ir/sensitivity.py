"""Find the values whose last bit matters, because a step soon after them makes much of it."""

from collections.abc import Container

from canopy.ir import primitives
from canopy.ir.graph import Graph
from canopy.ir.loops import loops_among, passed_on
from canopy.ir.operations import Operation

_JUMPS = {*primitives.COMPARISONS, "floor", "ceil", "trunc", "rint", "fmod"}
_CHEAP = {"mul", "div", "abs", "hypot", "max", "min", "select", "cast"}
_REACH = 4  # in cheap steps; a run of sums is free
_TERM = 2  # further steps for a product in a sum, so that a chain of matrices is out of reach


def jumps(op: Operation) -> bool:
    """Whether it compares, or rounds to a whole number."""
    return op.name in _JUMPS or (op.name == "cast" and op.dtype.kind != "f")


def shortly_before(
    graph: Graph, live: list[int], abrupt: Container[int], through: Container[str] = ()
) -> set[int]:
    """The values from which a few cheap steps, or those named in `through`, reach one `abrupt`."""
    steps_left: dict[int, int] = {}
    loops = {nest: x for nest, x in loops_among(graph, live).items() if x.limit is None}
    while True:
        before = dict(steps_left)
        for ref in reversed(live):
            op = graph.ops[ref]
            passed = passed_on(graph, op, loops)
            for arg in map(abs, passed or op.args):
                if ref in abrupt:
                    left = _REACH
                elif ref not in steps_left:
                    break
                elif passed or op.name in ("add", "refined"):
                    is_term = op.name == "add" and graph.ops[arg].name == "mul"
                    left = steps_left[ref] - _TERM * is_term
                elif op.name in _CHEAP or op.name in through:
                    left = steps_left[ref] - 1
                else:
                    break
                if left > steps_left.get(arg, -1):
                    steps_left[arg] = left
        if not loops or steps_left == before:  # a loop leads back to later values
            return set(steps_left)
