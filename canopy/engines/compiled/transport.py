"""How a compiled sweep gets at other nodes' sites."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.backends.interface import Backend, Kernel
from canopy.base.hardware import Schedule
from canopy.engines.compiled.exchange import Exchange
from canopy.engines.compiled.outbox import Send
from canopy.engines.compiled.scatter import Scatter, own_calls
from canopy.engines.interface import Scheduling
from canopy.ir.analysis import Analysis
from canopy.lattice.sets import SiteCache, Sites, Where
from canopy.lattice.storage import Storage
from canopy.schedule import noted, whole
from canopy.schedule.coalescing import PAPERS
from canopy.schedule.finishing import Direct, finished
from canopy.schedule.holdings import Held
from canopy.schedule.inspector import Demand, Inspector, Manifest
from canopy.schedule.noted import LogInspector, Noted
from canopy.task.sweep import Sweep, defined_at
from canopy.tracing.offloading import NO_CUTS, Cuts, cuts_of
from canopy.tracing.trace import Trace

if TYPE_CHECKING:
    from canopy.engines.compiled.merging import MergingScatter
    from canopy.engines.compiled.offloaded import Offloaded

Storages = Sequence[Storage]
Inspected = tuple[Schedule, Manifest | None]  # with what real messages need


class Reach(NamedTuple):
    """Where a kernel's sites read and write. With no `manifest`, it is in no schedule."""

    sites: Sites
    wheres: Sequence[Where]
    storages: Storages
    manifest: Manifest | None = None


class Transport:
    """Finds a sweep's schedule, and brings a kernel the values of other processes.

    The case of one process, which has all sites at hand. `RankTransport` is the other.
    """

    def __init__(self, scheduling: Scheduling) -> None:
        self.scheduling, self._schedules = scheduling, SiteCache()
        self._policy, self.coalescing = scheduling.policy, scheduling.policy.coalescing

    def cuts(self, trace: Trace) -> Cuts:
        """What the owners work out."""
        return cuts_of(trace) if self.coalescing.offload else NO_CUTS

    def held(self, trace: Trace, storages: Storages) -> Held:
        """What the nodes have kept of all that it reads. A schedule holds only while this does."""
        keeper = self.scheduling.keeper
        return {} if keeper is None else keeper.held(trace.parts_read, storages)

    def inspect(
        self, trace: Trace, sweep: Sweep, reach: Reach, choices: NDArray[np.int32] | None
    ) -> Inspected:
        """Tasks that ask for the same share one schedule."""
        demand = self._demand(trace, reach, choices)
        # A schedule is timed once, and the fields' sizes decide the tier of memory.
        sizes = sorted((id(x.domain), x.nbytes) for x in reach.storages)
        asked: Hashable = tuple(pattern.outline() for pattern in trace.patterns)
        if self.coalescing != PAPERS:
            grids = (id(x.domain) for x in reach.storages)
            asked = trace.patterns, *grids, *demand.offloads.items(), *demand.held.items()
        is_alone = choices is not None or self.scheduling.takes_census
        schedule = self._schedules.get(
            reach.sites,
            reach.wheres,
            (asked, trace.cost, *sizes, is_alone and object()),
            lambda: self._inspected(Inspector(demand, self._policy), trace, sweep, reach)[0],
        )
        return schedule, None

    def inspect_notes(self, trace: Trace, sweep: Sweep, reach: Reach, notes: Noted) -> Inspected:
        """The same, for a sweep whose accesses have been noted."""
        inspector = LogInspector(self._demand(trace, reach, None), self._policy, notes)
        return self._inspected(inspector, trace, sweep, reach)

    def on_one_node(self, sweep: Sweep, flops: float, memory_bytes: float) -> Schedule:
        schedule = noted.on_one_node(flops, memory_bytes, sweep.sites.size, self._policy)
        direct = whole.alone(schedule, sweep.sites.domain, self.scheduling.takes_census)
        return finished(direct, self.coalescing, defined_at(sweep.task))

    def halo(self, analysis: Analysis, reach: Reach) -> Exchange | None:
        """What brings the values that a kernel loads from other processes, if there are any."""
        return None

    def offloaded(
        self, backend: Backend, kernel: Kernel, trace: Trace, reach: Reach
    ) -> "Offloaded | None":
        """In place of a `halo`, if other processes are to send results."""
        return None

    def scatter(self, sends: list[Send], reach: Reach) -> "Scatter | MergingScatter":
        """What delivers the updates that come to the held sites."""
        calls = own_calls(sends, reach.wheres)
        return Scatter(reach.sites.domain.world, sends, calls, None, reach.storages)

    def _demand(self, trace: Trace, reach: Reach, choices: NDArray[np.int32] | None) -> Demand:
        asked = trace.patterns, trace.cost, reach.wheres, choices, self.scheduling.posts_ahead
        return Demand(
            reach.sites, *asked, self.cuts(trace).offloads, self.held(trace, reach.storages)
        )

    def _inspected(
        self, inspector: Inspector, trace: Trace, sweep: Sweep, reach: Reach
    ) -> Inspected:
        direct, manifest = self._direct(inspector, tuple(reach.storages))
        reason = self.cuts(trace).reason
        return finished(direct, self.coalescing, defined_at(sweep.task), reason), manifest

    def _direct(
        self, inspector: Inspector, fields: tuple[Storage, ...]
    ) -> tuple[Direct, Manifest | None]:
        return whole.in_one_process(inspector, fields, self.scheduling.takes_census), None
