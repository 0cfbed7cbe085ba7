"""A short cut for a compiled sweep that has run before, as a solver's do thousands of times.

When the guards of its trace hold, all that was checked and looked up then holds too. What remains
is written out as one straight function, since a small sweep's time goes into Python's calls.
"""

import time
import weakref
from collections.abc import Callable
from typing import Any

from canopy.backends.cpu.launch import result_of
from canopy.base.interrupts import uninterrupted
from canopy.engines.compiled.executable import Prepared
from canopy.ir.program import Leaf
from canopy.task import random
from canopy.task.sweep import Sweep, is_plain
from canopy.tracing.guards import Binder

MISSED = object()

Repeat = Callable[..., Any]

_TEMPLATE = """
def repeat(task, args, kwargs, over, reduce, seed, runner):
    if over is not given_as() or (over is None) is not {is_default}: return MISSED
    if type(reduce) is not str or reduce != how: return MISSED
    began = now()
    inputs, prepared = bind(task, args, kwargs), ready()
    if inputs is None or prepared is None: return MISSED
    (storages, _, scalars, tables), launch, epoch = inputs, prepared.launch, runner.epoch
    if {lacks_a_spare}: return MISSED
    launch.pack({words})
    with uninterrupted():
        launch.run_chunks({workers})
        prepared.commit(storages)
        runner.epoch = (epoch + {drew}) & {max_epoch}
        runner.ledger.charge(task.__name__, prepared.bill, {charge}, now() - began, 0.0)
    return {value}
"""


def can_repeat(sweep: Sweep, prepared: Prepared) -> bool:
    """Whether all but the values is the same each time, and nothing can go wrong."""
    program = prepared.launch.kernel.program
    flags = (program.totals[position].ref for position in (program.drew, program.returns))
    return bool(
        is_plain(sweep.task)
        and sweep.sites.size
        and prepared.launch.halo is None
        and not program.fails
        and len(program.itineraries) == 1
        and all(isinstance(route, tuple) for route in program.routes)
        and None not in map(program.graph.value, flags)
    )


def repeat_of(
    sweep: Sweep,
    bind: Binder,
    prepared: Prepared,
    workers: int,
    value: Any,
    charge: tuple[Any, ...],
) -> Repeat:
    """`value` is what the sweep has just given, and `charge` the ledger's unchanging arguments.

    The repeat keeps no field, set or plan alive. It gives `MISSED` if it does not apply.
    """
    launch, program = prepared.launch, prepared.launch.kernel.program
    spares = {slot: f"storages[{slot}].spare" for slot in prepared.deferred}
    source = _TEMPLATE.format(
        lacks_a_spare=" or ".join(f"{spare} is None" for spare in spares.values()) or False,
        words=launch.frame_source({slot: f"{spare}.address" for slot, spare in spares.items()}),
        is_default=sweep.over is None,
        workers=workers,
        drew=int(bool(program.graph.value(program.totals[program.drew].ref))),
        max_epoch=random.MAX_EPOCH,
        charge=", ".join(map(repr, charge)),
        value=_value_source(prepared, value),
    )
    names: dict[str, Any] = {
        "MISSED": MISSED,
        "bind": bind,
        "given_as": type(None) if sweep.over is None else weakref.ref(sweep.over),
        "how": sweep.reduce,
        "now": time.perf_counter,
        "program": program,
        "ready": weakref.ref(prepared),
        "result_of": result_of,
        "uninterrupted": uninterrupted,
    }
    exec(source, names)
    repeat: Repeat = names.pop("repeat")
    return repeat


def _value_source(prepared: Prepared, value: Any) -> str:
    form = prepared.launch.kernel.program.result
    if form is None:
        return repr(value)
    if isinstance(form, Leaf) and type(value) is float:
        return f"float(launch.totals()[{form.totals.start}])"
    return "result_of(program, launch.totals(), how)"
