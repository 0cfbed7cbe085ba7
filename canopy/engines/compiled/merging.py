"""Under `combine` on ranks: fold a planned sweep's updates in their outboxes, before they leave."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from canopy.engines import combining
from canopy.engines.compiled.outbox import Send
from canopy.engines.compiled.scatter import Calls, Scatter
from canopy.lattice.box import Ints
from canopy.lattice.domain import Domain
from canopy.lattice.ghosts import NO_GHOSTS
from canopy.lattice.storage import Storage
from canopy.task.writes import WRITE, Clash


class _Alike(NamedTuple):
    """The remote calls with one field, verb and part, and where their values lie in the outbox."""

    send: Send
    target: Ints
    carrier: Ints
    slots: Ints
    boxed: Ints


class MergingScatter:
    """As a `Scatter`, but only the calls that carry others leave their rank.

    In a sweep whose values must not be folded, all leave, through the `whole` scatter.
    """

    def __init__(
        self,
        sends: list[Send],
        remote: Calls,
        carrier: Ints,
        swept: Domain,
        merged: Scatter,
        whole: Callable[[Sequence[Storage]], Scatter],
    ) -> None:
        """The sites of the `remote` calls are indices."""
        self._world, self._merged, self._make_whole = swept.world, merged, whole
        self._whole: Scatter | None = None
        self._chosen = merged
        self.is_contested = any(send.verb == WRITE for send in sends)
        alike = defaultdict(list)
        for number, send in enumerate(sends):
            alike[send.slot, send.verb, send.components].append(number)
        self._fields: dict[int, list[_Alike]] = defaultdict(list)
        for numbers in alike.values():
            rows, send = np.flatnonzero(np.isin(remote.send, numbers)), sends[numbers[0]]
            first = np.array([x.boxed.start for x in sends])[remote.send[rows]]
            slots = NO_GHOSTS.slots_of(swept, remote.site[rows])[:, None]
            boxed = first[:, None] + np.arange(len(send.components))
            self._fields[send.slot].append(
                _Alike(send, remote.target[rows], carrier[rows], slots, boxed)
            )

    def fetch(self, storages: Sequence[Storage]) -> None:
        fields = [[(x, _updates(x, storages)) for x in field] for field in self._fields.values()]
        may_fold = all(combining.may_fold([updates for _, updates in x]) for x in fields)
        if self._world.any(combining.CALL, not may_fold):
            self._chosen = self._whole = self._whole or self._make_whole(storages)
        else:
            self._chosen = self._merged
            for alike, updates in (pair for field in fields for pair in field):
                storages[alike.send.outbox].put(alike.slots, alike.boxed, updates.folded())
        self._chosen.fetch(storages)

    def clash(self, storages: Sequence[Storage]) -> Clash | None:
        return self._chosen.clash(storages)

    def deliver(self, storages: Sequence[Storage]) -> None:
        self._chosen.deliver(storages)


def _updates(alike: _Alike, storages: Sequence[Storage]) -> combining.Updates:
    send, target, carrier, slots, boxed = alike
    values = storages[send.outbox].get(slots, boxed)
    return combining.Updates(send.verb, send.components, target, carrier, values)
