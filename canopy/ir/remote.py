"""Find the part of a program that needs only the values of one other site."""

from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from canopy.ir.analysis import scopes
from canopy.ir.graph import Graph
from canopy.ir.operations import PURE, Load
from canopy.ir.program import Program


class RemotePart(NamedTuple):
    """Values that the site at one address could work out by itself.

    The rest of the program uses only its `results`, which are never more than its loads. In a
    hopping term they are a half spinor.
    """

    refs: list[int]
    results: list[int]


def homes(
    graph: Graph, roots: list[int], addresses: Container[int], pure: Container[type]
) -> tuple[dict[int, int], set[int]]:
    """The address of each value that needs only parameters and loads there; and what the rest uses.

    Only the `pure` kinds of operation can be among those values.
    """
    live = graph.live(roots)
    scope, home, used = scopes(graph, live), dict[int, int](), set(map(abs, roots))
    for ref in live:
        op = graph.ops[ref]
        args = [arg for arg in map(abs, op.args) if scope[arg]]
        theirs = {home.get(arg) for arg in args}
        if type(op) is Load and op.address is not None and op.address in addresses:
            home[ref] = op.address
        elif type(op) in pure and len(theirs) == 1 and None not in theirs:
            home[ref] = home[args[0]]
        else:
            used.update(args)
    return home, used


def remote_parts(program: Program, addresses: Container[int]) -> dict[int, RemotePart]:
    """For each of these addresses that is read."""
    ops, (home, used) = program.graph.ops, homes(program.graph, program.roots, addresses, PURE)
    joined = {ref: ref for ref in home}  # leads to one value of each connected piece

    def piece(ref: int) -> int:
        while joined[ref] != ref:
            joined[ref] = joined[joined[ref]]
            ref = joined[ref]
        return ref

    for ref in home:
        for arg in filter(home.__contains__, map(abs, ops[ref].args)):
            joined[piece(arg)] = ref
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
