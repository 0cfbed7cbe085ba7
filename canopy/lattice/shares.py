"""Whole nodes' shares of a field, wherever they are held. All but `fill` are collective."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canopy.lattice.box import Box, unravel
from canopy.lattice.domain import Domain
from canopy.lattice.view import View


def of_node(view: View, node: int) -> NDArray[Any]:
    return _from_rank(view, view.domain.partition.box(node), view.domain.world.rank_of(node))


def of_each_node(view: View) -> Iterator[NDArray[Any]]:
    domain, partition = view.domain, view.domain.partition
    for rank in range(domain.world.size):
        if nodes := domain.world.nodes_of(rank, partition.count):
            held = domain.held_by(rank)
            array = _from_rank(view, held, rank)
            yield from (array[partition.box(node).within(held)] for node in nodes)


def held_on(domain: Domain, view: View) -> NDArray[Any]:
    """The values of `view` at the sites that this process holds of another grid of its shape."""
    if not (domain.has_boxes and view.domain.has_boxes):
        return _site_by_site(domain, view)
    wanted, own = domain.held, view.domain.held
    given = [view.copy_out(domain.held_by(x).overlap(own)) for x in range(domain.world.size)]
    pieces = domain.world.deal("moving blocks", given)
    if len(pieces) == 1:
        return pieces[0]
    array = np.empty(wanted.shape + view.shape, view.dtype)
    for sender, piece in enumerate(pieces):
        if piece.size:
            array[wanted.overlap(view.domain.held_by(sender)).within(wanted)] = piece
    return array


def fill(view: View, block: NDArray[Any]) -> None:
    """Repeat `block` over the sites that this process holds."""
    box = view.domain.held
    if not box.size:
        return
    copies = [held // own for held, own in zip(box.shape, block.shape, strict=False)]
    if max(copies) > 1:
        block = np.tile(block, copies + [1] * len(view.shape))
    for slab in view.slabs(box):
        view.put(slab, block[slab.within(box)])


def _site_by_site(domain: Domain, view: View) -> NDArray[Any]:
    """`held_on` for any partitions. Sender and receiver both list the sites in C order."""
    before, after, world = view.domain.partition, domain.partition, domain.world
    own, wanted = before.indices(world.rank), after.indices(world.rank)
    receivers, senders = after.owner_of_index(own), before.owner_of_index(wanted)
    given = [view.rows(own[receivers == rank]) for rank in range(world.size)]
    array = np.zeros(domain.held.shape + view.shape, view.dtype)
    for sender, rows in enumerate(world.deal("moving blocks", given)):
        array[domain.held.relative(unravel(wanted[senders == sender], domain.shape))] = rows
    return array


def _from_rank(view: View, box: Box, rank: int) -> NDArray[Any]:
    array = view.copy_out(box) if view.domain.world.rank == rank else view.empty(box)
    view.domain.world.broadcast(array, rank)
    return array
