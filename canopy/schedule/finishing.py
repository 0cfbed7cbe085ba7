"""The last steps of a schedule, which need that of the whole job: offload's work, hops, buffers."""

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import Schedule
from canopy.schedule import buffers, mesh
from canopy.schedule.accesses import with_rounds
from canopy.schedule.carrying import Counts
from canopy.schedule.census import Census
from canopy.schedule.coalescing import PAPERS, Coalescing
from canopy.schedule.holdings import Held
from canopy.schedule.tally import Tallied, tally_of
from canopy.task.demands import Line

_NOT_OFFLOADED = "offload did not apply to {task}: "


@attrs.frozen(eq=False)
class Direct:
    """A whole job's schedule, in which each block goes straight to its owner, in any buffer.

    With no `counts`, each access is a block. `offloaded` is as a `Carriage` gives it.
    """

    schedule: Schedule
    counts: Counts | None = None
    offloaded: NDArray[np.float64] | None = None
    census: Census | None = None
    held: Held = attrs.Factory(dict)


def finished(
    direct: Direct, coalescing: Coalescing, task: Line, not_offloaded: str = ""
) -> Schedule:
    """`not_offloaded` is the reason, in case no result travels."""
    schedule, counts, census = direct.schedule, direct.counts, direct.census
    census = census and census._replace(task=task)
    if coalescing == PAPERS and census is None:
        return schedule
    tally, held_bytes = tally_of(schedule), 0 if counts is None else counts.held_bytes
    if counts is not None:
        tally = tally._replace(remote_reads=counts.reads, remote_writes=counts.writes)
    if direct.offloaded is not None and direct.offloaded.any():
        not_offloaded = ""
        schedule, results = _with_owners_work(schedule, direct.offloaded)
        held_bytes, census = held_bytes + results, census and census._replace(leading_rounds=1)
    if coalescing.hops > 1 and len(schedule.peer):
        schedule = mesh.relayed(schedule, coalescing.hops)
    if coalescing.buffer_bytes is not None:
        schedule = buffers.within(schedule, coalescing.buffer_bytes)
    has_note = coalescing.offload and not_offloaded and tally.remote_reads
    notes = (_NOT_OFFLOADED + not_offloaded,) if has_note else ()
    tally = tally._replace(held_bytes=held_bytes + mesh.most_forwarded(schedule), notes=notes)
    columns = attrs.asdict(attrs.evolve(schedule, overlaps=coalescing.overlap), recurse=False)
    return Tallied(**columns, tally=tally, census=census, held=direct.held)


def with_reason(schedule: Schedule, not_offloaded: str) -> Schedule:
    """A finished one, with another reason why `offload` did not apply, if it has any."""
    if not (isinstance(schedule, Tallied) and schedule.tally.notes):
        return schedule
    return attrs.evolve(
        schedule, tally=schedule.tally._replace(notes=(_NOT_OFFLOADED + not_offloaded,))
    )


def _with_owners_work(schedule: Schedule, offloaded: NDArray[np.float64]) -> tuple[Schedule, int]:
    """Each node begins with a round in which it works out, and stores, what others will ask for.

    Gives the most bytes of those results on any node too.
    """
    flops, results = (np.bincount(schedule.peer, x, schedule.nodes) for x in offloaded.T)
    first = schedule.first_round + np.arange(schedule.nodes + 1)
    zeros = np.zeros(len(schedule.flops), np.int64)
    if schedule.copied is None:
        schedule = attrs.evolve(schedule, lookups=zeros, copied=zeros)
    schedule = with_rounds(schedule, first, leading=1)
    assert schedule.copied is not None
    schedule.flops[first[:-1]], schedule.copied[first[:-1]] = flops, results
    return schedule, int(results.max())
