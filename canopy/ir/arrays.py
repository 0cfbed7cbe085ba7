"""Which arrays may be changed where they lie, so that a `Put` or a loop need not copy them."""

from typing import NamedTuple

from canopy.ir import loops
from canopy.ir.analysis import PER_SITE, scopes
from canopy.ir.graph import Graph
from canopy.ir.operations import Array, Carried, Loop, Operation, Outcome, Put, Refs, Routine

_MOST_READERS = 64  # their values wait in registers


class Heir(NamedTuple):
    """The last operation to use an array. Once the `readers` are worked out, it may change it."""

    ref: int
    readers: list[int]


def heirs(graph: Graph, live: list[int]) -> dict[int, Heir]:
    """By array. An heir is a `Put` or a `Loop`, and runs once each time that it is made."""
    users: dict[int, list[int]] = {}
    for ref in live:
        if type(op := graph.ops[ref]) in (Put, Carried, Outcome) and graph.size(ref):
            users[ref] = []
        for arg in op.args if users else ():
            if arg in users:
                users[arg].append(ref)
    if not users:
        return {}
    nests, scope, found = loops.nests(graph, live), scopes(graph, live), {}
    loop_of = {op.nest: ref for ref in live if type(op := graph.ops[ref]) is Loop}
    for array, those in users.items():
        depth = len(nests[array])
        # One in an inner loop counts as that loop. A `Carried` only repeats its loop's own use.
        anchors = sorted(
            loop_of[nests[x][: depth + 1]] if len(nests[x]) > depth else x
            for x in those
            if type(graph.ops[x]) is not Carried or len(nests[x]) > depth + 1
        )
        if not anchors or (last := anchors.pop()) in anchors or len(set(anchors)) > _MOST_READERS:
            continue
        is_alike = nests[last] == nests[array] and not (scope[last] ^ scope[array]) & PER_SITE
        if is_alike and array in _changed_by(graph.ops[last]):
            found[array] = Heir(last, sorted(set(anchors)))
    return found


def room(graph: Graph, live: list[int]) -> int:
    """The numbers in all arrays that need memory of their own."""
    copied = [(array, ref) for ref in live for array in _changed_by(graph.ops[ref])]
    spared = {(array, heir.ref) for array, heir in heirs(graph, live).items()}
    made = [ref for ref in live if type(graph.ops[ref]) in (Array, Routine)]
    return sum(map(graph.size, made + [x[0] for x in copied if x not in spared]))


def _changed_by(op: Operation) -> Refs:
    return op.starts if type(op) is Loop else op.args[:1] if type(op) is Put else ()
