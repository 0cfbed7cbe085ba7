"""Order long arithmetic so that few of its values have to leave the registers.

NumPy works on whole arrays, so a task's own order keeps all of their elements alive at once. A
*strand* is a part that needs little of the rest, such as one row of a chain of matrix products.
It is worked out to its end before the next begins, and loads again what the two share.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import NamedTuple

from canopy.ir.graph import Graph
from canopy.ir.operations import PURE, Const, Load

_MOST_PIECES = 3  # in a stage
_LONGEST = 200  # operations in a piece; ordering one may take the square of that
_SHORTEST = 32  # operations in a strand; fewer would lose more loads than they spare


class Stage(NamedTuple):
    """Some pieces of a program, as the operations of each of their `strands`, all in order."""

    strands: list[list[int]]
    traffic: int  # loads and stores


class Stager:
    """Joins a program's pieces into stages, for a processor that has so many vector `registers`.

    It leaves out what the `roots` do not need.
    """

    def __init__(self, graph: Graph, roots: list[int], registers: int) -> None:
        self._graph, self._registers = graph, registers
        self._args = {
            ref: {x for x in map(abs, graph.ops[ref].args) if type(graph.ops[x]) is not Const}
            for ref in graph.live(roots)
        }
        self._users: dict[int, set[int]] = defaultdict(set, {abs(ref): {0} for ref in roots})
        for ref, args in self._args.items():
            for arg in args:
                self._users[arg].add(ref)

    def stages(self, pieces: Iterable[list[int]]) -> Iterator[Stage]:
        """Those that need the least traffic. Only a short piece of plain arithmetic is in any."""
        needed = ([ref for ref in refs if ref in self._args] for refs in pieces)
        for is_plain, row in groupby(needed, self._is_plain):
            yield from self._cheapest([*row]) if is_plain else ()

    def _is_plain(self, refs: list[int]) -> bool:
        return 0 < len(refs) <= _LONGEST and all(type(self._graph.ops[x]) in PURE for x in refs)

    def _cheapest(self, pieces: list[list[int]]) -> list[Stage]:
        best: list[list[Stage]] = [[]]  # for the first so many pieces
        for end in range(1, len(pieces) + 1):
            starts = range(max(0, end - _MOST_PIECES), end)
            ways = ([*best[x], self._stage({*chain(*pieces[x:end])})] for x in starts)
            best.append(min(ways, key=lambda way: sum(stage.traffic for stage in way)))
        return best[-1]

    def _stage(self, refs: set[int]) -> Stage:
        results = {ref for ref in refs if not self._users[ref] <= refs}
        outside, stages = set().union(*map(self._args.__getitem__, refs)) - refs, []
        whole, parted = [[*results]], self._parted(refs, results)
        for groups in (whole, parted) if len(parted) > 1 else (whole,):
            known, strands = {*outside}, []
            for group in groups:
                strands.append(self._ordered(self._graph.live(group, known)))
                known.update(strands[-1])
            stages.append(Stage([x for x in strands if x], self._traffic(strands, results)))
        return min(stages, key=lambda stage: stage.traffic)

    def _parted(self, refs: set[int], results: set[int]) -> list[list[int]]:
        """The results of each strand. A value joins its users' strands, unless several are long."""
        strand_of: dict[int, list[int]] = {}
        for ref in sorted(refs, reverse=True):
            theirs = {id(x): x for x in map(strand_of.get, sorted(self._users[ref])) if x}.values()
            *others, strand = sorted(theirs, key=len) or [[]]
            for other in others if not others or len(others[-1]) < _SHORTEST else ():
                strand += other
                strand_of.update(dict.fromkeys(other, strand))
            strand.append(ref)
            strand_of[ref] = strand
        found = defaultdict(list)
        for ref in sorted(results):
            found[id(strand_of[ref]) if len(strand_of[ref]) >= _SHORTEST else 0].append(ref)
        return [*found.values()]

    def _ordered(self, refs: list[int]) -> list[int]:
        """The task's own order, which keeps the uses of a load together; but for two changes.

        An operation on memory alone waits for its first user, and so does one that adds a value to
        a total in memory. One that ends a value's life goes at once, unless it shares a load.
        """
        ops, args, users = self._graph.ops, self._args, self._users
        left = {ref for ref in refs if type(ops[ref]) is not Const}
        inner = {ref: args[ref] & left for ref in left}
        waiting = {
            ref
            for ref in left
            if users[ref] <= left
            and len(inner[ref]) <= (ops[ref].name == "add" and len(args[ref]) > 1)
        }
        waiting -= {ref for ref in waiting if inner[ref] & waiting}
        is_result = {ref: not users[ref] & left for ref in left}
        order: list[int] = []
        unplaced = {ref: len(users[ref] & left) for ref in left}

        def is_due(ref: int) -> bool:
            needed = args[ref] & left
            return (
                ref in left
                and all(x in waiting and not args[x] & left for x in needed)
                and not any(type(ops[x]) is Load and len(users[x]) > 1 for x in args[ref])
                and (is_result[ref] or any(unplaced[x] == 1 for x in inner[ref] - needed))
            )

        def place(ref: int) -> list[int]:
            """Returns the operations that may have become due."""
            new = [*sorted(args[ref] & left), ref]
            order.extend(new)
            left.difference_update(new)
            for x in chain(*map(inner.__getitem__, new)):
                unplaced[x] -= 1
            near = {user for x in (ref, *inner[ref]) for user in users[x] & left}
            return sorted(
                {*near, *(user for x in near & waiting for user in users[x])} - waiting,
                reverse=True,
            )

        for ref in refs:
            stack = place(ref) if ref in left and ref not in waiting else []
            while stack:
                stack += place(user) if is_due(user := stack.pop()) else ()
        return order

    def _traffic(self, strands: list[list[int]], results: set[int]) -> int:
        """By Belady's rule: the value whose next use is furthest off gives up its register."""
        order, uses = [*chain(*strands)], defaultdict(list)
        for time, ref in reversed([*enumerate(order)]):
            for arg in self._args[ref]:
                uses[arg].append(time)
        held, unsaved, traffic = set[int](), {*order} - results, len(results)
        for ref in order:
            traffic += len(self._args[ref] - held)
            for arg in self._args[ref]:
                uses[arg].pop()
            held = {x for x in (*held, *self._args[ref], ref) if uses[x]}
            while len(held) > self._registers:
                held.remove(victim := max(held, key=lambda x: uses[x][-1]))
                traffic += victim in unsaved
                unsaved.discard(victim)
        return traffic
