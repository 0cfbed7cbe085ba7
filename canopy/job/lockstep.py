"""Before a sweep on MPI ranks: see that all have called the same one, and will run it alike."""

import functools

from canopy.base.errors import CanopyError
from canopy.engines.compiled.planner import Planner
from canopy.ir.program import Program
from canopy.ranks.world import digest
from canopy.task.sweep import Sweep, body_of
from canopy.tracing.guards import Inputs
from canopy.tracing.attempts import Refusal

Found = tuple[Program, Inputs] | Refusal

_UNLIKE = Refusal("it uses other fields, or returns other forms, on one rank than on another.")


def agree(sweep: Sweep, found: Found, engine: str, planner: Planner) -> Found:
    """Gives a refusal unless all ranks can run their compiled code together.

    Ordinary arguments may differ between ranks, and so may the graphs.
    """
    world, call = sweep.sites.domain.world, f"job.sweep({sweep.name})"
    outline = course = 0
    if not isinstance(found, Refusal):
        program, inputs = found
        stages = len(planner.stages(program, sweep))
        outline = hash((_outline(program), stages, *(x.serial for x in inputs.storages)))
        course = planner.serial(program, sweep, inputs)
    identities, outlines, courses = map(
        set, world.meet(call, _identity(sweep, engine), outline, course)
    )
    if len(identities) > 1:
        raise CanopyError(
            f"The ranks call {call} with different tasks, fields, sites, seeds or settings.\n"
            "Every rank must make the same calls on jobs, grids and fields, in the same order."
        )
    if 0 in outlines:
        refusals = world.gather(call, found if isinstance(found, Refusal) else None)
        return next(filter(None, refusals))
    if len(outlines) > 1:
        return _UNLIKE
    if len(courses) > 1 or 0 in courses:
        planner.drop(program, sweep, inputs)
    return found


def _identity(sweep: Sweep, engine: str) -> int:
    line = getattr(getattr(body_of(sweep.task), "__code__", None), "co_firstlineno", 0)
    fields = (x.identity() for x in sweep.views)
    settings = digest(sweep.reduce + engine), sweep.threads or 0, sweep.merge_rounds
    sites = sweep.sites.serial, *sweep.sites.domain.shape, *sweep.sites.domain.partition.nodes
    return hash((line, sweep.seed, sweep.epoch, *sites, *settings, *fields))


@functools.lru_cache(maxsize=1024)
def _outline(program: Program) -> int:
    """All that decides which collective calls a compiled sweep makes, and what they carry."""
    totals = [(total.dtype, total.how) for total in program.totals]
    sends = [send._replace(route=0) for send in program.sends]
    drew = program.graph.value(program.totals[program.drew].ref)
    return digest(repr((totals, program.result, sends, drew, bool(program.fails))))
