"""Under `hops`: a virtual mesh of the nodes, through which blocks travel one side at a time."""

import math

import attrs
import numpy as np

from canopy.base.hardware import Schedule
from canopy.lattice.box import Ints
from canopy.schedule.accesses import senders_of, with_rounds


def sides(nodes: int, hops: int) -> list[int]:
    """All but the last, which is as long as it has to be. Each is near the root of what is left."""
    found = []
    for left in range(hops, 1, -1):
        root = max(1, math.floor(nodes ** (1 / left)) - 1)
        while root**left < nodes:
            root += 1
        side = next((n for n in range(root, min(2 * root, nodes)) if nodes % n == 0), root)
        found.append(side)
        nodes = -(-nodes // side)
    return found


def stops(node: Ints, owner: Ints, nodes: int, hops: int) -> list[Ints]:
    """Where a block is after 0, 1, … hops. It stays in place where the mesh has a gap."""
    found, stride = [node], 1
    for side in sides(nodes, hops):
        stride *= side
        stop = owner + (node // stride - owner // stride) * stride  # NumPy's % is much slower
        found.append(np.where(stop < nodes, stop, found[-1]))
    return [*found, owner]


def relayed(direct: Schedule, hops: int) -> Schedule:
    """Each stop sends one transfer for each round, hop, direction and next stop.

    A block that does not go straight to its owner carries its address all the way.
    """
    nodes, (node, turn) = direct.nodes, senders_of(direct)
    owner = direct.peer.astype(np.int64)
    way = stops(node, owner, nodes, hops)
    legs = [np.flatnonzero(way[n] != way[n + 1]) for n in range(hops)]
    row, leg = np.concatenate(legs), np.repeat(np.arange(hops), list(map(len, legs)))
    here, there = (np.concatenate([way[n + k][x] for n, x in enumerate(legs)]) for k in (0, 1))
    counts, turn = np.diff(direct.first_round), turn[row]
    np.maximum.at(counts, here, turn + 1)
    first_round = np.append(0, np.cumsum(counts))
    when, is_write = first_round[here] + turn, direct.is_write[row]
    key = ((when * hops + leg) * 2 + is_write) * nodes + there - here + nodes * (there < here)
    _, model, transfer = np.unique(key, return_index=True, return_inverse=True)
    goes_on, counted, nbytes = there != owner[row], direct.blocks[row], direct.payload[row]
    addressed = np.where(goes_on | (here != node[row]), counted, direct.addresses[row])
    blocks, payload, addresses, forwarded = (
        np.bincount(transfer, x, len(model)).astype(np.int64)
        for x in (counted, nbytes, addressed, nbytes * goes_on)
    )
    sent = np.bincount(when[model], minlength=first_round[-1])
    return attrs.evolve(
        with_rounds(direct, first_round, leading=0),
        first_transfer=np.append(0, np.cumsum(sent)),
        peer=there[model].astype(np.int32),
        blocks=blocks.astype(np.int32),
        payload=payload,
        is_write=is_write[model],
        addresses=addresses.astype(np.int32),
        wave=np.zeros(len(model), np.int32),
        leg=leg[model].astype(np.int32),
        forwarded=forwarded,
    )


def most_forwarded(schedule: Schedule) -> int:
    """The bytes that any stop holds for others in any one round."""
    if schedule.forwarded is None:
        return 0
    rounds = schedule.first_round[schedule.peer] + senders_of(schedule)[1]
    return int(np.bincount(rounds, schedule.forwarded).max(initial=0))
