"""Work out a sweep's schedule from the accesses and the work that a kernel has noted."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from canopy.base.hardware import Schedule
from canopy.ir.tables import kinds_in, targets_in
from canopy.lattice.box import Ints, ranges
from canopy.lattice.domain import Domain
from canopy.schedule import bundles, waves
from canopy.schedule.accesses import Accesses, Amounts, Rounds
from canopy.schedule.inspector import AT_ONCE, Demand, Inspector, Remote
from canopy.schedule.policy import Policy
from canopy.schedule.surface import surface
from canopy.task.demands import LOGGED


class Noted(NamedTuple):
    """The log of accesses, as `ir.tables` describes it, and the work of each held site."""

    firsts: Ints
    words: Ints
    targets: Sequence[Domain]  # by kind
    flops: Amounts
    memory_bytes: Amounts


def on_one_node(flops: float, memory_bytes: float, sites: int, policy: Policy) -> Schedule:
    count, none = min(sites, 1), np.empty(0, np.int64)
    work = np.full(count, flops, float), np.full(count, memory_bytes, float)
    rounds = Rounds(np.array([0, count]), *work, np.zeros(count, np.int64))
    return policy.schedule(rounds, Accesses(none, none, none, none, none, none))[0]


class LogInspector(Inspector):
    """Finds the same accesses as the actors make, in a log. The patterns only list its kinds."""

    def __init__(self, demand: Demand, policy: Policy, noted: Noted) -> None:
        super().__init__(demand, policy)
        self._noted, self.borders = noted, None
        self._opens = np.diff(self._step, prepend=-1) != 0
        domains = [
            x if n == LOGGED else None for x, n in zip(noted.targets, self._address, strict=True)
        ]
        self._grids = {x: np.array([x is y for y in domains]) for x in domains}  # with their kinds
        domain = demand.sites.domain
        share = max(len(noted.words), domain.held.size) / domain.partition.count
        self.nodes_at_once = math.ceil(2 * AT_ONCE / (1 + share))

    @property
    def is_symmetric(self) -> bool:
        return False

    def targets(self, remote: Remote, places: Ints) -> Ints:
        assert remote.entry is not None
        logged = targets_in(self._noted.words[remote.entry])
        is_logged = self._address[remote.kind] == LOGGED
        return np.where(is_logged, logged, super().targets(remote, places))

    def _schedule_of(self, nodes: Ints) -> Schedule:
        sites, policy = self.demand.sites, self.policy
        if (log := self._bundled) is not None:
            listed = surface(sites, nodes, None)
            distances = np.zeros((0, 0), np.int32)
            if None in self._grids:
                distances = self._owners.distances(np.repeat(nodes, listed.totals), listed.places)
            limits = (
                min(policy.thread_limit(sites.domain.size), sites.domain.size + 1),
                math.prod(sites.domain.scope.nodes),
            )
            played = bundles.play(log, nodes, listed, distances, self.work(listed.places), *limits)
            if played is not None:
                return policy.schedule(*played)[0]
        return super()._schedule_of(nodes)

    @functools.cached_property
    def _bundled(self) -> bundles.Log | None:
        """The log, if nothing needs its accesses one by one."""
        policy, (firsts, words, *_) = self.policy, self._noted
        has_waves = policy.merge_rounds or (self.needs and self.demand.posts_ahead)
        if has_waves or not (policy.takes_bundles and len(words)):
            return None
        columns = self.writes, self._opens, self._nbytes, self._sends_address, self._address
        kinds, owners = np.column_stack(columns).astype(np.int64), np.empty(len(words), np.int32)
        for first in range(0, len(words), AT_ONCE // 4):
            part = slice(first, first + AT_ONCE // 4)
            owners[part] = self._owners_of(words[part])
        return bundles.Log(firsts, words, kinds, owners)

    def _owners_of(self, words: Ints) -> Ints:
        """Of their targets. It means nothing for an entry with none, or with a fixed address."""
        targets, grids = targets_in(words), [grid for grid in self._grids if grid is not None]
        owners: Ints = grids[0].partition.owner_of_index(targets) if grids else targets
        for grid in grids[1:]:
            chosen = np.flatnonzero(self._grids[grid].take(kinds_in(words)))
            owners[chosen] = grid.partition.owner_of_index(targets[chosen])
        return owners

    def work(self, places: Ints) -> tuple[Amounts, Amounts]:
        flops, memory_bytes = (x.take(places) if x.ndim else x for x in self._noted[-2:])
        return flops, memory_bytes

    def remote(self, node: Ints, places: Ints) -> Remote:
        firsts = self._noted.firsts.take(places)
        counts = self._noted.firsts.take(places + 1) - firsts
        site, entry = np.repeat(np.arange(len(places)), counts), ranges(firsts, counts)
        words = self._noted.words.take(entry)
        kind, distance = kinds_in(words), self._owners_of(words) - node[site]
        if None in self._grids:
            fixed = np.flatnonzero(self._grids[None][kind])
            addresses = self._address[kind[fixed]]
            distance[fixed] = self._owners.distances(node, places)[addresses, site[fixed]]
        remote = np.flatnonzero((distance != 0) & (words > 0))
        step = (
            np.cumsum(self._opens[kind] & (words != 0))[remote]
            if counts.max(initial=0) > 1
            else None
        )
        return Remote(site[remote], kind[remote], distance[remote], step, entry[remote])

    def made(self, kind: Ints, place: Ints, entry: Ints | None) -> waves.Made:
        assert entry is not None
        first = self._noted.firsts[place]
        start, stop = first.min(initial=len(self._noted.words)), entry.max(initial=0) + 1
        kinds = kinds_in(self._noted.words[start:stop])
        return waves.Made(kinds, place, first - start, entry - start)
