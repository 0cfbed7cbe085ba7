"""A pass that works out only once what another site's values give twice, but for the sign.

The four rows of a spin projector are two such pairs, so a task need not say that to be cut there.
"""

import functools
from collections.abc import Hashable

import attrs

from canopy.ir.fusing import delicate_values
from canopy.ir.graph import Graph
from canopy.ir.operations import Fetch, Load, Operation, Refs
from canopy.ir.primitives import COMPARISONS
from canopy.ir.program import Computed, Program

# A zero of the other sign changes at most the sign of a zero that these give.
_BLIND_TO_SIGNED_ZEROS = {
    *("add", "mul", "select", "refined", "cast", "abs", "hypot", "sqrt", "max", "min", "exp"),
    *("fetch", "append", *COMPARISONS),
}
_OWN: frozenset[Hashable] = frozenset([None])  # the home of what no owner could work out


def without_twins(program: Program) -> Program:
    """`b - a` becomes `-(a - b)`, where all that can tell is the sign of a zero that comes out.

    A row that is i times another takes the two terms of each complex product in the other order.
    Where sums may be fused, and so round otherwise anyway, that is a twin too.
    """
    graph, live = program.graph, program.graph.live(program.all_roots)
    ops = graph.ops
    if not (program.folds_zeros and any(_home(program, ops[ref]) - _OWN for ref in live)):
        return program
    seen = set(graph.live(arg for ref in live for arg in _signs_seen(ops[ref])))
    delicate = functools.cache(lambda: delicate_values(program, live))  # seldom needed
    homes: dict[int, frozenset[Hashable]] = {0: frozenset()}
    ops, same, known = list(ops), dict[int, int](), dict[Hashable, int]()
    for ref in live:
        op = ops[ref]
        homes[ref] = _home(program, op) or frozenset().union(*(homes[abs(x)] for x in op.args))
        if not same.keys().isdisjoint(map(abs, op.args)):
            args = (same.get(x, x) if x > 0 else -same.get(-x, -x) for x in op.args)
            op = ops[ref] = op._replace(args=tuple(args))
        is_far = len(homes[ref]) == 1 and homes[ref] != _OWN
        if is_far and op.name in ("add", "mul") and op.dtype.kind == "f" and ref not in seen:
            forms = (_normal(op.name, args) for args in (op.args, _terms(ops, op)))
            exact, reordered = (sign * known.setdefault(form, sign * ref) for sign, form in forms)
            twin = exact if reordered == exact or ref in delicate() else reordered
            if twin != ref:
                same[ref] = twin
    return attrs.evolve(program, graph=Graph(ops)) if same else program


def _home(program: Program, op: Operation) -> frozenset[Hashable]:
    """Where it reads, if it does. No bit may show whether a load has been made into a fetch."""
    if type(op) is Fetch:
        return _OWN if op.nest else frozenset(op.args)
    if type(op) is not Load:
        return frozenset()
    if op.address is None:
        return _OWN
    address = program.addresses[op.address]
    return frozenset([address.ref if isinstance(address, Computed) else ("fixed", op.address)])


def _signs_seen(op: Operation) -> Refs:
    """The arguments for which it may matter which zero they are."""
    if op.name in _BLIND_TO_SIGNED_ZEROS:
        return ()
    return op.args[1:] if op.name == "div" else op.args


def _terms(ops: list[Operation], op: Operation) -> Refs:
    """Its arguments; or the three of `(total + a * b) + c * d`, of which `total` is no product."""

    def name(ref: int) -> str:
        return ops[abs(ref)].name

    if op.name == "add":
        for inner, last in op.args, op.args[::-1]:
            if (name(inner), name(last)) == ("add", "mul"):
                terms = [x if inner > 0 else -x for x in ops[abs(inner)].args]
                if sorted(map(name, terms)) == ["add", "mul"]:
                    return *terms, last
    return op.args


def _normal(name: str, args: Refs) -> tuple[int, Hashable]:
    """A sign, and the form that a product or a sum and its negative have in common."""
    first, *rest = sorted(args, key=abs)
    if name == "mul":
        return (-1 if (first < 0) != (rest[0] < 0) else 1), (name, abs(first), abs(rest[0]))
    sign = -1 if first < 0 else 1
    return sign, (name, *(sign * x for x in (first, *rest)))
