"""What the nodes' sites do and ask for, round by round, before anything is said of messages."""

from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import Schedule
from canopy.lattice.box import Ints, ranges

Amounts = NDArray[np.float64]  # of work: one for each of some sites, or with no axis one for all

BY_ROUND = "flops", "memory_bytes", "resumed", "lookups", "copied"  # a schedule's columns


class Rounds(NamedTuple):
    """Node `n` has the rounds `first[n]:first[n + 1]`. Each has work, and then makes accesses."""

    first: Ints
    flops: NDArray[np.float64]
    memory_bytes: NDArray[np.float64]
    resumed: Ints  # sites, which the replies of the last round have let go on


class Accesses(NamedTuple):
    """Reads and changes of other nodes' values: a row for each. A site's are in order."""

    round: NDArray[Any]
    node: NDArray[Any]
    owner: NDArray[Any]
    nbytes: NDArray[Any]
    is_write: NDArray[Any]
    sends_address: NDArray[Any]
    blocks: Ints | None = None  # if a row is a bundle of so many; the others are then its sums
    site: Ints | None = None  # the index of the one that asks, where a user's policy is to see it


def senders_of(schedule: Schedule) -> tuple[Ints, Ints]:
    """For each transfer: its node, and which of that node's rounds it leaves in."""
    counts, sent = np.diff(schedule.first_round), np.diff(schedule.first_transfer)
    turn = np.arange(len(sent)) - np.repeat(schedule.first_round[:-1], counts)
    return np.repeat(np.repeat(np.arange(schedule.nodes), counts), sent), np.repeat(turn, sent)


def with_rounds(schedule: Schedule, first_round: Ints, leading: int) -> Schedule:
    """With empty rounds added: so many before each node's own, and the rest after them."""
    old = ranges(first_round[:-1] + leading, np.diff(schedule.first_round))

    def padded(column: Any) -> Any:
        new = np.zeros(first_round[-1], column.dtype)
        new[old] = column
        return new

    columns = {name: getattr(schedule, name) for name in BY_ROUND}
    return attrs.evolve(
        schedule,
        first_round=first_round,
        first_transfer=np.append(0, np.cumsum(padded(np.diff(schedule.first_transfer)))),
        **{name: padded(x) for name, x in columns.items() if x is not None},
    )
