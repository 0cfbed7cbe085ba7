"""Folding QCDOC's six axes into an application's, by default and with its remap notation."""

import itertools
import math
import re

import numpy as np
import pytest

from machine import CanopyError, Machine
from machine.topology.rings import along_rings
from tests.machine.builders import neighbors, routes

QCDOC = Machine.load("qcdoc")


def remapped(text):
    return QCDOC.with_settings({"torus.remap": text})


def neighbor_links(machine, layout):
    """For each rank and each of its neighbours, the physical axes of the links between them."""
    peers = neighbors(layout)
    sources = np.repeat(np.arange(len(peers)), peers.shape[1])
    found = routes(machine, layout, sources, peers.ravel())
    return [[int(re.match(r"link .(\d)", name)[1]) for name, _ in route] for route in found]


@pytest.mark.parametrize("box", [(3, 3), (3, 5), (7, 3), (4, 3), (3, 2), (1, 5), (3, 4, 5, 1, 3)])
def test_a_ring_visits_every_node_once_and_closes(box):
    ring = along_rings(box, [range(len(box))])
    assert sorted(ring) == list(range(math.prod(box)))
    coords = np.array(np.unravel_index(ring, box)).T
    apart = abs(coords - np.roll(coords, 1, axis=0))
    assert set(np.minimum(apart, box - apart).sum(axis=1)) == {1}


@pytest.mark.parametrize("nodes", [2, 6, 9, 12, 15, 32, 36, 64, 192, 512])
def test_by_default_every_layout_keeps_its_neighbours_one_link_apart(nodes):
    divisors = [n for n in range(1, nodes + 1) if nodes % n == 0]
    layouts = itertools.combinations_with_replacement(divisors, 4)
    for layout in (x for x in layouts if math.prod(x) == nodes):
        assert {len(links) for links in neighbor_links(QCDOC, layout)} == {1}, layout


@pytest.mark.parametrize(
    ("remap", "layout", "axes"),
    [
        ("-X45 -Y0123", (4, 2), [{4, 5}, {3}]),  # the thesis's example
        ("-Y0123 -X45", (8, 8), [{4, 5}, {1, 2, 3}]),
        ("-X012 -Y345", (6, 6), [{1, 2}, {4, 5}]),
        ("-T012345", (24,), [{2, 3, 4, 5}]),
        ("-T345 -X1 -Y2 -Z0", (4, 4, 4, 4), [{4, 5}, {1}, {2}, {0}]),
    ],
)
def test_an_application_axis_runs_along_the_physical_axes_that_it_names(remap, layout, axes):
    links = neighbor_links(remapped(remap), layout)
    assert {len(route) for route in links} == {1}
    by_axis = np.reshape(links, (-1, len(layout), 2))
    assert [set(by_axis[:, axis].ravel()) for axis in range(len(layout))] == axes


@pytest.mark.parametrize("layout", [(4, 8), (8, 4), (32,), (32, 1), (2, 2, 8)])
def test_a_remapped_machine_folds_further_for_another_layout(layout):
    assert {len(links) for links in neighbor_links(remapped("-X45 -Y0123"), layout)} == {1}


@pytest.mark.parametrize("layout", [(13,), (5, 5), (2, 32), (3, 7, 11)])
def test_a_layout_that_does_not_fit_still_gets_a_node_for_each_rank(layout):
    for machine in QCDOC, remapped("-X45 -Y0123"):
        assert min(len(links) for links in neighbor_links(machine, layout)) >= 1


@pytest.mark.parametrize(
    ("name", "remap", "words"),
    [
        ("qcdoc", "-X45 -Y012", "each of the axes 0 to 5 once"),
        ("qcdoc", "-X45 -Y01234", "each of the axes 0 to 5 once"),
        ("qcdoc", "-X45 -X0123", "each letter only once"),
        ("qcdoc", "-Q012345", 'such as "-X45 -Y0123"'),
        ("qcdoc", 45, 'such as "-X45 -Y0123"'),
        ("qpace", "-X012", "one node to a chip"),
        ("delta", "-X01", "a torus that wraps"),
    ],
)
def test_a_remap_that_cannot_be_made_is_refused(name, remap, words):
    with pytest.raises(CanopyError, match=rf"torus\.remap .*{words}"):
        Machine.load(name).with_settings({"torus.remap": remap})
