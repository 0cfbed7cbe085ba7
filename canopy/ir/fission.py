"""Loop fission: cut a long program into segments that can each run over several sites in turn."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.ir import operations as ir
from canopy.ir.analysis import PER_SITE, scopes
from canopy.ir.graph import Graph
from canopy.ir.program import Program
from canopy.ir.remote import RemotePart

_MOST_CROSSING = 256  # values at one cut; each takes memory for every site that is under way


class Cell(NamedTuple):
    """Where a site's value waits for a later segment: the `number` counts those of its type."""

    dtype: ir.DType
    number: int


class Segment(NamedTuple):
    """A stretch of a program. It makes its own loads, and shares no array or loop with another."""

    roots: list[int]
    takes: Mapping[int, Cell]  # by ref: what earlier segments have worked out
    leaves: Mapping[int, Cell]


def whole(program: Program) -> Segment:
    return Segment(program.roots, {}, {})


def segments(
    program: Program,
    remote: Collection[RemotePart],
    length_of: Callable[[ir.Operation], int],
    longest: int,
) -> list[Segment]:
    """They keep the task's order, and end where few values are alive.

    Each has at most the `longest` length, unless it cannot be cut. The last gives the results.
    """
    graph, live = program.graph, program.graph.live(program.roots)
    times, lives = _timeline(program, live, remote)
    lengths = np.zeros(len(graph.ops) + 1, np.int64)
    for ref, time in times.items():
        lengths[time] += length_of(graph.ops[ref])
    cuts = [*_cuts(np.cumsum(lengths) - lengths, _crossing(graph, lives), longest)]
    spans = np.searchsorted(cuts, [*lives.values()], "right").tolist()
    crossing = {ref: (x, y) for ref, (x, y) in zip(lives, spans, strict=True) if x < y}
    return [*_linked(program, crossing, len(cuts))]


def _timeline(
    program: Program, live: list[int], remote: Collection[RemotePart]
) -> tuple[dict[int, int], dict[int, tuple[int, int]]]:
    """When each value of the site is worked out, as a ref; and the span of each that is kept.

    Loads, a remote part and a loop's body wait for their first user.
    """
    ops, scope = program.graph.ops, scopes(program.graph, live)
    inner = {ref for part in remote for ref in part.refs}
    results = {ref for part in remote for ref in part.results}
    uses: dict[int, list[int]] = defaultdict(list, {abs(x): [len(ops)] for x in program.roots})
    times, lives = {}, {}
    for ref in filter(scope.__getitem__, reversed(live)):
        is_kept = scope[ref] == PER_SITE and type(ops[ref]) is not ir.Load
        times[ref] = ref if is_kept and ref not in inner else min(uses[ref])
        if is_kept and (ref in results or ref not in inner):
            lives[ref] = times[ref], max(uses[ref])
        for arg in ops[ref].args:
            uses[abs(arg)].append(times[ref])
    return times, lives


def _crossing(graph: Graph, lives: Mapping[int, tuple[int, int]]) -> NDArray[np.int64]:
    """How many values a cut before each ref would have to keep."""
    changes = np.zeros(len(graph.ops) + 2, np.int64)
    ends = {op.args[0]: ref for ref in sorted(lives) if type(op := graph.ops[ref]) is ir.Outcome}
    for ref, (born, used) in lives.items():
        whole_until = used if graph.size(ref) else ends.get(ref, born)
        for last, count in (used, 1), (whole_until, _MOST_CROSSING):
            changes[born + 1] += count
            changes[last + 1] -= count
    return np.cumsum(changes)[:-1]


def _cuts(before: NDArray[np.int64], crossing: NDArray[np.int64], longest: int) -> Iterator[int]:
    """`before` has the length of all that precedes each ref."""
    done, total = 0, before[-1]
    may_cut = (crossing <= _MOST_CROSSING) & (before <= total - longest // 4)
    while total - done > longest:
        allowed = np.flatnonzero(may_cut & (before >= done + longest // 2))
        if not len(allowed):
            return
        near = allowed[: max(1, np.searchsorted(before[allowed], done + longest, "right"))][::-1]
        yield (cut := int(near[crossing[near].argmin()]))
        done = before[cut]


def _linked(
    program: Program, crossing: Mapping[int, tuple[int, int]], cuts: int
) -> Iterator[Segment]:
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
