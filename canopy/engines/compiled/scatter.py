"""Deliver a sweep's updates, from the outboxes in which the kernel has left their values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.engines.compiled.exchange import Exchange
from canopy.engines.compiled.outbox import Send
from canopy.lattice.box import Ints
from canopy.lattice.ghosts import NO_GHOSTS, Ghosts
from canopy.lattice.storage import Storage
from canopy.ranks.world import World
from canopy.task.writes import Clash, first, last_writes

_CALL = "planning writes"


class Calls(NamedTuple):
    """Calls of `site.write` and `site.add`, by site in C order and then by call."""

    site: Ints
    send: Ints
    target: Ints

    def only(self, chosen: NDArray[Any]) -> "Calls":
        return Calls(*(column[chosen] for column in self))


def own_calls(sends: list[Send], wheres: Sequence[Any]) -> Calls:
    """Those that the held sites make. A site is given by its place among them."""
    reached = np.stack([wheres[send.address].indices.ravel() for send in sends], axis=1)
    site, send = np.nonzero(reached >= 0)
    return Calls(site, send, reached[site, send].astype(np.int64))


class Scatter:
    """The updates of the held sites, in the order in which they apply. `storages` has the outboxes.

    With a `clash` it cannot deliver. Making one is collective.
    """

    def __init__(
        self,
        world: World,
        sends: list[Send],
        calls: Calls,
        exchange: Exchange | None,
        storages: Sequence[Storage],
    ) -> None:
        self._exchange = exchange
        ghosts = NO_GHOSTS if self._exchange is None else self._exchange.ghosts
        self._moves, clashes = [], []
        with world.together(_CALL):
            for slot, outbox in {send.slot: send.outbox for send in sends}.items():
                for which in (slot, outbox, False), (slot, outbox, True):
                    try:
                        self._moves.append(_moves(sends, calls, which, storages, ghosts))
                    except Clash as clash:
                        clashes.append(clash.with_traceback(None))
        self.clash = first(world.gather(_CALL, first(clashes)))

    def deliver(self, storages: Sequence[Storage]) -> None:
        if self._exchange is not None:
            self._exchange.start(storages).finish()
        for slot, outbox, add, targets, sources in self._moves:
            field, source = storages[slot], storages[outbox].buffer
            for shift in range(0, field.parts * field.lanes, field.lanes):
                field.buffer.scatter(field.part_dtype, targets, source, sources, shift, add)
            field.touch()


class _Moves(NamedTuple):
    """One field's writes, or its adds: places in the field's and in the outbox's buffer."""

    slot: int
    outbox: int
    add: bool
    targets: Ints
    sources: Ints


def _moves(
    sends: list[Send],
    calls: Calls,
    which: tuple[int, int, bool],
    storages: Sequence[Storage],
    ghosts: Ghosts,
) -> _Moves:
    slot, outbox, add = which
    field, source = storages[slot], storages[outbox]
    widths = np.array([len(x.components) * (x.slot == slot and x.add == add) for x in sends])
    call = np.repeat(np.arange(len(calls.send)), widths[calls.send])
    within = np.arange(len(call)) - np.searchsorted(call, call) if widths.max() > 1 else 0
    site, send, target = calls.only(call)
    column = np.cumsum([0, *(len(x.components) for x in sends)])[send] + within
    components = np.array([k for x in sends for k in x.components], np.int64)[column]
    boxed = np.array([k for x in sends for k in x.boxed], np.int64)[column]
    targets = field.places(ghosts.slots_of(field.domain, target), components)
    sources = source.places(ghosts.slots_of(source.domain, site), boxed)
    if add:
        return _Moves(*which, targets, sources)
    last = last_writes(targets, site, lambda n: np.unravel_index(target[n], field.domain.shape))
    return _Moves(*which, targets[last], sources[last])
