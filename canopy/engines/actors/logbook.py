"""The actors' log of their accesses, one by one, where a policy or a census asks which is which."""

import operator

import numpy as np

from canopy.engines.actors.blocks import RemoteRead, RemoteWrite
from canopy.engines.actors.cache import Cache, index_of, part_of
from canopy.schedule import replaying
from canopy.schedule.accesses import Rounds
from canopy.schedule.carrying import KEPT, KEY_BYTES, Asked, Carriage, Kind
from canopy.schedule.census import Replay
from canopy.schedule.policy import Policy

_by_site = operator.attrgetter("site")


class Logbook:
    """One node's accesses in a sweep, as in `Asked`. With a `cache`, reads share blocks.

    `lives` has each site's index, and the rounds in which it has started and ended.
    """

    def __init__(self, node: int, cache: Cache | None) -> None:
        self.node, self.cache = node, cache
        self.lives: list[tuple[int, int, int]] = []
        self.writes: dict[int, RemoteWrite] = {}  # by row
        self._kinds: dict[Kind, int] = {}
        self._rows: list[tuple[int, ...]] = []
        self._carriers: dict[RemoteRead | None, int] = {None: KEPT}

    def note(
        self, turn: int, reads: list[RemoteRead], writes: list[RemoteWrite]
    ) -> list[RemoteRead]:
        """A round's accesses, which this puts in order. Gives the blocks that are to be fetched."""
        reads.sort(key=_by_site)  # stable: a site's calls keep their order
        writes.sort(key=_by_site)
        blocks = []
        for read in reads:
            block, row = read if self.cache is None else self.cache.block_for(read), len(self._rows)
            carrier = row if self.cache is None else self._carriers.setdefault(block, row)
            if block is not None and carrier == row:
                blocks.append(block)
            self._add(turn, read, 0, carrier)
        for write in writes:
            self.writes[len(self._rows)] = write
            self._add(turn, write, write.change.verb, len(self._rows))
        return blocks

    def carriage(self, policy: Policy, rounds: Rounds) -> Carriage:
        asked = Asked._make(np.array(self._rows, np.int64).reshape(-1, len(Asked._fields)).T)
        return Carriage(policy, rounds, asked, [*self._kinds])

    def kept_bytes(self) -> int:
        """Of the parts that it has read, from earlier sweeps."""
        kept = () if self.cache is None else self.cache.kept.items()
        return sum(
            len(x) * (len(part) * field.dtype.itemsize + KEY_BYTES) for (field, part), x in kept
        )

    def replay(self, carriage: Carriage) -> Replay:
        site, start, end = np.array(sorted(self.lives), np.int64).reshape(-1, 3).T
        sites = site, np.full(len(site), self.node), start, end
        nodes = np.array([self.node])
        return replaying.bounded([replaying.replay_of(nodes, carriage, sites, True)], nodes)

    def _add(self, turn: int, access: RemoteRead | RemoteWrite, verb: int, carrier: int) -> None:
        view, is_write = access.view, type(access) is RemoteWrite
        kind = Kind(part_of(view), view.nbytes, is_write, verb, access.sends_address, access.line)
        sites = access.site, index_of(view, access.coords)
        number = self._kinds.setdefault(kind, len(self._kinds))
        self._rows.append((turn, self.node, access.owner, *sites, number, carrier))
