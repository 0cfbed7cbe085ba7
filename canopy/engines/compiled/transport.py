"""How a compiled sweep gets at other nodes' sites."""

from collections.abc import Sequence
from typing import NamedTuple

from canopy.base.hardware import Schedule
from canopy.engines.compiled.exchange import Exchange
from canopy.engines.compiled.outbox import Send
from canopy.engines.compiled.scatter import Calls, own_calls
from canopy.ir.analysis import Analysis
from canopy.lattice.sets import SiteCache, Sites, Where
from canopy.lattice.storage import Storage
from canopy.schedule import inspector, noted
from canopy.schedule.inspector import Demand, Manifest
from canopy.schedule.noted import Noted
from canopy.schedule.policy import Policy

Storages = Sequence[Storage]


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

    def __init__(self, policy: Policy) -> None:
        self._policy, self._schedules = policy, SiteCache()

    def inspect(self, demand: Demand, storages: Storages) -> tuple[Schedule, Manifest | None]:
        """The schedule, and what real messages need. Tasks that ask for the same share one."""
        # A schedule is timed once, and the fields' sizes decide the tier of memory.
        sizes = sorted((id(x.domain), x.nbytes) for x in storages)
        key = demand.patterns, demand.cost, *sizes, demand.choices is not None and object()
        schedule = self._schedules.get(
            demand.sites, demand.wheres, key, lambda: inspector.whole_schedule(demand, self._policy)
        )
        return schedule, None

    def inspect_notes(self, demand: Demand, notes: Noted) -> tuple[Schedule, Manifest | None]:
        """The same, for a sweep whose accesses have been noted."""
        return noted.LogInspector(demand, self._policy, notes).whole_schedule(), None

    def on_one_node(self, flops: float, memory_bytes: float, sites: int) -> Schedule:
        return noted.on_one_node(flops, memory_bytes, sites, self._policy)

    def halo(self, analysis: Analysis, reach: Reach) -> Exchange | None:
        """What brings the values that a kernel loads from other processes, if there are any."""
        return None

    def calls(self, sends: list[Send], reach: Reach) -> tuple[Calls, Exchange | None]:
        """The updates that come to the held sites, and what brings their values."""
        return own_calls(sends, reach.wheres), None
