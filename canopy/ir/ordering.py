"""An order of operations in which few values wait in registers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from canopy.ir.graph import Graph
from canopy.ir.operations import Pick


def ordered(graph: Graph, refs: list[int], late: Mapping[int, Iterable[int]]) -> list[int]:
    """The `refs` in the task's own order, but for two changes.

    One that is the last to use a value goes as soon as it can. One that uses none of the others
    waits for its first user. Their other arguments are at hand, except those that come `late`:
    the first use of one of these brings all that it maps to.
    """
    known = {*refs, *late}

    def source(ref: int) -> int:
        """An element is at hand once its array is."""
        op = graph.ops[ref]
        return op.args[0] if type(op) is Pick and ref not in known else ref

    args = {ref: {source(abs(arg)) for arg in graph.ops[ref].args} & known for ref in refs}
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
