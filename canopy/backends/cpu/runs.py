"""Find the runs of some blocks site by site: the one home of the rule that `Tables` states."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.box import Ints, models_of
from canopy.lattice.ghosts import Ghosts
from canopy.lattice.sets import Sites, Where, follow, lead_into, target_of

Column = NDArray[np.int32]

_MIXER = np.int64(0x2545F4914F6CDD1D)  # any large odd number


class Runs(NamedTuple):
    """The columns of some runs. A run lies in one `group`, and the groups are in order."""

    group: Column
    first: Column
    length: Column
    mask: Column
    sources: Column  # [address, run]; -1 if no lane reads a site
    shuffles: Column  # [address, run]

    @staticmethod
    def joined(parts: Sequence["Runs"]) -> "Runs":
        return Runs(*(np.concatenate(columns, axis=-1) for columns in zip(*parts, strict=True)))

    def at(self, chosen: Ints) -> "Runs":
        return Runs(*(column.take(chosen, axis=-1) for column in self))

    def merged(self) -> "Runs":
        """With each run joined to the one before it, where it carries that on.

        One that reads no site stays short, so that its idle loads keep to one vector, in the cache.
        """
        length = self.length[:-1]
        begins = np.ones(len(self.group), bool)
        begins[1:] = (
            (np.diff(self.first) != length)
            | (self.group[1:] != self.group[:-1])
            | (self.mask[1:] != self.mask[:-1])
            | ((np.diff(self.sources) != length) | (self.sources[:, :-1] < 0)).any(axis=0)
            | (self.shuffles[:, 1:] != self.shuffles[:, :-1]).any(axis=0)
        )
        if begins.all():
            return self
        starts = np.flatnonzero(begins)
        return self.at(starts)._replace(length=np.add.reduceat(self.length, starts, dtype=np.int32))


class RunFinder:
    """Finds runs, and collects their `shuffles` and what they show of `reaches_set`.

    `only` restricts the set to the site in that slot. The addresses among the `sides` read only
    ghosts, or none: their other lanes get any values.
    """

    def __init__(
        self,
        sites: Sites,
        wheres: Sequence[Where],
        lanes: int,
        ghosts: Ghosts,
        only: int | None,
        sides: Mapping[int, bool],
    ) -> None:
        self._sites, self._wheres, self._ghosts, self._only = sites, wheres, ghosts, only
        self._lanes, self._lane = lanes, np.arange(lanes, dtype=np.int32)[:, None]
        self._sides = sides
        self.shuffles = [np.zeros((1, lanes + 1), np.int32)]
        self.reaches_set = [False] * len(wheres)

    def runs(self, blocks: Ints, groups: Ints) -> tuple[Runs, Runs]:
        """Those that read no ghost, and the others. Arrays in here are `[lane, vector]`."""
        sites, domain, lanes = self._sites, self._sites.domain, self._lanes
        abreast = domain.layout.lanes // lanes
        vectors = (blocks[:, None] * abreast + np.arange(abreast)).ravel()
        coords, active = domain.layout.coordinates(blocks)
        if self._only is None:
            active &= sites.contains(coords)
        else:
            active[np.arange(len(active)) != self._only % len(active)] = False
        used = np.flatnonzero(active.reshape(abreast, lanes, -1).any(axis=1).T)
        place = (used % abreast * lanes + self._lane) * len(blocks) + used // abreast
        coords, active = tuple(x.take(place) for x in coords), active.take(place)

        sources = np.empty((len(self._wheres), len(used)), np.int32)
        rows = np.empty((len(self._wheres), lanes + 1, len(used)), np.int32)
        waits = np.zeros(len(used), bool)
        for address, where in enumerate(self._wheres):
            target = target_of(domain, where)
            reached, inside = follow(domain, coords, where)
            if target is domain and not self.reaches_set[address]:
                self.reaches_set[address] = lead_into(sites, active, reached, inside)
            slots = self._ghosts.slots_at(target, reached).astype(np.int32)
            reads = active & inside & (slots >= 0)
            rows[address, lanes] = self._bits(active & ~reads)
            last = np.where(reads, slots, -1).max(axis=0)
            waits |= last >= target.layout.slots
            if address in self._sides:
                reads &= (slots >= target.layout.slots) == self._sides[address]
                last = np.where(reads, slots, -1).max(axis=0)
            sources[address] = source = last // lanes
            rows[address, :lanes] = np.where(reads, slots - source * lanes, self._lane)
        columns = groups[used // abreast], vectors[used], np.ones_like(used), self._bits(active)
        group, first, count, mask = (x.astype(np.int32) for x in columns)
        found = Runs(group, first, count, mask, sources, self._numbered(rows))
        interior = found.at(np.flatnonzero(~waits)) if waits.any() else found
        return interior.merged(), found.at(np.flatnonzero(waits)).merged()

    def _bits(self, lanes: NDArray[np.bool_]) -> NDArray[Any]:
        return np.asarray((lanes << self._lane).sum(axis=0, dtype=np.int32))

    def _numbered(self, rows: Column) -> Column:
        """The shuffle for each `[address, :, vector]`. New ones lie in the order of their use."""
        steps, beyond = rows[:, :-1], rows[:, -1]
        vector, address = np.nonzero(((steps != self._lane).any(axis=1) | (beyond != 0)).T)
        numbers = np.zeros(beyond.shape, np.int32)
        if not len(vector):
            return numbers
        signs = np.where((steps.view(np.uint32) < self._lanes).all(axis=1), 1, -1)
        rows = rows[address, :, vector]
        own = model = np.arange(len(rows))
        digests = rows @ np.cumprod(np.full(rows.shape[1], _MIXER))
        if not np.diff(np.sort(digests)).all():
            firsts, kind = models_of(digests)
            model = np.where((rows == rows[firsts[kind]]).all(axis=1), firsts[kind], own)
        is_new, known = model == own, sum(map(len, self.shuffles))
        self.shuffles.append(rows.compress(is_new, axis=0))
        numbers[address, vector] = (known - 1 + np.cumsum(is_new))[model] * signs[address, vector]
        return numbers
