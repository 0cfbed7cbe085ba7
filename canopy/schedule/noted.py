"""Work out a sweep's schedule from the accesses and the work that a kernel has noted."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from canopy.base.hardware import Schedule
from canopy.ir.tables import kinds_in, targets_in
from canopy.lattice.box import Ints, ranges
from canopy.lattice.domain import Domain
from canopy.schedule import symmetry, waves
from canopy.schedule.accesses import Accesses, Amounts, Rounds
from canopy.schedule.inspector import AT_ONCE, Demand, Inspector, Remote
from canopy.schedule.policy import Policy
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
    return policy.schedule(rounds, Accesses(*[none] * len(Accesses._fields)))[0]


class LogInspector(Inspector):
    """Finds the same accesses as the actors make, in a log. The patterns only list its kinds."""

    def __init__(self, demand: Demand, policy: Policy, noted: Noted) -> None:
        super().__init__(demand, policy)
        self._noted, self._borders = noted, None
        self._opens = np.diff(self._step, prepend=-1) != 0
        domains = [
            x if n == LOGGED else None for x, n in zip(noted.targets, self._address, strict=True)
        ]
        self._grids = {x: np.array([x is y for y in domains]) for x in domains}  # with their kinds
        domain = demand.sites.domain
        share = max(len(noted.words), domain.held.size) / domain.partition.count
        self.nodes_at_once = math.ceil(AT_ONCE / (1 + share))

    def whole_schedule(self) -> Schedule:
        domain = self._demand.sites.domain
        nodes = np.arange(domain.partition.count)
        return symmetry.spread(self.play_all(nodes), nodes, nodes, domain, self._policy)

    def _work(self, places: Ints) -> tuple[Amounts, Amounts]:
        flops, memory_bytes = (x.take(places) if x.ndim else x for x in self._noted[-2:])
        return flops, memory_bytes

    def _remote(self, node: Ints, places: Ints) -> Remote:
        firsts = self._noted.firsts.take(places)
        counts = self._noted.firsts.take(places + 1) - firsts
        site, entry = np.repeat(np.arange(len(places)), counts), ranges(firsts, counts)
        words = self._noted.words.take(entry)
        kind, target, distance = kinds_in(words), targets_in(words), np.zeros_like(words)
        for grid, has_it in self._grids.items():
            chosen = slice(None) if len(self._grids) == 1 else np.flatnonzero(has_it[kind])
            if grid is None:
                fixed = self._owners.distances(node, places)
                distance[chosen] = fixed[self._address[kind[chosen]].clip(0), site[chosen]]
            else:
                owner = grid.partition.owner_of_index(target[chosen].clip(0))
                distance[chosen] = owner - node[site[chosen]]
        remote = np.flatnonzero((distance != 0) & (words > 0))
        step = (
            np.cumsum(self._opens[kind] & (words != 0))[remote]
            if counts.max(initial=0) > 1
            else None
        )
        return Remote(site[remote], kind[remote], distance[remote], step, entry[remote])

    def _made(self, kind: Ints, place: Ints, entry: Ints | None) -> waves.Made:
        assert entry is not None
        first = self._noted.firsts[place]
        start, stop = first.min(initial=len(self._noted.words)), entry.max(initial=0) + 1
        kinds = kinds_in(self._noted.words[start:stop])
        return waves.Made(kinds, place, first - start, entry - start)
