"""Reads of a place that the site has changed already, which give the value from before the sweep.

A false alarm is worse than a miss. So the conditions of the read must include those of the change,
or the other way round: two conditions that merely differ may well exclude each other.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from canopy.ir.graph import FALSE, TRUE, Graph
from canopy.ir.operations import BOOL, Carried, Draw, Fetch, Nest, Refs, Select
from canopy.tracing.causes import Cause
from canopy.tracing.signals import Line
from canopy.tracing.trace import Notice

_REREAD = Cause(
    "reads a place that it has just changed, and gets the value from before the sweep",
    "Keep the new value in a variable; or, for the old one, read it before the change.",
)


class Touch(NamedTuple):
    """One read of some `numbers` of a field, or one change to them."""

    changes: bool
    slot: int
    numbers: frozenset[int]
    fixed: Hashable  # the address, if it is an offset or a map
    at: Refs  # or else the coordinates; with neither it is the site itself
    arms: Refs  # the conditions of the merged arms and of the loops that it is in
    forks: Refs  # those of its path
    line: Line


class Repeat(NamedTuple):
    """A loop: for each path through a trip, its touches and where another trip follows."""

    nest: Nest
    arms: Refs
    forks: int
    trips: list[tuple[list["Touch | Repeat"], int]]


def rereads(graph: Graph, touches: list[Touch | Repeat]) -> Iterator[Notice]:
    """On one path through a task."""
    finder = _Finder(graph)
    finder.follow(touches, defaultdict(dict), (), ())
    return (Notice(_REREAD, line) for line in finder.lines)


_Changes = defaultdict[Hashable, dict[Touch, None]]  # by field and address


class _Finder:
    """Goes through the touches in order, and gathers the `lines` of those that read again."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._split: dict[Refs, frozenset[int]] = {}
        self.lines: dict[Line, None] = {}

    def follow(
        self, touches: list[Touch | Repeat], changes: _Changes, arms: Refs, forks: Refs
    ) -> list[Touch]:
        """Adds to the `changes`, and gives all the touches with all their conditions."""
        found = []
        for given in touches:
            if isinstance(given, Repeat):
                found += self._loop(given, changes, arms + given.arms, (*forks, given.forks))
                continue
            touch = given._replace(arms=arms + given.arms, forks=forks + given.forks)
            found.append(touch)
            if touch.changes:
                changes[_address(touch)][touch] = None
            else:
                self._check(touch, changes)
        return found

    def _loop(self, loop: Repeat, changes: _Changes, arms: Refs, forks: Refs) -> list[Touch]:
        found = []
        for touches, again in loop.trips:
            before = defaultdict(dict, {key: dict(x) for key, x in changes.items()})
            found += (trip := self.follow(touches, before, arms, forks))
            changed = {_address(x) for x in trip if x.changes}
            shared = changed & {_address(x) for x in trip if not x.changes}
            steady = [x for x in trip if _address(x) in shared and self._recurs(x, loop.nest)]
            last: _Changes = defaultdict(dict)  # what the trip before has changed
            for touch in (x for x in steady if x.changes and not self._rules_out(x, again)):
                last[_address(touch)][touch] = None
            for touch in (x for x in steady if not x.changes):
                self._check(touch, last)
        for touch in (x for x in found if x.changes):
            changes[_address(touch)][touch] = None
        return found

    def _check(self, read: Touch, changes: _Changes) -> None:
        earlier = () if read.line in self.lines else changes[_address(read)]
        if any(x.numbers & read.numbers and self._surely_meet(x, read) for x in earlier):
            self.lines[read.line] = None

    def _surely_meet(self, change: Touch, read: Touch) -> bool:
        forks = self._terms(change.forks)
        if forks and self._terms(read.forks) - forks:
            return False  # a path is traced even if no site can take it
        first, second = (self._terms(x.arms + x.forks) for x in (change, read))
        return FALSE not in first | second and (first <= second or second <= first)

    def _terms(self, conditions: Refs) -> frozenset[int]:
        """What the conditions join by `and`."""
        if conditions not in self._split:
            seen, stack, ops = {TRUE}, list(conditions), self._graph.ops
            while stack:
                if (ref := stack.pop()) not in seen:
                    seen.add(ref)
                    stack += ops[ref].args if ops[ref].name == "and" else ()
            self._split[conditions] = frozenset(x for x in seen - {TRUE} if ops[x].name != "and")
        return self._split[conditions]

    def _recurs(self, touch: Touch, nest: Nest) -> bool:
        """Whether its address is the same on each trip, and no counter or flag picks its trips."""
        graph = self._graph
        data = {ref for ref, op in enumerate(graph.ops) if type(op) in (Draw, Fetch)}
        refs = [*graph.live(touch.at)]
        steering = graph.live(touch.arms + touch.forks, known=data)
        refs += (ref for ref in steering if graph.ops[ref].dtype.kind != "f")
        ops = map(graph.ops.__getitem__, refs)
        return not any(type(op) is Carried and op.nest == nest for op in ops)

    def _rules_out(self, touch: Touch, condition: int) -> bool:
        """Whether `condition` is false wherever the touch is made, by logic alone."""
        ops, terms = self._graph.ops, self._terms(touch.arms + touch.forks)
        known: dict[int, bool | None] = {FALSE: False, TRUE: True, **dict.fromkeys(terms, True)}
        known |= {ops[x].args[1]: False for x in terms if _is_negation(self._graph, x)}
        for ref in self._graph.live([condition], known):
            op, given = ops[ref], [known.get(x) for x in ops[ref].args]
            if type(op) is Select and op.dtype == BOOL:
                arms = set(given[1:] if given[0] is None else [given[2 - given[0]]])
                known[ref] = arms.pop() if len(arms) == 1 else None
            elif op.name in ("and", "or") and op.dtype == BOOL:
                wins = op.name == "or"
                known[ref] = wins if wins in given else None if None in given else not wins
            elif _is_negation(self._graph, ref) and given[1] is not None:
                known[ref] = not given[1]
        return known.get(condition) is False


def _is_negation(graph: Graph, ref: int) -> bool:
    op = graph.ops[ref]
    return op.name == "xor" and op.args[0] == TRUE


def _address(touch: Touch) -> Hashable:
    return touch.slot, touch.fixed, touch.at
