"""Chosen, shared and buffered memory tiers, against times worked out on paper."""

import pytest

from machine import CanopyError, Machine, simulate
from tests.machine.builders import Round, schedule_of

BLADE = Machine.load("qs20").with_settings({"node.flop_rate": 1, "node.memory.main.bandwidth": 1})
TOO_BIG_FOR_A_LOCAL_STORE = 2**20


def on_the_blade(rounds, buffers=2, resident=TOO_BIG_FOR_A_LOCAL_STORE):
    machine = BLADE.with_settings({"node.memory.main.buffers": buffers})
    schedule = schedule_of([[each] for each in rounds])
    return simulate(machine, (len(rounds),), schedule, resident_bytes=resident, timeline=True)


@pytest.mark.parametrize(
    ("tier", "resident", "seconds", "excess"),
    [("ddr", 8, 1 / 341, 0), ("edram", 8, 1 / 1024, 0), ("edram", 2**22 + 8, 1 / 1024, 8)],
)
def test_a_chosen_tier_is_used_whatever_the_size_of_the_data(tier, resident, seconds, excess):
    machine = Machine.load("qcdoc").with_settings({"node.tier": tier})
    schedule = schedule_of([[Round(memory_bytes=1e6)]])
    timing = simulate(machine, (1,), schedule, resident_bytes=resident)
    assert (timing.seconds, timing.excess_bytes) == (pytest.approx(seconds), excess)
    assert timing.tier == tier


def test_an_unknown_tier_is_refused_with_the_names_of_the_real_ones():
    with pytest.raises(CanopyError, match=r'node\.tier must name .*"edram" or "ddr"'):
        Machine.load("qcdoc").with_settings({"node.tier": "sram"})


@pytest.mark.parametrize(("flops", "moved"), [(8, 12), (12, 8)])
@pytest.mark.parametrize(("buffers", "seconds"), [(1, 20), (2, 16), (8, 13)])
def test_buffers_hide_part_of_the_shorter_of_work_and_transfer(flops, moved, buffers, seconds):
    assert on_the_blade([Round(flops=flops, memory_bytes=moved)], buffers).seconds == seconds


def test_nodes_share_a_memory_equally_for_as_long_as_each_has_data_to_move():
    timing = on_the_blade([Round(memory_bytes=size) for size in (5, 0, 1, 2)])
    ends = [5 + 1 + 2, 0, 1 + 1 + 1, 2 + 1 + 2]
    spans = timing.timeline
    computing = spans.kind == spans.KINDS.index("compute")
    assert spans.end[computing].tolist() == [end for end in ends if end]
    assert (timing.seconds, timing.compute, timing.waiting) == (8, 8 / 4, 8 - 8 / 4)
    assert timing.busy[timing.resource_names.index("main memory")] == 8


def test_data_in_the_local_stores_leaves_main_memory_idle():
    timing = on_the_blade([Round(flops=3, memory_bytes=100)] * 4, resident=1000)
    assert timing.seconds == 3
    assert timing.busy[timing.resource_names.index("main memory")] == 0


def test_a_shared_capacity_is_divided_among_the_nodes():
    assert on_the_blade([Round()] * 4, resident=2**28 + 3).excess_bytes == 3
