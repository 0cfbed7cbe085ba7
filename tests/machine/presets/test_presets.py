"""The presets against what their sources publish."""

import pytest

from machine import CanopyError, Machine, simulate
from tests.machine.builders import Round, Transfer, halo_exchange, schedule_of

TYPICAL_BYTES = 15 * 4  # the paper's typical transfer has 12 to 18 words


def one_read(name, nodes, peer):
    schedule = schedule_of({0: [Round([Transfer(peer, TYPICAL_BYTES)])]}, nodes)
    return simulate(Machine.load(name), (nodes,), schedule)


@pytest.mark.parametrize("name", Machine.presets())
def test_every_value_says_where_it_comes_from(name):
    machine = Machine.load(name)
    assert machine.name == name
    assert machine.description
    assert [parameter.key for parameter in machine.parameters() if not parameter.note] == []


@pytest.mark.parametrize(
    ("name", "nodes"),
    [("acpmaps", 612), ("acpmaps-5gf", 256), ("delta", 512), ("qpace", 8192), ("qs20", 16)],
)
def test_a_job_may_have_all_of_the_nodes_and_no_more(name, nodes):
    Machine.load(name).check_nodes(nodes)
    with pytest.raises(CanopyError, match=f"{name} has {nodes} nodes, but {nodes + 1}"):
        Machine.load(name).check_nodes(nodes + 1)
    with pytest.raises(CanopyError, match="at least 1 node"):
        Machine.load(name).check_nodes(0)


def test_qpaces_network_has_nothing_fitted_or_assumed():
    network = [x for x in Machine.load("qpace").parameters() if not x.key.startswith("node.")]
    assert {parameter.origin for parameter in network} == {"published", "derived"}


def test_acpmaps_keeps_a_bus_open_three_times_as_long_as_the_data_takes():
    timing = one_read("acpmaps", 32, 16)
    held = timing.busy[timing.resource_names.index("bus between crates 0 and 1")]
    data = TYPICAL_BYTES / Machine.load("acpmaps").spec.crossbar.bus.bandwidth
    assert (held - data) / data == pytest.approx(3, rel=0.1)


def test_an_acpmaps_thread_switch_costs_about_the_overhead_that_it_replaces():
    spec = Machine.load("acpmaps").spec
    assert spec.node.thread_switch == pytest.approx(spec.transfers.overhead, rel=0.25)


def test_a_read_on_the_delta_takes_about_twice_as_long():
    ratio = one_read("delta", 32, 1).seconds / one_read("acpmaps", 32, 16).seconds
    assert ratio == pytest.approx(2, rel=0.1)


def test_small_reads_saturate_the_buses_of_acpmaps_but_did_not_before_its_upgrade():
    layout = (4, 4, 4, 4)
    schedule = halo_exchange(layout, 96, rounds=16, flops=8 * 600)
    for name, busiest in ("acpmaps", "bus between crates"), ("acpmaps-5gf", "processor"):
        timing = simulate(Machine.load(name), layout, schedule)
        assert timing.resource_kinds[timing.busy.argmax()] == busiest
