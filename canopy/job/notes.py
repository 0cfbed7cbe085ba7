"""The sentences at the end of a report, which say how far its figures can be taken."""

import math
from collections.abc import Iterator, Sequence

from canopy.base.hardware import Machine, Mix, Timing
from canopy.base.text import counted, duration
from canopy.job.accounts import Account
from canopy.job.report import TaskReport
from canopy.tracing.trace import Binding, Trace

ASKED_FOR_ACTORS = 'the job has engine="actors"'
NO_FLOPS = (
    "No flops were counted, as integer work is free in this model. "
    "For a meaningful efficiency, declare it with site.work."
)
IN_PASSES = (
    "Some sweeps ran as a wavefront, which may shorten their measured time. "
    "The emulated time is that of separate sweeps."
)

_SO_ARE = "and so are the times and the efficiency, which tables mark with ~."


def how_estimated(binding: Binding, has_failed: bool) -> str:
    """The end of a note on a sweep's flops; empty if they were counted."""
    trace, cost = binding.trace, binding.cost
    if isinstance(trace, Trace):
        if trace.is_rough:
            return (
                f"since a prediction has no values, {_SO_ARE} It counts each loop whole, and the "
                "dearer arm of an `if` with a read. Run it for real, for the exact figures."
            )
        if has_failed and trace.cost.loops:
            return (
                f"since its compiled code failed, {_SO_ARE} Trips after the failure are left out."
            )
        return ""
    why = f"since it could not be traced, {_SO_ARE}"
    if cost is not None and not cost.gap:
        return f"{why} All of its own arithmetic is counted, and its side effects are free."
    counted = (
        "Each real number that it reads or writes counts as one flop, which may be far too few"
        if cost is None
        else f"The count leaves out {cost.gap}"
    )
    return f"{why} {counted}. Declare the rest with site.work."


def on_task(
    name: str, task: TaskReport, accounts: Sequence[Account], merge_rounds: bool
) -> Iterator[str]:
    if task.engine == "actors" and task.reason != ASKED_FOR_ACTORS:
        yield f"{name} ran on the actors: {task.reason}"
    if task.engine == "actors" and merge_rounds:
        yield f"The rounds of {name} were not merged: the actors cannot do that."
    for note in dict.fromkeys(note for x in accounts for note in x.notes):
        yield note.replace("{task}", name)
    if task.flops_estimated:
        how = next(x.estimate for x in accounts if x.estimate)
        yield f"The flops of {name} are estimated, {how}"


def on_timing(machine: Machine, mix: Mix | None) -> Iterator[str]:
    if mix is not None and (name := machine.spec.node.timed_as(mix.signature)[0]):
        yield f"The time of {{task}} rests on node.timed.{name}, a timing of such sweeps."


def on_collective(name: str, accounts: Sequence[Account]) -> str:
    calls = counted(sum(x.collectives for x in accounts), "call")
    seconds = duration(float(sum(x.time[-1] for x in accounts)))
    return f"The collective {name} took {seconds} of emulated time, in {calls}."


def on_memory(timing: Timing, holds_values: bool) -> str:
    size, unit = (2**20, "MiB") if timing.excess_bytes >= 2**20 else (2**10, "KiB")
    held = ", with the values that the coalescing holds," * holds_values
    return (
        f"Warning: the fields in use{held} exceed an emulated node's memory "
        f"({timing.tier.replace('_', ' ')}) by "
        f"{math.ceil(10 * timing.excess_bytes / size) / 10:,.1f} {unit}. The times assume that "
        "they fit. Use more nodes, or a smaller lattice."
    )


def on_accuracy(machine: Machine) -> list[str]:
    if (accuracy := machine.spec.accuracy) is None:
        return []
    return [f"The known error of the machine {machine.name}: {accuracy.known_error}"]
