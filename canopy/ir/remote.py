"""Find the part of a program that needs only the values of one other site."""

from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from canopy.ir.analysis import scopes
from canopy.ir.operations import Apply, Cast, Load, MultiplyAdd, Refined, Select
from canopy.ir.program import Program

_PURE = (Apply, MultiplyAdd, Select, Cast, Refined)


class RemotePart(NamedTuple):
    """Values that the site at one address could work out by itself.

    The rest of the program uses only its `results`, which are never more than its loads. In a
    hopping term they are a half spinor.
    """

    refs: list[int]
    results: list[int]


def remote_parts(program: Program, addresses: Container[int]) -> dict[int, RemotePart]:
    """For each of these addresses that is read."""
    ops, live = program.graph.ops, program.graph.live(program.roots)
    scope, home = scopes(program.graph, live), dict[int, int]()
    joined = {ref: ref for ref in live}  # leads to one value of each connected piece

    def piece(ref: int) -> int:
        while joined[ref] != ref:
            joined[ref] = joined[joined[ref]]
            ref = joined[ref]
        return ref

    used = set(map(abs, program.roots))  # by the rest
    for ref in live:
        op = ops[ref]
        args = [arg for arg in map(abs, op.args) if scope[arg]]
        homes = {home.get(arg) for arg in args}
        if type(op) is Load and op.address is not None and op.address in addresses:
            home[ref] = op.address
        elif type(op) in _PURE and len(homes) == 1 and None not in homes:
            home[ref] = home[args[0]]
            for arg in args:
                joined[piece(arg)] = ref
        else:
            used.update(args)
    pieces = defaultdict(list)
    for ref in home:
        pieces[piece(ref)].append(ref)
    parts: dict[int, RemotePart] = {}
    for refs in pieces.values():
        loads = [ref for ref in refs if type(ops[ref]) is Load]
        results = [ref for ref in refs if ref in used]
        part = parts.setdefault(home[refs[0]], RemotePart([], []))
        shrinks = len(results) < len(loads)
        part.refs.extend(refs if shrinks else loads)
        part.results.extend(results if shrinks else loads)
    return {address: RemotePart(*map(sorted, part)) for address, part in parts.items()}
