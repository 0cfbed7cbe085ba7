"""Fugaku and the InfiniBand cluster against their sources, and placement on Fugaku's torus."""

import math

import numpy as np
import pytest

from machine import Machine, simulate
from machine.topology.folding import place_closely
from machine.topology.torus import job_box
from tests.machine.builders import Round, Transfer, neighbors, schedule_of

FUGAKU = Machine.load("fugaku")


def writing(machine, layout, peers, size):
    writes = [Transfer(int(peer), size, is_write=True) for peer in peers]
    return simulate(machine, layout, schedule_of({0: [Round(writes)]}, math.prod(layout))).seconds


def links_apart(layout, box):
    positions = place_closely(layout, box)
    assert len(set(positions.tolist())) == math.prod(layout)
    coords = np.array(np.unravel_index(positions, box)).T
    apart = abs(coords[:, None] - coords[neighbors(layout)])
    return np.minimum(apart, box - apart).sum(axis=-1)


def test_fugaku_has_its_ping_pong_and_tofus_throughput_and_injection_rate():
    assert FUGAKU.max_nodes == 158_976
    for size, ping_pong in (8, 1.05e-6), (1024, 1.98e-6), (2**14, 7.27e-6), (2**20, 172e-6):
        assert writing(FUGAKU, (2,), [1], size) == pytest.approx(ping_pong, rel=0.03)
    assert 1e8 / writing(FUGAKU, (2,), [1], 10**8) == pytest.approx(6.33e9, rel=0.01)
    layout = (4, 4, 4, 4)
    peers = np.tile(neighbors(layout)[0], 100)
    assert 800e6 / writing(FUGAKU, layout, peers, 10**6) == pytest.approx(38.1e9, rel=0.01)


def test_infiniband_has_its_latency_and_rate():
    cluster = Machine.load("infiniband-hdr")
    assert writing(cluster, (40,), [20], 1) == pytest.approx(1.59e-6, rel=0.001)
    assert 8e9 / writing(cluster, (40,), [20], 10**9) == pytest.approx(196.06e9, rel=0.001)
    assert "1.59 µs and 196 Gb/s" in cluster.spec.accuracy.known_error


def test_archer2_has_its_ping_pongs_within_a_host_a_switch_and_a_group():
    archer2, peers = Machine.load("archer2"), (64, 128, 8 * 128)
    for size, measured in (8, [1.27, 1.85, 2.9]), (2**20, [27.98, 102.21, 106.82]):
        found = [1e6 * writing(archer2, (9 * 128,), [peer], size) for peer in peers]
        assert found == pytest.approx(measured, rel=0.03)


def test_archer_says_how_much_slower_a_lone_message_is_than_in_hpcc():
    archer = Machine.load("archer")
    ratio = writing(archer, (48,), [24], 2_000_000) / (2e6 / 8.22e9)
    assert f"takes {ratio:.1f} times as long" in archer.spec.accuracy.known_error


def test_sixteen_to_the_fourth_folds_onto_fugaku_with_near_neighbours():
    box = job_box(FUGAKU.spec.torus, 16**4)
    links = links_apart((16,) * 4, box)
    assert (math.prod(box), links.mean(), links.max()) == (73_728, 1.25, 3)


@pytest.mark.parametrize("layout", [(10,) * 4, (6,) * 4, (7, 7, 4, 4), (58,), (256, 256)])
def test_a_layout_keeps_its_neighbours_adjacent_in_a_box_that_it_does_not_fill(layout):
    assert links_apart(layout, job_box(FUGAKU.spec.torus, math.prod(layout))).max() == 1


@pytest.mark.parametrize("nodes", [1, 2, 29, 100, 997, 2**17, 158_975, 158_976])
def test_a_job_gets_a_box_that_holds_it_with_little_to_spare(nodes):
    box = job_box(FUGAKU.spec.torus, nodes)
    assert nodes <= math.prod(box) <= 1.25 * nodes
    assert all(np.less_equal(box, FUGAKU.spec.torus.shape))


def test_a_layout_that_the_search_cannot_fit_still_runs():
    assert place_closely((2,) * 10, job_box(FUGAKU.spec.torus, 1024)) is None
    assert writing(FUGAKU, (2,) * 10, [1], 8) > 0


def test_a_known_error_says_when_settings_have_changed_the_machine():
    def known(machine):
        return machine.spec.accuracy.known_error

    preset = Machine.load("fugaku")
    changed = preset.with_settings({"node.flop_rate": 1e9})
    assert known(changed).startswith(f"{known(preset)} Settings have since changed")
    assert known(changed.with_settings({"node.flop_rate": 2e9})) == known(changed)
    same = {"node.flop_rate": str(preset.spec.node.flop_rate)}
    assert known(preset.with_settings(same)) == known(preset)
    own = {"node.flop_rate": 1e9, "accuracy.known_error": "none is known."}
    assert known(changed.with_settings(own)) == "none is known."
