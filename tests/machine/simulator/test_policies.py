"""Closed forms for what a policy adds to a schedule."""

import attrs
import numpy as np
import pytest

from machine import Machine, simulate
from machine.simulator.mix import Mix
from tests.machine.builders import Round, Transfer, load, relaying_rounds, schedule_of

US = 1e-6
POSTINGS = ["blocking", "together", "ahead"]


def switch(posting="together", **settings):
    """A trip takes 10 µs, sending 2 µs, serving 3 µs, and a flop 1 µs."""
    transfers = {"posting": posting, "overhead": 2 * US, "target_overhead": 3 * US}
    return Machine.load("ideal").with_settings(
        {f"transfers.{key}": value for key, value in (transfers | settings).items()}
        | {"node.flop_rate": 1e6, "fat_tree.port.latency": 5 * US}
    )


def timed(machine, rounds, overlaps=False):
    schedule = schedule_of(rounds, overlaps=overlaps)
    return simulate(machine, (len(rounds),), schedule, mix=Mix(), timeline=True)


@pytest.mark.parametrize("posting", POSTINGS)
def test_lookups_and_copies_are_communication(posting):
    timing = timed(switch(posting), [[Round(flops=1, lookups=3), Round(copied=80)]])
    assert (timing.compute, timing.communication) == pytest.approx((US, 40 * US))
    assert timing.handling == pytest.approx(40 * US)


def test_a_slow_memory_sets_their_pace():
    machine = Machine.load("acpmaps").with_settings({"node.memory.dram.bandwidth": 1e6})
    assert timed(machine, [[Round(lookups=3, copied=80)]]).seconds == pytest.approx(352 * US)


@pytest.mark.parametrize("posting", POSTINGS)
@pytest.mark.parametrize(("flops", "expected"), [(15, 25), (40, 42)])
def test_work_overlaps_a_read(posting, flops, expected):
    rounds = [[Round([Transfer(1, 8)], flops), Round(flops=7)], []]
    plain, timing = (timed(switch(posting), rounds, overlaps) for overlaps in (False, True))
    assert plain.seconds == pytest.approx((flops + 25 + 7) * US)
    assert timing.seconds == pytest.approx((expected + 7) * US)
    assert timing.compute == pytest.approx(plain.compute)


@pytest.mark.parametrize("posting", POSTINGS)
def test_writes_wait_for_the_work_and_serving_prolongs_it(posting):
    write = Transfer(1, 8, is_write=True)
    rounds = [[Round([Transfer(1, 8), write], 40)], [Round([write._replace(peer=0)])]]
    assert timed(switch(posting), rounds, True).seconds == pytest.approx((2 + 40 + 3 + 15) * US)


def test_ahead_of_its_waves_a_node_does_the_work_of_its_later_rounds():
    rounds = [[Round([Transfer(1, 8)], 5), Round([Transfer(1, 8)], 100)], []]
    assert timed(switch("ahead"), rounds, True).seconds == pytest.approx((100 + 28) * US)


@pytest.mark.parametrize("posting", POSTINGS)
@pytest.mark.parametrize("hops", [2, 3])
@pytest.mark.parametrize("is_write", [False, True])
def test_each_stop_adds_its_trips_and_its_copy(posting, hops, is_write):
    legs = [Transfer(n + 1, 80, 4, is_write, 0, n, 80 * (n < hops - 1)) for n in range(hops)]
    timing = timed(switch(posting), [[Round([leg])] for leg in legs] + [[]])
    last, each_stop = (15, 15 + 10) if is_write else (25, 2 * 15 + 10)
    assert timing.seconds == pytest.approx((last + (hops - 1) * each_stop) * US)
    roles = [timing.timeline.ROLES[x] for x in timing.timeline.role if x >= 0]
    relayed = ["read", *["reply", "request"] * (hops - 1)]
    assert sorted(roles) == (["write"] * hops if is_write else sorted(relayed))


def test_a_stop_waits_for_its_slowest_sender_of_that_round_alone():
    def sender(flops):
        return Round([Transfer(2, 8, is_write=True, forwarded=8)], flops)

    stop = Round([Transfer(3, 16, is_write=True, leg=1)])
    timing = timed(switch(), [[sender(0), sender(500)], [sender(100)], [stop, stop], []])
    rounds = timing.timeline.rounds
    first, second = 100 + 15 + 2 + 15, 15 + 500 + 15 + 1 + 15
    np.testing.assert_allclose(rounds.end[rounds.node == 2], [first * US, second * US])
    assert timing.by_node.waiting_network.max() == pytest.approx(0, abs=1e-15)


def test_4096_nodes_relay_along_rows_and_then_columns():
    def sends(node):
        row, column = divmod(node, 64)
        across = Transfer(row * 64 + (column + 1) % 64, 80, forwarded=80)
        return [Round([across, Transfer((node + 64) % 4096, 80, leg=1)])]

    timing = timed(switch(), [sends(node) for node in range(4096)])
    assert timing.seconds == pytest.approx(65 * US)


def test_overlap_keeps_the_compute_time_of_a_mix_in_waves():
    settings = {"transfers.posting": "ahead", "node.operations.draw": 3 * US}
    rounds, mix = relaying_rounds(np.random.default_rng(0), 9, 1), Mix(draw=2, sites=500)
    plain, overlapped = (
        simulate(load("crates", settings), (9,), schedule_of(rounds, overlaps=x), mix=mix)
        for x in (False, True)
    )
    np.testing.assert_allclose(overlapped.by_node.compute, plain.by_node.compute)
    assert overlapped.handling == plain.handling > 0


@pytest.mark.parametrize(
    "change", [{"leg": np.array([2])}, {"leg": np.array([3])}, {"lookups": np.zeros(1, int)}, {}]
)
def test_a_way_that_leads_nowhere_is_refused(change):
    stop = [Round()] if change else []
    schedule = schedule_of([[Round([Transfer(1, 8, forwarded=8)])], stop])
    with pytest.raises(ValueError, match="schedule"):
        simulate(switch(), (2,), attrs.evolve(schedule, **change))
