"""Constants that make a task on single-precision fields compute in double."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from canopy.ir import loops
from canopy.ir.operations import F64, Apply, Coordinate, Draw, DType, Fetch, Load, Refs, Routine
from canopy.ir.program import Program
from canopy.tracing.causes import Cause
from canopy.tracing.signals import Line
from canopy.tracing.trace import Notice

_WIDENS = Cause(
    "has single-precision fields, but computes in double because of a constant of type {}",
    "Make that a Python float, or give it dtype=np.float32 or np.complex64. "
    "If double is meant, convert the site's value with .astype.",
)


class Promotion(NamedTuple):
    """A call that has made a double of a site's single-precision value, for an operand's sake."""

    dtype: DType  # of the operand
    operand: Refs  # none, if it is not in the graph
    result: Refs
    line: Line


def widenings(program: Program, promotions: list[Promotion]) -> Iterator[Notice]:
    """Those whose arithmetic ends up in a field. A result is summed in double anyway."""
    graph = loops.without_stops(program.graph)
    roots = [*program.stores.values(), *(log.entries for log in program.logs)]
    roots += [ref for update in program.updates for ref in update.values]
    needed = loops.needed(graph, roots, loops.loops_among(graph, graph.live(roots)))
    doubles = (
        x for x in needed if type(op := graph.ops[x]) in (Apply, Routine) and op.dtype == F64
    )
    wide = loops.needed(graph, doubles, loops.loops_among(graph, needed))
    varying: set[int] = set()
    for ref, op in enumerate(graph.ops):
        if type(op) in (Coordinate, Draw, Fetch, Load) or _any_in(op.args, varying):
            varying.add(ref)
    wide &= varying
    for dtype, operand, result, line in promotions:
        if _any_in(result, wide) and not _any_in(operand, varying):
            yield Notice(_WIDENS._replace(what=_WIDENS.what.format(dtype)), line)


def _any_in(refs: Iterable[int], found: set[int]) -> bool:
    return not found.isdisjoint(map(abs, refs))
