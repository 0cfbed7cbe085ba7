"""A pass that works out only once what another site's values give twice, but for the sign.

The four rows of a spin projector are two such pairs, so a task need not say that to be cut there.
"""

import attrs

from canopy.ir.graph import Graph
from canopy.ir.operations import Load, Operation
from canopy.ir.program import Program

_BLIND_TO_SIGNED_ZEROS = "add", "mul", "select", "refined"


def without_twins(program: Program) -> Program:
    """`b - a` becomes `-(a - b)`, where all that can tell is the sign of a zero that comes out."""
    graph, live = program.graph, program.graph.live(program.all_roots)
    ops = graph.ops
    if not (program.folds_zeros and any(_is_remote(ops[ref]) for ref in live)):
        return program
    seeing = (ops[ref] for ref in live if ops[ref].name not in _BLIND_TO_SIGNED_ZEROS)
    seen = set(graph.live(arg for op in seeing for arg in op.args))
    homes: dict[int, frozenset[int | None]] = {0: frozenset()}
    ops, same, known = list(ops), dict[int, int](), dict[Operation, int]()
    for ref in live:
        op = ops[ref]
        own = [op.address] if type(op) is Load else []
        homes[ref] = frozenset(own).union(*(homes[abs(arg)] for arg in op.args))
        if not same.keys().isdisjoint(map(abs, op.args)):
            args = (same.get(x, x) if x > 0 else -same.get(-x, -x) for x in op.args)
            op = ops[ref] = op._replace(args=tuple(args))
        is_far = len(homes[ref]) == 1 and None not in homes[ref]
        if is_far and op.name in ("add", "mul") and op.dtype.kind == "f" and ref not in seen:
            sign, positive = _normal(op)
            if (twin := sign * known.setdefault(positive, sign * ref)) != ref:
                same[ref] = twin
    return attrs.evolve(program, graph=Graph(ops)) if same else program


def _is_remote(op: Operation) -> bool:
    return type(op) is Load and op.address is not None


def _normal(op: Operation) -> tuple[int, Operation]:
    """A sign, and the form that it and its negative have in common."""
    a, b = sorted(op.args, key=abs)
    if op.name == "mul":
        return (-1 if (a < 0) != (b < 0) else 1), op._replace(args=(abs(a), abs(b)))
    return (-1, op._replace(args=(-a, -b))) if a < 0 else (1, op._replace(args=(a, b)))
