"""A node's sites and transfers round by round, for `assets/replay.js`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canopy.base.text import counted
from canopy.lattice.box import Ints
from canopy.lattice.partition import Partition
from canopy.schedule.census import Census, Replay
from canopy.schedule.tally import census_of
from canopy.study.page.document import Page
from canopy.study.page.markup import aside, legend, tag
from canopy.study.tape import Kept

_MOST_ROUNDS, _MOST_SITES = 100, 4096
_FEWEST_NODES, _MOST_ROWS = 3, 6000  # more nodes, while their sites and accesses are so few
_MOST_DRAWN, _MOST_DRAWN_IN_A_ROUND = 4000, 600  # accesses
_MOST_POOLS = 8
_FOREIGN = -2  # in place of the round in which a site starts, which is -1 if that is not known
_OFFLOADED = "Before round 1, each node computes what the others have offloaded to it."
_NOT_WHOLE = "The node has so many sites that only some are replayed, and counted here."
_STATES = {
    "unstarted": "not started",
    "running": "running",
    "suspended": "suspended",
    "ended": "ended",
    "absent": "not swept here",
    "read": "a remote read",
    "write": "a remote write",
    "value": "a value that arrives",
}


class _Frame(NamedTuple):
    """The sites that are drawn, which are the same for all runs, and how they lie."""

    sites: Ints  # rising
    tile: tuple[int, int] | None  # they form tiles of this shape; if None, one list
    words: str


def add(page: Page, nodes: int) -> None:
    if nodes == 1:
        page.add(
            "Replay", "No replay", tag("p", "On one node nothing is remote. Ask for more nodes.")
        )
        return
    page.add(
        "Replay",
        "One node, round by round",
        tag("div", class_="controls"),
        tag("ol", class_="steps", aria_label="The steps of a round"),
        tag("div", class_="columns stages"),
        legend(_STATES.items()),
        aside("Keys: ← and → step, Page Up and Page Down go by rounds, and Home starts again."),
        script="replay",
    )


def of_sweep(page: Page, sweeps: Sequence[Kept | None]) -> list[dict[str, Any]]:
    """One sweep in each of the runs, for each node that all of them have site by site."""
    found = [None if x is None else census_of(x.schedule) for x in sweeps]
    censuses = [x for x in found if x is not None]
    if not censuses:
        return []
    nodes = [
        node
        for node in censuses[-1].replay.nodes.tolist()
        if all(node in x.replay.nodes for x in censuses)
    ]
    last = censuses[-1].replay
    nodes.sort(key=lambda node: not (last.node == node).any())
    rows = (
        sum((x.replay.node == n).sum() + (x.replay.site_node == n).sum() for x in censuses)
        for n in nodes
    )
    fitting = np.searchsorted(np.cumsum(list(rows)), page.most(_MOST_ROWS), "right")
    del nodes[max(int(fitting), page.most(_FEWEST_NODES)) :]
    if len(nodes) < censuses[-1].partition.count:
        page.leave_out("From the replay, all nodes but those in its list.")
    replays = []
    for node in nodes:
        frame = _frame(page, censuses, node)
        runs = [
            None if kept is None or census is None else _run(page, kept, census, node, frame)
            for kept, census in zip(sweeps, found, strict=True)
        ]
        replays.append({"node": node, "tile": frame.tile, "sites": frame.words, "runs": runs})
    return replays


def _frame(page: Page, censuses: list[Census], node: int) -> _Frame:
    partition, most = censuses[-1].partition, page.most(_MOST_SITES, 64)
    size = partition.box(node).size
    if 0 < size <= most and (partition.has_boxes or _fills_a_patch(partition, node)):
        return _box(partition, node)
    replays = [x.replay for x in censuses]
    sites = np.unique(np.concatenate([x.site[x.site_node == node] for x in replays]))
    if len(sites) <= most:
        return _Frame(sites, None, f"{counted(len(sites), 'site')}, in the order of their indices")
    page.leave_out(f"From the replay's pictures, a node's sites beyond {most:,}.")
    asking = np.unique(np.concatenate([x.asker[x.node == node] for x in replays]))[:most]
    if len(asking):
        return _Frame(asking, None, f"{len(asking):,} of its sites with remote accesses")
    return _Frame(sites[:most], None, f"only its first {most:,} sites")


def _fills_a_patch(partition: Partition, node: int) -> bool:
    return len(partition.shape) > 1 and 4 * len(partition.indices(node)) > partition.box(node).size


def _box(partition: Partition, node: int) -> _Frame:
    box = partition.box(node)
    sites = np.ravel_multi_index(box.coordinates(), partition.shape).reshape(-1)
    extents = [x for x in box.shape if x > 1]
    words = f"{' × '.join(f'{x:,}' for x in box.shape)} site{'s' * (len(sites) > 1)}"
    words = words if partition.has_boxes else f"its part of {words}"
    if len(extents) < 2 or max(extents[-2:]) > 4 * math.sqrt(len(sites)):
        return _Frame(sites, None, f"{words}, in rows" if extents else words)
    return _Frame(
        sites, (extents[-2], extents[-1]), words + ", slice by slice" * (len(extents) > 2)
    )


def _run(page: Page, kept: Kept, census: Census, node: int, frame: _Frame) -> dict[str, Any]:
    replay = census.replay
    own = replay.site_node == node
    sites, start, end = replay.site[own], replay.start[own], replay.end[own]
    first, stop = kept.schedule.first_round[node : node + 2].tolist()
    bounds = kept.schedule.first_transfer[first + census.leading_rounds : stop + 1]
    total = len(bounds[1:])
    count = min(total, replay.rounds, page.most(_MOST_ROUNDS, 2))
    accesses = np.flatnonzero(replay.node == node)
    room, rounds = page.most(_MOST_DRAWN), []
    for number in range(count):
        made = accesses[replay.round[accesses] == number]
        most = min(page.most(_MOST_DRAWN_IN_A_ROUND), max(room, 0))
        peers = kept.schedule.peer[bounds[number] : bounds[number + 1]]
        rounds.append(
            {
                "started": int((start == number).sum()),
                "resumed": int(((start < number) & (number <= end)).sum()),
                "suspended": int(((start <= number) & (number < end)).sum()),
                "ended": int((end == number).sum()),
                "sent": len(peers),
                "isDirect": _is_direct(replay, made, peers),
                **_accesses(page, replay, made, frame, most),
            }
        )
        room -= min(most, len(made))
    if count < total:
        page.leave_out("From the replay, the later rounds of a node that has many. It says where.")
    cells = _cells(frame, sites)
    starts, ends = np.full((2, len(frame.sites)), -1)
    starts[cells[cells >= 0]], ends[cells[cells >= 0]] = start[cells >= 0], end[cells >= 0]
    ends = np.minimum(ends, count)
    starts[census.partition.owner_of_index(frame.sites) != node] = _FOREIGN
    remarks = [_OFFLOADED] * census.leading_rounds + [_NOT_WHOLE] * (not replay.is_whole)
    if not replay.is_whole:
        page.leave_out("From the replay, some sites of a node that has very many. It says where.")
    return {
        "total": total,
        "rounds": rounds,
        "start": starts.tolist(),
        "end": ends.tolist(),
        "remark": " ".join(remarks),
    }


def _is_direct(replay: Replay, made: Ints, peers: NDArray[np.int32]) -> bool:
    """Whether a round's transfers, which go to these `peers`, are one for each pool's owner."""
    transfers, first = np.unique(replay.transfer[made], return_index=True)
    return np.array_equal(np.sort(replay.owner[made[first[transfers >= 0]]]), np.sort(peers))


def _accesses(page: Page, replay: Replay, made: Ints, frame: _Frame, most: int) -> dict[str, Any]:
    """A round's accesses, in a pool for each transfer. The last pool may stand for several."""
    moving = made[replay.transfer[made] >= 0]
    _, transfer, sizes = np.unique(replay.transfer[moving], return_inverse=True, return_counts=True)
    pool_of = np.arange(len(sizes))
    if len(sizes) > _MOST_POOLS:
        largest = np.sort(np.argsort(-sizes, kind="stable")[: _MOST_POOLS - 1])
        pool_of[:] = len(largest)
        pool_of[largest] = np.arange(len(largest))
    pool, pools = pool_of[transfer], []
    for number in range(min(len(sizes), _MOST_POOLS)):
        members = moving[pool == number]
        owners = np.unique(replay.owner[members])
        pools.append(
            {
                "to": f"node {owners[0]}" if len(owners) == 1 else f"{len(owners):,} nodes",
                "transfers": int((pool_of == number).sum()),
                "size": len(members),
                "reads": int((~replay.is_write[members]).sum()),
            }
        )
    drawn = np.linspace(0, len(moving), min(most, len(moving)), endpoint=False).astype(int)
    if len(drawn) < len(moving):
        page.leave_out("From the replay's pictures, some accesses of a large round.")
    writes = int(replay.is_write[made].sum())
    return {
        "reads": len(made) - writes,
        "writes": writes,
        "spared": len(made) - len(moving),
        "bytes": int(replay.nbytes[made].sum()),
        "pools": pools,
        "cell": _cells(frame, replay.asker[moving[drawn]]).tolist(),
        "pool": pool[drawn].tolist(),
        "isWrite": replay.is_write[moving[drawn]].astype(int).tolist(),
    }


def _cells(frame: _Frame, sites: Ints) -> Ints:
    """Each site's place in the frame, or -1."""
    return np.where(np.isin(sites, frame.sites), np.searchsorted(frame.sites, sites), -1)
