"""What tracing a task gives: a trace, or the reason that there is none."""

import functools
from typing import NamedTuple

import attrs

from canopy.ir.builder import Builder
from canopy.ir.inputs import Inputs, Offsets
from canopy.ir.operations import I64, Select
from canopy.ir.printer import printed
from canopy.ir.program import Program
from canopy.task.demands import Cost, Part, Pattern
from canopy.task.sweep import Sweep
from canopy.tracing.causes import Cause
from canopy.tracing.guards import Guard
from canopy.tracing.signals import Line


class Notes(NamedTuple):
    """The refs by which a sweep's accesses and work are found, where no pattern gives them."""

    entries: int  # a site's count of them in the log of accesses
    declared: int
    trips: tuple[int, ...]  # through each of the cost's loops

    @property
    def work(self) -> list[int]:
        return [self.declared, *self.trips]

    @property
    def roots(self) -> list[int]:
        return [self.entries, *self.work]


class Notice(NamedTuple):
    """Something that a task may do, but that is seldom meant."""

    cause: Cause
    line: Line


@attrs.frozen(eq=False)
class Trace:
    """A task's values as a program, and beside it what the task asks of a machine.

    With `notes` it has one pattern, which only lists the kinds of entry in the log of accesses.
    """

    program: Program
    cost: Cost
    patterns: tuple[Pattern, ...]
    choice: int  # the ref that tells which of them a site follows
    notes: Notes | None = None
    offsets: Offsets = ()  # those among the program's addresses that are inputs
    costed: Program | None = None  # what the cost was counted on, if that is another program
    model: "Trace | None" = None  # the trace that this one differs from only in its `offsets`
    notices: tuple[Notice, ...] = ()
    is_rough: bool = False  # whether it only stands in, in a prediction, for one that needs values
    name: str = ""  # if it is on disk: a digest of it, its guard and all that they were made by

    @property
    def original(self) -> "Trace":
        """The trace whose kernels serve this one."""
        return self.model or self

    @property
    def has_dependences(self) -> bool:
        """Whether any access needs the reply to another."""
        return any(access.after for pattern in self.patterns for access in pattern.accesses)

    @functools.cached_property
    def parts_read(self) -> list[Part]:
        """Those that it may read at other sites."""
        return list(dict.fromkeys(x.part for pattern in self.patterns for x in pattern.reads))

    def by_sizes_alone(self) -> "Trace":
        """Where only bytes count: of patterns that differ in their fields, the first stays."""
        if self.notes is not None:  # a log's targets are in the grids of its fields
            return self
        outlines = [pattern.outline() for pattern in self.patterns]
        kept = list(dict.fromkeys(outlines))
        if len(kept) == len(outlines):
            return self
        patterns = tuple(self.patterns[outlines.index(x)] for x in kept)
        graph = Builder(self.program.graph)

        def renumbered(ref: int) -> int:
            if not isinstance(op := graph.ops[ref], Select):
                return graph.const(kept.index(outlines[graph.value(ref)]), I64)
            return graph.select(I64, op.args[0], *map(renumbered, op.args[1:]))

        program = attrs.evolve(self.program, graph=graph)
        return attrs.evolve(
            self, program=program, patterns=patterns, choice=renumbered(self.choice)
        )

    def __str__(self) -> str:
        heading = f"# {self.cost.flops:g} flops and {self.cost.memory_bytes:g} bytes a site"
        trips = () if self.notes is None else self.notes.trips
        for ref, loop in zip(trips, self.cost.loops, strict=True):
            heading += (
                f"\n# and t{ref} trips of {loop.flops:g} flops and {loop.memory_bytes:g} bytes"
            )
        noted = [] if self.notes is None else self.notes.roots
        return f"{heading}\n{printed(self.program, also=[self.choice, *noted])}".rstrip()


class Refusal(NamedTuple):
    """Why a task has no trace. If `raised`, the real task may well raise too.

    A `sketch` is good only for its cost and its patterns, and is never run.
    """

    reason: str
    raised: bool = False
    sketch: Trace | None = None


class Binding(NamedTuple):
    """One sweep's trace and its inputs. `guard` binds the same trace for a later sweep."""

    trace: Trace | Refusal
    inputs: Inputs
    guard: Guard | None = None

    @property
    def counted(self) -> Trace | None:
        """What the sweep's work is counted on: its trace, or else its sketch."""
        return self.trace if isinstance(self.trace, Trace) else self.trace.sketch

    @property
    def cost(self) -> Cost | None:
        return None if self.counted is None else self.counted.cost

    @staticmethod
    def refused(sweep: Sweep, refusal: Refusal) -> "Binding":
        """With no trace, all that is known of the inputs is the fields among the arguments."""
        return Binding(refusal, Inputs(tuple(view.storage for view in sweep.views), (), (), ()))
