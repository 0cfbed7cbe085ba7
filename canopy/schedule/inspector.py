"""Work out a sweep's accesses from its task's patterns and the partition, without running it."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import Schedule
from canopy.lattice import memory
from canopy.lattice.box import Ints
from canopy.lattice.domain import Domain
from canopy.lattice.sets import SiteMap, Sites, Where
from canopy.schedule import rounds, symmetry, waves
from canopy.schedule.accesses import Accesses, Rounds
from canopy.schedule.policy import Policy
from canopy.task.demands import Access, Cost, Pattern

_AT_ONCE = 1 << 18  # sites, or accesses; this bounds the temporaries
_NOWHERE = -(1 << 40)  # an owner's term past an open edge: no sum of terms makes up for it


class Demand(NamedTuple):
    """All that decides which accesses a sweep makes."""

    sites: Sites
    patterns: tuple[Pattern, ...]
    cost: Cost
    wheres: Sequence[Where]  # by address
    choices: NDArray[np.int32] | None  # each held site's pattern, if there are several
    posts_ahead: bool  # whether the machine does, and so needs each transfer's wave


class Manifest(NamedTuple):
    """Which transfer carries each remote access of a node, from which real messages are made."""

    kinds: list[tuple[bool, Access]]  # each with whether it writes
    kind: Ints
    place: Ints  # of the site that makes it, in the held box
    transfer: Ints


def whole_schedule(demand: Demand, policy: Policy) -> Schedule:
    """That of all the job's nodes, from a process that holds all sites."""
    sites, domain = demand.sites, demand.sites.domain
    offsets = [where for where in demand.wheres if not isinstance(where, SiteMap)]
    if len(offsets) == len(demand.wheres) and sites.mask is None and demand.choices is None:
        played, model_of = symmetry.models(domain, offsets, sites.parity is not None)
    else:
        played = model_of = np.arange(domain.partition.count)
    inspector = Inspector(demand, policy)
    batch = max(1, _AT_ONCE // max(1, inspector.most_accesses))
    parts = [inspector.play(played[n : n + batch])[0] for n in range(0, len(played), batch)]
    return symmetry.spread(Schedule.joined(parts), played, model_of, domain, policy)


class Inspector:
    """Finds the same accesses as the actors make, for any nodes whose sites are held here."""

    def __init__(self, demand: Demand, policy: Policy) -> None:
        sites, domain = demand.sites, demand.sites.domain
        self._domain, self._policy = domain, policy
        self._limit = min(policy.thread_limit(domain.size), domain.partition.fullest)
        self._owners = _owners(domain, demand.wheres)
        self._walk = rounds.Walk(
            np.array(domain.shape),
            np.array([domain.held.start, domain.held.shape]),
            -1 if sites.parity is None else sites.parity,
            np.empty(0, bool) if sites.mask is None else sites.mask.ravel(),
        )
        patterns, self._posts_ahead = demand.patterns, demand.posts_ahead
        self._needs = waves.Needs(patterns)
        steps = [step for pattern in patterns for step in pattern.steps]
        ends = np.cumsum([0, *(len(step.accesses) for step in steps)])
        self._kinds = [(step.writes, access) for step in steps for access in step.accesses]
        self._writes = np.array([writes for writes, _ in self._kinds], bool)
        self._nbytes = np.array([access.nbytes for _, access in self._kinds], float)
        self._sends_address = np.array([access.sends_address for _, access in self._kinds], bool)
        self._patterns = rounds.Patterns(
            np.empty(0, np.int32) if demand.choices is None else demand.choices.ravel(),
            np.cumsum([0, *(len(pattern.steps) for pattern in patterns)]),
            np.column_stack([[step.writes for step in steps], ends[:-1], ends[1:]]).astype(
                np.int64
            ),
            np.array([access.address for _, access in self._kinds], np.int64),
            np.array([demand.cost.flops + pattern.declared for pattern in patterns], float),
            float(demand.cost.memory_bytes),
            policy.merge_rounds,
        )
        longest = max(len(pattern.accesses) for pattern in patterns)
        self.most_accesses = longest * domain.partition.fullest  # of one node

    def play(self, nodes: Ints) -> tuple[Schedule, Manifest]:
        """The schedule of these nodes alone."""
        boxes = np.array(
            [(x.start, x.stop) for x in map(self._domain.partition.box, nodes.tolist())]
        )
        sizes = (min(len(nodes) * (self.most_accesses + 1), 8 * _AT_ONCE),) * 2
        while True:  # the first pass tells how much room a second needs
            first = np.zeros(len(nodes) + 1, np.int64)
            log = rounds.Log(first, np.empty((4, sizes[0])), np.empty((3, sizes[1]), np.int64))
            sizes = rounds.play(
                nodes, boxes, self._walk, self._owners, self._patterns, self._limit, log
            )
            if sizes[0] <= log.rounds.shape[1] and sizes[1] <= log.accesses.shape[1]:
                break
        flops, memory_bytes, resumed, made = log.rounds[:, : sizes[0]]
        owner, kind, place = log.accesses[:, : sizes[1]]
        limits = np.append(0, made).astype(np.int64)
        accesses = Accesses(
            round=np.repeat(np.arange(sizes[0]), np.diff(limits)),
            node=np.repeat(nodes, np.diff(limits[first])),
            owner=owner,
            nbytes=self._nbytes[kind],
            is_write=self._writes[kind],
            sends_address=self._sends_address[kind],
        )
        work = Rounds(first, flops, memory_bytes, resumed.astype(np.int64))
        schedule, transfer = self._scheduled(work, accesses, kind, place)
        return schedule, Manifest(self._kinds, kind, place, transfer)

    def _scheduled(
        self, work: Rounds, accesses: Accesses, kind: Ints, place: Ints
    ) -> tuple[Schedule, Ints]:
        """As `Policy.schedule`, where no access may leave before a reply that it needs."""
        needs, patterns = self._needs, self._patterns
        if needs and patterns.merged:
            own = needs.waves(kind, place, np.arange(len(kind)))
            chosen = patterns.choices[place] if len(patterns.choices) else np.zeros_like(place)
            work, accesses = waves.in_rounds(
                work, accesses, own, place, patterns.flops[chosen], patterns.memory_bytes
            )
        schedule, transfer = self._policy.schedule(work, accesses)
        if not (needs and self._posts_ahead):
            return schedule, transfer
        if patterns.merged:
            return waves.by_round(schedule), transfer
        return attrs.evolve(schedule, wave=needs.waves(kind, place, transfer)), transfer


def _owners(domain: Domain, wheres: Sequence[Where]) -> rounds.Owners:
    maps, size = [where for where in wheres if isinstance(where, SiteMap)], domain.held.size
    memory.check_fits(
        4 * len(maps) * size + 32 * len(wheres) * sum(domain.shape), "Timing this sweep"
    )
    by_map = np.empty((len(maps), size), np.int32)
    for row, site_map in zip(by_map, maps, strict=True):
        for start in range(0, size, _AT_ONCE):
            index = site_map.indices.ravel()[start : start + _AT_ONCE]
            owner = site_map.target.partition.owner_of_index(np.maximum(index, 0))
            row[start : start + _AT_ONCE] = np.where(index >= 0, owner, -1)
    terms = np.empty((len(wheres), sum(domain.shape)), np.int64)
    for term, where in zip(terms, wheres, strict=True):
        if not isinstance(where, SiteMap):
            term[...] = np.concatenate([_terms(domain, *along) for along in enumerate(where)])
    numbers = [maps.index(where) if isinstance(where, SiteMap) else -1 for where in wheres]
    return rounds.Owners(terms, np.array(numbers, np.int64), by_map)


def _terms(domain: Domain, axis: int, step: int) -> Ints:
    """For each coordinate, what this axis adds to the owner of the site `step` further on."""
    geometry, x = domain.geometry, np.arange(domain.shape[axis]) + step
    on_axis = (geometry.wrapped(axis, x) if n == axis else 0 for n in range(domain.ndim))
    return np.where(geometry.inside(axis, x), domain.partition.owner(on_axis), _NOWHERE)
