"""What a recording keeps of a job's sweeps. Its size does not grow with their number."""

import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import Schedule
from canopy.job.ledger import Bill

MAX_BINS = 1024  # on larger jobs, traffic is added up over runs of nodes
MAX_KEPT_STEPS = 500_000  # rounds and transfers
MAX_KEPT_SWEEPS = 20_000


class Kept(NamedTuple):
    """A sweep, or a stage of a collective, with all that it takes to draw its timeline."""

    task: str
    schedule: Schedule
    bill: Bill
    summed_bytes: int


class Load(NamedTuple):
    """How busy one resource of the machine was."""

    resource: str
    kind: str
    load: float  # the share of the emulated time for which it was busy


class Tape:
    """A ledger's observer, which keeps totals over all sweeps and the first few in full."""

    def __init__(self, nodes: int) -> None:
        self.nodes_per_bin = -(-nodes // MAX_BINS)
        self._bins = -(-nodes // self.nodes_per_bin)
        self._flows: weakref.WeakKeyDictionary[Schedule, Any] = weakref.WeakKeyDictionary()
        self.reset()

    def reset(self) -> None:
        self.traffic = np.zeros((self._bins, self._bins), np.int64)  # bytes, by source and target
        self.opening: list[Kept] = []
        self.steps = 0  # sweeps, and stages of collectives
        self._kept_size = 0
        self._busy: Any = 0.0
        self._resources: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())

    def note(self, task: str, schedule: Schedule, bill: Bill, summed_bytes: int) -> None:
        if schedule not in self._flows:
            self._flows[schedule] = self._flow(schedule)
        pairs, payload = self._flows[schedule]
        self.traffic.reshape(-1)[pairs] += payload
        self.steps += 1
        self._busy += bill.timing.busy
        self._resources = bill.timing.resource_names, bill.timing.resource_kinds
        if self._kept_size < MAX_KEPT_STEPS and len(self.opening) < MAX_KEPT_SWEEPS:
            self.opening.append(Kept(task, schedule, bill, summed_bytes))
            self._kept_size += len(schedule.flops) + len(schedule.peer) + len(bill.timing.busy)

    def loads(self, seconds: float) -> list[Load]:
        """The resources that were used, the busiest first."""
        names, kinds = self._resources
        busy = np.atleast_1d(self._busy)
        order = np.argsort(-busy, kind="stable").tolist()
        return [Load(names[i], kinds[i], float(busy[i]) / seconds) for i in order if busy[i]]

    def _flow(self, schedule: Schedule) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The places in `traffic` that a schedule adds to, and how much."""
        transfers = np.diff(schedule.first_transfer[schedule.first_round])
        node = np.repeat(np.arange(schedule.nodes), transfers) // self.nodes_per_bin
        peer = schedule.peer.astype(np.int64) // self.nodes_per_bin
        place = np.where(schedule.is_write, node * self._bins + peer, peer * self._bins + node)
        pairs, pair_of_transfer = np.unique(place, return_inverse=True)
        return pairs, np.bincount(pair_of_transfer, schedule.payload).astype(np.int64)
