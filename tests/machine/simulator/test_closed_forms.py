"""Times that can be worked out on paper. On the `crates` machine, ranks 2c and 2c + 1 are in
crate c, and crate 1 lies between crates 0 and 4."""

import pytest

from machine import Machine, allreduce_seconds, simulate
from tests.machine.builders import Round, Transfer, halo_exchange, load, route_names, schedule_of

US = 1e-6
PACKET = {"transfers.switching": "packet"}


def run(rounds_by_node, settings=None, **options):
    return simulate(load("crates", settings), (10,), schedule_of(rounds_by_node, 10), **options)


def microseconds(value):
    return pytest.approx(value * US, rel=1e-12, abs=1e-18)


def busy(timing, name):
    return timing.busy[timing.resource_names.index(name)]


def test_the_crates_are_wired_as_these_tests_assume():
    assert route_names(load("crates"), (10,), 0, 8) == [
        "port of module 0",
        "bus between crates 0 and 1",
        "bus between crates 1 and 4",
        "port of module 8",
    ]


@pytest.mark.parametrize("is_write", [False, True])
@pytest.mark.parametrize(
    ("peer", "expected"),
    [(1, 20 + 2 + 100 / 2), (2, 20 + 2 + 9 + 100), (8, 20 + 2 + 2 * 9 + 100)],
    ids=["in a crate", "one bus", "two buses"],
)
def test_one_circuit(peer, expected, is_write):
    timing = run({0: [Round([Transfer(peer, 100, is_write=is_write)])]})
    assert timing.seconds == microseconds(expected)
    assert timing.communication == microseconds(expected / 10)


def test_nodes_of_one_module_use_only_its_port():
    timing = run({0: [Round([Transfer(1, 100)])]}, {"crossbar.nodes_per_module": 2})
    assert timing.seconds == microseconds(20 + 1 + 100 / 2)


def test_two_circuits_take_turns_on_a_bus():
    timing = run({0: [Round([Transfer(2, 100)])], 1: [Round([Transfer(3, 50)])]})
    first, second = 2 + 9 + 100, 2 + 9 + 50
    assert timing.seconds == microseconds(20 + first + second)
    assert busy(timing, "bus between crates 0 and 1") == microseconds(first + second)
    assert timing.communication == microseconds((2 * 20 + first + second) / 10)


def test_circuits_get_a_bus_in_the_order_of_asking():
    asked_at = {0: 0, 3: 1, 1: 2, 2: 3}
    rounds = {node: [Round([Transfer(node ^ 2, 100)], flops)] for node, flops in asked_at.items()}
    spans = run(rounds, timeline=True).timeline
    sent = spans.kind == spans.KINDS.index("transfer")
    assert spans.node[sent][spans.end[sent].argsort()].tolist() == [0, 3, 1, 2]


def test_a_circuit_that_waits_for_its_second_bus_blocks_its_first():
    timing = run(
        {
            3: [Round([Transfer(9, 1000)])],  # holds the bus from crate 1 to 4
            0: [Round([Transfer(8, 10)], flops=1)],  # needs both buses
            1: [Round([Transfer(2, 10)], flops=2)],  # needs only the other one
        }
    )
    assert timing.seconds == microseconds(20 + (11 + 1000) + (20 + 10) + (11 + 10))


@pytest.mark.parametrize(
    ("reads", "is_write", "trips"),
    [("request", False, 2), ("push", False, 1), ("request", True, 1)],
)
def test_one_packet(reads, is_write, trips):
    rounds = {0: [Round([Transfer(8, 100, is_write=is_write)])]}
    timing = run(rounds, PACKET | {"transfers.reads": reads})
    assert timing.seconds == microseconds(20 + trips * (2 + 2 * 9) + 100)


def test_two_packets_queue_only_for_the_time_that_the_bus_is_occupied():
    rounds = {node: [Round([Transfer(node + 2, 100, is_write=True)])] for node in (0, 1)}
    timing = run(rounds, PACKET)
    assert timing.seconds == microseconds(20 + 2 + 2 * (9 + 100))
    assert busy(timing, "bus between crates 0 and 1") == microseconds(2 * (9 + 100))


