"""Which messages carry a round's accesses. Every engine follows the job's policy, on ranks too."""

import abc
from collections.abc import Callable
from typing import ClassVar

import attrs
import numpy as np

from canopy.base.hardware import Schedule
from canopy.lattice.box import Ints
from canopy.lattice.geometry import MAX_SITES
from canopy.schedule import users_policy
from canopy.schedule.accesses import Accesses, Rounds
from canopy.schedule.coalescing import PAPERS, Blocks, Coalescing


class Policy(abc.ABC):
    """How a node runs its sites and sends their accesses. No policy changes a value.

    It has no state, and treats each round by itself: the actors ask it about one round at a time,
    and the inspector about many at once.
    """

    multithreading: ClassVar[bool]
    # Whether other owners may mean another order. If so, a stencil's transfers are shifted from
    # node to node and then put in the order of their `batches`.
    orders_by_owner: ClassVar[bool]
    # Whether a round's accesses to one owner, in one direction, may come to it as one row.
    takes_bundles: ClassVar[bool]
    # Whether a traced task's access waits only for the replies that it needs, and not for all that
    # came before it. The actors keep the task's own order.
    merge_rounds = False
    coalescing = PAPERS

    @abc.abstractmethod
    def thread_limit(self, sites: int) -> int:
        """The most sites that a node keeps suspended, on a grid of so many."""

    @abc.abstractmethod
    def batches(self, accesses: Accesses) -> Ints:
        """The batch that each access is in, counted from 0 in the order in which they leave.

        A batch has one round, one owner and one direction. A round's reads go before its writes.
        """

    def transfers(self, accesses: Accesses) -> Ints:
        """The same for transfers. Each batch is one, unless a user's policy splits it."""
        batch, own = self.batches(accesses), self.coalescing.transfers
        return batch if own is None or not len(batch) else users_policy.split(own, accesses, batch)

    def unmerged(self) -> "Policy":
        """As the actors follow it, which keep each task's own order."""
        return self

    def with_transfers(self, transfers: Callable[[Blocks], Ints]) -> "Policy":
        """With this in place of a user's policy, if it follows one."""
        return self

    def schedule(self, rounds: Rounds, accesses: Accesses) -> tuple[Schedule, Ints]:
        """What the machine is to time, and the `transfers` that are in it."""
        transfer = self.transfers(accesses)
        count = int(transfer.max(initial=-1)) + 1
        carried: Ints | slice = slice(None)  # any one access stands for its transfer
        blocks = np.ones_like(transfer) if accesses.blocks is None else accesses.blocks
        payload, addresses = accesses.nbytes, accesses.sends_address
        if count < len(transfer) or np.any(transfer[1:] < transfer[:-1]):
            carried = np.empty(count, np.int64)
            carried[transfer] = np.arange(len(transfer))
            blocks, payload, addresses = (
                np.bincount(transfer, x) for x in (accesses.blocks, payload, addresses)
            )
        counts = np.bincount(accesses.round[carried], minlength=len(rounds.flops))
        schedule = Schedule(
            first_round=rounds.first,
            flops=rounds.flops.copy(),
            memory_bytes=rounds.memory_bytes.copy(),
            resumed=rounds.resumed * self.multithreading,
            first_transfer=np.append(0, np.cumsum(counts)),
            peer=accesses.owner[carried].astype(np.int32),
            blocks=blocks.astype(np.int32),
            payload=payload.astype(np.int64),
            is_write=accesses.is_write[carried].astype(bool),
            addresses=addresses.astype(np.int32),
        )
        return schedule, transfer


@attrs.frozen
class OneByOne(Policy):
    """Multithreading off: one site at a time, no thread switch, and a transfer for each access."""

    multithreading = orders_by_owner = takes_bundles = False

    def thread_limit(self, sites: int) -> int:
        return 1

    def batches(self, accesses: Accesses) -> Ints:
        transfer = np.arange(len(accesses.round))
        if accesses.is_write.any():
            order = np.argsort(2 * accesses.round + accesses.is_write, kind="stable")
            transfer[order] = transfer.copy()
        return transfer


@attrs.frozen
class ByOwner(Policy):
    """The ACPMAPS paper's: a round's reads from one owner travel together, and so do its writes.

    Each of the job's `nodes` starts with the owner after itself, so that they do not all call on
    node 0 at once. `merge_rounds` also lifts the limit on `threads`.
    """

    nodes: int
    threads: int
    merge_rounds: bool = False
    coalescing: Coalescing = attrs.field(default=PAPERS, repr=str)  # ranks compare the text

    multithreading = orders_by_owner = takes_bundles = True

    def thread_limit(self, sites: int) -> int:
        return sites if self.merge_rounds else self.threads

    def unmerged(self) -> Policy:
        return attrs.evolve(self, threads=self.thread_limit(MAX_SITES), merge_rounds=False)

    def with_transfers(self, transfers: Callable[[Blocks], Ints]) -> Policy:
        return attrs.evolve(self, coalescing=attrs.evolve(self.coalescing, transfers=transfers))

    def batches(self, accesses: Accesses) -> Ints:
        key = np.subtract(accesses.owner, accesses.node, dtype=np.int64)
        key += (2 * accesses.round + accesses.is_write - (key >> 63)) * self.nodes  # it wraps
        if np.all(key[1:] > key[:-1]):  # as bundles come
            return np.arange(len(key))
        if key.max(initial=0) < 4 * len(key):  # so few are possible that no sort is needed
            return np.asarray((np.cumsum(np.bincount(key) > 0) - 1)[key])
        order, transfer = np.argsort(key, kind="stable"), np.empty(len(key), np.int64)
        transfer[order] = np.cumsum(np.diff(key[order], prepend=-1) != 0) - 1
        return transfer
