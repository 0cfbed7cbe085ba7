"""The closed forms, against the report's figures, quadrature, and the simulator."""

import inspect
import math

import numpy as np
import pytest
from scipy import integrate, stats

from machine import CanopyError, Machine, allreduce_seconds, models, simulate
from machine.collectives.stages import Blocks, at_once
from machine.models.network import network_figures
from tests.machine.builders import Round, Transfer, load, schedule_of

YEAR = 365.25 * 86_400


def test_cg_gives_the_reports_worked_numbers():
    cache, ram = (models.cg()[name] for name in ("cache", "ram"))
    assert (cache["nodes"], ram["nodes"]) == (10**7, 8646)
    assert cache["communication_over_compute"] == pytest.approx(0.30, abs=0.005)
    assert ram["communication_over_compute"] == pytest.approx(5.30e-5, abs=0.005e-5)
    assert (cache["joules"], ram["joules"]) == pytest.approx((4.33e5, 9.82e5), abs=500)
    parts = models.energy()
    assert parts["compute_joules"] == pytest.approx(3.63e5, abs=500)
    assert parts["communication_joules"] == pytest.approx(6.975e4)


def test_cg_takes_its_memories_from_a_machine_and_gives_no_energy_without_its_power():
    found = models.cg("qcdoc", size=2**27)
    assert (found["cache"]["nodes"], found["ram"]["nodes"]) == (64, 2)
    assert found["cache"]["compute_seconds"] == pytest.approx(2**21 / 1024e6)
    assert found["ram"]["joules"] is None
    powered = Machine.load("qcdoc").with_settings({"power.busy": 5})
    ram = models.cg(powered, size=2**27)["ram"]
    assert ram["joules"] == pytest.approx(2 * 5 * ram["seconds"])


def test_the_tree_equals_a_global_sum_on_one_switch():
    machine = Machine.load("infiniband-hdr").with_settings({"transfers.sums": "network"})
    modelled = models.allreduce(machine, nodes=16, size=2048, passes=2)["seconds"]
    assert modelled == pytest.approx(allreduce_seconds(machine, (16,), 2048))


@pytest.mark.parametrize(
    ("name", "nodes", "peer"),
    [("tree", 4, 3), ("tree", 8, 7), ("tree", 24, 23), ("dragonfly", 6, 5), ("crates", 4, 3)],
)
def test_a_machines_latency_and_bandwidth_are_those_of_a_simulated_message(name, nodes, peer):
    schedule = schedule_of({0: [Round([Transfer(peer, 500, is_write=True)])]}, nodes)
    modelled = models.allreduce(load(name), nodes=nodes, size=500)["message_seconds"]
    assert modelled == pytest.approx(simulate(load(name), (nodes,), schedule).seconds)


@pytest.mark.parametrize(
    ("machine", "nodes", "links"),
    [
        (load("tree", {"fat_tree.up": [1, 1]}), 8, 2),
        (load("tree"), 16, 16),
        (load("dragonfly"), 24, 2 * 2 * 2),
        (load("dragonfly", {"dragonfly.routers_per_group": 2}), 4, 2),
        (Machine.load("qcdoc").with_settings({"torus.shape": [8, 4]}), 32, 2 * 2 * 4 * 62.5),
    ],
)
def test_the_bisection_counts_the_links_that_a_cut_severs(machine, nodes, links):
    assert network_figures(machine, nodes).bisection == pytest.approx(links * 1e6)


def test_the_fft_of_slabs_and_pencils_by_hand():
    hardware = {"latency": 1, "message_time": 2, "queue_time": 3, "bandwidth": 4, "flop_rate": 5}
    shape = {"size": (16, 16, 16), "point_bytes": 2}
    slab = models.fft(**shape, nodes=(16,), **hardware, bisection=1e9)
    assert slab["seconds"] == pytest.approx(256 * 12 + 1 + 2 * 15 + 3 * 225 + 480 / 4)
    # The step among 2 nodes is bound by the interfaces, and that among 8 by the bisection.
    hardware["queue_time"], hardware["latency"] = 0, 500
    pencil = models.fft(**shape, nodes=(2, 8), **hardware, bisection=4)
    assert pencil["communication_seconds"] == pytest.approx(502 + 256 / 4 + 7168 / 2 / 4)


