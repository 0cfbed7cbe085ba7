"""Work out a sweep's accesses from its task's patterns and the partition, without running it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import Schedule
from canopy.lattice.box import Ints, ranges, unravel
from canopy.lattice.sets import Sites, Where, indices_reached
from canopy.schedule import rounds, symmetry, waves
from canopy.schedule.accesses import Accesses, Amounts, Rounds
from canopy.schedule.holdings import Face, Held
from canopy.schedule.owners import Owners
from canopy.schedule.policy import Policy
from canopy.schedule.surface import surface
from canopy.task.demands import LOGGED, Access, Cost, Offload, Part, Pattern

AT_ONCE = 1 << 16  # accesses; this bounds the temporaries


class Demand(NamedTuple):
    """All that decides which accesses a sweep makes."""

    sites: Sites
    patterns: tuple[Pattern, ...]
    cost: Cost
    wheres: Sequence[Where]  # by address
    choices: NDArray[np.int32] | None  # each held site's pattern, if there are several
    posts_ahead: bool  # whether the machine does, and so needs each transfer's wave
    offloads: Mapping[tuple[int, Part], Offload]  # by the address and the part of a read
    held: Held  # under `keep`, for each part that is read


class Manifest(NamedTuple):
    """Which transfer carries each remote access of a node, from which real messages are made."""

    kinds: list[tuple[bool, Access]]  # each with whether it writes
    kind: Ints
    place: Ints  # of the site that makes it, in the held box
    transfer: Ints  # among those of `schedule`
    schedule: Schedule  # the node's own, before any hops and buffers
    entry: Ints | None = None  # in the log of accesses, if there is one
    target: Ints | None = None  # as that entry has it
    carrier: Ints | None = None  # as in `Asked`; None if each access has a block of its own


class Remote(NamedTuple):
    """The remote accesses of some sites, site by site and in the order of the calls."""

    site: Ints
    kind: Ints
    distance: NDArray[Any]
    step: NDArray[Any] | None  # tells a site's `await`s apart, if it has several
    entry: Ints | None = None

    def only(self, rows: Ints) -> "Remote":
        return Remote._make(x if x is None else x[rows] for x in self)


class Inspector:
    """Finds the same accesses as the actors make, for any nodes whose sites are held here.

    With regular addresses and one pattern, it looks only at the surface of a node's box.
    """

    def __init__(self, demand: Demand, policy: Policy) -> None:
        domain, patterns = demand.sites.domain, demand.patterns
        self.demand, self.policy = demand, policy
        self._owners = Owners(domain, demand.wheres)
        self.borders = self._owners.borders() if demand.choices is None else None
        self.needs = waves.Needs(patterns)
        steps = [step for pattern in patterns for step in pattern.steps]
        self.kinds = [(step.writes, access) for step in steps for access in step.accesses]
        self._step = np.array([n for n, x in enumerate(steps) for _ in x.accesses], np.int32)
        self.writes = np.array([writes for writes, _ in self.kinds], bool)
        self._address = np.array([access.address for _, access in self.kinds], np.int64)
        self._nbytes = np.array([access.nbytes for _, access in self.kinds], float)
        self._sends_address = np.array([access.sends_address for _, access in self.kinds], bool)
        self._lengths = np.array([len(pattern.accesses) for pattern in patterns])
        self._flops = np.array([demand.cost.flops + x.declared for x in patterns], float)
        self._memory_bytes = np.array(demand.cost.memory_bytes, float)
        share = 1.0
        if self.borders is not None:
            share = min(1, np.sum(np.divide(list(map(len, self.borders)), domain.shape)))
        accesses = share * domain.partition.fullest * max(1, int(self._lengths.max()))
        self.nodes_at_once = math.ceil(AT_ONCE / (1 + accesses))

    def play_all(self, nodes: Ints) -> Schedule:
        batch = self.nodes_at_once
        return Schedule.joined(
            [self._schedule_of(nodes[n : n + batch]) for n in range(0, len(nodes), batch)]
        )

    def play(self, nodes: Ints) -> tuple[Schedule, Manifest]:
        """The schedule of these nodes alone."""
        sites = self.demand.sites
        listed = surface(sites, nodes, self.borders)
        node = np.repeat(nodes, np.diff(listed.first))
        remote = self.remote(node, listed.places)
        waits, waited = self.waits(remote, len(node))
        limit = self.policy.thread_limit(sites.domain.size)
        work, starts = rounds.play(listed, waits, limit, *self.work(listed.places))
        when, (site, kind, distance, _, entry) = starts[remote.site] + waited, remote
        if np.any(when[1:] < when[:-1]):  # within a round the sites stay in order
            order = np.argsort(when, kind="stable")
            when, site, kind, distance = when[order], site[order], kind[order], distance[order]
            entry = None if entry is None else entry[order]
        node, place = node[site], listed.places[site]
        columns = self._nbytes[kind], self.writes[kind], self._sends_address[kind]
        accesses = Accesses(when, node, node + distance, *columns)
        schedule, transfer = self._scheduled(work, accesses, kind, place, entry)
        return schedule, Manifest(self.kinds, kind, place, transfer, schedule, entry)

    @property
    def is_symmetric(self) -> bool:
        """Whether nodes of one kind make the same accesses, shifted."""
        sites, _, _, wheres, choices, *_ = self.demand
        return sites.mask is None and choices is None and symmetry.holds(sites.domain, wheres)

    def faces(self, kinds: Iterable[int]) -> dict[int, Face]:
        """What each of these kinds of read reaches, if the sweep is a stencil."""
        sites, wheres = self.demand.sites, self.demand.wheres
        if self.borders is None or sites.mask is not None:
            return {}
        return {kind: Face(sites, wheres[self._address[kind]]) for kind in kinds}

    def targets(self, remote: Remote, places: Ints) -> Ints:
        """The index of the site that each access reaches, from the `places` of the sites."""
        domain, address = self.demand.sites.domain, self._address[remote.kind]
        order, targets = np.argsort(address, kind="stable"), np.zeros(len(address), np.int64)
        addresses, firsts = np.unique(address[order], return_index=True)
        for number, rows in zip(addresses.tolist(), np.split(order, firsts[1:]), strict=False):
            if number != LOGGED:
                coords = domain.held.sites(places[remote.site[rows]])
                targets[rows] = indices_reached(domain, coords, self.demand.wheres[number])
        return targets

    def _schedule_of(self, nodes: Ints) -> Schedule:
        return self.play(nodes)[0]

    def work(self, places: Ints) -> tuple[Amounts, Amounts]:
        """The flops and the bytes of these sites."""
        choices = self.demand.choices
        return np.asarray(
            self._flops[0 if choices is None else choices.take(places)]
        ), self._memory_bytes

    def remote(self, node: Ints, places: Ints) -> Remote:
        distances, choices, count = (
            self._owners.distances(node, places),
            self.demand.choices,
            len(node),
        )
        if choices is not None:
            pattern = choices.take(places)
            lengths, ends = self._lengths[pattern], np.cumsum(self._lengths)[pattern]
            site, kind = np.repeat(np.arange(count), lengths), ranges(ends - lengths, lengths)
            remote = np.flatnonzero(distances[self._address[kind], site])
            site, kind = site[remote], kind[remote]
        else:
            remote = np.flatnonzero((distances != 0)[self._address].T)
            site, kind = unravel(remote, (count, max(1, len(self.kinds))))
        step = self._step[kind] if self._step.any() else None
        return Remote(site, kind, distances.take((self._address * count)[kind] + site), step)

    def made(self, kind: Ints, place: Ints, entry: Ints | None) -> waves.Made:
        return self.needs.made(kind, place)

    def waits(self, remote: Remote, sites: int) -> tuple[Ints, Ints | int]:
        """How often each site waits, and how often it has done so before each access."""
        site, step, reads = remote.site, remote.step, ~self.writes[remote.kind]
        if self.policy.merge_rounds or step is None:
            waits = np.zeros(sites, np.int64)
            waits[site if reads.all() else site[reads]] = 1
            return waits, 0
        opens = reads.copy()
        opens[1:] &= (site[1:] != site[:-1]) | (step[1:] != step[:-1])
        waits = np.bincount(site[opens], minlength=sites)
        return waits, np.cumsum(opens) - reads - (np.cumsum(waits) - waits)[site]

    def _scheduled(
        self, work: Rounds, accesses: Accesses, kind: Ints, place: Ints, entry: Ints | None
    ) -> tuple[Schedule, Ints]:
        """As `Policy.schedule`, where no access may leave before a reply that it needs."""
        needs, merged = self.needs, self.policy.merge_rounds
        if needs and merged:
            own = needs.waves(self.made(kind, place, entry), np.arange(len(kind)))
            work, accesses = waves.in_rounds(work, accesses, own, place, *self.work(place))
        schedule, transfer = self.policy.schedule(work, accesses)
        if not (needs and self.demand.posts_ahead):
            return schedule, transfer
        if merged:
            return waves.by_round(schedule), transfer
        wave = needs.waves(self.made(kind, place, entry), transfer)
        return attrs.evolve(schedule, wave=wave), transfer
