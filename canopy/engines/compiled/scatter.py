"""Writes and adds to other sites. The kernel leaves the values in a buffer; this delivers them.

On MPI ranks the owner of a target fetches the value from the sender's buffer, as if it were a read.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.engines.compiled import spot_check
from canopy.engines.compiled.exchange import Blocks, Exchange
from canopy.engines.compiled.halo import held_coordinates
from canopy.ir.program import Part, Program
from canopy.lattice.box import Ints
from canopy.lattice.ghosts import NO_GHOSTS, Ghosts
from canopy.lattice.storage import Storage
from canopy.schedule.inspector import Asked
from canopy.task.sweep import Sweep
from canopy.task.writes import Clash, last_writes


class _Calls(NamedTuple):
    """Calls of `site.write` and `site.add`, by site in C order and then by call."""

    site: Ints
    send: Ints
    target: Ints

    def only(self, chosen: NDArray[Any]) -> "_Calls":
        return _Calls(*(column[chosen] for column in self))


class Scatter:
    """All that a program sends, in the order in which it applies. `storages` has the buffers."""

    def __init__(
        self,
        program: Program,
        wheres: Sequence[Any],
        storages: Sequence[Storage],
        asked: Asked | None,
    ) -> None:
        domain = storages[-1].domain
        reached = np.stack([wheres[send.route].indices.ravel() for send in program.sends], axis=1)
        site, send = np.nonzero(reached >= 0)
        calls, ghosts = _Calls(site, send, reached[site, send].astype(np.int64)), NO_GHOSTS
        self._exchange = None
        if asked is not None:
            calls, blocks = _dealt(program, calls, storages, asked)
            ghosts = Ghosts(blocks.sites(storages))
            self._exchange = Exchange(domain.world, blocks, storages, ghosts)
        self._moves = [
            _Moves(program, calls, slot, add, storages, ghosts)
            for slot, _ in program.buffers
            for add in (False, True)
        ]

    def settle(self, sweep: Sweep) -> None:
        """Keep only the last write to each place."""
        for moves in self._moves:
            moves.keep_the_last(sweep)

    def deliver(self, storages: Sequence[Storage]) -> None:
        if self._exchange is not None:
            self._exchange.run(storages)
        for moves in self._moves:
            moves.apply(storages)


def _dealt(
    program: Program, calls: _Calls, storages: Sequence[Storage], asked: Asked
) -> tuple[_Calls, Blocks]:
    """The calls that reach this rank's sites, and the blocks that bring the remote ones."""
    domain, world = storages[-1].domain, storages[-1].domain.world
    owner = np.empty_like(calls.site)
    for number, send in enumerate(program.sends):
        target, chosen = storages[send.slot].domain, calls.send == number
        coords = np.unravel_index(calls.target[chosen], target.shape)
        owner[chosen] = target.partition.owner(coords)
    # The schedule has the same remote calls, round by round. By site and field, the orders agree.
    slots = np.array([send.slot for send in program.sends])[calls.send]
    remote = np.flatnonzero(owner != world.rank)
    written = np.array([x.slot if writes and x.components else -1 for writes, _, x in asked.values])
    rows = np.flatnonzero(written[asked.value] >= 0)
    rows = rows[np.lexsort((written[asked.value[rows]], asked.site[rows]))]
    transfer = np.full_like(owner, -1)
    transfer[remote[np.lexsort((slots[remote], calls.site[remote]))]] = asked.transfer[rows]
    site = np.ravel_multi_index(held_coordinates(domain, calls.site), domain.shape)
    table = np.stack([site, calls.send, calls.target, transfer])
    given = [table[:, owner == rank] for rank in range(world.size)]
    table = np.concatenate(world.deal("planning messages", given), axis=1)
    *columns, transfer = table[:, np.argsort(table[0], kind="stable")]
    calls, pieces = _Calls(*columns), []
    for number, send in enumerate(program.sends):
        chosen = (calls.send == number) & (transfer >= 0)
        part = Part(program.buffer_of(send), tuple(send.buffered))
        pieces.append((part, calls.site[chosen], transfer[chosen]))
    return calls, Blocks.joined(pieces)


class _Moves:
    """One field's writes, or its adds: positions in the buffer's and in the field's memory."""

    def __init__(
        self,
        program: Program,
        calls: _Calls,
        slot: int,
        add: bool,
        storages: Sequence[Storage],
        ghosts: Ghosts,
    ) -> None:
        sends = program.sends
        self._slot, self._add = slot, add
        self._buffer = next(program.buffer_of(send) for send in sends if send.slot == slot)
        field, buffer = storages[slot], storages[self._buffer]
        widths = np.array([len(x.components) * (x.slot == slot and x.add == add) for x in sends])
        call = np.repeat(np.arange(len(calls.send)), widths[calls.send])
        within = np.arange(len(call)) - np.searchsorted(call, call) if widths.max() > 1 else 0
        site, send, target = calls.only(call)
        column = np.cumsum([0, *(len(x.components) for x in sends)])[send] + within
        components = np.array([k for x in sends for k in x.components], np.int64)[column]
        buffered = np.array([k for x in sends for k in x.buffered], np.int64)[column]
        self._targets = field.places(ghosts.slots_of(field.domain, target), components)
        self._sources = buffer.places(ghosts.slots_of(buffer.domain, site), buffered)
        self._unsettled = None if add else (site, target, field.domain)

    def apply(self, storages: Sequence[Storage]) -> None:
        field, buffer = storages[self._slot], storages[self._buffer]
        for shift in range(0, field.parts * field.lanes, field.lanes):
            moves = self._targets, buffer.buffer, self._sources
            field.buffer.scatter(field.part_dtype, *moves, shift, self._add)
        field.touch()

    def keep_the_last(self, sweep: Sweep) -> None:
        if self._unsettled is None:
            return
        (sites, reached, domain), self._unsettled = self._unsettled, None
        try:
            last = last_writes(self._targets, sites)
        except Clash as clash:
            spot_check.raise_own_error(sweep, clash.sites)
            target = domain.geometry.coords_of(reached[clash.writes[0]])
            raise clash.explain(sweep.name, sweep.sites.domain.geometry, target) from None
        self._targets, self._sources = self._targets[last], self._sources[last]
