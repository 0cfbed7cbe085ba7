"""Inspect a sweep value by value, for a policy or a census that tells the values apart."""

from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from canopy.base.hardware import Schedule
from canopy.lattice.box import Ints, unique
from canopy.lattice.storage import Storage
from canopy.schedule import replaying, rounds, waves
from canopy.schedule.accesses import Accesses, Rounds
from canopy.schedule.carrying import KEPT, KEY_BYTES, Asked, Carriage, Counts, Kind, numbered
from canopy.schedule.census import Replay
from canopy.schedule.coalescing import shares_reads
from canopy.schedule.holdings import NOTHING, Holding, among
from canopy.schedule.inspector import Inspector, Manifest, Remote
from canopy.schedule.sharing import first_alike, waits_with_sharing
from canopy.schedule.surface import Surface, surface
from canopy.task.demands import Part


class Itemised(NamedTuple):
    """What some nodes do in a sweep."""

    schedule: Schedule
    counts: Counts
    offloaded: NDArray[np.float64]
    fetched: dict[Part, Ints]  # under `keep`: the keys of the values that are new to them
    fetching: set[int]  # the kinds of access that may bring those


class _Timed(NamedTuple):
    """The rounds of some nodes; those in which each site starts and ends; and each access's."""

    rounds: Rounds
    starts: Ints
    ends: Ints
    when: Ints


class _Played(NamedTuple):
    """`remote` is in the order of the carriage's accesses."""

    listed: Surface
    timed: _Timed
    remote: Remote
    carriage: Carriage
    kept_bytes: Ints


