"""Put a whole job's schedule together: from a few of its nodes, or from its ranks."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from canopy.base.hardware import Schedule
from canopy.lattice.box import Ints
from canopy.lattice.domain import Domain
from canopy.lattice.storage import Storage
from canopy.schedule import answers, replaying, symmetry
from canopy.schedule.carrying import Counts
from canopy.schedule.census import Census, Replay
from canopy.schedule.coalescing import AsksWhere, Blocks, shares_reads
from canopy.schedule.finishing import Direct
from canopy.schedule.holdings import Held
from canopy.schedule.inspector import Inspector, Manifest
from canopy.schedule.itemising import Itemised, Itemiser
from canopy.schedule.stencils import remembered

_CALL = "planning a sweep"


def in_one_process(inspector: Inspector, fields: tuple[Storage, ...], takes_census: bool) -> Direct:
    domain, policy = inspector.demand.sites.domain, inspector.policy
    by_value = takes_census or _looks_at_values(inspector)
    played, model_of = _models(inspector, by_value)
    if not by_value:
        return Direct(
            symmetry.spread(inspector.play_all(played), played, model_of, domain, policy)[0]
        )
    itemiser, at_once = Itemiser(inspector, fields), inspector.nodes_at_once
    try:
        parts = _itemised(itemiser, played, model_of, at_once, takes_census, hides_places=True)
    except AsksWhere:
        users = policy.coalescing.transfers
        assert users is not None
        shown = _blocks_of(played, inspector, fields)
        played, model_of = answers.models(users, domain.partition, shown, model_of)
        parts = _itemised(itemiser, played, model_of, at_once, takes_census, hides_places=False)
    joined = Schedule.joined([part.schedule for part in parts])
    schedule, model = symmetry.spread(joined, played, model_of, domain, policy)
    replay = itemiser.replay(_shown(inspector)) if takes_census else None
    return _direct(inspector, schedule, parts, model, replay, _held_after(inspector, parts, parts))


def on_ranks(
    inspector: Inspector, fields: tuple[Storage, ...], takes_census: bool
) -> tuple[Direct, Manifest]:
    """With the manifest of this rank's node. It is collective."""
    world = inspector.demand.sites.domain.world
    node, takes_census = np.array([world.rank]), world.any(_CALL, takes_census)
    if not (takes_census or _looks_at_values(inspector)):
        schedule, manifest = inspector.play(node)
        return Direct(Schedule.joined(world.gather(_CALL, schedule))), manifest
    itemiser, shown = Itemiser(inspector, fields), _shown(inspector)
    with world.together(_CALL):  # a user's policy may fail on some
        own, manifest = itemiser.play(node, np.ones(1, np.int64), takes_census)
        replay = itemiser.replay(node) if takes_census and world.rank in shown else None
    # The others need only know whether this rank has fetched anything.
    told = own._replace(fetched={part: keys[:1] for part, keys in own.fetched.items()})
    parts, replays = zip(*world.gather(_CALL, (told, replay)), strict=True)
    replay = replaying.bounded(replays[: len(shown)], shown) if takes_census else None
    schedule, held = (
        Schedule.joined([x.schedule for x in parts]),
        _held_after(inspector, [own], parts),
    )
    return _direct(inspector, schedule, parts, slice(None), replay, held), manifest


def alone(schedule: Schedule, domain: Domain, takes_census: bool) -> Direct:
    """For a job of one node, where nothing is asked for."""
    census = Census(domain.partition, {}, replaying.nothing()) if takes_census else None
    return Direct(schedule, census=census)


def _itemised(
    itemiser: Itemiser,
    played: Ints,
    model_of: Ints,
    at_once: int,
    by_line: bool,
    hides_places: bool,
) -> list[Itemised]:
    weights, hides_places = np.bincount(model_of), hides_places and len(played) < len(model_of)
    shares = (slice(n, n + at_once) for n in range(0, len(played), at_once))
    return [itemiser.play(played[x], weights[x], by_line, hides_places)[0] for x in shares]


def _blocks_of(nodes: Ints, inspector: Inspector, fields: tuple[Storage, ...]) -> Iterator[Blocks]:
    """What a user's policy would be given for these nodes, some of them at a time."""
    shown: list[Blocks] = []

    def note(blocks: Blocks) -> Ints:
        shown.append(blocks)
        return blocks.batch

    itemiser = Itemiser(Inspector(inspector.demand, inspector.policy.with_transfers(note)), fields)
    for some in np.array_split(nodes, -(-len(nodes) // inspector.nodes_at_once)):
        itemiser.play(some, np.ones_like(some), by_line=False)
        while shown:
            yield shown.pop()


def _looks_at_values(inspector: Inspector) -> bool:
    coalescing = inspector.policy.coalescing
    combines = coalescing.combine and inspector.writes.any()
    is_users = coalescing.transfers is not None
    return bool(shares_reads(coalescing) or combines or is_users or inspector.demand.offloads)


def _models(inspector: Inspector, by_value: bool) -> tuple[Ints, Ints]:
    """As `symmetry.models`. What is held may tell any two nodes apart."""
    demand, domain = inspector.demand, inspector.demand.sites.domain
    faces = {face for holding in demand.held.values() for face in holding.faces}
    wheres = [*demand.wheres, *(face.where for face in faces)]
    if (
        inspector.is_symmetric
        and all(holding.listed is None for holding in demand.held.values())
        and all(face.sites.domain is domain for face in faces)
        and symmetry.holds(domain, wheres)
    ):
        by_parity = any(x.parity is not None for x in (demand.sites, *(x.sites for x in faces)))
        find = functools.partial(symmetry.models, domain, wheres, by_parity, by_value)
        # `by_value` matters only to maps, which are not remembered.
        return remembered(domain, wheres, ("models", by_parity), find)
    return (nodes := np.arange(domain.partition.count)), nodes


def _shown(inspector: Inspector) -> Ints:
    return replaying.shown_on(inspector.demand.sites.domain.partition)


def _direct(
    inspector: Inspector,
    schedule: Schedule,
    parts: Sequence[Itemised],
    model: Ints | slice,
    replay: Replay | None,
    held: Held,
) -> Direct:
    counts, partition = (
        Counts.joined([x.counts for x in parts]),
        inspector.demand.sites.domain.partition,
    )
    offloaded = (
        np.concatenate([x.offloaded for x in parts])[model] if inspector.demand.offloads else None
    )
    census = None if replay is None else Census(partition, counts.lines, replay)
    return Direct(schedule, counts, offloaded, census, held)


def _held_after(inspector: Inspector, own: Sequence[Itemised], whole: Sequence[Itemised]) -> Held:
    """A holding changes only if some node has fetched something, and then on all ranks."""
    demand, held = inspector.demand, dict(inspector.demand.held)
    fetching = inspector.faces(set().union(*(x.fetching for x in own)))
    for part, holding in demand.held.items():
        if not any(len(x.fetched[part]) for x in whole):
            continue
        if faces := [x for kind, x in fetching.items() if inspector.kinds[kind][1].part == part]:
            held[part] = holding.with_faces(faces)
        else:
            held[part] = holding.with_keys(np.concatenate([x.fetched[part] for x in own]))
    return held
