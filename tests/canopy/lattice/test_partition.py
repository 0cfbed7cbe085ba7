"""Rule 7."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import canopy
from canopy.lattice.partition import Partition
from tests.canopy import oracle
from tests.canopy.common import boundaries, lattices


@given(lattices())
@settings(max_examples=50)
def test_the_boxes_of_the_nodes_hold_the_sites_of_the_formula(lattice):
    shape, nodes = lattice
    ownership, boxed = Partition(shape, nodes), np.full(shape, -1)
    for rank in range(math.prod(nodes)):
        assert np.all(boxed[ownership.box(rank).slices] == -1)
        boxed[ownership.box(rank).slices] = rank
    for site in np.ndindex(shape):
        expected = oracle.owner(site, shape, nodes, ["open"] * len(shape))
        assert boxed[site] == ownership.owner(site) == expected
    assert ownership.fullest == np.bincount(boxed.ravel()).max()


def brute_force(count, shape, boundary):
    steps = [sign * axis for axis in np.eye(len(shape), dtype=int) for sign in (1, -1)]

    def cost(nodes):
        homes = {site: oracle.owner(site, shape, nodes, boundary) for site in np.ndindex(shape)}
        remote = sum(
            oracle.owner((site + step).tolist(), shape, nodes, boundary) not in (None, home)
            for site, home in homes.items()
            for step in steps
        )
        return count - len(set(homes.values())), remote, max(nodes), [-n for n in nodes]

    layouts = itertools.product(range(1, count + 1), repeat=len(shape))
    return min((nodes for nodes in layouts if math.prod(nodes) == count), key=cost)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=3).map(tuple), st.data())
@settings(max_examples=60)
def test_a_count_is_factored_as_brute_force_does(shape, data):
    count = data.draw(st.sampled_from([1, 2, 4, 6, 7, 8, 12, 16, 18]))
    boundary = data.draw(boundaries(len(shape)))
    grid = canopy.Job(nodes=count).grid(shape, boundary)
    assert grid.nodes == brute_force(count, shape, boundary)


@pytest.mark.parametrize(
    ("nodes", "shape", "expected"),
    [
        (16, (16,) * 4, (2, 2, 2, 2)),
        (8, (8, 8), (4, 2)),
        (4, (64, 4), (4, 1)),
        (6, (2, 3), (2, 3)),
        ((2, 2, 2), (8, 8), (4, 2)),
        ((1, 8), (8, 2), (1, 8)),
    ],
)
def test_layouts(nodes, shape, expected):
    assert canopy.Job(nodes=nodes).grid(shape).nodes == expected
