"""Fat trees and dragonflies, against times worked out on paper. A byte takes 1 µs on any link."""

import itertools
import re
from collections import Counter

import numpy as np
import pytest

from machine import CanopyError, simulate
from tests.machine.builders import (
    Round,
    Transfer,
    load,
    neighbors,
    route_names,
    routes,
    schedule_of,
)

NODES, SIZE = 24, 1000


def microseconds(machine, pairs):
    writes = {source: [Round([Transfer(target, SIZE, is_write=True)])] for source, target in pairs}
    return 1e6 * simulate(machine, (NODES,), schedule_of(writes, NODES)).seconds


@pytest.mark.parametrize(
    ("name", "source", "target", "delay"),
    [
        ("tree", 0, 3, 2),
        ("tree", 0, 4, 2 + 20),
        ("tree", 0, 8, 2 + 40),
        ("dragonfly", 0, 1, 2),
        ("dragonfly", 0, 2, 2 + 10),
        ("dragonfly", 0, 10, 2 + 100),  # these two routers have the link between their groups
        ("dragonfly", 2, 10, 2 + 10 + 100),
        ("dragonfly", 2, 6, 2 + 20 + 100),
    ],
)
@pytest.mark.parametrize("switching", ["packet", "circuit"])
def test_one_write_takes_its_routes_delays_and_its_bytes(name, source, target, delay, switching):
    machine = load(name, {"transfers.switching": switching})
    assert microseconds(machine, [(source, target)]) == pytest.approx(delay + SIZE)


@pytest.mark.parametrize("name", ["tree", "dragonfly"])
def test_a_port_takes_one_message_at_a_time_in_each_direction(name):
    assert microseconds(load(name), [(0, 1), (1, 0)]) == pytest.approx(2 + SIZE)
    assert microseconds(load(name), [(0, 1), (2, 1)]) == pytest.approx(2 + 2 * SIZE)


@pytest.mark.parametrize("shift", range(1, NODES))
def test_a_full_tree_carries_any_shift_without_contention(shift):
    pairs = [(node, (node + shift) % NODES) for node in range(NODES)]
    assert microseconds(load("tree"), pairs) <= 42 + SIZE + 1e-6


@pytest.mark.parametrize(("up", "taper"), [([4, 2], 1), ([4, 1], 2), ([2, 1], 4), ([1, 1], 8)])
def test_a_taper_makes_messages_take_turns(up, taper):
    pairs = [(node, (node + 8) % NODES) for node in range(NODES)]
    machine = load("tree", {"fat_tree.up": up})
    assert microseconds(machine, pairs) == pytest.approx(42 + taper * SIZE)


def test_whole_messages_queue_at_each_tapered_level_in_turn_but_their_pieces_interleave():
    pairs = [(node, (node + 8) % NODES) for node in range(NODES)]
    machine = load("tree", {"fat_tree.up": [2, 2]})
    assert microseconds(machine, pairs) == pytest.approx(42 + 3 * SIZE)
    in_pieces = machine.with_settings({"transfers.max_payload": 10})
    assert microseconds(in_pieces, pairs) == pytest.approx(42 + 2 * SIZE, rel=0.01)


@pytest.mark.parametrize("links", [1, 2, 3, 6])
def test_the_nodes_of_a_group_share_its_global_links_to_another(links):
    machine = load("dragonfly", {"dragonfly.global_links": links})
    machine = machine.with_settings({"dragonfly.local_link.bandwidth": "inf"})
    machine = machine.with_settings({"dragonfly.local_link.latency": 0})
    pairs = [(node, (node + 6) % NODES) for node in range(NODES)]
    assert microseconds(machine, pairs) == pytest.approx(102 + 6 / links * SIZE)


def test_the_nodes_of_a_router_share_its_local_link_to_another():
    assert microseconds(load("dragonfly"), [(0, 2), (1, 3)]) == pytest.approx(12 + 2 * SIZE)
    assert microseconds(load("dragonfly"), [(0, 2), (1, 4)]) == pytest.approx(12 + SIZE)


def test_a_dragonflys_routes_join_up_and_its_routers_have_equal_shares_of_the_global_links():
    machine, gateways = load("dragonfly", {"dragonfly.global_links": 2}), {}
    for source, target in itertools.permutations(range(NODES), 2):
        group, router = divmod(source // 2, 3)
        arrived_by = None
        names = route_names(machine, (NODES,), source, target)
        for name in names[1:-1]:
            numbers = tuple(map(int, re.findall(r"\d+", name)))
            if name.startswith("local"):
                assert numbers[2] == group
                assert arrived_by or numbers[0] == router
                if arrived_by:
                    assert gateways.setdefault(arrived_by, numbers[0]) == numbers[0]
                router, arrived_by = numbers[1], None
            else:
                link, start, end = numbers
                assert start == group
                assert gateways.setdefault((link, start, end), router) == router
                group, arrived_by = end, (link, end, start)
        if arrived_by:
            router = gateways.setdefault(arrived_by, target // 2 % 3)
        assert (group, router) == divmod(target // 2, 3)
        assert (names[0], names[-1]) == (f"port out of node {source}", f"port into node {target}")
    assert set(Counter((key[1], router) for key, router in gateways.items()).values()) == {2}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("tree", {"fat_tree.down": [16, 4]}),
        ("dragonfly", {"dragonfly.nodes_per_router": 16, "dragonfly.routers_per_group": 2}),
    ],
)
def test_a_switch_gets_a_square_of_the_grid(name, settings):
    peers = neighbors((8, 8))
    found = routes(load(name, settings), (8, 8), np.repeat(np.arange(64), 4), peers.ravel())
    assert sum(len(route) > 2 for route in found) == 4 * 16


@pytest.mark.parametrize("name", ["tree", "dragonfly"])
@pytest.mark.parametrize("layout", [(5,), (3, 3), (2, 3, 3), (23,)])
def test_a_job_that_fills_no_whole_switch_gets_a_node_for_each_rank(name, layout):
    nodes = np.prod(layout)
    found = routes(load(name), layout, np.arange(nodes), (np.arange(nodes) + 1) % nodes)
    assert {route[0][0] for route in found} == {f"port out of node {n}" for n in range(nodes)}


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("tree", {"fat_tree.up": [4]}, "fat_tree.up needs one entry for each level but the top"),
        ("tree", {"fat_tree.up": [5, 1]}, "fat_tree.up gives a subtree more uplinks than nodes"),
        ("tree", {"fat_tree.down": [8]}, "fat_tree.link has no use with one switch"),
        ("tree", {"fat_tree.down": [4096, 8192]}, "fat_tree.down gives 33,554,432 nodes"),
        ("tree", {"power.idle": 1}, "power.busy is missing"),
        ("tree", {"power.busy": -1}, "power.busy must be a number of watts"),
        ("dragonfly", {"dragonfly.groups": 1}, "dragonfly.groups must be at least 2"),
        ("dragonfly", {"dragonfly.routers_per_group": 1}, "the local links have no use"),
        ("dragonfly", {"dragonfly.global_links": 7}, "global_links must be at most a group's 6"),
        ("dragonfly", {"dragonfly.groups": 10**5}, "links, but at most"),
        ("dragonfly", {"fat_tree.down": [2], "fat_tree.port.bandwidth": 1}, "exactly one of"),
        ("cells", {"torus.allocation": "folded"}, "torus.allocation .* one node to a chip"),
    ],
)
def test_a_key_that_cannot_take_effect_is_refused(name, settings, words):
    with pytest.raises(CanopyError, match=words):
        load(name, settings)