class Itemiser:
    """Finds the same blocks as the actors move, from an inspector's accesses."""

    def __init__(self, inspector: Inspector, fields: tuple[Storage, ...]) -> None:
        self._inspector, self._fields = inspector, fields
        self._demand, self._policy = inspector.demand, inspector.policy
        accesses = [access for _, access in inspector.kinds]
        offloads = [
            None if writes else self._demand.offloads.get((x.address, x.part))
            for writes, x in inspector.kinds
        ]
        self._kinds = [
            Kind(
                x.part,
                (y or x).nbytes,
                writes,
                x.verb,
                x.sends_address,
                x.origin.line,
                y and y.flops,
            )
            for (writes, x), y in zip(inspector.kinds, offloads, strict=True)
        ]
        pairs = zip(accesses, offloads, strict=True)
        self._value = numbered([x.part if y is None else y.value for x, y in pairs])
        self._piece = np.array([-1 if x is None else x.piece for x in offloads], np.int64)
        self._keeping: dict[Part, NDArray[np.bool_]] = {  # the kinds that read each part as it is
            part: np.array([x.part == part for x in accesses])
            & ~inspector.writes
            & (self._piece < 0)
            for part in self._demand.held
        }

    def play(
        self, nodes: Ints, weights: Ints, by_line: bool, hides_places: bool = False
    ) -> tuple[Itemised, Manifest]:
        """Each node counts for so many as its weight. A user's policy may not see hidden places."""
        borders = self._inspector.borders
        listed, timed, remote, carriage, kept_bytes = self._play(nodes, borders, hides_places)
        asked, place = carriage.asked, listed.places[remote.site]
        schedule, left = self._with_waves(carriage, remote, place), carriage.offloaded_flops()
        schedule.flops[:] -= np.bincount(timed.ends[remote.site], left, len(schedule.flops))
        fetched, fetching = {}, set()
        for part, kinds in self._keeping.items():
            new = np.flatnonzero(kinds[asked.kind] & carriage.moves)
            fetched[part] = asked.node[new] * self._size(part) + asked.target[new]
            fetching.update(np.unique(asked.kind[kinds[asked.kind]]).tolist())
        counts = carriage.counts(weights, kept_bytes, by_line)
        sent = asked.kind, place, carriage.transfer, schedule, remote.entry, asked.target
        manifest = Manifest(self._inspector.kinds, *sent, carriage.carrier)
        return Itemised(schedule, counts, carriage.offloaded(), fetched, fetching), manifest

    def replay(self, nodes: Ints) -> Replay:
        domain, borders = self._demand.sites.domain, self._inspector.borders
        borders = None if domain.partition.fullest <= replaying.MOST_ROWS else borders
        listed, timed, _, carriage, _ = self._play(nodes, borders, hides_places=False)
        origin = np.repeat(timed.rounds.first[:-1], np.diff(listed.first))
        node = np.repeat(nodes, np.diff(listed.first))
        sites = self._indices(listed.places), node, timed.starts - origin, timed.ends - origin
        return replaying.bounded(
            [replaying.replay_of(nodes, carriage, sites, borders is None)], nodes
        )

    def _play(self, nodes: Ints, borders: list[Ints] | None, hides_places: bool) -> _Played:
        inspector, listed = self._inspector, surface(self._demand.sites, nodes, borders)
        node = np.repeat(nodes, np.diff(listed.first))
        remote = inspector.remote(node, listed.places)
        node, target = node[remote.site], inspector.targets(remote, listed.places)
        block, is_kept, kept_bytes = self._blocks(nodes, node, remote, target)
        timed = self._timed(listed, node, remote, block, is_kept)
        order = np.argsort(timed.when, kind="stable")  # within a round the sites stay in order
        remote, node, block = remote.only(order), node[order], block[order]
        first = np.full(len(block), len(block))
        np.minimum.at(first, block, np.arange(len(block)))
        carrier = np.where(is_kept[order], KEPT, first[block])
        sites = node + remote.distance, self._indices(listed.places)[remote.site], target[order]
        asked = Asked(timed.when[order], node, *sites, remote.kind, carrier)
        carriage = Carriage(self._policy, timed.rounds, asked, self._kinds, hides_places)
        return _Played(listed, timed, remote, carriage, kept_bytes)

    def _blocks(
        self, nodes: Ints, node: Ints, remote: Remote, target: Ints
    ) -> tuple[Ints, NDArray[np.bool_], Ints]:
        """A number for each access's block, and whether that has been kept; and a node's bytes."""
        kind, block = remote.kind, np.arange(len(node))
        if shares_reads(self._policy.coalescing):
            rows = np.flatnonzero(~self._inspector.writes[kind])
            block[rows] = rows[first_alike(node[rows], self._value[kind[rows]], target[rows])]
        elif self._demand.offloads:
            rows = np.flatnonzero(self._piece[kind] >= 0)
            block[rows] = rows[first_alike(remote.site[rows], self._piece[kind[rows]])]
        is_kept, kept_bytes = np.zeros(len(node), bool), np.zeros(len(nodes), np.int64)
        for part, holding in self._demand.held.items():
            if holding != NOTHING:
                size, rows = self._size(part), np.flatnonzero(self._keeping[part][kind])
                wanted = node[rows] * size + target[rows]
                keys = self._held_keys(holding, part, nodes, kind[rows], wanted)
                is_kept[rows] = among(keys, wanted)
                nbytes = len(part.components) * self._fields[part.slot].dtype.itemsize + KEY_BYTES
                counts = np.diff(np.searchsorted(keys, nodes * size), append=len(keys))
                kept_bytes += nbytes * counts * np.isin(nodes, node[rows])
        return block, is_kept, kept_bytes

    def _held_keys(self, holding: Holding, part: Part, nodes: Ints, kind: Ints, keys: Ints) -> Ints:
        """As `Holding.keys`. Those of a face that is read again are among the reads' `keys`."""
        faces = self._inspector.faces(np.flatnonzero(self._keeping[part]).tolist())
        again = [kind for kind, face in faces.items() if face in holding.faces]
        others = holding.without_faces(faces.values()).keys(nodes, self._size(part))
        return unique(np.append(others, keys[np.isin(kind, again)])) if again else others

    def _timed(
        self, listed: Surface, node: Ints, remote: Remote, block: Ints, is_kept: NDArray[np.bool_]
    ) -> _Timed:
        inspector, policy, count = self._inspector, self._policy, len(listed.places)
        limit, may_wait = policy.thread_limit(self._demand.sites.domain.size), ~inspector.writes
        may_wait, waited = may_wait[remote.kind] & ~is_kept, np.zeros(len(node), np.int64)
        if policy.merge_rounds:
            waits = np.minimum(np.bincount(remote.site[may_wait], minlength=count), 1)
        elif shares_reads(policy.coalescing) or self._demand.offloads:
            step = waited if remote.step is None else remote.step.astype(np.int64)
            needed = np.where(may_wait, block, -1)
            waits, waited = waits_with_sharing(listed.first, remote.site, step, needed, limit)
        else:
            waits, waited[:] = inspector.waits(remote, count)
        work, starts = rounds.play(listed, waits, limit, *inspector.work(listed.places))
        timed = _Timed(work, starts, starts + waits, starts[remote.site] + waited)
        if policy.merge_rounds and inspector.needs:
            return self._in_waves(timed, listed, remote, np.flatnonzero(~is_kept))
        return timed

    def _in_waves(self, merged: _Timed, listed: Surface, remote: Remote, rows: Ints) -> _Timed:
        """`rows` are the accesses that are not kept."""
        inspector, sent = self._inspector, remote.only(rows)
        place, is_write = listed.places[sent.site], inspector.writes[sent.kind]
        made = inspector.made(sent.kind, place, sent.entry)
        wave = inspector.needs.waves(made, np.arange(len(rows)))
        accesses = Accesses(merged.when[rows], rows, rows, rows, is_write, rows)  # only two matter
        work, _ = waves.in_rounds(merged.rounds, accesses, wave, place, *inspector.work(place))
        starts = np.repeat(work.first[:-1], np.diff(listed.first))
        when, ends = starts[remote.site], starts.copy()
        when[rows] += wave
        np.maximum.at(ends, sent.site[~is_write], when[rows][~is_write] + 1)
        return _Timed(work, starts, ends, when)

    def _with_waves(self, carriage: Carriage, remote: Remote, place: Ints) -> Schedule:
        inspector, schedule = self._inspector, carriage.schedule
        if not (inspector.needs and self._demand.posts_ahead):
            return schedule
        if self._policy.merge_rounds:
            return waves.by_round(schedule)
        rows = np.flatnonzero(carriage.carrier != KEPT)
        sent, holds_up = remote.only(rows), carriage.moves | carriage.is_write
        transfer = np.where(holds_up, carriage.transfer, ~carriage.transfer)[rows]
        made = inspector.made(sent.kind, place[rows], sent.entry)
        return attrs.evolve(schedule, wave=inspector.needs.waves(made, transfer))

    def _indices(self, places: Ints) -> Ints:
        domain = self._demand.sites.domain
        if domain.holds_all:
            return places
        return np.asarray(np.ravel_multi_index(domain.held.sites(places), domain.shape))

    def _size(self, part: Part) -> int:
        return self._fields[part.slot].domain.size
