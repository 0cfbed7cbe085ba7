"""Round trips between a central chip and its neighbours, as Brinkers measured them on QPACE."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

import canopy
from programs.common import checks, ranks, rates

MACHINE = "qpace"

WORD = 8
MAX_SIZE = 2**16
MOST_SITES = 32  # to a message: few enough that a node's threads cover all of its messages

Shape = tuple[int, ...]
Coordinates = tuple[int, ...]  # of a node


class Pair(NamedTuple):
    """Two nodes that bounce a message between them."""

    first: Coordinates  # it sends, and gets the echo
    second: Coordinates
    link: int


async def receive(site: canopy.Site, inbox: canopy.Field, sent: canopy.Field, sender: Any) -> None:
    site.write(inbox, await site.read(sent, sender))


def main(
    job: canopy.Job,
    *,
    sizes: tuple[int, ...] = (128, 512, 2048, 8192),
    links: int = 1,
    parallel: int = 1,
) -> dict[str, Any]:
    """Time messages that go from a central chip to its neighbours, and back.

    Each leg is a remote read. Unless the machine pushes its reads, that is a request and a
    reply, and a small message takes about twice as long as in a ping-pong of puts or sends.

    Args:
        sizes: The bytes in a message: multiples of 8 up to 2,048, or of 128 up to 65,536.
        links: How many neighbours take part. Six links of QPACE need 216 nodes.
        parallel: The messages on each link at once, each from its own node of the chip.
    """
    checks.positive(links=links, parallel=parallel)
    if not sizes or not all(map(_is_size, sizes)):
        raise canopy.CanopyError(
            f"sizes must be multiples of 8 up to 2048, or of 128 up to {MAX_SIZE}; not {sizes}."
        )
    layout, pairs = choose_pairs(job, links, parallel)
    if job.nodes == 1:
        ranks.notice(job, "pingpong: one node talks only to itself. Try --nodes 216.")
    trips, echoes = zip(*(round_trip(job, layout, pairs, size) for size in sizes), strict=True)
    slope, offset = np.polyfit(sizes, trips, 1).tolist() if len(set(sizes)) > 1 else (None, None)
    return {
        "sizes": list(sizes),
        "messages": len(pairs),
        "echoed": None if job.predict else all(echoes),
        "emulated_round_trip_seconds": list(trips),
        "emulated_offset_seconds": offset,
        "emulated_seconds_per_byte": slope,
    }


def round_trip(job: canopy.Job, layout: Shape, pairs: list[Pair], size: int) -> tuple[float, bool]:
    """The emulated seconds, and whether every message came back unchanged."""
    sites = math.gcd(size // WORD, MOST_SITES)
    links = 1 + max(pair.link for pair in pairs)
    # The last axis runs over a node's buffers, one for each link, and over the sites in each.
    grid = job.grid((*layout[:-1], layout[-1] * links * sites), nodes=layout)
    outbox, inbox = (grid.field(size // WORD // sites) for _ in range(2))
    partner = np.moveaxis(np.indices(grid.shape), 0, -1)
    is_first, is_second = np.zeros((2, *grid.shape), bool)

    def buffer(node: Coordinates, link: int) -> tuple[Any, ...]:
        return (*node[:-1], (node[-1] * links + link) * sites + np.arange(sites))

    for first, second, link in pairs:
        here, there = buffer(first, link), buffer(second, link)
        partner[here], partner[there] = partner[there], partner[here]
        is_first[here] = is_second[there] = True
    messages = np.zeros(grid.shape + outbox.shape)
    messages[is_first] = np.random.default_rng(job.seed).random(messages[is_first].shape)
    outbox.assign(messages)
    sender = grid.map(grid, partner)

    def there_and_back() -> None:
        job.sweep(receive, inbox, outbox, sender, over=grid.subset(is_second))
        job.sweep(receive, inbox, inbox, sender, over=grid.subset(is_first))

    with job.phase(f"{size} B"):
        seconds = rates.emulated_seconds(job, there_and_back)
    return seconds, (inbox.to_numpy()[is_first] == messages[is_first]).all().item()


def choose_pairs(job: canopy.Job, links: int, parallel: int) -> tuple[Shape, list[Pair]]:
    """A layout of the job's nodes, and the nodes in it that exchange messages."""
    chip = _chip_shape(job)
    chips = _compact(job.nodes // math.prod(chip), len(chip))
    centre = np.array(chips) // 2
    steps = [sign * axis for axis in np.eye(len(chip), dtype=int) for sign in (-1, 1)]
    around = dict.fromkeys(tuple((centre + step) % chips) for step in steps)
    neighbors = [other for other in around if other != tuple(centre)] or [tuple(centre)]
    places = list(itertools.product(*map(range, chip)))
    where = f"on {job.nodes} nodes of {job.machine.name}"
    if links > len(neighbors):
        raise canopy.CanopyError(
            f"links can be at most {len(neighbors)} {where}, not {links}.\n"
            "A chip has two neighbours along each axis with three chips or more."
        )
    if parallel > len(places):
        raise canopy.CanopyError(
            f"parallel can be at most {len(places)} {where}, not {parallel}.\n"
            "Each message needs its own node of a chip, in a job of several whole chips."
        )
    pairs = []
    for link, number in itertools.product(range(links), range(parallel)):
        ends = [tuple(np.multiply(x, chip) + places[number]) for x in (centre, neighbors[link])]
        # Pairs that run freely drift apart, until half of their messages are on the way back.
        first, second = ends[::-1] if (link + number) % 2 else ends
        pairs.append(Pair(first, second, link))
    return tuple(np.multiply(chips, chip).tolist()), pairs


def _is_size(size: int) -> bool:
    """A large message must split evenly among many sites, or its task is slow to compile."""
    return 0 < size <= MAX_SIZE and size % (WORD if size <= 2048 else 128) == 0


def _chip_shape(job: canopy.Job) -> Shape:
    """One node, unless the job has several whole chips of a torus."""
    given: dict[str, Any] = {key: value for key, value, *_ in job.machine.parameters()}
    one_node = (1,) * (len(given["torus.shape"]) if "torus.shape" in given else 3)
    chip = given.get("torus.chip", one_node)
    count, left_over = divmod(job.nodes, math.prod(chip))
    return chip if count > 1 and not left_over else one_node


def _compact(count: int, ndim: int) -> Shape:
    """The most nearly cubic grid of `count` points."""
    if ndim == 1:
        return (count,)
    divisors = (n for n in range(1, count + 1) if count % n == 0 and n**ndim <= count)
    return min(((n, *_compact(count // n, ndim - 1)) for n in divisors), key=sum)
