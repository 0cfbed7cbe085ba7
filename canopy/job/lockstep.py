"""Before a sweep on MPI ranks: see that all have called the same one, and will run it alike."""

import functools
import operator

from canopy.base.errors import CanopyError
from canopy.engines.compiled.addresses import stage_refs
from canopy.engines.interface import Engine, Executable
from canopy.job.arguments import watch_of
from canopy.lattice.view import View
from canopy.ranks.world import digest
from canopy.task.sweep import Sweep, body_of
from canopy.tracing.causes import Cause
from canopy.tracing.signals import definition_of, describe
from canopy.tracing.trace import Binding, Refusal, Trace

_UNLIKE = Cause(
    "uses other fields, or returns other forms, on one rank than on another",
    "Give the task the same arguments and globals on every rank.",
)

_serial = operator.attrgetter("serial")


def agree(
    sweep: Sweep, binding: Binding, engine: Engine, settings: str, kept: Executable | None
) -> tuple[Binding, bool]:
    """Gives a refusal unless all ranks can run their compiled code together.

    It also tells whether all still hold an executable that they made together. That is `kept`, or
    else the engine's. Ordinary arguments may differ between ranks, with a notice, as may graphs.
    """
    world, call, trace = sweep.sites.domain.world, f"job.sweep({sweep.name})", binding.trace
    outline = 0
    if isinstance(trace, Trace):
        outline = hash((_outline(trace), *map(_serial, binding.inputs.storages)))
        kept = kept or engine.kept(sweep, binding)
    state = (0, False) if kept is None else (kept.serial, kept.will_compile)
    watch = watch_of(world)
    fingerprint = watch.fingerprint(sweep, isinstance(trace, Trace))
    identities, outlines, fingerprints, serials, compiling = map(
        set, world.meet(call, _identity(sweep, settings), outline, fingerprint, *state)
    )
    if len(identities) > 1:
        raise CanopyError(
            f"The ranks call {call} with different tasks, fields, sites, seeds or settings.\n"
            "Every rank must make the same calls on jobs, grids and fields, in the same order."
        )
    if len(fingerprints) > 1:
        watch.explain(sweep)
    if 0 in outlines:
        refusals = world.gather(call, trace if isinstance(trace, Refusal) else None)
        return Binding.refused(sweep, next(filter(None, refusals))), False
    if len(outlines) > 1:
        unlike = Refusal(describe(*_UNLIKE, definition_of(sweep.task)))
        return Binding.refused(sweep, unlike), False
    if kept is None or len(serials) > 1:
        engine.drop(sweep, binding)
        return binding, False
    if any(compiling):  # or the others' wait for that rank would count as running
        kept.wait_for_compiling()
    return binding, True


def _identity(sweep: Sweep, settings: str) -> int:
    line = getattr(getattr(body_of(sweep.task), "__code__", None), "co_firstlineno", 0)
    fields, domain = map(View.identity, sweep.views), sweep.sites.domain
    sites = sweep.sites.serial, *domain.shape, *domain.partition.nodes
    return hash((line, sweep.seed, sweep.epoch, *sites, digest(sweep.reduce + settings), *fields))


@functools.lru_cache(maxsize=1024)
def _outline(trace: Trace) -> int:
    """All that decides which collective calls a compiled sweep makes, and what they carry."""
    program = trace.program
    totals = [(total.dtype, total.how) for total in program.totals]
    updates = [(update.slot, update.numbers, update.verb) for update in program.updates]
    flags = program.graph.value(program.flag(program.drew)), bool(program.fails)
    work = trace.notes and [program.graph.value(ref) is None for ref in trace.notes.work]
    logs = [(log.slot, [kind[:2] for kind in log.kinds]) for log in program.logs]
    stages = len(stage_refs(trace))
    return digest(repr((totals, program.result, updates, flags, stages, work, logs)))
