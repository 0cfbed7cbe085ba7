"""Loop fission: cut a long program into segments that can each run over several sites in turn."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.ir import operations as ir
from canopy.ir.analysis import PER_SITE, scopes
from canopy.ir.program import Program
from canopy.ir.remote import RemotePart
from canopy.ir.strands import Stager

_MOST_CROSSING = 128  # values at one cut; each takes memory for every site that is under way
_PIECE = 160  # stages are made of pieces so short that one ends with each matrix product
_LEEWAY = 1.15  # by which a segment of whole stages may pass an even share

Span = tuple[int, int]  # a first and a last time; or segment


class Cell(NamedTuple):
    """Where a site's value waits for a later segment: the `number` counts those of its type."""

    dtype: ir.DType
    number: int


class Segment(NamedTuple):
    """A stretch of a program. It makes its own loads, and shares no array or loop with another."""

    roots: list[int]
    takes: Mapping[int, Cell]  # by ref: what earlier segments have worked out
    leaves: Mapping[int, Cell]
    strands: Sequence[list[int]] = ()  # their operations, which come before any other


def whole(program: Program) -> Segment:
    return Segment(program.roots, {}, {})


def segments(
    program: Program,
    remote: Collection[RemotePart],
    length_of: Callable[[ir.Operation], int],
    longest: int,
    registers: int | None = None,
) -> list[Segment]:
    """They keep the task's order, and end where few values are alive.

    One is longer than the `longest` only where no cut is possible. The last gives the results.
    Given the number of vector `registers`, they have strands, and are about equally long.
    """
    graph = program.graph
    timeline = _Timeline(program, remote)
    lengths = np.zeros(len(graph.ops) + 1, np.int64)
    for ref, time in timeline.times.items():
        lengths[time] += length_of(graph.ops[ref])
    crossing = _covering(timeline.lives.values(), len(lengths))
    may_cut = (crossing <= _MOST_CROSSING) & (_covering(timeline.unbroken, len(lengths)) == 0)
    before, strands = np.cumsum(lengths) - lengths, dict[int, list[list[int]]]()
    if registers is not None:
        # A sum over a site's numbers would tie all strands together.
        stager = Stager(graph, [*program.stores.values()] or program.roots, registers)
        for stage in stager.stages(timeline.pieces([*_cuts(before, crossing, may_cut, _PIECE)])):
            times = [timeline.times[ref] for strand in stage.strands for ref in strand]
            may_cut[min(times) + 1 : max(times) + 1], strands[min(times)] = False, stage.strands
        longest = int(_LEEWAY * before[-1] / max(1, round(before[-1] / longest)))
    cuts = [*_cuts(before, crossing, may_cut, longest)]
    spans = np.searchsorted(cuts, [*timeline.lives.values()], "right").tolist()
    handed_on = {ref: (x, y) for ref, (x, y) in zip(timeline.lives, spans, strict=True) if x < y}
    own: list[list[list[int]]] = [[] for _ in range(len(cuts) + 1)]
    for first, those in strands.items():
        own[bisect.bisect(cuts, first)] += those
    linked = zip(_linked(program, handed_on, len(cuts)), own, strict=True)
    return [segment._replace(strands=those) for segment, those in linked]


class _Timeline:
    """The `times` at which a site's values are worked out, and the `lives` of those it can keep.

    A time is a ref: mostly the value's own, but loads, a remote part and a loop's body wait for
    their first user. No cut may pass through the spans that are to stay `unbroken`.
    """

    def __init__(self, program: Program, remote: Collection[RemotePart]) -> None:
        graph, live = program.graph, program.graph.live(program.roots)
        self._ops = graph.ops
        self.times: dict[int, int] = {}
        self.lives: dict[int, Span] = {}
        self.unbroken: list[Span] = []
        scope, theirs = scopes(graph, live), {ref for part in remote for ref in part.refs}
        results = {ref for part in remote for ref in part.results}
        uses = defaultdict(list, {abs(ref): [len(graph.ops)] for ref in program.roots})
        for ref in filter(scope.__getitem__, reversed(live)):
            op = graph.ops[ref]
            is_own = scope[ref] == PER_SITE and type(op) is not ir.Load
            self.times[ref] = time = ref if is_own and ref not in theirs else min(uses[ref])
            if is_own and (ref in results or ref not in theirs):
                self.lives[ref] = time, max(uses[ref])
            for arg in map(abs, op.args):
                uses[arg].append(time)
            if is_own and graph.size(ref):
                self.unbroken.append(self.lives[ref])
            if is_own and type(op) is ir.Outcome:
                self.unbroken.append((op.args[0], ref))
        # A later segment would have to work out a remote part's steps again, from its loads.
        steps = {ref for ref in theirs if type(graph.ops[ref]) is not ir.Load}
        for ref in steps:
            args = steps.intersection(map(abs, graph.ops[ref].args))
            self.unbroken += [(self.times[arg], self.times[ref]) for arg in args]

    def pieces(self, cuts: list[int]) -> list[list[int]]:
        """What is worked out between these times."""
        found = defaultdict(list)
        for ref, time in self.times.items():
            if type(self._ops[ref]) is not ir.Load:
                found[bisect.bisect(cuts, time)].append(ref)
        return [found[n] for n in sorted(found)]


def _covering(spans: Collection[Span], times: int) -> NDArray[np.int64]:
    """How many of them a cut before each time would pass through."""
    begun, ended = (
        np.bincount(x + 1, minlength=times + 1) for x in np.array([*spans], int).reshape(-1, 2).T
    )
    return np.cumsum(begun - ended)[:times]


def _cuts(
    before: NDArray[np.int64], crossing: NDArray[np.int64], may_cut: NDArray[np.bool_], longest: int
) -> Iterator[int]:
    """`before` has the length of all that precedes each time."""
    done, total = 0, before[-1]
    may_cut = may_cut & (before <= total - longest // 4)
    while total - done > longest:
        allowed = np.flatnonzero(may_cut & (before >= done + longest // 2))
        if not len(allowed):
            return
        near = allowed[: max(1, np.searchsorted(before[allowed], done + longest, "right"))][::-1]
        yield (cut := int(near[crossing[near].argmin()]))
        done = before[cut]


def _linked(program: Program, crossing: Mapping[int, Span], cuts: int) -> Iterator[Segment]:
    """`crossing` has the first and the last segment of each value that has more than one."""
    held: dict[int, Cell] = {}
    for n in range(cuts):
        taken, leaves = {*held.values()}, {}
        for ref in sorted(x for x, (first, _) in crossing.items() if first == n):
            cells = (Cell(program.graph.ops[ref].dtype, x) for x in itertools.count())
            leaves[ref] = cell = next(x for x in cells if x not in taken)
            taken.add(cell)
        yield Segment([*leaves], held, leaves)
        held = {ref: cell for ref, cell in (held | leaves).items() if crossing[ref][1] > n}
    yield Segment(program.roots, held, {})
