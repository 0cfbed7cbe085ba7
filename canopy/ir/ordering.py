"""An order of operations in which few values wait in registers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping

from canopy.ir.graph import Graph
from canopy.ir.operations import PURE, Operation, Pick

_LOOKAHEAD = 40  # operations; those that are brought forward then wait in registers


def ordered(graph: Graph, refs: list[int], late: Mapping[int, Iterable[int]]) -> list[int]:
    """The `refs` in the task's own order, but for two changes.

    One that is the last to use a value goes as soon as it can. One that uses none of the others
    waits for its first user. Their other arguments are at hand, except those that come `late`:
    the first use of one of these brings all that it maps to.
    """
    known = {*refs, *late}
    args = {ref: _needs(graph, ref, known) for ref in refs}
    users = defaultdict(list)
    for ref in refs:
        for arg in args[ref]:
            users[arg].append(ref)
    uses_left = Counter({ref: len(those) for ref, those in users.items()})
    order: list[int] = []
    done: set[int] = set()

    def place(ref: int) -> list[int]:
        """Returns the values that have come, or have one use left."""
        news = [] if ref in args else [x for x in late[ref] if x not in done]
        if ref in args:
            order.append(ref)
            uses_left.subtract(args[ref])
            news = [ref, *(arg for arg in args[ref] if uses_left[arg] == 1)]
        done.update(news)
        return news

    def frees_a_value(ref: int) -> bool:
        return ref not in done and args[ref] <= done and any(uses_left[x] == 1 for x in args[ref])

    for ref in refs:
        if ref in done or (not args[ref] and users[ref]):
            continue
        news = [x for arg in sorted(args[ref] - done) for x in place(arg)] + place(ref)
        while news:
            for user in users[news.pop()]:
                if frees_a_value(user):
                    news += place(user)
    return order


def abreast(
    graph: Graph, order: list[int], family_of: Callable[[Operation], str | None], most: int
) -> Iterator[list[int]]:
    """The same refs in groups, each of which has one family and needs none of its own values.

    An operation that has a family draws a few later ones to its side, after what they need.
    """
    left = set(order)
    for n, ref in enumerate(order):
        if ref not in left:
            continue
        group, family = [ref], family_of(graph.ops[ref])
        movable: dict[int, set[int]] = {}  # each with all that it needs of the others
        for other in filter(left.__contains__, order[n + 1 : n + _LOOKAHEAD] if family else ()):
            op, needs = graph.ops[other], _needs(graph, other, left)
            if not needs <= movable.keys():
                continue
            needs = needs.union(*map(movable.__getitem__, needs))
            if family_of(op) is None and type(op) in PURE:
                movable[other] = needs
            elif family_of(op) == family and len(group) < most:
                group.append(other)
                yield from ([x] for x in movable if x in needs & left)
                left -= needs
        left.difference_update(group)
        yield group


def _needs(graph: Graph, ref: int, among: Container[int]) -> set[int]:
    """Those of its arguments. An element is at hand once its array is."""
    args = ((graph.ops[x], x) for x in map(abs, graph.ops[ref].args))
    sources = (op.args[0] if type(op) is Pick and x not in among else x for op, x in args)
    return {x for x in sources if x in among}