def test_the_bisection_term_times_an_all_to_all_between_two_switches():
    machine = load("tree", {"fat_tree.down": [16, 2], "fat_tree.up": [1]})
    ranks = np.arange(32)
    schedule = at_once(32, Blocks.between(ranks[:, None], ranks, 16 * 32**2))
    modelled = models.fft(machine, size=(1024, 1024), nodes=(32,))
    emulated = simulate(machine, (32,), schedule).seconds
    assert modelled["communication_seconds"] == pytest.approx(emulated, rel=0.05)
    assert modelled["interface_seconds"] < emulated / 5


def test_the_read_chain_adds_up_the_reads_of_one_process():
    rows, per_row, block, chunk = 60, 7, 3, 20
    reads = [4, 4, 4 * (rows + 1), 8 * rows * block, 8 * rows * block]
    reads += [chunk * per_row * size for _ in range(0, rows, chunk) for size in (4, 8 * block**2)]
    found = models.read_chain(
        nodes=4,
        rows=4 * rows,
        entries=4 * rows * per_row,
        block=block,
        chunk=chunk,
        file_latency=10,
        shared_bandwidth=2,
        file_bandwidth=2,
        collective_latency=1000,
    )
    assert found["seconds"] == pytest.approx(1000 + sum(10 + size / 2 for size in reads))


@pytest.mark.parametrize("distribution", ["normal", "exponential"])
@pytest.mark.parametrize("cores", [10**4, 10**5, 10**7])
def test_a_restart_costs_what_quadrature_gives(distribution, cores):
    mean = 10 * YEAR / cores
    first = stats.norm(mean, 3600) if distribution == "normal" else stats.expon(scale=mean)
    lost, _ = integrate.quad(lambda t: t * first.pdf(t), 0, 3600, epsabs=0)
    found = models.restart(cores=cores, distribution=distribution)
    assert found["restart_core_seconds"] == pytest.approx(cores * lost, rel=1e-6)
    assert found["spare_core_seconds"] == pytest.approx(cores / 24 * 3600)


def test_restarts_overtake_spare_cores_at_the_break_even_count():
    even = models.restart()["first_break_even_cores"]
    before, after = models.restart(cores=even - 1), models.restart(cores=even)
    assert before["restart_core_seconds"] <= before["spare_core_seconds"]
    assert after["restart_core_seconds"] > after["spare_core_seconds"]
    assert models.restart(spare_share=1)["first_break_even_cores"] is None


@pytest.mark.parametrize("name", Machine.presets())
@pytest.mark.parametrize("nodes", [1, 2, 16])
def test_every_preset_gives_finite_times(name, nodes):
    for model in models.allreduce, models.fft, models.read_chain:
        assert 0 <= model(name, nodes=nodes)["seconds"] < math.inf


@pytest.mark.parametrize("name", models.__all__)
@pytest.mark.parametrize("bad", [-1, math.nan, "many", True])
def test_every_option_refuses_a_bad_value_by_name(name, bad):
    model = getattr(models, name)
    for option in inspect.signature(model).parameters.keys() - {"machine"}:
        with pytest.raises(CanopyError, match=option):
            model(**{option: bad})


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (models.fft, {"size": (64, 64), "nodes": (8, 8)}, "One axis must stay whole"),
        (models.fft, {"size": (64, 64, 64), "nodes": (128,)}, "64 points cannot be split among"),
        (models.allreduce, {"machine": "acpmaps", "nodes": 1000}, "has 612 nodes"),
        (models.cg, {"machine": "infiniband-hdr"}, "no figure for cache_bytes"),
        (models.energy, {"machine": "acpmaps", "idle_watts": 1}, "no figure for busy_watts"),
        (models.read_chain, {"rows": 10}, "cannot have"),
        (models.restart, {"distribution": "exponential", "deviation": 1}, "takes no deviation"),
    ],
)
def test_what_cannot_be_modelled_is_refused(model, options, words):
    with pytest.raises(CanopyError, match=words):
        model(**options)
