"""The sites of some nodes that may reach another node. The rest need only be counted."""

from typing import NamedTuple

import numpy as np

from canopy.lattice.box import Box, Coordinates, Ints, ranges, unravel
from canopy.lattice.sets import Sites
from canopy.schedule.owners import check_room


class Surface(NamedTuple):
    """Some of a set's sites, node by node and in C order: node `n` has `first[n]:first[n + 1]`."""

    first: Ints
    places: Ints  # each one's number in the held box, in C order
    totals: Ints  # by node: all of its sites in the set
    ordinals: Ints | None  # how many of those come before each; None if none is left out


def surface(sites: Sites, nodes: Ints, borders: list[Ints] | None) -> Surface:
    """The sites of these `nodes` with a coordinate among the `borders`; with None, all."""
    if not sites.domain.partition.has_boxes:
        return _without_boxes(sites, nodes, borders)
    held, boxes = sites.domain.held, list(map(sites.domain.partition.box, nodes.tolist()))
    starts, stops = np.array([(box.start, box.stop) for box in boxes]).transpose(1, 2, 0)
    if borders is None and len(starts) == 1 and sites.size == sites.domain.size:
        totals = stops[0] - starts[0]  # the usual case for irregular addresses
        return Surface(
            np.append(0, np.cumsum(totals)), ranges(starts[0] - held.start[0], totals), totals, None
        )
    node, places = _on_borders(held, starts, stops, borders)
    if sites.parity is not None or sites.mask is not None:
        chosen = np.flatnonzero(sites.contains(held.sites(places)))
        node, places = node[chosen], places[chosen]
    first = np.searchsorted(node, np.arange(len(boxes) + 1))
    if borders is None:
        return Surface(first, places, np.diff(first), None)
    coords = held.sites(places)
    if sites.mask is None:
        totals = _before(sites.parity, (stops[0], *starts[1:]), starts, stops)
        return Surface(
            first, places, totals, _before(sites.parity, coords, starts[:, node], stops[:, node])
        )
    totals, ordinals = (
        np.empty(len(boxes), np.int64),
        _before(None, coords, starts[:, node], stops[:, node]),
    )
    for n, box in enumerate(boxes):
        mask, own = sites.mask[box.within(held)], ordinals[first[n] : first[n + 1]]
        totals[n] = np.count_nonzero(mask)
        if len(own):
            own[...] = np.searchsorted(np.flatnonzero(mask), own)
    return Surface(first, places, totals, ordinals)


def _without_boxes(sites: Sites, nodes: Ints, borders: list[Ints] | None) -> Surface:
    domain, lists = sites.domain, list(map(sites.domain.partition.indices, nodes.tolist()))
    first = np.cumsum([0, *map(len, lists)])
    check_room(int(first[-1]))
    places = np.concatenate(lists)
    if domain.held.size < domain.size:
        within = domain.held.relative(unravel(places, domain.shape))
        places = np.ravel_multi_index(within, np.maximum(domain.held.shape, 1))
    if sites.size < domain.size:
        chosen = np.flatnonzero(sites.contains(domain.held.sites(places)))
        first, places = np.searchsorted(chosen, first), places[chosen]
    totals = np.diff(first)
    if borders is None:
        return Surface(first, places, totals, None)
    chosen = np.empty(0, np.int64)
    if any(map(len, borders)):
        chosen = np.flatnonzero(np.any(list(map(np.isin, domain.held.sites(places), borders)), 0))
    listed = np.searchsorted(chosen, first)
    return Surface(listed, places[chosen], totals, chosen - np.repeat(first[:-1], np.diff(listed)))


def _on_borders(
    held: Box, starts: Ints, stops: Ints, borders: list[Ints] | None
) -> tuple[Ints, Ints]:
    """Each one's box and place. Coordinates are chosen axis by axis, with no dead ends."""
    node, places = np.arange(starts.shape[1]), np.zeros(starts.shape[1], np.int64)
    is_found = np.full(len(node), borders is None)
    borders = borders or [np.empty(0, np.int64)] * len(starts)
    lows, highs = (np.array(list(map(np.searchsorted, borders, x))) for x in (starts, stops))
    for axis, border in enumerate(borders):
        takes_all = is_found | (highs - lows)[axis + 1 :].sum(axis=0)[node].astype(bool)
        first = np.where(takes_all, starts[axis, node], lows[axis, node])
        lengths = np.where(takes_all, stops[axis, node], highs[axis, node]) - first
        check_room(int(lengths.sum()))
        x = ranges(first, lengths)
        if not takes_all.all():
            x = np.where(
                np.repeat(takes_all, lengths), x, border.take(x, mode="clip") if len(border) else x
            )
        node = np.repeat(node, lengths)
        places = np.repeat(places * held.shape[axis] - held.start[axis], lengths) + x
        if axis < len(borders) - 1:
            is_found = np.repeat(is_found, lengths) | np.isin(x, border, kind="table")
    return node, places


def _before(parity: int | None, coords: Coordinates, starts: Ints, stops: Ints) -> Ints:
    """How many sites of a box, or of one parity in it, come before these in C order."""
    count, size, corner = np.zeros_like(coords[0]), np.ones_like(coords[0]), sum(coords)
    for x, start, stop in zip(coords[::-1], starts[::-1], stops[::-1], strict=True):
        # Those that first differ along this axis form a box too.
        earlier, corner = (x - start) * size, corner - x + start
        count += earlier if parity is None else (earlier + ((corner & 1) == parity)) // 2
        size = size * (stop - start)
    return count
