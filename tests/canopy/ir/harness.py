"""Run a sweep's program through the IR's interpreter, beside the sweep itself."""

import numpy as np

from canopy.engines.compiled import outbox
from canopy.engines.compiled.totals import reader
from canopy.ir.interpreter import State, interpret
from canopy.ir.passes import tuned
from canopy.ir.verifier import verify
from canopy.job.job import runner_of
from canopy.lattice.view import View
from canopy.tracing.trace import Refusal


def numbers(storage):
    """A field as `[site, number]`."""
    values = View(storage).copy_out(storage.domain.held)
    return values.reshape(storage.domain.size, -1).view(storage.part_dtype)


def effects_of(job, task, *args, over=None, reduce="sum", **kwargs):
    """The sweep, its program, its storages and the interpreter's effects; None with no trace."""
    runner = runner_of(job)
    sweep = runner.describe(task, args, kwargs, over, reduce)
    trace, (storages, maps, scalars, tables, _), _ = runner.engines.traces.bind(sweep)
    if isinstance(trace, Refusal):
        return None
    program, domain = trace.program, sweep.sites.domain
    verify(program)
    verify(tuned(outbox.lowered(program)[0]))
    sites = np.ravel_multi_index(sweep.sites.members(domain.held), domain.shape)
    fields, maps = list(map(numbers, storages)), [x.indices.ravel() for x in maps]
    state = State(domain.geometry, sites, fields, maps, scalars, tables, sweep.seed, sweep.epoch)
    return sweep, program, storages, interpret(program, state)


def interpreted(job, task, *args, **kwargs):
    """What `job.sweep` would give, and each storage that it uses with its numbers afterwards.

    None if the task has no trace, or its program fails at some site. It changes nothing.
    """
    found = effects_of(job, task, *args, **kwargs)
    if found is None or found[-1].failed.size:
        return None
    sweep, program, storages, effects = found
    value = reader(program, sweep.reduce)(effects.totals) if sweep.sites.size else None
    return value, dict(zip(storages, effects.fields, strict=True))
