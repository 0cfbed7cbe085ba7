"""What a sweep's tasks asked for, which a schedule alone shows only under the paper's policy."""

from typing import NamedTuple

import attrs
import numpy as np

from canopy.base.hardware import Schedule
from canopy.schedule.census import Census
from canopy.schedule.holdings import Held


class Tally(NamedTuple):
    """One sweep's exact counts, over all nodes."""

    remote_reads: int
    remote_writes: int
    rounds: int
    suspensions: int  # times that a site had to wait for a reply
    held_bytes: int = 0  # what the policy holds on the node where that is most
    notes: tuple[str, ...] = ()  # for the report; "{task}" stands for the task's name


@attrs.frozen(eq=False)
class Tallied(Schedule):
    """A whole job's schedule, with what was asked for. That of a recorded sweep has a `census`."""

    tally: Tally = attrs.field(kw_only=True)
    census: Census | None = attrs.field(default=None, kw_only=True)
    # Under `keep`: what the nodes hold afterwards of each part that a traced task reads.
    held: Held = attrs.field(factory=dict, kw_only=True)


def tally_of(schedule: Schedule) -> Tally:
    if isinstance(schedule, Tallied):
        return schedule.tally
    writes = int(schedule.blocks.sum(where=schedule.is_write, dtype=np.int64))
    reads, rounds = int(schedule.blocks.sum(dtype=np.int64)) - writes, len(schedule.flops)
    # With one thread nothing is switched, and each round but a node's last ends in one wait.
    waits = int(schedule.resumed.sum()) or rounds - np.count_nonzero(np.diff(schedule.first_round))
    return Tally(reads, writes, rounds, int(waits))


def census_of(schedule: Schedule) -> Census | None:
    return schedule.census if isinstance(schedule, Tallied) else None


def held_after(schedule: Schedule) -> Held:
    return schedule.held if isinstance(schedule, Tallied) else {}