@pytest.mark.parametrize(("posting", "expected"), [("blocking", 2 * 520), ("together", 40 + 500)])
def test_posted_transfers_overlap(posting, expected):
    settings = {"transfers.posting": posting, "transfers.overhead": 20 * US}
    settings |= {"torus.link.bandwidth": 1e6, "torus.link.latency": 0, "torus.shape": [3]}
    schedule = schedule_of({0: [Round([Transfer(1, 500), Transfer(2, 500)])]}, 3)
    assert simulate(load("six_dimensions", settings), (3,), schedule).seconds == microseconds(
        expected
    )


def test_serving_a_read_holds_the_circuit_and_delays_the_targets_work():
    settings = {"transfers.target_overhead": 5 * US, "transfers.block_overhead": 1 * US}
    read = Round([Transfer(2, 100, blocks=3)])
    assert run({0: [read]}, settings).seconds == microseconds((20 + 3) + (5 + 3) + 11 + 100)
    assert run({0: [read], 2: [Round(flops=1000)]}, settings).seconds == microseconds(1000 + 5 + 3)


def test_payloads_are_cut_to_size_then_get_a_header_and_are_rounded_up():
    settings = {"transfers.max_payload": 100, "transfers.header": 8, "transfers.granule": 32}
    timing = run({0: [Round([Transfer(2, 225)])]}, settings)
    assert timing.seconds == microseconds(3 * (20 + 11) + 128 + 128 + 64)


def test_work_and_switches_are_averaged_over_all_nodes_of_the_job():
    schedule = schedule_of([[Round(flops=100, resumed=2)], [Round(flops=10), Round(flops=10)]])
    timing = simulate(load("crates"), (2,), schedule, nodes=4)
    assert timing.seconds == microseconds(114)
    assert (timing.compute, timing.switching) == (microseconds(120 / 4), microseconds(14 / 4))
    assert timing.waiting == microseconds((94 + 2 * 114) / 4)
    assert busy(timing, "processor 0") == microseconds(100)


@pytest.mark.parametrize(
    ("resident", "flops", "expected", "excess"),
    [
        (2**22, 900, 1000, 0),
        (2**22 + 1, 900, 3000, 0),
        (2**27 + 5, 900, 3000, 5),
        (0, 9e6, 10_000, 0),
    ],
)
def test_the_smallest_memory_that_holds_the_data_sets_the_pace(resident, flops, expected, excess):
    schedule = schedule_of([[Round(flops=flops, memory_bytes=3e6)]])
    timing = simulate(load("six_dimensions"), (1,), schedule, resident_bytes=resident)
    assert (timing.seconds, timing.excess_bytes) == (microseconds(expected), excess)


def test_a_global_sum_goes_up_a_tree_and_down_again():
    machine = load("crates")
    in_a_crate, over_a_bus, adding = 20 + 2 + 16 / 2, 20 + 2 + 9 + 16, 2
    assert allreduce_seconds(machine, (1,), 16) == 0
    assert allreduce_seconds(machine, (2,), 16) == microseconds(2 * in_a_crate + adding)
    assert allreduce_seconds(machine, (4,), 16) == microseconds(
        2 * (in_a_crate + over_a_bus + adding)
    )


@pytest.mark.parametrize(("nodes", "levels"), [(3, 2), (5, 3), (8, 3)])
def test_a_global_sum_has_a_level_for_each_doubling(nodes, levels):
    machine = load("crates", {"crossbar.crates": 1})
    assert allreduce_seconds(machine, (nodes,), 8) == microseconds(levels * (2 * (20 + 2 + 4) + 1))


def finest_four_grids(machine):
    """Brinkers's four exchanges on each of the four finest grids of 128³, on 512 SPUs."""
    layout = (8, 8, 8)
    faces = [halo_exchange(layout, 8 * edge**2) for edge in (16, 8, 4, 2)]
    return 4 * sum(simulate(machine, layout, face).seconds for face in faces)


def test_the_three_bounds_of_qpace_give_its_measured_halo_time():
    assert finest_four_grids(Machine.load("qpace")) == pytest.approx(559 * US, rel=0.1)


def test_qpaces_links_alone_give_the_estimate_in_the_thesis():
    lifted = {"torus.interface.bandwidth": "inf", "torus.interface.message_rate": "inf"}
    machine = Machine.load("qpace").with_settings(lifted)
    assert finest_four_grids(machine) == pytest.approx(95 * US, rel=0.02)
