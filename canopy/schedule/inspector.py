"""Work out a sweep's schedule from a program's reads and the ownership, without running it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.backends.cpu.tables import Where
from canopy.base.hardware import Schedule
from canopy.ir.program import Itinerary, Part, Program, Stop
from canopy.lattice import memory
from canopy.lattice.box import Ints
from canopy.lattice.domain import Domain
from canopy.lattice.sets import SiteMap
from canopy.schedule import rounds, symmetry
from canopy.task.sweep import Sweep

_SITES_AT_ONCE = 1 << 18
_NOWHERE = -(1 << 40)  # an owner's term past an open edge: no sum of terms makes up for it


class Asked(NamedTuple):
    """Every remote value of this rank's sites, in the order of the schedule."""

    values: list[tuple[bool, int, Part]]  # each kind: whether it is written, its route, its part
    value: Ints
    site: Ints  # an index into the box that this rank holds
    transfer: Ints  # blocks with one owner and one number here travel together


def inspect(
    program: Program, sweep: Sweep, wheres: Sequence[Where], taken: NDArray[np.int32] | None
) -> tuple[Schedule, Asked]:
    """`wheres` has the routes. `taken` has each site's itinerary, if there are several."""
    sites, domain, world = sweep.sites, sweep.sites.domain, sweep.sites.domain.world
    if world.size > 1:
        own, asked = _play(program, sweep, wheres, taken, np.array([world.rank]))
        return Schedule.joined(world.gather("planning a sweep", own)), asked
    offsets = [where for where in wheres if not isinstance(where, SiteMap)]
    if len(offsets) == len(wheres) and sites.mask is None and taken is None:
        played, pattern_of = symmetry.patterns(domain, offsets, sites.parity is not None)
    else:
        played = pattern_of = np.arange(domain.partition.count)
    patterns, asked = _play(program, sweep, wheres, taken, played)
    nodes, coalesced = math.prod(domain.scope.nodes), sweep.threads is not None
    return symmetry.spread(
        patterns, played, pattern_of, domain.partition.nodes, nodes, coalesced
    ), asked


def _merged(itinerary: Itinerary) -> Itinerary:
    """All the writes and then all the reads, so that every transfer falls in the first round."""
    stops = []
    for writes in (True, False):
        alike = [stop for stop in itinerary.stops if stop.writes == writes]
        values = tuple(value for stop in alike for value in stop.values)
        stops.append(Stop(writes, values, tuple(part for stop in alike for part in stop.parts)))
    return itinerary._replace(stops=tuple(stops))


def _play(
    program: Program,
    sweep: Sweep,
    wheres: Sequence[Where],
    taken: NDArray[np.int32] | None,
    ranks: Ints,
) -> tuple[Schedule, Asked]:
    """The schedule of these ranks alone."""
    sites, threads, domain = sweep.sites, sweep.threads, sweep.sites.domain
    ownership, held = domain.partition, domain.held
    boxes = map(ownership.box, ranks.tolist())
    itineraries = [_merged(x) if sweep.merge_rounds else x for x in program.itineraries]
    stops = [stop for itinerary in itineraries for stop in itinerary.stops]
    ends = np.cumsum([0, *(len(stop.values) for stop in stops)])
    maps = [where for where in wheres if isinstance(where, SiteMap)]
    memory.check_fits(
        4 * len(maps) * held.size + 32 * len(wheres) * sum(domain.shape), "Timing this sweep"
    )
    map_owners = np.empty((len(maps), held.size), np.int32)
    for row, where in zip(map_owners, maps, strict=True):
        for start in range(0, held.size, _SITES_AT_ONCE):
            part = slice(start, start + _SITES_AT_ONCE)
            row[part] = _owners(where, where.indices.ravel()[part])
    inputs: tuple[Any, ...] = (
        np.array(domain.shape),
        np.array([held.start, held.shape]),
        ranks,
        np.array([(box.start, box.stop) for box in boxes]),
        -1 if sites.parity is None else sites.parity,
        np.empty(0, bool) if sites.mask is None else sites.mask.ravel(),
        np.empty(0, np.int32) if taken is None else taken.ravel(),
        np.array([maps.index(x) if isinstance(x, SiteMap) else -1 for x in wheres], np.int64),
        _owner_terms(domain, wheres),
        map_owners,
        np.cumsum([0, *(len(itinerary.stops) for itinerary in itineraries)]),
        np.column_stack([[stop.writes for stop in stops], ends[:-1], ends[1:]]).astype(np.int64),
        np.array([value for stop in stops for value in stop.values], np.int64).reshape(-1, 2),
        np.array([program.cost.flops + one.declared for one in itineraries], float),
        float(program.cost.memory_bytes),
        math.prod(domain.scope.nodes),
        min(threads or 1, ownership.fullest),
        threads is not None,
    )
    first_round = np.zeros(len(ranks) + 1, np.int64)
    sizes, on_ranks = (64 * len(ranks) + 8192,) * 3, domain.world.size > 1
    while True:  # the first pass tells how much room a second needs
        work, sent = np.empty((4, sizes[0])), np.empty((4, sizes[1]), np.int64)
        asked = np.empty((3, sizes[2] * on_ranks), np.int64)
        room: tuple[Any, ...] = first_round, work, sent, asked
        sizes = rounds.play(*inputs, *room)
        fits = sizes[0] <= work.shape[1] and sizes[1] <= sent.shape[1]
        if fits and sizes[2] * on_ranks <= asked.shape[1]:
            break
    flops, memory_bytes, resumed, last_transfer = work[:, : sizes[0]]
    peer, blocks, payload, kind = sent[:, : sizes[1]]
    schedule = Schedule(
        first_round=first_round,
        flops=flops.copy(),
        memory_bytes=memory_bytes.copy(),
        resumed=resumed.astype(np.int64),
        first_transfer=np.append(0, last_transfer).astype(np.int64),
        peer=peer.astype(np.int32),
        blocks=blocks.astype(np.int32),
        payload=payload.copy(),
        is_write=kind == rounds.WRITE,
    )
    round_of, site, value = asked[:, : sizes[2]]
    values = [
        (stop.writes, route, part)
        for stop in stops
        for (route, _), part in zip(stop.values, stop.parts, strict=False)
    ]
    return schedule, Asked(values, value, site, round_of if threads else np.arange(len(site)))


def _owner_terms(domain: Domain, wheres: Sequence[Where]) -> Ints:
    """For an offset, the owner of what a site reads is a sum with one term for each coordinate."""
    terms = np.empty((len(wheres), sum(domain.shape)), np.int64)
    for row, where in zip(terms, wheres, strict=True):
        if not isinstance(where, SiteMap):
            along = [_owners_along(domain, axis, step) for axis, step in enumerate(where)]
            strides = (math.prod(domain.partition.nodes[axis + 1 :]) for axis in range(domain.ndim))
            row[...] = np.concatenate(
                [np.where(x >= 0, x * n, _NOWHERE) for x, n in zip(along, strides, strict=True)]
            )
    return terms


def _owners_along(domain: Domain, axis: int, step: int) -> Ints:
    """For each coordinate, the node along this axis that is `step` further on; -1 past an edge."""
    extent, x = domain.shape[axis], np.arange(domain.shape[axis]) + step
    inside = domain.geometry.periodic[axis] | ((x >= 0) & (x < extent))
    return np.where(inside, x % extent * domain.partition.nodes[axis] // extent, -1)


def _owners(where: SiteMap, index: NDArray[Any]) -> Any:
    reached = np.unravel_index(np.maximum(index, 0), where.target.shape)
    return np.where(index >= 0, where.target.partition.owner(reached), -1)
